"""Partitions and certificates that users build, and those that results hand out."""

from itertools import combinations

import networkx as nx
import pytest

import tightcut
from tightcut import CheckError, gnn
from tightcut.gnn import Certificate, Flow
from tightcut.schedules.gnn.solution import SquaresProof

from harness import cases, slow, written

PATH = nx.path_graph("abcd")
EVEN = {"weights": "unit", "imbalance": 0}
HALVES = [{"a", "b"}, {"c", "d"}]
FLOW = Flow("a", {("a", "b"): 1, ("b", "c"): 1, ("c", "d"): "1/2"}, "1/2")


@pytest.mark.parametrize("seed", cases(range(6), quick=1))
def test_the_cut_is_kept_and_the_bound_is_the_least_by_brute_force(seed, tmp_path):
    graph = nx.gnm_random_graph(8, 13, seed)
    result = gnn.check(graph, [range(4), range(4, 8)], 2, **EVEN)
    least = min(nx.cut_size(graph, half) for half in combinations(graph, 4))
    assert (result.cut, result.bound) == (nx.cut_size(graph, range(4)), least)
    assert result.cut_edges == dict.fromkeys(nx.edge_boundary(graph, range(4)), 1)
    assert nx.utils.edges_equal(result.to_networkx().edges, graph.edges)
    assert dict(result.to_networkx().nodes(data="part")) == {v: v // 4 for v in graph}
    result.save(tmp_path / "parts.json")
    assert tightcut.verify(tmp_path / "parts.json").method == "given"


def test_each_form_of_assignment(tmp_path):
    by_id = {"d": 1, "c": 1, "b": 0, "a": 0}
    for form in (HALVES, iter(HALVES), by_id, [0, 0, 1, 1], written(tmp_path, "0\n0\n1\n1\n")):
        assert gnn.check(PATH, form, 2, prove=False, **EVEN).assignment == by_id


@pytest.mark.parametrize("bound", ["flow", "tree", slow("sdp")])
def test_a_result_goes_back_in_unchanged(bound):
    graph = nx.barbell_graph(4, 0)
    result = gnn.partition(graph, 2, bound=bound, **EVEN)
    own = {"certificate": result.certificate, "prove": False}
    again = gnn.check(graph, result.assignment, 2, **own, **EVEN)
    assert (again.bounds, again.cut, again.status) == ({bound: 1}, 1, "optimal")


def test_a_flow_of_ones_own():
    own = {"certificate": Certificate([FLOW]), **EVEN}
    result = gnn.check(PATH, HALVES, 2, prove=False, **own)
    assert (result.status, result.certificate.flows[0].amounts["c", "d"]) == ("optimal", 0.5)
    assert gnn.check(PATH, None, 2, **own).bound == 1


@pytest.mark.parametrize(
    ("assignment", "certificate", "fault"),
    [
        ([{"a", "b", "c"}, {"d"}], None, "part 0 weighs 3, above the limit of 2"),
        ([{"a", "b"}, {"c"}], None, "no part has 'd'"),
        ([{"a", "b"}, {"b", "c", "d"}], None, "'b' is in part 0, and again in 1"),
        ({"x": 0}, None, "no vertex 'x'"),
        ({"a": 0, "b": 0, "c": 1, "d": 2}, None, "'d': the part must be from 0 to 1"),
        (None, None, "neither"),
        (HALVES, Certificate([FLOW, FLOW]), r"put 2 on the edge \('a', 'b'\), which weighs 1"),
        (HALVES, Certificate([Flow("a", {("a", "c"): 1}, 1)]), r"no edge \('a', 'c'\)"),
    ],
)
def test_a_fault_is_named(assignment, certificate, fault):
    with pytest.raises(CheckError, match=fault):
        gnn.check(PATH, assignment, 2, certificate=certificate, **EVEN)


def test_a_certificate_meets_the_rules_of_a_file():
    """A negative scale would turn the inequality round."""
    forged = Certificate(sdp=SquaresProof(-1, [[]] * 4, [0] * 4, []))
    with pytest.raises(CheckError, match="scale"):
        gnn.check(PATH, [0, 1, 0, 1], 2, certificate=forged, **EVEN)
