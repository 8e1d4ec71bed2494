from fractions import Fraction

import pytest

import tightcut

from harness import written
from samples import LOG

SHARE = Fraction(200) / Fraction(450 * 8, 14)


def unnamed(redop, root, algbw, busbw):
    half = f"1.0 {algbw} {busbw} 0"
    header = "# size count type redop root" + " time algbw busbw #wrong" * 2
    return f"{header}\n8 2 float {redop} {root} {half} {half}\n"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: "".join(f"[1,0]<stdout>:{line}\n" for line in text.splitlines()),
        lambda text: "".join(f" 0: {line}\n" for line in text.splitlines()),
        lambda text: text.replace(".", ","),
        lambda text: text.upper(),
        lambda text: text.replace("\n", "\nnode1:7:7 [0] NCCL INFO Connected all rings\n"),
        lambda text: text.replace("#wrong", "#wrong i_min i_p99").replace("      0", " 0 1.5 2.5"),
    ],
)
def test_layouts(save, tmp_path):
    assert tightcut.efficiency("dgx-h100", written(tmp_path, save(LOG))).shares == [SHARE]


def test_the_columns_tell_the_collectives_of_several_runs_apart(tmp_path):
    runs = [
        ("sum", -1, 8, 14),
        ("sum", -1, 8, 7),
        ("none", -1, 8, 7),
        ("none", 3, 8, 8),
        ("max", 0, 8, 8),
    ]
    answer = tightcut.efficiency("dgx1", written(tmp_path, "".join(unnamed(*run) for run in runs)))
    found = [(run["collective"], run["bound"]) for run in answer.to_dict()["runs"]]
    assert found == [
        ("allreduce", "600/7"),
        ("reduce-scatter", "1200/7"),
        ("allgather", "1200/7"),
        ("broadcast", "150"),
        ("reduce", "150"),
    ]
    assert "not an alltoall" in answer.assumptions[0]
    told = tightcut.efficiency("dgx1", written(tmp_path, unnamed(*runs[2])), "alltoall")
    assert told.shares == [Fraction(8, 75)]


@pytest.mark.parametrize(
    ("text", "topology", "collective", "cause"),
    [
        (LOG, "dgx-h100:2", None, "line 7: the run had 8 ranks, but the fabric has 16"),
        (LOG, "dgx-h100", "allgather", "the log says allreduce"),
        (unnamed("sum", -1, 80, 140), "dgx2", None, "1.750 times algbw"),
        (LOG[: LOG.index("200.00")], "dgx-h100", None, "line 10: .* cut off"),
        (LOG[: LOG.index("     1000000")], "dgx-h100", None, "no measured row"),
        ("hello", "dgx-h100", None, "no nccl-tests table"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_logs_that_do_not_fit(text, topology, collective, cause, tmp_path):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.efficiency(topology, written(tmp_path, text), collective)
