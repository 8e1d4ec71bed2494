"""The multilevel partitioners. Neither promises balance, which `balancing` enforces afterwards."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tightcut.instances.errors import InputError
from tightcut.instances.gnn.graph import integers
from tightcut.instances.gnn.problem import Problem
from tightcut.solvers.gnn.weighted import WeightedGraph
from tightcut.solvers.kernel import Indices

# Either library may be built on 32-bit integers, and multiplies sums of weights by small factors.
_MAX_SUM = 1 << 29
# With less room METIS can hardly move a vertex. It cuts less if it is balanced afterwards.
_LEAST_SLACK = Fraction(3, 100)
_MOST_EDGES_FOR_STRONG_KAHIP = 5_000
_MOST_EDGES_FOR_ECO_KAHIP = 1_000_000

_standard_output = threading.Lock()


def metis(weighted: WeightedGraph, seed: int) -> Indices:
    """METIS's k-way partition for the least cut."""
    import pymetis

    rows, problem = weighted.graph.adjacency, weighted.problem
    tolerance = int(1000 * _slack(problem))
    with _without_c_output():
        _, parts = pymetis.part_graph(
            problem.part_count,
            pymetis.CSRAdjacency(rows.offsets, integers(rows.neighbours)),
            vweights=_fitted(weighted.loads),
            eweights=_fitted(weighted.slot_costs),
            recursive=False,
            options=pymetis.Options(seed=seed, ufactor=tolerance),
        )
    return np.array(parts, dtype=np.int64)


def require_kahip() -> None:
    if find_spec("kahip") is None:
        raise InputError('this needs KaHIP; in the clone, run: pip install ".[kahip]"')


def kahip(weighted: WeightedGraph, seed: int) -> Indices:
    """KaHIP's KaFFPa, in the strongest setting for social graphs that the size allows."""
    import kahip as library

    rows, problem = weighted.graph.adjacency, weighted.problem
    mode = library.FASTSOCIAL
    if len(problem.tails) <= _MOST_EDGES_FOR_ECO_KAHIP:
        is_small = len(problem.tails) <= _MOST_EDGES_FOR_STRONG_KAHIP
        mode = library.STRONGSOCIAL if is_small else library.ECOSOCIAL
    loads, costs = _fitted(weighted.loads), _fitted(weighted.slot_costs)
    lists = (array.tolist() for array in (loads, rows.offsets, costs, rows.neighbours))
    imbalance = float(_slack(problem))
    with _without_c_output():
        _, parts = library.kaffpa(*lists, problem.part_count, imbalance, True, seed, mode)
    return np.array(parts, dtype=np.int64)


def _slack(problem: Problem) -> Fraction:
    return min(max(problem.imbalance, _LEAST_SLACK), Fraction(problem.part_count))


def _fitted(weights: Indices) -> Indices:
    """Positive weights in nearly the same proportion, whose sum the libraries can hold."""
    total = int(weights.sum())
    if weights.all() and total <= _MAX_SUM:
        return weights
    return np.maximum(integers(np.rint(weights * min(_MAX_SUM / max(total, 1), 1000))), 1)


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
