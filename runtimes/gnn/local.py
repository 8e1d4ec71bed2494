"""Runs the plans of all parts in this process, forwards and backwards, in NumPy.

The network is GraphSAGE with a sum for its aggregator, on integers modulo 2^64. So the order of
adding does not matter, and the results must equal one device's to the last bit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tightcut.schedules.gnn.plan import NOT_CACHED, Block, IndexArray, Plan, ShuffleIndex

Rows = NDArray[np.int64]


class Network(NamedTuple):
    """`weights[layer]` holds the matrices for a vertex itself and for its neighbours' sum.

    The loss is the sum over the targets of their outputs times their rows of `slopes`, which
    are therefore its gradient.
    """

    features: Rows
    weights: Rows
    slopes: Rows

    @classmethod
    def random(cls, vertices: int, layers: int, width: int, seed: int) -> "Network":
        rng = np.random.default_rng(seed)
        shapes = ((vertices, width), (layers, 2, width, width), (vertices, width))
        return cls(*(rng.integers(-9, 10, shape) for shape in shapes))


class Outcome(NamedTuple):
    """The outputs in ascending order of target, and the gradient of the weights."""

    outputs: Rows
    gradients: Rows


def run_whole(network: Network, sample: Sequence[Block]) -> Outcome:
    """The mini-batch on one device, with no plan and no shuffle."""
    rows, saved = network.features[sample[0].mixed], []
    for block, weights in zip(sample, network.weights, strict=True):
        saved.append(rows)
        rows = _forward(block, weights, rows)
    slope, gradients = network.slopes[sample[-1].local], np.zeros_like(network.weights)
    for depth in reversed(range(len(sample))):
        slope = _backward(
            sample[depth], network.weights[depth], saved[depth], slope, gradients[depth]
        )
    return Outcome(rows[np.argsort(sample[-1].local)], gradients)


def run_split(network: Network, plans: Sequence[Plan], caches: Sequence[IndexArray]) -> Outcome:
    held = [_load(network.features, plan, cache) for plan, cache in zip(plans, caches, strict=True)]
    layers = [[plan.layers[depth] for plan in plans] for depth in range(len(network.weights))]
    saved = []
    for layer, weights in zip(layers, network.weights, strict=True):
        mixed = _shuffle(held, [index for index, _ in layer])
        saved.append((mixed, [len(rows) for rows in held]))
        held = [
            _forward(block, weights, rows) for (_, block), rows in zip(layer, mixed, strict=True)
        ]
    slopes = [network.slopes[plan.targets] for plan in plans]
    gradients = np.zeros_like(network.weights)
    for depth in reversed(range(len(layers))):
        mixed, sizes = saved[depth]
        slopes = [
            _backward(block, network.weights[depth], rows, slope, gradients[depth])
            for (_, block), rows, slope in zip(layers[depth], mixed, slopes, strict=True)
        ]
        slopes = _shuffle_back(slopes, [index for index, _ in layers[depth]], sizes)
    order = np.argsort(np.concatenate([plan.targets for plan in plans]))
    return Outcome(np.concatenate(held)[order], gradients)


def all_to_all(values: Sequence[Rows], counts: Sequence[IndexArray]) -> list[Rows]:
    """Part p sends the first `counts[p][0]` of its values to part 0, and so on."""
    pieces = [np.split(v, np.cumsum(c)[:-1]) for v, c in zip(values, counts, strict=True)]
    return [np.concatenate(arriving) for arriving in zip(*pieces, strict=True)]


def _load(features: Rows, plan: Plan, cache: IndexArray) -> Rows:
    is_cached = plan.cache_slots != NOT_CACHED
    rows = np.empty((len(plan.inputs), features.shape[1]), dtype=np.int64)
    rows[is_cached] = features[cache][plan.cache_slots[is_cached]]
    rows[~is_cached] = features[plan.inputs[~is_cached]]
    return rows


def _shuffle(held: Sequence[Rows], indices: Sequence[ShuffleIndex]) -> list[Rows]:
    sent = [rows[index.send] for rows, index in zip(held, indices, strict=True)]
    arrived = all_to_all(sent, [index.send_counts for index in indices])
    return [rows[np.argsort(index.receive)] for rows, index in zip(arrived, indices, strict=True)]


def _shuffle_back(
    slopes: Sequence[Rows], indices: Sequence[ShuffleIndex], sizes: Sequence[int]
) -> list[Rows]:
    """Each gradient returns to its row's owner, where those of one row add up."""
    sent = [rows[index.receive] for rows, index in zip(slopes, indices, strict=True)]
    arrived = all_to_all(sent, [index.receive_counts for index in indices])
    sums = [np.zeros((size, slopes[0].shape[1]), dtype=np.int64) for size in sizes]
    for total, rows, index in zip(sums, arrived, indices, strict=True):
        np.add.at(total, index.send, rows)
    return sums


def _edges(block: Block) -> "csr_array[np.int64]":
    entries = (np.ones(len(block.sources), dtype=np.int64), block.sources, block.offsets)
    return csr_array(entries, shape=(len(block.local), len(block.mixed)))


def _before_relu(block: Block, weights: Rows, rows: Rows) -> Rows:
    sums: Rows = rows[: len(block.local)] @ weights[0] + (_edges(block) @ rows) @ weights[1]
    return sums


def _forward(block: Block, weights: Rows, rows: Rows) -> Rows:
    return np.maximum(_before_relu(block, weights, rows), 0)


def _backward(block: Block, weights: Rows, rows: Rows, slope: Rows, gradients: Rows) -> Rows:
    """Add to the weights' `gradients`, and return the gradient of the mixed frontier's rows."""
    slope, edges = slope * (_before_relu(block, weights, rows) > 0), _edges(block)
    gradients[0] += rows[: len(slope)].T @ slope
    gradients[1] += (edges @ rows).T @ slope
    below: Rows = edges.T @ (slope @ weights[1].T)
    below[: len(slope)] += slope @ weights[0].T
    return below
