import json
import signal
import subprocess
import sys

import pytest

import tightcut

from fabrics import fabric, smi_matrix, uniform_rows
from harness import COMMAND, command, command_in_a_process, written


@pytest.fixture
def call():
    """Run a command, and give its exit status, output and messages."""

    def run(*arguments):
        done = command(*arguments)
        return done.returncode, done.stdout, done.stderr

    return run


def test_from_nvidia_smi_to_a_checked_run(tmp_path):
    topology, schedule = written(tmp_path, smi_matrix(uniform_rows(8, "NV12"))), tmp_path / "s.json"
    solved = command_in_a_process("solve", topology, "-o", schedule)
    assert solved.returncode == 0
    for words in ("optimal", "342.86 GB/s (2400/7)", "limited by", "nvswitch0 ->", "no gain"):
        assert words in solved.stdout
    assert "--nvlink-rate" in solved.stderr
    topology.unlink()
    verified = json.loads(command("verify", schedule, "--json").stdout)
    assert (verified["valid"], verified["status"]) == (True, "optimal")
    assert json.loads(command("run", schedule, "--json").stdout)["correct"] is True


def test_standard_input():
    done = command_in_a_process("bound", "-", "--json", input=smi_matrix(uniform_rows(4, "NV4")))
    assert json.loads(done.stdout).items() >= {"bound": "400", "ranks": 4}.items()


@pytest.mark.parametrize(
    ("arguments", "algbw"),
    [
        ("dgx-a100:2", "1040/3"),
        ("dgx-a100:2 --trees-per-root 1", "2400/7"),
        ("dgx-a100:2 --ranks 0-6,7", "2600/7"),
        ("dgx-a100:2 --set-link gpu0,nvswitch0=50% --collective allreduce", "1325/8"),
        ("dgx-a100:1 --smart-switch nvswitch* --collective allreduce", "300"),
        ("torus:4 --collective broadcast --root 1 --remove-link gpu1>gpu2", "50"),
        ("mesh:2 --shards 3,1", "200/3"),
        ("dgx1 --collective alltoall --method flow-lp", "75"),
    ],
)
def test_solve_prints_one_json_object(arguments, algbw, call):
    status, output, _ = call("solve", *arguments.split(), "--json")
    answer = json.loads(output)
    assert (status, answer["status"], answer["algbw"], answer["bound"]) == (
        0,
        "optimal",
        algbw,
        algbw,
    )
    assert all(isinstance(answer[key], int) for key in ("height", "trees", "ranks"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.txt", "no such file or preset"),
        ("mesh:3 --remove-link gpu1,gpu2", "'gpu2' (rank 2) is unreachable"),
        ("mesh:3 --set-link gpu1,gpu2=nan", "finite number"),
        ("mesh:3 --set-link gpu1,gpu2", "the two nodes and the rate"),
        ("mesh:3 --ranks 2-1", "no rank or range"),
        ("mesh:3 --method magic", "choose from auto"),
        ("mesh:3 --gpu h100", "only to nvidia-smi"),
        ("mesh:3 --write-model model.txt", ".lp or .mps"),
        ("mesh:3 --trees-per-root many", "--trees-per-root"),
        ("mesh:3 --colour", "--colour"),
    ],
)
def test_bad_input_leaves_the_output_alone(arguments, cause, call, tmp_path):
    path = written(tmp_path, "old")
    status, output, messages = call("solve", *arguments.split(), "-o", path, "--json")
    assert (status, path.read_text()) == (2, "old")
    assert cause in json.loads(output)["error"]
    assert cause in messages


def test_the_input_is_not_overwritten(call, tmp_path):
    path = written(tmp_path, fabric("ab", [], [("a", "b", 1)]))
    assert call("solve", path, "-o", path)[0] == 2
    assert "trees" not in path.read_text()


def test_no_answer_in_time(call, tmp_path):
    path = written(tmp_path, "old")
    status, output, _ = call("solve", "mi250:2", "--time-limit", "1e-9", "-o", path, "--json")
    assert (status, json.loads(output)["status"], path.read_text()) == (1, "unknown", "old")


@pytest.mark.parametrize(("verb", "key"), [("verify", "valid"), ("run", "correct")])
def test_a_failed_check(verb, key, call, tmp_path):
    path = tmp_path / "s.json"
    tightcut.solve("dgx1").save(path)
    path.write_text(path.read_text().replace("1200/7", "1300/7"))
    status, output, _ = call(verb, path, "--json")
    assert (status, json.loads(output)[key]) == (1, False)


def test_compare(call):
    status, output, _ = call("compare", "torus:4", "--method", "polynomial", "--method", "cut-lp")
    assert status == 0
    assert [line.split()[0] for line in output.splitlines()[2:6]] == [
        "method",
        "polynomial",
        "cut-lp",
        "ring",
    ]
    assert (
        json.loads(call("compare", "torus:4", "--method", "auto", "--json")[1])["bound"] == "400/3"
    )


def test_help_and_verify_load_no_solver(tmp_path):
    tightcut.solve("dgx1", "allreduce").save(tmp_path / "s.json")
    for arguments in (["--help"], ["solve", "--help"], ["verify", tmp_path / "s.json"]):
        words = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
        done = subprocess.run(words, capture_output=True, text=True, check=True)
        loaded = {line.split()[-1].partition(".")[0] for line in done.stderr.splitlines()}
        assert "typer" in loaded
        assert not loaded & {"numba", "numpy", "scipy", "pyomo", "cvxpy", "highspy"}


def test_a_preset_loads_no_file_reader():
    words = [sys.executable, "-X", "importtime", *COMMAND[1:], "topology", "dgx-a100:2"]
    loaded = subprocess.run(words, capture_output=True, text=True, check=True).stderr
    assert "tightcut.instances.collective.hardware.presets" in loaded
    assert "readers.hosts" not in loaded


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_progress_and_ctrl_c(tmp_path):
    path = written(tmp_path, "old")
    words = [*COMMAND, "solve", "-", "-o", path]
    with subprocess.Popen(
        words,
        stdin=subprocess.PIPE,  # Left open, so the work lasts for as long as the test needs.
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(" s] " in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert (process.returncode, path.read_text()) == (130, "old")
    assert "interrupted" in rest
    assert "Traceback" not in rest
