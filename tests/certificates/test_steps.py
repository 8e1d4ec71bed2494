"""The checker of step schedules, their file and their time, against a run on real numbers."""

import json
import random
from dataclasses import replace
from fractions import Fraction

import pytest

import tightcut
from tightcut.certificates.collective.peers import peers_by_rank
from tightcut.certificates.collective.schedule import check_schedule
from tightcut.certificates.collective.verdict import check
from tightcut.instances.collective.problem import Group, make_problem
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.collective.topology import TopologyBuilder
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.file import decode_solution, encode_solution
from tightcut.schedules.collective.schedule import Transfer
from tightcut.schedules.collective.solution import Certificate, Solution
from tightcut.schedules.collective.steps import StepBuilder, bits, by_step, equal_pieces
from tightcut.solvers.collective.latency.simulation import Simulator

RANKS = range(4)
SWITCH = 4
COLLECTIVES = ["allgather", "reduce-scatter", "allreduce", "alltoall"]


def star(collective, smart=False, **more):
    builder = TopologyBuilder()
    for rank in RANKS:
        builder.add_compute(rank)
    builder.add_switch("sw", smart=smart)
    for rank in RANKS:
        builder.add_link(rank, "sw", 1)
    return make_problem(builder.build(), [Group(collective, **more)])


def hypercube(collective):
    """Doubling, halving, a butterfly, or an exchange along one dimension and then the other."""
    builder = StepBuilder(equal_pieces(4))
    for step, rank in ((step, rank) for step in (0, 1) for rank in RANKS):
        peer = rank ^ (1 << step)
        behind = bits(r for r in RANKS if r >> step == rank >> step)
        ahead = bits(r for r in RANKS if (r ^ peer) % (2 << step) == 0)
        pieces = {"allgather": behind, "allreduce": 15}.get(collective, ahead)
        origins = behind if collective == "alltoall" else 0
        adds = "reduce" in collective
        builder.send(step, (rank, SWITCH, peer), pieces, adds=adds, origins=origins)
    return builder.build()


def is_right_on_numbers(collective, schedule):
    """Each input is a power of 100, so a sum shows how often it holds each."""
    if collective == "alltoall":
        held = [{(r, p) for p in RANKS} for r in RANKS]
        for step in by_step(schedule.sends):
            before = [set(own) for own in held]
            for _, route, pieces, _, origins, *_ in step:
                blocks = {(o, p) for o in RANKS for p in RANKS if origins >> o & pieces >> p & 1}
                if not blocks <= before[schedule.routes[route][0]]:
                    return False
                held[schedule.routes[route][-1]] |= blocks
        return all((o, r) in held[r] for o in RANKS for r in RANKS)
    gathers = collective == "allgather"
    held = [[100**r * (not gathers or p == r) for p in RANKS] for r in RANKS]
    for step in by_step(schedule.sends):
        before = [list(own) for own in held]
        for _, route, pieces, adds, *_ in step:
            a, *_, b = schedule.routes[route]
            for p in (p for p in RANKS if pieces >> p & 1):
                held[b][p] = before[a][p] + adds * held[b][p]
    wanted = [(r, p) for r in RANKS for p in RANKS if collective != "reduce-scatter" or p == r]
    return all(held[r][p] == (100**p if gathers else 1010101) for r, p in wanted)


@pytest.mark.parametrize(
    ("collective", "load"), [*zip(COLLECTIVES, ["3/4", "3/4", "2", "1"], strict=True)]
)
def test_loads_height_time_and_file_of_the_hypercube_algorithms(collective, load):
    problem, schedule = star(collective), hypercube(collective)
    assert is_right_on_numbers(collective, schedule)
    assert check_schedule(problem, schedule) == ([Fraction(load)] * 8, 2)
    simulator = Simulator(problem, schedule, TimeModel.of(problem.topology, "1us", "0.5us"))
    assert simulator.run(1000, 1).seconds == pytest.approx((5 + Fraction(load)) * 1e-6)
    text = encode_solution(Solution(problem, schedule, Certificate()), {}).decode()
    assert decode_solution(text)[0].schedule == replace(schedule, trees=[], transfers=[])


@pytest.mark.parametrize("collective", COLLECTIVES)
def test_no_changed_schedule_passes_unless_it_is_right(collective):
    problem, schedule, chance = star(collective), hypercube(collective), random.Random(1)
    refused = 0
    for _ in range(150):
        sends = list(schedule.sends)
        at = chance.randrange(8)
        choices = {"step": 3, "route": 8, "pieces": 16, "adds": 2, "origins": 16}
        field = chance.choice(list(choices))
        changed = sends[at]._replace(**{field: chance.randrange(choices[field])})
        sends[at : at + 1] = chance.choice([[changed], [changed, sends[at]], []])
        forged = replace(schedule, sends=sorted(sends))
        try:
            check_schedule(problem, forged)
        except CheckError:
            refused += 1
        else:
            assert is_right_on_numbers(collective, forged)
    assert 75 < refused < 150


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pieces": equal_pieces(4)[1:]}, "make up 3/4"),
        ({"pieces": []}, "needs pieces"),
        ({"pieces": [Fraction(k, 8) for k in (1, 2, 3, 2)]}, "runs past the end of rank 0"),
        ({"sends": hypercube("allgather").sends[::-1]}, "order of their steps"),
        ({"routes": []}, "no route 0"),
        ({"routes": [(0,)] * 8}, "does not join two nodes"),
        ({"routes": [r[::2] for r in hypercube("allgather").routes]}, "no link from 0 to 1"),
        ({"transfers": [Transfer(0, Fraction(1))]}, "not both"),
    ],
)
def test_a_malformed_schedule_is_refused_with_its_cause(change, cause):
    with pytest.raises(CheckError, match=cause):
        check_schedule(star("allgather"), replace(hypercube("allgather"), **change))


def test_switches_add_and_copy_only_if_they_can():
    builder = StepBuilder(equal_pieces(1))
    for rank in RANKS:
        builder.send(0, (rank, SWITCH), 1, adds=True)
        builder.send(1, (SWITCH, rank), 1)
    smart, schedule = star("allreduce", smart=True), builder.build()
    assert check_schedule(smart, schedule) == ([1] * 8, 1)
    assert peers_by_rank(smart.topology, schedule)[0] == {1, 2, 3}
    with pytest.raises(CheckError, match="switch that cannot add"):
        check_schedule(star("allreduce"), schedule)
    nodes = tuple(node._replace(multicast=False) for node in smart.topology.nodes)
    with pytest.raises(CheckError, match="second copy"):
        check_schedule(replace(smart, topology=replace(smart.topology, nodes=nodes)), schedule)


@pytest.mark.parametrize(
    ("reads", "writes", "cause"),
    [(3, 1, None), (2, 1, "ends without rank 3's"), (4, 1, "lacks"), (3, 0, "uses no buffer")],
)
def test_running_sums_round_a_ring_keep_their_own_buffer(reads, writes, cause):
    builder, problem = StepBuilder(equal_pieces(1)), star("allreduce")
    for rank in RANKS:
        route = rank, SWITCH, (rank + 1) % 4
        builder.send(0, route, 1, writes=2)
        builder.send(1, route, 1, reads=3, writes=2)
        builder.send(2, route, 1, reads=reads, writes=writes, adds=True)
    text = encode_solution(Solution(problem, builder.build(), Certificate()), {}).decode()
    schedule = decode_solution(text)[0].schedule
    if cause:
        with pytest.raises(CheckError, match=cause):
            check_schedule(problem, schedule)
    else:
        assert check_schedule(problem, schedule) == ([3] * 8, 3)


def test_demands_weigh_each_block():
    demands = [[0, 1, 2, 5], [0] * 4, [0] * 4, [0] * 4]
    loads = check_schedule(star("alltoall", demands=demands), hypercube("alltoall")).loads
    assert loads[:4] == [1, 0, Fraction(5, 8), Fraction(6, 8)]


def test_a_bound_on_trees_does_not_cover_steps():
    problem = star("allreduce")
    prices = dict.fromkeys(range(8), Fraction(1))
    assert (
        check(Solution(problem, None, Certificate(prices=prices))).bound.covers == "tree schedules"
    )
    verdict = check(Solution(problem, hypercube("allreduce"), Certificate(frozenset({0}), prices)))
    assert (verdict.status, verdict.bound.covers) == ("feasible", "all schedules")
    with pytest.raises(CheckError, match="over the limit"):
        check(Solution(replace(problem, max_peers=1), hypercube("allreduce"), Certificate()))
    with pytest.raises(CheckError, match="has no trees"):
        check(Solution(replace(problem, trees_per_root=1), hypercube("allreduce"), Certificate()))


@pytest.mark.parametrize("sets", [[], [[[0, 10**15, 1]]] * 9, [[[0, 2, 10**15]]] * 9])
def test_a_file_with_wrong_sets_is_refused(tmp_path, sets):
    solution = Solution(
        star("allgather"), hypercube("allgather"), Certificate(frozenset({1, 2, 3, 4}))
    )
    document, path = json.loads(encode_solution(solution, {})), tmp_path / "steps.json"
    path.write_text(json.dumps(document))
    assert "8 messages in 2 steps" in tightcut.verify(path).summary()
    assert tightcut.verify(path).status == "optimal"
    path.write_text(json.dumps(document | {"sets": sets}))
    with pytest.raises(CheckError, match=r"no set|runs past"):
        tightcut.verify(path)
