"""Steps and rounds: against brute force, SCCL's table for the DGX-1, and closed forms."""

import json
import random
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, permutations, product

import networkx as nx
import pytest

import tightcut
from tightcut.certificates.collective.latency import round_models, synchronous
from tightcut.certificates.collective.latency.round_models import rounds_formula
from tightcut.certificates.collective.latency.rounds import check_refutation
from tightcut.certificates.collective.latency.synchronous import Synchronous
from tightcut.certificates.collective.schedule import check_schedule
from tightcut.certificates.collective.verdict import check
from tightcut.collective.stating import state_problem
from tightcut.schedules.collective.rounds import Budget, Refutation, RoundsClaim
from tightcut.solvers.backends.proof_search import Attempt
from tightcut.solvers.backends.sat import solve_clauses
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.rounds import deciding
from tightcut.solvers.collective.rounds.at_size import breadth_first_schedule, suits_breadth_first

from fabrics import fabric
from harness import cases, command, saved, slow, written


def ask(topology, budget, collective=None):
    chunks, steps, rounds = budget
    (point,) = tightcut.pareto(
        topology, collective, chunks=chunks, steps=steps, rounds=rounds
    ).points
    return point


@pytest.mark.parametrize(
    ("budget", "status"),
    [
        ((1, 2, 2), "feasible"),
        ((2, 2, 3), "feasible"),
        ((3, 2, 4), "infeasible"),
        ((1, 1, 99), "infeasible"),
        slow((6, 3, 7), "optimal"),
        slow((6, 7, 7), "optimal"),
    ],
)
def test_the_table_of_the_dgx1(budget, status, tmp_path):
    point = ask("dgx1", budget)
    again = tightcut.verify(written(tmp_path, saved(point.result, tmp_path)))
    assert point.status == again.to_dict()["rounds"]["status"] == status
    if status == "infeasible":
        assert again.status == status
        assert f"there are no schedules with {Budget(*budget)}" in again.summary()
    else:
        assert again.steps == budget[1]
        assert point.algbw == Fraction(8 * 25 * budget[0], budget[2])
        assert tightcut.run(again).correct


def fewest_rounds(topology, collective, chunks, steps):
    """Over every choice of a sender, a route and a step for each chunk and rank. None if no way."""
    graph = nx.DiGraph((a, b, {"rate": rate}) for a, b, rate, _ in topology.links)
    graph = graph.reverse() if collective.startswith("reduce") else graph
    ranks, slowest = topology.ranks, min(link.bandwidth for link in topology.links)
    into = {rank: [None] for rank in ranks}
    for a, b in permutations(ranks, 2):
        paths = nx.all_simple_paths(graph.subgraph(set(graph) - set(ranks) | {a, b}), a, b)
        into[b] += product(range(steps), paths)
    needs = [(a, set(ranks) - {a}) for a in ranks]
    needs = needs[:1] if collective in ("broadcast", "reduce") else needs
    needs = [(a, {b}) for a, b in permutations(ranks, 2)] if collective == "alltoall" else needs
    totals = {()}
    for source, sinks in needs * chunks:
        others, ways = [rank for rank in ranks if rank != source], []
        for choice in product(*(into[rank] for rank in others)):
            moves = [move for move in choice if move]
            arrival = {source: -1} | {path[-1]: step for step, path in moves}
            if sinks <= set(arrival) and all(arrival.get(p[0], steps) < s for s, p in moves):
                ways.append([(step, *link) for step, path in moves for link in pairwise(path)])
        totals = {tuple(sorted([*total, *way])) for total in totals for way in ways}

    def rounds(total):
        loads = Counter(total).items()
        times = [(s, -(-n * slowest // graph[a][b]["rate"])) for (s, a, b), n in loads]
        return sum(max((t for s, t in times if s == step), default=0) for step in range(steps))

    return min(map(rounds, totals), default=None)


@pytest.mark.parametrize("seed", cases(range(40), quick=5))
def test_every_answer_is_that_of_brute_force(seed):
    rng = random.Random(seed)
    collective = ("allgather", "broadcast", "reduce-scatter", "reduce", "alltoall")[seed % 5]
    switches = ["s"] * (seed % 3 == 1)
    nodes = rng.sample([*"abc", *switches], 3 + len(switches))
    pairs = {*pairwise([*nodes, nodes[0]]), *rng.sample(list(permutations(nodes, 2)), 2)}
    edges = [(a, b, rng.choice([2, 3, 4, 6])) for a, b in sorted(pairs)]
    topology = tightcut.load_topology(fabric(list("abc"), switches, edges, True))
    chunks = {"broadcast": 4, "reduce": 3, "alltoall": 1}.get(collective, 2 - len(switches))
    steps = 2 + (seed % 4 == 3 and collective in ("broadcast", "reduce"))
    least = fewest_rounds(topology, collective, chunks, steps)
    enough = ask(topology, (chunks, steps, least), collective)
    assert tightcut.run(enough.result).correct
    model = Synchronous(enough.result.solution.problem)
    assert solve_clauses(
        rounds_formula(model, Budget(chunks, steps, least)).clauses, Clock(), Clock()
    )[0]
    assert deciding.least_rounds(model, steps, Clock())[0] * chunks <= least
    if least > 1:
        too_few = Budget(chunks, steps, least - 1)
        assert ask(topology, too_few, collective).status == "infeasible"
        true, lemmas = solve_clauses(rounds_formula(model, too_few).clauses, Clock(), Clock())
        assert true is None
        check_refutation(model, Refutation(too_few, lemmas=lemmas))


def test_the_frontier_of_the_dgx1(tmp_path):
    done = command("pareto", "dgx1", "--json", "-o", tmp_path / "points")
    points = json.loads(done.stdout)["points"]
    figures = [[p[key] for key in ("chunks", "steps", "rounds", "status")] for p in points]
    assert figures == [[2, 2, 3, "optimal"], [6, 3, 7, "optimal"]]
    for path in (tmp_path / "points").iterdir():
        assert "proved the best in so few steps" in tightcut.verify(path).summary()


def test_a_frontier_that_the_chunks_limit_has_the_better_budgets_refuted():
    found = tightcut.pareto("mesh:3", "broadcast", max_chunks=3, max_steps=3)
    # In a chain of two links, S steps pipeline S - 1 parts.
    assert [Fraction(p.rounds, p.chunks) for p in found.points] == [2, Fraction(3, 2)]
    short = tightcut.pareto("mesh:3", "broadcast", max_chunks=1, max_steps=3).points[-1]
    assert (short.status, short.bound) == ("feasible", found.points[-1].algbw)
    assert "reach at most" in short.result.summary()
    found = tightcut.pareto("dgx1", "reduce", max_steps=2)
    assert found.points[0].refuted == ((1, 2, 1),)
    assert "none with 1 chunk" in " ".join(found.summary().split())
    assert tightcut.pareto("mesh:3", max_steps=1).points[0].status == "infeasible"


@pytest.mark.parametrize(
    ("preset", "collective", "steps", "degree"),
    [
        ("ring:6", "allgather", 3, 2),
        ("torus:3x4", "reduce-scatter", 3, 4),
        ("dgx-a100:1", "allgather", 1, 1),
        slow("torus:8x8", "allgather", 8, 4),
    ],
)
def test_breadth_first_fills_every_link_of_a_torus(preset, collective, steps, degree):
    (point,) = tightcut.pareto(preset, collective, method="breadth-first").points
    assert (point.steps, point.status) == (steps, "optimal")
    assert Fraction(point.rounds, point.chunks) == Fraction(point.result.ranks - 1, degree)
    assert tightcut.run(point.result).correct


@pytest.mark.parametrize("collective", ["allgather", "reduce-scatter", "allreduce"])
def test_breadth_first_competes_at_a_size(collective):
    problem = state_problem("mesh:3x2", collective)
    assert suits_breadth_first(problem)
    schedule = breadth_first_schedule(problem)
    assert check_schedule(problem, schedule).height == (6 if collective == "allreduce" else 3)
    assert not suits_breadth_first(state_problem("dgx-a100:1", collective))


def test_clauses_refute_what_the_program_leaves_open(monkeypatch, tmp_path):
    monkeypatch.setattr(deciding, "prove", lambda *_: Attempt([], False))
    result = ask("ring:4", (2, 2, 2)).result
    document = saved(result, tmp_path)
    assert "lemmas" in document["rounds"]["refutations"][0]
    assert tightcut.verify(written(tmp_path, document)).status == "infeasible"
    assert [path[-4:] for path in tightcut.export_proof(result, tmp_path).paths] == [
        ".cnf",
        "drat",
        "lrat",
    ]
    document["rounds"]["refutations"][0]["budget"] = document["rounds"]["budget"] = [2, 2, 3]
    with pytest.raises(tightcut.CheckError, match="proof"):
        tightcut.verify(written(tmp_path, document))


def test_proof_trees_are_written_for_other_checkers(tmp_path):
    (proof,) = tightcut.export_proof(ask("ring:4", (2, 2, 2)).result, tmp_path).proofs
    assert proof.bound is None or proof.bound > 2
    point = tightcut.pareto("mesh:3", "broadcast", max_steps=2).points[0]
    assert tightcut.export_proof(point.result, tmp_path).proofs[0].bound == 2


def test_forged_claims_are_refused(tmp_path):
    none, some = (saved(ask("dgx1", b).result, tmp_path) for b in ((3, 2, 4), (2, 2, 3)))
    tree = none["rounds"]["refutations"][0]["tree"]
    for document, rounds, message in (
        (none, {"budget": [3, 2, 5]}, "bound|status"),
        (none, {"refutations": []}, "bound|status"),
        (none, {"refutations": [{"budget": [3, 2, 5], "tree": tree}]}, "proof tree|leaf"),
        (none, {"refutations": [{"budget": [3, 2, 4]}]}, "either a tree or lemmas"),
        (some, {"budget": [2, 2, 2]}, "not within"),
        (some, {"budget": [2, 1, 3]}, "not within"),
        (some, {"budget": [4, 2, 3]}, "equal chunks"),
    ):
        with pytest.raises(tightcut.CheckError, match=message):
            tightcut.verify(written(tmp_path, document | {"rounds": document["rounds"] | rounds}))


def test_a_step_may_not_relay_through_a_rank():
    solution = ask("mesh:3", (1, 2, 2), "broadcast").result.solution
    sends = [send._replace(step=0) for send in solution.schedule.sends]
    relayed = replace(solution.schedule, routes=[(0, 1), (0, 1, 2)], sends=sends)
    with pytest.raises(tightcut.CheckError, match="through switches alone"):
        check(replace(solution, schedule=relayed, rounds=RoundsClaim(Budget(1, 1, 2))))


def test_what_is_left_open_says_why(monkeypatch, tmp_path):
    late = tightcut.pareto("dgx1", "alltoall", time_limit=1e-9)
    assert [point.status for point in late.points] == ["unknown"]
    assert "the time ran out" in late.summary()
    with pytest.raises(tightcut.InputError, match="no schedule or proof"):
        late.save(tmp_path)
    monkeypatch.setattr(round_models, "MAX_TERMS", 10)
    done = command("pareto", "ring:4", "--chunks", 1, "--steps", 2, "--rounds", 2)
    assert (done.returncode, "too large" in done.stdout) == (1, True)
    monkeypatch.setattr(synchronous, "MAX_ROUTES", 3)
    with pytest.raises(tightcut.InputError, match="over 3 routes"):
        tightcut.pareto("ring:4")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"collective": "allreduce"}, "ask for reduce-scatter and allgather"),
        ({"shards": [1, 2, 1]}, "of one size"),
        ({"shards": [1, 0, 1]}, "of one size"),
        ({"max_height": 2}, "no other limit"),
        ({"steps": 2}, "give all of"),
        ({"chunks": 0, "steps": 1, "rounds": 1}, "chunks"),
        ({"chunks": 1, "steps": 1, "rounds": 1, "max_steps": 2}, "is for the frontier"),
        ({"collective": "alltoall", "method": "breadth-first"}, "none to copy"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(tightcut.InputError, match=message):
        tightcut.pareto("ring:3", **options)
