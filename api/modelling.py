"""`Formulation`: a model of any family, handed to its user and decoded after their changes."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeVar

from tightcut.certificates.changed_model import check_model
from tightcut.formulations.model import Model, is_cvxpy, require_solved
from tightcut.formulations.snapshots import Snapshot
from tightcut.instances.errors import InputError, some
from tightcut.instances.files import FilePath
from tightcut.reports.changed_model import ModelResult
from tightcut.reports.checked import Checked
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER, model_size, solve_model
from tightcut.solvers.changed_models import settle, tie
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort, Statistics

Result = TypeVar("Result", bound=Checked[Any, Any])

# Of the time that is left: for the solver, and then for the proof of a changed model. The rest is
# for the bound on the problem itself.
_SOLVER_SHARE, _PROOF_SHARE = 0.5, 0.75

log = logging.getLogger("tightcut")


class Attempt(NamedTuple):
    """How far the solving of a model has got, when its family takes over."""

    has_solution: bool
    stop: Stop
    clock: Clock
    effort: Effort


class Formulation(Generic[Result]):
    """A model and its decoder, as each family's `formulate` returns them.

    Change `model` as you like: add variables and linear constraints, replace the objective, or set
    its parameters. A CVXPY problem is changed by assigning a new one over the same variables.

    A result's `status` and `bound` refer to the problem without your constraints, so its gap is
    what they cost. Its `model` has the changed model's own status, value and bound.
    """

    def __init__(
        self, build: Callable[[], Model], ours: type, judge: Callable[[Any, Attempt], Result]
    ) -> None:
        """`judge` decodes a model and checks the solution. It can read one that is like `ours`."""
        self._building, self._judge = Effort(), judge
        with self._building.timing("build"):
            self._built = build()
            if not hasattr(self._built, "model"):
                raise InputError(f"the constructor of {self._built.label} must set self.model")
            self._is_readable = isinstance(self._built, ours)
            self._set_symmetry_rows(False)
            self._as_built = Snapshot(self.model)
        self._latest = self._building
        self._is_ours = type(self._built).__module__.startswith("tightcut.")

    def __repr__(self) -> str:
        variables, constraints = model_size(self.model)
        return f"<Formulation: {self._built.label}, {variables} variables, {constraints} rows>"

    @property
    def model(self) -> Any:
        """The Pyomo model or CVXPY problem."""
        return self._built.model

    @model.setter
    def model(self, model: Any) -> None:
        self._built.model = model

    @property
    def statistics(self) -> Statistics:
        """Those of the latest `solve`, even if it has ended in an error."""
        return self._latest.statistics

    def write(self, path: FilePath) -> None:
        """Write the model as it would now be solved, as LP or MPS according to the file's name."""
        with self._prepared() as is_changed:
            is_own_objective = not is_changed or self._as_built.has_objective_of(self.model)
            write_model(self.model, path, self._built.objective_means if is_own_objective else "")

    def solve(
        self,
        solver: str = DEFAULT_SOLVER,
        *,
        time_limit: float | None = None,
        improve: bool = True,
        progress: Progress | None = None,
    ) -> Result:
        """Solve the model as it now stands, decode it, and check the solution.

        A solution that breaks one of your linear constraints is an `InputError`, which names it.
        Without `improve` it is the solver's own, even if the search for a proof finds a better.
        """
        clock, effort = Clock.start(time_limit, progress), self._new_effort()
        self._latest = effort
        with effort.timing("solve"), self._prepared() as is_changed:
            own = (clock.budget() if self._has_integers() else clock).share(_SOLVER_SHARE)
            clock.report(f"solving the model with {solver}")
            is_own_objective = self._as_built.has_objective_of(self.model)
            as_value = self._built.as_value if is_own_objective else lambda _: None
            stop, has_solution, _ = solve_model(self.model, solver, own, effort, as_value)
        return self._result(Attempt(has_solution, stop, clock, effort), is_changed, improve=improve)

    def decode(self, *, time_limit: float | None = None) -> Result:
        """The checked solution in a model that you have solved yourself. It is kept as it is."""
        attempt = Attempt(True, Stop.FINISHED, Clock.start(time_limit), self._new_effort())
        require_solved(next((v.value for v in self._variables() if _is_solved(v)), None))
        return self._result(attempt, self._is_changed(), improve=False)

    def _result(self, attempt: Attempt, is_changed: bool, *, improve: bool) -> Result:
        built, (has_solution, stop, clock, effort) = self._built, attempt
        built.exact = None
        if not is_changed:
            return self._judge(built, attempt)
        with effort.timing("solve"):
            reading, proving = built.read(), clock.budget().share(_PROOF_SHARE)
            built.exact = exact = settle(reading, proving, has_values=has_solution, improve=improve)
            if exact.point is not None:
                reading.load(exact.point)
                stop = Stop.GAVE_UP if stop is Stop.INFEASIBLE else stop  # The solver has erred.
        result = self._judge(built, Attempt(exact.point is not None, stop, clock, effort))
        if reading.left_out:
            names = some(reading.left_out)
            log.warning("not linear, so nothing is checked or proved of the model: %s", names)
            return result
        with effort.timing("check"):
            readings = result.readings() if self._is_readable else {}
            if exact.point is not None and self._is_readable:
                exact = tie(exact, readings, clock.budget())
                reading.load(exact.point or ())
            exact = replace(exact, name=self._built.label)
            return replace(result, model=ModelResult(exact, check_model(exact, readings)))

    def _new_effort(self) -> Effort:
        return Effort(*model_size(self.model), seconds=dict(self._building.seconds))

    def _variables(self) -> Any:
        if is_cvxpy(self.model):
            return self.model.variables()
        import pyomo.environ as pyo

        return self.model.component_data_objects(pyo.Var)

    def _has_integers(self) -> bool:
        if is_cvxpy(self.model):
            return bool(self.model.is_mixed_integer())
        return any(variable.is_integer() for variable in self._variables())

    def _is_changed(self) -> bool:
        return not (self._is_ours and self._as_built.matches(self.model))

    @contextmanager
    def _prepared(self) -> Iterator[bool]:
        """Whether the model is changed. Only if it is not are the symmetry rows active inside."""
        if self._is_changed():
            self._built.admit_changes()
            yield True
            return
        self._set_symmetry_rows(True)
        try:
            yield False
        finally:
            self._set_symmetry_rows(False)

    def _set_symmetry_rows(self, active: bool) -> None:
        for name in self._built.symmetry_rows:
            rows = self.model.component(name)
            (rows.activate if active else rows.deactivate)()


def _is_solved(variable: Any) -> bool:
    return variable.value is not None and not getattr(variable, "fixed", False)
