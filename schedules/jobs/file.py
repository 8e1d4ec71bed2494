"""The solution file of a job schedule. docs/jobs.md describes it."""

from collections.abc import Mapping
from typing import Annotated

import msgspec

from tightcut.instances.errors import InputError, located, quoted
from tightcut.instances.exact import exact
from tightcut.instances.jobs.problem import STARVED_AFTER, Objective, make_cluster, make_problem
from tightcut.instances.jobs.trace import MAX_JOBS, MICROSECONDS, Job, Seconds, Trace, amount
from tightcut.schedules.document import encode_document, line_by_line
from tightcut.schedules.envelope import decode
from tightcut.schedules.jobs.solution import (
    Certificate,
    Prices,
    Schedule,
    Solution,
    State,
    StateProof,
)
from tightcut.schedules.status import Stop

KIND = "jobs"
MAX_PRICE_STEPS = 20_000
MAX_BLOCK_SIZES = 16
_LATEST_START = 10**18

Claims = Mapping[str, object]
_Exact = int | float | str
_Count = Annotated[int, msgspec.Meta(ge=1)]


class _Job(msgspec.Struct):
    id: str
    submit: _Exact
    duration: _Exact
    gpus: _Count
    start: _Exact
    on: list[int]


class _Prices(msgspec.Struct):
    times: Annotated[list[int], msgspec.Meta(max_length=MAX_PRICE_STEPS + 1)]
    rates: Annotated[dict[int, list[int]], msgspec.Meta(max_length=MAX_BLOCK_SIZES)]
    denominator: int


class _Proof(msgspec.Struct):
    objective: Objective
    target: int
    states: list[State]
    pooled_states: list[State] = []


class _Certificate(msgspec.Struct, omit_defaults=True):
    prices: _Prices | None = None
    proof: _Proof | None = None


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


class _File(_Figures, kw_only=True):
    nodes: int
    gpus_per_node: int
    starved_after: _Exact = STARVED_AFTER
    objective: Objective = Objective.MEAN_WAIT
    method: str = ""
    stop: Stop = Stop.FINISHED
    left_out: dict[str, _Count] = {}
    assumptions: list[str] = []
    jobs: Annotated[list[_Job], msgspec.Meta(max_length=MAX_JOBS)]
    certificate: _Certificate = msgspec.field(default_factory=_Certificate)


def encode_solution(solution: Solution, claims: Claims) -> bytes:
    problem, (starts, gpus) = solution.problem, solution.schedule
    jobs = (
        _Job(job.id, str(job.submit), str(job.duration), job.gpus, str(start), list(on))
        for job, start, on in zip(problem.jobs, map(problem.to_seconds, starts), gpus, strict=True)
    )
    evidence = solution.certificate._asdict()
    document = {
        **claims,
        "objective": solution.objective,
        "method": solution.method,
        "stop": solution.stop,
        "assumptions": problem.assumptions,
        **problem.cluster._asdict(),
        "starved_after": str(problem.starved_after),
        "left_out": problem.left_out,
        "jobs": line_by_line(jobs),
        "certificate": {key: part._asdict() for key, part in evidence.items() if part},
    }
    return encode_document(KIND, document)


def decode_solution(text: str) -> tuple[Solution, Claims]:
    """The solution and the figures that its file claims. Neither has been checked."""
    file = decode(text, _File)
    cluster = make_cluster(file.nodes, file.gpus_per_node)
    rows = sorted((_row(job, cluster.gpus) for job in file.jobs), key=lambda row: row[0].submit)
    trace = Trace(tuple(job for job, _, _ in rows), file.left_out, tuple(file.assumptions))
    problem = make_problem(trace, cluster, file.starved_after)
    schedule = Schedule([problem.to_ticks(start) for _, start, _ in rows], [on for *_, on in rows])
    prices, proof = file.certificate.prices, file.certificate.proof
    certificate = Certificate(
        Prices(*msgspec.structs.astuple(prices)) if prices else None,
        StateProof(*msgspec.structs.astuple(proof)) if proof else None,
    )
    solution = Solution(problem, schedule, file.method, certificate, file.objective, file.stop)
    return solution, {name: getattr(file, name) for name in _Figures.__struct_fields__}


def _row(stored: _Job, cluster_gpus: int) -> tuple[Job, Seconds, list[int]]:
    with located(f"job {quoted(stored.id)}"):
        submit = amount(_time(stored.submit, "submit"), "submit")
        duration = amount(_time(stored.duration, "duration"), "duration")
        if not duration or stored.gpus > cluster_gpus:
            raise InputError("it must have a duration above zero, and fit the cluster")
        job = Job(stored.id, submit, duration, stored.gpus)
        return job, _time(stored.start, "start"), stored.on


def _time(value: _Exact, what: str) -> Seconds:
    is_digits = isinstance(value, str) and len(value) < 19 and value.isdecimal()
    time = int(value) if is_digits else exact(value, what)
    if MICROSECONDS % time.denominator or not -_LATEST_START <= time <= _LATEST_START:
        raise InputError(f"{what} must be whole microseconds, and at most 1e18 seconds")
    return time
