"""`describe`, which loads no solver."""

from typing import overload

from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.reports.collective.design.description import Catalogue, Description


@overload
def describe(topology: None = None) -> Catalogue: ...
@overload
def describe(topology: TopologySource) -> Description: ...
def describe(topology: "TopologySource | None" = None) -> Description | Catalogue:
    """What a fabric is made of, with `save` for JSON, GraphML and DOT. Without one, the presets."""
    return Catalogue() if topology is None else Description(load_topology(topology))
