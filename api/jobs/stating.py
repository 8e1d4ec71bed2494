"""From the arguments of the public functions to a problem."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import TypedDict, Unpack

from tightcut.instances.errors import InputError, option
from tightcut.instances.exact import Number, exact, whole
from tightcut.instances.jobs.generator import is_workload
from tightcut.instances.jobs.loading import MAX_SEED, TraceSource, load_trace
from tightcut.instances.jobs.problem import STARVED_AFTER, Problem, make_cluster, make_problem
from tightcut.instances.jobs.trace import AFTER_FIRST, MAX_JOBS, left_out_text
from tightcut.solvers.jobs.online.policies import Policy
from tightcut.solvers.jobs.online.simulator import estimates_of

USUAL_GPUS_PER_NODE = 8
_WORKLOAD_NODES = 8
_MAX_NOISE = 5

log = logging.getLogger("tightcut")


class ProblemOptions(TypedDict, total=False):
    """The keywords that say what is to be scheduled, and where. `simulate` describes them."""

    nodes: int | None
    gpus_per_node: int | None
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
    if unknown := options.keys() - ProblemOptions.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {unknown.pop()!r}")
    nodes, per_node, assumed = options.get("nodes"), options.get("gpus_per_node"), []
    if nodes is None:
        if not is_workload(source):
            size = f"{option('nodes')} and {option('gpus_per_node')}"
            raise InputError(f"say how large the cluster is, with {size}")
        nodes = _WORKLOAD_NODES
        assumed.append(f"{nodes} nodes ({option('nodes')})")
    if per_node is None:
        per_node = USUAL_GPUS_PER_NODE
        assumed.append(f"{per_node} GPUs per node ({option('gpus_per_node')})")
    cluster = make_cluster(nodes, per_node)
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
    problem = make_problem(trace, cluster, options.get("starved_after", STARVED_AFTER))
    if any(policy.uses_iterations for policy in policies) and any(
        job.iterations is None for job in problem.jobs
    ):
        assumed.append("for pbs and sbs, one iteration a second where the trace gives none")
    return replace(problem, assumptions=(*problem.assumptions, *assumed))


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
