"""From a run to its instance and its solving function, be they tightcut's or the user's own.

Nothing that a user's code returns is believed: an instance is read like any other, and a solution
goes through the family's `check`.
"""

import hashlib
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tightcut.formulations.model import Model
from tightcut.instances.errors import CheckError, InputError, TightcutError, located
from tightcut.modelling import Formulation
from tightcut.reports.checked import Checked
from tightcut.reports.studies.run import Run
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock, now
from tightcut.solvers.effort import Statistics
from tightcut.studies.families.family import FORMULATED, Family, Loaded, only
from tightcut.studies.own_code import Reference, reference

# Takes the subject of an instance, and returns a result, or else the statistics of finding none.
Approach = Callable[[Any], Any]

_LEAST_SECONDS = 1e-3  # A time limit must be above zero.


def load_instance(family: Family, run: Run) -> Loaded:
    """A generator is given the seed, and Python's and NumPy's global generators start from it."""
    source = reference(run.parameters.get(family.source_key))
    if source is None:
        return family.load(run.parameters, run.seed)
    generate = source.load()
    keywords = source.keywords(generate, {"seed": run.seed}, leading=0)
    with source.blamed(), _seeded(run.seed):
        if (made := generate(**keywords)) is None:
            raise InputError(f"{source.name} has returned None, and no instance")
        with located(f"what {source.name} has returned"):
            loaded = family.load(run.parameters | {family.source_key: made}, run.seed)
    digest = hashlib.sha256(repr(family.contents(loaded.subject)).encode()).hexdigest()
    return loaded._replace(fingerprint=digest)


def prepare(family: Family, run: Run) -> Approach:
    """Refuse a method that does not go with its options. A user's file is run here, untimed."""
    if run.solver and not family.has_solver(run):
        raise InputError(
            f"solver: {run.method} has no choice of solver; "
            f"give it a table of its own, with the method {' or '.join(family.solver_methods)}"
        )
    if source := reference(run.options.get("formulation")):
        _allow_options(run, "a formulation", "formulation")
        return _own_formulation(family, run, source)
    if source := family.own_method(run):
        _allow_options(run, "a method of your own", "prove", *family.own_options)
        function = source.load()
        source.keywords(function, dict.fromkeys((*family.posed_keys, "seed", "time_limit")), 1)
        return partial(_by_own_method, family, run, source, function)
    if "prove" in run.options:
        raise InputError(f"prove applies to a method of your own, and not to {run.method}")
    family.check(run)
    return lambda subject: family.solve(subject, run)


def _allow_options(run: Run, what: str, *allowed: str) -> None:
    for key in run.options:
        if key not in (*allowed, "time_limit"):
            raise InputError(f"{key} does not apply to {what}")


def _by_own_method(family: Family, run: Run, source: Reference, function: Any, subject: Any) -> Any:
    """The search for a proof gets what the function leaves of the time limit."""
    posed = family.pose(subject, run)
    offered = posed.keywords | {"seed": run.seed, "time_limit": run.time_limit}
    keywords = source.keywords(function, offered, leading=1)
    clock, start = Clock.start(run.time_limit), now()
    with source.blamed():
        with _seeded(run.seed):
            solution, certificate = _taken_apart(family, function(posed.instance, **keywords))
        seconds = now() - start
        if solution is None and certificate is None:
            return Statistics(None, None, None, {"method": seconds})
        result = posed.check(
            solution,
            certificate=certificate,
            time_limit=_left(clock),
            **only(run.options, ["prove"]),
        )
    result.effort.seconds["method"] = seconds
    return result


def _taken_apart(family: Family, returned: Any) -> tuple[Any, Any]:
    """The solution and the certificate. A result's own proof may be of another problem."""
    if isinstance(returned, Checked):
        solution = getattr(returned, family.solution_name)
        return solution, returned.certificate if solution is None else None  # type: ignore[attr-defined]
    if isinstance(returned, family.certificate_class):
        return None, returned
    is_pair = isinstance(returned, tuple) and len(returned) == 2
    if is_pair and isinstance(returned[1], family.certificate_class):
        return returned[0], returned[1]
    # A generator does its work as it is read, which is the method's time and not the checker's.
    return list(returned) if isinstance(returned, Iterator) else returned, None


def _own_formulation(family: Family, run: Run, source: Reference) -> Approach:
    """A subclass of `Model` stands in for the family's model, and a function changes that one."""
    own, method = source.load(), dict[str, Any]()
    is_model = isinstance(own, type) and issubclass(own, Model)
    if is_model:
        if run.method != FORMULATED or source.arguments:
            raise InputError(f"{source.name} is a whole model, so it takes no method or arguments")
        method["method"] = own
    else:
        keywords = source.keywords(own, {"seed": run.seed}, leading=1)
        if run.method in family.solver_methods:
            method["method"] = run.method
        elif run.method != FORMULATED:
            models = " or ".join(family.solver_methods)
            raise InputError(f"formulation: {run.method} has no model to change; use {models}")

    def solve(subject: Any) -> Any:
        clock = Clock.start(run.time_limit)
        with source.blamed(), _seeded(run.seed):
            formulation = family.formulate(subject, run, **method)
            if not is_model:
                own(formulation, **keywords)
            return _solved(formulation, run.solver or DEFAULT_SOLVER, clock)

    return solve


def _solved(formulation: Formulation[Any], solver: str, clock: Clock) -> Any:
    """The solver's own solution. For jobs, having none is an error, but it is an outcome here."""
    try:
        return formulation.solve(solver, time_limit=_left(clock), improve=False)
    except TightcutError as error:
        called = formulation.statistics.solver
        if isinstance(error, CheckError) or called is None or called.status is Stop.FINISHED:
            raise
        return formulation.statistics


def _left(clock: Clock) -> float | None:
    return max(clock.seconds_left, _LEAST_SECONDS) if clock.is_limited else None


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The states are put back, since generators also run in the caller's own process."""
    python, numpy = random.getstate(), np.random.get_state()
    random.seed(seed)
    np.random.seed(seed)
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
