"""Exported programs, read and run here without the product's own interpreter."""

from collections import Counter
from dataclasses import replace
from fractions import Fraction
from functools import cache
from graphlib import TopologicalSorter
from itertools import permutations
from xml.etree import ElementTree

import pytest
from program_oracles import run_plan, run_xml

import tightcut
from tightcut.instances.collective.native_routes import NativeRoutes
from tightcut.runtimes.collective import drafts

from fabrics import fabric, random_fabric, star
from harness import cases, command, slow

DIALECTS = ("msccl", "msccl-azure", "rccl")
COLLECTIVES = ("allgather", "reduce-scatter", "allreduce", "broadcast", "reduce", "alltoall")

solved = cache(tightcut.solve)


@pytest.mark.parametrize("collective", cases(COLLECTIVES, quick=1))
def test_xml_on_dgx1(collective, tmp_path):
    result, in_place = solved("dgx1", collective), COLLECTIVES.index(collective) % 2 == 1
    target = "rccl" if in_place else "msccl"
    exported = tightcut.export(result, target, tmp_path / "a.xml", in_place=in_place, size="1GB")
    sent = run_xml(tmp_path / "a.xml", collective)
    rates = {link[:2]: link.bandwidth for link in result.topology.links}
    assert exported.algbw == min(rates[pair] / part for pair, part in sent.items())
    assert exported.algbw >= exported.simulated_algbw >= 0.9 * result.bound
    assert exported.figures["chunks"].bit_count() == 1


@pytest.mark.parametrize("collective", cases(["alltoall", *COLLECTIVES[:3]], quick=0))
def test_two_boxes_in_every_format(collective, tmp_path):
    result, path = solved("dgx-a100:2", collective), tmp_path / "program"
    dialect = DIALECTS[COLLECTIVES.index(collective) % 3]
    for target in (dialect, "mscclpp"):
        exported = tightcut.export(result, target, path, size="256MB")
        (run_plan if target == "mscclpp" else run_xml)(path, collective)
        assert exported.simulated_algbw > 0.8 * result.bound
    audited = tightcut.audit(path, "dgx-a100:2")
    assert (audited.correct, audited.runtimes[target]) == (True, None)
    assert exported.algbw <= audited.algbw <= result.bound


@pytest.mark.slow
@pytest.mark.parametrize("collective", ["broadcast", "reduce"])
def test_one_root_over_two_boxes(collective, tmp_path):
    result = solved("dgx-a100:2", collective)
    exported = tightcut.export(result, "msccl", tmp_path / "a.xml", size="256MB")
    run_xml(tmp_path / "a.xml", collective)
    assert exported.protocol == "LL"
    assert exported.simulated_algbw > 0.7 * result.bound / 2  # LL doubles the bytes.
    if exported.simulated_algbw <= 0.8 * result.bound / 2:
        pytest.xfail("LL's short passes hold it to 74% of what that protocol allows")


def on_native_links(topology):
    """Without the links that no runtime would take."""
    routes, pairs = NativeRoutes(topology), permutations(topology.ranks, 2)
    used = {i for pair in pairs for route in routes.routes(*pair) for i in routes.links_of(route)}
    return replace(topology, links=tuple(topology.links[i] for i in sorted(used)))


@pytest.mark.parametrize("seed", cases(range(8), quick=1))
def test_random_fabrics(seed, tmp_path):
    data, path = random_fabric(seed, duplex=seed % 2 == 0, most_gpus=6), tmp_path / "program"
    collective, in_place = (
        ("allreduce", "reduce-scatter", "alltoall", "allgather")[seed // 2],
        seed % 3 > 0,
    )
    result = tightcut.solve(data, collective)
    exported = tightcut.export(
        result, DIALECTS[seed % 3], path, in_place=in_place, instances=1 + seed % 2
    )
    run_xml(path, collective)
    most = tightcut.bound(on_native_links(result.topology), collective).bound
    assert most / 2 < exported.simulated_algbw <= most
    tightcut.export(result, "mscclpp", path, in_place=in_place, ranks_per_host=2)
    run_plan(path, collective)


@pytest.mark.slow
def test_an_allreduce_keeps_its_unequal_roots(tmp_path):
    slow = tightcut.load_topology("dgx-a100:2").with_bandwidth("gpu0", "nvswitch0", 150)
    exported = tightcut.export(tightcut.solve(slow, "allreduce"), "msccl", tmp_path / "a.xml")
    run_xml(tmp_path / "a.xml", "allreduce")
    assert exported.gap < Fraction(1, 20)


@pytest.mark.slow
def test_limits_on_the_schedule_carry_over(tmp_path):
    result = tightcut.solve("dgx1", max_peers=3, max_height=4)
    exported = tightcut.export(result, "rccl", tmp_path / "a.xml")
    pairs = {frozenset(pair) for pair in run_xml(tmp_path / "a.xml", "allgather")}
    assert max(Counter(rank for pair in pairs for rank in pair).values()) <= 3
    assert exported.height <= 4


def test_keeping_the_schedule_keeps_its_chunks(tmp_path):
    exported = tightcut.export(
        solved("dgx1"), "msccl", tmp_path / "a.xml", keep_schedule=True, size="56MB"
    )
    assert (exported.gap, exported.solved_again, exported.figures["chunks"]) == (0, False, 6 * 8)
    run_xml(tmp_path / "a.xml", "allgather")


def test_algbw_counts_only_native_routes(tmp_path):
    """The schedule has the cable and the switch, but a runtime takes only the cable."""
    data = fabric(["a", "b"], ["s"], [("a", "b", 3), ("a", "s", 1), ("b", "s", 1)])
    result = tightcut.solve(data)
    exported = tightcut.export(result, "rccl", tmp_path / "a.xml", keep_schedule=True, size="1MB")
    assert (result.algbw, exported.algbw) == (8, 6)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    solved("dgx1", "reduce-scatter").save(tmp_path / "s.json")
    done = command("export", "s.json", "--to", "rccl", "-o", "rs.xml", "--max-size", "1G")
    for words in (
        "below the bound",
        f"MSCCL_ALGO_DIR={tmp_path}",
        "elements, up to 1 GiB",
        "ROCm 7.11",
    ):
        assert words in done.stdout
    algo = ElementTree.parse(tmp_path / "rs.xml").getroot()
    assert (algo.get("coll"), algo.get("maxBytes")) == ("reducescatter", str(1 << 30))
    assert {step.get("type") for step in algo.iter("step")} == {"s", "r", "re"}


@pytest.mark.parametrize(
    ("topology", "problem", "target", "options", "cause"),
    [
        (
            "dgx-a100:5",
            {"collective": "alltoall"},
            "rccl",
            {"keep_schedule": True},
            "blocks per GPU: 79 are needed, and the limit is 64; it may fit without",
        ),
        ("mesh:3", {}, "msccl", {"max_blocks": 3}, r"\(max_blocks=\): . are needed"),
        ("mesh:2", {"collective": "alltoall"}, "msccl", {"in_place": True}, "never runs an all-to"),
        (
            "mesh:2",
            {"collective": "reduce"},
            "rccl",
            {"protocol": "simple", "ranks_per_host": 1},
            "should hang",
        ),
        ("mesh:2", {}, "mscclpp", {"min_size": "2G"}, "reads it as an int"),
        ("mesh:2", {}, "rccl", {"size": "2M", "max_size": "1M"}, "lies outside"),
        (star(1, 9, smart=True), {}, "msccl", {}, "in-switch operations"),
        ("dgx1", {"shards": range(8)}, "mscclpp", {}, "unequal shards"),
        ("dgx1", {"collective": "reduce"}, "mscclpp", {}, "have no reduce"),
        ("dgx1", {"collective": "alltoall"}, "forestcoll", {}, "cannot describe"),
        (fabric(["a,b", "c"], [], [("a,b", "c", 1)]), {}, "forestcoll", {}, "rename that node"),
        ("mesh:2", {}, "mscclpp", {"max_size": "8G"}, "byte offsets[^;]*$"),
        ("mesh:2", {}, "mscclpp", {"min_size": "8G"}, "byte offsets"),
        ("mesh:2", {}, "msccl", {"min_size": "2G"}, "above 1 GiB, the default max_size="),
        ("mesh:2", {}, "chakra", {"chunks": 0}, "chunks= must be from 1"),
        ("dgx1", {}, "forestcoll", {"size": 5}, "size= does not apply"),
        (star(20, 20, 18), {"max_height": 1}, "mscclpp", {}, "channels per block: 17"),
        ("dgx1", {}, "nccl", {}, "unknown target"),
    ],
)
def test_what_cannot_fit_is_refused(topology, problem, target, options, cause, tmp_path):
    (path := tmp_path / "old").write_text("kept")
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.export(tightcut.solve(topology, **problem), target, path, **options)
    assert path.read_text() == "kept"


def test_a_faulty_program_is_not_written(tmp_path, monkeypatch):
    write = drafts.msccl.write_xml
    monkeypatch.setattr(
        drafts.msccl, "write_xml", lambda a: write(a).replace('type="rrc"', 'type="r"', 1)
    )
    with pytest.raises(tightcut.CheckError, match="fails its check"):
        tightcut.export(solved("dgx1", "allreduce"), "msccl", tmp_path / "a.xml")
    assert not (tmp_path / "a.xml").exists()


@pytest.mark.parametrize("collective", ["allgather", "reduce-scatter", "allreduce"])
def test_forestcoll_trees(collective, tmp_path):
    names = ["(0, 'GPU', 1)", '<b a="&">', "c"]
    data = fabric(names, ["s"], [(names[0], "c", 3), *((name, "s", 2) for name in names)])
    exported = tightcut.export(tightcut.solve(data, collective), "forestcoll", tmp_path / "t.xml")
    algo = ElementTree.parse(tmp_path / "t.xml").getroot()
    for name in names:
        own = [int(tree.get("nchunks")) for tree in algo if tree.get("root") == name]
        assert sum(own) == int(algo.get("nchunkspernode"))
    audited = tightcut.audit(tmp_path / "t.xml", data, collective=collective)
    assert (audited.correct, audited.algbw, audited.assumptions) == (True, exported.algbw, [])


@pytest.mark.slow
def test_traces_do_not_take_on_more_chunks_than_suit_them(tmp_path):
    result = tightcut.solve("mesh:3", size="1MB", overhead=0)
    assert result.simulation.chunks > 1000
    assert tightcut.export(result, "chakra", tmp_path, size=3).figures == {"chunks": 3}
    with pytest.raises(tightcut.InputError, match="from 1 to 3, not 4"):
        tightcut.simulate(result, 3, chunks=4)


def test_a_tree_file_has_the_algbw_that_export_reports(tmp_path):
    """It holds one phase, so the other must not have been improved on its own."""
    data = random_fabric(126, duplex=True, most_gpus=7)
    exported = tightcut.export(tightcut.solve(data, "allreduce"), "forestcoll", tmp_path / "t.xml")
    assert exported.solved_again
    assert tightcut.audit(tmp_path / "t.xml", data, collective="allreduce").algbw == exported.algbw


def chakra_schema():
    return pytest.importorskip("chakra.schema.protobuf.et_def_pb2")


def trace_nodes(path):
    """Each node with its attributes, as Chakra's own reader gives them."""
    schema = chakra_schema()
    from chakra.src.third_party.utils.protolib import decodeMessage

    with open(path, "rb") as stream:  # noqa: PTH123
        assert decodeMessage(stream, schema.GlobalMetadata())
        while decodeMessage(stream, node := schema.Node()):
            yield node, {x.name: getattr(x, x.WhichOneof("value")) for x in node.attr}


@pytest.mark.parametrize("collective", ["allreduce", "alltoall", "broadcast"])
@pytest.mark.slow
def test_chakra_traces_decode_and_finish(collective, tmp_path):
    schema, result, size = chakra_schema(), solved("dgx1", collective), 42 * 10**6
    exported = tightcut.export(result, "chakra", tmp_path, size=size, chunks=3)
    needs, ends, loads = {}, {}, Counter()
    for rank, path in enumerate(exported.paths):
        for node, a in trace_nodes(path):
            needs[rank, node.id] = [(rank, other) for other in node.data_deps]
            if node.type == schema.COMM_SEND_NODE:
                ends["send", rank, a["comm_dst"], a["comm_tag"], a["comm_size"]] = rank, node.id
                loads[rank, a["comm_dst"]] += a["comm_size"]
            elif node.type == schema.COMM_RECV_NODE:
                ends["recv", a["comm_src"], rank, a["comm_tag"], a["comm_size"]] = rank, node.id
            else:
                assert node.type == schema.COMP_NODE
                assert node.name == "wait" or (node.name, collective) == ("add", "allreduce")
    for (kind, *label), node in ends.items():
        partner = ends["recv" if kind == "send" else "send", *label]
        needs[node] += [partner] * (kind == "recv")
    assert len(list(TopologicalSorter(needs).static_order())) == len(needs)
    rates = {link[:2]: link.bandwidth for link in result.topology.links}
    assert min(rates[pair] * size / load for pair, load in loads.items()) == pytest.approx(
        result.algbw, 1e-4
    )


def test_a_trace_is_timed_as_simulate_does_and_paces_its_first_chunks(tmp_path):
    result, options = tightcut.solve("mesh:2"), {"latency": "3us", "chunks": 4}
    exported = tightcut.export(result, "chakra", tmp_path, size=440_000, **options)
    (timing,) = exported.timings
    assert timing.seconds == pytest.approx(3e-6 + 220_000 / 50e9)
    assert timing.seconds == tightcut.simulate(result, 440_000, overhead=0, **options).seconds
    # Chunks enter 1.1 us apart, three before the first is through: the last at 3 us + 300 ns.
    assert (tmp_path / "allgather.0.et").read_bytes().count(b"wait") == 300 + 3


def traced_sends(tmp_path, size, chunks):
    """The bytes of each send of one of two ranks at 50 GB/s, and whether it waits for a node."""
    send = chakra_schema().COMM_SEND_NODE
    exported = tightcut.export(solved("mesh:2"), "chakra", tmp_path, size=size, chunks=chunks)
    nodes = trace_nodes(exported.paths[0])
    return [(a["comm_size"], bool(node.data_deps)) for node, a in nodes if node.type == send]


@pytest.mark.slow
@pytest.mark.parametrize("each", [20, 95, 240, 100_000])
def test_a_clock_of_whole_nanoseconds_does_not_speed_a_trace_up(each, tmp_path):
    amounts = [amount for amount, _ in traced_sends(tmp_path, 2 * 32 * each, 32)]
    assert sum(amounts) == 32 * each
    assert all(amount > 0 and abs(amount - each) <= 50 for amount in amounts)
    # What is rounded away: a byte of each chunk, and less than a nanosecond of the last.
    assert sum(amount % 50 for amount in amounts) < 32 + 50


@pytest.mark.slow
def test_no_send_of_a_trace_ends_at_time_0(tmp_path):
    assert traced_sends(tmp_path, 2 * 49, 1) == [(49, True)]
    assert traced_sends(tmp_path, 2 * 51, 1) == [(51, False)]


@pytest.mark.parametrize("target", ["rccl", slow("mscclpp")])
def test_a_time_limit_ends_the_search_with_a_checked_program(target, clock, tmp_path):
    result, path = solved("dgx1", "allreduce"), tmp_path / "program"

    def progress(stage, _):
        stages.append(stage)
        clock.advance(60 * stage.startswith("trying a program"))

    stages, start = [], clock.seconds
    exported = tightcut.export(result, target, path, size="1MB", time_limit=100, progress=progress)
    (run_plan if target == "mscclpp" else run_xml)(path, "allreduce")
    assert "ran out of time" in exported.summary()
    assert sum(stage.startswith("trying") for stage in stages) == 1
    assert clock.seconds - start < 100


@pytest.mark.parametrize("late", ["trying a program", "checking the program"])
def test_what_there_is_no_time_to_check_is_not_written(late, clock, tmp_path):
    with pytest.raises(tightcut.TightcutError, match="time ran out") as raised:
        tightcut.export(
            solved("dgx-a100:5"),
            "rccl",
            tmp_path / "a.xml",
            size="1MB",
            time_limit=100,
            progress=lambda stage, _: clock.advance(200 * stage.startswith(late)),
        )
    assert not isinstance(raised.value, tightcut.InputError)
    assert not any(tmp_path.iterdir())
