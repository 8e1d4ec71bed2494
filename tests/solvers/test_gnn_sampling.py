"""The sampler, the weights that it gives, and refining for the rows shuffled."""

from collections import Counter
from itertools import islice

import networkx as nx
import numpy as np
import pytest

from tightcut import gnn
from tightcut.instances.gnn.problem import Sampling
from tightcut.solvers.gnn.sampling.sampler import Sampler, Stream


def drawn(block):
    pieces = np.split(block.mixed[block.sources], block.offsets[1:-1])
    return {int(v): sorted(piece.tolist()) for v, piece in zip(block.local, pieces, strict=True)}


def test_a_sample_holds_distinct_neighbours_up_to_the_fanout():
    source = nx.barabasi_albert_graph(80, 3, seed=0)
    sampler = Sampler(gnn.load_graph(source), Sampling((2, -1, 5), 8), seed=0)
    batches = list(sampler.epoch(Stream.FRESH, 0))
    assert sorted(np.concatenate([batch.targets for batch in batches])) == list(range(80))
    for batch in batches:
        frontier = batch.targets.tolist()
        for fanout, block in zip((2, 80, 5), reversed(sampler.sample(batch)), strict=True):
            assert block.local.tolist() == frontier
            for vertex, sources in drawn(block).items():
                assert len({*sources} & {*source[vertex]}) == len(sources)
                assert len(sources) == min(fanout, source.degree[vertex])
            assert sorted(block.mixed) == sorted({*frontier}.union(*drawn(block).values()))
            frontier = block.mixed.tolist()


def test_every_subset_is_equally_likely():
    sampler = Sampler(gnn.load_graph(nx.star_graph(5)), Sampling((2,), 1, [0]), seed=0)
    batches = islice(sampler.batches(Stream.FRESH), 2000)
    counts = Counter(tuple(drawn(sampler.sample(batch)[0])[0]) for batch in batches)
    assert len(counts) == 10
    assert sum((count - 200) ** 2 / 200 for count in counts.values()) < 27.9  # Chi-squared, 0.1%.


@pytest.mark.parametrize(
    ("options", "loads", "costs"),
    [
        ({}, [14, 14, 0, 0], [21, 7, 0]),
        ({"load": "vertices"}, [14, 7, 0, 0], [21, 7, 0]),
        ({"weights": "node"}, [14, 14, 0, 0], [1, 1, 1]),
        ({"weights": "degree"}, [1, 2, 2, 1], [1, 1, 1]),
    ],
)
def test_weights_on_a_path(options, loads, costs):
    """From vertex 0, a batch draws 1>0, and then 1>0, 0>1 and 2>1."""
    result = gnn.partition(nx.path_graph(4), 1, train=[0], fanouts=[2, 2], epochs=7, **options)
    problem = result.solution.problem
    assert (list(problem.vertex_weights), list(problem.edge_weights)) == (loads, costs)


def rows_and_cut_edges(result, batches):
    parts, rows, edges = np.array(result.parts), 0, 0
    for plans in gnn.plans(result, batches):
        for part, plan in enumerate(plans):
            for _, block in plan.layers:
                rows += np.sum(parts[block.mixed] != part)
                edges += np.sum(parts[block.mixed[block.sources]] != part)
    return rows / batches, edges / batches


@pytest.mark.slow
def test_the_cut_and_the_shuffle_model_predict_fresh_mini_batches():
    graph = nx.barabasi_albert_graph(300, 4, seed=0)
    options = {"fanouts": [8, 8], "batch_size": 60, "bound": "none"}
    by_cut, by_rows = (gnn.partition(graph, 3, objective=o, **options) for o in ("cut", "shuffle"))
    (rows, edges), (fewer_rows, _) = (rows_and_cut_edges(r, 60) for r in (by_cut, by_rows))
    assert by_cut.cut / by_cut.to_dict()["batches"] == pytest.approx(edges, rel=0.03)
    assert by_rows.to_dict()["shuffled_rows"] == pytest.approx(fewer_rows, rel=0.03)
    assert fewer_rows < 0.98 * rows
