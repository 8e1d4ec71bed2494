"""Vendors' programs, programs with known faults, and files that are no programs."""

import gzip
import json
import random
import re
from fractions import Fraction
from xml.etree import ElementTree

import pytest

import tightcut

from harness import command, shared_file, written

# Each file, and whether RCCL would launch it.
VENDORS = {
    "astrasim-ring-allreduce-8.xml": False,
    "azure-ncv4-ag_hier_4_Simple.xml": False,
    "azure-ncv4-ar_tree_12_LL.xml": False,
    "azure-ndv4-a2a2ll.xml": True,
    "azure-ndv4-ag-32m-1g.xml": False,
    "azure-ndv4-ap2ll.xml": True,
    "azure-ndv4-r48ll128.xml": False,
    "rccl-allgather-8n-0-8kb.xml": True,
    "rccl-allreduce-allpairs-8n-ll-32tb-op.xml": True,
}


def step(kind, src=0, dst=0, count=1, after=(-1, -1), flag=0, buffers="oo"):
    return (
        f'<step s="0" type="{kind}" srcbuf="{buffers[0]}" srcoff="{src}" dstbuf="{buffers[1]}" '
        f'dstoff="{dst}" cnt="{count}" depid="{after[0]}" deps="{after[1]}" hasdep="{flag}"/>'
    )


def pair(blocks_of, part=1, proto="Simple", largest=1 << 30):
    """An in-place allgather on two GPUs. `blocks_of(own, other)` gives (send, recv, steps)."""
    gpus = ""
    for rank in (0, 1):
        blocks = "".join(
            f'<tb id="{i}" send="{1 - rank if send else -1}" recv="{1 - rank if recv else -1}" '
            f'chan="0">{"".join(steps)}</tb>'
            for i, (send, recv, steps) in enumerate(blocks_of(rank * part, (1 - rank) * part))
        )
        gpus += f'<gpu id="{rank}" i_chunks="0" o_chunks="{2 * part}" s_chunks="1">{blocks}</gpu>\n'
    return (
        f'<algo name="pair" proto="{proto}" nchannels="1" nchunksperloop="{2 * part}" ngpus="2" '
        f'coll="allgather" inplace="1" outofplace="0" minBytes="0" maxBytes="{largest}">\n'
        f"{gpus}</algo>"
    )


def exchange(count):
    return lambda own, other: [
        (1, 1, [step("s", own, count=count), step("r", dst=other, count=count)])
    ]


def through_scratch(after, flag):
    return lambda own, other: [
        (1, 1, [step("s", own), step("r", flag=flag, buffers="os")]),
        (0, 0, [step("cpy", dst=other, after=after, buffers="so")]),
    ]


GOOD = pair(exchange(1))


@pytest.mark.parametrize("name", VENDORS)
def test_vendors_files_are_correct(name):
    audited = tightcut.audit(shared_file(f"programs/{name}"))
    assert (audited.correct, audited.runtimes["msccl"]) == (True, None)
    assert (audited.runtimes["rccl"] is None) == VENDORS[name]
    assert (audited.runtimes["msccl-azure"] is None) == ("astrasim" not in name)


def test_bandwidth_under_the_best_routing():
    ring = shared_file("programs/astrasim-ring-allreduce-8.xml")
    assert tightcut.audit(ring, "dgx-a100:1").gap == 0
    # Each of the ring's links carries 14/8 of the message, and only one way round is used.
    on_a_torus = tightcut.audit(ring, "torus:8")
    assert (on_a_torus.algbw, on_a_torus.gap) == (Fraction(50 * 8, 14), Fraction(1, 2))
    assert "relay" in tightcut.audit(ring, "mesh:8").assumptions[0]
    with pytest.raises(tightcut.InputError, match="8 ranks and the topology 16"):
        tightcut.audit(ring, "dgx-a100:2")


def mutate(algo, rng):
    """Make one change that no correct, wasteless program survives."""
    steps = [(tb, s) for tb in algo.iter("tb") for s in tb if s.get("type") != "nop"]
    block, chosen = rng.choice(steps)
    kind, how = chosen.get("type"), rng.choice(["drop", "offset", "count", "type", "channel"])
    if how == "drop":
        block.remove(chosen)
    elif how == "offset":
        end = "dstoff" if kind in ("r", "rcs") else "srcoff"
        chosen.set(end, str(int(chosen.get(end)) + 1))
    elif how == "count":
        chosen.set("cnt", str(int(chosen.get("cnt")) + 1))
    elif how == "type":
        chosen.set("type", {"rrc": "r", "rrs": "rcs", "rrcs": "rcs", "re": "cpy"}.get(kind, "nop"))
    elif kind in ("cpy", "re"):
        block.remove(chosen)
    else:
        block.set("chan", str(int(block.get("chan")) + 1))


@pytest.mark.parametrize("name", VENDORS)
@pytest.mark.slow
def test_mutations_are_caught(name, tmp_path):
    path = shared_file(f"programs/{name}")
    for seed in range(4 if path.stat().st_size > 200_000 else 20):
        mutate(algo := ElementTree.parse(path).getroot(), random.Random(seed))
        assert not tightcut.audit(written(tmp_path, ElementTree.tostring(algo))).correct, seed


def test_a_vendors_file_without_its_dependencies_races(tmp_path):
    text = shared_file("programs/azure-ndv4-ap2ll.xml").read_text()
    free = re.sub(r'depid="\d+" deps="\d+"', 'depid="-1" deps="-1"', text)
    assert tightcut.audit(written(tmp_path, free)).fault_kind == "race"


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        (GOOD, None, ""),
        (pair(exchange(2), part=2), None, ""),
        (pair(exchange(3), part=3), "deadlock", "a cycle: gpu 0 tb 0 step 0 waits for room"),
        (pair(exchange(3), part=3, largest=4096), None, ""),
        (pair(exchange(8), part=8, proto="LL"), None, ""),
        (pair(exchange(9), part=9, proto="LL"), "deadlock", "room in its FIFO"),
        (
            pair(lambda a, b: [(1, 1, [step("r", dst=b), step("s", a)])]),
            "deadlock",
            "a message from",
        ),
        (pair(lambda a, b: [(1, 0, [step("s", a)])]), "deadlock", "never received"),
        (pair(through_scratch((0, 1), 1)), None, ""),
        (pair(through_scratch((0, 1), 0)), "deadlock", "lacks hasdep"),
        (pair(through_scratch((-1, -1), 0)), "race", "scratch chunk 0 of rank"),
        (
            pair(lambda a, b: [(1, 1, [step("s", b), step("r", dst=b)])]),
            "result",
            "chunk 1 of rank 0 holds data that was never written, not input chunk 0 of rank 1",
        ),
        (
            pair(lambda a, b: [(1, 1, [step("s", a), step("r", dst=2)])]),
            "structure",
            "does not exist",
        ),
        (
            pair(lambda a, b: [(1, 0, [step("s", a)]), (1, 1, [step("r", dst=b)])]),
            "structure",
            "shares its connection",
        ),
        (GOOD.replace('chan="0"', 'chan="1"'), "structure", "nchannels leaves unconnected"),
        (GOOD.replace('outofplace="0"', 'outofplace="1"'), "result", "never written"),
    ],
)
def test_known_faults(text, kind, words, tmp_path):
    audited = tightcut.audit(written(tmp_path, text))
    assert (audited.correct, audited.fault_kind) == (kind is None, kind)
    assert words in (audited.fault or "")


@pytest.mark.parametrize(
    ("content", "msccl", "rccl"),
    [
        (GOOD.replace("\n", "\r\n"), None, None),
        ("<!-- it's a\tcomment -->\n" + GOOD, None, None),
        ('<?xml version="1.0"?>\n' + GOOD, "declaration", "declaration"),
        ("\ufeff" + GOOD, "byte-order mark", "byte-order mark"),
        (GOOD.encode("utf-16"), "plain text", "plain text"),
        (gzip.compress(GOOD.encode(), mtime=0), "plain text", "plain text"),
        (GOOD.replace("\n", "\n\t"), "a tab", "a tab"),
        (GOOD.replace('"pair"', "'pair'"), "single quotes", "single quotes"),
        (GOOD.replace(" proto", "\n proto"), "line break", "line break"),
        (GOOD.replace("proto=", "proto = "), "around =", "around ="),
        (GOOD.replace('"pair"', '"it\'s a = b"'), None, None),
        (GOOD.replace("</algo>", f"<![CDATA[{'<!--' * 50_000}]]></algo>"), "CDATA", "CDATA"),
        (GOOD.replace("</algo>", "text</algo>"), "text between", "text between"),
        (GOOD.replace(' minBytes="0"', ""), None, "lacks the attribute minBytes"),
        (pair(exchange(1), largest=0), "matches no size", None),
        (GOOD.replace('nchannels="1"', 'nchannels="0x21"'), "channels: 33", None),
        (
            pair(
                lambda a, b: [
                    (
                        1,
                        1,
                        [
                            step("s", a),
                            *[step("r", dst=b)],
                            *[step("cpy", a, 0, buffers="os")] * 63,
                        ],
                    )
                ]
            ),
            None,
            "steps per block: 65",
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_which_runtimes_would_load_it(content, msccl, rccl, tmp_path):
    audited = tightcut.audit(written(tmp_path, content))
    assert audited.correct
    for expected, found in ((msccl, audited.runtimes["msccl"]), (rccl, audited.runtimes["rccl"])):
        assert found is None if expected is None else expected in found


@pytest.mark.parametrize("collective", ["broadcast", "reduce"])
def test_the_root_is_found(collective, tmp_path):
    tightcut.export(
        tightcut.solve("mesh:4", collective, root=2), "rccl", path := tmp_path / "a.xml"
    )
    assert (tightcut.audit(path, "mesh:4").root, tightcut.audit(path, "mesh:4").gap) == (2, 0)
    assert not tightcut.audit(path, root=1).correct
    with pytest.raises(tightcut.InputError, match="root must be from 0 to 3"):
        tightcut.audit(path, root=4)


def test_a_vendors_plan():
    assert tightcut.audit(shared_file("programs/mscclpp-allreduce.json")).correct
    assert tightcut.audit(shared_file("programs/mscclpp-allreduce_packet.json")).correct


@pytest.mark.parametrize("ranks_per_host", [1, 3])
def test_every_operation_of_a_plan_that_orders_data_is_needed(ranks_per_host, tmp_path):
    path = tmp_path / "plan.json"
    tightcut.export(
        tightcut.solve("mesh:3", "allreduce"), "mscclpp", path, ranks_per_host=ranks_per_host
    )
    plan, kinds = json.loads(path.read_text()), set()
    for block in plan["gpus"][1]["threadblocks"]:
        (pipeline,) = (op for op in block["ops"] if op["name"] == "pipeline")
        for position, op in enumerate(kept := pipeline["ops"]):
            if position < len(kept) - 1 or op["name"] != "nop":
                pipeline["ops"] = kept[:position] + kept[position + 1 :]
                kinds.add(tightcut.audit(written(tmp_path, plan)).fault_kind)
        pipeline["ops"] = kept
    assert kinds == {"race", "deadlock", "result"}
    for block in (block for gpu in plan["gpus"] for block in gpu["threadblocks"]):
        block["ops"] = [op for op in block["ops"] if op["name"] == "pipeline"]
    assert "the caller" in tightcut.audit(written(tmp_path, plan)).fault


TREES = """<Algo nchunkspernode="2">
<tree root="(0, 10)" nchunks="2"><send src="(0, 10)" dst="(0, 9)" path="(0, 10),sw,(0, 9)"/></tree>
<tree root="(0, 9)" nchunks="2"><send src="(0, 9)" dst="(0, 10)" path="(0, 9),sw,(0, 10)"/></tree>
</Algo>"""


def test_a_tree_file(tmp_path):
    audited = tightcut.audit(written(tmp_path, TREES), "mesh:2")
    assert (audited.correct, audited.algbw, audited.gap) == (True, 100, 0)
    assert "'(0, 9)'" in audited.assumptions[0]
    short = tightcut.audit(written(tmp_path, TREES.replace('nchunks="2"', 'nchunks="1"', 1)))
    assert "carry 1 of its 2 chunks" in short.fault
    wrong = tightcut.audit(written(tmp_path, TREES.replace('root="(0, 10)"', 'root="(0, 9)"')))
    assert "sends what it does not have" in wrong.fault


def plan_of(operations):
    block = {"id": 0, "channels": [], "ops": operations}
    gpu = {"input_chunks": 2, "output_chunks": 2, "scratch_chunks": 0, "channels": []}
    header = {"collective": "allreduce", "protocol": "Simple", "inplace": True}
    return json.dumps(header | {"gpus": [gpu | {"threadblocks": [block]}] * 2})


ENDLESS = {"type": "i", "index": 0, "size": 10**30}
IDLING = {
    "name": "pipeline",
    "iter_context": {"num_chunks": 256, "unit_size": 1024},
    "ops": [{"name": "nop"}],
}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GOOD[:200], "cut off"),
        (GOOD.replace("</tb>", "", 1), "line 2: not valid XML"),
        ('<!DOCTYPE a [<!ENTITY b "bb">]><algo>&b;</algo>', "entities"),
        ("<algo>" + "<a>" * 500, "nested"),
        ("<algo>" + "<a/>" * 3_000_000, "limit of 3,000,000 elements"),
        ("<system/>", "not algo or Algo"),
        ("hello", "not a program"),
        ('{"gpus": [{}]}', "not a valid MSCCL"),
        (GOOD.replace(' cnt="1"', "", 1), "line 2: <step> lacks the attribute cnt"),
        (GOOD.replace('type="s"', 'type="ra"'), "no runtime executes"),
        (GOOD.replace('ngpus="2"', 'ngpus="999999999999"'), "ngpus must be from 2 to"),
        (GOOD.replace('ngpus="2"', 'ngpus="3"'), "ids must be 0 to 2"),
        (
            TREES.replace('dst="(0, 9)" path="(0, 10),sw,(0, 9)"', 'dst="(0, 10)" path="(0, 10)"'),
            "path",
        ),
        ('<Algo nchunkspernode="1"><tree root="a" nchunks="1"/></Algo>', "no <send>"),
        (plan_of([{"name": "copy", "src_buff": [ENDLESS], "dst_buff": [ENDLESS]}]), "a size must"),
        (plan_of([IDLING] * 130), "over 65,535 steps"),
        (GOOD.replace('nchunksperloop="2"', 'nchunksperloop="9999999998"'), "from 1 to"),
        (GOOD.replace("allgather", "custom"), "unknown collective"),
    ],
    ids=lambda value: value[:30],
)
def test_malformed_files(content, cause, tmp_path):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.audit(written(tmp_path, content))


def test_the_command(tmp_path):
    good = command("audit", written(tmp_path, GOOD), "--topology", "mesh:2", "--json")
    assert (
        json.loads(good.stdout).items() >= {"correct": True, "algbw": "100", "bound": "100"}.items()
    )
    bad = command("audit", written(tmp_path, pair(exchange(3), part=3)), "--topology", "mesh:2")
    assert (good.returncode, bad.returncode) == (0, 1)
    assert "WRONG" in bad.stdout
