"""The tree LP on the orbits of a symmetry, with a row for each orbit of links or of roots.

The feasible rates are a convex set that the symmetry keeps, so some optimum is an average over its
group. Let a column c be a tree, or an all-to-all's paths from one sender, or an allreduce's two
trees, with all of its images. If it uses the links of orbit O n[c, O] times:

    maximise    algbw
    subject to  sum over c of n[c, O] / |O| * rate[c] <= bandwidth[O]       price y[O]
                sum of rate[c] over the c of a source = need * algbw        value z[source]

A source is an orbit of roots. An allreduce chooses its roots, so all of its own are one source.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.orbits import Orbits, Seat
from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.schedules.collective.schedule import Schedule, ScheduleBuilder
from tightcut.schedules.linear_program import Exact, LinearProgram

Path = tuple[int, ...]  # Positions in `Topology.links`, from the root's side outwards.


class Column(NamedTuple):
    """`uses` is n[c, O]. In `paths`, an all-to-all has no phase."""

    seat: Seat
    paths: Mapping[Phase | None, Sequence[Path]]
    uses: tuple[int, ...]
    height: int


class Quotient:
    """The orbits as the program counts them. Link e belongs to the row `row_of[e]`.

    An allreduce on a duplex fabric `is_mirrored`: it sums along the trees that it spreads along, so
    a link and its opposite carry the same and share a row.
    """

    def __init__(self, problem: Problem, orbits: Orbits) -> None:
        self.problem, topology, firsts = problem, problem.topology, orbits.links
        self.orbits = orbits
        self.opposite = [topology.link_index.get((b, a), -1) for a, b, _, _ in topology.links]
        self.is_duplex = -1 not in self.opposite and all(
            topology.links[e].bandwidth == topology.links[self.opposite[e]].bandwidth
            for e in set(firsts)
        )
        self.is_mirrored = self.is_duplex and all(
            operation.collective is Collective.ALLREDUCE for operation in problem.operations
        )
        if self.is_mirrored:
            firsts = [min(own, firsts[e]) for own, e in zip(firsts, self.opposite, strict=True)]
        sizes = Counter(firsts)
        rows = {first: row for row, first in enumerate(sizes)}
        self.row_of, self.row_sizes = [rows[first] for first in firsts], list(sizes.values())
        self.bandwidths = [topology.links[first].bandwidth for first in sizes]

        self.seat_sizes = Counter(orbits.seats.values())
        self.source_of: dict[Seat, Seat] = {}
        self.needs: dict[Seat, Fraction] = {}
        for (group, root), size in self.seat_sizes.items():
            operation = problem.operations[group]
            if operation.collective is Collective.ALLREDUCE:
                source, part = (group, operation.members[0]), Fraction(orbits.groups.count(group))
            else:
                source = group, root
                part = size * operation.shards_or_equal[operation.members.index(root)]
            if part:
                self.source_of[group, root], self.needs[source] = source, part * operation.size


class OrbitLp:
    """Rates are in multiples of `unit`, the median bandwidth. The rows of the links come first."""

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        if problem.trees_per_root or problem.max_peers:
            return "an average over a symmetry keeps no count of trees or of peers"
        if any(operation.demands for operation in problem.operations):
            return "it needs an all-to-all in which all pairs exchange the same"
        return "its trees do not branch in switches" if problem.has_branching_switches else None

    def __init__(self, quotient: Quotient, columns: Iterable[Column] = ()) -> None:
        self.quotient, self.program = quotient, LinearProgram()
        self.unit = sorted(quotient.bandwidths)[len(quotient.bandwidths) // 2]
        self.algbw = self.program.add_variable(cost=-1)
        for bandwidth in quotient.bandwidths:
            self.program.add_row({}, upper=bandwidth / self.unit)
        self.source_rows = {
            source: self.program.add_row({self.algbw: -need}, lower=0, upper=0)
            for source, need in quotient.needs.items()
        }
        self.columns: dict[int, Column] = {}
        for column in columns:
            self.add(column)

    def row_of(self, seat: Seat) -> int:
        return self.source_rows[self.quotient.source_of[seat]]

    def add(self, column: Column) -> None:
        pairs = enumerate(zip(column.uses, self.quotient.row_sizes, strict=True))
        terms: dict[int, Exact] = {row: Fraction(n, size) for row, (n, size) in pairs if n}
        terms[self.row_of(column.seat)] = 1
        self.columns[self.program.add_variable(column=terms)] = column

    def decode(self, values: Sequence[Fraction]) -> Schedule:
        """The base of a compact schedule."""
        problem, builder = self.quotient.problem, ScheduleBuilder()
        ends = tuple(zip(*(link[:2] for link in problem.topology.links), strict=True))
        for variable, (seat, paths, _, _) in self.columns.items():
            if values[variable] <= 0:
                continue
            (group, root), roots = seat, self.quotient.seat_sizes[seat]
            share = values[variable] / (roots * problem.operations[group].size * values[self.algbw])
            for phase, own in paths.items():
                near, far = ends[::-1] if phase is Phase.REDUCE else ends
                routes = [(near[path[0]], *map(far.__getitem__, path)) for path in own]
                if phase is not None:
                    builder.add_tree(root, phase, share, routes, group)
                for route in routes if phase is None else ():
                    builder.add_transfer(route, share, group)
        return builder.build()

    def prices(self, duals: Sequence[Fraction]) -> list[Fraction]:
        """The price of each link of each row."""
        return [max(Fraction(0), -duals[row] / n) for row, n in enumerate(self.quotient.row_sizes)]
