"""`formulate`, for collectives."""

from dataclasses import replace
from functools import partial
from typing import Unpack

from tightcut.collective.judging import judge
from tightcut.collective.solving import checked
from tightcut.collective.stating import ProblemOptions, state_problem
from tightcut.formulations.collective.throughput import ThroughputModel
from tightcut.formulations.index import find_model
from tightcut.formulations.model import Model
from tightcut.instances.collective.loading import TopologySource
from tightcut.instances.collective.problem import Problem
from tightcut.modelling import Attempt, Formulation
from tightcut.reports.collective.result import Result
from tightcut.schedules.envelope import Kind
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.lp import whole_model
from tightcut.solvers.collective.search import MethodName, Options, Search


def formulate(
    topology: TopologySource,
    collective: str | None = None,
    *,
    method: str | type[Model] = "flow-lp",
    **options: Unpack[ProblemOptions],
) -> Formulation[Result]:
    """The model of "flow-lp" or "milp", or a `Model` of your own, unsolved.

    The other arguments are as for `solve`.
    """
    problem = state_problem(topology, collective, **options)
    model = find_model(Kind.COLLECTIVE, method, problem)
    if issubclass(model, ThroughputModel):
        problem = methods.start(problem, Clock(), Options(model.name)).problem
    return Formulation(partial(model, problem), ThroughputModel, partial(_judged, problem))


def _judged(problem: Problem, model: Model, attempt: Attempt) -> Result:
    has_solution, stop, clock, effort = attempt
    if has_solution and not isinstance(model, ThroughputModel):
        return judge(Search(problem, clock, Options(model.label), effort), model.decode())
    pace = None
    if isinstance(model, ThroughputModel) and model.exact and has_solution:
        problem, pace = model.changed_problem(model.exact), model.pace(model.exact.values)
    search = Search(problem, clock, Options(model.label), effort)
    search.stop = stop
    with methods.from_limiting_cut(search):
        if has_solution and isinstance(model, ThroughputModel):
            whole_model.decode(search, model, MethodName(model.name))
        methods.certify(search, improve=False)
    return checked(
        search, replace(search.solution, pace=pace if pace and pace < search.algbw else None)
    )
