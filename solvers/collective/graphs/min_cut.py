"""One sweep that tests the cut condition at every sink.

Join a source to each node v by an arc of capacity supply[v]. Trees can be packed only if every
terminal can draw the whole supply from that source. Once a sink has been tested it is merged
into the source and the flow is kept, as in Hao and Orlin's minimum cut algorithm: a cut that
holds an earlier sink was tested with that sink. Searches run backwards from the sink, and so
mostly end within a few arcs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tightcut.solvers.collective.graphs.graph import Graph, grouped
from tightcut.solvers.kernel import Amounts, Indices, amounts, helper, kernel


class ShortCut(NamedTuple):
    """A node set that holds a sink and can take in only `inflow`, its own supply included."""

    nodes: Indices
    inflow: int


class Sweep:
    """The residual network of a graph, to be swept with any capacities."""

    def __init__(self, graph: Graph) -> None:
        # One more node stands for a partly grown tree, with an arc to each terminal.
        self.graph, self._size = graph, graph.size + 1
        tail = np.concatenate([graph.tail, np.full_like(graph.terminals, graph.size)])
        head = np.concatenate([graph.head, graph.terminals])
        # A slot is an ordered pair of adjacent nodes. Opposite arcs share their two slots.
        forward, backward = head * self._size + tail, tail * self._size + head
        pairs = np.unique(np.concatenate([forward, backward]))
        receiver, self._sender = np.divmod(pairs, self._size)
        self._first, _ = grouped(receiver, self._size)
        self._opposite = np.searchsorted(pairs, self._sender * self._size + receiver)
        slots = np.searchsorted(pairs, forward)
        self._arc_slot = slots[: len(graph.tail)]
        self._tree_slot = np.zeros(graph.size, dtype=np.int64)
        self._tree_slot[graph.terminals] = slots[len(graph.tail) :]
        self._found = np.empty(16 * self._size + 4096, dtype=np.int64)

    def short_cuts(
        self,
        capacity: Amounts,
        supply: Amounts,
        need: int,
        sinks: Indices | None = None,
        partial_tree: Indices | None = None,
    ) -> list[ShortCut]:
        """The cuts met that cannot bring `need` to a sink; none if every sink can draw that much.

        The first is a least one. A `partial_tree` is a further unit of supply that is already
        at all the terminals listed.
        """
        residual = np.zeros(len(self._sender), dtype=capacity.dtype)
        residual[self._arc_slot] = capacity
        unsent = np.zeros(self._size, dtype=capacity.dtype)
        unsent[:-1] = supply
        if partial_tree is not None:
            residual[self._tree_slot[partial_tree]] = unsent[-1] = 1
        sinks = self.graph.terminals if sinks is None else sinks
        inflows = np.zeros(len(sinks), dtype=capacity.dtype)
        spans = np.zeros((len(sinks), 2), dtype=np.int64)
        network = self._first, self._sender, self._opposite
        _sweep(*network, residual, unsent, sinks, int(need), inflows, spans, self._found)
        short = np.flatnonzero(spans[:, 1])
        cuts = []
        for position in short[np.argsort(inflows[short], kind="stable")]:
            nodes = self._found[spans[position, 0] : spans[position, 1]]
            cuts.append(ShortCut(nodes[nodes < self.graph.size], int(inflows[position])))
        return cuts

    def flow(
        self, capacity: Amounts, supply: Amounts, need: int, sink: int
    ) -> tuple[Amounts, Indices | None]:
        """A flow of up to `need` into one sink, by arc, and the cut that stops it if it is less."""
        residual = np.zeros(len(self._sender), dtype=capacity.dtype)
        residual[self._arc_slot] = capacity
        unsent = np.append(supply, supply[:1] * 0)
        inflow, span = np.zeros(1, dtype=capacity.dtype), np.zeros((1, 2), dtype=np.int64)
        network, sinks = (self._first, self._sender, self._opposite), np.array([sink], np.int64)
        _sweep(*network, residual, unsent, sinks, int(need), inflow, span, self._found)
        cut = self._found[span[0, 0] : span[0, 1]].copy() if span[0, 1] else None
        return np.maximum(capacity - residual[self._arc_slot], 0), cut

    def violated_cuts(self, capacity: Sequence[int], supply: Sequence[int]) -> list[ShortCut]:
        """The cuts met that cannot pass the whole supply, for integers of any size."""
        need = sum(supply)
        largest = 2 * need
        within_need = amounts([min(amount, need) for amount in capacity], largest)
        return self.short_cuts(within_need, amounts(supply, largest), need)


@kernel(compile_seconds=0, steps=lambda: 1)
def _sweep(
    first: Indices,
    sender: Indices,
    opposite: Indices,
    residual: Amounts,
    unsent: Amounts,
    sinks: Indices,
    need: int,
    inflows: Amounts,
    spans: Indices,
    found: Indices,
) -> None:
    """Fill in each sink's inflow, up to `need`, and where its cut stands in `found` if short.

    The front of `found` is kept for the least cut. Others are recorded while there is room.
    """
    size = len(unsent)
    merged = np.zeros(size, np.bool_)
    seen_in = np.zeros(size, np.int64)
    slot_of = np.zeros(size, np.int64)
    queue = np.zeros(size, np.int64)
    resume = np.zeros(size, np.int64)
    search, used, least = 0, size, -1
    for position in range(len(sinks)):
        sink = sinks[position]
        inflow = min(unsent[sink], need)
        reached, pushed = 0, True
        while inflow < need and pushed:
            search += 1
            seen_in[sink], queue[0] = search, sink
            reached, scanned, pushed, blocked = 1, 0, False, False
            while scanned < reached and not blocked:
                node = queue[scanned]
                scanned += 1
                degree = first[node + 1] - first[node]
                for turn in range(resume[node], resume[node] + degree):
                    offset = turn - degree if turn >= degree else turn
                    slot = first[node] + offset
                    source = sender[slot]
                    if seen_in[source] == search or residual[slot] == 0:
                        continue
                    seen_in[source], slot_of[source], queue[reached] = search, slot, source
                    reached += 1
                    offer = need - inflow if merged[source] else min(unsent[source], need - inflow)
                    if offer > 0:
                        amount = _push(sender, opposite, residual, slot_of, source, sink, offer)
                        unsent[source] -= 0 if merged[source] else amount
                        inflow += amount
                        pushed = True
                        # The search goes on for as long as its tree of paths has room.
                        blocked = amount < offer or inflow == need
                        if blocked:
                            resume[node] = offset  # A hub is not scanned from its start again.
                            break
        merged[sink] = True
        inflows[position] = inflow
        is_least = least < 0 or inflow < inflows[least]
        has_room = used + reached <= len(found)
        if inflow < need and (has_room or is_least):
            start = used if has_room else 0
            used += reached if has_room else 0
            if is_least:
                if least >= 0 and spans[least, 0] == 0:
                    spans[least, 1] = 0
                least = position
            spans[position, 0], spans[position, 1] = start, start + reached
            for index in range(reached):
                found[start + index] = queue[index]


@helper
def _push(
    sender: Indices,
    opposite: Indices,
    residual: Amounts,
    slot_of: Indices,
    source: int,
    sink: int,
    offer: int,
) -> int:
    """Send as much of `offer` as fits along the search's path from `source` to `sink`."""
    amount, node = offer, source
    while node != sink:
        amount = min(amount, residual[slot_of[node]])
        node = sender[opposite[slot_of[node]]]
    node = source
    while node != sink:
        residual[slot_of[node]] -= amount
        residual[opposite[slot_of[node]]] += amount
        node = sender[opposite[slot_of[node]]]
    return amount
