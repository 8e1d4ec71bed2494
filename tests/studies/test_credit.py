"""A solver's own account is kept apart from the proof, and a study credits whoever did the work."""

import pytest
from msgspec.structs import replace

import tightcut
from tightcut import gnn, jobs, wafer
from tightcut.instances.gnn.graph import integers
from tightcut.reports.pages.studies.profiles import solver_picture, time_ratios
from tightcut.reports.studies.results import Outcome, Run, StudyResults
from tightcut.schedules.status import Status, Stop
from tightcut.solvers.backends.solver_options import parse_solver
from tightcut.solvers.effort import SolverStatistics
from tightcut.studies.families.family import family_named
from tightcut.studies.workers.recording import recorded

from harness import REPOSITORY, written

FLOWS = REPOSITORY / "examples" / "flows.json"
TRACE = "job_id,submit,duration,gpus\na,0,100,8\nb,0,10,8\n"
BARBELL = "0 1\n1 2\n0 2\n2 3\n3 4\n4 5\n3 5\n"


def run_of(family, method, **fields):
    usual = {"id": "0" * 16, "problem": "p", "instance": "i", "objective": "value"}
    return Run(family=family, method=method, **usual | {"outcome": Outcome.CRASHED} | fields)


def record(result, method="milp"):
    return recorded(family_named(result.kind), run_of(result.kind, method), result)


@pytest.mark.parametrize("family", ["flow-lp", "alltoall", "tree-milp", "gnn", "jobs"])
def test_the_solver_reports_the_known_optimum_in_the_units_of_the_result(family, tmp_path):
    ring = {"topology": "torus:2x2", "method": "flow-lp"}
    result = {
        "flow-lp": lambda: tightcut.solve(**ring),
        "alltoall": lambda: tightcut.solve(**ring, collective="alltoall"),
        "tree-milp": lambda: tightcut.solve("torus:2x2", method="milp", trees_per_root=1),
        "gnn": lambda: gnn.partition(written(tmp_path, BARBELL), 2, weights="unit", method="milp"),
        "jobs": lambda: jobs.solve(written(tmp_path, TRACE), nodes=1, method="milp"),
    }[family]()
    solver, seconds = result.statistics.solver, result.statistics.seconds
    assert (result.status, solver.name, solver.status) == ("optimal", "highs", "finished")
    assert solver.incumbent == pytest.approx(float(result.value))
    assert solver.bound == pytest.approx(float(result.value))
    assert solver.iterations >= 0 <= solver.reported_seconds
    assert seconds["solver"] == solver.seconds > 0
    assert sum(seconds.values()) == pytest.approx(sum(result.effort.seconds.values()))
    own = family_named(result.kind).with_decoded(result, result.effort.decoded, result.method)
    assert own.value == result.value
    run, _ = record(result, result.method)
    assert run.search_seconds == pytest.approx(seconds["search"])
    assert (run.solved, run.proved, run.fallback, run.value) == (True, True, None, result.value)


def test_a_method_without_a_solver_has_no_word_of_one():
    result = tightcut.solve("torus:2x2")
    run, _ = record(result, "auto")
    assert (result.statistics.solver, run.solved, run.proved) == (None, None, True)
    assert run.found_by == "symmetry"


def test_a_wafer_model_asks_yes_or_no():
    refuted, mended = (
        wafer.route(FLOWS, method="milp"),
        wafer.remedy(FLOWS, "rounds", method="milp"),
    )
    assert (refuted.status, refuted.statistics.solver.status) == ("infeasible", "infeasible")
    assert (mended.status, mended.statistics.solver.status) == ("optimal", "finished")
    assert mended.statistics.solver.incumbent is None
    assert record(refuted)[0].solved is record(mended)[0].solved is True


@pytest.mark.parametrize("family", ["gnn", "jobs", "wafer"])
def test_a_solver_that_finds_nothing_gets_nothing(family, tmp_path, stalled):
    result, helper, value = {
        "gnn": lambda: (
            gnn.partition(written(tmp_path, BARBELL), 2, weights="unit", method="milp"),
            "auto",
            1,
        ),
        "jobs": lambda: (
            jobs.solve(written(tmp_path, TRACE), nodes=1, method="milp"),
            "shortest-gpu",
            5,
        ),
        "wafer": lambda: (wafer.remedy(FLOWS, "rounds", method="milp"), "polynomial", 2),
    }[family]()
    assert (result.method, result.value) == (helper, value)
    run, _ = record(result)
    assert (run.status, run.value, run.solution, run.found_by) == ("unknown", None, None, None)
    assert (run.solver_status, run.solved, run.proved) == ("time-limit", False, False)
    assert (run.fallback, run.fallback_value, run.bound) == (helper, value, result.bound)


def test_a_solver_that_stops_early_is_recorded_with_its_own_cut(tmp_path, stalled):
    result = gnn.partition(written(tmp_path, BARBELL), 2, weights="unit", method="milp")
    result.effort.decoded = integers([0, 0, 1, 0, 1, 1])
    run, own = record(result)
    assert (run.value, run.bound, run.status) == (5, 1, "feasible")
    assert (run.solved, run.proved, run.found_by) == (False, False, "milp")
    assert (run.fallback, run.fallback_value) == ("auto", 1)
    own.save(tmp_path / "own.json")
    assert tightcut.verify(tmp_path / "own.json").value == run.value


def test_a_worse_schedule_keeps_the_proved_bound(tmp_path):
    trace = written(tmp_path, TRACE)
    best, fifo = jobs.solve(trace, nodes=1), jobs.simulate(trace, "fifo", nodes=1)
    own = family_named("jobs").with_decoded(best, fifo.solution.schedule, "milp")
    assert (own.status, own.value, own.bound, own.method) == ("feasible", 50, 5, "milp")
    best, one = tightcut.solve("dgx1"), tightcut.solve("dgx1", trees_per_root=1)
    own = family_named("collective").with_decoded(best, one.solution.schedule, "milp")
    assert (own.status, own.value, own.bound) == ("feasible", one.value, best.value)


def test_calls_add_up_and_an_open_question_stays_open():
    first = SolverStatistics("s", Stop.TIME_LIMIT, seconds=1, nodes=2)
    both = first.followed_by(SolverStatistics("s", Stop.FINISHED, seconds=2, nodes=3, iterations=4))
    assert both == SolverStatistics("s", Stop.TIME_LIMIT, None, None, 3, None, 5, 4, 2)


def test_solved_and_proved_are_counted_and_profiled_apart(tmp_path):
    usual = run_of("gnn", "milp", outcome=Outcome.ANSWERED, exact_value="3")
    runs = [
        replace(usual, solver="a", status=Status.FEASIBLE, solver_status=Stop.FINISHED),
        replace(usual, solver="b", status=Status.OPTIMAL, solver_status=Stop.TIME_LIMIT),
        replace(usual, method="auto", status=Status.OPTIMAL),
    ]
    runs = [
        replace(r, seconds=9, solver_seconds=s) for r, s in zip(runs, (1, 4, None), strict=True)
    ]
    lines = StudyResults("name", tmp_path, runs, 3).summary().splitlines()
    assert lines[2].split()[2:5] == ["runs", "solved", "proved"]
    assert [line.split()[4:6] for line in lines[3:5]] == [["1", "0"], ["0", "1"]]
    ratios = time_ratios(runs, lambda run: True, lambda run: run.solver_seconds)
    assert ratios == {"milp a": [1], "milp b": [4], "auto": []}
    solved = solver_picture(runs).figure.axes[0].lines
    assert [line.get_ydata()[-1] for line in solved] == [1, 0]


def test_options_keep_their_letter_case(tmp_path, monkeypatch):
    wanted = {"MIPFocus": 1, "LogFile": "Run.log", "Crash": True}
    assert parse_solver("Gurobi:MIPFocus=1,LogFile=Run.log,Crash=TRUE") == ("gurobi", wanted)
    monkeypatch.chdir(tmp_path)
    solver = "HiGHS:Presolve=Off,output_flag=true,log_file=Trace.LOG"
    result = tightcut.solve("torus:2x2", method="flow-lp", solver=solver)
    assert [path.name for path in tmp_path.iterdir()] == ["Trace.LOG"]
    assert result.statistics.solver.name == solver.replace("HiGHS", "highs")
