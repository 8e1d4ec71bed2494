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

from tightcut.lazy import lazy_names
from tightcut.reports.notebook import illustrators as _illustrators

if TYPE_CHECKING:
    from tightcut import gnn, jobs, wafer
    from tightcut.collective.auditing import audit
    from tightcut.collective.calibrating import calibrate
    from tightcut.collective.comparing import compare
    from tightcut.collective.deploying.exporting import export
    from tightcut.collective.deploying.tuning import tune
    from tightcut.collective.describing import describe
    from tightcut.collective.designing import rails
    from tightcut.collective.explaining import explain, failures, upgrade
    from tightcut.collective.judging import check
    from tightcut.collective.measuring import efficiency
    from tightcut.collective.modelling import formulate
    from tightcut.collective.plans.planning import plan
    from tightcut.collective.plans.searching import search_plans
    from tightcut.collective.repairing import repair
    from tightcut.collective.running.benching import bench
    from tightcut.collective.running.communicating import connect
    from tightcut.collective.running.registering import torch_backend
    from tightcut.collective.solving import bound, solve
    from tightcut.collective.stepping import pareto
    from tightcut.collective.timing import simulate, sweep
    from tightcut.files import run, verify
    from tightcut.formulations.model import Model
    from tightcut.instances.collective.loading import load_topology
    from tightcut.instances.collective.problem import Group
    from tightcut.instances.collective.topology import Topology
    from tightcut.instances.errors import CheckError, InputError, TightcutError
    from tightcut.modelling import Formulation
    from tightcut.proofs import export_proof
    from tightcut.reporting import report
    from tightcut.reports.collective.result import Result
    from tightcut.reports.studies.results import load_study
    from tightcut.schedules.collective.named import Certificate, Route, Send, Tree
    from tightcut.schedules.status import Status
    from tightcut.studies.running import study

__all__ = [
    "Certificate",
    "CheckError",
    "Formulation",
    "Group",
    "InputError",
    "Model",
    "Result",
    "Route",
    "Send",
    "Status",
    "TightcutError",
    "Topology",
    "Tree",
    "audit",
    "bench",
    "bound",
    "calibrate",
    "check",
    "compare",
    "connect",
    "describe",
    "efficiency",
    "explain",
    "export",
    "export_proof",
    "failures",
    "formulate",
    "gnn",
    "jobs",
    "load_study",
    "load_topology",
    "pareto",
    "plan",
    "rails",
    "repair",
    "report",
    "run",
    "search_plans",
    "simulate",
    "solve",
    "study",
    "sweep",
    "torch_backend",
    "tune",
    "upgrade",
    "verify",
    "wafer",
]

_NAMES_BY_MODULE = {
    "files": ("run", "verify"),
    "collective.running.benching": ("bench",),
    "collective.running.communicating": ("connect",),
    "collective.running.registering": ("torch_backend",),
    "collective.repairing": ("repair",),
    "collective.plans.planning": ("plan",),
    "collective.plans.searching": ("search_plans",),
    "collective.stepping": ("pareto",),
    "collective.timing": ("simulate", "sweep"),
    "collective.deploying.tuning": ("tune",),
    "collective.auditing": ("audit",),
    "collective.deploying.exporting": ("export",),
    "collective.calibrating": ("calibrate",),
    "collective.comparing": ("compare",),
    "collective.describing": ("describe",),
    "collective.designing": ("rails",),
    "collective.explaining": ("explain", "failures", "upgrade"),
    "collective.measuring": ("efficiency",),
    "collective.modelling": ("formulate",),
    "modelling": ("Formulation",),
    "formulations.model": ("Model",),
    "collective.solving": ("bound", "solve"),
    "instances.collective.loading": ("load_topology",),
    "instances.collective.problem": ("Group",),
    "instances.collective.topology": ("Topology",),
    "instances.errors": ("CheckError", "InputError", "TightcutError"),
    "reports.collective.result": ("Result",),
    "reports.studies.results": ("load_study",),
    "proofs": ("export_proof",),
    "reporting": ("report",),
    "collective.judging": ("check",),
    "schedules.collective.named": ("Certificate", "Route", "Send", "Tree"),
    "schedules.status": ("Status",),
    "studies.running": ("study",),
}
_illustrators.append(lambda answer: import_module(f"{__name__}.reporting").illustrate(answer))


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name in ("gnn", "jobs", "wafer"):
        return import_module(f"{__name__}.{name}")
    return lazy_names(__name__, _NAMES_BY_MODULE)(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
