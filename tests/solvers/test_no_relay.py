"""Groups whose data keeps off the ranks outside them."""

import json
import random
from fractions import Fraction

import pytest

import tightcut
from tightcut import Group

from fabrics import fabric, random_fabric
from harness import cases, command

RAIL = [0, 8, 16, 24]  # One GPU of each host, with a NIC of 50 GB/s.


@pytest.mark.parametrize(
    ("collective", "algbw"),
    [
        ("allgather", Fraction(50 * 4, 3)),
        ("allreduce", Fraction(50 * 4, 6)),
        ("alltoall", Fraction(50 * 4, 3)),
        ("broadcast", 50),
    ],
)
def test_a_group_has_only_its_own_nics(collective, algbw):
    result = tightcut.solve("dgx-h100:4", groups=[Group(collective, RAIL)], relay=False)
    assert (result.status, result.algbw) == ("optimal", algbw)
    assert "relay through no rank outside" in result.covers
    assert result.baseline.algbw <= algbw
    rates = {(a, b): rate for a, b, rate in result.bottleneck.links}
    assert sum(price * rates[link] for link, price in result.prices.items()) == algbw


@pytest.mark.parametrize("seed", cases(range(16), quick=4))
def test_one_group_does_as_on_a_fabric_without_the_others(seed):
    rng, topology = random.Random(seed), tightcut.load_topology(random_fabric(seed, duplex=True))
    ranks = rng.sample(range(len(topology.ranks)), max(2, len(topology.ranks) - 1))
    collective = ["allgather", "allreduce", "alltoall", "reduce"][seed % 4]
    try:
        expected = tightcut.solve(topology.with_ranks(ranks), collective).algbw
    except tightcut.InputError:
        with pytest.raises(tightcut.InputError, match="unless a rank outside their group relays"):
            tightcut.solve(topology, groups=[Group(collective, ranks)], relay=False)
        return
    result = tightcut.solve(topology, groups=[Group(collective, ranks)], relay=False)
    assert (result.status, result.algbw) == ("optimal", expected)


@pytest.mark.parametrize("method", ["auto", "cut-lp", "column-generation"])
def test_groups_at_once(method):
    groups = [Group("allreduce", [0, 8, 9]), Group("allreduce", [1, 2, 10])]
    result = tightcut.solve("dgx-h100:2", groups=groups, relay=False, method=method)
    assert (result.status, result.algbw) == ("optimal", 100)  # Each has a lone GPU, with one NIC.


def test_a_compact_file_keeps_the_rule(tmp_path):
    pairs = [Group("send-receive", [gpu, gpu + 8]) for gpu in (0, 1, 16, 17)]
    tightcut.solve("dgx-h100:4", groups=pairs, relay=False, compact=True).save(tmp_path / "s.json")
    assert {"shifts", "relay"} <= json.loads((tmp_path / "s.json").read_text()).keys()
    result = tightcut.verify(tmp_path / "s.json")
    assert (result.status, result.algbw) == ("optimal", 4 * 50)


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("collective", ["allgather", "alltoall"])
def test_the_checker_refuses_a_relay(tmp_path, collective, compact):
    path = tmp_path / "s.json"
    tightcut.solve("dgx-h100:2", groups=[Group(collective, [0, 8])], compact=compact).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"relay": False}))
    with pytest.raises(tightcut.CheckError, match="group 0 relays through"):
        tightcut.verify(path)


def test_a_bound_under_the_rule_proves_nothing_without_it(tmp_path):
    path = tmp_path / "s.json"
    tightcut.solve("dgx-h100:2", groups=[Group("allreduce", [0, 8])], relay=False).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"relay": True}))
    with pytest.raises(tightcut.CheckError):
        tightcut.verify(path)


def test_what_cannot_be_done_is_refused():
    line = fabric("abc", [], [("a", "b", 1), ("b", "c", 1)])
    ends = [Group("allgather", [0, 2]), Group("allgather", [0, 1])]
    with pytest.raises(tightcut.InputError, match="unless a rank outside their group relays"):
        tightcut.solve(line, groups=ends, relay=False)
    with pytest.raises(tightcut.InputError, match="needs every rank to relay"):
        tightcut.solve(line, groups=ends[1:], relay=False, trees_per_root=1)
    with pytest.raises(tightcut.InputError, match="lets every rank relay"):
        tightcut.solve(line, groups=ends[1:], relay=False, method="flow-lp")


def test_the_flag(tmp_path):
    (tmp_path / "g.json").write_text('[{"collective": "allgather", "ranks": [0, 8]}]')
    words = ["bound", "dgx-h100:2", "--groups", "g.json", "--json"]
    assert json.loads(command(*words, "--no-relay", cwd=tmp_path).stdout)["bound"] == "100"
    assert json.loads(command(*words, cwd=tmp_path).stdout)["bound"] == "800"
