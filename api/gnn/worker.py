"""What the process of each part does in `train`. `runtimes.processes` calls `work`."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed

from tightcut.instances.gnn.graph import Graph
from tightcut.instances.gnn.problem import Sampling
from tightcut.runtimes.gnn.models import Network
from tightcut.runtimes.gnn.shuffle import (
    FeatureStore,
    exchange_vertices,
    group_device,
    sum_gradients,
)
from tightcut.runtimes.processes import Arrays
from tightcut.schedules.gnn.plan import Plan
from tightcut.solvers.gnn.sampling.sampler import Batch, Sampler, Stream
from tightcut.solvers.gnn.sampling.splitting import Splitter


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
        cached = arrays["cached"]
        caches = [cached[parts[cached] == part] for part in range(distributed.get_world_size())]
        self._splitter = Splitter(self._sampler, parts, caches)
        own_rows = np.cumsum(parts == self._part) - 1
        self._store = FeatureStore(arrays["features"], caches[self._part], own_rows)
        self._labels = torch.as_tensor(arrays["labels"], device=group_device())

    def difference_against_one_device(self, model: str) -> float:
        """The greatest relative difference in outputs and gradients on the first mini-batch.

        Both are computed in double precision, so that rounding cannot hide a fault.
        """
        network, difference = self._network(model).double(), 0.0
        (batch,) = islice(self._sampler.batches(Stream.FRESH), 1)
        plan = self._plan(batch)
        outputs = network(self._store.load(plan).double(), plan.layers, batch.keys)
        self._loss(outputs, plan.targets, batch).backward()
        sum_gradients(network.parameters())
        gradients = _flat(parameter.grad for parameter in network.parameters())
        sample = self._sampler.sample(batch)
        all_outputs = _gathered(outputs.detach(), plan.targets, batch.targets)
        features = _gathered(self._store.load(plan), plan.inputs, sample[0].mixed)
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
        for epoch in range(request["epochs"]):
            total = 0.0
            for batch in self._sampler.epoch(Stream.FRESH, epoch):
                plan = self._plan(batch)
                optimiser.zero_grad()
                outputs = network(self._store.load(plan), plan.layers, batch.keys)
                loss = self._loss(outputs, plan.targets, batch)
                loss.backward()
                sum_gradients(network.parameters())
                optimiser.step()
                total += loss.item() * len(batch.targets)
            losses.append(_summed(total) / len(self._sampler.train))
            if not (accuracy := self._accuracy(network, "validation")) < best:  # Or there is none.
                best, kept = accuracy, {k: v.clone() for k, v in network.state_dict().items()}
        network.load_state_dict(kept)
        return {
            "losses": np.array(losses),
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

    def _plan(self, batch: Batch) -> Plan:
        return self._splitter.plans(batch, [self._part], exchange_vertices)[0]

    def _loss(self, outputs: Tensor, targets: NDArray[np.int64], batch: Batch) -> Tensor:
        """This part's share of the mean over the whole mini-batch."""
        total = torch.nn.functional.cross_entropy(outputs, self._labels[targets], reduction="sum")
        return total / len(batch.targets)

    def _accuracy(self, network: Network, split: str) -> float:
        vertices, right = self._arrays[split], 0
        for batch in self._sampler.epoch(Stream.EVALUATION, 0, vertices):
            plan = self._plan(batch)
            with torch.no_grad():
                guesses = network(self._store.load(plan), plan.layers).argmax(1)
            right += int((guesses == self._labels[plan.targets]).sum())
        return _summed(right) / len(vertices) if len(vertices) else np.nan


def _flat(tensors: Any) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _summed(number: float) -> float:
    total = torch.tensor(number, dtype=torch.float64, device=group_device())
    distributed.all_reduce(total)
    return float(total)


def _gathered(rows: Tensor, vertices: NDArray[np.int64], wanted: NDArray[np.int64]) -> Tensor:
    """The rows of all parts, in the order of `wanted`."""
    order = np.argsort(wanted)
    everything = rows.new_zeros((len(wanted), rows.shape[1]))
    everything[order[np.searchsorted(wanted, vertices, sorter=order)]] = rows
    distributed.all_reduce(everything)
    return everything
