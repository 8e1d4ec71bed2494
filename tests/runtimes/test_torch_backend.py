"""The folder of schedules, the choice among them and the library, and real PyTorch programs."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import tightcut
from tightcut.collective.running.dispatching import Dispatcher, Use
from tightcut.collective.running.repertoire import Repertoire
from tightcut.instances.collective.problem import Collective
from tightcut.runtimes.processes import Backend, run_ranks

from fabrics import fabric
from harness import written

GATHER = Collective.ALLGATHER, None
RING = tightcut.load_topology("torus:4")


@cache
def solved(ranks=(0, 1, 2, 3), collective="allgather", **options):
    return tightcut.solve(RING.with_ranks(ranks), collective, **options)


def indexed(folder, *files):
    solved().save(folder / "a.json")
    index = {"format": "tightcut/1", "kind": "index", "files": files}
    written(folder, json.dumps(index), "index.json")
    return Repertoire.load(folder)


def test_a_folder_gives_each_size_its_fastest_schedule(tmp_path):
    # A slow cable reaches c in one hop, and the fast ones in two.
    triangle = fabric("abc", "", [("a", "b", 50), ("b", "c", 50), ("a", "c", 1)])
    direct = [tightcut.Tree("a", [["a", "b"], ["a", "c"]])]
    tightcut.check(triangle, direct, collective="broadcast").save(tmp_path / "low.json.gz")
    tightcut.solve(triangle, "broadcast").save(tmp_path / "wide.json")
    written(tmp_path, "not a schedule", "notes.txt")
    repertoire = Repertoire.load(tmp_path)
    low, wide = repertoire.entries
    assert wide.result.algbw > low.result.algbw
    assert [repertoire.choice(low.key, size) for size in (16, 1 << 19)] == [low, wide]


def test_an_index_gives_ranges_and_leaves_some_to_the_library(tmp_path):
    repertoire = indexed(
        tmp_path,
        {"path": "a.json", "min_size": 100, "max_size": 199, "chunks": 7},
        {"path": "a.json", "min_size": 200, "max_size": 999},
        {"path": None, "collective": "AllGather", "min_size": 300, "max_size": 399},
    )
    served = [
        size for size in (99, 100, 299, 300, 399, 400, 999, 1000) if repertoire.serves(GATHER, size)
    ]
    assert served == [100, 299, 400, 999]
    assert [repertoire.choice(GATHER, size).chunks_for(size) for size in (199, 200)] == [7, 1]
    assert not repertoire.serves((Collective.ALLREDUCE, None), 100)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ({"path": "../a.json"}, r"index.json: files\[0\]: the folder has no solution file"),
        ({"path": None}, 'needs its "collective"'),
        ({"path": "a.json", "min_size": 2, "max_size": 1}, "is above"),
        ({"path": "a.json", "minsize": 2}, "unknown field `minsize`"),
        ({"path": "a.json", "chunks": 0}, "chunks"),
    ],
)
def test_a_bad_index(tmp_path, line, words):
    with pytest.raises(tightcut.InputError, match=words):
        indexed(tmp_path, line)


def test_schedules_that_cannot_be_used(tmp_path):
    groups = tightcut.solve(RING, groups=[tightcut.Group("allreduce", [0, 1])])
    for schedules, words in [
        (tmp_path, "has no solution file"),
        ([], "at least one"),
        ([3], "expected a result"),
        ([solved(), solved(shards=(1, 2, 1, 1))], "different amounts"),
        ([solved(), groups], "for groups"),
        (groups, "for groups"),
    ]:
        with pytest.raises(tightcut.InputError, match=words):
            Repertoire.load(schedules)
    with pytest.raises(tightcut.InputError, match="choose from gloo, nccl"):
        tightcut.torch_backend(solved(), library="ucc")


def test_a_subgroup_is_known_by_its_names_or_from_the_index(tmp_path):
    both = Repertoire.load([solved(), solved((2, 3))])
    served = [both.for_group(ranks, 4).entries for ranks in (range(4), [2, 3], [3, 2], [0, 1])]
    assert served == [both.entries[:1], both.entries[1:], [], []]
    listed = indexed(tmp_path, {"path": "a.json", "ranks": [4, 5, 6, 7]})
    assert [len(listed.for_group(range(at, at + 4), 8).entries) for at in (0, 4)] == [0, 1]
    with pytest.raises(tightcut.InputError, match="has 4 ranks, but 8 processes run"):
        both.for_group(range(8), 8)


def test_the_library_keeps_what_it_does_better():
    repertoire, times = Repertoire.load(solved()), [(3.0, 1.0), (1.0, 3.0)]
    faster = Dispatcher(repertoire, Use.FASTER)
    sizes = [1000, 1 << 20, 3 << 19, 1 << 21, 1 << 20]
    answers = [faster.is_ours(GATHER, size, "cpu", times.pop) for size in sizes]
    assert (answers, times) == ([False, True, True, False, True], [])
    always = Dispatcher(repertoire, Use.ALWAYS)
    assert [always.is_ours(GATHER, size, "cpu", times.pop) for size in (0, 4)] == [False, True]


@pytest.mark.slow
def test_ddp_and_fsdp_get_the_same_losses(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    (folder := tmp_path / "schedules").mkdir()
    for collective in Collective:
        solved(collective=collective).save(folder / f"{collective}.json")
        solved((0, 1), collective).save(folder / f"pair-{collective}.json")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    request = {"folder": str(folder), "store": str(tmp_path / "store")}
    for rank, found in enumerate(run_ranks(Backend.TORCH, "training", request, [{}] * 4)):
        for use in ("always", "faster"):
            np.testing.assert_allclose(found[f"{use} losses"], found["gloo losses"], rtol=1e-5)
            np.testing.assert_array_equal(found[f"{use} data"], found["gloo data"])
        assert set(found["always world"]) == set(Collective)
        assert ("allreduce" in found["always pair"].tolist()) == (rank < 2)
        assert ("reduce-scatter" in found["always shard"].tolist()) == (rank < 2)
        np.testing.assert_allclose(found["halves"], 60_000, rtol=2e-3)
        assert found["races"] == 1
        assert found["batches"].tolist() == [i % 8 for i in range(50)]


@pytest.mark.slow
@pytest.mark.parametrize("is_repaired", [False, True], ids=["compact", "on a spare host"])
def test_each_group_of_a_job_runs_its_part_of_a_plan(is_repaired, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    boxes = tightcut.load_topology("rail-optimised:3").with_ranks(
        [0, 1, 2, 3, 8, 9, 10, 11, *range(16, 20)]
    )
    plan = tightcut.plan(boxes, tp=2, ep=2, sharding="fsdp", spare="host2")
    (tightcut.repair(plan, remove="host0/gpu1") if is_repaired else plan).save(
        tmp_path / "plan.json"
    )
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent))
    request = {"plan": str(tmp_path / "plan.json"), "store": str(tmp_path / "store")}
    for found in run_ranks(Backend.TORCH, "planned_job", request, [{}] * 8):
        np.testing.assert_array_equal(found["data"], found["gloo data"])
        np.testing.assert_allclose(found["losses"], found["gloo losses"], rtol=1e-5)
        assert {name: found[name].tolist() for name in ("tp", "ep", "dp", "other")} == {
            "tp": ["allreduce"],
            "ep": ["alltoall"],
            "dp": ["allgather", "reduce-scatter"],
            "other": [],
        }
