"""The four families answer in one shape: attributes, keys, files, commands and exit statuses."""

import inspect
import json
from fractions import Fraction

import pytest
from typer.testing import CliRunner

import tightcut
from tightcut import CheckError, InputError, Status, gnn, jobs, wafer
from tightcut.cli import app

from harness import REPOSITORY, written

EXAMPLES = REPOSITORY / "examples"
SHARED_KEYS = {"kind", "status", "value", "bound", "gap", "method", "stop"}
SHARED_KEYS |= {"solver_bound", "assumptions"}
BARBELL = "0 1\n1 2\n0 2\n2 3\n3 4\n4 5\n3 5\n"

# For each family: its `Result`, its function, the command, the options, the optimum.
FAMILIES = {
    "collective": (tightcut.Result, tightcut.solve, "solve", {}, Fraction(1040, 3)),
    "wafer": (wafer.Result, wafer.remedy, "wafer remedy", {"by": "middles"}, 3),
    "gnn": (gnn.Result, gnn.partition, "gnn partition", {"parts": 2, "weights": "unit"}, 1),
    "jobs": (jobs.Result, jobs.solve, "jobs solve", {"nodes": 1}, 5),
}


@pytest.fixture(params=FAMILIES)
def kind(request):
    return request.param


@pytest.fixture
def source(kind, tmp_path):
    texts = {"gnn": BARBELL, "jobs": "job_id,submit,duration,gpus\na,0,100,8\nb,0,10,8\n"}
    if kind in texts:
        return written(tmp_path, texts[kind])
    return EXAMPLES / "flows.json" if kind == "wafer" else "dgx-a100:2"


def invoke(*words):
    """The exit status, and the one JSON object on standard output."""
    done = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return done.exit_code, json.loads(done.stdout)


def solve_by_command(kind, source, *more):
    _, _, words, options, _ = FAMILIES[kind]
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    return invoke(*words.split(), source, *flags, *more)


def test_results(kind, source, tmp_path):
    result_class, solve, _, options, optimum = FAMILIES[kind]
    result = solve(source, **options)
    assert (type(result), result_class.__name__, result.kind) == (result_class, "Result", kind)
    assert (result.value, result.bound, result.gap) == (optimum, optimum, 0)
    assert (result.status, result.stop) == (Status.OPTIMAL, "finished")
    assert "optimal" in str(result).splitlines()[0]
    assert list(result.assumptions) == result.to_dict()["assumptions"]
    assert repr(result).startswith("<Result: ")

    keys = json.loads(json.dumps(result.to_dict()))
    assert keys.keys() >= SHARED_KEYS
    assert (keys["bound"], keys["gap"], keys["method"]) == (str(optimum), "0", result.method)
    assert (keys["kind"], keys["value"]) == (kind, str(optimum))

    result.save(tmp_path / "saved.json.gz")
    again = tightcut.verify(tmp_path / "saved.json.gz")
    assert (type(again), again.value) == (result_class, optimum)
    assert all(again.to_dict()[key] == keys[key] for key in SHARED_KEYS)
    execution = tightcut.run(again)
    assert execution.correct is execution.to_dict()["correct"] is True
    assert str(execution).startswith("correct")


def test_options_have_the_same_names_and_defaults(kind):
    solve = wafer.route if kind == "wafer" else FAMILIES[kind][1]
    parameters = inspect.signature(solve).parameters
    shared = {"method": "auto", "solver": "highs"}
    shared |= dict.fromkeys(("time_limit", "write_model", "progress"))
    assert {name: parameters[name].default for name in shared} == shared


def test_commands_and_files(kind, source, tmp_path):
    path, optimum = tmp_path / "saved.json", str(FAMILIES[kind][-1])
    status, keys = solve_by_command(kind, source, "-o", path)
    assert (status, keys["status"], keys["bound"]) == (0, "optimal", optimum)
    status, verified = invoke("verify", path)
    assert (status, verified["valid"], verified.keys() - {"valid"}) == (0, True, keys.keys())
    status, ran = invoke("run", path)
    assert (status, ran["correct"], "error" in ran) == (0, True, False)

    file = json.loads(path.read_text())
    head = {"format": "tightcut/1", "kind": kind, "status": "optimal", "bound": optimum}
    assert file.items() >= (head | {"method": keys["method"], "stop": "finished"}).items()
    assert "certificate" in file
    for name, value in (("bound", "7"), ("status", "infeasible")):
        forged = written(tmp_path, file | {name: value}, "forged.json")
        with pytest.raises(CheckError, match=f"the file claims {name} .*, but it is"):
            tightcut.verify(forged)
        status, refused = invoke("verify", forged)
        assert (status, refused["valid"], refused["status"]) == (1, False, "unknown")
    assert invoke("verify", written(tmp_path, path.read_text()[:-20], "cut.json"))[0] == 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--method", "magic"], "unknown method 'magic'; choose from auto"),
        (["--time-limit", "0"], "the time limit must be above zero"),
        (["-o", "no/such/folder.json"], "does not exist"),
    ],
)
def test_bad_options(kind, source, words, cause):
    status, keys = solve_by_command(kind, source, *words)
    assert (status, list(keys)) == (2, ["error"])
    assert cause in keys["error"]


@pytest.mark.parametrize("kind", ["wafer", "gnn", "jobs"])
def test_a_solver_that_would_be_passed_over_is_refused(kind, source):
    refusal = {"error": "--method auto takes no --solver; use milp"}
    assert solve_by_command(kind, source, "--solver", "glpk") == (2, refusal)


def test_a_missing_input_is_named(kind, tmp_path):
    status, keys = solve_by_command(kind, tmp_path / "missing.json")
    assert (status, "missing.json" in keys["error"]) == (2, True)


def test_no_answer_saves_nothing(tmp_path):
    output = tmp_path / "routing.json"
    words = ("wafer", "route", EXAMPLES / "flows.json", "--method", "polynomial", "-o", output)
    status, keys = invoke(*words)
    assert (status, keys["status"], output.exists()) == (1, "unknown", False)


def test_two_levels_have_the_shared_keys():
    assert wafer.route_strategy("2,2,1", per_switch=2).to_dict().keys() >= SHARED_KEYS


def test_only_a_result_or_its_file_runs():
    with pytest.raises(InputError, match="expected a result or its file, not dict"):
        tightcut.run({"format": "tightcut/1"})


@pytest.mark.parametrize("family", [[], ["wafer"], ["gnn"], ["jobs"]])
def test_the_list_of_commands_is_not_cut_off(family):
    listed = CliRunner().invoke(app, [*family, "--help"], terminal_width=78).stdout
    assert "..." not in listed.partition("Commands:")[2]
