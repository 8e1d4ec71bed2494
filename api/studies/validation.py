"""What can be found wrong with a study before any of it runs."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

from msgspec.structs import replace

from tightcut.instances.errors import InputError, located, naming_keys, quoted, suggestion
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER, solve_model
from tightcut.solvers.clock import Clock
from tightcut.studies.approaches import load_instance, prepare
from tightcut.studies.families.family import Family, family_named
from tightcut.studies.own_code import OwnCodeError
from tightcut.studies.plan import Plan
from tightcut.studies.workers.specification import RunSpec


def validate(plan: Plan, specs: Sequence[RunSpec], clock: Clock, is_local: bool) -> list[RunSpec]:
    """Read every instance once, and return the specs with their sizes and objectives."""
    found: dict[str, tuple[int, str, str]] = {}
    solvers, paths, validated = {None, DEFAULT_SOLVER}, plan.paths, []
    approaches = set[tuple[str, str, str | None]]()
    for position, spec in enumerate(specs):
        clock.step("reading the instances", position / len(specs))
        run, family = spec.with_paths(paths), family_named(spec.run.family)
        approach = run.family, run.approach, run.parameters.get("objective")
        with _checking(f"{spec.place}: methods", family):
            if approach not in approaches:
                prepare(family, run)
                approaches.add(approach)
            if run.solver and run.solver not in solvers:
                _check_solver(run.solver, is_local)
                solvers.add(run.solver)
        if run.problem not in found:
            with _checking(f"{spec.place}: instances: {run.instance}".removesuffix(": "), family):
                found[run.problem] = load_instance(family, run)[1:]
        size, objective, fingerprint = found[run.problem]
        sized = replace(spec.run, size=size, objective=objective)
        validated.append(replace(spec, run=sized, fingerprint=fingerprint))
    return validated


@contextmanager
def _checking(place: str, family: Family) -> Iterator[None]:
    """A user's code that fails here is bad input, and what it prints stays out of `--json`."""
    with located(place), naming_keys(family.keys), redirect_stdout(sys.stderr):
        try:
            yield
        except OwnCodeError as error:
            raise InputError(str(error)) from error


def _check_solver(solver: str, is_local: bool) -> None:
    """Other machines may have solvers that this one lacks, so there only the spelling counts."""
    import cvxpy
    import pyomo.environ as pyo

    name = solver.partition(":")[0]
    known = sorted({known.lower() for known in (*pyo.SolverFactory, *cvxpy.settings.SOLVERS)})
    if name not in known:
        raise InputError(f"solver: unknown solver {quoted(name)}{suggestion(name, known)}")
    is_for_cvxpy = name.upper() in cvxpy.installed_solvers()
    if is_local and (not is_for_cvxpy or (name != solver and name in pyo.SolverFactory)):
        model = pyo.ConcreteModel()
        model.x = pyo.Var(domain=pyo.Binary)
        model.at_least = pyo.Constraint(expr=model.x >= 1)
        model.cost = pyo.Objective(expr=model.x)
        with located("solver"):
            solve_model(model, solver, Clock())
