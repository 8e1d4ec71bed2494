"""A user's generators, methods and formulations in a study. Runs are made in this process."""

import random
import signal
from fractions import Fraction

import pytest

import tightcut
from tightcut.reports.studies.results import StudyResults
from tightcut.solvers.clock import Clock
from tightcut.studies.families.family import family_named
from tightcut.studies.plan import read_plan
from tightcut.studies.validation import validate
from tightcut.studies.workers import process

from harness import REPOSITORY, command, written

MINE = """
import itertools, random, sys
import networkx as nx, pyomo.environ as pyo
import tightcut
from tightcut import gnn, jobs, wafer

def ring(n, rate=30):
    print("making a ring")
    graph = nx.cycle_graph(n)
    nx.set_edge_attributes(graph, rate, "bandwidth")
    return graph

def one_way(graph, ranks):
    return (tightcut.Tree(r, [ranks[i:] + ranks[:i]]) for i, r in enumerate(ranks))

def borrowed(graph, collective):
    return tightcut.solve(graph, collective)

def wider(graph):
    nx.set_edge_attributes(graph, 1000, "bandwidth")
    return tightcut.solve(graph)

def pairs():
    flows = [{"inputs": [0], "outputs": [2]}, {"inputs": [1], "outputs": [3]}]
    return {"ports": 4, "middles": 2, "flows": flows}

def in_turn(flows, step=1):
    return {n: [n * step] for n in range(len(flows["phases"][0]["flows"]))}

def fewer(flows):
    flows["phases"][0]["flows"].pop()
    return {0: [0]}

def refuting(flows):
    return wafer.route(flows)

def only_proof(flows):
    return wafer.route(flows).certificate

def barbell(): return nx.barbell_graph(3, 0)
def drawn(): return nx.gnm_random_graph(8, 12, seed=random.randrange(10**6))
def unsteady(): return nx.gnm_random_graph(30, 60, seed=random.SystemRandom().randrange(10**9))
def halves(graph, parts, limit): return {v: v // limit for v in graph}
def stripes(graph, parts): return [v % parts for v in graph]
def lopsided(graph): return [0] * len(graph)
def nothing(*_): return None
def crashing(*_): return 1 / 0
def leaving(graph): sys.exit(0)
def nonsense(graph): return 7
def needy(graph, colour): return None

def with_proof(graph, parts):
    best = gnn.partition(graph, parts, weights="given")
    return best.assignment, best.certificate

def two_jobs(): return [("a", 0, 100, 8), ("b", 0, 10, 8)]
def by_length(job, sign): return sign * job.estimate

def in_series(jobs, **problem):
    assert problem["nodes"] * problem["gpus_per_node"] == 8
    order = sorted(jobs, key=lambda job: job.duration)
    return dict(zip(order, itertools.accumulate((j.duration for j in order), initial=0)))

def at_once(jobs): return {job.id: 0 for job in jobs}

def unchanged(formulation): pass

def capped(formulation, most):
    formulation.model.cap = pyo.Constraint(expr=formulation.model.algbw <= most)

def doubled(formulation):
    for link in formulation.model.bandwidth:
        formulation.model.bandwidth[link] = 60

def spare(formulation):
    model = formulation.model
    model.z = pyo.Var(bounds=(0, 1))
    model.idle = pyo.Constraint(expr=model.z >= 1)

def impossible(formulation):
    model = formulation.model
    model.z = pyo.Var(bounds=(0, 1))
    model.never = pyo.Constraint(expr=model.z >= 2)

class Bisection(tightcut.Model):
    def __init__(self, problem):
        self.model = m = pyo.ConcreteModel()
        self.vertices, edges = range(len(problem.ids)), list(zip(problem.tails, problem.heads))
        m.side, m.cut = pyo.Var(self.vertices, domain=pyo.Binary), pyo.Var(edges, bounds=(0, 1))
        m.apart = pyo.Constraint(
            edges, [1, -1], rule=lambda m, u, v, s: m.cut[u, v] >= s * (m.side[u] - m.side[v])
        )
        m.even = pyo.Constraint(expr=sum(m.side.values()) == len(problem.ids) // 2)
        m.cost = pyo.Objective(expr=sum(m.cut.values()))

    def decode(self):
        return [round(self.model.side[v].value) for v in self.vertices]

class Misread(Bisection):
    def decode(self):
        return [0 for v in self.vertices]
"""
INSTANCES = {
    "collective": '"mine.py:ring:n=4"',
    "wafer": '"mine.py:pairs"',
    "gnn": '{ graph = "mine.py:barbell", parts = 2, weights = "unit", imbalance = 0 }',
    "jobs": '{ trace = "mine.py:two_jobs", nodes = 1 }',
}


def study_file(folder, family, methods, instances=None, top=""):
    written(folder, MINE, "mine.py")
    text = f'{top}\n[[sweep]]\nfamily = "{family}"\nmethods = {methods}\n'
    return written(folder, f"{text}instances = {instances or INSTANCES[family]}", "s.toml")


@pytest.fixture
def runs_of(tmp_path, monkeypatch):
    """Each run as its process would make it. A solution file must verify as it is recorded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "alarm", lambda seconds: 0)

    def perform(*arguments, **keywords):
        plan, runs = read_plan(study_file(tmp_path, *arguments, **keywords)), []
        for spec in validate(plan, [*plan.specs.values()], Clock(), is_local=True):
            family = family_named(spec.run.family)
            runs.append(run := process.attempt(family, spec, spec.with_paths(plan.paths)))
            if run.solution:
                again = tightcut.verify(process.SOLUTION)
                assert (again.status, again.value, again.bound) == (
                    run.status,
                    run.value,
                    run.bound,
                )
        return runs

    return perform


@pytest.mark.parametrize(
    ("family", "method", "status", "value", "bound"),
    [
        ("collective", '"mine.py:one_way"', "feasible", 40, 80),
        ("collective", '"mine.py:borrowed"', "optimal", 80, 80),
        ("collective", '"mine.py:wider"', "optimal", 80, 80),
        ("wafer", '"mine.py:in_turn"', "feasible", None, None),
        ("gnn", '"mine.py:halves"', "optimal", 1, 1),
        ("gnn", '{ method = "mine.py:stripes", bound = "flow" }', "feasible", 5, 1),
        ("gnn", '{ method = "mine.py:halves", prove = false }', "feasible", 1, 0),
        ("gnn", '{ method = "mine.py:with_proof", prove = false }', "optimal", 1, 1),
        ("jobs", '{ method = "mine.py:in_series", offline = true }', "optimal", 5, 5),
    ],
)
def test_a_method_is_judged_on_the_studys_instance(runs_of, family, method, status, value, bound):
    (run,) = runs_of(family, method, top="time_limit = 100")
    assert (run.outcome, run.status, run.value, run.bound) == ("answered", status, value, bound)
    assert (run.found_by, run.solved, run.fallback) == (run.method, None, None)
    assert run.stages["method"] > 0


def test_a_method_may_prove_that_there_is_no_solution(runs_of):
    clashing = f'"{REPOSITORY / "examples" / "flows.json"}"'
    runs = runs_of("wafer", '["mine.py:refuting", "mine.py:only_proof"]', clashing)
    assert [run.status for run in runs] == ["infeasible"] * 2


@pytest.mark.parametrize(
    ("family", "method", "outcome", "words"),
    [
        ("collective", '"mine.py:nonsense"', "check-failed", "must be a list"),
        ("wafer", '"mine.py:in_turn:step=0"', "check-failed", ""),
        ("wafer", '"mine.py:fewer"', "check-failed", "flow"),
        ("gnn", '"mine.py:lopsided"', "check-failed", "weighs 6"),
        ("gnn", '"mine.py:crashing"', "crashed", "mine.py, line 47: ZeroDivisionError"),
        ("gnn", '"mine.py:leaving"', "crashed", "SystemExit"),
        ("gnn", '"mine.py:nothing"', "answered", ""),
        ("jobs", '{ method = "mine.py:at_once", offline = true }', "check-failed", ""),
        ("gnn", '{ formulation = "mine.py:Misread" }', "check-failed", "weighs 6"),
        ("gnn", '{ formulation = "mine.py:crashing" }', "crashed", "line 47"),
    ],
)
def test_a_wrong_or_crashing_method_is_a_recorded_failure(runs_of, family, method, outcome, words):
    (run,) = runs_of(family, method)
    assert (run.outcome, run.status, run.value, run.solution) == (outcome, "unknown", None, None)
    assert words in (run.error or "")


def test_a_policy_takes_arguments(runs_of):
    runs = runs_of("jobs", '{ method = "mine.py:by_length:sign={s}", s = [1, -1] }')
    assert [run.value for run in runs] == [5, 50]


def test_a_generators_arguments_are_swept_and_what_it_prints_is_no_output(runs_of, tmp_path):
    rings = '{ topology = "mine.py:ring:n={n},rate=6", n = [3, 4] }'
    runs = runs_of("collective", '"auto"', rings)
    # Each rank takes in (n - 1) / n of the message over two links.
    assert [(run.size, run.value) for run in runs] == [(n, Fraction(12 * n, n - 1)) for n in (3, 4)]
    done = command("study", tmp_path / "s.toml", "--dry-run", "--json")
    assert (done.stdout[0], done.stderr.count("making a ring")) == ("{", 2)


def test_every_run_of_a_problem_gets_the_same_instance(runs_of):
    method, state = '{ method = "random", bound = "none" }', random.getstate()
    graph = '{ graph = "mine.py:%s", parts = 2, weights = "unit" }'
    runs = runs_of("gnn", method, graph % "drawn", top="seeds = [1, 2]")
    assert [run.outcome for run in runs] == ["answered"] * 2
    assert random.getstate() == state
    (run,) = runs_of("gnn", method, graph % "unsteady")
    assert (run.outcome, "another instance" in run.error) == ("refused", True)


@pytest.mark.parametrize(
    ("family", "value"), [("collective", 80), ("wafer", None), ("gnn", 1), ("jobs", 5)]
)
def test_a_formulation_in_every_family(runs_of, family, value):
    (run,) = runs_of(family, '{ formulation = "mine.py:unchanged", solver = "highs" }')
    assert (run.solved, run.proved, run.value, run.fallback) == (True, True, value, None)


def test_a_wafer_formulation_finds_the_fewest_rounds_but_no_other_remedy(runs_of):
    flows = (
        f'{{ flows = "{REPOSITORY / "examples" / "flows.json"}", goal = ["rounds", "middles"] }}'
    )
    rounds, middles = runs_of("wafer", '{ formulation = "mine.py:unchanged" }', flows)
    assert (rounds.status, rounds.value, middles.outcome) == ("optimal", 2, "refused")
    assert rounds.problem != rounds.id


@pytest.mark.parametrize(
    ("family", "name"),
    [("collective", "capped:most=50"), ("gnn", "Bisection"), *((f, "spare") for f in INSTANCES)],
)
def test_a_stalled_solver_is_not_credited_with_what_the_proof_finds(runs_of, stalled, family, name):
    (run,) = runs_of(family, f'{{ formulation = "mine.py:{name}" }}')
    assert (run.outcome, run.status, run.value) == ("answered", "unknown", None)
    assert (run.solver_status, run.solved) == ("time-limit", False)


@pytest.mark.parametrize("family", INSTANCES)
def test_a_change_that_leaves_the_data_alone_leaves_the_problem(runs_of, family):
    (run,) = runs_of(family, '{ formulation = "mine.py:spare" }')
    assert (run.proved, run.figures["model_status"]) == (True, "optimal")
    assert run.problem != run.id


def test_a_model_of_ones_own_goes_to_each_solver(runs_of):
    runs = runs_of("gnn", '{ formulation = "mine.py:Bisection", solver = ["highs", "scip"] }')
    assert [(run.solver, run.solved, run.status, run.value) for run in runs] == [
        (solver, True, "optimal", 1) for solver in ("highs", "scip")
    ]
    assert (runs[0].found_by, runs[0].variables) == ("mine.py:Bisection", 13)


def test_a_changed_model_contradicts_nothing_and_changed_data_are_another_problem(
    runs_of, tmp_path
):
    changes = '["mine.py:capped:most=50", "mine.py:impossible", "mine.py:doubled"]'
    runs = runs_of("collective", f'["auto", {{ method = "flow-lp", formulation = {changes} }}]')
    plain, capped, impossible, doubled = runs
    assert (capped.status, capped.value, capped.bound, capped.solved) == ("feasible", 50, 80, True)
    assert (capped.figures["model_status"], capped.figures["model_bound"]) == ("optimal", 50)
    assert (impossible.status, impossible.figures["model_status"]) == ("unknown", "infeasible")
    assert (doubled.status, doubled.value) == ("optimal", 160)
    assert plain.problem == capped.problem != doubled.problem
    assert StudyResults("name", tmp_path, runs, 4).disagreements == []


def test_a_jobs_model_without_a_solution_keeps_its_solvers_word(runs_of):
    (run,) = runs_of("jobs", '{ formulation = "mine.py:impossible" }')
    assert (run.outcome, run.status, run.solver_status) == ("answered", "unknown", "infeasible")


@pytest.mark.parametrize(
    ("family", "methods", "instances", "words"),
    [
        ("gnn", '"mine.py"', None, "name the function or class as well"),
        ("gnn", '"mien.py:halves"', None, "no such file .*did you mean 'mine.py'"),
        ("gnn", '"mine.py:halfes"', None, "defines no 'halfes' .did you mean 'halves'"),
        ("gnn", '"mine.py:nx"', None, "nx is no function"),
        ("gnn", '"mine.py:needy"', None, "'colour'; the study can pass parts, limit, seed"),
        ("gnn", '"mine.py:halves:x"', None, "give each option once"),
        ("gnn", '{ method = "mine.py:halves", solver = "scip" }', None, "no choice of solver"),
        ("gnn", '{ method = "metis", prove = false }', None, "prove applies to a method of your"),
        ("gnn", '{ formulation = "milp" }', None, "names no code"),
        ("gnn", '{ formulation = "mine.py:Bisection:k=2" }', None, "is a whole model"),
        ("gnn", '{ method = "metis", formulation = "mine.py:unchanged" }', None, "use milp"),
        ("collective", '{ method = "mine.py:one_way", shallow = true }', None, "shallow does not"),
        ("collective", '"auto"', '"mine.py:ring"', "instances: .*missing .* 'n'"),
        ("collective", '"auto"', '"mine.py:crashing"', "mine.py, line 47: ZeroDivisionError"),
        ("collective", '"auto"', '"mine.py:nothing"', "has returned None"),
        ("collective", '"auto"', '"mine.py:two_jobs"', "what two_jobs has returned: .*not list"),
        ("jobs", '{ method = "fifo", offline = true }', None, "offline applies to a method of"),
    ],
)
def test_code_that_cannot_be_called_is_refused_at_once(tmp_path, family, methods, instances, words):
    with pytest.raises(tightcut.InputError, match=f"s.toml: sweep 1: .*{words}"):
        tightcut.study(study_file(tmp_path, family, methods, instances), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_whole_study_outlives_its_failures(tmp_path):
    methods = '["mine.py:crashing", "mine.py:lopsided", { formulation = "mine.py:Bisection" }]'
    study = study_file(tmp_path, "gnn", methods)
    assert command("study", study, "-o", tmp_path / "out", "--workers", 1).returncode == 1
    runs = tightcut.load_study(tmp_path / "out").runs
    assert [run.outcome for run in runs] == ["crashed", "check-failed", "answered"]
    assert runs[0].error.startswith("mine.py, line 47")
