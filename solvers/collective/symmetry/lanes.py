"""Fixed routes in place of the shifts that move only switches, for a schedule that is to be listed.

Such shifts spread each route over all the spines, and listing every image would multiply the
schedule by their number. Instead, the routes of one kind are dealt out evenly among those lanes.
"""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise, product

from tightcut.certificates.collective.orbits import check_symmetry
from tightcut.instances.collective.problem import Phase
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.schedule import Route, ScheduleBuilder, Transfer, Tree
from tightcut.schedules.collective.symmetry import Symmetry

_Kind = tuple[int, ...]  # The orbits of a route's links, under the shifts that stay.
_Queue = tuple[int, int, Phase | None, _Kind]  # A group and a root come first.
_Move = tuple[int, ...]  # A power of each shift that moves only switches.


def in_lanes(schedule: CompactSchedule) -> Iterator[CompactSchedule]:
    """First with each route whole in one lane. Then divided, so that no load changes at all."""
    dealer = _Dealer(schedule)
    if dealer.has_lanes:
        yield from (dealer.dealt(divide=divide) for divide in (False, True))
    else:
        yield schedule


class _Dealer:
    def __init__(self, schedule: CompactSchedule) -> None:
        self.problem, self.base, symmetry = schedule.problem, schedule.base, schedule.symmetry
        pairs = list(
            zip(symmetry.shifts, symmetry.orders(self.problem.topology.ranks), strict=True)
        )
        self.kept = Symmetry([shift for shift, order in pairs if order > 1])
        self.spreading = Symmetry([shift for shift, order in pairs if order == 1])
        self.has_lanes = bool(self.spreading.shifts)

    def moves(self, route: Route) -> Iterator[_Move]:
        """Only the powers that differ on this route. Unequal pods make all of them far too many."""
        return product(*map(range, self.spreading.orders(route)))

    def moved(self, route: Route, move: _Move) -> Route:
        for cycles, power in zip(self.spreading.cycles, move, strict=True):
            route = tuple([cycles.moved(node, power) for node in route]) if power else route
        return route

    def dealt(self, *, divide: bool) -> CompactSchedule:
        problem, base = self.problem, self.base
        orbits, index = check_symmetry(problem, self.kept), problem.topology.link_index
        parts: list[Tree | Transfer] = [*base.trees, *base.transfers]
        weights, _ = common_scale(part.share for part in parts)

        def kind_of(route: Route, phase: Phase | None) -> _Kind:
            nodes = route[::-1] if phase is Phase.REDUCE else route
            return tuple(orbits.links[index[step]] for step in pairwise(nodes))

        # Roots of different orbits have different numbers of images, so each is dealt by itself.
        queues: dict[_Queue, list[tuple[int, int, Route]]] = defaultdict(list)
        for number, part in enumerate(parts):
            phase, indices = (
                (part.phase, part.routes) if isinstance(part, Tree) else (None, [part.route])
            )
            for place, route in enumerate(map(base.routes.__getitem__, indices)):
                root = part.root if isinstance(part, Tree) else route[0]
                queues[part.group, root, phase, kind_of(route, phase)].append(
                    (number, place, route)
                )

        # For each route of each part: its lanes, each up to a fraction of the part's share.
        lanes_of: list[dict[int, list[tuple[Fraction, Route]]]] = [{} for _ in parts]
        for (_, _, phase, _), queue in queues.items():
            _, _, sample = queue[0]
            by_kind = {
                kind_of(self.moved(sample, move), phase): move for move in self.moves(sample)
            }
            lanes = list(by_kind.values())
            width, done = sum(weights[number] for number, _, _ in queue), 0
            for number, place, route in queue:
                amount = weights[number] * len(lanes)
                first, last = done // width, (done + amount - 1) // width
                chosen = range(first, last + 1) if divide else [(done + amount // 2) // width]
                lanes_of[number][place] = [
                    (
                        Fraction(min(amount, (k + 1) * width - done) if divide else amount, amount),
                        self.moved(route, lanes[k]),
                    )
                    for k in chosen
                ]
                done += amount

        builder = ScheduleBuilder()
        for part, own in zip(parts, lanes_of, strict=True):
            cuts = sorted({Fraction(0), *(end for ways in own.values() for end, _ in ways)})
            for start, end in pairwise(cuts):
                routes = [next(r for e, r in own[place] if e >= end) for place in range(len(own))]
                share = part.share * (end - start)
                if isinstance(part, Tree):
                    builder.add_tree(part.root, part.phase, share, routes, part.group)
                else:
                    builder.add_transfer(routes[0], share, part.group)
        return CompactSchedule(problem, builder.build(), self.kept, is_stored_compactly=False)
