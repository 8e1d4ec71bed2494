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
from tightcut.solvers.jobs.offline import Method, Offline, search_monitor
from tightcut.solvers.milp_options import check_milp_options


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

    A small trace is proved optimal. A large one gets the best policy's schedule and its gap.

    Args:
        objective: "mean-wait" or "makespan".
        method: "auto" searches. "milp" solves the Pyomo model, and then searches for the proof.
        solver: For "milp", any solver that Pyomo finds.
        time_limit: Seconds, after which the best that has been found is returned. Without it,
            the MILP and the search get 60 in all.
        write_model: For "milp", a .lp or .mps file to write the model to.

    The other arguments are as for `simulate`.
    """
    clock = Clock.start(time_limit, progress)
    goal, chosen = choose(Objective, objective, "objective"), choose(Method, method, "method")
    check_milp_options(chosen, solver, write_model)
    offline = Offline(announce(state_problem(trace, seed, **options)), goal)
    if chosen is Method.MILP:
        from tightcut.formulations.jobs.milp import check_milp_size

        check_milp_size(offline.problem)
    with offline.effort.timing("solve"):
        offline.try_policies(clock)
        offline.price(clock)
        limited = search_monitor(clock)
        if chosen is Method.MILP:
            offline.solve_milp(solver, write_model, limited)
        offline.prove(limited)
    return checked(offline.solution, clock, offline.effort)
