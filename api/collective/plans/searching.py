"""`search_plans`: the strategies and placements of a job, by their communication time.

The search is best first. A strategy is queued under the times of its phases that are solved, and
bounds from cuts for the rest. The head of the queue has one more phase solved, or if it has none
left, is the next in rank. Strategies share most of their phases, and each is solved once.
"""

from __future__ import annotations

import heapq
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import permutations
from typing import Any

from tightcut.certificates.collective.cut import crossing, leaving_links
from tightcut.collective.plans.planning import (
    Routing,
    phase_problem,
    solve_phase,
    solve_phases,
)
from tightcut.collective.plans.stating import ModelSource, Overlaps, state_job, state_strategy
from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.collective.problem import make_problem
from tightcut.instances.collective.reachability import components
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, choose, located, option
from tightcut.instances.exact import Number, whole
from tightcut.instances.training import traffic
from tightcut.instances.training.job import Job
from tightcut.instances.training.layout import (
    MAX_DEGREE,
    MEGATRON_ORDER,
    Layout,
    layouts,
    make_layout,
)
from tightcut.instances.training.step import MIRRORS, Sharding
from tightcut.reports.collective.design.ranking import FabricRanking, Ranked, Ranking
from tightcut.reports.collective.result import Result
from tightcut.schedules.collective.plan_file import Strategy
from tightcut.schedules.status import Status, Stop
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective.graphs.reversal import is_reversible

_RATES_TRIED = 4  # The widest, each of which marks the edge of a box or a rack.


def search_plans(
    topologies: TopologySource | Sequence[TopologySource],
    model: ModelSource,
    *,
    names: Sequence[str] | None = None,
    top: int = 5,
    tp: int | None = None,
    dp: int | None = None,
    pp: int | None = None,
    ep: int | None = None,
    order: str | Sequence[str] | None = None,
    sharding: str | None = None,
    global_batch: int | None = None,
    microbatch_size: int | None = None,
    sequence: int | None = None,
    memory: Number | None = None,
    together: Overlaps = None,
    relay: bool = False,
    native_routes: bool = True,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Ranking:
    """The `top` strategies that fit memory, by modelled communication time, on each fabric.

    A degree, `order` or `sharding` that is given is held fixed. Otherwise each layout takes the
    least sharding with which it fits. `names` label the fabrics, which all train the same batch.
    The other arguments are as for `plan`.
    """
    clock = Clock.start(time_limit, progress)
    sources: list[Any] = list(topologies) if isinstance(topologies, list | tuple) else [topologies]
    fabrics = [load_topology(source) for source in sources]
    labels = [fabric.origin for fabric in fabrics] if names is None else list(names)
    if not fabrics or len(labels) != len(fabrics):
        raise InputError("give at least one topology, and a name for each if you name any")
    job, assumed = state_job(
        model, len(fabrics[0].ranks), global_batch, microbatch_size, sequence, memory
    )
    count = whole(top, option("top"), 1, MAX_DEGREE)
    given = {"tp": tp, "dp": dp, "pp": pp, "ep": ep}
    fixed = {k: whole(n, k.upper(), 1, MAX_DEGREE) for k, n in given.items() if n is not None}
    shardings = list(Sharding) if sharding is None else [choose(Sharding, sharding, "sharding")]
    candidates = []
    for label, fabric in zip(labels, fabrics, strict=True):
        with located(label):
            placed = _placements(len(fabric.ranks), job.shape.experts, fixed, order)
            candidates.append(_fitting(job, list(placed), shardings, together))
    rankings, routing = [], Routing(relay=relay, native_routes=native_routes)
    for done, (label, fabric, own) in enumerate(zip(labels, fabrics, candidates, strict=True)):
        times = _Times(fabric, routing, clock.share(1 / (len(fabrics) - done)))
        best, is_complete = _best_first(own, times, count)
        rankings.append(FabricRanking(label, len(fabric.ranks), len(own), best, is_complete))
    known = dict.fromkeys(text for fabric in fabrics for text in fabric.assumptions)
    return Ranking(tuple(rankings), (*known, *assumed))


def _placements(
    ranks: int, experts: int, fixed: Mapping[str, int], order: str | Sequence[str] | None
) -> Iterator[Layout]:
    """Each layout in each order that gives other groups, Megatron's first."""
    orders = (
        list(permutations(Layout().order)) if order is None else [make_layout(order=order).order]
    )
    for layout in layouts(ranks, experts) if ranks > 1 else ():
        if all(getattr(layout, name) == degree for name, degree in fixed.items()):
            radix = {
                "tp": layout.tp,
                "ep": layout.ep,
                "dp": layout.dp // layout.ep,
                "pp": layout.pp,
            }
            distinct: dict[Hashable, Layout] = {}
            for axes in orders:
                key = tuple(axis for axis in axes if radix[axis] > 1)
                distinct.setdefault(key, replace(layout, order=axes))
            yield from distinct.values()


def _fitting(
    job: Job, placed: Sequence[Layout], shardings: Sequence[Sharding], overlap: Overlaps
) -> list[Strategy]:
    if not placed:
        raise InputError("no strategy with these degrees divides the GPUs")
    fitting, refusals = [], []
    for layout in placed:
        for sharding in shardings:
            try:
                job.step(layout, sharding)
            except InputError as error:
                refusals.append(str(error))
            else:
                fitting.append(state_strategy(job, layout, sharding, overlap, strict=False))
                break
    if not fitting:
        # Of those that divide the job, the last tried are the most divided and the most sharded.
        reason = next((text for text in refusals[::-1] if "not fit" in text), refusals[-1])
        raise InputError(f"no strategy divides the job and fits memory; for one, {reason}")
    return fitting


class _Times:
    """The seconds of phases on one fabric. They are kept for each GB, whatever the strategy."""

    def __init__(self, fabric: Topology, routing: Routing, clock: Clock) -> None:
        self.fabric, self.routing, self.clock = fabric, routing, clock
        self.solved: dict[Hashable, tuple[Fraction, bool] | None] = {}
        self._bounds: dict[Hashable, Fraction] = {}
        self.was_cut_short = False
        self._is_mirrored = is_reversible(fabric)
        nodes, first = range(len(fabric.nodes)), fabric.ranks[0]
        sides = {frozenset([first])}
        for rate in sorted({link.bandwidth for link in fabric.links})[::-1][:_RATES_TRIED]:
            parts = components(nodes, (k[:2] for k in fabric.links if k.bandwidth >= rate))
            sides |= {frozenset(part) for part in parts if first in part and len(parts) > 1}
        self._sides = sides
        self._cuts = [
            (cut, Fraction(sum(fabric.links[k].bandwidth for k in leaving_links(fabric, cut))))
            for side in sides
            for cut in (side, frozenset(nodes) - side)
        ]

    def key(self, layout: Layout, phase: traffic.Together) -> Hashable:
        """Equal for phases with the same groups and collectives, and sizes in proportion."""
        unit, parts = traffic.step_bytes(layout, phase[0]), []
        for one in phase:
            exchange = one.exchange
            if self._is_mirrored and len(phase) == 1:
                exchange = MIRRORS.get(exchange, exchange)
            first = layout.first_group(one.among)
            parts.append((exchange, first, traffic.step_bytes(layout, one) / unit))
        return tuple(parts)

    def seconds(self, layout: Layout, phase: traffic.Together) -> Fraction | None:
        """The time if it is solved, and else a bound on it. None if it has no schedule."""
        key, unit = self.key(layout, phase), traffic.step_bytes(layout, phase[0])
        if key in self.solved:
            found = self.solved[key]
            return found[0] * unit if found else None
        if key not in self._bounds:
            self._bounds[key] = self._cut_seconds(layout, phase) / unit
        return self._bounds[key] * unit

    def solve(self, layout: Layout, phase: traffic.Together) -> None:
        self.solved[self.key(layout, phase)] = None
        with suppress(InputError):  # As on rails, where some groups cannot reach each other.
            problem = phase_problem(self.fabric, layout, phase, self.routing)
            self._keep(layout, phase, solve_phase(problem, self.clock, shallow=False))

    def solve_whole(self, strategy: Strategy) -> bool:
        """As a plan is solved. Return whether its groups can reach their members."""
        layout, phases = strategy.layout, strategy.phases
        try:
            problems = [phase_problem(self.fabric, layout, own, self.routing) for own in phases]
        except InputError:
            return False
        for phase, result in zip(phases, solve_phases(phases, problems, self.clock), strict=True):
            self._keep(layout, phase, result)
        return True

    def _keep(self, layout: Layout, phase: traffic.Together, result: Result) -> None:
        is_optimal = result.status is Status.OPTIMAL
        self.was_cut_short |= result.stop is Stop.TIME_LIMIT and not is_optimal
        if result.algbw:
            seconds = traffic.gigabytes(layout, phase) / result.algbw
            unit = traffic.step_bytes(layout, phase[0])
            self.solved[self.key(layout, phase)] = seconds / unit, is_optimal

    def _cut_seconds(self, layout: Layout, phase: traffic.Together) -> Fraction:
        """From the cuts around the first GPU and its box, which few groups cross."""
        near, ranks = frozenset[int]().union(*self._sides), self.fabric.ranks
        groups = [
            group
            for group in traffic.groups_of(layout, phase)
            if any(ranks[rank] in near for rank in group.ranks or ())
        ]
        problem = make_problem(self.fabric, groups)
        total = sum((Fraction(group.size) for group in groups), Fraction(0)) / 10**9
        each = (total * crossing(problem, cut) / width for cut, width in self._cuts if width)
        return max(each, default=Fraction(0))


def _solve_a_likely_one(strategies: Sequence[Strategy], times: _Times) -> None:
    """Best first, none is whole until near the end. So under a time limit one goes ahead."""
    early, bounds = times.clock.share(1 / 4), dict[Strategy, Fraction]()
    for one in sorted(strategies, key=lambda own: own.layout.order != MEGATRON_ORDER):
        if bounds and not early.seconds_left:
            break
        known = (times.seconds(one.layout, phase) for phase in one.phases)
        bounds[one] = sum(filter(None, known), Fraction(0))
    for one in sorted(bounds, key=bounds.__getitem__):
        if times.solve_whole(one) or not times.clock.seconds_left:
            return


def _best_first(
    strategies: Sequence[Strategy], times: _Times, count: int
) -> tuple[tuple[Ranked, ...], bool]:
    """The best in order, and whether the search ended before the time did."""
    queue, best = [(Fraction(0), position) for position in range(len(strategies))], list[Ranked]()
    is_complete = True
    if times.clock.is_limited:
        _solve_a_likely_one(strategies, times)
    while queue and len(best) < count:
        queued, position = heapq.heappop(queue)
        layout, phases = (strategy := strategies[position]).layout, strategy.phases
        unsolved = [phase for phase in phases if times.key(layout, phase) not in times.solved]
        if unsolved and not times.clock.seconds_left:
            is_complete = False
            continue
        known = {p: s for p in phases if (s := times.seconds(layout, p)) is not None}
        if len(known) < len(phases):
            continue
        if (total := sum(known.values(), Fraction(0))) > queued:
            heapq.heappush(queue, (total, position))
        elif not unsolved:
            entries = (times.solved[times.key(layout, phase)] for phase in phases)
            named = {traffic.phase_name(phase): seconds for phase, seconds in known.items()}
            best.append(Ranked(strategy, named, all(entry and entry[1] for entry in entries)))
        else:
            times.solve(layout, max(unsolved, key=known.__getitem__))
            heapq.heappush(queue, (total, position))
    return tuple(best), is_complete and not times.was_cut_short
