"""The modes of training against the model's counts, and PyG's own layers on split mini-batches."""

import networkx as nx
import numpy as np
import pytest

from tightcut import InputError, gnn
from tightcut.runtimes import processes
from tightcut.runtimes.gnn import meter as metering

from harness import REPOSITORY

QUICK = {"method": "metis", "bound": "none"}
DESIGNS = {"split": "split, this", "data-parallel": "data parallel", "distributed-cache": "distr"}


def test_time_goes_to_the_innermost_stage(monkeypatch):
    meter, ticks = metering.Meter(), iter([0, 1, 3, 7, 15, 31])
    with monkeypatch.context() as patch:
        patch.setattr(metering.time, "perf_counter", lambda: next(ticks))
        with meter.running(int), meter.stage("load"), meter.stage("sample"):
            meter.send(5)
            meter.count(edges=2)
    with meter.stage("load"):
        meter.send(100)
    assert [meter.seconds[name] for name in ("compute", "load", "sample")] == [17, 10, 4]
    assert (sum(meter.bytes_sent.values()), meter.bytes_sent["sample"]) == (5, 5)
    meter.reset()
    assert not meter.counts


def in_each_mode(file):
    rng = np.random.default_rng(0)
    data = rng.standard_normal((41, 6)), rng.integers(3, size=41)
    modelled = gnn.compare(file, batches=6, cache=0.1, feature_width=6, hidden=4).rows
    losses = []
    for mode, name in DESIGNS.items():
        training = gnn.train(file, *data, mode=mode, epochs=2, hidden=4, cache=0.1)
        (row,) = (row for row in modelled if row.name.startswith(name))
        sent = training.bytes_sent["shuffle"] + training.bytes_sent["load"]
        measured = training.rows_loaded, training.host_rows, training.edges, sent
        assert (training.correct, training.batches) == (True, 6)
        assert measured == pytest.approx([6 * count for count in row[1:5]])
        assert "MB sent" in training.summary()
        losses.append(training.losses)
    return np.array(losses)


def exchanges(file):
    """The all-to-alls of a step, with targets whose neighbours are at home and with others."""
    from unittest.mock import patch

    import torch

    loader, counts = gnn.SplitLoader(file, np.eye(12, dtype=np.float32)), []
    for targets in ([0], [0, 5]):
        real = torch.distributed.all_to_all_single
        with patch.object(torch.distributed, "all_to_all_single", wraps=real) as calls:
            (split,) = loader.epoch(0, targets)
            rows = split.features
            for index, block in split.layers:
                rows = gnn.shuffle(rows, index)
                assert rows.argmax(1).tolist() == block.mixed.tolist()
                rows = rows[: len(block.local)]
        counts.append(calls.call_count)
    assert gnn.train(file, np.eye(12), np.arange(12) % 2, epochs=1, hidden=2).correct
    return np.array(counts)


def pyg_data():
    import torch
    from torch_geometric.data import Data

    torch.manual_seed(0)
    arcs = np.array(nx.gnm_random_graph(30, 120, seed=0, directed=True).edges)
    ends = torch.tensor(np.random.default_rng(0).permutation(arcs).T)
    x, edge_attr = torch.randn(32, 5).double(), torch.randn(120, 3).double()
    return Data(x, ends, edge_attr, torch.arange(32) % 3, train_mask=torch.arange(32) % 2 == 0)


def pyg_differences(file):
    """With all neighbours, the split must give what the same layers give on the whole graph."""
    import torch
    from torch_geometric.nn import GATConv, SAGEConv

    data = pyg_data()
    model = torch.nn.ModuleList([SAGEConv(5, 4), GATConv(4, 2, heads=2, edge_dim=3)]).double()
    whole = model[1](model[0](data.x, data.edge_index), data.edge_index, data.edge_attr)
    expected = torch.autograd.grad(whole[data.train_mask].square().sum(), model.parameters())
    loader = gnn.SplitLoader(file, data, cache=0.1)
    (split,) = loader.epoch(0)
    rows = split.features
    for conv, (index, block) in zip(model, split.layers, strict=True):
        edge_index, e_id, size = loader.edges(block)
        assert torch.equal(data.edge_index[:, e_id], torch.tensor(block.mixed)[edge_index])
        rows = gnn.shuffle(rows, index)
        further = [data.edge_attr[e_id]] if conv is model[1] else []
        rows = conv((rows, rows[: size[1]]), edge_index, *further)
    rows.square().sum().backward()
    gnn.sum_gradients(model.parameters())
    pairs = [(rows, whole[split.targets])]
    pairs += zip((parameter.grad for parameter in model.parameters()), expected, strict=True)
    assert gnn.train(file, data, data, epochs=1, hidden=2).correct
    return np.array([float((a - b).detach().abs().max()) for a, b in pairs])


def work(request, arrays):
    return {"found": globals()[request["function"]](request["file"])}


@pytest.fixture
def in_two_processes(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    for folder in (REPOSITORY / "tests", REPOSITORY / "tests" / "runtimes"):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")

    def run(function, result):
        result.save(tmp_path / "parts.json")
        request = {"function": function.__name__, "file": str(tmp_path / "parts.json")}
        ranks = processes.run_ranks(processes.Backend.TORCH, "test_gnn_training", request, [{}] * 2)
        return ranks[0]["found"]

    return run


@pytest.mark.slow
def test_all_modes_learn_the_same_and_move_what_the_model_counts(in_two_processes):
    """The last mini-batch has one target, so one process has none."""
    graph = nx.barabasi_albert_graph(41, 2, seed=0)
    losses = in_two_processes(
        in_each_mode, gnn.partition(graph, 2, fanouts=[3, 3], batch_size=20, **QUICK)
    )
    assert losses == pytest.approx(np.tile(losses[0], (3, 1)), rel=1e-4)


@pytest.mark.slow
def test_a_layer_in_which_no_row_can_cross_makes_no_exchange(in_two_processes):
    """A layer exchanges counts, ids and rows. The one training target leaves a process idle."""
    options = {"weights": "unit", "train": [4], "fanouts": [2, 2], "bound": "none"}
    result = gnn.partition(nx.path_graph(12), 2, assignment=[0] * 6 + [1] * 6, **options)
    assert in_two_processes(exchanges, result).tolist() == [3, 6]


@pytest.mark.slow
def test_pyg_layers_and_edge_features_work_unchanged(in_two_processes):
    pytest.importorskip("torch_geometric")
    result = gnn.partition(data := pyg_data(), 2, fanouts=[-1, -1], imbalance=0.3, **QUICK)
    assert (len(result.ids), len(result.solution.problem.sampling.train)) == (32, 16)
    assert in_two_processes(pyg_differences, result).max() < 1e-10
    with pytest.raises(InputError, match="to_homogeneous"):
        gnn.load_graph(data.to_heterogeneous())


@pytest.mark.slow
def test_a_fabric_that_cannot_be_emulated_is_refused_first():
    pytest.importorskip("torch")
    given = gnn.partition(nx.path_graph(6), 3, weights="unit", **QUICK), np.ones((6, 2)), [0] * 6
    with pytest.raises(InputError, match="need 3 ranks, not 2"):
        gnn.train(*given, emulate="mesh:2")
    with pytest.raises(InputError, match="applies only with emulate"):
        gnn.train(*given, scale=1)
