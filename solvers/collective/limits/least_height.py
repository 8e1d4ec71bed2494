"""Lowers the height of a schedule without giving up any of its throughput."""

import math
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tightcut.certificates.collective.peers import peers_by_rank
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import HeightProof
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.limits.fitting import (
    MAX_ROUTES,
    ScheduleFitter,
    can_be_fitted,
    largest_unit,
    units_in,
)
from tightcut.solvers.collective.limits.height_proofs import HeightProver, rules_out
from tightcut.solvers.collective.limits.mirroring import part_to_search
from tightcut.solvers.collective.local_search.ruin_and_recreate import ruin_and_recreate
from tightcut.solvers.collective.search import Search
from tightcut.solvers.kernel import Flags

MAX_GENERATED_RANKS = 64
_MAX_ROUTED_RANKS = 256  # Paths are priced much faster than trees.

# The parts of the default budget for a thorough search. On few ranks, more time brings nothing.
_BUDGET_IF_SMALL, _BUDGET_IF_LARGE = 1 / 6, 2 / 3
_SMALL_RANKS = 32
_REROUTING_SHARE = 0.5  # It keeps an allreduce's shards, which may allow no lower trees at all.
_GENERATION_SHARE = 0.7  # Of the time left, for each height that is tried.

# What the default may add: routes to a small schedule, and work as `Rerouter` counts it.
_FREE_ROUTES = 30_000
_FREE_WORK = 600_000  # About half a second.
_WORK_PER_ROUTE = 50
# A thorough search cuts the trees finer by this factor, so many times, up to so many routes.
_FINER, _REFINEMENTS, _FINE_ROUTES = 4, 4, 100_000
_FIRST_PIECES, _MOST_PIECES = 8, 16  # For each tree of a schedule that has more routes than that.


def lower_height(search: Search, *, thorough: bool, clock: Clock | None = None) -> None:
    """Leave in `search` a schedule that is as fast and no higher, and a proved bound on height.

    Unless `thorough`, the effort is a small part of what the schedule took, counted in steps and
    not in seconds, so that the result is the same on every run.
    """
    if search.best is None:
        return
    clock, ranks = clock or search.clock, len(search.problem.topology.ranks)
    if thorough:
        ruin_and_recreate.compile_soon()
        clock = clock.budget(_BUDGET_IF_SMALL if ranks <= _SMALL_RANKS else _BUDGET_IF_LARGE)
    heights = _HeightSearch(search, search.best)
    heights.prove_floor()
    will_generate = thorough and heights.can_generate
    is_shared = will_generate and search.problem.operations[0].collective is Collective.ALLREDUCE
    with suppress(OutOfTimeError):
        heights.reroute(clock.share(_REROUTING_SHARE) if is_shared else clock, thorough)
    if will_generate:
        with suppress(OutOfTimeError):
            heights.generate(clock)


def bound_height(search: Search) -> bool:
    """Add the quick proof of a least height. Return whether the schedule, as it is, has that."""
    if search.best is None:
        return False
    heights = _HeightSearch(search, search.best)
    heights.prove_floor()
    return heights.floor == heights.height


def peers_of(problem: Problem, schedule: Schedule) -> Flags:
    peers = np.zeros((len(problem.topology.nodes),) * 2, np.bool_)
    for node, others in peers_by_rank(problem.topology, schedule).items():
        peers[node, list(others)] = True
    return peers


class _Grain(NamedTuple):
    """A schedule's largest `unit`, all its `units` and `routes`, and the routes of `each` tree."""

    unit: Fraction
    units: int
    routes: int
    each: int

    @classmethod
    def of(cls, problem: Problem, schedule: Schedule) -> "_Grain":
        unit = largest_unit(problem, schedule)
        routes = sum(len(tree.routes) for tree in schedule.trees)
        return cls(unit, units_in(problem, unit), routes, routes // len(schedule.trees))

    def is_too_fine(self, free_routes: int) -> bool:
        """Whether trees of one unit each would have more routes than now, and than are free."""
        return self.units * self.each > max(free_routes, self.routes)


class _HeightSearch:
    """The least height lies from `floor`, which is proved, to `height`, which is reached."""

    def __init__(self, search: Search, schedule: Schedule) -> None:
        self.search, self.problem, self.schedule = search, search.problem, schedule
        usage = search.usage_of(schedule)
        self.algbw, self.height, self.floor = usage.algbw(search.problem.topology), usage.height, 1
        self.peers = peers_of(search.problem, schedule) if search.problem.max_peers else None

    def prove_floor(self) -> None:
        """Add the best quick proof that a lower schedule cannot be as fast."""
        if self.problem.whole_fabric and self.height > 1:
            prover = HeightProver(self.problem, self.search.certificate.cut)
            for height in range(max(1, prover.reach - 1), self.height):
                if not (proof := prover.too_low_for(self.algbw, height)):
                    break
                self._raise_floor(proof)

    def reroute(self, clock: Clock, thorough: bool) -> None:
        if self.floor == self.height or not can_be_fitted(self.problem, self.schedule):
            return
        grain = _Grain.of(self.problem, self.schedule)
        if not thorough and grain.is_too_fine(2 * _FREE_ROUTES):
            return  # Half of it would be too, and halving takes a long walk.
        part = part_to_search(self.problem, self.schedule, self.algbw)
        problem, schedule, is_half = part
        if is_half:
            grain = _Grain.of(problem, schedule)
        unit, units, routes, each = grain
        work, room = math.inf, MAX_ROUTES
        if not thorough:
            work, room = min(_WORK_PER_ROUTE * units * each, max(_FREE_WORK, routes)), routes
            if grain.is_too_fine(_FREE_ROUTES):
                return
        # Coarse trees first, since they make a smaller schedule. Finer ones fit more easily.
        count = min(units, max(_FINE_ROUTES, min(_FIRST_PIECES * routes, room)) // each)
        most_routes = min(room, max(_FINE_ROUTES, _MOST_PIECES * routes))
        for _ in range(_REFINEMENTS if thorough else 1):
            fitter = ScheduleFitter(problem, schedule, unit, count, self.peers, keep_routes=True)
            fitter.aim_at(part.algbw_for(self.algbw))
            try:
                self._bisect(fitter, clock, work)
            finally:
                if lower := fitter.schedule():
                    schedule = lower
                    self._take(part.completed(lower))
            count *= _FINER
            if self.floor == self.height or count * each > most_routes:
                return
            if not problem.trees_per_root:
                unit /= max(1, count // units_in(problem, unit))

    def _bisect(self, fitter: ScheduleFitter, clock: Clock, work: float) -> None:
        low, high = self.floor, self.height
        while low < high and fitter.work < work:
            height = (low + high - 1) // 2
            is_lowered = fitter.lower(height, clock, work - fitter.work)
            if is_lowered and fitter.fit(clock, work - fitter.work):
                fitter.keep()
                high = height
            else:
                low = height + 1

    @property
    def can_generate(self) -> bool:
        problem = self.problem
        most_ranks = MAX_GENERATED_RANKS if self.schedule.trees else _MAX_ROUTED_RANKS
        is_plain = bool(problem.whole_fabric) and not problem.trees_per_root
        return is_plain and len(problem.topology.ranks) <= most_ranks

    def generate(self, clock: Clock) -> None:
        """Try each lower height by column generation, which also proves where it ends."""
        from tightcut.formulations.collective.tree_lp import TreeLp
        from tightcut.solvers.collective.limits.limited_generation import LimitedGeneration

        low = max(self.floor, HeightProver(self.problem, None, self.peers).reach)
        while low < self.height:
            clock.step("lowering the height")
            height = (low + self.height - 1) // 2
            generation = LimitedGeneration(TreeLp(self.problem), height, self.peers)
            schedule = generation.reach(self.algbw, clock.share(_GENERATION_SHARE))
            if self._take(schedule):
                continue
            low = height + 1
            if generation.proof and rules_out(self.problem, generation.proof, self.algbw):
                self._raise_floor(generation.proof)

    def _take(self, schedule: Schedule) -> bool:
        """Ranks outside a group add hops that the search does not count, so look again."""
        is_lower = self.search.usage_of(schedule).height < self.height
        if is_taken := is_lower and self.search.offer(schedule):
            self.schedule, self.height = schedule, self.search.usage_of(schedule).height
        return is_taken

    def _raise_floor(self, proof: HeightProof) -> None:
        self.floor = proof.height + 1
        self.search.add_height_proof(proof)
