"""A description of a fabric that has been recognised, and not yet read."""

from collections.abc import Callable
from typing import NamedTuple

from tightcut.instances.collective.hardware.hints import Hints
from tightcut.instances.collective.hardware.host import Host
from tightcut.instances.collective.hardware.network import Network, Nics
from tightcut.instances.collective.topology import Topology


class Source(NamedTuple):
    """`options` are the hints that apply. `check` judges a network once its hosts are chosen."""

    title: str
    options: tuple[str, ...]
    read: Callable[[Hints, Nics], Topology | Host | Network]
    check: Callable[[Network], None] = lambda network: None
