"""Certified optimal schedules for the networks of large-scale training.

>>> import tightcut
>>> result = tightcut.solve("dgx-a100:2", "allgather")
>>> print(result.status, result.algbw)
optimal 1040/3

The names in `__all__` are the public interface. Each is imported on first use, so that the
command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tightcut.collective.checking import run, verify
    from tightcut.collective.comparing import compare
    from tightcut.collective.modelling import Formulation, formulate
    from tightcut.collective.solving import bound, solve
    from tightcut.instances.collective.loading import load_topology
    from tightcut.instances.collective.problem import Group
    from tightcut.instances.collective.topology import Topology
    from tightcut.instances.errors import CheckError, InputError, TightcutError
    from tightcut.reports.collective.result import Result
    from tightcut.schedules.status import Status

__all__ = [
    "CheckError",
    "Formulation",
    "Group",
    "InputError",
    "Result",
    "Status",
    "TightcutError",
    "Topology",
    "bound",
    "compare",
    "formulate",
    "load_topology",
    "run",
    "solve",
    "verify",
]

_NAMES_BY_MODULE = {
    "collective.checking": ("run", "verify"),
    "collective.comparing": ("compare",),
    "collective.modelling": ("Formulation", "formulate"),
    "collective.solving": ("bound", "solve"),
    "instances.collective.loading": ("load_topology",),
    "instances.collective.problem": ("Group",),
    "instances.collective.topology": ("Topology",),
    "instances.errors": ("CheckError", "InputError", "TightcutError"),
    "reports.collective.result": ("Result",),
    "schedules.status": ("Status",),
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
