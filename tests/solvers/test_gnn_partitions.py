"""Partitions and their bounds, against known optima and enumeration."""

import math
import random
from fractions import Fraction
from itertools import product

import networkx as nx
import numpy as np
import pytest

import tightcut
from tightcut import InputError, gnn
from tightcut.solvers.gnn.partitioning import multilevel

from harness import cases, shared_file, slow

EXACT = {"weights": "unit", "imbalance": 0}


@pytest.mark.parametrize(
    ("source", "parts", "cut"),
    [
        (nx.karate_club_graph, 2, 10),
        (nx.karate_club_graph, 4, 27),
        (nx.les_miserables_graph, 2, 26),
        (nx.davis_southern_women_graph, 2, 16),
        (lambda: shared_file("graphs/chesapeake.mtx"), 2, 46),
    ],
)
def test_known_least_cuts_are_found_and_proved_by_the_tree(source, parts, cut):
    result = gnn.partition(source(), parts, bound="tree", **EXACT)
    assert (result.status, result.cut, result.bounds) == ("optimal", cut, {"tree": cut})


def weighted_graph(seed):
    rng = random.Random(seed)
    graph = nx.gnm_random_graph(7, rng.randint(4, 16), seed=seed)
    for _, fields in graph.nodes(data=True):
        fields["weight"] = rng.randint(0, 9)
    for *_, fields in graph.edges(data=True):
        fields["weight"] = rng.randint(0, 9)
    return graph, 2 + seed % 2, rng.choice([0, 0, Fraction(1, 10), Fraction(1, 2)])


def least_cut(graph, parts, imbalance):
    """By enumeration; None if nothing is balanced."""
    weights = np.array([weight for _, weight in graph.nodes(data="weight")])
    limit = (1 + imbalance) * math.ceil(Fraction(int(weights.sum()), parts))
    owners = np.array(list(product(range(parts), repeat=len(graph))))
    heaviest = np.max([(owners == part) @ weights for part in range(parts)], axis=0)
    cuts = sum(w * (owners[:, u] != owners[:, v]) for u, v, w in graph.edges(data="weight"))
    return min(cuts[heaviest <= int(limit)].tolist(), default=None)


@pytest.mark.parametrize("seed", cases(range(24), quick=6))
def test_every_method_and_bound_against_enumeration(seed):
    graph, parts, imbalance = weighted_graph(seed)
    optimum = least_cut(graph, parts, imbalance)
    pairs = [("auto", "auto"), ("random", "tree"), ("metis", "flow")]
    for method, bound in [*pairs, [("milp", "auto"), ("random", "sdp")][seed // 2 % 2]]:
        options = {"weights": "given", "imbalance": imbalance, "method": method, "bound": bound}
        result = gnn.partition(graph, parts, **options)
        if optimum is None:
            assert result.status == "infeasible"
            continue
        owner = result.assignment
        assert result.cut == sum(
            w for u, v, w in graph.edges(data="weight") if owner[u] != owner[v]
        )
        assert result.bound <= optimum <= result.cut
        assert result.bound == optimum or bound in ("flow", "sdp")
        assert result.cut == optimum or method in ("random", "metis")


@pytest.mark.parametrize("bound", ["flow", "sdp"])
@pytest.mark.parametrize(
    ("graph", "parts", "cut"), [(nx.complete_graph(12), 3, 48), (nx.cycle_graph(16), 2, 2)]
)
def test_relaxations_reach_closed_forms(graph, parts, cut, bound):
    assert gnn.partition(graph, parts, bound=bound, **EXACT).bounds == {bound: cut}


def test_triangles_close_the_semidefinite_gap():
    assert gnn.partition(nx.karate_club_graph(), 4, bound="sdp", **EXACT).bounds == {"sdp": 27}


@pytest.mark.slow
def test_more_roots_prove_more():
    graph = nx.barabasi_albert_graph(400, 2, seed=0)
    few, many = (gnn.partition(graph, 4, method="metis", roots=r, **EXACT) for r in (2, 32))
    assert 0 < few.bound < many.bound < many.cut


def loaded_path(weights):
    graph = nx.path_graph(len(weights))
    nx.set_node_attributes(graph, dict(enumerate(weights)), "weight")
    nx.set_edge_attributes(graph, 1, "weight")
    return graph


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([9, 1, 1], "one vertex weighs 9"),
        ([5, 5, 5, 1], "2 of the 3 heaviest"),
        ([2, 2, 2, 4, 4, 4], "multiples of 2"),
        ([10, 7, 4, 4, 1, 100, 100], "cannot be packed"),
    ],
)
def test_a_balance_that_nothing_meets(weights, cause, tmp_path):
    graph = loaded_path(weights)
    assert least_cut(graph, 2, 0) is None
    gnn.partition(graph, 2, weights="given", imbalance=0).save(tmp_path / "no.json")
    result = tightcut.verify(tmp_path / "no.json")
    assert (result.status, result.parts, result.bound) == ("infeasible", None, None)
    assert cause in result.summary()


def test_an_exact_balance_of_uneven_weights_in_many_parts():
    graph = loaded_path([random.Random(i).randrange(5000, 6000) for i in range(2000)])
    result = gnn.partition(graph, 20, weights="given", imbalance=0, method="metis", bound="none")
    assert max(result.loads) == math.ceil(sum(result.loads) / 20)
    assert result.cut < 400  # Ignoring the edges would cut nearly all 1,999.


def test_a_balance_that_greedy_packing_misses():
    weights = [random.Random(i).randrange(10**5) for i in range(11)]
    graph = loaded_path([*weights, abs(sum(weights[:6]) - sum(weights[6:]))])
    result = gnn.partition(graph, 2, weights="given", imbalance=0, method="metis", bound="none")
    assert result.loads[0] == result.loads[1]


@pytest.mark.parametrize("method", ["auto", "polynomial", "random", "milp", slow("kahip")])
@pytest.mark.parametrize(
    ("graph", "parts", "cut"),
    [(nx.path_graph(5), 1, 0), (nx.path_graph(5), 5, 4), (nx.empty_graph(4), 2, 0)],
)
def test_extreme_sizes(graph, parts, cut, method, capfd):
    if method == "kahip":
        pytest.importorskip("kahip")
    result = gnn.partition(graph, parts, method=method, **EXACT)
    assert (result.status, result.cut, capfd.readouterr().out) == ("optimal", cut, "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"parts": 35}, "more parts"),
        ({"parts": 0}, "parts="),
        ({"train": []}, "no vertex is for training"),
        ({"train": "0%"}, "training set is empty"),
        ({"imbalance": -1}, "imbalance="),
        ({"fanouts": [5, 0]}, "fan-out"),
        ({"weights": "heavy"}, "unknown weights"),
        ({"write_model": "m.lp"}, "no model for write_model="),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(InputError, match=cause):
        gnn.partition(nx.karate_club_graph(), **{"parts": 2} | options)


def test_sizes_are_refused_before_building():
    graph = gnn.load_graph(nx.path_graph(2000))
    for options in ({"method": "milp"}, {"bound": "tree"}, {"bound": "sdp"}):
        with pytest.raises(InputError, match=r"limit|at most"):
            gnn.partition(graph, 100, **EXACT, **options)


def test_no_time_still_gives_a_balanced_partition():
    result = gnn.partition(nx.les_miserables_graph(), 3, time_limit=1e-9)
    assert (result.status, result.stop) == ("feasible", "time-limit")


@pytest.mark.slow
def test_a_seed_gives_one_result():
    graph = nx.barabasi_albert_graph(200, 2, seed=0)
    first, again, other = (
        gnn.partition(graph, 3, bound="none", seed=s, epochs=2) for s in (1, 1, 2)
    )
    assert first.parts == again.parts != other.parts


def test_a_changed_model_shows_what_the_change_costs(tmp_path):
    formulation = gnn.formulate(nx.barbell_graph(4, 0), 2, **EXACT)
    formulation.model.owns[0, 0].fix(1)
    formulation.model.owns[1, 1].fix(1)
    result = formulation.solve()
    assert (result.status, result.cut, result.bound) == ("feasible", 6, 1)
    assert formulation.decode().parts == result.parts
    formulation.write(tmp_path / "model.lp")
    assert "one_owner" in (tmp_path / "model.lp").read_text()


def test_metis_in_a_process_of_its_own_finds_the_same_partition(monkeypatch):
    def parts():
        return gnn.partition(nx.grid_2d_graph(9, 9), 3, method="metis", bound="none").parts

    in_this_process = parts()
    monkeypatch.setitem(multilevel._EDGES_FOR_A_PROCESS, "metis", 0)
    monkeypatch.setattr(multilevel, "_metis", None)
    assert parts() == in_this_process


def test_one_function_takes_the_options_for_reading():
    path = [(0, 1), (1, 2), (2, 3)]
    result = gnn.partition(path, 2, vertices=6, directed=True, fanouts="2, 2", bound="none")
    assert (len(result.ids), result.solution.problem.sampling.fanouts) == (6, (2, 2))
    with pytest.raises(InputError, match="loaded already"):
        gnn.partition(gnn.load_graph(path), 2, directed=True)
    assert "are the columns" in gnn.load_graph([(0, 1), (2, 3)]).assumptions[0]


def test_an_exported_table_of_odd_names_is_an_assignment(tmp_path):
    graph = nx.path_graph(["=a", "#b", "-c", "d"])
    result = gnn.partition(graph, 2, weights="unit")
    gnn.export(result, "csv", tmp_path / "parts.csv")
    again = gnn.partition(graph, 2, weights="unit", assignment=tmp_path / "parts.csv")
    assert again.assignment == result.assignment


def test_the_default_evens_out_the_rows_that_the_least_cut_leaves_uneven():
    """A clique and a star have as many edges, but the star has 16 rows to the 6 of the clique."""
    graph = nx.disjoint_union(nx.complete_graph(6), nx.star_graph(15))
    options = {"fanouts": [-1], "bound": "none", "epochs": 1, "imbalance": 0.5, "cache": 0}
    by_cut = gnn.partition(graph, 2, objective="cut", method="metis", **options)
    by_time = gnn.partition(graph, 2, feature_width=10**6, **options)
    assert (by_cut.cut, by_cut.parts.count(by_cut.parts[0])) == (0, 6)
    assert 10 <= by_time.parts.count(0) <= 12
    assert gnn.partition(graph, 2, **options).cut == 0  # Narrow rows do not repay an exchange.
    assert by_time.limit == by_cut.limit
    assert "modelled time" in by_time.summary()


def test_a_limit_on_time():
    """Each of 8 vertices is loaded, and computed with 2 edges, in the one mini-batch."""
    options = {"fanouts": [2], "epochs": 1, "cache": 0, "feature_width": 3000, "hidden": 10}
    result = gnn.partition(
        nx.cycle_graph(8), 2, load="time", objective="cut", bound="none", **options
    )
    nanoseconds = 12_000 / 12 + 3 * (2 * 12_000 / 800 + 4 * 30_000 / 10_000)
    assert result.loads == (4 * nanoseconds,) * 2


@pytest.mark.slow
def test_the_default_is_faster_than_the_papers_method_on_pubmed():
    graph = shared_file("graphs/pubmed.edges")
    result = gnn.partition(graph, 4, train="10%", batch_size=256, bound="none")
    own, papers = gnn.compare(result, feature_width=1024).rows[:2]
    assert own.modelled_seconds < 0.97 * papers.modelled_seconds


def test_sparse_targets_keep_their_neighbours_at_home_and_need_no_exchange():
    """The least cut takes the two bridges, both of which end in a target."""
    graph = nx.disjoint_union(*[nx.circular_ladder_graph(8)] * 2)
    graph.add_edges_from([(0, 16), (4, 20)])
    options = {"weights": "unit", "train": [0, 4], "fanouts": [9, 9], "bound": "none"}
    assert gnn.partition(graph, 2, **options).cut == 2
    result = gnn.partition(graph, 2, objective="time", **options)
    assert all(result.assignment[u] == result.assignment[v] for u, v in graph.edges([0, 4]))


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["cut", "time"])
def test_mt_kahypar_separates_two_cliques(objective):
    pytest.importorskip("mtkahypar")
    options = {"method": "mtkahypar", "objective": objective, "bound": "none"}
    assert gnn.partition(nx.barbell_graph(8, 0), 2, **EXACT, **options).cut == 1


def test_a_thinned_graph_stays_symmetric_and_keeps_its_communities(monkeypatch):
    monkeypatch.setattr(multilevel, "_THINNED_EDGES", 60)
    result = gnn.partition(nx.barbell_graph(12, 0), 2, bound="none", **EXACT)
    assert result.cut == 1
