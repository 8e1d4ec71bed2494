"""Split-parallel training of a model of your own, with one process for each part.

tightcut gnn partition examples/papers.csv --parts 2 --fanouts 5,5 -o papers.json
torchrun --nproc-per-node 2 examples/own_gnn.py papers.json
"""

import sys

import numpy as np
import torch
from torch import distributed, nn

from tightcut import gnn


class MaxPooling(nn.Module):
    """An ordinary layer: from the rows of a mixed frontier to those of the local one."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.linear = nn.Linear(2 * inputs, outputs)

    def forward(self, rows, block):
        own = rows[: len(block.local)]
        targets = torch.arange(len(own)).repeat_interleave(torch.tensor(np.diff(block.offsets)))
        spread = targets[:, None].expand(-1, rows.shape[1])
        pooled = own.scatter_reduce(0, spread, rows[block.sources], "amax")
        return self.linear(torch.cat([own, pooled], dim=1))


def train(partition, features, labels, epochs=20):
    """Return the mean loss of each epoch."""
    torch.manual_seed(0)  # Every process starts from the same weights.
    model = nn.ModuleList([MaxPooling(features.shape[1], 16), MaxPooling(16, 4)])
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05)
    loader = gnn.SplitLoader(partition, features, cache=0.1)
    losses = torch.zeros(epochs)
    for epoch in range(epochs):
        for split in loader.epoch(epoch):
            rows = split.features
            for layer, (index, block) in zip(model, split.layers, strict=True):
                rows = layer(gnn.shuffle(rows.tanh(), index), block)
            loss = nn.functional.cross_entropy(rows, labels[split.targets], reduction="sum")
            optimiser.zero_grad()
            (loss / split.batch_size).backward()
            gnn.sum_gradients(model.parameters())
            optimiser.step()
            losses[epoch] += loss.item() / len(labels)
    distributed.all_reduce(losses)
    return losses


def example_data():
    table = np.loadtxt("examples/papers.features.csv", delimiter=",", skiprows=1, dtype="float32")
    return table[:, 1:], torch.arange(len(table)) // 12


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    losses = train(sys.argv[1], *example_data())
    if distributed.get_rank() == 0:
        print(f"loss {losses[0]:.3f} at first, {losses[-1]:.3f} at last")
    distributed.destroy_process_group()
