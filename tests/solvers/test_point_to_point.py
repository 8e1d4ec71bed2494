"""Gather, scatter and send-receive."""

from fractions import Fraction

import networkx as nx
import pytest

import tightcut
from tightcut import Group

from fabrics import random_fabric, star
from harness import cases, command


@pytest.mark.parametrize(
    ("collective", "options", "algbw", "busbw"),
    [
        ("gather", {"root": 2}, Fraction(5 * 4, 3), 5),  # Three shards come down one link.
        ("scatter", {"root": 1}, Fraction(3 * 4, 3), 3),
        ("scatter", {"shards": [0, 1, 0, 2]}, 3, Fraction(9, 4)),
        ("send-receive", {}, 3, 3),
    ],
)
def test_on_a_star(tmp_path, collective, options, algbw, busbw):
    result = tightcut.solve(star(up=3, down=5), collective, **options)
    assert (result.status, result.algbw, result.busbw) == ("optimal", algbw, busbw)
    result.save(tmp_path / "s.json")
    again = tightcut.verify(tmp_path / "s.json")
    assert (again.collective, again.solution.problem) == (collective, result.solution.problem)


@pytest.mark.parametrize("seed", cases(range(10), quick=3))
def test_one_message_goes_at_the_maximum_flow(seed):
    topology, graph = tightcut.load_topology(random_fabric(seed)), nx.DiGraph()
    graph.add_edges_from((a, b, {"capacity": rate}) for a, b, rate, _ in topology.links)
    result = tightcut.solve(topology, groups=[Group("send-receive", [1, 0])])
    flow = nx.maximum_flow_value(graph, topology.ranks[1], topology.ranks[0])
    assert (result.status, result.algbw) == ("optimal", flow)


@pytest.mark.parametrize("collective", ["gather", "scatter", "send-receive"])
def test_the_commands_take_them(tmp_path, collective):
    for words in (
        ["solve", "ring:3", "--collective", collective, "-o", "s.json"],
        ["run", "s.json"],
        ["simulate", "s.json", "--size", "1MB"],
        ["report", "s.json", "-o", "s.html"],
    ):
        done = command(*words, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert f"{collective} on 3 ranks" in (tmp_path / "s.html").read_text()


@pytest.mark.parametrize(
    ("collective", "options", "message"),
    [
        ("send-receive", {"root": 1}, "does not apply to send-receive"),
        ("gather", {"demands": [[1] * 3] * 3}, "does not apply to gather"),
        ("gather", {"shards": [1, 0, 0]}, "nothing moves"),
        ("gatter", {}, "gather, scatter"),
    ],
)
def test_what_makes_no_sense_is_refused(collective, options, message):
    with pytest.raises(tightcut.InputError, match=message):
        tightcut.solve("ring:3", collective, **options)
