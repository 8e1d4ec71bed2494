"""The solution file of a job schedule. docs/jobs.md describes it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

import msgspec

from tightcut.instances.errors import InputError, located, quoted
from tightcut.instances.exact import exact
from tightcut.instances.jobs.cluster import Cluster, NodeGroup, cluster_of, make_cluster
from tightcut.instances.jobs.problem import STARVED_AFTER, Objective, make_problem
from tightcut.instances.jobs.trace import MAX_JOBS, MICROSECONDS, Job, Seconds, Trace, amount
from tightcut.schedules.document import encode_document, line_by_line
from tightcut.schedules.envelope import decode
from tightcut.schedules.jobs.solution import (
    Certificate,
    ConflictCuts,
    Pause,
    Prices,
    Schedule,
    Solution,
    State,
    StateProof,
)
from tightcut.schedules.status import Stop

KIND = "jobs"
MAX_PRICE_STEPS = 20_000
MAX_RESOURCES = 16
_LATEST_START = 10**18

Claims = Mapping[str, object]
_Exact = int | float | str
_Count = Annotated[int, msgspec.Meta(ge=1)]


class _Pause(msgspec.Struct):
    stop: _Exact
    resume: _Exact
    on: list[int]


class _Job(msgspec.Struct, omit_defaults=True):
    id: str
    submit: _Exact
    duration: _Exact
    gpus: _Count
    start: _Exact
    on: list[int]
    nodes: _Count | None = None
    gpu_type: str = ""
    partition: str = ""
    user: str = ""
    tenant: str = ""
    recorded_wait: _Exact | None = None
    pauses: tuple[_Pause, ...] = ()


class _Group(msgspec.Struct):
    nodes: int
    gpus_per_node: int
    gpu_type: str = ""
    partitions: tuple[str, ...] = ()


class _Prices(msgspec.Struct):
    times: Annotated[list[int], msgspec.Meta(max_length=MAX_PRICE_STEPS + 1)]
    rates: Annotated[dict[str, list[int]], msgspec.Meta(max_length=MAX_RESOURCES)]
    denominator: int


class _Cuts(msgspec.Struct):
    prices: _Prices
    shares: list[int]


class _Proof(msgspec.Struct):
    objective: Objective
    target: int
    states: list[State]
    pooled_states: list[State] = []


class _Certificate(msgspec.Struct, omit_defaults=True):
    prices: _Prices | None = None
    proof: _Proof | None = None
    cuts: _Cuts | None = None
    starvation_prices: _Prices | None = None


class _Figures(msgspec.Struct, kw_only=True):
    """What a file may claim."""

    status: str | None = None
    bound: _Exact | None = None
    mean_wait: _Exact | None = None
    makespan: _Exact | None = None
    utilization: _Exact | None = None
    starved: _Exact | None = None
    jobs_per_hour: _Exact | None = None
    p95_wait: _Exact | None = None
    p99_wait: _Exact | None = None
    max_wait: _Exact | None = None
    wait_variance: _Exact | None = None
    fragmentation: _Exact | None = None
    mean_wait_bound: _Exact | None = None
    makespan_bound: _Exact | None = None
    starved_bound: _Exact | None = None


class _File(_Figures, kw_only=True):
    nodes: int
    gpus_per_node: int
    node_groups: list[_Group] = []
    quotas: dict[str, Annotated[int, msgspec.Meta(ge=0)]] = {}
    restart_cost: _Exact | None = None
    starved_after: _Exact = STARVED_AFTER
    objective: Objective = Objective.MEAN_WAIT
    method: str = ""
    stop: Stop = Stop.FINISHED
    left_out: dict[str, _Count] = {}
    assumptions: list[str] = []
    jobs: Annotated[list[_Job], msgspec.Meta(max_length=MAX_JOBS)]
    certificate: _Certificate = msgspec.field(default_factory=_Certificate)


def encode_solution(solution: Solution, claims: Claims) -> bytes:
    problem, (starts, gpus, pauses) = solution.problem, solution.schedule
    cluster, seconds = problem.cluster, problem.to_seconds

    def stored(number: int, job: Job) -> _Job:
        start, on = str(seconds(starts[number])), list(gpus[number])
        wishes = job.nodes, job.gpu_type, job.partition, job.user, job.tenant
        row = _Job(job.id, str(job.submit), str(job.duration), job.gpus, start, on, *wishes)
        row.recorded_wait = None if job.recorded_wait is None else str(job.recorded_wait)
        for stop, resume, later in pauses.get(number, ()):
            row.pauses += (_Pause(str(seconds(stop)), str(seconds(resume)), list(later)),)
        return row

    jobs = (stored(number, job) for number, job in enumerate(problem.jobs))
    evidence = solution.certificate._asdict()
    if cuts := solution.certificate.cuts:
        evidence["cuts"] = cuts._replace(prices=cuts.prices._asdict())  # type: ignore[arg-type]
    document = {
        **claims,
        "objective": solution.objective,
        "method": solution.method,
        "stop": solution.stop,
        "assumptions": problem.assumptions,
        **cluster_keys(cluster),
        **({} if problem.restart_cost is None else {"restart_cost": str(problem.restart_cost)}),
        "starved_after": str(problem.starved_after),
        "left_out": problem.left_out,
        "jobs": line_by_line(jobs),
        "certificate": {key: part._asdict() for key, part in evidence.items() if part},
    }
    return encode_document(KIND, document)


def cluster_keys(cluster: Cluster) -> dict[str, Any]:
    """A cluster as files and JSON answers give it."""
    further = {"node_groups": [g._asdict() for g in cluster.groups], "quotas": dict(cluster.quotas)}
    sizes = {"nodes": cluster.nodes, "gpus_per_node": cluster.gpus_per_node}
    return sizes | {key: value for key, value in further.items() if value}


def decode_solution(text: str) -> tuple[Solution, Claims]:
    """The solution and the figures that its file claims. Neither has been checked."""
    file = decode(text, _File)
    rows = sorted(((_job(row), row) for row in file.jobs), key=lambda pair: pair[0].submit)
    trace = Trace(tuple(job for job, _ in rows), file.left_out, tuple(file.assumptions))
    problem = make_problem(trace, _cluster(file), file.starved_after, file.restart_cost)
    if problem.jobs != trace.jobs:
        kept = set(problem.jobs)
        unfit = next(job for job in trace.jobs if job not in kept)
        raise InputError(f"job {quoted(unfit.id)}: it must fit the cluster and its quotas")

    def ticks(row: _Job, time: _Exact, what: str) -> Seconds:
        try:
            return problem.to_ticks(_time(time, what))
        except InputError as error:
            raise InputError(f"job {quoted(row.id)}: {error}") from None

    pauses = {
        job: [Pause(ticks(r, p.stop, "stop"), ticks(r, p.resume, "resume"), p.on) for p in r.pauses]
        for job, (_, r) in enumerate(rows)
        if r.pauses
    }
    starts = [ticks(row, row.start, "start") for _, row in rows]
    schedule = Schedule(starts, [row.on for _, row in rows], pauses)
    prices, proof, cuts, starvation_prices = msgspec.structs.astuple(file.certificate)
    certificate = Certificate(
        prices and _prices(prices),
        proof and StateProof(*msgspec.structs.astuple(proof)),
        cuts and ConflictCuts(_prices(cuts.prices), cuts.shares),
        starvation_prices and _prices(starvation_prices),
    )
    solution = Solution(problem, schedule, file.method, certificate, file.objective, file.stop)
    return solution, {name: getattr(file, name) for name in _Figures.__struct_fields__}


def _cluster(file: _File) -> Cluster:
    cluster = make_cluster(file.nodes, 1 if file.node_groups else file.gpus_per_node)
    if file.node_groups:
        cluster = cluster_of(NodeGroup(*msgspec.structs.astuple(g)) for g in file.node_groups)
        if (cluster.nodes, cluster.gpus_per_node) != (file.nodes, file.gpus_per_node):
            raise InputError("nodes and gpus_per_node must be the count and the largest of groups")
    return replace(cluster, quotas=file.quotas)


def _prices(stored: _Prices) -> Prices:
    rates = {int(h) if h.isdecimal() and len(h) < 19 else h: r for h, r in stored.rates.items()}
    return Prices(stored.times, rates, stored.denominator)


def _job(row: _Job) -> Job:
    with located(f"job {quoted(row.id)}"):
        submit = amount(_time(row.submit, "submit"), "submit")
        duration = amount(_time(row.duration, "duration"), "duration")
        if not duration or row.gpus % (row.nodes or 1):
            raise InputError("it must have a duration above zero, and as many GPUs on each node")
        recorded = None if row.recorded_wait is None else amount(row.recorded_wait, "recorded_wait")
        wishes = row.nodes, row.gpu_type, row.partition, row.user, row.tenant
        return Job(row.id, submit, duration, row.gpus, None, None, "", *wishes, recorded)


def _time(value: _Exact, what: str) -> Seconds:
    is_digits = isinstance(value, str) and len(value) < 19 and value.isdecimal()
    time = int(value) if is_digits else exact(value, what)
    if MICROSECONDS % time.denominator or not -_LATEST_START <= time <= _LATEST_START:
        raise InputError(f"{what} must be whole microseconds, and at most 1e18 seconds")
    return time
