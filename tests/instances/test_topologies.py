import gzip
import json
from fractions import Fraction

import networkx as nx
import pytest

import tightcut
from tightcut.instances import files
from tightcut.instances.collective.readers.graphs.node_link import to_node_link

from fabrics import fabric, random_fabric, star
from harness import written

PAIR = json.dumps(fabric("ab", [], [("a", "b", 7)]))


def test_decimals_are_exact(tmp_path):
    path = written(tmp_path, PAIR.replace('"7"', "0.1"))
    assert tightcut.solve(path).algbw == Fraction(1, 5)
    graph = nx.Graph([("a", "b", {"bandwidth": 0.1})])
    assert tightcut.solve(graph).algbw == Fraction(1, 5)


def test_parallel_edges_add_up():
    graph = nx.MultiGraph([(0, 1, {"bandwidth": 3}), (1, 0, {"bandwidth": 4})])
    assert tightcut.solve(graph, "broadcast").algbw == 7


def test_directed_edges_carry_one_way():
    graph = nx.DiGraph([("a", "b", {"bandwidth": 3}), ("b", "a", {"bandwidth": 5})])
    assert tightcut.solve(graph, "broadcast").algbw == 3
    assert tightcut.solve(graph, "reduce").algbw == 5


@pytest.mark.parametrize("edges", ["edges", "links"])
def test_what_networkx_writes(edges, tmp_path):
    graph = nx.grid_2d_graph(4, 4, periodic=True)
    nx.set_edge_attributes(graph, 50, "bandwidth")
    topology = tightcut.load_topology(written(tmp_path, nx.node_link_data(graph, edges=edges)))
    assert topology == tightcut.load_topology(graph)
    assert tightcut.solve(topology).algbw == Fraction(640, 3)
    assert "are compute nodes" in topology.assumptions[0]


@pytest.mark.parametrize("seed", range(10))
def test_node_link_round_trip(seed):
    topology = tightcut.load_topology(random_fabric(seed, duplex=seed % 2, smart=True))
    again = tightcut.load_topology(json.loads(json.dumps(to_node_link(topology))))
    assert (again.nodes, set(again.links)) == (topology.nodes, set(topology.links))


def test_a_subset_of_ranks_is_renumbered():
    topology = tightcut.load_topology("dgx-a100:2", ranks=[9, 0, 1])
    assert [topology.names[node] for node in topology.ranks] == ["gpu9", "gpu0", "gpu1"]
    assert tightcut.solve(topology, "broadcast").algbw == 25


def test_slowing_and_removing_links():
    ring = tightcut.load_topology("torus:4@10")
    assert tightcut.solve(ring, "broadcast").algbw == 20
    assert tightcut.solve(ring.with_bandwidth("gpu0", "gpu1", "50%"), "broadcast").algbw == 15
    assert tightcut.solve(ring.without_link("gpu0", "gpu1"), "broadcast").algbw == 10
    assert tightcut.solve(ring.without_link("gpu1", "gpu0", one_way=True), "broadcast").algbw == 20
    with pytest.raises(tightcut.InputError, match="no link from 'gpu0' to 'gpu2'"):
        ring.without_link("gpu0", "gpu2")
    with pytest.raises(tightcut.InputError, match="did you mean 'gpu1'"):
        ring.with_bandwidth("gpu0", "GPU1", 5)


@pytest.mark.parametrize(
    "rate", ["-1", "0", "NaN", "Infinity", "1e300", "1e-300", "1e999999999", '"fast"', "true", "[]"]
)
def test_bad_rates_name_their_edge(rate, tmp_path):
    with pytest.raises(tightcut.InputError, match=r"input: edges\[0\], 'a' to 'b': bandwidth"):
        tightcut.solve(written(tmp_path, PAIR.replace('"7"', rate)))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (fabric("ab", [], [("a", "c", 1)]), "there is no node 'c'"),
        (fabric("aba", [], [("a", "b", 1)]), "'a' is listed twice"),
        (fabric("ab", [], [("a", "a", 1)]), "linked to itself"),
        (fabric("abc", [], [("a", "b", 1)]), r"'c' \(rank 2\) is unreachable"),
        (fabric("ab", [], [("a", "b", 1)], directed=True), r"'a' \(rank 0\) is unreachable"),
        (fabric("a", "s", [("a", "s", 1)]), "at least 2 compute nodes"),
        (PAIR.replace("compute", "nic"), "NICs and PCIe bridges are switches"),
        (PAIR.replace("bandwidth", "bandwith"), "rename 'bandwith'"),
        (PAIR.replace('"id": "a"', '"id": "a", "id": "z"'), "stands twice"),
        ("// ours\n" + PAIR, "line 1, column 1: JSON allows no comments"),
        (PAIR[:-30], "cut off"),
        (gzip.compress(PAIR.encode(), mtime=0)[:-12], "cut off"),
        ('{"nodes": ' + "[" * 100_000 + "}", "nested too deeply|not valid JSON"),
        (" \n", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0", "binary"),
        ("hello", "not a topology"),
    ],
    ids=lambda value: str(value)[:25],
)
def test_bad_files_name_the_cause(content, cause, tmp_path):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.solve(written(tmp_path, content))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("dgx-a100:0", "1 or more"),
        ("dgx-a100:99999999999", "limit of 200,000 nodes"),
        ("torus:9999x9999x9999", "limit of 200,000 nodes"),
        ("torus:4y4", "length of each axis"),
        ("dgx1:2", "takes no size"),
        ("dgx-a1000:2", "did you mean 'dgx-a100'"),
    ],
)
def test_bad_presets(name, cause):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.solve(name)


def test_the_size_limit_applies_after_decompression(tmp_path):
    path = written(tmp_path, gzip.compress(b" " * (3 << 20), mtime=0))
    with pytest.raises(tightcut.InputError, match="limit of 2 MiB"):
        files.read_text(path, 2 << 20)


@pytest.mark.parametrize(
    ("collective", "options", "cause"),
    [
        ("gossip", {}, "unknown collective"),
        ("allgather", {"root": 1}, "root= applies"),
        ("broadcast", {"root": 4}, "from 0 to 3"),
        ("allgather", {"shards": [1, 2]}, "2 entries for 4 ranks"),
        ("allgather", {"shards": [1, -1, 1, 1]}, "negative"),
        ("allgather", {"shards": [0] * 4}, "zero"),
        ("allreduce", {"shards": [1] * 4}, "shards= applies"),
        ("allgather", {"trees_per_root": 0}, "from 1 to"),
        ("alltoall", {"trees_per_root": 1}, "made of trees"),
        ("alltoall", {"demands": [[0] * 4] * 4}, "move nothing"),
        ("alltoall", {"demands": [[1] * 4] * 3 + [[1]]}, r"demands\[3\] has 1 entries"),
        ("alltoall", {"method": "polynomial"}, "does not apply"),
        ("allgather", {"time_limit": -1}, "above zero"),
        (None, {"groups": [tightcut.Group("reduce", [0, 1], root=2)]}, "not in the group"),
        (None, {"groups": [tightcut.Group("allgather", [1, 1])]}, "listed twice"),
    ],
)
def test_requests_that_make_no_sense(collective, options, cause):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.solve(star(1, 1), collective, **options)
