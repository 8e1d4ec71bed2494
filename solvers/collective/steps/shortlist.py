"""Which plans are worth simulating at which sizes, by a closed-form estimate of their time.

A round in which a link takes k messages of m seconds each lasts max(k o + m, o + k m), and then
the route's delay. Chunks follow one period apart, as in the simulator. Only the shortlist rests
on this: every time that is reported is simulated.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from tightcut.instances.collective.problem import Collective, Operation
from tightcut.solvers.collective.steps.grids import Axis, Grid, find_grids
from tightcut.solvers.collective.steps.lines import (
    Dissemination,
    Form,
    LineAlgorithm,
    Relay,
    radix_choices,
)
from tightcut.solvers.collective.steps.plans import Plan, Stage
from tightcut.solvers.collective.steps.routes import Routes, UnreachableError
from tightcut.solvers.kernel import Floats

MOST_MESSAGES = 300_000  # In one plan. Building and checking more takes many seconds.

_CHUNKS = 4.0 ** np.arange(7)[:, None]
_SAMPLED_SHIFTS = 7
_MOST_PLANS_AN_ORDER = 256
# Estimates are rough. The best plan of each order of axes stays if it is within this of the best.
_DOUBT = 1.2


class Promise(NamedTuple):
    """A plan, about how many `messages` it has, and its estimated `seconds` at each size."""

    plan: Plan
    messages: int
    seconds: Floats


class _Wire(NamedTuple):
    """What a message costs its axis's busiest link, when all the lines work at once."""

    delay: float
    overhead: float
    pace: float


class _Cost(NamedTuple):
    """By chunk count and size: one chunk's time through a stage, and its link's work on it."""

    stage: Stage
    messages: int
    seconds: Floats
    busy: Floats


def shortlist(operation: Operation, routes: Routes, sizes: Sequence[int]) -> list[Promise]:
    """The plans that may be the fastest at some size. The likeliest come first."""
    estimator = _Estimator(operation, routes, sizes)
    families = [found for grid in find_grids(routes) for found in estimator.families(grid) if found]
    if not families:
        return []
    best = np.min([promise.seconds for family in families for promise in family], axis=0)
    kept: dict[int, tuple[float, Promise]] = {}
    for family in families:
        ratios = np.array([promise.seconds for promise in family]) / best
        for row in np.argsort(ratios, axis=0, kind="stable")[:2]:
            for column, index in enumerate(row):
                if ratios[index, column] <= _DOUBT:
                    kept[id(family[index])] = ratios[index].min(), family[index]
    return [promise for _, promise in sorted(kept.values(), key=lambda x: (x[0], x[1].messages))]


class _Estimator:
    def __init__(self, operation: Operation, routes: Routes, sizes: Sequence[int]) -> None:
        self.collective, self.ranks = operation.collective, len(operation.members)
        self.routes = routes
        self.bytes = np.array(sizes, float) / _CHUNKS
        self.wire, self.algorithms = cache(self._wire), cache(self._algorithms)
        self.efforts = cache(lambda algorithm, form: algorithm.efforts(form))

    def families(self, grid: Grid) -> Iterator[list[Promise]]:
        """For each order of the axes and each way to use them, the plans with good algorithms."""
        wholes: Sequence[int] = (
            range(len(grid) + 1) if self.collective is Collective.ALLREDUCE else [0]
        )
        wholes = [0, 1] if self.collective.is_rooted else wholes
        all_lanes = {1, len(grid)} if all(axis.neighbours for axis in grid) else {1}
        for axes, whole, lanes in product(dict.fromkeys([grid[::-1], grid]), wholes, all_lanes):
            if lanes > 1 and axes is not grid:
                continue
            most = max(1, int(_MOST_PLANS_AN_ORDER ** (1 / len(axes))))
            try:
                options = [
                    self._best_stages(axes, at, whole, lanes)[:most] for at in range(len(axes))
                ]
            except UnreachableError:
                continue
            promises = (self._promise(costs, whole, lanes) for costs in product(*options))
            yield [promise for promise in promises if promise.messages <= MOST_MESSAGES]

    def _promise(self, costs: Sequence[_Cost], whole: int, lanes: int) -> Promise:
        busy = [cost.busy for cost in costs]
        period = np.sum(busy, axis=0) if lanes > 1 else np.max(busy, axis=0)
        seconds = sum(cost.seconds for cost in costs) + (_CHUNKS - 1) * period
        plan = Plan(tuple(cost.stage for cost in costs), whole, lanes)
        return Promise(plan, lanes * sum(cost.messages for cost in costs), seconds.min(axis=0))

    def _best_stages(self, axes: Grid, at: int, whole: int, lanes: int) -> list[_Cost]:
        """The algorithms that are first or second for this stage at some size, the usual first."""
        form, part, passes = self._task(axes, at, whole)
        axis, costs = axes[at], []
        is_tree = self.collective.is_rooted and whole
        for algorithm in self.algorithms(axis):
            messages = self.ranks if is_tree else passes * len(axis.lines) * algorithm.count(form)
            if algorithm.count(form) > MOST_MESSAGES or messages > MOST_MESSAGES:
                continue
            delay, overhead, pace = self.wire(axis, isinstance(algorithm, Relay))
            seconds = busy = np.zeros(self.bytes.shape)
            for count, items in self.efforts(algorithm, form):
                work = self.bytes * (part * pace * (count if is_tree else items) / lanes)
                # Up a tree, the messages that share a link come from as many senders.
                sending = overhead * (
                    1 if is_tree and self.collective is Collective.REDUCE else count
                )
                seconds = seconds + delay + np.maximum(sending + work / count, overhead + work)
                busy = busy + np.maximum(sending, work)
            costs.append(_Cost(Stage(axis, algorithm), messages, passes * seconds, passes * busy))
        if not costs:
            return []
        places = np.argsort([cost.seconds[0] for cost in costs], axis=0, kind="stable")
        ranked = [index for row in places[:2] for index, _ in Counter(row.tolist()).most_common()]
        return [costs[index] for index in dict.fromkeys(ranked)]

    def _task(self, axes: Grid, at: int, whole: int) -> tuple[Form, float, int]:
        """A stage's form, an item's part of the message, and how often the stage is passed."""
        if self.collective is Collective.ALLTOALL:
            return Form.EXCHANGE, 1 / axes[at].length, 1
        if self.collective.is_rooted and whole:
            return Form.GATHER, 1, 1
        part = 1 / math.prod(axis.length for axis in axes[max(at, whole) :])
        if at < whole:
            return Form.SUM, part, 1
        return Form.GATHER, part, 1 if self.collective.is_divided else 2

    def _algorithms(self, axis: Axis) -> list[LineAlgorithm]:
        relays = [Relay(axis.neighbours)] if axis.neighbours else []
        if relays and axis.length == 2:
            return [*relays]
        return [*relays, *(Dissemination(axis.length, own) for own in radix_choices(axis.length))]

    def _wire(self, axis: Axis, between_neighbours: bool) -> _Wire:
        routes, nodes, length = self.routes, self.routes.topology.ranks, axis.length
        if between_neighbours:
            pairs = [(a, b) for a, others in enumerate(axis.neighbours or ()) for b in others]
            index = routes.topology.link_index
            links = [index[nodes[line[a]], nodes[line[b]]] for line in axis.lines for a, b in pairs]
            return _Wire(
                routes.delay[links].max(), float(routes.model.overhead), routes.pace[links].max()
            )
        shifts = {round(s) for s in np.linspace(1, length - 1, _SAMPLED_SHIFTS)}
        uses, delays = defaultdict[int, float](float), defaultdict[int, float](float)
        costs = (routes.delay + routes.overhead).tolist()
        for shift, line in product(shifts, axis.lines):
            for place, rank in enumerate(line):
                route = routes.between(nodes[rank], nodes[line[(place + shift) % length]])
                links = routes.links_of(route)
                delays[shift] = max(delays[shift], sum(costs[link] for link in links))
                for link in links:
                    uses[link] += 1 / len(shifts)
        links, loads = list(uses), np.array(list(uses.values()))
        delay = sum(delays.values()) / len(shifts) - float(routes.model.overhead)
        return _Wire(
            delay, (loads * routes.overhead[links]).max(), (loads * routes.pace[links]).max()
        )
