"""Real runs: their limits, resuming, and a scheduler with worker processes on loopback."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from fractions import Fraction

import psutil
import pytest

import tightcut

from harness import COMMAND, HANG_SECONDS, REPOSITORY, command, written

# Each policy notes its process in a diary. `gated` then waits for as long as a gate is shut.
POLICIES = """
import os, pathlib, signal, time

FOLDER = pathlib.Path({folder!r})

def note(job):
    with (FOLDER / "diary").open("a") as diary:
        print(os.getpid(), file=diary)
    return 0

def first(job): return note(job)
def last(job): return note(job)

def gated(job):
    note(job)
    while (FOLDER / "gate").exists():
        time.sleep(0.02)
    return 0

def crashing(job): os.kill(os.getpid(), signal.SIGKILL)
def endless(job): time.sleep(1000)

def greedy(job):
    hoard = b"x" * (400 << 20)
    time.sleep(1000)
"""


def policy_study(folder, *policies, **limits):
    """A policy that must break a limit gets it alone, so that no other has to meet it."""
    written(folder, POLICIES.format(folder=str(folder)), "policies.py")
    written(folder, "job_id,submit,duration,gpus\na,0,10,1\n", "trace.csv")
    text = "".join(
        f"""
        [[sweep]]
        family = "jobs"
        instances = {{ trace = "trace.csv", nodes = 1, gpus_per_node = 1 }}
        methods = "policies.py:{name}"
        {limits.get(name, "")}
        """
        for name in policies
    )
    return written(folder, text, "s.toml")


def started_runs(folder):
    """The process of each run that has been started, in order."""
    diary = folder / "diary"
    return [*dict.fromkeys(map(int, diary.read_text().split()))] if diary.exists() else []


def wait_until(condition):
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def background(*words, **options):
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(list(map(str, words)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.slow
def test_every_family_gives_its_known_optimum_and_a_file_that_verifies(tmp_path):
    written(tmp_path, "job_id,submit,duration,gpus\na,0,100,8\nb,0,10,8\n", "=trace.csv")
    text = """
    [[sweep]]
    family = "collective"
    instances = "dgx-a100:2"
    methods = "polynomial"
    [[sweep]]
    family = "wafer"
    instances = { pattern = "separate", ports = 8, group = 1, middles = 2, goal = "rounds" }
    [[sweep]]
    family = "gnn"
    instances = { graph = "grid:4x4", parts = 2, weights = "unit", imbalance = 0 }
    methods = { method = "metis", bound = "flow" }
    [[sweep]]
    family = "jobs"
    instances = { trace = "=trace.csv", nodes = 1 }
    """
    results = tightcut.study(written(tmp_path, text, "s.toml"), tmp_path / "out", workers=2)
    assert [(run.status, run.value, run.size) for run in results.runs] == [
        ("optimal", Fraction(1040, 3), 16),
        ("optimal", 1, 8),
        ("optimal", 4, 16),
        ("optimal", 5, 2),
    ]
    for run in results.runs:
        assert tightcut.verify(results.solution_path(run)).value == run.value
        assert run.versions["tightcut"] == tightcut.__version__
        assert run.peak_megabytes > 10
        assert 0 < sum(run.stages.values()) <= run.seconds
    assert tightcut.load_study(tmp_path / "out").runs == results.runs
    rows = list(csv.DictReader((tmp_path / "out" / "results.csv").read_text().splitlines()))
    assert [rows[0]["exact_value"], rows[3]["instance.trace"]] == ["1040/3", "'=trace.csv"]


@pytest.mark.slow
def test_a_failed_run_is_a_row_and_the_study_goes_on(tmp_path):
    limits = {"endless": "kill_after = 0.2", "greedy": 'memory_limit = "300MB"'}
    study = policy_study(tmp_path, "endless", "crashing", "greedy", "last", **limits)
    done = command("study", study, "--workers", 2, "-o", tmp_path / "out", "--json")
    rows = json.loads(done.stdout)["runs"]
    assert done.returncode == 0
    assert [row["outcome"] for row in rows] == ["timed-out", "crashed", "out-of-memory", "answered"]
    assert [row["status"] for row in rows[:3]] == ["unknown"] * 3
    assert rows[0]["seconds"] > 0.2
    assert "signal 9" in rows[1]["error"]
    assert rows[2]["peak_megabytes"] > 300


@pytest.mark.slow
def test_retry_repeats_only_failures_and_a_higher_limit_repeats_nothing(tmp_path):
    study = policy_study(tmp_path, "first", "gated", gated="kill_after = 0.2")
    gate = written(tmp_path, "", "gate")
    before = tightcut.study(study, tmp_path / "out", workers=2).runs
    assert [run.outcome for run in before] == ["answered", "timed-out"]
    gate.unlink()
    study, started = policy_study(tmp_path, "first", "gated"), len(started_runs(tmp_path))
    assert tightcut.study(study, tmp_path / "out").runs == before
    after = tightcut.study(study, tmp_path / "out", retry=True).runs
    assert (after[0], after[1].outcome) == (before[0], "answered")
    assert len(started_runs(tmp_path)) == started + 1


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=lambda blow: blow.name)
@pytest.mark.slow
def test_resuming_loses_nothing_and_repeats_nothing(tmp_path, blow):
    study, out = policy_study(tmp_path, "first", "gated", "last"), tmp_path / "out"
    gate = written(tmp_path, "", "gate")
    words = (*COMMAND, "study", study, "-o", out, "--workers", 1)
    with background(*words, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        wait_until(lambda: len(started_runs(tmp_path)) == 2 and tightcut.load_study(out).runs)
        sockets = psutil.Process(process.pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        with pytest.raises(tightcut.InputError, match="another study is running"):
            tightcut.study(study, out)
        os.killpg(process.pid, blow)
        assert process.wait() == (130 if blow == signal.SIGINT else -blow)
    wait_until(lambda: has_ended(started_runs(tmp_path)[1]))
    (kept,) = tightcut.load_study(out).runs
    gate.unlink()
    runs = tightcut.study(study, out).runs
    assert (runs[0], [run.outcome for run in runs]) == (kept, ["answered"] * 3)
    assert len(started_runs(tmp_path)) == 4  # Only the run that was cut off has started twice.


def test_a_changed_study_or_input_is_noticed(tmp_path, caplog):
    caplog.set_level("INFO", "tightcut")
    study, out = policy_study(tmp_path, "first"), tmp_path / "out"
    (old,) = tightcut.study(study, out).runs
    written(tmp_path, "job_id,submit,duration,gpus\na,0,77,1\n", "trace.csv")
    (new,) = tightcut.study(study, out).runs
    assert (old.figures["makespan"], new.figures["makespan"]) == (10, 77)
    assert "has changed: 1 earlier run" in caplog.text
    results = tightcut.study(policy_study(tmp_path, "last", "first"), out)
    assert (results.runs[1], len(started_runs(tmp_path))) == (old, 3)


@pytest.mark.slow
def test_a_real_scheduler_with_a_worker_killed_midway(tmp_path):
    (home := tmp_path / "client").mkdir()
    study, out = policy_study(tmp_path, "gated", "first", "last"), tmp_path / "out"
    for name in ("s.toml", "policies.py", "trace.csv"):
        shutil.move(tmp_path / name, home)
    gate, contact = written(tmp_path, "", "gate"), tmp_path / "scheduler.json"
    dask = (sys.executable, "-m", "distributed.cli.dask_scheduler")
    local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    options = {"env": os.environ | {"TMPDIR": str(tmp_path)}, "stderr": subprocess.DEVNULL}
    with background(*dask, *local, "--port", 0, "--scheduler-file", contact, **options):
        wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        worker = (sys.executable, "-m", "distributed.cli.dask_worker", address, *local)
        worker += ("--nthreads", 1, "--no-nanny")
        client = (*COMMAND, "study", home / study.name, "-o", out, "--scheduler", address)
        with background(*client) as process:
            wait_until((out / "results.csv").exists)
            shutil.rmtree(home)  # The workers get no input from the client's disk.
            with background(*worker, **options) as doomed:
                wait_until(lambda: started_runs(tmp_path))
                with background(*worker, **options):
                    doomed.kill()
                    wait_until(lambda: has_ended(started_runs(tmp_path)[0]))
                    gate.unlink()
                    assert process.wait(HANG_SECONDS) == 0
    results = tightcut.load_study(out)
    assert [run.outcome for run in results.runs] == ["answered"] * 3
    assert len(started_runs(tmp_path)) == 4
    assert all(tightcut.verify(results.solution_path(r)).makespan == 10 for r in results.runs)


def test_a_solver_option_that_is_wrong_is_refused_at_once(tmp_path):
    text = policy_study(tmp_path, "first").read_text()
    text = text.replace('"policies.py:first"', '{ method = "milp", solver = "highs:presolv=off" }')
    with pytest.raises(tightcut.InputError, match=r"methods: solver: .*presolv"):
        tightcut.study(written(tmp_path, text, "s.toml"), tmp_path / "out")


def test_a_study_that_an_earlier_release_stored_is_not_run_again(tmp_path):
    stored = shutil.copytree(REPOSITORY / "tests" / "studies" / "stored", tmp_path / "stored")
    before = tightcut.load_study(stored / "v1").runs
    assert tightcut.study(stored / "v1.toml", stored / "v1").runs == before
