"""What one mini-batch costs under each way of sharing it between GPUs.

Rows, edges and bytes are counted on real samples. The time is modelled: the stages follow one
another, each takes as long as its slowest GPU, and nothing overlaps. Sampling and the allreduce
of the weights' gradients are left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tightcut.schedules.gnn.plan import NOT_CACHED, Block, Plan
from tightcut.solvers.gnn.sampling.splitting import traffic
from tightcut.solvers.kernel import Indices

_BYTES = 4
_PASSES = 3  # The backward pass costs twice the forward one.


@dataclass(frozen=True)
class Machine:
    """Widths in 32-bit numbers; rates in GB/s for each GPU; the latency of an exchange in us."""

    feature_width: float = 128
    hidden: float = 256
    host_rate: float = 12
    link_rate: float = 50
    memory_rate: float = 800
    tflops: float = 10
    latency: float = 20

    @property
    def loading_seconds(self) -> float:
        """For a row from the host."""
        return self.feature_width * _BYTES / (self.host_rate * 1e9)

    def width(self, depth: int) -> float:
        return self.hidden if depth else self.feature_width

    def shuffled_bytes(self, depth: int) -> float:
        """For a row that goes into this layer, and its gradient. Features need none."""
        return self.width(depth) * _BYTES * (2 if depth else 1)

    def edge_seconds(self, depth: int) -> float:
        """In GraphSAGE an edge reads a row from memory."""
        return _PASSES * self.width(depth) * _BYTES / (self.memory_rate * 1e9)

    def vertex_seconds(self, depth: int) -> float:
        """In GraphSAGE a vertex takes two matrix products."""
        return _PASSES * 4 * self.width(depth) * self.hidden / (self.tflops * 1e12)


class Cost(NamedTuple):
    """Sums over the GPUs, but for `imbalance`: the most edges on one GPU over the mean."""

    rows_loaded: float
    host_rows: float
    edges: float
    bytes_shuffled: float
    imbalance: float
    seconds: float


def split_parallel(machine: Machine, plans: Sequence[Plan]) -> Cost:
    blocks = [[block for _, block in plan.layers] for plan in plans]
    from_host = [int(np.sum(plan.cache_slots == NOT_CACHED)) for plan in plans]
    seconds, sent = _loading(machine, from_host) + _computing(machine, blocks), 0.0
    for depth, rows in enumerate(traffic(plans)):
        passes = 2 if depth else 1  # Features need no gradient.
        matrix = rows * machine.width(depth) * _BYTES
        seconds += passes * _exchanging(machine, [matrix.sum(axis=0), matrix.sum(axis=1)])
        sent += passes * matrix.sum()
    return _cost(blocks, sum(len(plan.inputs) for plan in plans), sum(from_host), sent, seconds)


def data_parallel(
    machine: Machine, samples: Sequence[Sequence[Block]], ranking: Indices, cache_rows: int
) -> Cost:
    """Each GPU samples its own targets, and all cache the same rows.

    `ranking` has each vertex's place in the order of use, with 0 for the most used.
    """
    from_host = [int(np.sum(ranking[sample[0].mixed] >= cache_rows)) for sample in samples]
    seconds = _loading(machine, from_host) + _computing(machine, samples)
    return _cost(samples, _inputs(samples), sum(from_host), 0, seconds)


def distributed_cache(
    machine: Machine, samples: Sequence[Sequence[Block]], ranking: Indices, cache_rows: int
) -> Cost:
    """As `data_parallel`, with the most used rows dealt round the GPUs and fetched from peers."""
    gpus, from_host, fetched = len(samples), [], []
    for sample in samples:
        places = ranking[sample[0].mixed]
        from_host.append(int(np.sum(places >= gpus * cache_rows)))
        fetched.append(np.bincount(places[places < gpus * cache_rows] % gpus, minlength=gpus))
    matrix = np.array(fetched) * (1 - np.eye(gpus)) * machine.feature_width * _BYTES
    seconds = _loading(machine, from_host) + _computing(machine, samples)
    seconds += _exchanging(machine, [matrix.sum(axis=0), matrix.sum(axis=1)])
    return _cost(samples, _inputs(samples), sum(from_host), matrix.sum(), seconds)


def push_pull(
    machine: Machine, samples: Sequence[Sequence[Block]], ranking: Indices, cache_rows: int
) -> Cost:
    """Each GPU holds a slice of every row, and runs that slice of the first layer for all.

    It pushes the partial results to the GPU whose targets they serve, and later pulls gradients.
    """
    gpus = len(samples)
    from_host = sum(
        int(np.sum(ranking[sample[0].mixed] >= gpus * cache_rows)) for sample in samples
    )
    results = np.array([len(sample[0].local) for sample in samples]) * machine.hidden * _BYTES
    seconds = _loading(machine, [from_host / gpus]) + _computing(machine, samples, is_sliced=True)
    seconds += 2 * _exchanging(machine, [(gpus - 1) * results, results.sum() - results])
    return _cost(samples, _inputs(samples), from_host, 2 * (gpus - 1) * results.sum(), seconds)


def _inputs(samples: Sequence[Sequence[Block]]) -> int:
    return sum(len(sample[0].mixed) for sample in samples)


def _loading(machine: Machine, rows: ArrayLike) -> float:
    return float(np.max(rows)) * machine.loading_seconds


def _exchanging(machine: Machine, bytes_by_gpu: ArrayLike) -> float:
    most = float(np.max(bytes_by_gpu))
    return most and machine.latency * 1e-6 + most / (machine.link_rate * 1e9)


def _computing(
    machine: Machine, by_gpu: Sequence[Sequence[Block]], *, is_sliced: bool = False
) -> float:
    total = 0.0
    for depth, blocks in enumerate(zip(*by_gpu, strict=True)):
        per_edge, per_vertex = machine.edge_seconds(depth), machine.vertex_seconds(depth)
        seconds = [len(b.sources) * per_edge + len(b.local) * per_vertex for b in blocks]
        total += sum(seconds) / len(seconds) if is_sliced and not depth else max(seconds)
    return total


def _cost(
    by_gpu: Sequence[Sequence[Block]], loaded: float, from_host: float, sent: float, seconds: float
) -> Cost:
    edges = [sum(len(block.sources) for block in blocks) for blocks in by_gpu]
    imbalance = max(edges) * len(edges) / sum(edges) if any(edges) else 1.0
    return Cost(loaded, from_host, sum(edges), sent, imbalance, seconds)
