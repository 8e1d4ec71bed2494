"""Training on wafers of the user's own, workloads from ASTRA-sim, and the account of the paper."""

from fractions import Fraction

import pytest

import tightcut
from tightcut import InputError, wafer
from tightcut.instances.wafer.design import PRESETS, load_design
from tightcut.schedules.wafer.link_loads import fabric_of

from harness import written

TINY = {"npus": 4, "per_switch": 2, "name": "mine"}
SMALL = {"layers": 10, "parameters": "1e9", "flops": "1e12", "activations": "1e6", "batch": 8}
LAYERS = """HYBRID_TRANSFORMER\tmodel_parallel_NPU_group: 2
2
first  -1 1000 ALLREDUCE 3000 2000 NONE 0 3000 ALLREDUCE 9000 10
second -1 4000 ALLGATHER 600 5000 ALLTOALL 1200 6000 ALLREDUCE 9000 10
"""


def times(model, shape=TINY, **options):
    return wafer.train(model, wafer=shape, **options).models[0]["fabrics"]["mine"]


def algbw(shape, strategy, phase, fabric="wafer"):
    rates = wafer.bandwidth(strategy, wafer=shape).rates
    return next(rate.algbw for rate in rates if (rate.phase, rate.fabric) == (phase, fabric))


@pytest.mark.parametrize("name", PRESETS)
def test_the_presets_are_the_fabrics_that_solve_takes(name):
    fabric, topology = fabric_of(load_design({"wafer": name})), tightcut.load_topology(f"{name}:io")
    links = {(topology.names[a], topology.names[b]): rate for a, b, rate, _ in topology.links}
    assert {(fabric.names[a], fabric.names[b]): r for (a, b), r in fabric.rates.items()} == links


@pytest.mark.parametrize("side", [2, 3, 4, 8])
def test_the_hotspot_of_a_square_mesh(side):
    mesh, _ = wafer.bandwidth("1,2,1", wafer={"mesh": [side, side], "io_rate": 10}).hotspots
    assert mesh.demand == (2 * side - 1) * 10


def test_rates_of_other_wafers_in_closed_form():
    three = {"npus": 8, "levels": 3, "per_switch": 2, "uplinks": [1, 1], "uplink_rate": 100}
    assert algbw(three, "8,1,1", "mp") == 100
    # Each of two NPUs sends half a message over its lowest uplink, and then a quarter.
    assert algbw(three | {"in_network": False}, "8,1,1", "mp") == 100 / Fraction(3, 2)
    assert algbw(three, "1,8,1,8", "ep") == 100 / Fraction(4 * 4, 8)
    damaged = {"npus": 4, "per_switch": 2, "dead": ["l1-0/up1", "npu0-npu1"]}
    assert algbw(damaged, "2,2,1", "dp") == 1500
    assert algbw(damaged, "2,2,1", "mp", "fred-mesh") == 375
    assert wafer.bandwidth("2,1,1", npus=9, dead=["npu0", "io1"]).hotspots[0].io_share <= 1
    with pytest.raises(InputError, match="no way from"):
        wafer.bandwidth("2,1,1", npus=3, dead=["npu1"])
    with pytest.raises(InputError, match="needs an I/O controller"):
        times(SMALL, TINY | {"io_controllers": 0}, strategy="1,1,1", mode="streaming")


def test_each_call_pays_the_latency_of_its_links():
    plain, slow = (times(SMALL, TINY | {"latency": t}, strategy="2,2,1") for t in (0, "1e-6"))
    assert slow["mp"] - plain["mp"] == Fraction(4 * 10 * 8 * 2, 10**6)
    assert slow["dp"] - plain["dp"] == Fraction(4, 10**6)


def test_streaming_runs_beside_compute_and_hides_the_bubble():
    options = {"strategy": "1,2,2", "mode": "streaming", "microbatches": 2}
    streaming = Fraction(3 * 2, 8 * 128)
    fast, slow = (times(SMALL, **options, compute_time=seconds) for seconds in ("0.001", 1))
    assert (fast["compute"] + fast["streaming"], slow["streaming"]) == (streaming, 0)
    assert slow["pp"] == 2 * 5 * Fraction(8 * 2, 1000) / 3000
    assert slow["bubble"] == (1 + slow["pp"]) / (2 * 5)


def test_experts_send_their_tokens():
    model = {"layers": 2, "hidden": 1000, "sequence": 100, "experts": 4, "active_experts": 2}
    assert times(model, strategy="1,4,1,4")["ep"] == 8 * Fraction(16 * 2 * 2, 10**4) * 3 / 4 / 3000


def test_the_curve_is_the_model_at_other_compute_times():
    training = wafer.train(SMALL, wafer=TINY, strategy="2,2,1")
    point = training.models[0]["curve"][2]
    assert (
        times(SMALL, strategy="2,2,1", compute_time=point["compute"])["speedup"] == point["speedup"]
    )
    assert "by compute time" in str(training)


def test_a_text_workload_by_hand(tmp_path):
    found = times(written(tmp_path, LAYERS, "layers.txt"))
    assert (found["strategy"], found["compute"] * 10**9) == ((2, 2, 1), 21020)
    assert (found["mp"] * 10**9, found["dp"] * 10**9) == (Fraction(3000 + 1200 + 600, 3000), 6)
    again = LAYERS.replace(": 2", ": 2 checkpoints: 1 0 checkpoint_initiates: 1 1")
    assert times(written(tmp_path, again, "again.txt"))["compute"] * 10**9 == 22020
    data = times(written(tmp_path, "DATA\r\n" + LAYERS.split("\n", 1)[1], "data.txt"))
    assert (data["strategy"], data["mp"], data["dp"]) == ((1, 4, 1), 0, found["dp"])


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (LAYERS.replace("\n2\n", "\n3\n"), {}, "3 layers, but 2 follow"),
        (LAYERS.replace("\n2\n", "\n"), {}, "number of layers"),
        (LAYERS.replace(" 10\n", "\n"), {}, "line 3: a layer has 12 columns"),
        (LAYERS.replace("ALLGATHER", "FORWARD"), {}, "not a collective"),
        (LAYERS.replace("4000", "-4"), {}, "line 4: a compute time"),
        (LAYERS, {"strategy": "1,2,2"}, "are for MP = 2"),
        (LAYERS, {"search": True}, "one strategy"),
        (LAYERS.replace("model_parallel_NPU_group: 2", ""), {}, "does not say its MP"),
        ("MICRO\n1\nx -1 0 NONE 0 0 NONE 0 0 NONE 0 0", {}, "neither computes nor sends"),
    ],
)
def test_bad_text_workloads(tmp_path, text, options, words):
    with pytest.raises(InputError, match=words):
        times(written(tmp_path, text, "layers.txt"), **options)


def test_a_chakra_trace_by_hand(tmp_path):
    def field(number, data):
        return bytes([8 * number + 2, len(data)]) + data

    def attribute(name, value):
        return field(10, field(1, name) + bytes([72, value]))

    compute = b"\x08\x01" + field(2, b"x_BWD_WG") + b"\x18\x04\x38\x07"
    call = b"\x08\x02\x18\x07" + attribute(b"comm_type", 0) + attribute(b"comm_size", 90)
    records = [field(1, b"0.0.4"), compute, call + field(5, b"\x01"), call, call]
    data = b"".join(bytes([len(record)]) + record for record in records)
    (tmp_path / "w.0.et").write_bytes(data)
    found = times(tmp_path / "w.0.et", strategy="2,2,1")
    assert [found[key] * 10**9 for key in ("compute", "dp", "mp")] == [
        7000,
        Fraction("0.03"),
        Fraction("0.06"),
    ]
    for damaged in (data[:-1], b"\x00\x01\x07", b"\x00\x02\x18\x05", b"\x00", b"\x80"):
        (tmp_path / "w.0.et").write_bytes(damaged)
        with pytest.raises(InputError, match="trace"):
            times(tmp_path / "w.0.et")


@pytest.mark.slow
def test_a_trace_from_chakras_own_converter_agrees_with_its_text(tmp_path):
    converter = pytest.importorskip("chakra.src.converter.text_converter")
    text = written(tmp_path, "DATA\n" + LAYERS.split("\n", 1)[1], "data.txt")
    converter.TextConverter(str(text), str(tmp_path / "data"), 1, 1).convert()
    found = times(tmp_path / "data.0.et")
    assert found["dp"] == times(text)["dp"]
    # It writes cycles as microseconds, without the updates and the first layer's input gradient.
    assert found["compute"] * 10**6 == 21020 - 20 - 2000


@pytest.mark.slow
def test_the_account_of_the_paper():
    account = wafer.paper()
    assert [
        row["published"] for row in account.bandwidths if row["bandwidth"] != row["published"]
    ] == [1850]
    resnet, *_, largest = account.speedups
    assert largest["speedup"] == Fraction(1152, 750)
    # Bound by streaming on the mesh and by compute on the tree, the speed-up is their ratio.
    assert largest["implied_compute"] == pytest.approx(float(largest["compute"]) * 1.536 / 1.4)
    mesh, tree = (0.12 * 1.9 / rate for rate in (1500, 3000))
    assert (resnet["implied_compute"] + mesh) / (resnet["implied_compute"] + tree) == pytest.approx(
        1.41
    )
    means = account.to_dict()["means"]
    assert [(row["strategies"], row["training"]["published"]) for row in means] == [
        (18, "1.63"),
        (18, "1.44"),
    ]
    assert "1781.25 / 1850" in str(account)
