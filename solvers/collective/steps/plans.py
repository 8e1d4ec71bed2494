"""A collective on a grid, one axis after another, each with an algorithm of its own.

The textbook algorithms are all plans. On a single line, radices of 2 give Bruck's allgather and
all-to-all, and backwards PAT's reduce-scatter; a single radix gives all pairs, and one shot or two.
On axes of length 2 they are recursive doubling and halving, and the butterfly.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from tightcut.instances.collective.problem import Collective, Operation, Phase
from tightcut.schedules.collective.schedule import MAIN, Route, Schedule
from tightcut.schedules.collective.steps import StepBuilder, equal_pieces
from tightcut.solvers.collective.steps.grids import Axis, Line
from tightcut.solvers.collective.steps.lines import Form, LineAlgorithm, Message, Relay
from tightcut.solvers.collective.steps.routes import Routes
from tightcut.solvers.collective.steps.spreading import Hop, add_spreading, add_summing, cut_shards


class Stage(NamedTuple):
    axis: Axis
    algorithm: LineAlgorithm


class Plan(NamedTuple):
    """`stages` in the order in which data spreads; sums are made in the opposite order.

    An allreduce sums its `whole` first stages in every rank at once, and scatters and gathers
    along the rest. A broadcast or reduce sends the whole message down a tree if `whole` is not 0,
    and otherwise scatters and gathers. With several `lanes` each takes an equal part of the data,
    and starts at another stage, so that all axes work at once.
    """

    stages: tuple[Stage, ...]
    whole: int = 0
    lanes: int = 1

    def lane(self, number: int) -> tuple[Stage, ...]:
        return self.stages[number:] + self.stages[:number]


def build(plan: Plan, operation: Operation, routes: Routes) -> Schedule:
    if operation.collective is Collective.ALLREDUCE:
        return _allreduce(plan, routes)
    if operation.collective is Collective.ALLTOALL:
        return _alltoall(plan, operation, routes)
    sums = Phase.REDUCE in operation.collective.phases
    scatters = operation.collective.is_rooted and not plan.whole
    shards = equal_pieces(len(operation.members)) if scatters else operation.shards_or_equal
    pieces, first = cut_shards(shards, plan.lanes)
    builder, routes = StepBuilder(pieces), routes.backward if sums else routes
    for lane in range(plan.lanes):
        hops = _gather(plan.lane(lane), [piece << lane for piece in first], routes)
        if scatters:
            hops = _after_scatter(
                hops, operation.members[operation.root], sum(first) << lane, routes
            )
        (add_summing if sums else add_spreading)(builder, hops)
    return builder.build()


def _messages(stage: Stage, form: Form, first_step: int) -> Iterator[tuple[int, Line, Message]]:
    for step, messages in enumerate(stage.algorithm.rounds(form), first_step):
        yield from ((step, line, message) for message in messages for line in stage.axis.lines)


def _route(stage: Stage, line: Line, message: Message, routes: Routes) -> Route:
    nodes = routes.topology.ranks
    ends = nodes[line[message.sender]], nodes[line[message.receiver]]
    return ends if isinstance(stage.algorithm, Relay) else routes.between(*ends)


class _Sets:
    """A set for each rank, of which those in one line are disjoint or equal."""

    def __init__(self, by_rank: Sequence[int]) -> None:
        self.by_rank = by_rank
        self._at = cache(self._union)

    def at(self, line: Line, places: tuple[int, ...]) -> int:
        return self.by_rank[line[places[0]]] if len(places) == 1 else self._at(line, places)

    def pooled(self, axis: Axis) -> "_Sets":
        """What the ranks have once those of each line have shared theirs."""
        pooled = list(self.by_rank)
        for line in axis.lines:
            union = self._union(line, range(len(line)))
            for rank in line:
                pooled[rank] = union
        return _Sets(pooled)

    def _union(self, line: Line, places: Sequence[int]) -> int:
        union = 0
        for place in places:
            union |= self.by_rank[line[place]]
        return union


def _gather(stages: Sequence[Stage], pieces_by_rank: Sequence[int], routes: Routes) -> list[Hop]:
    hops, held = list[Hop](), _Sets(pieces_by_rank)
    for stage in stages:
        for step, line, message in _messages(stage, Form.GATHER, hops[-1].step + 1 if hops else 0):
            if pieces := held.at(line, message.origins):
                hops.append(Hop(step, _route(stage, line, message, routes), pieces))
        held = held.pooled(stage.axis)
    return hops


def _after_scatter(gather: list[Hop], root: int, pieces: int, routes: Routes) -> list[Hop]:
    """Take each piece from the root to where it is gathered from, against the gather's own hops."""
    hops, at, seen = [], {root: pieces}, {root: pieces}
    for step, route, carried in reversed(gather):
        if moved := carried & at.get(route[-1], 0):
            hops.append(Hop(-1 - step, routes.between(route[-1], route[0]), moved))
            at[route[-1]] ^= moved
            at[route[0]] = at.get(route[0], 0) | moved
            seen[route[0]] = seen.get(route[0], 0) | moved
    lacking = (Hop(s, route, carried & ~seen.get(route[-1], 0)) for s, route, carried in gather)
    return hops + [hop for hop in lacking if hop.pieces]


def _allreduce(plan: Plan, routes: Routes) -> Schedule:
    pieces, lanes = list[Fraction](), []
    for lane in range(plan.lanes):
        place, count = [0] * len(routes.topology.ranks), 1
        for axis, _ in plan.lane(lane)[plan.whole :]:
            for line in axis.lines:
                for position, rank in enumerate(line):
                    place[rank] += count * position
            count *= axis.length
        lanes.append([1 << len(pieces) + own for own in place])
        pieces += [Fraction(1, count * plan.lanes)] * count
    builder = StepBuilder(pieces)
    for lane, own in enumerate(lanes):
        summed, scattered = plan.lane(lane)[: plan.whole], plan.lane(lane)[plan.whole :]
        spreading = _gather(scattered, own, routes)
        is_mirrored = routes.backward is routes
        add_summing(builder, spreading if is_mirrored else _gather(scattered, own, routes.backward))
        step, spares = -1, 0
        for stage in summed:
            used = MAIN
            for step, line, message in _messages(stage, Form.SUM, step + 1):  # noqa: B020
                reads, writes = (b & MAIN | (b & ~MAIN) << spares for b in message[5:])
                route, piece = _route(stage, line, message, routes), own[line[0]]
                builder.send(step, route, piece, adds=message.adds, reads=reads, writes=writes)
                used |= message.writes
            spares += used.bit_length() - 1
        add_spreading(builder, spreading, step + 1)
    return builder.build()


def _alltoall(plan: Plan, operation: Operation, routes: Routes) -> Schedule:
    ranks = range(len(operation.members))
    builder = StepBuilder(equal_pieces(len(ranks) * plan.lanes))
    for lane in range(plan.lanes):
        stages, step = plan.lane(lane), -1
        origins = _Sets([1 << rank for rank in ranks])
        # After a stage, a rank has only the pieces for ranks that later stages reach from it.
        goals = [_Sets([1 << rank * plan.lanes + lane for rank in ranks])]
        for stage in stages[:0:-1]:
            goals.insert(0, goals[0].pooled(stage.axis))
        for stage, bound_for in zip(stages, goals, strict=True):
            for step, line, message in _messages(stage, Form.EXCHANGE, step + 1):  # noqa: B020
                route, pieces = (
                    _route(stage, line, message, routes),
                    bound_for.at(line, message.goals),
                )
                builder.send(step, route, pieces, origins=origins.at(line, message.origins))
            origins = origins.pooled(stage.axis)
    return builder.build()
