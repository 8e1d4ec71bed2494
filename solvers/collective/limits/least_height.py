"""Lowers the height of a schedule without giving up any of its throughput."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tightcut.certificates.collective.peers import peers_by_rank
from tightcut.instances.collective.problem import Problem
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import HeightProof
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.limits.height_proofs import HeightProver, rules_out
from tightcut.solvers.collective.limits.mirroring import part_to_search
from tightcut.solvers.collective.limits.rerouting import (
    MAX_ROUTES,
    Negotiation,
    is_negotiable,
    largest_unit,
    units_in,
)
from tightcut.solvers.collective.local_search.tree_set import compile_regrowth
from tightcut.solvers.collective.search import Job
from tightcut.solvers.kernel import Flags

MAX_GENERATED_RANKS = 64
_MAX_ROUTED_RANKS = 256  # Paths are priced much faster than trees.

_SECONDS_IF_SMALL, _SECONDS_IF_LARGE = 10, 40
_SMALL_RANKS = 32

# What the default may add: routes to a small schedule, and work as `Negotiation` counts it.
_FREE_ROUTES = 30_000
_FREE_WORK = 600_000
_WORK_PER_ROUTE = 50
_FINE_ROUTES = 100_000
_REFINEMENTS = 4


def lower_height(job: Job, *, thorough: bool, clock: Clock | None = None) -> None:
    """Leave in `job` a schedule that is as fast and no higher, and a proved bound on height.

    Unless `thorough`, the effort is a small part of what the schedule took, counted in steps and
    not in seconds, so that the result is the same on every run.
    """
    if job.schedule is None:
        return
    clock, ranks = clock or job.clock, len(job.problem.topology.ranks)
    if thorough and math.isinf(clock.deadline):
        compile_regrowth()
        clock = clock.within(_SECONDS_IF_SMALL if ranks <= _SMALL_RANKS else _SECONDS_IF_LARGE)
    search = _Search(job, job.schedule)
    search.prove_floor()
    with suppress(OutOfTimeError):
        search.negotiate(clock, thorough)
        if thorough and job.problem.whole_fabric and not job.problem.trees_per_root:
            search.generate(clock)


def bound_height(job: Job) -> None:
    """Add the quick proof of a least height, and leave the schedule as it is."""
    if job.schedule is not None:
        _Search(job, job.schedule).prove_floor()


def peers_of(problem: Problem, schedule: Schedule) -> Flags:
    peers = np.zeros((len(problem.topology.nodes),) * 2, np.bool_)
    for node, others in peers_by_rank(problem.topology, schedule).items():
        peers[node, list(others)] = True
    return peers


class _Search:
    """The least height lies from `floor`, which is proved, to `height`, which is reached."""

    def __init__(self, job: Job, schedule: Schedule) -> None:
        self.job, self.problem, self.schedule = job, job.problem, schedule
        usage = job.usage_of(schedule)
        self.algbw, self.height, self.floor = usage.algbw(job.problem.topology), usage.height, 1
        self.peers = peers_of(job.problem, schedule) if job.problem.max_peers else None
        self._others = [p for p in job.certificate.heights if p.height == job.problem.max_height]

    def prove_floor(self) -> None:
        """Replace any proof about an earlier schedule's height by the best quick one for this."""
        self.job.certificate = replace(self.job.certificate, heights=self._others)
        if self.problem.whole_fabric and self.height > 1:
            prover = HeightProver(self.problem, self.job.certificate.cut)
            for height in range(max(1, prover.reach - 1), self.height):
                if not (proof := prover.too_low_for(self.algbw, height)):
                    break
                self._raise_floor(proof)

    def negotiate(self, clock: Clock, thorough: bool) -> None:
        if self.floor == self.height or not is_negotiable(self.problem, self.schedule):
            return
        part = part_to_search(self.problem, self.schedule)
        problem, schedule, _ = part
        unit = largest_unit(problem, schedule)
        routes = sum(len(tree.routes) for tree in schedule.trees)
        each, units = routes // len(schedule.trees), units_in(problem, unit)
        work, room = math.inf, MAX_ROUTES
        if not thorough:
            work, room = min(_WORK_PER_ROUTE * units * each, max(_FREE_WORK, routes)), routes
            if units * each > max(_FREE_ROUTES, routes):
                return
        # Coarse trees first, since they make a smaller schedule. Finer ones fit more easily.
        count = min(units, max(_FINE_ROUTES, min(8 * routes, room)) // each)
        most_routes = min(room, max(_FINE_ROUTES, 16 * routes))
        for _ in range(_REFINEMENTS if thorough else 1):
            negotiation = Negotiation(problem, schedule, unit, count, self.peers, keep_routes=True)
            negotiation.aim_at(part.algbw_for(self.algbw))
            try:
                self._bisect(negotiation, clock, work)
            finally:
                if lower := negotiation.schedule():
                    schedule = lower
                    self._take(part.completed(lower))
            count *= 4
            if self.floor == self.height or count * each > most_routes:
                return
            if not problem.trees_per_root:
                unit /= max(1, count // units_in(problem, unit))

    def _bisect(self, negotiation: Negotiation, clock: Clock, work: float) -> None:
        low, high = self.floor, self.height
        while low < high and negotiation.work < work:
            height = (low + high - 1) // 2
            is_lowered = negotiation.lower(height, clock)
            if is_lowered and negotiation.fit(clock, work - negotiation.work):
                negotiation.keep()
                high = height
            else:
                low = height + 1

    def generate(self, clock: Clock) -> None:
        """Try each lower height by column generation, which also proves where it ends."""
        from tightcut.formulations.collective.tree_lp import TreeLp
        from tightcut.solvers.collective.limits.limited_generation import LimitedGeneration

        most_ranks = MAX_GENERATED_RANKS if self.schedule.trees else _MAX_ROUTED_RANKS
        if len(self.problem.topology.ranks) > most_ranks:
            return
        low = max(self.floor, HeightProver(self.problem, None, self.peers).reach)
        while low < self.height:
            clock.step("lowering the height")
            height = (low + self.height - 1) // 2
            generation = LimitedGeneration(TreeLp(self.problem), height, self.peers)
            schedule = generation.reach(self.algbw, clock.within(0.7 * clock.seconds_left))
            if self.job.algbw_of(schedule) >= self.algbw and self._take(schedule):
                continue
            low = height + 1
            if generation.proof and rules_out(self.problem, generation.proof, self.algbw):
                self._raise_floor(generation.proof)

    def _take(self, schedule: Schedule) -> bool:
        """Ranks outside a group add hops that the search does not count, so look again."""
        height = self.job.usage_of(schedule).height
        if is_lower := height < self.height:
            self.job.schedule = self.schedule = schedule
            self.height = height
        return is_lower

    def _raise_floor(self, proof: HeightProof) -> None:
        self.floor = proof.height + 1
        self.job.certificate = replace(self.job.certificate, heights=[*self._others, proof])
