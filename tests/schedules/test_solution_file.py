import json
import os
from pathlib import Path

import pytest

import tightcut

from fabrics import fabric, star
from harness import REPOSITORY, command_in_a_process, saved, written

# Files as each format version wrote them. They are never written again.
STORED = sorted((Path(__file__).parent / "stored").glob("*.json"))

BY_ANOTHER_PROGRAM = {
    "format": "tightcut/1",
    "kind": "collective",
    "collective": "allgather",
    "topology": fabric("ab", ["sw"], [("a", "sw", 300), ("b", "sw", 300)]),
    "routes": [["a", "sw", "b"], ["b", "sw", "a"]],
    "trees": [
        {"root": "a", "phase": "broadcast", "share": "1/2", "routes": [0]},
        {"root": "b", "phase": "broadcast", "share": "1/2", "routes": [1]},
    ],
    "certificate": {},
}


def test_a_file_without_a_certificate_is_feasible(tmp_path):
    result = tightcut.verify(written(tmp_path, BY_ANOTHER_PROGRAM))
    assert (result.status, result.algbw, result.bound, result.height) == ("feasible", 600, None, 1)
    proved = BY_ANOTHER_PROGRAM | {"certificate": {"cut": ["a"]}}
    assert tightcut.verify(written(tmp_path, proved)).status == "optimal"


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_stored_files_open_whole(path, tmp_path):
    document, result = json.loads(path.read_text()), tightcut.verify(path)
    assert (result.status, str(result.algbw)) == (document["status"], str(document["algbw"]))
    again = saved(result, tmp_path)
    # A fabric may be spelt with directed links or duplex ones, but their order is part of a proof.
    assert tightcut.load_topology(again["topology"]) == tightcut.load_topology(
        document.pop("topology")
    )
    assert again.items() >= document.items()
    assert result.status == "infeasible" or tightcut.run(path).correct


@pytest.mark.parametrize("name", ["schedule.json", "schedule.json.gz"])
def test_odd_names_survive(name, tmp_path):
    names = ["<b>&", 'q"\n', "γ", 7]  # noqa: RUF001
    result = tightcut.solve(fabric(names, ["a,b"], [(n, "a,b", "31.5") for n in names]))
    result.save(tmp_path / name)
    assert tightcut.verify(tmp_path / name).topology.names == (*names, "a,b")
    assert tightcut.solve(tmp_path / name).algbw == 42


@pytest.mark.slow
def test_solving_twice_writes_the_same_file(tmp_path):
    assert saved(tightcut.solve("mi250:2"), tmp_path) == saved(tightcut.solve("mi250:2"), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "solve examples/cables.csv --collective allreduce",
        "wafer remedy examples/flows.json --by placement",
        "gnn partition examples/papers.csv --parts 3 --bound none",
        "jobs simulate examples/jobs.csv --nodes 2 --policy sbs",
    ],
)
def test_the_order_of_sets_does_not_show_in_a_file(line, tmp_path):
    for seed in "12":
        options = {"cwd": REPOSITORY, "env": os.environ | {"PYTHONHASHSEED": seed}}
        command_in_a_process(*line.split(), "-o", tmp_path / seed, **options)
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (BY_ANOTHER_PROGRAM | {"format": "tightcut/2"}, "upgrade tightcut"),
        (BY_ANOTHER_PROGRAM | {"kind": "weather"}, "unknown to this version"),
        (BY_ANOTHER_PROGRAM | {"trees": 3}, r"\$\.trees"),
        (BY_ANOTHER_PROGRAM["topology"], "not a solution file"),
        (json.dumps(BY_ANOTHER_PROGRAM)[:-40], "cut off"),
    ],
)
def test_unreadable_files(content, cause, tmp_path):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.verify(written(tmp_path, content))


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    result, path = tightcut.solve(star(1, 1)), written(tmp_path, "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(tightcut.InputError, match="No space left"):
        result.save(path)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("input", "old")]
