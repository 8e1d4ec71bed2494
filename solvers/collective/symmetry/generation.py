"""Solves the orbit LP by column generation, within a height or without one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import chain, pairwise

import numpy as np

from tightcut.certificates.collective.orbits import Seat
from tightcut.formulations.collective.orbit_lp import Column, OrbitLp, Path, Quotient
from tightcut.formulations.collective.streams import stream
from tightcut.instances.collective.problem import Phase
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.symmetry.blending import Blend, blended
from tightcut.solvers.collective.symmetry.growth import Grower, Grown
from tightcut.solvers.kernel import Floats

_TOLERANCE = 1e-9
_ROUNDING = 1e-13  # Two optima that differ by less are the same.
_BLENDED_TREES = (1, 2, 4, 8)  # For each root, tried in turn.
_BLENDED_HOPS = 70_000  # The most in one such try, which then takes about half a second.
_PRICE_STEPS = 2**40  # Prices are made whole, so that equal paths tie.
_PRIMAL_SIMPLEX = 4  # In HiGHS's numbering. A new column leaves the last basis primal feasible.
_MOST_DENSE_MEMBERS = 512  # Edmonds' algorithm takes a matrix of all pairs.
_MOST_POLISHED_RANKS = 128  # So does the search over levels.
_SHAKES = 12  # Of the prices, before that search gives up.
_ROW_WORK, _POLISHING_WORK = 10, 30  # What a row, and a polished rank, take as long as, in links.
_CUT_WEIGHT = 64  # A link of the cut, against the dearest price.
_PRICING_DOUBT = 0.1  # How much cheaper a tree within a height may be than the one found.
_MOST_DROPS = 40  # Attempts to do without a column.
_ALLREDUCE_ROOTS = 8  # Of so many orbits, the largest. Any one root reaches the same algbw.


class Master:
    """The program over the columns that are within `height`, and its last solution."""

    def __init__(self, quotient: Quotient, columns: Sequence[Column], height: int | None) -> None:
        self.height = height
        self.model = OrbitLp(quotient, [c for c in columns if not height or c.height <= height])
        self.lp = WarmLp(self.model.program)
        self.lp.set_options(simplex_strategy=_PRIMAL_SIMPLEX, presolve="off")
        self.algbw = 0.0

    def solve(self, clock: Clock) -> None:
        self.lp.solve(clock.unlimited())
        self.algbw = -self.lp.highs.getObjectiveValue() * float(self.model.unit)

    def reaches(self, algbw: float | Fraction) -> bool:
        return self.algbw >= float(algbw) * (1 - _TOLERANCE)

    @property
    def used(self) -> list[tuple[float, Column]]:
        """The columns in use with their rates, heaviest first."""
        values = self.lp.values().tolist()
        used = ((values[j], column) for j, column in self.model.columns.items() if values[j] > 0)
        return sorted(used, key=lambda pair: -pair[0])

    @property
    def used_height(self) -> int:
        return max(column.height for _, column in self.used)

    def thinned(self, clock: Clock) -> "Master":
        """One as fast with fewer columns in use, by trying to do without the thinnest in turn."""
        goal, dropped, needed = self.algbw, set[int](), set[int]()
        for _ in range(_MOST_DROPS):
            values = self.lp.values()
            used = [j for j in self.model.columns if values[j] > 0]
            if len(used) == len(self.model.source_rows) or not clock.seconds_left:
                break
            if (thinnest := min({*used} - needed, key=values.__getitem__, default=None)) is None:
                break
            self.lp.set_limits({thinnest: (0, 0)})
            self.solve(clock)
            if self.algbw >= goal * (1 - _ROUNDING):
                dropped.add(thinnest)
            else:
                needed.add(thinnest)
                self.lp.set_limits({thinnest: (0, None)})
                self.solve(clock)
        kept = [column for j, column in self.model.columns.items() if j not in dropped]
        master = Master(self.model.quotient, kept, self.height)
        master.solve(clock)
        return master

    def base(self, clock: Clock) -> Schedule:
        return self.model.decode(self.lp.exact_values(clock.unlimited()))

    def prices(self) -> list[Fraction]:
        return self.model.prices(self.lp.exact_duals())


class Generation:
    """The columns found so far, which serve the masters of all heights."""

    def __init__(self, quotient: Quotient, cut: frozenset[int]) -> None:
        self.quotient, self.problem = quotient, quotient.problem
        self.row_of, self.sizes = np.array(quotient.row_of), np.array(quotient.row_sizes)
        links, self.random = self.problem.topology.links, np.random.default_rng(0)
        self.in_cut = np.zeros(len(self.sizes))
        self.in_cut[self.row_of[[k.source in cut and k.target not in cut for k in links]]] = 1
        self.may_be_tight = True
        self.growers: dict[tuple[int, Phase | None], Grower] = {}
        by_source: dict[Seat, list[Seat]] = {}
        for seat in sorted(quotient.source_of, key=lambda seat: -quotient.seat_sizes[seat]):
            by_source.setdefault(quotient.source_of[seat], []).append(seat)
        is_small = len(self.problem.topology.ranks) <= _MOST_POLISHED_RANKS
        self.sources = [own[: _ALLREDUCE_ROOTS if is_small else 1] for own in by_source.values()]
        self.columns: list[Column] = []
        self.least_height: dict[Seat, int] = {}
        self.guides: dict[tuple[Seat, Phase | None], dict[tuple[int, tuple[int, ...]], Grown]] = {}
        self.has_trees = any(op.collective.phases for op in self.problem.operations)
        ranks = len(self.problem.topology.ranks)
        self.is_polished = bool(self.problem.whole_fabric) and ranks <= _MOST_POLISHED_RANKS
        self.polishers: dict[Phase | None, Callable[[Grown, int, np.random.Generator], Grown]] = {}
        self.work = 0  # Links that pricing has passed over.

    def start(self, clock: Clock) -> int:
        """Add each root's lowest column. Return the least height that has a schedule."""
        for seat in chain(*self.sources):
            clock.step("growing the first trees")
            grown = {phase: grower.lowest(seat[1]) for phase, grower in self._growers(seat[0])}
            for phase, own in grown.items():
                self._remember(seat, phase, own)
            self.least_height[seat] = height = max(own.height for own in grown.values())
            self.columns.append(self._column(seat, {p: g.paths for p, g in grown.items()}, height))
        return max(min(map(self.least_height.__getitem__, own)) for own in self.sources)

    def master(self, height: int | None, clock: Clock) -> Master:
        master = Master(self.quotient, self.columns, height)
        master.solve(clock)
        return master

    def improve(self, master: Master, goal: float, clock: Clock, work: float = np.inf) -> None:
        """Add columns until the master reaches `goal`, none is found, or the `work` is done."""
        stage = "lowering the height" if master.height else "solving on the orbits"
        last, height = self.work + work, master.height
        seats = [seat for seat, least in self.least_height.items() if least <= (height or least)]
        is_exact = height == 1 or not self.has_trees
        while not master.reaches(goal) and self.work < last:
            duals = master.lp.duals()
            prices, count = (-duals[: len(self.sizes)] / self.sizes).clip(0), len(self.columns)
            self._polish_at(prices if height and not is_exact and self.is_polished else None)
            for varied, patience in self._variations(prices, height, is_exact):
                costs: dict[Seat, float] = {}
                for seat in seats:
                    try:
                        clock.step(stage, min(1.0, master.algbw / goal))
                    except OutOfTimeError:
                        master.solve(clock)  # Its solution must cover the new columns.
                        raise
                    if column := self._priced(seat, varied, height, patience):
                        source, cost = self.quotient.source_of[seat], float(prices @ column.uses)
                        costs[source] = min(cost, costs.get(source, cost))
                        if cost < duals[master.model.row_of(seat)] * (1 - _TOLERANCE):
                            self.columns.append(column)
                            master.model.add(column)
                if len(self.columns) > count:
                    break
            else:
                return
            least = sum(float(self.quotient.needs[source]) * cost for source, cost in costs.items())
            doubt = _TOLERANCE if is_exact else _PRICING_DOUBT
            if height and master.algbw < least * goal * (1 - doubt):
                return  # The prices show that this height cannot reach the goal.
            master.solve(clock)

    def with_few_trees(self, master: Master, clock: Clock) -> Master:
        """One as fast, of the fewest blended trees that reach it, unless those are more."""
        master, by_seat = master.thinned(clock), dict[Seat, list[tuple[float, Column]]]()
        for rate, column in (used := master.used):
            by_seat.setdefault(column.seat, []).append((rate, column))
        has_one_tree = self.quotient.is_mirrored or all(
            len(op.collective.phases) == 1 for op in self.problem.operations
        )
        if len(used) == len(by_seat) or not has_one_tree:
            return master
        blends = [Blend(self.quotient, own) for own in by_seat.values()]
        columns: list[Column] = []
        for count in _BLENDED_TREES:
            if (
                not clock.seconds_left
                or count * sum(len(b.choices) for b in blends) > _BLENDED_HOPS
            ):
                break
            trees = blended(self.quotient, blends, count)
            columns += [self._column(b.seat, {b.phase: paths}, b.height) for b, paths in trees]
            other = Master(self.quotient, columns, None)
            other.solve(clock)
            if other.algbw >= master.algbw * (1 - _ROUNDING):
                other = other.thinned(clock)
                return other if len(other.used) <= len(used) else master
        return master

    def _polish_at(self, prices: Floats | None) -> None:
        self.polishers = {}
        if prices is not None:
            from tightcut.solvers.collective.symmetry.levels import LevelSearch  # It loads SciPy.

            for phase, _ in self._growers(0):
                assert phase is not None
                arcs = stream(self.problem, 0, phase)
                self.polishers[phase] = LevelSearch(
                    arcs, prices[self.row_of] / prices.max()
                ).improved

    def _variations(
        self, prices: Floats, height: int | None, is_exact: bool
    ) -> Iterator[tuple[Floats, float | None]]:
        """Prices to grow by, and the price of a step deeper. None asks for Edmonds' algorithm."""
        prices = prices / prices.max()
        if is_exact:
            if not height:  # Shortest paths first, since a free link invites long detours.
                yield 1 + prices / _CUT_WEIGHT, 0
            yield prices, 0
            return
        # If the cut is tight, then only trees that cross it least are of any use.
        in_cut = self.in_cut + prices / _CUT_WEIGHT
        if not height:
            if self.may_be_tight:
                yield in_cut, 0
                self.may_be_tight = False  # No such tree was of use.
            yield prices, 0
            if not self.quotient.is_mirrored:
                yield from ((in_cut, 0), (prices, None))
            return
        yield from ((prices, 0), (in_cut, 2 / _CUT_WEIGHT), (prices, 4 * height))
        for shake in range(_SHAKES if self.is_polished else 0):
            scale, patience = 0.5 ** self.random.uniform(0, 8, 2)
            noise = self.random.uniform(0, scale / 4, len(prices))
            if shake % 2:
                yield prices + noise, patience
            else:
                yield in_cut + noise / _CUT_WEIGHT, patience / _CUT_WEIGHT

    def _priced(
        self, seat: Seat, prices: Floats, height: int | None, patience: float | None
    ) -> Column | None:
        (group, root), whole = seat, np.rint(prices * _PRICE_STEPS).astype(np.int64).tolist()
        paths, heights = dict[Phase | None, Sequence[Path]](), list[int]()
        for phase, grower in self._growers(group):
            self.work += len(self.row_of) + _ROW_WORK * len(self.sizes)
            if patience is not None or phase is None:
                wait = int((patience or 0) * _PRICE_STEPS)
                if height:
                    grown = grower.within(
                        root, whole, height, wait, self._guide(seat, phase, prices, height)
                    )
                    if polish := self.polishers.get(phase):
                        self.work += _POLISHING_WORK * len(grower.members)
                        grown = polish(grown, height, self.random)
                else:
                    grown = grower.grow(root, whole, None, wait)
                self._remember(seat, phase, grown)
                paths[phase], heights = grown.paths, [*heights, grown.height]
            elif len(grower.members) <= _MOST_DENSE_MEMBERS:
                paths[phase], own = self._cheapest_tree(seat, phase, prices)
                heights.append(own)
            else:
                return None
        return self._column(seat, paths, max(heights))

    def _remember(self, seat: Seat, phase: Phase | None, grown: Grown) -> None:
        known = self.guides.setdefault((seat, phase), {})
        if phase is not None or not known:
            known[grown.height, self._uses(grown.paths)] = grown

    def _guide(self, seat: Seat, phase: Phase | None, prices: Floats, height: int) -> Grown:
        """The cheapest tree yet within the height."""
        known = self.guides[seat, phase]
        fitting = [key for key in known if key[0] <= height]
        return known[fitting[int((np.array([uses for _, uses in fitting]) @ prices).argmin())]]

    def _uses(self, paths: Iterable[Path]) -> tuple[int, ...]:
        links = np.fromiter(chain.from_iterable(paths), np.int64)
        return tuple(np.bincount(self.row_of[links], minlength=len(self.sizes)).tolist())

    def _cheapest_tree(self, seat: Seat, phase: Phase, prices: Floats) -> tuple[list[Path], int]:
        from tightcut.solvers.collective.lp.pricing import cheapest_trees  # It loads SciPy.

        topology, arcs = self.problem.topology, stream(self.problem, seat[0], phase)
        traced = prices[self.row_of] + _TOLERANCE / len(self.row_of)
        ((_, routes),) = cheapest_trees(arcs, traced, [seat[1]], set(), set())
        depths, step = {seat[1]: 0}, -1 if phase is Phase.REDUCE else 1
        for route in routes:
            hops = sum(topology.nodes[node].is_compute for node in route[1:])
            depths[route[-1]] = depths[route[0]] + hops
        index = topology.link_index
        paths = [tuple(index[(a, b)[::step]] for a, b in pairwise(route)) for route in routes]  # type: ignore[index]
        return paths, max(depths.values())

    def _growers(self, group: int) -> Iterator[tuple[Phase | None, Grower]]:
        phases: Sequence[Phase | None] = self.problem.operations[group].collective.phases or [None]
        for phase in phases[-1:] if self.quotient.is_mirrored else phases:
            if (group, phase) not in self.growers:
                self.growers[group, phase] = Grower(self.quotient, group, phase)
            yield phase, self.growers[group, phase]

    def _column(
        self, seat: Seat, paths: Mapping[Phase | None, Sequence[Path]], height: int
    ) -> Column:
        if self.quotient.is_mirrored:
            opposite = self.quotient.opposite.__getitem__
            summing = [tuple(map(opposite, path)) for path in paths[Phase.BROADCAST]]
            paths = {Phase.REDUCE: summing, **paths}
        return Column(seat, paths, self._uses(chain(*paths.values())), height)
