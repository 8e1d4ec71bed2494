"""`tune`: its files, their ranges, and the gains that it claims."""

import json
import math
import random
import shlex
import subprocess
from itertools import groupby, pairwise, product
from pathlib import Path

import pytest

import tightcut
from tightcut.collective.running.repertoire import Repertoire
from tightcut.instances.collective.problem import Collective
from tightcut.runtimes.collective.inspection import inspect_program
from tightcut.solvers.collective.tuning.ranges import FILE_COST, LEAST_GAIN, divide

from fabrics import fabric
from harness import command, slow, written

ONE_SIZE = {"collective": "allreduce", "min_size": "64MB", "max_size": "64MB"}


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned") / "it's here"
    return tightcut.tune("mesh:3", "rccl", folder, collective="allgather,allreduce", factor=32)


@pytest.mark.parametrize("seed", range(20))
def test_the_division_is_the_best_by_brute_force(seed):
    rng = random.Random(seed)
    seconds = [[rng.uniform(0.93, 1.01) for _ in range(5)] for _ in range(2)]

    def cost(owners):
        times = [seconds[owner][at] for at, owner in enumerate(owners) if owner is not None]
        if any(time * LEAST_GAIN > 1 for time in times):
            return math.inf
        files = sum(owner is not None for owner, _ in groupby(owners))
        return sum(map(math.log, times)) + FILE_COST * files

    found = [owner for owner, positions in divide(seconds, [1] * 5) for _ in positions]
    assert cost(found) == pytest.approx(min(map(cost, product([None, 0, 1], repeat=5))))


def test_no_file_begins_where_the_loader_cannot_say_so():
    assert [own.owner for own in divide([[1, 1], [1.5, 0.1]], [2, 2], starts=1)] == [1]


def test_ranges_meet_and_only_gains_get_a_file(tuned):
    for ranges in (tuned.ranges, tuned.torch_ranges):
        assert {own.path is None for own in ranges} == {True, False}
        for _, group in groupby(ranges, lambda own: own.collective):
            own = list(group)
            assert (own[0].min_size, own[-1].max_size) == (1 << 10, 1 << 30)
            assert all(low.max_size + 1 == high.min_size for low, high in pairwise(own))
        for own in ranges:
            assert all((timing.gain >= LEAST_GAIN) == bool(own.path) for timing in own.timings)


def test_each_file_is_right_has_its_range_and_takes_the_time_claimed(tuned):
    assert sorted(tuned.paths) == sorted(map(str, Path(tuned.folder, "programs").iterdir()))
    for own in (own for own in tuned.ranges if own.path):
        inspection = inspect_program(Path(own.path).read_text())
        assert (inspection.fault, inspection.refusals["rccl"]) == (None, None)
        assert (inspection.sizes, inspection.blocks) == ((own.min_size, own.max_size), own.blocks)
        first = own.timings[0]
        again = tightcut.simulate(own.path, first.size, topology="mesh:3")
        assert again.seconds == pytest.approx(first.seconds, rel=0.01)


def test_the_script_and_the_table(tuned):
    words = shlex.split(Path(tuned.script).read_text(), comments=True)
    assert f"MSCCL_ALGO_DIR={Path(tuned.folder, 'programs').resolve()}" in words
    assert set(words[::2]) == {"export"}
    assert Path(tuned.folder, "gains.txt").read_text() == f"{tuned}\n"
    assert json.loads(json.dumps(tuned.to_dict()))["paths"] == tuned.paths


def test_the_back_end_follows_the_table(tuned):
    repertoire = Repertoire.load(tuned.torch_folder)
    for own in tuned.torch_ranges:
        key = Collective(own.collective), None
        assert not any(repertoire.serves(key, size) for size in (1023, (1 << 30) + 1))
        for size in (own.min_size, own.max_size):
            assert repertoire.serves(key, size) == bool(own.path)
        if own.path:
            chosen = repertoire.choice(key, own.min_size).result
            seconds = tightcut.simulate(chosen, own.timings[0].size).seconds
            assert seconds == pytest.approx(own.timings[0].seconds)


def test_one_cable_leaves_all_to_the_library_and_replaces_an_earlier_run(tmp_path):
    assert tightcut.tune("mesh:3", "msccl", tmp_path, **ONE_SIZE).paths
    sizes = "--min-size", "1KB", "--max-size", "1MB", "--factor", 1024
    words = "tune", "mesh:2", "--to", "msccl", "-o", tmp_path, "--collective", "allgather", *sizes
    ran = command(*words, "--latency", "2us", "--overhead", "0", "--json")
    (only,) = json.loads(ran.stdout)["ranges"]
    assert only["path"] is None
    # Each rank sends its half once: by LL if it is short, and else with a flag behind it.
    rate = float(tightcut.load_topology("mesh:2").links[0].bandwidth) * 1e9
    expected = [2e-6 + 1024 / rate, 4e-6 + (1 << 19) / rate]
    assert [timing["baseline_seconds"] for timing in only["timings"]] == pytest.approx(expected)
    assert not any((tmp_path / "programs").iterdir())
    assert "export" not in (tmp_path / "env.sh").read_text()
    assert not Repertoire.load(tmp_path / "torch").serves((Collective.ALLGATHER, None), 4096)


def test_a_profile_charges_both_sides(tmp_path):
    from tightcut.instances.collective.profile import Profile

    plain = tightcut.tune("mesh:3", "torch", tmp_path, **ONE_SIZE)
    later = tightcut.tune("mesh:3", "torch", tmp_path, profile=Profile(launch=1e-5), **ONE_SIZE)
    (before,), (after,) = plain.ranges[0].timings, later.ranges[0].timings
    assert after.seconds - before.seconds == pytest.approx(1e-5)
    assert after.baseline_seconds - before.baseline_seconds == pytest.approx(1e-5)


@pytest.mark.parametrize("target", ["mscclpp", slow("msccl-azure")])
def test_the_budget_of_blocks(target, tmp_path):
    (own,) = tightcut.tune("mesh:3", target, tmp_path, max_blocks=4, **ONE_SIZE).ranges
    judged = tightcut.audit(own.path)
    assert (judged.correct, judged.runtimes[target]) == (True, None)
    assert judged.blocks <= 4
    assert all(text in (tmp_path / "env.sh").read_text() for text in judged.conditions)


@pytest.mark.slow
def test_msccl_gets_no_more_files_than_it_loads(tmp_path):
    tuned = tightcut.tune("mesh:3", "msccl", tmp_path, factor=32)
    assert len(tuned.paths) == 4
    assert any("loads 4 files" in note for note in tuned.notes)
    assert tuned.environment["MSCCL_XML_FILES"].split(":") == tuned.paths


def test_other_files_are_neither_loaded_nor_lost(tmp_path):
    (tmp_path / "programs").mkdir()
    mine = written(tmp_path / "programs", "mine", "notes.xml")
    with pytest.raises(tightcut.InputError, match=r"notes\.xml: would be loaded"):
        tightcut.tune("mesh:2", "rccl", tmp_path)
    assert mine.read_text() == "mine"


@pytest.mark.parametrize(
    ("fabric", "target", "options", "cause"),
    [
        ("mesh:2", "chakra", {}, "unknown target"),
        ("mesh:2", "torch", {"max_blocks": 4}, "does not apply to torch"),
        ("mesh:2", "mscclpp", {"protocol": "LL"}, "does not apply to mscclpp"),
        ("mesh:2", "mscclpp", {"collective": "reduce"}, "plans have no reduce"),
        ("mesh:2", "msccl", {"collective": "alltoall", "in_place": True}, "never runs"),
        ("mesh:2", "rccl", {"root": 1}, "only to a broadcast"),
        ("mesh:257", "rccl", {}, "up to 256 ranks"),
    ],
)
def test_refusals_write_nothing(fabric, target, options, cause, tmp_path):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.tune(fabric, target, tmp_path / "out", **options)
    assert not any(tmp_path.iterdir())


def test_a_users_own_script_is_not_replaced(tmp_path):
    (tmp_path / "env.sh").write_text("export MINE=1\n")
    with pytest.raises(tightcut.InputError, match="your own"):
        tightcut.tune("ring:3", "torch", tmp_path, min_size="1KB", max_size="1KB")
    assert (tmp_path / "env.sh").read_text() == "export MINE=1\n"


def test_a_time_limit_leaves_the_later_sizes_to_the_library(clock, tmp_path):
    def progress(stage, done):
        clock.advance(100 * (stage == "simulating" and done is not None))

    options = {"collective": "allreduce", "factor": 32, "progress": progress}
    start, tuned = (
        clock.seconds,
        tightcut.tune("mesh:3", "rccl", tmp_path, time_limit=500, **options),
    )
    assert clock.seconds - start < 500
    assert "no time for 32 MiB or more" in tuned.summary()
    for ranges in (tuned.ranges, tuned.torch_ranges):
        assert (ranges[-1].path, ranges[-1].timings, ranges[-1].max_size) == (None, [], 1 << 30)
        assert all(low.max_size + 1 == high.min_size for low, high in pairwise(ranges))
    assert tuned.paths
    assert all(tightcut.audit(path).correct for path in tuned.paths)


def test_without_time_for_anything_nothing_is_written(clock, tmp_path):
    clock.tick = 1
    with pytest.raises(tightcut.TightcutError, match="time ran out"):
        tightcut.tune("mesh:3", "rccl", tmp_path / "out", time_limit=1)
    assert not any(tmp_path.iterdir())


def triangles(rates):
    """A full mesh of three for each list of three rates, and a slow switch that joins them all."""
    names = [f"gpu{rank}" for rank in range(3 * len(rates))]
    cables = [
        (names[3 * number + a], names[3 * number + (a + 1) % 3], rate)
        for number, own in enumerate(rates)
        for a, rate in enumerate(own)
    ]
    return fabric(names, ["s"], [*cables, *((name, "s", 5) for name in names)])


def test_a_plan_gets_one_file_for_groups_that_are_alike(tmp_path):
    tightcut.plan(triangles([[50, 50, 20]] * 2), tp=3).save(tmp_path / "plan.json")
    ran = command("tune", tmp_path / "plan.json", "--to", "rccl", "-o", tmp_path / "out", "--json")
    tuned, size = json.loads(ran.stdout), 10**9
    inside, across = tuned["ranges"]
    assert (inside["phase"], inside["groups"]) == ("tp-allreduce", [[0, 1, 2], [3, 4, 5]])
    assert (inside["min_size"], inside["max_size"] + 1) == (size * 3 // 4, size * 3 // 2)
    again = tightcut.simulate(inside["path"], size, topology=triangles([[50, 50, 20]]))
    assert inside["timings"][0]["seconds"] == pytest.approx(again.seconds, rel=0.01)
    assert tuned["environment"]["MSCCL_ALGO_DIR"] == str(Path(inside["path"]).parent)
    # Two ranks on one switch: each sends the whole message once, and nothing can do better.
    assert (across["path"], across["groups"]) == (None, [[0, 3], [1, 4], [2, 5]])
    assert across["timings"][0]["baseline_seconds"] == pytest.approx(size / 5e9, rel=0.01)
    repertoire, key = Repertoire.load(tuned["torch_folder"]), (Collective.ALLREDUCE, None)
    for group in (*inside["groups"], *across["groups"]):
        own = repertoire.for_group(group, 6)
        assert (own.serves(key, size), own.serves(key, size // 2)) == (len(group) == 3, False)
    refused = command("tune", tmp_path / "plan.json", "--to", "rccl", "-o", "o", "--ranks", "0-2")
    assert "its own fabric" in refused.stderr


def test_ranks_whose_groups_differ_get_files_of_their_own(tmp_path):
    plan = tightcut.plan(triangles([[50, 50, 20], [50, 50, 50], [20, 50, 50], [50, 50, 20]]), tp=3)
    tuned = tightcut.tune(plan, "msccl", tmp_path)
    for rank in range(12):
        script = f'. {shlex.quote(tuned.script)}; echo "$MSCCL_XML_FILES"'
        said = subprocess.check_output(["sh", "-c", script], env={"RANK": str(rank)}, text=True)
        wanted = [
            own.path for own in tuned.ranges if own.path and any(rank in g for g in own.groups)
        ]
        assert [Path(path).read_text() for path in said.strip().split(":") if path] == [
            Path(path).read_text() for path in wanted
        ]
    assert [own.groups for own in tuned.ranges if own.phase == "tp-allreduce"] == [
        [(0, 1, 2), (9, 10, 11)],
        [(3, 4, 5)],
        [(6, 7, 8)],
    ]
    assert len(tuned.rank_sets) >= 2
    tightcut.tune("mesh:3", "msccl", tmp_path, **ONE_SIZE)
    assert all(path.is_file() for path in (tmp_path / "programs").iterdir())


def test_phases_that_a_runtime_cannot_tell_apart_get_no_program(tmp_path):
    tuned = tightcut.tune(tightcut.plan(triangles([[50, 50, 20]] * 3), tp=3), "rccl", tmp_path)
    assert not tuned.paths
    assert "cannot tell its calls" in tuned.summary()
    assert tuned.torch_ranges[0].path


def test_groups_share_the_links_that_they_have_in_common(tmp_path):
    cables = [("a", "s", 10), ("b", "s", 10), ("c", "t", 10), ("d", "t", 10), ("s", "t", 8)]
    plan = tightcut.plan(fabric(list("abcd"), ["s", "t"], cables), tp=2)
    inside, across = tightcut.tune(plan, "torch", tmp_path).ranges
    assert inside.timings[0].baseline_seconds == pytest.approx(1 / 10, rel=0.01)
    assert across.timings[0].baseline_seconds == pytest.approx(1 / 4, rel=0.01)
