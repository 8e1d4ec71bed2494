"""`solve` and `bound`."""

from typing import Unpack

from tightcut.certificates.collective.verdict import check
from tightcut.collective.stating import ProblemOptions, state_problem
from tightcut.instances.collective.loading import TopologySource
from tightcut.instances.errors import choose
from tightcut.instances.files import FilePath
from tightcut.reports.collective.result import Result
from tightcut.solvers.backends import DEFAULT_SOLVER
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.job import Job, Method
from tightcut.solvers.model_files import check_model_path
from tightcut.solvers.monitor import Monitor, Progress


def solve(
    topology: TopologySource,
    collective: str | None = None,
    *,
    method: str = "auto",
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    write_model: FilePath | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """The schedule with the greatest throughput, checked in exact arithmetic.

    Args:
        topology: A `Topology`, or anything that `load_topology` takes.
        collective: "allgather" (the default), "reduce-scatter", "allreduce", "broadcast",
            "reduce" or "alltoall".
        root: The rank at the root of a broadcast or reduce; 0 by default.
        shards: Each rank's relative share of an allgather or reduce-scatter.
        demands: The relative amounts of an all-to-all, a row for each sender, or their file.
        groups: Collectives that run at once on groups of ranks, as `Group`s or their file.
        trees_per_root: Find the best schedule with this many equal trees at each root.
        method: "auto", "polynomial", "flow-lp", "cut-lp", "column-generation" or "milp".
        solver: For "flow-lp" and "milp", any solver that Pyomo or CVXPY finds.
        time_limit: Seconds, after which the best that has been found is returned.
        write_model: A .lp or .mps file to write the method's model to.
        progress: Called now and then with the stage and the part of it done, or None.
    """
    monitor = Monitor.start(time_limit, progress)
    if write_model is not None:
        check_model_path(write_model)
    problem = state_problem(topology, collective, **options)
    job = Job(problem, monitor, str(solver).strip().lower(), write_model)
    methods.solve(job, methods.prepare(job, choose(Method, method, "method")))
    return checked(job)


def bound(
    topology: TopologySource,
    collective: str | None = None,
    *,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """The proved bound and the bottleneck, without a schedule. Arguments are as for `solve`."""
    monitor = Monitor.start(time_limit, progress)
    job = Job(state_problem(topology, collective, **options), monitor)
    with methods.timed(job):
        methods.tighten_bound(job)
    return checked(job)


def checked(job: Job) -> Result:
    """The one way from a solver's work to a result."""
    job.monitor.unlimited().step("checking")
    with job.effort.timing("check"):
        return Result(job.solution, check(job.solution), job.effort)
