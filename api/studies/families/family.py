"""What a study needs to know of a problem family. Each has an adapter of its name here."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

from tightcut.instances.errors import InputError
from tightcut.reports.studies.run import Run
from tightcut.studies.values import Check

Parameters = Mapping[str, Any]


class Loaded(NamedTuple):
    """An instance that has been read and found sound. `objective` is what its value counts."""

    subject: Any
    size: int
    objective: str


@dataclass(frozen=True)
class Family:
    """The keys of a family in a study file, and the calls that they lead to.

    Attributes:
        instance_keys: With the check of each. The one that names the instance comes first.
        method_keys: Likewise, but for "solver". "method" is among them.
        file_in: The file that a key's text names, or None if it names none.
        load: Takes the parameters and the seed. It refuses whatever is wrong with them.
        solve: Takes what `load` has returned as the subject, and returns an `Answer`.
        check: Refuses a method that does not go with its options or its instance.
        warm_up: The parameters of a tiny instance, solved first so that imports are not timed.
        solver_methods: Those that hand a model to a solver, which is then under test.
        with_decoded: Takes a result, a solver's own solution as its search holds it, and the
            method's name. Returns the checked result with that solution and the same proofs.
        names: For a key, the presets to suggest when its text names no file.
        variant: Names the problem that a result answers, if it depends on the method.
    """

    instance_keys: Mapping[str, Check]
    method_keys: Mapping[str, Check]
    file_in: Callable[[str, str], str | None]
    load: Callable[[Parameters, int], Loaded]
    solve: Callable[[Any, Run], Any]
    check: Callable[[Run], None]
    warm_up: Callable[[Run], dict[str, Any]]
    size_unit: str
    solver_methods: Collection[str]
    with_decoded: Callable[[Any, Any, str], Any] | None = None
    is_maximised: bool = False
    names: Mapping[str, Collection[str]] = field(default_factory=dict)
    variant: Callable[[Any, Run], str] = lambda result, run: ""

    @property
    def keys(self) -> set[str]:
        """All that a study file may say of an instance or a method."""
        return {*self.instance_keys, *self.method_keys, "solver", "time_limit"}


def family_named(name: str) -> Family:
    family: Family = import_module(f"tightcut.studies.families.{name}").FAMILY
    return family


def only(settings: Parameters, keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key in keys}


def require(parameters: Parameters, *keys: str) -> None:
    for key in keys:
        if key not in parameters:
            raise InputError(f"the key {key!r} is missing")


def method_arguments(run: Run) -> dict[str, Any]:
    """The keywords that the solving functions of all families share, and the run's options."""
    solver = {"solver": run.solver} if run.solver else {}
    return {"method": run.method, "time_limit": run.time_limit, **solver, **run.options}


def check_solver_applies(family: Family, run: Run) -> None:
    if run.solver and run.method not in family.solver_methods:
        raise InputError(
            f"solver: {run.method} has no choice of solver; "
            f"give it a table of its own, with the method {' or '.join(family.solver_methods)}"
        )
