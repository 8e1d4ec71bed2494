"""From the arguments of the public functions to a problem."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import TypedDict, Unpack

from tightcut.instances.errors import InputError, option, quoted, suggestion
from tightcut.instances.exact import Number, exact, whole
from tightcut.instances.jobs.cluster import ANYONE, Cluster, make_cluster
from tightcut.instances.jobs.generator import is_workload
from tightcut.instances.jobs.loading import MAX_SEED, TraceSource, load_trace
from tightcut.instances.jobs.node_lists import ClusterSource, QuotaSource, load_cluster, load_quotas
from tightcut.instances.jobs.problem import STARVED_AFTER, Problem, dropped_wishes, make_problem
from tightcut.instances.jobs.trace import AFTER_FIRST, MAX_JOBS, Trace, left_out_text
from tightcut.solvers.jobs.online.policies import Policy
from tightcut.solvers.jobs.online.simulator import estimates_of

USUAL_GPUS_PER_NODE = 8
_WORKLOAD_NODES = 8
_USUAL_RESTART_COST = 60
_MAX_NOISE = 5

log = logging.getLogger("tightcut")


class ProblemOptions(TypedDict, total=False):
    """The keywords that say what is to be scheduled, and where. `simulate` describes them."""

    nodes: int | None
    gpus_per_node: int | None
    cluster: ClusterSource | None
    quota: QuotaSource | None
    restart_cost: Number | None
    first: int | None
    starved_after: Number
    date_order: str | None
    requested_times: bool


def state_problem(
    source: TraceSource,
    seed: int,
    policies: Iterable[Policy] = (),
    **options: Unpack[ProblemOptions],
) -> Problem:
    cluster = state_cluster(source, options)
    return problem_on(state_trace(source, seed, options), cluster, policies, options)


def state_cluster(source: TraceSource, options: ProblemOptions) -> Cluster:
    if unknown := options.keys() - ProblemOptions.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {unknown.pop()!r}")
    nodes, per_node, assumed = options.get("nodes"), options.get("gpus_per_node"), []
    size = f"{option('nodes')} and {option('gpus_per_node')}"
    quotas = load_quotas(options.get("quota") or ())
    if (listed := options.get("cluster")) is not None:
        if nodes is not None or per_node is not None:
            raise InputError(f"give either {option('cluster')}, or {size}")
        return replace(load_cluster(listed), quotas=quotas)
    if nodes is None:
        if not is_workload(source):
            raise InputError(f"say how large the cluster is, with {size}, or {option('cluster')}")
        nodes = _WORKLOAD_NODES
        assumed.append(f"{nodes} nodes ({option('nodes')})")
    if per_node is None:
        per_node = USUAL_GPUS_PER_NODE
        assumed.append(f"{per_node} GPUs per node ({option('gpus_per_node')})")
    return replace(make_cluster(nodes, per_node), quotas=quotas, assumptions=tuple(assumed))


def state_trace(source: TraceSource, seed: int, options: ProblemOptions) -> Trace:
    trace = load_trace(
        source,
        seed=seed,
        date_order=options.get("date_order"),
        requested_times=options.get("requested_times", False),
    )
    if (first := options.get("first")) is not None:
        count = whole(first, option("first"), 1, MAX_JOBS)
        later = {AFTER_FIRST: len(trace.jobs) - count} if count < len(trace.jobs) else {}
        trace = replace(trace, jobs=trace.jobs[:count], left_out={**trace.left_out, **later})
    return trace


def problem_on(
    trace: Trace, cluster: Cluster, policies: Iterable[Policy], options: ProblemOptions
) -> Problem:
    policies, restart_cost = list(policies), options.get("restart_cost")
    assumed = [*cluster.assumptions, *_idle_quotas(trace, cluster)]
    if restart_cost is None and any(policy.preempts for policy in policies):
        restart_cost = _USUAL_RESTART_COST
        assumed.append(f"{restart_cost} s for each restart ({option('restart_cost')})")
    starved_after = options.get("starved_after", STARVED_AFTER)
    problem = make_problem(trace, cluster, starved_after, restart_cost)
    if any(policy.uses_iterations for policy in policies) and any(
        job.iterations is None for job in problem.jobs
    ):
        assumed.append("for pbs and sbs, one iteration a second where the trace gives none")
    return replace(problem, assumptions=(*problem.assumptions, *assumed, *dropped_wishes(problem)))


def _idle_quotas(trace: Trace, cluster: Cluster) -> list[str]:
    """A quota that binds no job may be misspelt."""
    if not cluster.quotas:
        return []
    known = {f"{kind}:{getattr(job, kind)}" for job in trace.jobs for kind in ("tenant", "user")}
    known = {holder for holder in known if not holder.endswith(":")}
    known |= {f"{holder.partition(':')[0]}:{ANYONE}" for holder in known}
    if not (idle := [holder for holder in cluster.quotas if holder not in known]):
        return []
    more = f", and {len(idle) - 1:,} more," if idle[1:] else ""
    return [f"that the quota of {quoted(idle[0])}{more} binds no job{suggestion(idle[0], known)}"]


def announce(problem: Problem) -> Problem:
    """Log what was assumed and left out, before the work starts."""
    for assumption in problem.assumptions:
        log.info("assuming %s", assumption)
    if problem.left_out:
        log.info("left out: %s", left_out_text(problem.left_out))
    return problem


def checked_noise(noise: Number) -> float:
    if not 0 <= (sigma := exact(noise, "the noise")) <= _MAX_NOISE:
        raise InputError(f"the noise must be from 0 to {_MAX_NOISE}; 0.3 is about 30%")
    return float(sigma)


def noisy_estimates(problem: Problem, noise: Number, seed: int) -> list[float]:
    return estimates_of(problem, checked_noise(noise), whole(seed, "the seed", 0, MAX_SEED))
