"""Stored results, their tables, and what counts as a disagreement."""

import csv
import shutil

import pytest

import tightcut
from tightcut.reports.studies.results import Outcome, Run, StudyResults
from tightcut.schedules.status import Status, Stop

from harness import REPOSITORY

STORED = REPOSITORY / "tests" / "studies" / "stored" / "v1"


def run(**fields):
    usual = {"id": "0" * 16, "problem": "p", "family": "gnn", "instance": "i", "method": "m"}
    return Run(**usual | {"outcome": Outcome.ANSWERED, "status": Status.FEASIBLE} | fields)


def results_of(*runs):
    return StudyResults("name", STORED, runs, len(runs))


def test_the_first_format_still_opens():
    results = tightcut.load_study(STORED)
    assert [(r.approach, r.outcome, r.status, r.value) for r in results.runs] == [
        ("fifo", "answered", "feasible", 50),
        ("auto", "answered", "optimal", 5),
        ("milp", "refused", "unknown", None),
    ]
    assert tightcut.verify(results.solution_path(results.runs[1])).value == 5
    frame = results.to_frame()
    assert list(frame["value"].dropna()) == [50, 5]
    assert list(frame["instance.nodes"]) == [1, 1, 8]
    assert "2 answered, 1 refused" in results.summary()


@pytest.mark.parametrize(
    ("files", "old", "new", "words"),
    [
        ("study.json", "study/1", "study/2", "upgrade tightcut"),
        ("study.json", '["', '["../', "not as a study stores it"),
        ("runs/*", '"solutions/', '"../', "delete it"),
        ("runs/*", "}\n", "", "delete it"),
    ],
)
def test_a_damaged_or_newer_folder_is_refused(tmp_path, files, old, new, words):
    for path in shutil.copytree(STORED, tmp_path / "copy").glob(files):
        path.write_text(path.read_text().replace(old, new))
    with pytest.raises(tightcut.InputError, match=words):
        tightcut.load_study(tmp_path / "copy")


@pytest.mark.parametrize("name", ["=1+1", "+a", "-a", "@a", " =a", "\t=a", "\r=a", "a;=1", "a\n=1"])
def test_names_stay_text_in_spreadsheets(tmp_path, name):
    named = run(instance=name, error=name, parameters={name: name, "n": -1})
    results_of(named).save_table(tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    for delimiter in ",;":
        cells = [cell for row in csv.reader(lines, delimiter=delimiter) for cell in row]
        assert [c for c in cells if c.lstrip().startswith(tuple("=+-@"))] in ([], ["-1"])
    assert (len(lines), lines[1][-3:]) == (2, ",-1")
    assert results_of(named).to_frame()["instance"][0] == name


def test_the_optimum_of_a_narrower_variant_is_not_counted_as_best():
    narrow = run(method="narrow", status=Status.OPTIMAL, exact_value="12", variant="k=1")
    lines = results_of(narrow, run(exact_value="10", objective="cut")).summary().splitlines()
    assert [line.split()[1:5] for line in lines[3:5]] == [
        ["narrow", "1", "1", "0"],
        ["m", "1", "0", "1"],
    ]
    assert "different variants of 1 problem" in lines[-1]


def test_names_stay_text_in_terminals():
    assert "\x1b" not in results_of(run(method="\x1b[2J", error="\x1b[2J")).summary()


@pytest.mark.parametrize(
    ("other", "is_maximised", "count"),
    [
        ({"exact_value": "12", "exact_bound": "10"}, False, 0),
        ({"exact_value": "12", "exact_bound": "31/3"}, False, 1),
        ({"exact_value": "8", "exact_bound": "10"}, True, 0),
        ({"exact_value": "8", "exact_bound": "29/3"}, True, 1),
        ({"exact_bound": "11", "variant": "narrower"}, False, 0),
        ({"exact_bound": "11", "problem": "another"}, False, 0),
        ({"solver_bound": 10.0000001}, False, 0),
        ({"solver_bound": 11.0}, False, 1),
        ({"status": Status.INFEASIBLE}, False, 1),
        ({"status": Status.UNKNOWN, "stop": Stop.INFEASIBLE}, False, 1),
        ({"status": Status.UNKNOWN, "stop": Stop.GAVE_UP}, False, 0),
    ],
)
def test_disagreement_with_a_verified_value_of_ten(other, is_maximised, count):
    ten = run(exact_value="10", is_maximised=is_maximised)
    results = results_of(ten, run(is_maximised=is_maximised, **other))
    assert [found.first for found in results.disagreements] == [ten] * count
    assert results.summary().count("DISAGREE") == count
