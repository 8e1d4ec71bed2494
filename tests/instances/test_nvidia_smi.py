import gzip
from fractions import Fraction

import pytest

import tightcut

from fabrics import smi_matrix, uniform_rows
from harness import shared_file, written

MIXED = smi_matrix(["X NV2 NV1", "NV2 X NV1", "NV1 NV1 X"])


def links_of(topology):
    names = topology.names
    return {(names[k.source], names[k.target]): k.bandwidth for k in topology.links}


@pytest.mark.parametrize(
    ("name", "options", "algbw"),
    [
        ("dgx1_v100_tabs", {}, "1200/7"),
        ("dgx_a100_nv12", {}, "2400/7"),
        ("h100_8gpu_nv18_empty_affinity", {}, "3600/7"),
        ("a100_4gpu_nv4_direct", {}, "400"),
        ("hopper_4gpu_nv6_direct", {}, "600"),
        ("gb200_tray_4gpu_nv18", {"gpu": "Blackwell"}, "1200"),
        # N GPUs that each take in B give N B / (N - 1).
        ("desktop_2gpu_nv2_bridge", {}, "100"),
        ("nv8_8gpu_cropped_paste", {}, "1600/7"),
        ("pcie_5gpu_phb_issue_paste", {"pcie_rate": 16}, "20"),
    ],
)
def test_real_outputs(name, options, algbw):
    path = shared_file(f"topologies/nvidia-smi/{name}.txt")
    result = tightcut.solve(tightcut.load_topology(path, **options))
    assert (result.status, result.algbw) == ("optimal", Fraction(algbw))


def test_every_real_output_solves_and_runs():
    paths = sorted(shared_file("topologies/nvidia-smi").glob("*.txt"))
    assert paths
    for path in paths:
        result = tightcut.solve(path, "allreduce")
        assert result.status == "optimal"
        assert result.topology.assumptions
        assert tightcut.run(result).correct


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.expandtabs(8),
        lambda text: text.replace("\t", "\u00a0"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: gzip.compress(text.encode(), mtime=0),
        lambda text: f"$ nvidia-smi topo -m\n{text}$ ",
        lambda text: f"```\n{text}```",
        lambda text: "".join(f"> {line}\n" for line in text.splitlines()),
        lambda text: text.replace("\tGPU0", "\t\x1b[4mGPU0").replace(
            "Affinity\n", "Affinity\x1b[0m\n"
        ),
        lambda text: text.replace("\tGPU0", "\t[4mGPU0"),
        lambda text: text.replace("\t", " | "),
        lambda text: text.replace("NV2\t", "NV2\n"),
        lambda text: text + text,
    ],
)
def test_a_paste_gives_the_clean_result(save, tmp_path):
    topology = tightcut.load_topology(written(tmp_path, save(MIXED)))
    one_way = {("gpu0", "gpu1"): 50, ("gpu0", "gpu2"): 25, ("gpu1", "gpu2"): 25}
    assert links_of(topology) == one_way | {(b, a): rate for (a, b), rate in one_way.items()}


@pytest.mark.parametrize(
    ("gpus", "cell", "options", "algbw"),
    [
        (8, "NV12", {}, "2400/7"),
        (4, "NV4", {}, "400"),
        (4, "NV4", {"nvlink": "switch"}, "400/3"),
        (4, "NV6", {"gpu": "Tesla V100-SXM3"}, "200"),
        (2, "NV4", {"gpu": "RTX 3090"}, "112.5"),
        (8, "NV18", {"nvlink_rate": "20.5"}, "2952/7"),
        (8, "NV12", {"ranks": [5, 1]}, "600"),
        (4, "PIX", {"gpu": "h100"}, "84"),
    ],
)
def test_switch_or_cables(gpus, cell, options, algbw, tmp_path):
    path = written(tmp_path, smi_matrix(uniform_rows(gpus, cell)))
    assert tightcut.solve(tightcut.load_topology(path, **options)).algbw == Fraction(algbw)


def test_bridged_pairs_share_the_link_between_cpus(tmp_path):
    rows = ["X NV12 SYS SYS", "NV12 X SYS SYS", "SYS SYS X NV12", "SYS SYS NV12 X"]
    path = written(tmp_path, smi_matrix(rows, ["0-15", "0-15", "16-31", "16-31"]))
    topology = tightcut.load_topology(path, cpu_rate=10)
    assert tightcut.solve(topology).algbw == 20  # Half of the message crosses each way.
    assert not any("cpu_rate=" in assumption for assumption in topology.assumptions)
    assert any("pcie_rate=" in assumption for assumption in topology.assumptions)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (smi_matrix(["X NV2 NV1", "NV2 X", "NV1 NV1 X"]), {}, "line 3: the matrix is ragged"),
        (MIXED[: MIXED.index("\nGPU2")], {}, "cut off: GPU2 has no row"),
        (smi_matrix(["X NV2", "NV1 X"]), {}, "the way back is NV2"),
        (smi_matrix(["X NV2", "X NV2"]), {}, "X in its own column"),
        (smi_matrix(["X NV0", "NV0 X"]), {}, "no link at all"),
        (MIXED.replace("\nGPU2", "\nGPU1"), {}, "GPU1 is listed twice"),
        (MIXED + smi_matrix(uniform_rows(2, "NV4")), {}, "second, different matrix"),
        (MIXED, {"nvlink": "switch"}, "same NV number"),
        (MIXED, {"gpu": "abacus"}, "unknown GPU model"),
        (MIXED, {"ranks": [0, 3]}, "from 0 to 2"),
        (smi_matrix(uniform_rows(8, "NV18")), {"gpu": "a100"}, "at most 12"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_damaged_matrices_are_refused(text, options, cause, tmp_path):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.load_topology(written(tmp_path, text), **options)
