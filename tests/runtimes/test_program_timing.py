"""The time of written programs, and the exports that are chosen by it."""

import json
from fractions import Fraction
from xml.etree import ElementTree

import pytest
from program_oracles import run_plan, run_xml

import tightcut
from tightcut.instances.collective.loading import load_topology
from tightcut.runtimes.collective.conditions import plan_conditions
from tightcut.runtimes.collective.mscclpp import plan as plans
from tightcut.solvers.collective.exporting import styles
from tightcut.solvers.kernel import Kernel, always_compiling

from fabrics import fabric, star
from harness import cases, command, slow

MIB = 1 << 20
NO_DELAY = {"latency": 0, "overhead": 0}


def step(kind, offset=0, count=1, after=(-1, -1), flag=0):
    return (
        f'<step s="0" type="{kind}" srcbuf="o" srcoff="{offset}" dstbuf="o" dstoff="{offset}" '
        f'cnt="{count}" depid="{after[0]}" deps="{after[1]}" hasdep="{flag}"/>'
    )


def xml(path, collective, chunks, gpus, protocol="Simple"):
    """Each GPU is a list of blocks: the rank sent to, the rank received from, and the steps."""
    text = "".join(
        f'<gpu id="{rank}" i_chunks="0" o_chunks="{chunks}" s_chunks="0">'
        + "".join(
            f'<tb id="{n}" send="{send}" recv="{recv}" chan="0">{"".join(steps)}</tb>'
            for n, (send, recv, steps) in enumerate(blocks)
        )
        + "</gpu>"
        for rank, blocks in enumerate(gpus)
    )
    path.write_text(
        f'<algo name="a" proto="{protocol}" nchannels="1" nchunksperloop="{chunks}" '
        f'ngpus="{len(gpus)}" coll="{collective}" inplace="1" outofplace="0" minBytes="0" '
        f'maxBytes="0">{text}</algo>'
    )
    return path


def chain(path, count, protocol="Simple"):
    """A broadcast of 8 chunks along three ranks, in steps of `count`."""
    starts = range(0, 8, count)
    middle = [
        (-1, 0, [step("r", at, count, flag=1) for at in starts]),
        (2, -1, [step("s", at, count, (0, at // count)) for at in starts]),
    ]
    ends = [[step(kind, at, count) for at in starts] for kind in "sr"]
    return xml(path, "broadcast", 8, [[(1, -1, ends[0])], middle, [(-1, 1, ends[1])]], protocol)


@pytest.mark.parametrize(
    ("count", "protocol", "size", "crossings"),
    [
        (8, "Simple", 16 * MIB, 2),  # One pass and one flag: store and forward.
        (1, "Simple", 16 * MIB, 9 / 8),
        (8, "Simple", 64 * MIB, 5 / 4),  # Four passes.
        (8, "LL", MIB, 2 * 5 / 4),
        slow(8, "Simple", 1 << 40, 1 + 2**-16),  # Too many passes to run.
    ],
)
def test_a_chain_takes_what_the_kernels_rules_say(count, protocol, size, crossings, tmp_path):
    path = chain(tmp_path / "a.xml", count, protocol)
    timed = tightcut.simulate(path, size, topology="mesh:3", **NO_DELAY)
    assert timed.seconds == pytest.approx(crossings * size / 50e9)


def test_delays_are_those_of_simulate(tmp_path):
    """Two hops, each with the overhead and the latency; Simple's flag pays the latency again."""
    for protocol, expected in (("LL", 2 * (1 + 3)), ("Simple", 2 * (1 + 6))):
        path = chain(tmp_path / "a.xml", 8, protocol)
        options = "--size", "8", "--topology", "mesh:3", "--latency", "3us", "--overhead", "1us"
        done = command("simulate", str(path), *options, "--json")
        assert json.loads(done.stdout)["seconds"] == pytest.approx(expected * 1e-6, rel=1e-3)
    assert "under its runtime's rules" in tightcut.simulate(path, 7, topology="mesh:3").summary()
    with pytest.raises(tightcut.InputError, match="give a topology="):
        tightcut.simulate(path, 8)
    with pytest.raises(tightcut.InputError, match="needs a topology="):
        tightcut.audit(path, size=8)


def test_the_size_from_which_it_deadlocks(tmp_path):
    """Both send 5 chunks before they receive: 3 messages, once fewer than 3 chunks fit in one."""
    gpus = [[(1 - r, 1 - r, [step("s", 5 * r, 5), step("r", 5 - 5 * r, 5)])] for r in (0, 1)]
    path, first = xml(tmp_path / "a.xml", "allgather", 10, gpus), 10 * (2 * MIB // 3 + 1)
    audited = tightcut.audit(path, "mesh:2")
    assert (audited.fault_kind, audited.deadlocks_from) == ("deadlock", first)
    assert f"from {first:,} bytes" in audited.summary()
    assert [timing.size for timing in audited.timings] == [32 << 10, MIB]
    assert tightcut.simulate(path, first - 10, topology="mesh:2").seconds > 0
    with pytest.raises(tightcut.CheckError, match="deadlock"):
        tightcut.simulate(path, first, topology="mesh:2")


@pytest.mark.parametrize(("collective", "target"), [("allreduce", "rccl"), ("alltoall", "mscclpp")])
def test_export_and_audit_agree(collective, target, tmp_path):
    result, path = tightcut.solve("mesh:2x2", collective), tmp_path / "program"
    exported = tightcut.export(result, target, path, size="64MB")
    audited = tightcut.audit(path, "mesh:2x2", size="64MB")
    assert exported.simulated_algbw == audited.simulated_algbw > 0.9 * result.bound
    assert exported.conditions == audited.conditions
    assert "64 MiB in" in exported.summary()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "collective"), [("dgx1", "broadcast"), ("mi250:2", "allreduce")]
)
def test_deep_trees_pipeline(preset, collective, tmp_path):
    result = tightcut.solve(preset, collective)
    exported = tightcut.export(result, "rccl", tmp_path / "a.xml", size="256MB")
    run_xml(tmp_path / "a.xml", collective)
    assert exported.simulated_algbw > 0.93 * result.bound


@pytest.mark.parametrize("order", [styles.PLAIN, styles.STAGGERED, styles.JUSTIFIED])
@pytest.mark.parametrize("in_series", [False, True])
def test_every_order_and_wiring_computes_the_collective(order, in_series, monkeypatch, tmp_path):
    def restyled(problem, candidate, style, *rest):
        own = style._replace(order=order, in_series=in_series, width=2, length=1)
        return styles.draft(problem, candidate, own, *rest)

    monkeypatch.setattr("tightcut.solvers.collective.exporting.search.draft", restyled)
    result, path = tightcut.solve("mesh:3", "allreduce"), tmp_path / "a.xml"
    exported = tightcut.export(result, "rccl", path, size="64MB", keep_schedule=True, instances=2)
    assert exported.figures["channels"] > 1
    run_xml(path, "allreduce")


def test_small_messages_get_few_chunks_and_packets(tmp_path):
    exported = tightcut.export(tightcut.solve("mesh:2"), "rccl", tmp_path / "a.xml", max_size=64)
    assert (exported.protocol, exported.figures["chunks"]) == ("LL", 2)


@pytest.mark.parametrize(
    ("preset", "collective", "target", "most"),
    [
        ("dgx-a100:1", "allgather", "rccl", 4),
        slow("dgx-a100:2", "allreduce", "mscclpp", 2),
        slow("dgx1", "allreduce", "msccl", 6),
        slow("dgx-a100:2", "alltoall", "rccl", 18),
    ],
)
def test_a_budget_of_blocks(preset, collective, target, most, tmp_path):
    result, path = tightcut.solve(preset, collective), tmp_path / "program"
    exported = tightcut.export(result, target, path, size="20MB", max_blocks=most)
    (run_plan if target == "mscclpp" else run_xml)(path, collective)
    assert tightcut.audit(path).blocks == exported.figures["blocks"] <= most


def test_a_broadcast_across_hosts_avoids_simple(tmp_path):
    result, path = tightcut.solve("mesh:2", "broadcast"), tmp_path / "a.xml"
    exported = tightcut.export(result, "rccl", path, size="4MB", ranks_per_host=1)
    assert ElementTree.parse(path).getroot().get("proto") == "LL"
    assert "should hang" in exported.summary()
    assert "root 0" in exported.conditions[0]
    assert "in one host" in tightcut.audit(chain(path, 1)).conditions[1]


@pytest.mark.parametrize("target", ["rccl", "mscclpp"])
@pytest.mark.parametrize(
    "collective", cases(["allreduce", "allgather", "reduce-scatter", "alltoall"], quick=1)
)
def test_step_schedules(collective, target, tmp_path):
    preset, options = "torus:2x2", {}
    if collective == "alltoall":  # Steps win only where merging messages pays.
        preset, options = "mesh:4", {"overhead": "20us"}
    result, path = tightcut.solve(preset, collective, size="1KB", **options), tmp_path / "program"
    assert result.solution.schedule.sends
    for in_place in (False, True):
        exported = tightcut.export(result, target, path, size="1KB", in_place=in_place)
        (run_plan if target == "mscclpp" else run_xml)(path, collective)
        assert not exported.solved_again


def test_groups_get_a_file_each_and_share_the_links(tmp_path):
    groups = [tightcut.Group("allgather", [0, 1]), tightcut.Group("allreduce", [1, 0])]
    result = tightcut.solve("mesh:2", groups=groups)
    exported = tightcut.export(result, "rccl", tmp_path / "out", size="64MB")
    for path, group in zip(exported.paths, groups, strict=True):
        run_xml(path, group.collective)
    # Each way, the link carries half of the first's 32 MB and all of the second's.
    assert exported.simulated_algbw == pytest.approx(50 * 64 / 48, rel=0.05)
    assert len({own["environment"]["MSCCL_ALGO_DIR"] for own in exported.to_dict()["groups"]}) == 2


@pytest.mark.parametrize("in_place", [True, slow(False)])
def test_an_allreduce_in_the_switch(in_place, tmp_path):
    fabric, path = star(90, 90, 4, smart=True), tmp_path / "plan.json"
    result = tightcut.solve(fabric, "allreduce")
    exported = tightcut.export(
        result, "mscclpp", path, size="64MB", in_place=in_place, max_blocks=2
    )
    assert exported.algbw == tightcut.audit(path, fabric, size=1).algbw == 90 * 4 // 5
    assert exported.simulated_algbw == pytest.approx(72, rel=0.03)
    run_plan(path, "allreduce")
    plan = json.loads(path.read_text())
    operations = plan["gpus"][0]["threadblocks"][1]["ops"]
    del operations[[op["name"] for op in operations].index("barrier")]
    path.write_text(json.dumps(plan))
    assert not tightcut.audit(path).correct


@pytest.mark.parametrize(("boxes", "in_place"), [(2, True), (2, False), slow(3, True)])
def test_an_allreduce_in_the_switches_of_several_boxes(boxes, in_place, tmp_path):
    names, path = [f"gpu{rank}" for rank in range(8 * boxes)], tmp_path / "plan.json"
    cables = [(name, f"box{rank // 8}", 90) for rank, name in enumerate(names)]
    cables += [(name, "network", 20) for name in names]
    hubs = [f"box{box}" for box in range(boxes)]
    topology = load_topology(fabric(names, [*hubs, "network"], cables)).with_smart_switches(hubs)
    options = {"size": 3 << 28, "in_place": in_place, "keep_schedule": True, "max_blocks": 4}
    exported = tightcut.export(tightcut.solve(topology, "allreduce"), "mscclpp", path, **options)
    run_plan(path, "allreduce")
    # Down a GPU's link: the result, the sum of its own eighth, and its pair's partial sums.
    partial = Fraction(boxes - in_place, 8 * boxes)
    assert exported.algbw == 90 / (1 + Fraction(1, 8) + 2 * partial)
    assert 0.85 * exported.algbw < exported.simulated_algbw < exported.algbw
    assert any("gstore" in condition for condition in exported.conditions)
    assert any("uint8" in condition for condition in exported.conditions)
    plan = json.loads(path.read_text())
    (pipeline,) = (op for op in plan["gpus"][0]["threadblocks"][0]["ops"] if "ops" in op)
    names = [op["name"] for op in pipeline["ops"]]
    pipeline["ops"].insert(0, pipeline["ops"].pop(names.index("re")))
    path.write_text(json.dumps(plan))
    assert not tightcut.audit(path).correct


def test_a_proxy_runs_out_of_memory_ids_or_of_semaphore_ids(tmp_path, monkeypatch):
    result, path = tightcut.solve("mesh:2"), tmp_path / "plan.json"
    options = {"size": "1MB", "ranks_per_host": 1}
    exported = tightcut.export(result, "mscclpp", path, max_blocks=1, **options)
    assert any("128 pairs" in own and "512 memory ids" in own for own in exported.conditions)
    plan = json.loads(path.read_text())

    def with_ports(count):
        for gpu in plan["gpus"]:
            (ports,) = (own for own in gpu["channels"] if own["channel_type"] == "port")
            ports["connected_to"] = [1 - gpu["id"]] * count
        return plan

    assert any("64 pairs" in own and "semaphore" in own for own in plan_conditions(with_ports(16)))
    assert plans.refusal(with_ports(1024)) is None
    assert "port channels per GPU" in plans.refusal(with_ports(1025))
    monkeypatch.setattr(plans, "MAX_SEMAPHORE_IDS", 1)
    with pytest.raises(tightcut.InputError, match="port channels per GPU"):
        tightcut.export(tightcut.solve("mesh:3"), "mscclpp", path, **options)


def pair_plan(path, protocol, blocks, **more):
    """An allgather in place on two ranks. `blocks` gives each one's operations, for a rank."""
    gpus = [
        {
            "id": rank,
            "input_chunks": 1,
            "output_chunks": 2,
            "scratch_chunks": 1,
            "channels": [{"channel_type": "memory", "connected_to": [1 - rank]}],
            "remote_buffers": [
                {"rank": 1 - rank, "type": kind, "access_channel_types": ["memory"]}
                for kind in "so"
            ],
            "threadblocks": [
                {
                    "id": number,
                    "channels": [{"channel_type": "memory", "channel_ids": [0]}],
                    "remote_buffer_refs": [
                        {"access_channel_type": "memory", "remote_buffer_ids": [0, 1]}
                    ],
                    "ops": operations,
                }
                for number, operations in enumerate(blocks(rank))
            ],
            **more,
        }
        for rank in (0, 1)
    ]
    plan = {"name": "a", "collective": "allgather", "protocol": protocol, "inplace": True}
    path.write_text(json.dumps(plan | {"gpus": gpus}))
    return path


def move(name, source, target, **more):
    def entry(where, index):
        return {"buffer_id" if where in (0, 1) else "type": where, "index": index, "size": 1}

    return {"name": name, "src_buff": [entry(*source)], "dst_buff": [entry(*target)], **more}


def test_packets(tmp_path):
    def operations(rank):
        return [move("ppkt", ("o", rank), (0, 0)), move("upkt", ("s", 0), ("o", 1 - rank))]

    path = pair_plan(tmp_path / "a.json", "LL", lambda rank: [operations(rank)])
    assert tightcut.audit(path, "mesh:2", **NO_DELAY).simulated_algbw == pytest.approx(50)
    for protocol, way, kind in (("LL", -1, "deadlock"), ("Simple", 1, "structure")):
        pair_plan(path, protocol, lambda rank, way=way: [operations(rank)[::way]])
        assert tightcut.audit(path).fault_kind == kind


@pytest.mark.parametrize(("first", "kind"), [(0, None), (1, "race")])
def test_semaphores_and_gets(first, kind, tmp_path):
    meet = [{"name": name, "channel_ids": [0]} for name in ("signal", "wait")] + [{"name": "nop"}]

    def blocks(rank):
        def half(number):
            far = 1 - rank
            return move("get", (1, far), ("o", far), tbg_info={"tb_id": number, "tbg_size": 2})

        def count(name, number):
            return {"name": f"sem_{name}", "semaphore_ids": [number]}

        nop = meet[-1]
        return [
            [count("acquire", 0), nop, half(0), nop, count("release", 1)],
            [*meet, count("release", 0), half(1), count("acquire", 1), nop, *meet],
        ]

    semaphores = [{"init_value": first}, {"init_value": 0}]
    path = pair_plan(tmp_path / "a.json", "Simple", blocks, semaphores=semaphores)
    audited = tightcut.audit(path, "mesh:2", **NO_DELAY)
    assert (audited.fault_kind, audited.simulated_algbw) == (
        kind,
        None if kind else pytest.approx(100),
    )


@pytest.mark.slow
@pytest.mark.parametrize("target", ["rccl", "mscclpp"])
def test_interpreted_and_compiled_agree(target, tmp_path, monkeypatch):
    def outcome():
        exported = tightcut.export(result, target, path, size="56MB", keep_schedule=True)
        return exported.timings, path.read_text()

    result, path = tightcut.solve("dgx1", "allreduce"), tmp_path / "program"
    with always_compiling():
        compiled = outcome()
    monkeypatch.setattr(Kernel, "is_disabled", True)
    assert outcome() == compiled
