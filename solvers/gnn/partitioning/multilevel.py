"""Calls METIS, KaHIP and Mt-KaHyPar. A long call gets a process of its own.

Ctrl-C, the time limit and the progress bar then work meanwhile. The process reads the arrays from
its standard input, and writes the parts to its standard output.
"""

import io
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tightcut.instances.errors import TightcutError
from tightcut.instances.gnn.graph import integers
from tightcut.instances.gnn.problem import Problem
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.weighted import Arrays
from tightcut.solvers.kernel import Indices

# A library may be built on 32-bit integers, and multiplies sums of weights by small factors.
_MAX_SUM = 1 << 29
# With less room METIS can hardly move a vertex. It cuts less if it is balanced afterwards.
_LEAST_SLACK = Fraction(3, 100)
# The edges from which a call may take over a second.
_EDGES_FOR_A_PROCESS = {"metis": 500_000, "kahip": 5_000, "mtkahypar": 20_000}
# KaHIP's settings from the best to the fastest are strong, eco and fast.
_MOST_EDGES_FOR_STRONG_KAHIP = 5_000
_MOST_EDGES_FOR_ECO_KAHIP = 1_000_000
# METIS takes some seconds for each million edges, so `thinned` leaves it about so many.
_THINNED_EDGES, _EDGE_SECONDS = 2_500_000, 2e-6
_LONGEST_WAIT = 2_000_000  # In seconds. The system call takes no more.

_standard_output = threading.Lock()


class Rows(NamedTuple):
    """A graph in compressed rows, with a load for each vertex and a cost for each neighbour."""

    offsets: Indices
    neighbours: Indices
    loads: Indices
    costs: Indices


def is_quick(library: str, edges: int) -> bool:
    return edges <= _EDGES_FOR_A_PROCESS[library]


def least_seconds(edges: int) -> float:
    """With less time than this, no library is worth starting on a large graph."""
    return 0 if is_quick("metis", edges) else _EDGE_SECONDS * min(edges, 2 * _THINNED_EDGES)


def multilevel_partition(
    library: str, graph: Arrays, problem: Problem, seed: int, clock: Clock
) -> Indices | None:
    """`library` is "metis", "kahip" or "mtkahypar". None of them promises balance.

    A long call is ended when the time runs out, and then gives None.
    """
    parts, imbalance = problem.part_count, problem.imbalance
    slack = int(1000 * min(max(imbalance, _LEAST_SLACK), Fraction(parts)))  # In thousandths.
    offsets, neighbours, costs, loads, _ = graph
    rows = Rows(offsets, integers(neighbours), _rescaled(loads), _rescaled(costs))
    if is_quick(library, len(rows.neighbours) // 2):
        return _call(library, rows, parts, slack, seed)
    words = [sys.executable, "-m", __name__, library, *map(str, (parts, slack, seed))]
    arrays = io.BytesIO()
    for array in rows:
        np.save(arrays, array)
    seconds = min(clock.seconds_left, _LONGEST_WAIT) if clock.is_limited else None
    try:
        done = subprocess.run(words, input=arrays.getbuffer(), capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return None
    if done.returncode == -signal.SIGINT:
        raise KeyboardInterrupt
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise TightcutError(f"{library} has failed: {cause or 'is there too little memory?'}")
    return np.frombuffer(done.stdout, dtype=np.int64).copy()


def thinned(graph: Arrays) -> Arrays:
    """The graph, or if it is large, the edges that count most for their lighter end."""
    if len(graph.neighbours) <= 4 * _THINNED_EDGES:
        return graph
    degrees, totals = np.diff(graph.offsets), np.append(0, np.cumsum(graph.costs))
    strengths = np.diff(totals[graph.offsets]).astype(np.float32)
    # Both ends of an edge must agree on it, so ties are broken by a sum over the two.
    noise = np.random.default_rng(0).random(len(degrees), dtype=np.float32)
    scores = graph.costs.astype(np.float32)
    scores /= np.minimum(np.repeat(strengths, degrees), strengths[graph.neighbours])
    scores *= 1 + (np.repeat(noise, degrees) + noise[graph.neighbours]) % 1
    kept = scores > np.partition(scores, -2 * _THINNED_EDGES)[-2 * _THINNED_EDGES]
    offsets = np.append(0, np.cumsum(kept))[graph.offsets]
    return Arrays(offsets, graph.neighbours[kept], graph.costs[kept], graph.loads, graph.limit)


def _rescaled(weights: Indices) -> Indices:
    """Positive weights in nearly the same proportion, whose sum the libraries can hold."""
    total = int(weights.sum())
    if weights.all() and total <= _MAX_SUM:
        return weights
    return np.maximum(integers(np.rint(weights * min(_MAX_SUM / max(total, 1), 1000))), 1)


def _call(library: str, rows: Rows, parts: int, slack: int, seed: int) -> Indices:
    with _without_c_output():
        found = {"metis": _metis, "kahip": _kahip, "mtkahypar": _mtkahypar}[library](
            rows, parts, slack, seed
        )
    return np.array(found, dtype=np.int64)


def _metis(rows: Rows, parts: int, slack: int, seed: int) -> object:
    """METIS's k-way partition for the least cut."""
    import pymetis

    _, found = pymetis.part_graph(
        parts,
        pymetis.CSRAdjacency(rows.offsets, rows.neighbours),
        vweights=rows.loads,
        eweights=rows.costs,
        recursive=False,
        options=pymetis.Options(seed=seed, ufactor=slack),
    )
    return found


def _kahip(rows: Rows, parts: int, slack: int, seed: int) -> object:
    """KaHIP's KaFFPa, in the strongest setting for social graphs that the size allows."""
    import kahip

    edges, mode = len(rows.neighbours) // 2, kahip.FASTSOCIAL
    if edges <= _MOST_EDGES_FOR_ECO_KAHIP:
        mode = kahip.STRONGSOCIAL if edges <= _MOST_EDGES_FOR_STRONG_KAHIP else kahip.ECOSOCIAL
    lists = (array.tolist() for array in (rows.loads, rows.offsets, rows.costs, rows.neighbours))
    _, found = kahip.kaffpa(*lists, parts, slack / 1000, True, seed, mode)
    return found


def _mtkahypar(rows: Rows, parts: int, slack: int, seed: int) -> object:
    """The least connectivity of the hypergraph with a net for each vertex and its neighbours.

    A row goes once to every other part that its net touches. A net weighs as its heaviest edge.
    """
    import mtkahypar

    if parts == 1 or not len(rows.neighbours):  # It refuses both.
        return np.arange(len(rows.loads)) % parts
    library = mtkahypar.initialize(1, False)  # One thread, so that a seed gives one result.
    mtkahypar.set_seed(seed)
    context = library.context_from_preset(mtkahypar.PresetType.DEFAULT)
    context.set_partitioning_parameters(parts, slack / 1000, mtkahypar.Objective.KM1)
    context.logging = False
    linked = np.flatnonzero(np.diff(rows.offsets))
    neighbours = np.split(rows.neighbours, rows.offsets[linked[1:]])
    nets = [[v, *own.tolist()] for v, own in zip(linked.tolist(), neighbours, strict=True)]
    weights = rows.loads.tolist(), np.maximum.reduceat(rows.costs, rows.offsets[linked]).tolist()
    hypergraph = library.create_hypergraph(context, len(rows.loads), len(nets), nets, *weights)
    return hypergraph.partition(context).get_partition()


@contextmanager
def _without_c_output() -> Iterator[None]:
    """METIS prints complaints about tiny graphs to standard output, where JSON may be due."""
    import ctypes

    def flush() -> None:
        with suppress(OSError, TypeError, AttributeError):
            sys.stdout.flush()
            ctypes.CDLL(None).fflush(None)

    with _standard_output, Path(os.devnull).open("wb") as nowhere:
        flush()
        saved = os.dup(1)
        try:
            os.dup2(nowhere.fileno(), 1)
            yield
        finally:
            flush()
            os.dup2(saved, 1)
            os.close(saved)


def _serve(library: str, *numbers: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's own handler would wait for the call.
    with io.BytesIO(sys.stdin.buffer.read()) as arrays:
        rows = Rows(*(np.load(arrays) for _ in Rows._fields))
    sys.stdout.buffer.write(_call(library, rows, *map(int, numbers)).tobytes())


if __name__ == "__main__":
    _serve(*sys.argv[1:])
