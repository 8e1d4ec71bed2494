"""The public functions for split-parallel GNN training.

`SplitLoader`, `shuffle` and `sum_gradients` need PyTorch.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from tightcut.instances.errors import InputError
from tightcut.lazy import lazy_names

if TYPE_CHECKING:
    from tightcut.gnn.comparing import compare
    from tightcut.gnn.exporting import export
    from tightcut.gnn.judging import check
    from tightcut.gnn.loader import SplitLoader
    from tightcut.gnn.modelling import formulate
    from tightcut.gnn.partitioning import partition
    from tightcut.gnn.placing import place
    from tightcut.gnn.planning import plans
    from tightcut.gnn.training import train
    from tightcut.instances.gnn.graph import Graph
    from tightcut.instances.gnn.loading import load_graph
    from tightcut.modelling import Formulation
    from tightcut.reports.gnn.result import Result
    from tightcut.runtimes.gnn.shuffle import shuffle, sum_gradients
    from tightcut.schedules.gnn.named import Certificate, Flow

__all__ = [
    "Certificate",
    "Flow",
    "Formulation",
    "Graph",
    "Result",
    "SplitLoader",
    "check",
    "compare",
    "export",
    "formulate",
    "load_graph",
    "partition",
    "place",
    "plans",
    "shuffle",
    "sum_gradients",
    "train",
]

_NAMES_BY_MODULE = {
    "gnn.comparing": ("compare",),
    "gnn.exporting": ("export",),
    "gnn.judging": ("check",),
    "schedules.gnn.named": ("Certificate", "Flow"),
    "gnn.loader": ("SplitLoader",),
    "gnn.partitioning": ("partition",),
    "gnn.modelling": ("formulate",),
    "modelling": ("Formulation",),
    "gnn.placing": ("place",),
    "gnn.planning": ("plans",),
    "gnn.training": ("train",),
    "instances.gnn.graph": ("Graph",),
    "instances.gnn.loading": ("load_graph",),
    "reports.gnn.result": ("Result",),
    "runtimes.gnn.shuffle": ("shuffle", "sum_gradients"),
}


class _TorchMissingError(InputError, AttributeError):
    """An AttributeError too, so that `help` and `hasattr` work without PyTorch."""


def __getattr__(name: str) -> object:
    if name in ("SplitLoader", "shuffle", "sum_gradients") and find_spec("torch") is None:
        raise _TorchMissingError(f'{name} needs torch; in the clone, run: pip install ".[torch]"')
    return lazy_names(__name__, _NAMES_BY_MODULE)(name)


def __dir__() -> list[str]:
    return __all__
