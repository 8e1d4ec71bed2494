"""`route`, `remedy` and `switch`."""

from collections.abc import Sequence
from enum import StrEnum

from tightcut.certificates.wafer.verdict import check
from tightcut.instances.errors import InputError, choose
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath
from tightcut.instances.wafer.documents import Source
from tightcut.instances.wafer.flows import Problem
from tightcut.instances.wafer.loading import load_problem
from tightcut.instances.wafer.switch import make_switch
from tightcut.reports.wafer.network import Network
from tightcut.reports.wafer.result import Result
from tightcut.schedules.wafer.solution import Goal
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.milp_options import check_milp_options
from tightcut.solvers.wafer import remedies, routing
from tightcut.solvers.wafer.search import DEFAULT_SECONDS, Job, Method


class _Remedy(StrEnum):
    ROUNDS = Goal.ROUNDS
    MIDDLES = Goal.MIDDLES
    UNICAST = Goal.UNICAST
    PLACEMENT = Goal.PLACEMENT


def route(
    flows: Source,
    *,
    middles: int | None = None,
    dead: Sequence[str] = (),
    method: str = "auto",
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    write_model: FilePath | None = None,
    progress: Progress | None = None,
) -> Result:
    """A checked setting of every micro-switch in every phase, or a proof that there is none.

    Args:
        flows: A flows file, or its contents as a dictionary.
        middles: Replaces the m of the file.
        dead: More micro-switches and links to route around, such as "1/r0" or "0/in3".
        method: "auto", "polynomial" (the paper's colouring), "sat" or "milp".
        solver: For "milp", any solver that Pyomo finds.
        time_limit: Seconds for the exact search; 30 by default.
        write_model: For "milp" and one phase, a .lp or .mps file to write the model to.
        progress: Called now and then with the stage and the part of it done, or None.
    """
    problem = load_problem(flows, middles, dead)
    job = make_job(problem, Goal.ROUTE, method, solver, start_clock(time_limit, progress))
    if write_model is not None:
        check_milp_options(job.method, solver, write_model)
        if len(problem.phases) != 1 or not problem.phases[0].flows:
            raise InputError("--write-model needs just one phase, with flows in it")
        job.model_path = write_model
    return solve(job)


def remedy(
    flows: Source,
    by: str,
    *,
    middles: int | None = None,
    dead: Sequence[str] = (),
    method: str = "auto",
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result:
    """A routing with the least of one remedy, and a proved bound.

    Args:
        by: "rounds" (the fewest, summed over the phases), "middles" (the least m), "unicast" (the
            least extra traffic) or "placement" (the fewest workers moved).
        seed: For the local search among placements. The other arguments are as for `route`.
    """
    goal = Goal(choose(_Remedy, by, "remedy"))
    problem = load_problem(flows, middles, dead)
    job = make_job(problem, goal, method, solver, start_clock(time_limit, progress))
    if job.method is Method.MILP and goal in (Goal.UNICAST, Goal.PLACEMENT):
        raise InputError(f"the milp covers rounds and middles; for {goal}, use --method auto")
    job.seed = whole(seed, "the seed", 0, 2**63)
    return solve(job)


def switch(ports: int, middles: int = 3) -> Network:
    """The micro-switches and links of Fred_m(P)."""
    return Network(make_switch(ports, middles))


def start_clock(time_limit: float | None, progress: Progress | None) -> Clock:
    return Clock.start(DEFAULT_SECONDS if time_limit is None else time_limit, progress)


def make_job(problem: Problem, goal: Goal, method: str, solver: str, clock: Clock) -> Job:
    job = Job(problem, goal, choose(Method, method, "method"), clock, solver)
    check_milp_options(job.method, solver)
    return job


def solve(job: Job) -> Result:
    """The one way from a job to a result."""
    with job.effort.timing("solve"):
        solution = routing.route(job) if job.goal is Goal.ROUTE else remedies.remedy(job)
    job.clock.report("checking")
    with job.effort.timing("check"):
        return Result(solution, check(solution), job.effort)
