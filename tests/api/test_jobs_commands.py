"""`tightcut jobs`, as scripts use it."""

import json
import subprocess
import sys

import pytest

import tightcut

from harness import REPOSITORY, command, written

EXAMPLE = REPOSITORY / "examples" / "jobs.csv"
TRACE = "job_id,submit,duration,gpus\na,0,4000,4\nb,10,50,4\nhuge,20,5,9\n"


def answer(*arguments):
    done = command(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_simulate_verify_and_run(tmp_path):
    trace, output = written(tmp_path, TRACE), tmp_path / "out.json"
    cluster = ("--nodes", 1, "--gpus-per-node", 4)
    keys = answer("jobs", "simulate", trace, *cluster, "--policy", "fifo", "-o", output)
    contract = {
        "jobs": 2,
        "mean_wait": "1995",
        "makespan": "4050",
        "utilization": "1",
        "starved": 1,
    }
    assert keys.items() >= contract.items()
    assert keys["left_out"] == {"too large for the cluster": 1}
    assert answer("verify", output) == {"valid": True, **keys}
    assert answer("run", output)["correct"]


def test_verify_loads_no_solver(tmp_path):
    tightcut.jobs.solve(EXAMPLE, nodes=2).save(tmp_path / "best.json")
    code = (
        "import sys, tightcut; print(tightcut.verify(sys.argv[1]));"
        "assert not {'numpy', 'pyomo', 'highspy', 'numba'} & set(sys.modules)"
    )
    words = [sys.executable, "-c", code, tmp_path / "best.json"]
    assert "optimal mean wait" in subprocess.check_output(words, text=True)


def test_compare_saves_every_schedule(tmp_path):
    policies = ("--policy", "hps:boost=3", "--policy", "easy")
    keys = answer("jobs", "compare", "mixed:60@30", *policies, "--seeds", 2, "-o", tmp_path / "all")
    assert [row["policy"] for row in keys["rows"]] == ["hps:boost=3", "easy"]
    results = [tightcut.verify(tmp_path / "all" / f"easy-{seed}.json") for seed in keys["seeds"]]
    mean = float(sum(result.mean_wait for result in results) / 2)
    assert keys["rows"][1]["mean_wait"]["mean"] == pytest.approx(mean)
    assert len(list((tmp_path / "all").iterdir())) == 4


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([EXAMPLE], "--nodes"),
        ([EXAMPLE, "--nodes", 0], "number of nodes"),
        (["absent.csv", "--nodes", 1], "no such file"),
        (["mixed", "--noise", -1], "noise"),
        (["mixed:0"], "number of jobs"),
    ],
)
def test_bad_usage(arguments, words):
    done = command("jobs", "simulate", *arguments, "--json")
    assert done.returncode == 2
    assert words in json.loads(done.stdout)["error"]


def test_a_trace_is_described_and_converted(tmp_path):
    keys = answer("jobs", "trace", written(tmp_path, TRACE.replace(",", ";")), "-o", tmp_path / "t")
    assert keys.items() >= {"span": "4000", "peak_demand": 17, "mean_demand": "3249/800"}.items()
    assert (tmp_path / "t").read_text() == TRACE


def test_the_trace_is_never_overwritten(tmp_path):
    trace = written(tmp_path, TRACE)
    assert command("jobs", "simulate", trace, "--nodes", 1, "-o", trace).returncode == 2
    assert trace.read_text() == TRACE


def test_a_failed_comparison_leaves_no_folder(tmp_path):
    done = command("jobs", "compare", tmp_path / "missing", "--nodes", 1, "-o", tmp_path / "all")
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])


def test_describe(tmp_path):
    keys = tightcut.jobs.describe(written(tmp_path, TRACE)).to_dict()
    assert (keys["jobs"], keys["span"], keys["peak_demand"]) == (3, "4000", 17)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("submit,duration,gpus\n0,5,1\n#DIV/0!,5,1\n", "line 3: .*#DIV/0!"),
        ('{"format": "tightcut/1", "kind": "jobs"}', "this is a solution file"),
    ],
)
def test_what_is_no_trace_is_named(text, words, tmp_path):
    with pytest.raises(tightcut.InputError, match=words):
        tightcut.jobs.load_trace(written(tmp_path, text))


def test_a_data_frame_with_gaps_is_a_trace(tmp_path):
    pandas = pytest.importorskip("pandas")
    path = written(tmp_path, "job_id,submit,duration,gpus,estimate\na,0,1.5,4,\nb,1,50,4,60\n")
    assert tightcut.jobs.load_trace(pandas.read_csv(path)) == tightcut.jobs.load_trace(path)


def test_one_function_takes_the_options_for_reading(tmp_path):
    path = written(tmp_path, "submit,duration,gpus\n01/02/2024,5,1\n02/02/2024,5,1\n")
    assert tightcut.jobs.simulate(path, nodes=1, date_order="day-first").makespan == 86_405
    assert list(tightcut.jobs.compare("mixed:3", lambda job: 0, seeds=1).results) == ["<lambda>"]
