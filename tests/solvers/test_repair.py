"""Faults by name, schedules mended after them, and the words for what limits those."""

import json
import random
from collections import Counter
from fractions import Fraction

import pytest

import tightcut
from tightcut import Group
from tightcut.certificates.collective.cut import crossing, cut_bound
from tightcut.collective.stating import state_problem
from tightcut.instances.collective.faults import with_faults
from tightcut.reports.collective.fabric_text import bottleneck_text
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.quick_cut import quick_cut
from tightcut.solvers.collective.repair.listing import listed

from fabrics import random_fabric
from harness import cases, command, slow

DEAD_AND_SLOW = {"remove": "gpu3", "set_link": "gpu20,network=50%"}


def names_left(fabric, remove):
    return set(with_faults(tightcut.load_topology(fabric), remove).names)


def assert_near(old, new):
    assert new.height <= old.height + 2
    assert new.peers <= old.peers * 1.25
    assert new.gap <= Fraction(1, 100)


def test_nodes_are_removed_by_name_host_list_and_pattern():
    everything = names_left("rail-optimised:2", None)
    assert everything - names_left("rail-optimised:2", "host1") == {
        name for name in everything if name.startswith("host1/")
    }
    gone = everything - names_left("rail-optimised:2", ["host[0-1]/gpu7", "*/nvswitch*"])
    assert gone == {f"host{h}/{part}" for h in "01" for part in ("gpu7", "nvswitch0")}
    gone = names_left("dgx-a100:2", None) - names_left("dgx-a100:2", "host1,gpu0")
    assert gone == {f"gpu{i}" for i in (0, *range(8, 16))}


def test_links_are_changed_by_pattern():
    whole = tightcut.load_topology("dgx-a100:2")
    changed = with_faults(whole, None, "gpu[1,3]>net*=40%", "gpu1?,network")
    rates = {(changed.names[a], changed.names[b]): rate for a, b, rate, _ in changed.links}
    assert {link for link, rate in rates.items() if rate == 10} == {
        ("gpu1", "network"),
        ("gpu3", "network"),
    }
    assert len(whole.links) - len(changed.links) == 2 * 6
    done = command("bound", "dgx-a100:2", "--remove", "host1", "--json")
    assert json.loads(done.stdout)["bound"] == "2600/7"  # NVLink and NIC, for 7 of 8 shards.


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({}, "say what has broken"),
        ({"remove": "gpu99"}, "there is no node 'gpu99'"),
        ({"remove": [None]}, "takes text"),
        ({"remove": "gpu[1-3]"}, "nothing is left"),
        ({"remove_link": "gpu0,gpu*"}, "unreachable.*remove"),
        ({"remove_link": "gpu0,gpu[2]"}, "there is no link"),
        ({"set_link": "gpu0,gpu1"}, "the two nodes and the rate"),
        ({"remove": "gpu1", "max_height": 1}, "max_height"),
    ],
)
def test_bad_faults(fault, message):
    with pytest.raises(tightcut.InputError, match=message):
        tightcut.repair(tightcut.solve("ring:4"), **fault)


@pytest.mark.parametrize("hosts", [8, slow(16)])
def test_a_dead_gpu_and_a_slow_nic(hosts):
    old = tightcut.solve(f"dgx-h100:{hosts}")
    new = tightcut.repair(old, **DEAD_AND_SLOW)
    ranks = 8 * hosts - 1
    assert new.bound == Fraction(7 * 50 * ranks, ranks - 7)  # Seven NICs feed the first host.
    assert_near(old, new)
    assert new.lost_ranks == (3,)

    def traffic(result):
        amounts = Counter()
        for tree in result.schedule:
            amounts.update({(tree.root, route): tree.share * result.ranks for route in tree.routes})
        return amounts

    shared = traffic(old) & traffic(new)
    assert 0.95 < new.kept <= shared.total() / traffic(new).total() < 1
    pairs = [{frozenset((r[0], r[-1])) for _, r in traffic(one)} for one in (old, new)]
    assert set(map(frozenset, new.new_pairs)) == pairs[1] - pairs[0]
    assert bottleneck_text(new.bottleneck, new.topology).startswith("the NICs of gpu0, gpu1, gpu2")


@pytest.mark.parametrize("hosts", [9, slow(16)])
def test_an_allreduce_moves_its_sums(hosts):
    old = tightcut.solve(f"dgx-h100:{hosts}", "allreduce")
    new = tightcut.repair(old, **DEAD_AND_SLOW)
    # Each byte enters a host 2 (hosts - 1) times, through the NICs that are left.
    assert new.bound == Fraction(50 * 8 * hosts - 75, 2 * (hosts - 1))
    assert_near(old, new)
    assert bottleneck_text(new.bottleneck, new.topology).startswith("every GPU's NIC")


@pytest.mark.slow
@pytest.mark.parametrize("fabric", ["dgx-a100:2", "dgx-h100:3", "dgx-h100:4"])
def test_an_allreduce_on_few_hosts(fabric):
    old = tightcut.solve(fabric, "allreduce")
    new = tightcut.repair(old, remove="gpu3", set_link="gpu12,network=50%")
    assert_near(old, new)
    assert new.kept > 0.9


@pytest.mark.parametrize(
    ("fabric", "collective", "fault"),
    [
        ("dgx-h100:1", "allgather", {"remove": "gpu3"}),
        ("dgx-h100:4", "reduce-scatter", DEAD_AND_SLOW),
        slow("dgx-h100:9", "allreduce", DEAD_AND_SLOW),
        slow("fat-tree:16,radix=8", "alltoall", {"remove_link": "leaf0,spine1"}),
    ],
)
def test_native_routes_are_mended_on_native_routes(fabric, collective, fault):
    old = tightcut.solve(fabric, collective, native_routes=True)
    new = tightcut.repair(old, **fault)
    assert_near(old, new)
    assert new.solution.problem.native_routes
    assert new.bound == tightcut.bound(new.topology, collective, native_routes=True).bound
    assert new.kept > 0.7


@pytest.mark.parametrize("ep", [1, 2])
def test_a_compact_schedule_is_listed_as_its_symmetry_lists_it(ep):
    def traffic(schedule):
        amounts = Counter()
        for root, phase, share, indices, group in schedule.trees:
            amounts[group, root, phase, frozenset(schedule.routes[i] for i in indices)] += share
        for index, share, group in schedule.transfers:
            amounts[group, schedule.routes[index]] += share
        return amounts

    for phase in tightcut.plan("fat-tree:8,radix=4", ep=ep, pp=2).phases:
        compact = phase.result.solution.schedule
        assert traffic(whole := listed(compact, 10**6, Clock())) == traffic(compact.listed)
        assert listed(compact, whole.route_uses - 1, Clock()) is None


@pytest.mark.parametrize("seed", cases(range(32), quick=8))
def test_random_faults_beside_a_new_solve(seed):
    rng, fabric = random.Random(seed), random_fabric(seed, duplex=seed % 3 > 0, most_gpus=6)
    kinds = "allgather reduce-scatter alltoall broadcast reduce gather scatter send-receive"
    collective, topology = kinds.split()[seed % 8], tightcut.load_topology(fabric)
    a, b = (topology.names[node] for node in rng.choice(topology.links)[:2])
    fault = {"set_link": f"{a},{b}=30%"}
    if len(topology.ranks) > 3:
        fault["remove"] = topology.names[topology.ranks[-1]]
    old = tightcut.solve(topology, collective)
    try:
        best = tightcut.solve(with_faults(topology, **fault), collective)
    except tightcut.InputError:
        with pytest.raises(tightcut.InputError, match="unreachable"):
            tightcut.repair(old, **fault)
        return
    new = tightcut.repair(old, **fault, max_height=8, max_peers=8)
    assert best.algbw * Fraction(99, 100) <= new.algbw <= best.bound
    assert tightcut.run(new).correct


def test_a_fault_that_touches_nothing_changes_nothing():
    old = tightcut.solve("dgx-h100:2", groups=[Group("allreduce", [0, 8])], relay=False)
    new = tightcut.repair(old, remove="gpu5")
    assert (new.status, new.algbw, new.kept, new.new_pairs) == ("optimal", old.algbw, 1, ())


def test_groups_lose_ranks_and_still_do_not_relay():
    groups = [Group("allgather", [0, 1, 8]), Group("broadcast", [2, 9]), Group("alltoall", [3, 10])]
    old = tightcut.solve("dgx-h100:2", groups=groups, relay=False)
    new = tightcut.repair(old, remove="gpu[1-2]")
    assert (new.lost_groups, new.status, new.algbw) == ((1,), "optimal", 2 * 2 * 50)
    assert "the groups 1" in new.summary()


def test_a_dead_spine_needs_no_new_peers():
    old = tightcut.solve("fat-tree:16,radix=8")
    new = tightcut.repair(old, remove="spine1")
    assert_near(old, new)
    assert new.new_pairs == ()
    assert new.kept > 0.5


def test_what_cannot_be_mended_is_solved_anew():
    ring = tightcut.repair(tightcut.solve("ring:8"), remove_link="gpu0,gpu1")
    assert (ring.status, ring.height, ring.kept, ring.new_pairs) == ("optimal", 7, None, None)
    assert "none was found within the limits" in ring.summary()
    counted = tightcut.repair(tightcut.solve("mesh:4", trees_per_root=1), remove="gpu0")
    assert "would split its equal trees" in counted.summary()


def test_the_command(tmp_path):
    command("solve", "torus:4x4", "--compact", "-o", "old.json", cwd=tmp_path)
    words = ["repair", "old.json", "--remove", "gpu5", "-o"]
    answer = json.loads(command(*words, "new.json", "--json", cwd=tmp_path).stdout)
    assert (answer["lost_ranks"], answer["before"]["ranks"], answer["ranks"]) == ([5], 16, 15)
    assert str(tightcut.verify(tmp_path / "new.json").algbw) == answer["algbw"]
    assert "removed     gpu5" in command(*words, "new.json", cwd=tmp_path).stdout
    assert command(*words, "old.json", cwd=tmp_path).returncode == 2


@pytest.mark.parametrize(
    ("fabric", "collective", "fault", "words"),
    [
        ("dgx-h100:4", "allreduce", None, "every GPU's NIC"),
        ("gb200-nvl72", "allreduce", None, "every GPU's NVLink"),
        ("fat-tree:16,radix=8", "allreduce", "leaf*,spine*=1%", "every leaf-to-spine link"),
        ("fat-tree:16,radix=8", "allgather", "leaf1,spine*=1%", "leaf-to-spine links, at leaf1"),
    ],
)
def test_bottlenecks_are_named_by_role(fabric, collective, fault, words):
    topology = with_faults(tightcut.load_topology(fabric), set_link=fault)
    text = bottleneck_text(tightcut.solve(topology, collective).bottleneck, topology)
    assert words in text


def test_a_link_that_leaves_a_host_is_a_nic_whatever_the_switch_is_called(tmp_path):
    (file := tmp_path / "topology.conf").write_text("SwitchName=s0 Nodes=n[1-3]\n")
    plan = tightcut.plan(tightcut.load_topology(file, host="dgx-a100"), tp=8)
    assert plan.phases[-1].limit == "every GPU's NIC"


@pytest.mark.parametrize(
    "collective", ["allgather", "reduce-scatter", "allreduce", "reduce", "alltoall", "gather"]
)
@pytest.mark.parametrize("fault", ["network>gpu12=10%", "gpu20>network=10%", "gpu9,nvswitch1=1"])
def test_the_quick_cut_is_the_tightest_around_a_gpu_or_a_host(collective, fault):
    fabric = with_faults(tightcut.load_topology("dgx-a100:3"), set_link=fault)
    problem, every = state_problem(fabric, collective), frozenset(range(len(fabric.nodes)))
    hosts = [[f"nvswitch{h}", *(f"gpu{8 * h + g}" for g in range(8))] for h in range(3)]
    parts = [{*map(fabric.find, host)} for host in hosts] + [{node} for node in fabric.ranks]
    sides = [side for part in parts for side in (part, every - part) if crossing(problem, side)]
    assert cut_bound(problem, quick_cut(problem)) <= min(cut_bound(problem, s) for s in sides)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fabric", "collective", "fault"),
    [
        ("rail-optimised:16,radix=16", "broadcast", {"remove": "leaf1"}),
        ("rail-optimised:16,radix=16", "alltoall", {"set_link": "leaf0,spine*=50%"}),
        ("torus:8x8", "allreduce", {"remove_link": "gpu1,gpu2"}),
    ],
)
def test_faults_that_the_first_detours_do_not_settle(fabric, collective, fault):
    old = tightcut.solve(fabric, collective)
    new = tightcut.repair(old, **fault)
    assert_near(old, new)
    assert new.kept > 0.9
