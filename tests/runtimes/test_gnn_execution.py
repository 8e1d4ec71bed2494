"""Plans executed in NumPy, and real training in PyTorch processes."""

import runpy

import networkx as nx
import numpy as np
import pytest

import tightcut
from tightcut import InputError, gnn
from tightcut.gnn import running
from tightcut.runtimes import processes
from tightcut.runtimes.gnn.local import Network, run_whole
from tightcut.schedules.gnn.plan import Block

from harness import REPOSITORY, shared_file

EXAMPLES = REPOSITORY / "examples"
QUICK = {"method": "metis", "bound": "none"}


@pytest.mark.parametrize("seed", range(8))
def test_split_execution_equals_one_device(seed):
    """Tiny mini-batches leave some parts with nothing to do."""
    source = nx.gnm_random_graph(40, 20 * (1 + seed), seed=seed, directed=True)
    graph = gnn.load_graph(source, directed=bool(seed % 2))
    sampling = {"fanouts": [3, -1, 2][: 1 + seed % 3], "batch_size": [1, 16][seed // 4]}
    result = gnn.partition(
        graph, 1 + seed, weights="unit", method="random", bound="none", **sampling
    )
    assert tightcut.run(result, seed=seed).correct


def test_a_lost_gradient_is_noticed(monkeypatch):
    def lossy(*arguments):
        outcome = run_whole(*arguments)
        return outcome._replace(gradients=outcome.gradients + 1)

    monkeypatch.setattr(running, "run_whole", lossy)
    assert not tightcut.run(gnn.partition(nx.path_graph(6), 2, **QUICK)).correct


def test_the_reference_against_figures_worked_out_directly():
    """Vertex 0 aggregates 1 and 2, so its output is 1 * 5 + (2 + 3) * 7, and its slope is 2."""
    network = Network(np.array([[1], [2], [3]]), np.array([[[[5]], [[7]]]]), np.full((3, 1), 2))
    outputs, gradients = run_whole(network, [Block(*map(np.array, ([0, 1, 2], [0, 2], [1, 2])))])
    assert (outputs.item(), gradients.ravel().tolist()) == (40, [2, 10])


@pytest.mark.slow
def test_processes_with_empty_frontiers():
    pytest.importorskip("torch")
    result = gnn.partition(nx.path_graph(9), 2, weights="unit", fanouts=[1, 1], train=[0], **QUICK)
    execution = tightcut.run(result, backend="torch")
    assert (execution.correct, set(execution.differences)) == (True, {"sage", "gat"})


@pytest.mark.slow
def test_cora_trains(tmp_path):
    pytest.importorskip("torch")
    graph, features, labels = (
        shared_file(f"graphs/cora.{name}") for name in ("edges", "features.txt", "labels.csv")
    )
    result = gnn.partition(graph, 2, train=labels, fanouts=[10, 10], **QUICK)
    training = gnn.train(result, features, labels, epochs=12, hidden=32)
    assert training.correct
    assert training.test_accuracy >= 0.75
    training.save(tmp_path / "weights.npz")
    assert np.load(tmp_path / "weights.npz")["layers.0.own.weight"].shape == (32, 1433)


def work(request, arrays):
    """In each process: the example's own model, and GAT as `train` runs it."""
    features, labels = (EXAMPLES / f"papers.{name}.csv" for name in ("features", "labels"))
    example = runpy.run_path(str(EXAMPLES / "own_gnn.py"))
    built_in = gnn.train(
        request["file"], features, labels, model="gat", epochs=5, learning_rate=0.03
    )
    own = example["train"](request["file"], *example["example_data"](), epochs=5)
    return {"own": own.numpy(), "built_in": np.array(built_in.losses)}


@pytest.mark.slow
def test_whole_trainings_equal_those_of_one_process(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(REPOSITORY)
    for folder in (REPOSITORY / "tests", REPOSITORY / "tests" / "runtimes"):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    losses = []
    for parts in (1, 2):
        path = tmp_path / f"{parts}.json"
        gnn.partition(EXAMPLES / "papers.csv", parts, fanouts=[3, 3], batch_size=16, **QUICK).save(
            path
        )
        request = (processes.Backend.TORCH, "test_gnn_execution", {"file": str(path)})
        losses.append(processes.run_ranks(*request, [{}] * parts)[0])
    for name, alone in losses[0].items():
        assert losses[1][name] == pytest.approx(alone, rel=1e-3)
        assert alone[-1] < 0.7 * alone[0]


@pytest.mark.slow
def test_training_input_is_checked_before_any_process_starts():
    pytest.importorskip("torch")
    result = gnn.partition(nx.path_graph(6), 2, **QUICK)
    with pytest.raises(InputError, match="5 rows for 6"):
        gnn.train(result, np.ones((5, 2)), [0] * 6)
    with pytest.raises(InputError, match="no training vertex has a label"):
        gnn.train(result, np.ones((6, 2)), [-1] * 6)
    with pytest.raises(InputError, match="2 processes"):
        gnn.SplitLoader(result, np.ones((6, 2)))
