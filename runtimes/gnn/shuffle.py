"""The exchanges of split-parallel training, over torch.distributed's default group."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from tightcut.runtimes.gnn.meter import meter
from tightcut.schedules.gnn.plan import NOT_CACHED, IndexArray, LocalIndex, ShuffleIndex


def shuffle(rows: Tensor, index: ShuffleIndex) -> Tensor:
    """From the rows of a part's own vertices to those of a layer's mixed frontier.

    Every process must call it, and must use its result in the loss, even with no rows. In the
    backward pass the gradients return to the owners and add up there.
    """
    rows = rows.index_select(0, torch.as_tensor(index.send, device=rows.device))
    if not isinstance(index, LocalIndex):
        rows = _AllToAll.apply(rows, index.send_counts.tolist(), index.receive_counts.tolist())
    places = torch.as_tensor(index.receive, device=rows.device)
    return torch.empty_like(rows).index_copy(0, places, rows)


def sum_gradients(parameters: Iterable[Tensor]) -> None:
    """Replace each gradient by its sum over the parts."""
    learnt = [parameter for parameter in parameters if parameter.requires_grad]
    own = [torch.zeros_like(p) if p.grad is None else p.grad for p in learnt]
    total = torch.cat([gradient.reshape(-1) for gradient in own])
    with meter.stage("gradients"):
        distributed.all_reduce(total)
        size = distributed.get_world_size()
        meter.send(2 * (size - 1) * total.nbytes // size)  # What a ring sends; the library chooses.
    for parameter, piece in zip(learnt, total.split([p.numel() for p in learnt]), strict=True):
        parameter.grad = piece.view(parameter.shape).to(parameter.dtype)


def exchange_vertices(vertices: IndexArray, counts: IndexArray) -> tuple[IndexArray, IndexArray]:
    """The all-to-all of cooperative sampling. `counts` has one row, for this process."""
    (sent,), ones = counts, [1] * counts.size
    arriving = exchange_rows(torch.as_tensor(sent, device=group_device()), ones, ones).tolist()
    outgoing = torch.as_tensor(vertices, device=group_device())
    return exchange_rows(outgoing, sent.tolist(), arriving).cpu().numpy(), np.array([arriving])


def group_device() -> Any:
    is_on_gpus = distributed.get_backend() == "nccl"
    return torch.device("cuda", torch.cuda.current_device()) if is_on_gpus else torch.device("cpu")


class FeatureStore:
    """A part's features: the cached rows on its device, and the others wherever they are.

    `rows` gives the row in `features` of each vertex, if that is not the vertex's own number.
    """

    def __init__(self, features: Any, cached: IndexArray, rows: IndexArray = None) -> None:
        self._features, self._rows = features, rows
        self._cache = self._fetch(cached)

    def load(self, inputs: IndexArray, cache_slots: IndexArray) -> Tensor:
        is_cached = cache_slots != NOT_CACHED
        meter.count(rows_loaded=len(inputs), host_rows=int(np.sum(~is_cached)))
        loaded = self._cache.new_empty((len(inputs), *self._cache.shape[1:]))
        loaded[np.flatnonzero(is_cached)] = self._cache[cache_slots[is_cached]]
        loaded[np.flatnonzero(~is_cached)] = self._fetch(inputs[~is_cached])
        return loaded

    def _fetch(self, vertices: IndexArray) -> Tensor:
        rows = vertices if self._rows is None else self._rows[vertices]
        return torch.as_tensor(self._features[rows]).to(group_device())


class _AllToAll(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        context.counts = received, sent
        with meter.stage("shuffle"):
            return exchange_rows(rows, sent, received)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        with meter.stage("shuffle"):
            return exchange_rows(gradient, *context.counts), None, None


def exchange_rows(rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
    """An all-to-all of so many rows to, and from, each process."""
    meter.send((len(rows) - sent[distributed.get_rank()]) * rows[:1].nbytes)
    arrived = rows.new_empty((sum(received), *rows.shape[1:]))
    distributed.all_to_all_single(arrived, rows.contiguous(), received, sent)
    return arrived
