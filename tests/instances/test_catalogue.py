from collections import Counter
from fractions import Fraction

import networkx as nx
import pytest

import tightcut

from fabrics import star
from samples import cables_of


@pytest.mark.parametrize(
    ("name", "ranks", "ingress"),
    [
        ("dgx-1", 8, 150),
        ("dgx2", 16, 150),
        ("dgx-b200", 8, 900),
        ("gb200-nvl72", 72, 900),
        ("mi300x", 8, 448),
        ("hypercube:5@10", 32, 50),
        ("tpu-v4:4x4x4", 64, 6 * 45),
        ("tpu-v4:2x4x4", 32, 3 * 45),
        ("tpu-v5e:4x8", 32, 2 * 45),
        ("tpu-v5e:16x4", 64, 3 * 45),
        ("fat-tree:40,radix=8", 40, 50),
    ],
)
def test_the_weakest_rank_sets_the_pace(name, ranks, ingress):
    result = tightcut.bound(name)
    assert (result.ranks, result.bound) == (ranks, Fraction(ingress * ranks, ranks - 1))


def test_every_figure_says_where_it_is_from():
    catalogue = tightcut.describe().to_dict()
    assert all(entry["source"] for entry in [*catalogue["gpus"], *catalogue["links"].values()])
    generations = [f"nvlink{n}" for n in range(1, 6)] + [f"pcie{n}" for n in range(3, 7)]
    rates = [catalogue["links"][name]["rate"] for name in generations]
    assert rates == ["20", "25", "25", "25", "50", "15.75", "31.5", "63", "121"]


@pytest.mark.parametrize("family", ["fat-tree", "rail-optimised", "rail-only", "dragonfly"])
@pytest.mark.parametrize(("hosts", "radix"), [(1, 8), (3, 8), (9, 8), (5, 13), (21, 12)])
def test_no_switch_has_more_cables_than_ports(family, hosts, radix):
    topology = tightcut.load_topology(f"{family}:{hosts},radix={radix}", host="dgx-h100")
    ports = Counter()
    for link in topology.links:
        if "/" not in (name := topology.names[link.source]):
            ports[name] += len(topology.cables_of(link))
    assert max(ports.values()) <= radix
    assert nx.is_connected(nx.Graph([link[:2] for link in topology.links]))


@pytest.mark.parametrize(("hosts", "switches"), [(8, 1), (32, 12), (128, 80)])
def test_a_full_fat_tree_has_the_textbook_number_of_switches(hosts, switches):
    assert tightcut.describe(f"fat-tree:{hosts},radix=8").to_dict()["switches"] == switches


@pytest.mark.parametrize(
    ("name", "ratio", "algbw"),
    [
        ("fat-tree:16,radix=4", 1, Fraction(50 * 16, 15)),
        ("fat-tree:12,radix=8", 3, Fraction(100 * 12, 6 * 6)),  # Two uplinks under six hosts.
    ],
)
def test_all_to_all_on_a_fat_tree(name, ratio, algbw):
    result = tightcut.solve(tightcut.load_topology(name, oversubscription=ratio), "alltoall")
    assert (result.status, result.algbw) == ("optimal", algbw)


def test_rails_keep_to_their_leaves():
    for family, leaf in (("rail-optimised", "leaf3"), ("rail-only", "rail3-leaf0")):
        cables = cables_of(tightcut.load_topology(f"{family}:8,radix=16"))
        assert {a for a, b in cables if b == leaf and "/" in a} == {
            f"host{n}/gpu3" for n in range(8)
        }


def test_a_full_dragonfly_joins_every_two_groups_once():
    cables = cables_of(tightcut.load_topology("dragonfly:72,radix=7"))
    groups = Counter((a.partition("-")[0], b.partition("-")[0]) for a, b in cables if "-" in a)
    assert Counter(count for (a, b), count in groups.items() if a != b) == {1: 36}


def test_copying_and_adding_where_the_hardware_has_it():
    assert (
        tightcut.solve(tightcut.load_topology("dgx-h100", in_network=True), "allreduce").algbw
        == 450
    )
    with pytest.raises(tightcut.InputError, match="no switch here"):
        tightcut.load_topology("dgx-a100", in_network=True)


def test_composing_keeps_abilities_and_latencies():
    data = star(5, 5, gpus=2, smart=True)
    data["nodes"][-1]["latency"] = "1/1000"
    nodes = {node.name: node for node in tightcut.load_topology(data, host=data).nodes}
    for name in ("sw", "g1/sw"):
        assert (nodes[name].reduce, nodes[name].latency) == (True, Fraction(1, 1000))


def test_any_fabric_serves_as_a_host_or_as_a_network():
    topology = tightcut.load_topology("torus:3@7", host="hypercube:1@100")
    assert tightcut.bound(topology).bound == Fraction(2 * 7 * 3, 2)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("fat-tree", {}, "number of hosts"),
        ("fat-tree:999,radix=8", {}, "hold 128 NICs"),
        ("fat-tree:99,radix=8", {"oversubscription": "9:1"}, "cannot be split"),
        ("fat-tree:99", {"oversubscription": 0}, "from 1 to 1000"),
        ("dragonfly:73,radix=7", {}, "holds 72 NICs"),
        ("rail-only:199999", {}, "limit of 200,000"),
        ("switch:2", {"host": "switch:2"}, "this is a network"),
        ("switch:2", {"host": "dgx1", "nics": "nic9"}, "nothing is called"),
        ("tpu-v5e:4x4x4", {}, "2 axes"),
        ("hypercube:99", {}, "from 1 to 16"),
    ],
)
def test_presets_that_cannot_be(name, options, cause):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.load_topology(name, **options)
