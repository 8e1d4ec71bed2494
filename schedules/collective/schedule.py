"""A collective schedule: weighted trees and transfers, or steps, over a shared table of routes.

Nodes are positions in `Topology.nodes`, and a `group` is a position in `Problem.operations`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.problem import Phase

Route = tuple[int, ...]
MAIN = 1  # The set that holds only buffer 0.
MAX_BUFFERS = 64


class Tree(NamedTuple):
    """`share` of a message, sent along `routes`. They point away from the root, parents first.

    In the reduce phase the data runs along them backwards.
    """

    root: int
    phase: Phase
    share: Fraction
    routes: Sequence[int]
    group: int = 0


class Transfer(NamedTuple):
    """`share` of an all-to-all message, sent from one end of a route to the other."""

    route: int
    share: Fraction
    group: int = 0


class Send(NamedTuple):
    """One message of a step schedule: some `pieces`, as its sender held them before this `step`.

    They replace the receiver's copies, or are added to them if it `adds`. In an all-to-all the
    pieces are those of the inputs of the ranks in `origins`. Both sets have a bit for each member.
    Ranks inside the route only pass the message on.

    A rank may keep several partial sums of a piece, in numbered buffers. Buffer 0 holds its input
    and its output, and the others start as zeros. The message is the sum of the buffers in the set
    `reads`, and goes to each in the set `writes`.
    """

    step: int
    route: int
    pieces: int
    adds: bool = False
    origins: int = 0
    reads: int = MAIN
    writes: int = MAIN


@dataclass(frozen=True, repr=False)
class Schedule:
    """Trees and transfers or, if it has `sends`, a step schedule.

    That cuts the message into consecutive `pieces` with these shares, none of which spans two
    ranks' shards. Its sends are listed by step, and within a step in the order in which they leave.
    """

    routes: Sequence[Route]
    trees: Sequence[Tree] = ()
    transfers: Sequence[Transfer] = ()
    pieces: Sequence[Fraction] = ()
    sends: Sequence[Send] = ()

    @property
    def steps(self) -> int:
        return len({send.step for send in self.sends})

    @property
    def route_uses(self) -> int:
        """How many sends one chunk takes, counting one for each route of a tree or transfer."""
        return sum(len(tree.routes) for tree in self.trees) + len(self.transfers) + len(self.sends)


class ScheduleBuilder:
    """Collects trees and transfers, storing each distinct route and each distinct tree once."""

    def __init__(self) -> None:
        self._routes: dict[Route, int] = {}
        self._trees: dict[tuple[int, Phase, int, tuple[int, ...]], Fraction] = {}
        self._transfers: dict[tuple[int, int], Fraction] = {}

    def add_tree(
        self, root: int, phase: Phase, share: Fraction, routes: Iterable[Route], group: int = 0
    ) -> None:
        table = self._routes
        key = group, phase, root, tuple(table.setdefault(route, len(table)) for route in routes)
        self._trees[key] = self._trees.get(key, 0) + share

    def add_transfer(self, route: Route, share: Fraction, group: int = 0) -> None:
        key = group, self._routes.setdefault(route, len(self._routes))
        self._transfers[key] = self._transfers.get(key, 0) + share

    def build(self) -> Schedule:
        trees = [
            Tree(root, phase, share, routes, group)
            for (group, phase, root, routes), share in self._trees.items()
        ]
        trees.sort(key=lambda tree: (tree.group, tree.phase is Phase.BROADCAST, tree.root))
        transfers = [
            Transfer(route, share, group) for (group, route), share in self._transfers.items()
        ]
        return Schedule(list(self._routes), trees, transfers)
