"""The wafer commands as their users run them."""

import csv
import json
import subprocess
import sys

import pytest

from tightcut import InputError, wafer

from harness import command, written
from wafer_oracles import PENTAGON, TRIANGLE


def answer(*arguments):
    done = command(*arguments, "--json")
    return done.returncode, json.loads(done.stdout)


def test_route_save_verify_and_run(tmp_path):
    flows, saved, table = written(tmp_path, TRIANGLE), tmp_path / "out.json", tmp_path / "out.csv"
    code, keys = answer("wafer", "route", flows, "--middles", 3, "-o", saved, "--table", table)
    assert (code, keys["status"]) == (0, "feasible")
    assert answer("verify", saved) == (0, {"valid": True, **keys})
    assert answer("run", saved)[1]["correct"]
    rows = {row["micro_switch"]: row for row in csv.DictReader(table.read_text().splitlines())}
    assert (rows["r3"]["adds"], rows["d3"]["copies"], rows["r0"]["adds"]) == ("1", "1", "0")


def test_exit_statuses(tmp_path):
    flows, saved = written(tmp_path, TRIANGLE), tmp_path / "out.json"
    code, keys = answer("wafer", "route", flows, "--method", "polynomial", "-o", saved)
    assert (code, keys["status"], saved.exists()) == (1, "unknown", False)
    code, keys = answer("wafer", "route", flows, "-o", saved)
    assert (code, keys["status"]) == (0, "infeasible")
    assert answer("run", saved)[0] == 2
    assert answer("wafer", "route", flows, "-o", flows)[0] == 2
    assert "solution file" in answer("wafer", "route", saved)[1]["error"]


def test_verifying_loads_no_solver(tmp_path):
    wafer.route(PENTAGON).save(tmp_path / "proof.json")
    program = (
        "import sys, tightcut, tightcut.cli; print(tightcut.verify(sys.argv[1]));"
        "sys.exit(bool({'numpy', 'pysat', 'pyomo', 'highspy'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "proof.json"]).returncode == 0


def test_the_model_is_written(tmp_path):
    wafer.route(TRIANGLE, method="milp", write_model=tmp_path / "model.lp")
    assert "capacity" in (tmp_path / "model.lp").read_text()


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: wafer.route(TRIANGLE, write_model="model.lp"), "no model for write_model="),
        (lambda: wafer.route(TRIANGLE, solver="scip"), "takes no solver=; use milp"),
        (lambda: wafer.route(TRIANGLE | {"ports": 9999}, middles=4, method="milp"), "variables"),
        (lambda: wafer.remedy(TRIANGLE, "placement", method="milp"), "rounds and middles"),
        (lambda: wafer.remedy(TRIANGLE, "route"), "choose from rounds"),
    ],
)
def test_options_that_do_not_apply(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_names_stay_text():
    phases = [{"name": "\x1b[31m[red]", "flows": TRIANGLE["flows"]}]
    assert "\\x1b[31m[red]" in str(wafer.route({"ports": 8, "middles": 2, "phases": phases}))


def test_a_table_in_place_of_flows_is_not_called_cut_off(tmp_path):
    (tmp_path / "flows.csv").write_text("inputs,outputs\n1,2\n")
    with pytest.raises(InputError, match="line 1, column 1: expected JSON"):
        wafer.route(tmp_path / "flows.csv")
