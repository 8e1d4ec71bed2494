"""`solve`."""

from typing import Unpack

from tightcut.instances.errors import choose
from tightcut.instances.files import FilePath
from tightcut.instances.jobs.loading import TraceSource
from tightcut.instances.jobs.problem import Objective
from tightcut.jobs.simulating import checked
from tightcut.jobs.stating import ProblemOptions, announce, state_problem
from tightcut.reports.jobs.result import Result
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.jobs.methods import METHODS
from tightcut.solvers.jobs.search import MethodName, ScheduleOptions, ScheduleSearch
from tightcut.solvers.search import find_method


def solve(
    trace: TraceSource,
    objective: str = "mean-wait",
    *,
    method: str = "auto",
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    write_model: FilePath | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """The best schedule that is found knowing every job in advance, with a proved bound.

    A small trace is proved optimal. A large one is improved by local search, and gets its gap.

    Args:
        objective: "mean-wait" or "makespan".
        method: "auto" searches. "milp" solves the Pyomo model, and then searches for the proof.
        solver: For "milp", any solver that Pyomo finds.
        time_limit: Seconds, after which the best that has been found is returned. Local
            search uses them all. Without a limit, the MILP and the searches get at most 60 in all.
        write_model: For "milp", a .lp or .mps file to write the model to.

    The other arguments are as for `simulate`.
    """
    clock = Clock.start(time_limit, progress)
    goal, chosen = choose(Objective, objective, "objective"), choose(MethodName, method, "method")
    how = ScheduleOptions(chosen, solver, write_model, seed, goal)
    problem = state_problem(trace, seed, **options)
    run, search = find_method(METHODS, problem, how).run, ScheduleSearch(problem, clock, how)
    announce(problem)
    with search.effort.timing("solve"):
        run(search)
    return checked(search.solution, clock, search.effort)
