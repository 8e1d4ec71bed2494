"""`formulate`, for one phase on one switch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tightcut.formulations.index import find_model
from tightcut.formulations.model import Model
from tightcut.formulations.wafer.link_milp import LinkMilp, OnePhase
from tightcut.instances.errors import InputError, quoted, some
from tightcut.instances.exact import whole
from tightcut.instances.wafer.documents import Source
from tightcut.instances.wafer.flows import Phase, Problem
from tightcut.instances.wafer.loading import load_problem
from tightcut.modelling import Attempt, Formulation
from tightcut.reports.wafer.result import Result
from tightcut.schedules.envelope import Kind
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.named import number_routing
from tightcut.schedules.wafer.solution import Goal, Solution
from tightcut.wafer.judging import judge

_MAX_ROUNDS = 1000


def formulate(
    flows: Source,
    *,
    method: str | type[Model] = "milp",
    phase: int | str | None = None,
    rounds: int = 1,
    middles: int | None = None,
    dead: Sequence[str] = (),
) -> Formulation[Result]:
    """The integer program for one phase, or a `Model` of your own, unsolved.

    Args:
        phase: Its name or number, if the file has several.
        rounds: The most that the flows may take. With more than 1, the fewest are sought.

    The other arguments are as for `route`.
    """
    problem = load_problem(flows, middles, dead)
    problem = replace(problem, phases=(_chosen_phase(problem, phase),))
    most = whole(rounds, "the number of rounds", 1, _MAX_ROUNDS)
    stated = OnePhase(problem.switch, problem.phases[0].flows, most)
    solution = Solution(problem, Goal.ROUTE if most == 1 else Goal.ROUNDS)
    model = find_model(Kind.WAFER, method, stated)
    return Formulation(partial(model, stated), LinkMilp, partial(_judged, solution))


def _chosen_phase(problem: Problem, phase: int | str | None) -> Phase:
    names = [own.name for own in problem.phases]
    if phase is None and len(names) != 1:
        raise InputError(f"the model is of one phase; give phase=, one of {some(names)}")
    if isinstance(phase, str) and phase not in names:
        raise InputError(f"there is no phase {quoted(phase)}, but {some(names)}")
    number = names.index(phase) if isinstance(phase, str) else phase or 0
    return problem.phases[whole(number, "the phase", 0, len(names) - 1)]


def _judged(solution: Solution, model: Model, attempt: Attempt) -> Result:
    (has_solution, stop, clock, effort), problem, routing = attempt, solution.problem, None
    if isinstance(model, LinkMilp):
        problem = replace(problem, switch=model.changed_switch())
        routing = model.routing() if has_solution else None
    elif has_solution:
        routing = number_routing(model.decode(), problem, solution.goal)
    solution = replace(solution, problem=problem, routing=routing, method=model.label, stop=stop)
    is_open = stop is Stop.INFEASIBLE or (has_solution and solution.goal is Goal.ROUNDS)
    return judge(solution, clock.budget(0.5), effort, prove=is_open)
