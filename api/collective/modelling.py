"""`formulate`: a model handed to its user, and decoded after they have changed it."""

from typing import Any, Unpack

from tightcut.collective.solving import checked
from tightcut.collective.stating import ProblemOptions, state_problem
from tightcut.instances.collective.loading import TopologySource
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import InputError, choose
from tightcut.instances.files import FilePath
from tightcut.reports.collective.result import Result
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.lp import whole_model
from tightcut.solvers.collective.search import MethodName, Options, Search


class Formulation:
    """A model and its decoder, as `formulate` returns them.

    `model` is a Pyomo model or, for an all-to-all, a CVXPY problem, which you extend by assigning
    a new problem over the same variables. A result's status and bound refer to the problem
    without your changes, so its gap is what they cost.
    """

    def __init__(self, problem: Problem, method: MethodName) -> None:
        self._problem, self._method = problem, method
        self._formulated = whole_model.build_model(Search(problem, Clock()), method)

    @property
    def model(self) -> Any:
        return self._formulated.model

    @model.setter
    def model(self, model: Any) -> None:
        self._formulated.model = model

    def write(self, path: FilePath) -> None:
        """Write the model as it now stands, as LP or MPS according to the file's name."""
        write_model(self.model, path)

    def solve(self, solver: str = DEFAULT_SOLVER, *, time_limit: float | None = None) -> Result:
        """Solve the model as it now stands, decode it and check the schedule."""
        search = Search(self._problem, Clock.start(time_limit), Options(self._method, solver))
        with methods.from_limiting_cut(search):
            whole_model.solve_and_decode(search, self._formulated, self._method, search.clock)
            methods.certify(search, improve=False)
        return checked(search)

    def decode(self) -> Result:
        """The checked schedule in a model that you have solved yourself."""
        search = Search(self._problem, Clock(), Options(self._method))
        with methods.from_limiting_cut(search):
            whole_model.decode(search, self._formulated, self._method)
            methods.certify(search, improve=False)
        return checked(search)


def formulate(
    topology: TopologySource,
    collective: str | None = None,
    *,
    method: str = "flow-lp",
    **options: Unpack[ProblemOptions],
) -> Formulation:
    """The model of "flow-lp" or "milp", unsolved. The other arguments are as for `solve`."""
    chosen = choose(MethodName, method, "method")
    if chosen not in (MethodName.FLOW_LP, MethodName.MILP):
        raise InputError(f"{chosen} has no model to hand out; use flow-lp or milp")
    problem = state_problem(topology, collective, **options)
    return Formulation(methods.start(problem, Clock(), Options(chosen)).problem, chosen)
