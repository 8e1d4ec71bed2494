"""`formulate`, for job scheduling."""

from functools import partial
from typing import Unpack

from tightcut.certificates.changed_model import check_model
from tightcut.formulations.index import find_model
from tightcut.formulations.jobs.milp import OfflineMilp
from tightcut.formulations.model import Model
from tightcut.instances.errors import InputError, TightcutError, choose, option
from tightcut.instances.jobs.loading import TraceSource
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.jobs.judging import judge, schedule_of
from tightcut.jobs.stating import ProblemOptions, announce, state_problem
from tightcut.modelling import Attempt, Formulation
from tightcut.reports.jobs.result import Result
from tightcut.schedules.envelope import Kind
from tightcut.schedules.jobs.solution import Solution
from tightcut.schedules.status import Status, Stop


def formulate(
    trace: TraceSource,
    objective: str = "mean-wait",
    *,
    method: str | type[Model] = "milp",
    seed: int = 0,
    **options: Unpack[ProblemOptions],
) -> Formulation[Result]:
    """The integer program, or a `Model` of your own, unsolved. The rest is as for `solve`."""
    goal, problem = choose(Objective, objective, "objective"), state_problem(trace, seed, **options)
    model = find_model(Kind.JOBS, method, problem)
    build = partial(model, announce(problem), goal)
    return Formulation(build, OfflineMilp, partial(_judged, problem, goal))


def _judged(problem: Problem, goal: Objective, model: Model, attempt: Attempt) -> Result:
    if not attempt.has_solution:
        raise _no_schedule(model, attempt.stop)
    if isinstance(model, OfflineMilp):
        problem, schedule = model.changed_problem(), model.decode()
    else:
        schedule = schedule_of(model.decode(), problem)
    solution = Solution(problem, schedule, model.label, objective=goal, stop=attempt.stop)
    return judge(solution, attempt.clock, attempt.effort)


def _no_schedule(model: Model, stop: Stop) -> TightcutError:
    """A result of this family always has a schedule."""
    if model.exact and check_model(model.exact, {}).status is Status.INFEASIBLE:
        return InputError("it is proved that no schedule meets the constraints of the model")
    if stop is Stop.INFEASIBLE:
        return InputError("the solver calls the model infeasible, which is not proved")
    return TightcutError(f"the solver has found no schedule; raise {option('time_limit')}")
