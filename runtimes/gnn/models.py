"""GraphSAGE and GAT in PyTorch. Each layer goes from a mixed frontier to a local one."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from tightcut.runtimes.gnn.shuffle import shuffle
from tightcut.schedules.gnn.plan import Block, IndexArray, ShuffleIndex

_HEADS = 4  # Of GAT's attention.


class Network(nn.Module):  # type: ignore[misc]
    """`widths` go from the features to the classes. `model` is "sage" or "gat"."""

    def __init__(self, model: str, widths: Sequence[int], dropout: float) -> None:
        super().__init__()
        layer = SageLayer if model == "sage" else GatLayer
        self.layers = nn.ModuleList(layer(*pair) for pair in pairwise(widths))
        self.dropout = dropout

    def forward(
        self,
        rows: Tensor,
        layers: Sequence[tuple[ShuffleIndex | None, Block]],
        dropout_keys: Sequence[np.uint64] | None = None,
    ) -> Tensor:
        """Without shuffle indices this is one device's pass. Without keys there is no dropout."""
        for depth, (index, block) in enumerate(layers):
            rows = self.layers[depth](rows if index is None else shuffle(rows, index), block)
            if depth < len(layers) - 1:
                rows = nn.functional.elu(rows)
                if dropout_keys is not None and self.dropout:
                    kept = _uniform(block.local, rows.shape[1], dropout_keys[depth]) >= self.dropout
                    rows = rows * torch.as_tensor(kept, device=rows.device) / (1 - self.dropout)
        return rows


class SageLayer(nn.Module):  # type: ignore[misc]
    """A map of the vertex's own row, plus a map of the mean of its drawn neighbours' rows."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.own, self.neighbours = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs, False)

    def forward(self, rows: Tensor, block: Block) -> Tensor:
        sources, targets = _edges(block, rows, loops=False)
        own = self.own(rows[: len(block.local)])
        sums = torch.zeros_like(own).index_add(0, targets, self.neighbours(rows)[sources])
        drawn = torch.as_tensor(np.maximum(np.diff(block.offsets), 1), device=rows.device)
        return own + sums / drawn[:, None]


class GatLayer(nn.Module):  # type: ignore[misc]
    """Attention over a vertex and its drawn neighbours, with the heads averaged.

    All of a vertex's edges are with its owner, so the softmax needs no further exchange.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.map = nn.Linear(inputs, _HEADS * outputs, False)
        self.attention = nn.Parameter(torch.randn(2, _HEADS, outputs) / outputs**0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, rows: Tensor, block: Block) -> Tensor:
        sources, targets = _edges(block, rows, loops=True)
        mapped = self.map(rows).unflatten(1, (_HEADS, -1))
        as_source, as_target = (mapped * self.attention[:, None]).sum(-1)
        scores = nn.functional.leaky_relu(as_source[sources] + as_target[targets], 0.2)
        zeros = scores.new_zeros((len(block.local), _HEADS))
        spread = targets[:, None].expand_as(scores)
        highest = zeros.scatter_reduce(0, spread, scores.detach(), "amax", include_self=False)
        shares = (scores - highest[targets]).exp()
        shares = shares / zeros.index_add(0, targets, shares)[targets]
        messages = (mapped[sources] * shares[..., None]).mean(1)
        return self.bias.expand(len(block.local), -1).index_add(0, targets, messages)


def _edges(block: Block, like: Tensor, *, loops: bool) -> tuple[Tensor, Tensor]:
    local = np.arange(len(block.local))
    ends = np.stack([block.sources, np.repeat(local, np.diff(block.offsets))])
    ends = np.concatenate([ends, [local, local]], axis=1) if loops else ends
    sources, targets = torch.as_tensor(ends, device=like.device)
    return sources, targets


def _uniform(vertices: IndexArray, width: int, key: np.uint64) -> IndexArray:
    """Random numbers that depend on the vertex and not on its owner, by SplitMix64."""
    cells = (vertices[:, None] * width + np.arange(width)).astype(np.uint64)
    state = ~key + cells * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return (state >> np.uint64(11)) * 2.0**-53
