"""What a study needs to know of a problem family. Each has an adapter of its name here."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

from tightcut.instances.errors import InputError
from tightcut.reports.studies.run import Run
from tightcut.studies.own_code import Reference, reference
from tightcut.studies.values import Check

Parameters = Mapping[str, Any]

FORMULATED = "model"  # The method of a run that names only a formulation.
OWN_KEYS = ("formulation", "prove")  # Every family has these for users' own methods.


class Loaded(NamedTuple):
    """An instance that has been read and found sound. `objective` is what its value counts.

    `fingerprint` is a digest of the instance, if a user's generator has made it.
    """

    subject: Any
    size: int
    objective: str
    fingerprint: str = ""


class Posed(NamedTuple):
    """A problem as a user's method is handed it, and the family's `check` for that problem."""

    instance: Any
    keywords: dict[str, Any]
    check: Callable[..., Any]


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
        contents: All that tells one subject from another, as something with a faithful `repr`.
        formulate: Takes the subject, the run and perhaps `method`, and returns a `Formulation`.
        has_other_data: Takes the subject, the run and a result, which may be of changed data.
        pose: Takes the subject and the run. `posed_keys` are the names of its keywords.
        solution_name: The member of a result that holds its solution as `check` takes it.
        certificate_class: What `check` takes as a certificate.
        own_options: The method keys that also go with a method of the user's own.
        is_policy: Whether a run's Python file holds a policy, which `solve` simulates.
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
    contents: Callable[[Any], object]
    formulate: Callable[..., Any]
    has_other_data: Callable[[Any, Run, Any], bool]
    pose: Callable[[Any, Run], Posed]
    posed_keys: Collection[str]
    solution_name: str
    certificate_class: type
    own_options: Collection[str] = ()
    is_policy: Callable[[Run], bool] = lambda run: False
    with_decoded: Callable[[Any, Any, str], Any] | None = None
    is_maximised: bool = False
    names: Mapping[str, Collection[str]] = field(default_factory=dict)
    variant: Callable[[Any, Run], str] = lambda result, run: ""

    @property
    def keys(self) -> set[str]:
        """All that a study file may say of an instance or a method."""
        return {*self.instance_keys, *self.method_keys, "solver", "time_limit", *OWN_KEYS}

    @property
    def source_key(self) -> str:
        """The key that names the instance, or its generator."""
        return next(iter(self.instance_keys))

    def file_named(self, key: str, value: object) -> str | None:
        """The input file that a value starts with, be it data or a user's code."""
        if key in (self.source_key, "method", "formulation") and (source := reference(value)):
            return source.path
        return self.file_in(key, value) if isinstance(value, str) else None

    def has_solver(self, run: Run) -> bool:
        return run.method in self.solver_methods or "formulation" in run.options

    def own_method(self, run: Run) -> Reference | None:
        """The user's function, if the run is of one that returns a whole solution."""
        return None if self.is_policy(run) else reference(run.method)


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
