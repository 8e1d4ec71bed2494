"""Comparisons with other designs, and placements on fabrics."""

from fractions import Fraction
from itertools import permutations

import networkx as nx
import numpy as np
import pytest

import tightcut
from tightcut import InputError, gnn
from tightcut.solvers.gnn import placing

from fabrics import fabric

QUICK = {"method": "metis", "bound": "none"}


def test_counts_on_a_complete_graph():
    """With all 8 vertices as targets, each of 2 GPUs needs every row, and computes 4 or 8."""
    result = gnn.partition(nx.complete_graph(8), 2, imbalance=0, fanouts=[-1, -1], **QUICK)
    comparison = gnn.compare(result, batches=2, cache="1/4", feature_width=10, hidden=100)
    rows = {row.name.partition(" (")[0]: row for row in comparison.rows}
    assert rows["split, this partition"][1:6] == (8, 4, 112, 8 * 4 * (10 + 2 * 100), 1)
    assert rows["split, this partition"].cross_share == pytest.approx(4 / 7)
    assert rows["data parallel"][1:5] == (16, 12, 168, 0)
    assert rows["distributed cache"][1:5] == (16, 8, 168, 4 * 40)
    assert rows["push-pull"][1:5] == (16, 8, 168, 2 * 16 * 400)
    computing = 3 * (56 * 40 / 800e9 + 8 * 4000 / 1e13 + 28 * 400 / 800e9 + 4 * 40000 / 1e13)
    assert rows["data parallel"].modelled_seconds == pytest.approx(6 * 40 / 12e9 + computing)


@pytest.mark.slow
def test_splitting_wins_when_loading_is_dear_and_loses_when_it_is_free():
    result = gnn.partition(nx.barabasi_albert_graph(500, 3, seed=0), 4, batch_size=64, **QUICK)
    rival = "data parallel (DGL style)"
    assert rival not in gnn.compare(result, batches=3, feature_width=4096).loses_to
    cached = gnn.compare(result, batches=3, cache=1)
    assert rival in cached.loses_to
    assert rival in cached.summary().splitlines()[-1]
    (random,) = (row for row in cached.rows if row.name == "split, Rand")
    assert random.cross_share == pytest.approx(3 / 4, abs=0.04)


@pytest.fixture(scope="module")
def ring_of_cliques():
    graph = nx.ring_of_cliques(4, 5)
    graph.add_edges_from([(0, 12), (2, 13), (3, 14)])
    return gnn.partition(graph, 4, weights="unit", imbalance=0, fanouts=[-1], bound="none")


LINE = fabric("abcd", [], [("a", "c", 10), ("c", "b", 1), ("b", "d", 7)])


@pytest.mark.parametrize("is_enumerated", [True, False])
def test_the_placement_is_the_best_of_all(is_enumerated, ring_of_cliques, monkeypatch):
    if not is_enumerated:
        monkeypatch.setattr(placing, "MAX_ENUMERATED", 0)
    (plans,) = gnn.plans(ring_of_cliques)
    rows = np.array([plan.layers[0].shuffle.send_counts for plan in plans])

    def seconds(in_line):  # On a line the time is that of the fullest link.
        ordered = rows[np.ix_(in_line, in_line)]
        crossing = [max(ordered[:i, i:].sum(), ordered[i:, :i].sum()) for i in (1, 2, 3)]
        return max(Fraction(int(c), b * 10**9) for c, b in zip(crossing, (10, 1, 7), strict=True))

    placed = gnn.place(ring_of_cliques, LINE, row_bytes=1, batches=1)
    times = [seconds(order) for order in permutations(range(4))]
    assert placed.shuffle_seconds == min(times) < max(times)
    assert seconds([placed.ranks.index(rank) for rank in (0, 2, 1, 3)]) == min(times)


def test_spare_ranks_and_too_few(ring_of_cliques, tmp_path):
    gnn.place(ring_of_cliques, "dgx1", batches=1).save(tmp_path / "placed.json")
    assert len(set(tightcut.verify(tmp_path / "placed.json").ranks)) == 4
    with pytest.raises(InputError, match="4 parts need"):
        gnn.place(ring_of_cliques, "mesh:1x2")
