"""Schedules in real processes on loopback, over MPI and over torch.distributed."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tightcut
from tightcut.runtimes.processes import Backend, RankFailedError, mpiexec, run_ranks

from fabrics import fabric, star
from harness import COMMAND, HANG_SECONDS, REPOSITORY, cases

HERE = Path(__file__).parent
TRIANGLE = fabric("abc", "s", [("a", "b", 7), ("b", "c", 3), *((gpu, "s", 2) for gpu in "abc")])


@pytest.fixture(params=["mpi", pytest.param("torch", marks=pytest.mark.slow)])
def backend(request):
    pytest.importorskip("mpi4py" if request.param == "mpi" else "torch")
    return request.param


def launch(backend, ranks, *words):
    """Run under the user's own launcher."""
    launcher, variables = mpiexec(ranks) if backend == "mpi" else ([], {})
    if backend == "torch":
        launcher = [sys.executable, "-m", "torch.distributed.run", "--no-python"]
        launcher += [
            f"--nproc-per-node={ranks}",
            "--rdzv-backend=c10d",
            "--rdzv-endpoint=127.0.0.1:0",  # A port that was free a moment ago may be taken.
            "--rdzv-conf=is_host=1",
            "--local-addr=127.0.0.1",
        ]
        variables = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    words = [*launcher, *map(str, words)]
    return subprocess.run(
        words, env=os.environ | variables, capture_output=True, text=True, timeout=HANG_SECONDS
    )


def solved(folder, topology, collective, **options):
    tightcut.solve(topology, collective, **options).save(path := folder / f"{collective}.json")
    return path


@pytest.mark.slow
def test_a_users_program_equals_the_library(backend, tmp_path):
    files = [solved(tmp_path, TRIANGLE, c) for c in ("allgather", "allreduce", "alltoall")]
    done = launch(backend, 3, sys.executable, HERE / "against_the_library.py", backend, *files)
    assert (done.returncode, done.stdout.count("equal")) == (0, 3), done.stderr


def test_run_starts_its_own_processes(backend):
    groups = [tightcut.Group("allreduce", [0, 2]), tightcut.Group("alltoall", size=2)]
    execution = tightcut.run(tightcut.solve(TRIANGLE, groups=groups), backend=backend, length=1013)
    assert (execution.correct, execution.backend) == (True, backend)


@pytest.mark.parametrize("collective", cases(["allreduce", "reduce", "broadcast"], quick=1))
def test_ranks_stand_in_for_switches_that_copy_and_add(collective):
    pytest.importorskip("mpi4py")
    result = tightcut.solve(star(10, 10, gpus=3, smart=True), collective)
    assert result.traffic_saved
    inputs = [np.arange(7, dtype=np.float16) * rank for rank in (1, 2, 3)]
    outputs = tightcut.run(result, inputs, backend="mpi").outputs
    assert outputs[0].tolist() == [(1 if collective == "broadcast" else 6) * i for i in range(7)]


@pytest.mark.slow
def test_run_under_the_users_launcher(backend, tmp_path):
    file = solved(tmp_path, TRIANGLE, "reduce-scatter", shards=[3, 0, 1])
    done = launch(backend, 3, *COMMAND, "run", file, "--backend", backend, "--json")
    assert json.loads(done.stdout)["correct"], done.stderr


@pytest.mark.slow
def test_the_wrong_number_of_processes(tmp_path):
    pytest.importorskip("mpi4py")
    file = solved(tmp_path, TRIANGLE, "allreduce")
    for words in (
        [*COMMAND, "run", file, "--backend", "mpi"],
        [sys.executable, REPOSITORY / "examples" / "mpi_collectives.py", file],
    ):
        done = launch("mpi", 2, *words)
        assert done.returncode
        assert "the schedule has 3 ranks, but 2 processes run" in done.stderr


@pytest.mark.parametrize(
    ("how", "cause"), [("killed", "died|killed"), ("raises", "rank 1 failed: a bad batch")]
)
def test_a_rank_that_dies_ends_the_run(backend, how, cause, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(HERE))
    with pytest.raises(RankFailedError, match=cause):
        run_ranks(Backend(backend), "failing_rank", {"backend": backend, "how": how}, [{}, {}])


@pytest.mark.parametrize(
    ("how", "cause"),
    [("stalls", "has waited 0.05 s for rank 1"), ("differs", "has called allreduce of")],
)
def test_a_troubled_call_ends_in_an_error(backend, how, cause, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(HERE))
    file = solved(tmp_path, "mesh:2" if how == "stalls" else "mesh:3", "allreduce")
    request = {"backend": backend, "how": how, "file": str(file)}
    with pytest.raises(RankFailedError):
        run_ranks(Backend(backend), "troubled_call", request, [{}] * (2 + (how == "differs")))
    assert any(cause in path.read_text() for path in tmp_path.glob("failed*"))


@pytest.mark.slow
def test_bench_under_the_users_launcher(backend, tmp_path):
    file = solved(tmp_path, "mesh:2", "allreduce")
    done = launch(backend, 2, *COMMAND, "bench", file, "--size", "64KB", "--json")
    answer = json.loads(done.stdout)
    assert (answer["correct"], answer["network"]) == (True, "launcher"), done.stderr


@pytest.mark.slow
def test_the_example_of_the_back_end(tmp_path):
    pytest.importorskip("torch")
    file = solved(tmp_path, "mesh:2", "allreduce")
    done = launch("torch", 2, sys.executable, REPOSITORY / "examples" / "ddp_backend.py", file)
    assert (done.returncode, "after 20 scheduled" in done.stdout) == (0, True), done.stderr


def test_the_examples(backend, tmp_path):
    name, words = ("mpi_collectives", "add up to 1") if backend == "mpi" else ("ddp_hook", "equal")
    file = solved(tmp_path, "mesh:2", "allreduce")
    done = launch(backend, 2, sys.executable, REPOSITORY / "examples" / f"{name}.py", file)
    assert words in done.stdout, done.stderr


def test_too_many_processes_for_one_machine():
    pytest.importorskip("mpi4py")
    with pytest.raises(tightcut.InputError, match="under your own mpiexec"):
        tightcut.run(tightcut.solve("dgx-a100:9"), backend="mpi")
