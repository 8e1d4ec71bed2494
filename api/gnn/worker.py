"""What the process of each part does in `train`. `runtimes.processes` calls `work`."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed

from tightcut.gnn.feeding import DataParallelFeed, SplitFeed
from tightcut.instances.gnn.graph import Graph
from tightcut.instances.gnn.problem import Sampling
from tightcut.runtimes.gnn.meter import meter
from tightcut.runtimes.gnn.models import Network
from tightcut.runtimes.gnn.shuffle import group_device, sum_gradients
from tightcut.runtimes.processes import Arrays
from tightcut.solvers.gnn.sampling.sampler import Batch, Sampler, Stream


def work(request: Mapping[str, Any], arrays: Arrays) -> dict[str, NDArray[Any]]:
    """Every rank returns the same figures. `api.gnn.training` writes the request."""
    trainer, results = _Trainer(request, arrays), {}
    for model in request["models"]:
        results[f"{model}_difference"] = np.array(trainer.difference_against_one_device(model))
        if request["epochs"]:
            results |= trainer.train(model)
    return results


class _Trainer:
    def __init__(self, request: Mapping[str, Any], arrays: Arrays) -> None:
        self._request, self._arrays, self._part = request, arrays, distributed.get_rank()
        parts = arrays["parts"]
        graph = Graph(range(len(parts)), arrays["tails"], arrays["heads"], arrays.get("directions"))
        sampling = Sampling(request["fanouts"], request["batch_size"], arrays["train"].tolist())
        self._sampler = Sampler(graph, sampling, request["seed"])
        self._feed: SplitFeed | DataParallelFeed
        if (mode := request["mode"]) == "split":
            self._feed = SplitFeed(self._sampler, arrays)
        else:
            self._feed = DataParallelFeed(self._sampler, arrays, is_dealt=mode != "data-parallel")
        self._labels = torch.as_tensor(arrays["labels"], device=group_device())

    def difference_against_one_device(self, model: str) -> float:
        """The greatest relative difference in outputs and gradients on the first mini-batch.

        Both are computed in double precision, so that rounding cannot hide a fault.
        """
        network, difference = self._network(model).double(), 0.0
        (batch,) = islice(self._sampler.batches(Stream.FRESH), 1)
        share = self._feed(batch)
        outputs = network(share.rows.double(), share.layers, batch.keys)
        self._loss(outputs, share.targets, batch).backward()
        sum_gradients(network.parameters())
        gradients = _flat(parameter.grad for parameter in network.parameters())
        sample = self._sampler.sample(batch)
        all_outputs = _gathered(outputs.detach(), share.targets, batch.targets)
        features = _gathered(share.rows, share.inputs, sample[0].mixed)
        if self._part == 0:
            network.zero_grad()
            alone = network(features.double(), [(None, block) for block in sample], batch.keys)
            self._loss(alone, batch.targets, batch).backward()
            own_gradients = _flat(parameter.grad for parameter in network.parameters())
            pairs = ((all_outputs, alone.detach()), (gradients, own_gradients))
            relative = _flat((a - b).abs() / (b.abs().max() + 1e-300) for a, b in pairs)
            difference = float(relative.max())
        return _summed(difference)

    def train(self, model: str) -> dict[str, NDArray[Any]]:
        """Adam on the cross-entropy. The weights of the best validated epoch are kept."""
        request, network = self._request, self._network(model)
        optimiser = torch.optim.Adam(
            network.parameters(), request["learning_rate"], weight_decay=request["weight_decay"]
        )
        losses, best, kept = [], -np.inf, {}
        wait = torch.cuda.synchronize if group_device().type == "cuda" else torch.cpu.synchronize
        meter.reset()
        for epoch in range(request["epochs"]):
            total = 0.0
            for batch in self._sampler.epoch(Stream.FRESH, epoch):
                with meter.running(wait):
                    share = self._feed(batch)
                    optimiser.zero_grad()
                    outputs = network(share.rows, share.layers, batch.keys)
                    loss = self._loss(outputs, share.targets, batch)
                    loss.backward()
                    sum_gradients(network.parameters())
                    optimiser.step()
                    meter.count(edges=sum(len(block.sources) for _, block in share.layers))
                total += loss.item() * len(batch.targets)
            losses.append(_summed(total) / len(self._sampler.train))
            if not (accuracy := self._accuracy(network, "validation")) < best:  # Or there is none.
                best, kept = accuracy, {k: v.clone() for k, v in network.state_dict().items()}
        network.load_state_dict(kept)
        return {
            "losses": np.array(losses),
            "seconds": np.array([_summed(own) for own in meter.seconds.values()]),
            "bytes_sent": np.array([_summed(own) for own in meter.bytes_sent.values()]),
            **{
                k: np.array(_summed(meter.counts[k])) for k in ("rows_loaded", "host_rows", "edges")
            },
            "accuracies": np.array([best, self._accuracy(network, "test")]),
            **{f"weights.{name}": value.cpu().numpy() for name, value in kept.items()},
        }

    def _network(self, model: str) -> Network:
        request = self._request
        hidden = [request["hidden"]] * (len(request["fanouts"]) - 1)
        widths = [self._arrays["features"].shape[1], *hidden, int(self._labels.max()) + 1]
        torch.manual_seed(request["seed"])  # So that all parts start from the same weights.
        network: Network = Network(model, widths, request["dropout"]).to(group_device())
        return network

    def _loss(self, outputs: Tensor, targets: NDArray[np.int64], batch: Batch) -> Tensor:
        """This part's share of the mean over the whole mini-batch."""
        total = torch.nn.functional.cross_entropy(outputs, self._labels[targets], reduction="sum")
        return total / len(batch.targets)

    def _accuracy(self, network: Network, split: str) -> float:
        vertices, right = self._arrays[split], 0
        for batch in self._sampler.epoch(Stream.EVALUATION, 0, vertices):
            share = self._feed(batch)
            with torch.no_grad():
                guesses = network(share.rows, share.layers).argmax(1)
            right += int((guesses == self._labels[share.targets]).sum())
        return _summed(right) / len(vertices) if len(vertices) else np.nan


def _flat(tensors: Any) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _summed(number: float) -> float:
    total = torch.tensor(number, dtype=torch.float64, device=group_device())
    distributed.all_reduce(total)
    return float(total)


def _gathered(rows: Tensor, vertices: NDArray[np.int64], wanted: NDArray[np.int64]) -> Tensor:
    """The rows of all parts, in the order of `wanted`. Several may hold one row."""
    order = np.argsort(wanted)
    everything = rows.new_full((len(wanted), rows.shape[1]), -torch.inf)
    everything[order[np.searchsorted(wanted, vertices, sorter=order)]] = rows
    distributed.all_reduce(everything, distributed.ReduceOp.MAX)
    return everything
