"""The cuts that peeling has learnt of, and the slack that each has left."""

import numpy as np

from tightcut.solvers.collective.graphs.graph import Graph
from tightcut.solvers.kernel import Amounts, Flags, Indices


class KnownCuts:
    """Node sets, each holding a terminal.

    A set's slack is the capacity entering it, less the trees still to be packed whose roots lie
    outside. Arc a enters the sets entered_by[a, : entered_count[a]].
    """

    def __init__(self, graph: Graph, dtype: np.dtype[np.generic]) -> None:
        self._graph = graph
        self._keys: set[bytes] = set()
        self._slack: Amounts = np.zeros(64, dtype=dtype)
        self.members: Flags = np.zeros((64, graph.size), dtype=np.bool_)
        self.entered_by = np.zeros((len(graph.tail), 8), dtype=np.int64)
        self.entered_count = np.zeros(len(graph.tail), dtype=np.int64)

    @property
    def slack(self) -> Amounts:
        return self._slack[: len(self._keys)]

    def add(self, inside: Flags, capacity: Amounts, supply: Amounts) -> bool:
        """Learn a cut, given what is left to pack. Return whether it is new."""
        key = np.packbits(inside).tobytes()
        if key in self._keys:
            return False
        cut, arcs = len(self._keys), self._graph.entering(inside)
        if cut == len(self._slack):
            self._slack = np.concatenate([self._slack, self._slack])
            self.members = np.concatenate([self.members, self.members])
        if self.entered_count.max() == self.entered_by.shape[1]:
            self.entered_by = np.hstack([self.entered_by, self.entered_by])
        self._keys.add(key)
        self.members[cut] = inside
        self._slack[cut] = capacity[arcs].sum() - supply[~inside].sum()
        self.entered_by[arcs, self.entered_count[arcs]] = cut
        self.entered_count[arcs] += 1
        return True

    def paid_entries(self, root: int, arcs: Indices) -> Amounts:
        """The slack that one copy of a tree takes from each cut."""
        entered = self.entered_by[arcs]
        is_listed = np.arange(entered.shape[1]) < self.entered_count[arcs, None]
        entries = np.bincount(entered[is_listed], minlength=len(self._keys))
        is_first_free = ~self.members[: len(self._keys), root]
        paid: Amounts = (entries - is_first_free).astype(self._slack.dtype, copy=False)
        return paid
