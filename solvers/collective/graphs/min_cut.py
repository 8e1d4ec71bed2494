"""The minimum cut between a set of sources and each of many sinks, all in one pass.

Join a source to each node v by an arc of capacity supply[v]. Trees can be packed only if every
terminal can draw the whole supply from that source. Once a sink has been tested it is merged
into the source and the flow is kept, as in Hao and Orlin's minimum cut algorithm: a cut that
holds an earlier sink was tested with that sink. Searches run backwards from the sink, and so
mostly end within a few arcs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tightcut.solvers.collective.graphs.graph import Graph, grouped, indices
from tightcut.solvers.kernel import Amounts, Flags, Indices, amounts, helper, kernel


class ViolatedCut(NamedTuple):
    """A node set that holds a sink and can take in only `inflow`, its own supply included."""

    nodes: Indices
    inflow: int


class _Residual(NamedTuple):
    """A slot is an ordered pair of adjacent nodes. Those into v are first[v] : first[v + 1]."""

    first: Indices
    sender: Indices
    opposite: Indices
    room: Amounts  # By slot.
    unsent: Amounts  # By node: what is left of its supply.


class _Labels(NamedTuple):
    """By node, but for `queue`."""

    is_merged: Flags
    seen_in: Indices  # The last search that reached it, and by which slot.
    slot_of: Indices
    resume: Indices  # Where the last scan of its slots ended.
    queue: Indices


class MinCuts:
    """The residual network of a graph, to be cut with any capacities.

    >>> path = Graph(3, tail=indices([0, 1]), head=indices([1, 2]), terminals=indices([2]))
    >>> MinCuts(path).violated_cuts(capacity=[3, 5], supply=[4, 0, 0])
    [ViolatedCut(nodes=array([2, 1]), inflow=3)]
    """

    def __init__(self, graph: Graph) -> None:
        # One more node stands for a partly grown tree, with an arc to each terminal.
        self.graph, self._size = graph, graph.size + 1
        tail = np.concatenate([graph.tail, np.full_like(graph.terminals, graph.size)])
        head = np.concatenate([graph.head, graph.terminals])
        forward, backward = head * self._size + tail, tail * self._size + head
        pairs = np.unique(np.concatenate([forward, backward]))  # Opposite arcs share two slots.
        receiver, sender = np.divmod(pairs, self._size)
        opposite = np.searchsorted(pairs, sender * self._size + receiver)
        self._slots = grouped(receiver, self._size)[0], sender, opposite
        slots = np.searchsorted(pairs, forward)
        self._arc_slot = slots[: len(graph.tail)]
        self._tree_slot = np.zeros(graph.size, dtype=np.int64)
        self._tree_slot[graph.terminals] = slots[len(graph.tail) :]
        self._found = np.empty(16 * self._size + 4096, dtype=np.int64)  # Room for 15 large cuts.

    def cuts_below(
        self,
        capacity: Amounts,
        supply: Amounts,
        need: int,
        sinks: Indices | None = None,
        partial_tree: Indices | None = None,
    ) -> list[ViolatedCut]:
        """The cuts met that cannot bring `need` to a sink; none if every sink can draw that much.

        The first is a minimum one. A `partial_tree` is a further unit of supply that is already
        at all the terminals listed.
        """
        residual = self._residual(capacity, supply)
        if partial_tree is not None:
            residual.room[self._tree_slot[partial_tree]] = residual.unsent[-1] = 1
        return self._cuts(residual, need, self.graph.terminals if sinks is None else sinks)

    def flow(
        self, capacity: Amounts, supply: Amounts, need: int, sink: int
    ) -> tuple[Amounts, Indices | None]:
        """A flow of up to `need` into one sink, by arc, and the cut that stops it if it is less."""
        residual = self._residual(capacity, supply)
        cuts = self._cuts(residual, need, indices([sink]))
        flow = np.maximum(capacity - residual.room[self._arc_slot], 0)
        return flow, cuts[0].nodes if cuts else None

    def violated_cuts(self, capacity: Sequence[int], supply: Sequence[int]) -> list[ViolatedCut]:
        """The cuts met that cannot pass the whole supply, for integers of any size."""
        need = sum(supply)
        largest = 2 * need
        within_need = amounts([min(amount, need) for amount in capacity], largest)
        return self.cuts_below(within_need, amounts(supply, largest), need)

    def _residual(self, capacity: Amounts, supply: Amounts) -> _Residual:
        room, unsent = (np.zeros(n, capacity.dtype) for n in (len(self._slots[1]), self._size))
        room[self._arc_slot], unsent[:-1] = capacity, supply
        return _Residual(*self._slots, room, unsent)

    def _cuts(self, residual: _Residual, need: int, sinks: Indices) -> list[ViolatedCut]:
        labels = _Labels(np.zeros(self._size, np.bool_), *np.zeros((4, self._size), np.int64))
        inflows = np.zeros(len(sinks), residual.room.dtype)
        starts, ends = np.zeros((2, len(sinks)), np.int64)
        _cut_each_sink(residual, labels, sinks, int(need), inflows, starts, ends, self._found)
        short, cuts = np.flatnonzero(ends), []
        for position in short[np.argsort(inflows[short], kind="stable")]:
            nodes = self._found[starts[position] : ends[position]]
            cuts.append(ViolatedCut(nodes[nodes < self.graph.size], int(inflows[position])))
        return cuts


# A pass looks at each slot a few times, and a solve makes ten passes or more.
@kernel(compile_seconds=1.5, steps=lambda residual: 50 * len(residual.room), indexes_only=True)
def _cut_each_sink(
    residual: _Residual,
    labels: _Labels,
    sinks: Indices,
    need: int,
    inflows: Amounts,
    starts: Indices,
    ends: Indices,
    found: Indices,
) -> None:
    """Fill in each sink's inflow, up to `need`. If it is less, its cut is found[start : end].

    The front of `found` is kept for the minimum cut. Others are recorded while there is room.
    """
    search, used, least = 0, len(labels.queue), -1
    for position in range(len(sinks)):
        sink = sinks[position]
        inflow, reached = min(residual.unsent[sink], need), 0
        while inflow < need:
            search += 1
            pushed, reached = _augment(residual, labels, sink, need - inflow, search)
            if not pushed:
                break
            inflow += pushed
        labels.is_merged[sink], inflows[position] = True, inflow
        is_least = least < 0 or inflow < inflows[least]
        has_room = used + reached <= len(found)
        if inflow < need and (has_room or is_least):
            start = used if has_room else 0
            used += reached if has_room else 0
            if is_least:
                if least >= 0 and starts[least] == 0:
                    ends[least] = 0
                least = position
            starts[position], ends[position] = start, start + reached
            for index in range(reached):
                found[start + index] = labels.queue[index]


@helper
def _augment(
    residual: _Residual, labels: _Labels, sink: int, wanted: int, search: int
) -> tuple[int, int]:
    """One breadth-first search, which pushes flow for as long as its tree of paths has room.

    Return the flow gained and the number of nodes reached. With no gain, those are a minimum cut.
    """
    first, sender, _, room, unsent = residual
    is_merged, seen_in, slot_of, resume, queue = labels
    seen_in[sink], queue[0] = search, sink
    reached, scanned, gained = 1, 0, 0
    while scanned < reached:
        node = queue[scanned]
        scanned += 1
        degree = first[node + 1] - first[node]
        for turn in range(resume[node], resume[node] + degree):
            offset = turn - degree if turn >= degree else turn
            slot = first[node] + offset
            source = sender[slot]
            if seen_in[source] == search or room[slot] == 0:
                continue
            seen_in[source], slot_of[source], queue[reached] = search, slot, source
            reached += 1
            offer = wanted - gained if is_merged[source] else min(unsent[source], wanted - gained)
            if offer > 0:
                amount = _push(residual, slot_of, source, sink, offer)
                unsent[source] -= 0 if is_merged[source] else amount
                gained += amount
                if amount < offer or gained == wanted:
                    resume[node] = offset  # A hub is not scanned from its start again.
                    return gained, reached
    return gained, reached


@helper
def _push(residual: _Residual, slot_of: Indices, source: int, sink: int, offer: int) -> int:
    """Send as much of `offer` as fits along the search's path from `source` to `sink`."""
    _, sender, opposite, room, _ = residual
    amount, node = offer, source
    while node != sink:
        amount = min(amount, room[slot_of[node]])
        node = sender[opposite[slot_of[node]]]
    node = source
    while node != sink:
        room[slot_of[node]] -= amount
        room[opposite[slot_of[node]]] += amount
        node = sender[opposite[slot_of[node]]]
    return amount
