"""The arrays that ruin and recreate works on: the network, its prices, the trees, and scratch."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.solvers.collective.graphs.hop_distance import FAR, Hops
from tightcut.solvers.kernel import Flags, Floats, Indices, helper

Arcs = NDArray[np.int32]
Records = NDArray[Any]

NONE = -1
CARRIED = FAR + 1  # The label of what hangs below a terminal that is being moved.
NOISE_COUNT = 1 << 12

_NOISE_RANGE = 0.01, 0.03  # Each arc costs a little, so that among free routes a short one wins.
_LEAST_STATES = 1 << 14  # A search that fills its states goes on with those that it has.


class Network(NamedTuple):
    """The arcs into node v are arcs_in[first_in[v] : first_in[v + 1]].

    Where hops may join only peers, those lists leave out the arcs from terminals. The arcs that
    may start a hop to v are then peer_arcs[first_peer_arc[v] : first_peer_arc[v + 1]].
    """

    tail: Indices
    head: Indices
    first_in: Indices
    arcs_in: Indices
    terminals: Indices
    is_terminal: Flags
    first_peer_arc: Indices
    peer_arcs: Indices


class Lagrangian(NamedTuple):
    """Arc e charges max(0, price[e] + penalty * (load[e] - capacity[e])) for a further unit.

    The sum of the charges is the augmented Lagrangian of the capacity constraints.
    """

    load: Indices
    capacity: Indices
    price: Floats
    penalty: float


class Trees(NamedTuple):
    """Tree t carries weight[t] from root[t], which is least_hops[row[t]][v] hops from node v.

    routes[t][v] holds the number of arcs on the route into v, then those arcs from v backwards.
    """

    root: Indices
    weight: Indices
    row: Indices
    least_hops: Hops
    routes: Arcs


class Tree(NamedTuple):
    """One of the `Trees`, and the height that it must keep within."""

    root: int
    weight: int
    height: int
    least_hops: Hops
    routes: Arcs


def _record(whole: str, real: str = "") -> np.dtype[np.void]:
    return np.dtype([(n, np.int64) for n in whole.split()] + [(n, float) for n in real.split()])


# Scratch is kept in a few arrays of records, since each array slows down the compiling of a call.
_RUN = _record(
    "random"  # The state of the generator.
    " moves searches scans"  # Counts, which also serve as stamps in `_NODE`.
    " steps pause"  # The arcs looked at so far, and after how many a lowering pauses.
    " touched"  # How many nodes this move has changed.
    " deadline states fan_out",  # Of this search: the greatest label allowed, and its size.
    real="hop_cost best",  # What a hop costs in this move, and this search's cheapest chain.
)
_NODE = _record(
    "label first_child next_sibling"
    " touched_in old_label"  # The last move that changed it, and its label before that.
    " searched_in fewest_hops"  # The last search that reached it, and in how few hops.
    " seen_in",  # For a switch: the last scan that reached it, and at what cost.
    real="cost",
)
# Two lists of nodes: a subtree, with how far each is below its top, and what a move has changed.
_LISTED = _record("node below touched")
# A search has come to `terminal`, `hops` from where it began, by way of the state `before`.
_STATE = _record("terminal hops before")
_HEAP_ENTRY = _record("value", real="key")


class Scratch(NamedTuple):
    """`run` has one record. `heaps` are one for chains of hops, and one within a hop."""

    run: Records
    noise: Floats
    nodes: Records
    listed: Records
    states: Records
    heaps: Records
    old_routes: Arcs
    switch_routes: Arcs
    state_routes: Arcs


def scratch_for(size: int, arcs: int, route_width: int) -> Scratch:
    states, run = _LEAST_STATES + 16 * size, np.zeros(1, _RUN)
    run["random"] = 1
    return Scratch(
        run=run,
        noise=np.random.default_rng(0).uniform(*_NOISE_RANGE, NOISE_COUNT),
        nodes=np.zeros(size, _NODE),
        listed=np.zeros(size, _LISTED),
        states=np.zeros(states, _STATE),
        heaps=np.zeros((2, max(states, arcs) + 2), _HEAP_ENTRY),
        old_routes=np.zeros((size, route_width), np.int32),
        switch_routes=np.zeros((size, route_width), np.int32),
        state_routes=np.zeros((states, route_width), np.int32),
    )


@helper
def draw(run: Any) -> float:
    """A fraction from Lehmer's generator, so that a search repeats exactly."""
    run.random = run.random * 48271 % 2147483647
    fraction: float = run.random / 2147483647
    return fraction
