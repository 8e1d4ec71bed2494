"""`place`."""

from dataclasses import replace
from fractions import Fraction
from typing import Unpack

from tightcut.collective.solving import solve
from tightcut.collective.stating import state_problem as state_collective
from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError
from tightcut.instances.exact import Number, whole
from tightcut.instances.jobs.cluster import MAX_GPUS
from tightcut.instances.jobs.loading import TraceSource
from tightcut.jobs.simulating import checked
from tightcut.jobs.stating import (
    USUAL_GPUS_PER_NODE,
    ProblemOptions,
    announce,
    noisy_estimates,
    state_problem,
)
from tightcut.reports.jobs.placing import Placing, RatedJob
from tightcut.reports.jobs.result import Result
from tightcut.schedules.jobs.solution import Solution
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.jobs.online.bandwidth import BandwidthPlacer, Fabric
from tightcut.solvers.jobs.online.placement import Placement, Placer, placer
from tightcut.solvers.jobs.online.policies import PolicySource, find_policy
from tightcut.solvers.jobs.online.simulator import simulate


def place(
    trace: TraceSource,
    topology: TopologySource,
    policy: PolicySource = "fifo",
    *,
    noise: Number = 0,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Placing:
    """Simulate a policy twice: placing jobs by certified allreduce bandwidth, and by best fit.

    `topology` is the whole cluster, whose ranks fill the nodes in order, or one node that stands
    for each. Without `nodes` it is the whole cluster. The other arguments are as for `simulate`.
    """
    chosen, network = find_policy(policy), load_topology(topology)
    problem = state_problem(trace, seed, [chosen], **_with_cluster(options, len(network.ranks)))
    problem = replace(problem, assumptions=(*network.assumptions, *problem.assumptions))
    fabric, clock = Fabric(network, problem.cluster, _certified_algbw), Clock(progress=progress)
    estimates = noisy_estimates(announce(problem), noise, seed)

    def run(rule: Placer) -> Result:
        effort = Effort()
        with effort.timing("solve"):
            schedule = simulate(problem, chosen.make_queue, rule, estimates, clock, "placing")
        return checked(Solution(problem, schedule, chosen.name), clock, effort)

    by_bandwidth = BandwidthPlacer(fabric, problem)
    result, best_fit = run(by_bandwidth), run(placer(problem, Placement.BEST_FIT))
    clock.step("rating best fit")
    rated = [
        RatedJob(job.id, job.gpus, fabric.rate(gpus), fabric.rate(other.gpus))
        for (job, _, gpus), other in zip(result.schedule, best_fit.schedule, strict=True)
        if fabric.covers(gpus)
    ]
    return Placing(result, best_fit, rated, by_bandwidth.cut_short)


def _with_cluster(options: ProblemOptions, ranks: int) -> ProblemOptions:
    """Take from the topology what the options leave open."""
    if options.get("cluster") is not None:
        return options
    nodes, per_node = options.get("nodes"), options.get("gpus_per_node")
    if per_node is None and ranks < USUAL_GPUS_PER_NODE:
        per_node = ranks
    size = whole(
        USUAL_GPUS_PER_NODE if per_node is None else per_node, "GPUs per node", 1, MAX_GPUS
    )
    nodes = max(1, ranks // size) if nodes is None else nodes
    return options | {"nodes": nodes, "gpus_per_node": per_node}


def _certified_algbw(topology: Topology) -> Fraction:
    try:
        state_collective(topology, "allreduce")
    except InputError:  # Some of the ranks cannot reach each other.
        return Fraction(0)
    return solve(topology, "allreduce").algbw or Fraction(0)
