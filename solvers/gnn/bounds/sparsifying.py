"""Turns fractional flows, which use nearly every edge, into whole ones that use few.

A flow is rebuilt backwards, from the far vertices to the root. Each vertex needs what it keeps and
what it passes on, and takes that from its neighbours in the proportions of the fractional flow.
The shares that are small for their edges are pooled on one of them: the one that the flows so far
have favoured least (error diffusion). So each flow is nearly a tree, and together they load the
edges as the fractional flows do.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.gnn.graph import Adjacency
from tightcut.solvers.kernel import Floats, Indices, kernel


class Ledger(NamedTuple):
    """For each edge: the room left, the greatest share that is pooled, and what it is owed."""

    room: Indices
    small: Floats
    owed: Floats


def sparse_flow(
    rows: Adjacency, ledger: Ledger, flow: Floats, distances: Floats, keeps: Floats
) -> Indices:
    """A whole amount from tail to head for each edge, which leaves about `keeps` at each vertex.

    `flow` must run towards greater `distances`, or nearly all of it. The ledger is charged.
    """
    amounts, needs = np.zeros(len(flow), dtype=np.int64), np.rint(keeps).astype(np.int64)
    order, inflows = np.argsort(-distances, kind="stable"), np.zeros(len(distances))
    _route_back(rows, ledger, flow, order, needs, inflows, np.zeros(len(order), np.bool_), amounts)
    return amounts


@kernel(compile_seconds=0.8, steps=lambda flow: 500 * len(flow), indexes_only=True)
def _route_back(
    rows: Adjacency,
    ledger: Ledger,
    flow: Floats,
    order: Indices,
    needs: Indices,
    inflows: Floats,
    is_done: NDArray[np.bool_],
    amounts: Indices,
) -> None:
    offsets, neighbours, edges = rows
    room, small, owed = ledger
    for v in order:
        is_done[v], need, count, total = True, needs[v], 0, 0.0
        first = offsets[v]
        for slot in range(first, offsets[v + 1] if need > 0 else first):
            u, count = neighbours[slot], count + 1
            inflow = flow[edges[slot]] if u < v else -flow[edges[slot]]
            inflows[slot - first] = 0.0 if is_done[u] or inflow < 0 else inflow
            total += inflows[slot - first]
        if total == 0:
            continue
        pooled = need
        for i in range(count):
            edge, share = edges[first + i], need * inflows[i] / total
            taken = min(int(share), room[edge], pooled) if share > small[edge] else 0
            owed[edge] += share - taken
            if taken:
                room[edge], pooled = room[edge] - taken, pooled - taken
                amounts[edge] += taken if neighbours[first + i] < v else -taken
                needs[neighbours[first + i]] += taken
        while pooled:
            chosen, most = -1, -np.inf
            for i in range(count):
                edge = edges[first + i]
                if inflows[i] > 0 and room[edge] > 0 and owed[edge] > most:
                    chosen, most = first + i, owed[edge]
            if chosen < 0:
                break
            edge = edges[chosen]
            taken = min(pooled, room[edge], int(small[edge]) + 1)
            room[edge], pooled, owed[edge] = room[edge] - taken, pooled - taken, owed[edge] - taken
            amounts[edge] += taken if neighbours[chosen] < v else -taken
            needs[neighbours[chosen]] += taken
