"""`capacity`: the fewest nodes that meet a target for the waits."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import Unpack

from tightcut.instances.errors import InputError, choose, option, quoted, suggestion
from tightcut.instances.exact import Number
from tightcut.instances.jobs.cluster import MAX_GPUS, Cluster, cluster_of
from tightcut.instances.jobs.loading import TraceSource
from tightcut.instances.jobs.problem import Problem, make_problem
from tightcut.instances.jobs.target import Target
from tightcut.instances.jobs.trace import Trace
from tightcut.jobs.comparing import distinct_policies
from tightcut.jobs.simulating import checked
from tightcut.jobs.stating import (
    ProblemOptions,
    announce,
    noisy_estimates,
    problem_on,
    state_cluster,
    state_trace,
)
from tightcut.reports.jobs.capacity import Capacity, Need
from tightcut.reports.jobs.result import Result
from tightcut.schedules.jobs.solution import Certificate, Schedule, Solution
from tightcut.solvers.clock import Clock, OutOfTimeError, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.jobs.methods import certify_mean_wait
from tightcut.solvers.jobs.online.placement import Placement, placer
from tightcut.solvers.jobs.online.policies import Policy, PolicySource, find_policy
from tightcut.solvers.jobs.online.simulator import simulate

# More nodes can lengthen a policy's waits, so bisection may miss the fewest. The counts below its
# answer are then tried one by one, until so many jobs have been simulated.
_JOBS_TO_SCAN = 100_000
_POLICY_SHARE = 2 / 3  # Of a time limit. The proof gets the rest.


def capacity(
    trace: TraceSource,
    target: str,
    policies: Iterable[PolicySource] | None = None,
    *,
    grow: str | None = None,
    placement: str = "best-fit",
    noise: Number = 0,
    seed: int = 0,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Capacity:
    """The fewest nodes on which each policy meets a target, and a proved least for any schedule.

    Args:
        target: Seconds of wait, as "mean=600", "max=86400" or a percentile such as "p95=3600".
        grow: With a `cluster` of several kinds of node, the GPU type or partition that varies.
        time_limit: Seconds, of which the policies may take two thirds, one after another. Without
            it they are all finished, and the proof gets 60.

    The other arguments are as for `compare`, but that `nodes` is what is sought.

    >>> answer = capacity([("a", 0, 100, 8), ("b", 0, 100, 8)], "max=60", ["fifo"])
    >>> answer.needs["fifo"].nodes, answer.least_nodes
    (2, 2)
    """
    if options.get("nodes") is not None:
        raise InputError(f"the number of nodes is what is sought; leave out {option('nodes')}")
    clock = Clock.start(time_limit, progress)
    goal, chosen = Target.parse(target), distinct_policies(policies, options)
    one_node: ProblemOptions = {"nodes": 1} if options.get("cluster") is None else {}
    cluster, jobs = state_cluster(trace, options | one_node), state_trace(trace, seed, options)
    sizing = _Sizing(jobs, _resizer(cluster, grow), chosen, options)
    rule = choose(Placement, placement, "placement")
    estimates = noisy_estimates(announce(sizing.largest), noise, seed)

    def run(policy: Policy, problem: Problem, own: Clock) -> Schedule:
        stage = f"simulating {policy.name} on {problem.cluster.nodes:,} nodes"
        return simulate(problem, policy.make_queue, placer(problem, rule), estimates, own, stage)

    for_policies = clock.share(_POLICY_SHARE)
    needs = {policy.name: sizing.need(policy, goal, run, for_policies) for policy in chosen}
    enough = min((need.nodes for need in needs.values() if need.nodes), default=sizing.most + 1)
    least, proof = sizing.prove(goal, enough, run, clock.budget())
    return Capacity(goal, sizing.largest, needs, least, proof, grow)


_Simulate = Callable[[Policy, Problem, Clock], Schedule]


class _Sizing:
    """The same jobs on each count of nodes, from the `fewest` that hold every one of them.

    On the `most` nodes there is always room, but for quotas and the nodes that do not vary.
    """

    def __init__(
        self,
        trace: Trace,
        resize: Callable[[int], Cluster],
        policies: list[Policy],
        options: ProblemOptions,
    ) -> None:
        self._resize, per_node = resize, resize(2).gpus - resize(1).gpus
        changes = []
        for job in trace.jobs:
            nodes = max(job.nodes or 0, math.ceil(job.gpus / per_node))
            changes += [(job.submit, nodes), (job.submit + job.duration, -nodes)]
        peak = max(accumulate(change for _, change in sorted(changes)))
        self.most = min(peak, (MAX_GPUS - resize(1).gpus) // per_node + 1)
        self.largest = problem_on(trace, resize(self.most), policies, options)
        kinds = Trace(
            tuple(dict(zip(self.largest.request_numbers, self.largest.jobs, strict=True)).values())
        )

        def holds_all(nodes: int) -> bool:
            try:
                return make_problem(kinds, resize(nodes)).jobs == kinds.jobs
            except InputError:
                return False

        self.fewest = _first(1, self.most, holds_all)

    def on(self, nodes: int) -> Problem:
        return replace(self.largest, cluster=self._resize(nodes))

    def need(self, policy: Policy, goal: Target, run: _Simulate, clock: Clock) -> Need:
        """If the time runs out, the lowest count that has been seen to meet the target."""
        enough: dict[int, Schedule] = {}

        @cache
        def meets(nodes: int) -> bool:
            clock.step(f"simulating {policy.name}")
            schedule = run(policy, problem := self.on(nodes), clock)
            if goal.figure(problem, schedule.waits(problem)) <= goal.seconds:
                enough[nodes] = schedule
            return nodes in enough

        try:
            is_fewest, is_cut_short = self._search(meets), False
        except OutOfTimeError:
            is_fewest, is_cut_short = False, True
        if not enough:
            return Need(None, None, None, is_fewest, is_cut_short)
        problem, schedule = self.on(nodes := min(enough)), enough[nodes]
        result = checked(Solution(problem, schedule, policy.name), clock, Effort())
        wait = goal.figure(problem, schedule.waits(problem))
        return Need(nodes, wait, result, is_fewest, is_cut_short)

    def _search(self, meets: Callable[[int], bool]) -> bool:
        """Try counts by doubling, bisection and a scan. True if the scan leaves none out."""
        high = self.fewest
        while not meets(high):
            if high == self.most:
                return False
            high = min(2 * high, self.most)
        nodes = _first(max(self.fewest, high // 2), high, meets)
        lowest = max(self.fewest, nodes - 1 - _JOBS_TO_SCAN // len(self.largest.jobs))
        return any(map(meets, range(lowest, nodes + 1))) and lowest == self.fewest

    def prove(
        self, goal: Target, enough: int, run: _Simulate, clock: Clock
    ) -> tuple[int, Result | None]:
        """The least count that is not refuted, and a result whose bound refutes the one below.

        A schedule on some nodes is one on more, so that refutes all lower counts too.
        """
        from tightcut.solvers.jobs.bounds.price_ascent import price_starvation

        low, high, proof, policy = self.fewest, enough, None, find_policy("shortest-gpu")
        while low < high and clock.seconds_left:
            nodes, own = (low + high - 1) // 2, clock.share(1 / (high - low).bit_length())
            problem = replace(self.on(nodes), starved_after=goal.seconds)
            try:
                schedule = run(policy, problem, clock)
            except OutOfTimeError:
                break
            if goal.rank is None:
                certificate = certify_mean_wait(problem, [schedule], own)
            else:
                certificate = Certificate(
                    starvation_prices=price_starvation(problem, schedule, own)
                )
            result = checked(Solution(problem, schedule, policy.name, certificate), own, Effort())
            if goal.is_refuted(result.jobs, result.mean_wait_bound, result.starved_bound):
                low, proof = nodes + 1, result
            else:
                high = nodes
        return low, proof


def _first(low: int, high: int, is_enough: Callable[[int], bool]) -> int:
    """By bisection, given that `high` is enough."""
    return low + bisect_left(range(low, high), True, key=is_enough)


def _resizer(cluster: Cluster, grow: str | None) -> Callable[[int], Cluster]:
    """From a count of the nodes that vary to the cluster. They come last."""
    groups = cluster.groups
    if not groups:
        if grow is not None:
            raise InputError(f"{option('grow')} needs {option('cluster')}")
        return lambda nodes: replace(cluster, nodes=nodes)
    varying = [g for g in groups if grow is None or grow in (g.gpu_type, *g.partitions)]
    if not varying:
        known = [name for group in groups for name in (group.gpu_type, *group.partitions)]
        raise InputError(
            f"no node has the type or partition {quoted(grow)}{suggestion(grow, known)}"
        )
    if len({group[1:] for group in varying}) > 1:
        raise InputError(
            f"the nodes that vary must be alike; name a GPU type or partition with {option('grow')}"
        )
    fixed = [group for group in groups if group not in varying]

    def resize(nodes: int) -> Cluster:
        sized = cluster_of([*fixed, varying[0]._replace(nodes=nodes)])
        return replace(sized, quotas=cluster.quotas, assumptions=cluster.assumptions)

    return resize
