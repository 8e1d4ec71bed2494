"""Exported proofs pass independent checkers, prove the result's figures, and fail if damaged."""

import json
import random
import re
import shlex
import shutil
import subprocess
from fractions import Fraction
from itertools import combinations, product
from pathlib import Path

import networkx as nx
import pyomo.environ as pyo
import pytest

import tightcut
from tightcut import CheckError, Group, InputError, gnn, jobs, wafer
from tightcut.certificates.jobs.verdict import proved_bounds
from tightcut.reports.proofs import fabric_programs, statement
from tightcut.reports.proofs.clausal import as_clausal
from tightcut.reports.proofs.statement import Statement
from tightcut.reports.proofs.vipr import as_vipr
from tightcut.schedules.jobs.solution import Certificate as JobsCertificate
from tightcut.schedules.linear_program import LinearProgram
from tightcut.schedules.proof_tree import Leaf
from tightcut.solvers.backends.proof_search import prove
from tightcut.solvers.clock import Clock

from fabrics import fabric, random_fabric, triangle_with_tail
from harness import HANG_SECONDS, REPOSITORY, cases, command, written
from job_oracles import random_jobs
from proof_oracles import check_drat, check_lrat, check_vipr
from wafer_oracles import FOUR_CLIQUE, PENTAGON, instance, random_flows

STORED = REPOSITORY / "tests" / "promises" / "releases" / "0.1.0" / "files"
COLLECTIVES = ["allgather", "reduce-scatter", "allreduce", "broadcast", "reduce", "alltoall"]
READERS = {"viprchk": check_vipr, "drat-trim": check_drat, "lrat-check": check_lrat}
ACCEPTED = re.compile(r"^(Successfully verified|[sc] VERIFIED)", re.MULTILINE)

# The ranges that each stored solution's files prove. Jobs' are in half seconds.
PROVED = {
    "allgather.json": {"algbw": (75, 75), "height": (None, 0)},
    "alltoall.json": {"algbw": (Fraction(88, 3),) * 2},
    "reduce.json": {"algbw": (50, 50)},
    "in-switch.json": {"algbw": (44, 44)},
    "groups-at-once.json": {"algbw": (Fraction(45, 8),) * 2},
    "shallow.json": {"algbw": (44, 44), "height": (None, 22)},
    "too-shallow.json": {"algbw": (None, 0)},
    "whole-trees.json": {"algbw": "infeas"},
    "gnn-placed.json": {"cut": (2, 2), "shuffle": (50, 50)},
    "gnn-sdp.json": {"cut": (2, 3)},
    "gnn-tree.json.gz": {"cut": (2, 2)},
    "gnn-unbalanced.json": {"balance": "infeas"},
    "jobs-prices.json.gz": {"makespan": (27, 43), "mean-wait": (27, 79)},
    **{
        f"wafer-{name}": {"refutation0": None}
        for name in ("clique.json", "lemmas.json.gz", "middles.json", "placement.json")
    },
}


def read(line):
    checker, *paths = shlex.split(line)
    return READERS[checker](*(Path(path).read_text() for path in paths))


def proved(result, folder):
    """What the readers find in each proof. The public checkers must agree, where they are there."""
    found, proofs = {}, tightcut.export_proof(result, folder)
    for proof in proofs.proofs:
        (found[proof.name],) = {read(line) for line in proof.commands}
        for line in proof.commands:
            assert not shutil.which(line.split()[0]) or is_accepted(line)
    return found


def is_accepted(line):
    words = shlex.split(line)
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is not on the PATH")
    done = subprocess.run(words, capture_output=True, text=True, timeout=HANG_SECONDS)
    return done.returncode == 0 and bool(ACCEPTED.search(done.stdout))


def is_read(line):
    try:
        read(line)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("name", PROVED)
def test_stored_solutions(name, tmp_path):
    assert proved(STORED / name, tmp_path) == PROVED[name]


@pytest.mark.parametrize("accepts", [is_read, is_accepted])
@pytest.mark.parametrize(
    ("name", "checker", "ending", "old", "new"),
    [
        ("reduce.json", "viprchk", "vipr", "RTP range 50 50", "RTP range 49 49"),
        ("reduce.json", "viprchk", "vipr", r"(solution \d+ 0) 50", r"\1 51"),
        ("reduce.json", "viprchk", "vipr", r"(bandwidth\S+ L) ", r"\1 9"),
        ("gnn-tree.json.gz", "viprchk", "vipr", r"(lin \d+ \d+) \S+", r"\1 7"),
        ("gnn-unbalanced.json", "viprchk", "vipr", r"G \d+( 1 \d+ 1 { asm)", r"G 9\1"),
        ("wafer-placement.json", "drat-trim", "drat", r"(?s).+", "0\n"),
        ("wafer-placement.json", "lrat-check", "lrat", r" \d+ 0\n", " 0\n"),
        ("wafer-clique.json", "drat-trim", "cnf", r"(?m)^-", ""),
        ("wafer-clique.json", "lrat-check", "cnf", r"(?m)^-", ""),
    ],
)
def test_damage_is_found(accepts, name, checker, ending, old, new, tmp_path):
    proof = tightcut.export_proof(STORED / name, tmp_path).proofs[0]
    (line,) = (line for line in proof.commands if line.startswith(checker))
    assert accepts(line)
    path = tmp_path / f"{proof.name}.{ending}"
    path.write_text(re.sub(old, new, path.read_text()))
    assert not accepts(line)


@pytest.mark.parametrize("seed", cases(range(42), quick=0))
def test_random_collectives(seed, tmp_path):
    rng, collective = random.Random(seed), COLLECTIVES[seed % 6]
    network = random_fabric(seed, rng.random() < 0.5, smart=rng.random() < 0.4, most_gpus=4)
    both = [Group(collective, [0, 1], size=2), Group(rng.choice(COLLECTIVES))]
    limits = rng.choice([{}, {"max_height": 1}, {"max_height": 2}, {"groups": both}])
    result = tightcut.solve(network, None if "groups" in limits else collective, **limits)
    assert proved(result, tmp_path)["algbw"] == (result.algbw, result.bound)


@pytest.mark.parametrize(("height", "bound"), [(1, 0), (2, Fraction(4, 3))])
def test_an_exchange_within_a_height(height, bound, tmp_path):
    result = tightcut.solve(triangle_with_tail(), "alltoall", max_height=height)
    assert proved(result, tmp_path)["algbw"][1] == bound


def test_trees_that_only_prices_bound(tmp_path):
    """A tree takes 4 of a triangle's 6 directed links to sum and spread, so algbw is 3/2 links."""
    result = tightcut.solve(
        fabric("abc", [], [(*pair, 6) for pair in ("ab", "bc", "ca")]), "allreduce"
    )
    assert proved(result, tmp_path)["algbw"] == (9, 9)
    assert "routed hops" in (tmp_path / "algbw.vipr").read_text()


def test_a_limit_on_peers(tmp_path):
    network = fabric("abcd", [], [(u, v, 6) for u, v in combinations("abcd", 2)])
    assert proved(tightcut.solve(network, max_peers=2), tmp_path)["algbw"] == (16, 16)
    too_few = tightcut.export_proof(tightcut.solve(network, max_peers=1), tmp_path)
    assert "count of ranks in reach" in too_few.left_out[0]


def test_whole_trees_across_a_cut(tmp_path):
    network = fabric("abc", [], [("a", "b", 3), ("b", "c", 3), ("a", "c", 2)])
    (proof,) = tightcut.export_proof(tightcut.bound(network, trees_per_root=1), tmp_path).proofs
    assert (read(proof.commands[0]), "above 6 GB/s" in proof.model) == ("infeas", True)


def test_a_large_fabric_has_one_flow(tmp_path, monkeypatch):
    monkeypatch.setattr(fabric_programs, "MAX_FLOWS_FOR_ALL", 0)
    assert proved(STORED / "reduce.json", tmp_path) == {"algbw": (50, 50)}
    assert "for some receivers" in (tmp_path / "algbw.vipr").read_text()


@pytest.mark.parametrize("budget", cases([1, 0, 2, 3], quick=1))
def test_an_upgrade(budget, tmp_path):
    upgrade = tightcut.upgrade(triangle_with_tail(), budget=budget)
    assert proved(upgrade, tmp_path) == {"upgrade": "infeas"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_random_partitions(seed, tmp_path):
    graph, bound = nx.gnm_random_graph(9, 15, seed=seed), ["flow", "sdp", "tree"][seed % 3]
    result = gnn.partition(graph, 2 + seed % 2, weights="unit", imbalance=0, bound=bound)
    assert proved(result, tmp_path) == {"cut": (result.bound, result.cut)}


def test_balance_that_counting_rules_out(tmp_path):
    result = gnn.partition(nx.star_graph(3), 4, weights="degree", imbalance=0)
    assert proved(result, tmp_path) == {"balance": "infeas"}


@pytest.mark.parametrize("seed", cases(range(10), quick=1))
def test_random_traces(seed, tmp_path):
    rows = [",".join(map(str, job[:4])) for job in random_jobs(seed, 5, [1, 3, 4, 8], 6, 9)]
    trace = written(tmp_path, "\n".join(["job_id,submit,duration,gpus", *rows]))
    result = jobs.simulate(trace, policy="fifo", nodes=2, gpus_per_node=4, bound=True)
    found, (metrics, bounds, *_) = proved(result, tmp_path), result.verdict[:2]
    assert found["makespan"] == (bounds.makespan, metrics.makespan)
    # Only prices can be written. What conflict cuts add to them must be listed as left out.
    solution = result.solution
    priced = proved_bounds(solution.problem, JobsCertificate(solution.certificate.prices)).mean_wait
    assert found["mean-wait"] == (5 * priced, 5 * metrics.mean_wait)
    left_out = tightcut.export_proof(result, tmp_path / "again").left_out
    assert priced == bounds.mean_wait or "conflict cuts" in left_out[0]


@pytest.mark.parametrize("by", cases(["rounds", "middles", "unicast", "placement"], quick=3))
@pytest.mark.parametrize("seed", cases(range(4), quick=1))
def test_random_remedies(by, seed, tmp_path):
    flows = random_flows(random.Random(seed), 8, 3, same=True)
    problem = instance(8, 2, flows, dead=["0/r0"]) if seed else PENTAGON
    result = wafer.remedy(problem, by)
    if count := len(result.solution.refutations):
        assert len(proved(result, tmp_path)) == count
    else:
        with pytest.raises(InputError, match="refutes nothing"):
            tightcut.export_proof(result, tmp_path)


def test_a_hard_clique_is_written_as_vipr(tmp_path, monkeypatch):
    result = wafer.route(FOUR_CLIQUE)
    assert proved(result, tmp_path) == {"refutation0": None}
    monkeypatch.setattr("tightcut.certificates.cnf.MAX_CLAUSES", 1)
    assert proved(result, tmp_path) == {"refutation0": "infeas"}


@pytest.mark.parametrize("seed", cases(range(40), quick=8))
def test_integer_programs_against_brute_force(seed):
    rng, program = random.Random(seed), LinearProgram()
    for _ in range(3):
        program.add_variable(-1, 2, cost=rng.choice([-5, -2, 3, 7]), integer=True)
    for _ in range(3):
        terms = {j: rng.randint(-4, 4) for j in range(3)}
        program.add_row(terms, lower=(low := rng.randint(-3, 1)), upper=low + rng.randint(0, 6))
    costs = {
        x: sum(v.cost * a for v, a in zip(program.variables, x, strict=True))
        for x in product(range(-1, 3), repeat=3)
        if all(lo <= sum(a * x[j] for j, a in t.items()) <= hi for t, lo, hi in program.rows)
    }
    best, maximise = min(costs, key=costs.get, default=None), bool(seed % 2)
    tree = prove(program, best and Fraction(costs[best]), Clock()).proof
    point, names = best and dict(enumerate(best)), ["% a b", "%_a_b", "é\n"]
    text = as_vipr(Statement("small", "it", program, tree, point, maximise, names)).text
    assert check_vipr(text) == ((costs[best] * (-1) ** maximise,) * 2 if best else "infeas")


@pytest.mark.parametrize(("limit", "found"), [(100, (100, 100)), (-1, "infeas")])
def test_a_changed_model(limit, found, tmp_path):
    formulation = tightcut.formulate("dgx1")
    formulation.model.limit = pyo.Constraint(expr=formulation.model.algbw <= limit)
    formulation.solve().save(tmp_path / "changed.json")
    assert next(iter(proved(tmp_path / "changed.json", tmp_path).items())) == ("model", found)


@pytest.mark.parametrize("family", cases(["gnn", "wafer", "jobs"], quick=1))
def test_changed_integer_programs(family, tmp_path):
    trace = written(tmp_path, "job_id,submit,duration,gpus\na,0,3,2\nb,1,2,2\nc,1,1,1\n")
    formulation = {
        "gnn": lambda: gnn.formulate(nx.cycle_graph(6), 2, weights="unit", imbalance=0),
        "wafer": lambda: wafer.formulate(PENTAGON, middles=3),
        "jobs": lambda: jobs.formulate(trace, nodes=1, gpus_per_node=2),
    }[family]()
    model = formulation.model
    (objective,) = model.component_data_objects(pyo.Objective, active=True)
    model.extra = pyo.Var(domain=pyo.Integers, bounds=(0, 9))
    model.least = pyo.Constraint(expr=2 * model.extra >= 3)
    objective.expr = objective.expr + model.extra + 0.5
    result = formulation.solve()
    value = result.model.value - result.model.changed.offset
    assert proved(result, tmp_path)["model"] == (value, value)
    assert "less the constant" in (tmp_path / "model.vipr").read_text()


def test_what_does_not_hold_is_not_written():
    program = LinearProgram()
    program.add_row({program.add_variable(0, 5, cost=1): 1}, lower=1)
    for point in ({0: 6}, {}):
        with pytest.raises(CheckError, match="the solution"):
            as_vipr(Statement("", "", program, [Leaf({0: Fraction(1)})], point))
    for lemmas, words in (([[1]], "does not follow"), ([], "without a contradiction")):
        with pytest.raises(CheckError, match=words):
            as_clausal([], 2, [[1, 2]], lemmas)


def test_the_command(tmp_path):
    done = command("proof", STORED / "jobs-makespan.json", "-o", "my proof", "--json", cwd=tmp_path)
    keys = json.loads(done.stdout)
    assert (keys["complete"], keys["paths"]) == (False, ["my proof/makespan.vipr"])
    assert [keys["proofs"][0][key] for key in ("bound", "value")] == ["27", "35"]
    assert "induction over states" in keys["left_out"][0]
    done = command("proof", STORED / "reduce.json", "-o", "my proof", cwd=tmp_path)
    assert "at most 50, and a solution attains it" in done.stdout
    assert "viprchk 'my proof/algbw.vipr'" in done.stdout


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("wafer-two-level.json", 2, "refutes nothing"),
        ("gnn-papers.json.gz", 2, "no bound on the cut"),
        ("gnn-sdp.json", 2, "more than the limit of 9 coefficients"),
        ("forged.json", 1, "error: "),
    ],
)
def test_refusals_write_nothing(name, status, words, tmp_path, monkeypatch):
    monkeypatch.setattr(statement, "MAX_COEFFICIENTS", 9)
    done = command("proof", STORED / name, "-o", tmp_path / "proof")
    assert (done.returncode, words in done.stderr, [*tmp_path.iterdir()]) == (status, True, [])


def test_only_results_have_proofs(tmp_path):
    with pytest.raises(InputError, match="expected a result"):
        tightcut.export_proof(3, tmp_path)


def test_a_makespan_with_pre_emption_is_not_rounded_up(tmp_path):
    trace = [(name, 0, 1, 1) for name in "abc"]
    result = jobs.simulate(trace, nodes=1, gpus_per_node=2, restart_cost=0)
    assert proved(result, tmp_path)["makespan"] == (Fraction(3, 2), 2)
