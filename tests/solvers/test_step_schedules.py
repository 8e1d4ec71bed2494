"""Every maker of step schedules: checked, then run on numbers as programs and as chunk moves."""

import json
from dataclasses import replace
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest

import tightcut
from tightcut import Send
from tightcut.certificates.collective.schedule import check_schedule
from tightcut.collective.stating import state_problem
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.errors import CheckError
from tightcut.reports.pages.collective.loads import LinkLoads
from tightcut.reports.pages.collective.steps import traced
from tightcut.reports.pages.collective.trees import tree_data
from tightcut.runtimes.collective.chunks import INPUT, OUTPUT, Shape, least_chunks
from tightcut.runtimes.collective.execution import layout
from tightcut.runtimes.collective.execution.local import execute
from tightcut.runtimes.collective.execution.lowering import lower
from tightcut.runtimes.collective.execution.trial import run_trial
from tightcut.runtimes.collective.step_chunks import steps_in_chunks
from tightcut.runtimes.processes import Backend
from tightcut.schedules.collective.named import name_schedule
from tightcut.solvers.collective.latency.portfolio import Portfolio
from tightcut.solvers.collective.steps import merging
from tightcut.solvers.collective.steps.gossip import gossip
from tightcut.solvers.collective.steps.grids import find_grids
from tightcut.solvers.collective.steps.lines import Dissemination, Relay, radix_choices
from tightcut.solvers.collective.steps.plans import Plan, Stage, build
from tightcut.solvers.collective.steps.routes import Routes

from harness import command, slow

EXPORTED = ["allreduce", "allgather", "reduce-scatter", "alltoall"]
TARGETS = ["mscclpp", "chakra", "rccl"]


def fabric(graph):
    graph = nx.convert_node_labels_to_integers(graph)
    nx.set_edge_attributes(graph, 10, "bandwidth")
    return graph


def star(ranks, **abilities):
    graph = fabric(nx.star_graph(ranks))
    graph.add_node(0, kind="switch", **abilities)
    return graph


def posed(source, collective="allgather", **options):
    problem = state_problem(source, collective, **options)
    return problem, Routes(problem.topology, TimeModel.of(problem.topology, None, None))


def assert_runs(problem, schedule):
    usage = check_schedule(problem, schedule)
    settings = {"backend": Backend.LOCAL, "inputs": None, "dtype": None, "seed": 0}
    assert run_trial(problem, schedule, length=53, chunks=2, **settings).correct
    return usage


def assert_moves_are_right(problem, schedule, in_place):
    """One move at a time, on dictionaries, with inputs that show where each term came from."""
    operation, ranks = problem.operations[0], range(len(problem.topology.ranks))
    shape = Shape(operation.collective, len(ranks), least_chunks(problem, schedule), in_place)
    program, memory = steps_in_chunks(problem, schedule, shape, 2), {}

    def cell(rank, place, by=0):
        return (
            rank,
            OUTPUT if in_place and place.buffer == INPUT else place.buffer,
            place.chunk + by,
        )

    owners = {}
    for rank, (start, length) in enumerate(layout.input_spans(operation, shape.chunks)):
        for chunk in range(start, start + length):
            memory[cell(rank, shape.place(INPUT, rank, chunk))] = [(rank, chunk)]
            owners.setdefault(chunk, []).append((rank, chunk))
    for rank, length, source, target in program.copies:
        memory |= {cell(rank, target, i): memory[cell(rank, source, i)] for i in range(length)}
    for _, _, a, b, length, source, target, addend in program.moves:
        for i in range(length):
            own = memory[cell(b, addend, i)] if addend else []
            memory[cell(b, target, i)] = sorted(memory[cell(a, source, i)] + own)
    for rank, (start, length) in enumerate(layout.output_spans(operation, shape.chunks)):
        for chunk in range(start, start + length):
            block = (
                [(chunk // shape.part, rank * shape.part + chunk % shape.part)] if shape.part else 0
            )
            due = owners[chunk] if operation.collective.phases else block
            assert memory[cell(rank, shape.place(OUTPUT, rank, chunk))] == due


@pytest.mark.parametrize("collective", Collective)
@pytest.mark.parametrize("ranks", [2, 5, *(slow(ranks) for ranks in (6, 7, 11))])
def test_dissemination_in_any_radices_on_any_number_of_ranks(collective, ranks):
    problem, routes = posed(star(ranks), collective, **{"root": 1} if collective.is_rooted else {})
    ((axis,),) = find_grids(routes)
    for radices in radix_choices(ranks):
        for whole in (0,) if collective.is_divided else (0, 1):
            plan = Plan((Stage(axis, Dissemination(ranks, radices)),), whole)
            schedule = build(plan, problem.operations[0], routes)
            assert assert_runs(problem, schedule).height <= len(radices) * (2 - whole)
            assert_moves_are_right(problem, schedule, in_place=True)


def test_sums_in_any_radices_count_each_rank_once():
    for ranks in range(2, 20):
        problem, routes = posed(star(ranks), "allreduce")
        (axis,) = next(grid for grid in find_grids(routes) if len(grid) == 1)
        for radices in radix_choices(ranks):
            plan = Plan((Stage(axis, Dissemination(ranks, radices)),), whole=1)
            check_schedule(problem, build(plan, problem.operations[0], routes))


@pytest.mark.parametrize("collective", Collective)
@pytest.mark.parametrize(("source", "hops"), [("mesh:2x3", 3), slow("torus:3x5", 3)])
def test_relays_along_each_axis_in_two_lanes(collective, source, hops):
    problem, routes = posed(source, collective)
    stages = tuple(Stage(axis, Relay(axis.neighbours)) for axis in find_grids(routes)[0])
    for whole in (0,) if collective.is_divided else (0, 1, 2):
        schedule = build(Plan(stages, whole, lanes=2), problem.operations[0], routes)
        assert assert_runs(problem, schedule).height >= hops
        assert_moves_are_right(problem, schedule, in_place=False)


@pytest.mark.parametrize(
    "graph", [nx.cycle_graph(5), nx.cycle_graph(6), nx.path_graph(4), nx.complete_graph(3)]
)
def test_a_sum_by_relays_takes_just_the_diameter(graph):
    problem, routes = posed(fabric(graph), "allreduce")
    ((axis,),) = find_grids(routes)
    for algorithm in Relay(axis.neighbours), Dissemination(len(graph), (len(graph),)):
        schedule = build(Plan((Stage(axis, algorithm),), 1), problem.operations[0], routes)
        assert assert_runs(problem, schedule).height == nx.diameter(graph)
        assert_moves_are_right(problem, schedule, in_place=True)


def test_grids_are_found_whatever_the_order_of_ranks_and_with_a_slow_link():
    def lengths(topology):
        return sorted(axis.length for axis in find_grids(posed(topology)[1])[0])

    order = np.random.default_rng(0).permutation
    assert lengths(tightcut.load_topology("torus:3x5").with_ranks(order(15).tolist())) == [3, 5]
    boxes = tightcut.load_topology("dgx-a100:3").with_ranks(order(24).tolist())
    assert lengths(boxes.with_bandwidth(boxes.names[0], "network", "10%")) == [3, 8]
    assert lengths(boxes.with_ranks(range(23))) == [23]


@pytest.mark.parametrize("collective", [own for own in Collective if own.phases])
def test_gossip_and_merged_trees_on_one_way_links(collective):
    graph = nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 0), (0, 2)])
    options = {"shards": [1, 0, 2, 4]} if collective.is_divided else {}
    problem, routes = posed(fabric(graph), collective, **options)
    for one in (False, True):
        assert_runs(problem, gossip(problem.operations[0], routes, through_one_rank=one))
    trees = tightcut.solve(fabric(graph), collective, shallow=False, **options).solution.schedule
    for merged in (False, True):
        steps = merging.as_steps(problem, trees, merged=merged)
        assert assert_runs(problem, steps).loads == check_schedule(problem, trees).loads


def test_unequal_demands_run():
    problem, routes = posed(star(3), "alltoall", demands=[[1, 0, 4], [2, 0, 0], [0, 3, 1]])
    ((axis,),) = find_grids(routes)
    plan = Plan((Stage(axis, Dissemination(3, (2, 2))),))
    assert_runs(problem, build(plan, problem.operations[0], routes))


def test_a_rank_stands_in_for_a_switch_that_adds():
    up = [Send(0, (rank, 0), adds=True) for rank in (1, 2, 3)]
    sends = up + [Send(1, (0, rank)) for rank in (1, 2, 3)]
    result = tightcut.check(star(3, multicast=True, reduce=True), sends, "allreduce")
    assert (result.status, result.algbw, result.steps) == ("optimal", 10, 2)
    problem, schedule = result.solution.problem, result.solution.schedule
    assert_runs(problem, schedule)
    programs = lower(problem, schedule, 4, 1, in_switches=False).programs
    outputs = execute(programs, {(0, node): np.full(4, 10**node) for node in (1, 2, 3)})
    assert (set(programs), np.unique(list(outputs.values())).tolist()) == ({1, 2, 3}, [1110])


def test_sends_as_objects_go_through_check_and_back():
    sends = [Send(0, (a, 0, b), [b - 1]) for a in (1, 2, 3) for b in (1, 2, 3) if a != b]
    result = tightcut.check(star(3), sends, "alltoall")
    assert (result.status, result.algbw) == ("optimal", 15)
    assert result.schedule[0] == Send(
        0, (1, 0, 2), ((Fraction(1, 3), Fraction(2, 3)),), origins=(0,)
    )
    assert tightcut.check(star(3), result.schedule, "alltoall").schedule == result.schedule
    for wrong, cause in [
        (sends[1:], "2 ends without rank 0's part"),
        ([sends[0]._replace(parts=[(1, 0)])], r"schedule\[0\]: a part is"),
        ([*sends, tightcut.Route((1, 0, 2))], r"schedule\[6\]"),
    ]:
        with pytest.raises(CheckError, match=cause):
            tightcut.check(star(3), wrong, "alltoall")


@pytest.mark.parametrize("collective", Collective)
def test_the_page_follows_data_to_or_from_every_rank(collective):
    problem, routes = posed(fabric(nx.cycle_graph(5)), collective)
    schedule = Portfolio(problem, routes.model, [1024]).fastest(1024).schedule
    for _, hops, inward in traced(problem, schedule, 3):
        assert (sorted(hops.nodes), inward) == ([*range(5)], "reduce" in collective)


def test_the_page_draws_each_ranks_sum():
    problem, routes = posed("mesh:2x2", "allreduce")
    schedule = Portfolio(problem, routes.model, [64]).fastest(64).schedule
    result = tightcut.check("mesh:2x2", name_schedule(schedule, problem.topology), "allreduce")
    data = tree_data(problem, schedule, LinkLoads(result).layout)
    assert data["title"] == "Steps"
    assert [sorted(tree["nodes"]) for tree in data["trees"]] == [[0, 1, 2, 3]] * 4


# Microseconds of the best textbook algorithm in one chunk, or of trees where those are faster.
@pytest.mark.parametrize(
    ("source", "collective", "textbook"),
    [
        ("dgx-a100:1", "allgather", (5.5, 5.51, 5.94)),
        ("dgx-a100:1", "allreduce", (5.5, 5.61, 11.87)),
        slow("dgx-a100:8", "allgather", (11.0, 11.03, 13.02)),
        slow("dgx-a100:8", "allreduce", (11.04, 15.85, 26.05)),
        slow("dgx-a100:8", "alltoall", (11.01, 11.18, 43.79)),
        slow("torus:8x8", "allgather", (12.01, 12.32, 18.1)),
        slow("torus:8x8", "allreduce", (12.16, 17.24, 36.4)),
    ],
)
def test_no_textbook_algorithm_is_faster(source, collective, textbook):
    (problem, routes), sizes = posed(source, collective), [1 << 10, 1 << 15, 1 << 20]
    portfolio = Portfolio(problem, routes.model, sizes)
    for size, microseconds in zip(sizes, textbook, strict=True):
        assert round(portfolio.fastest(size).timing.seconds * 1e6, 2) <= microseconds


def test_limits_on_height_and_peers_bind_step_schedules_too():
    problem, routes = posed(star(6), "allreduce")
    free = Portfolio(problem, routes.model, [64]).fastest(64)
    assert free.height == 1
    assert Portfolio(replace(problem, max_peers=1), routes.model, [64]).fastest(64) is None


def test_a_sweep_saves_what_it_timed(tmp_path):
    folder = tmp_path / "sizes"
    line = "sweep mesh:2x2 --collective allreduce --factor 1024 --max-size 1MB --json"
    sweep = json.loads(command(*line.split(), "-o", folder).stdout)
    ours, index = sweep["simulations"]["tightcut"], json.loads((folder / "index.json").read_text())
    assert (ours[0]["steps"], index["files"][0]["max_size"]) == (2, (1 << 20) - 1)
    for path, run in zip(sweep["files"], ours, strict=True):
        assert tightcut.simulate(path, run["size"], chunks=run["chunks"]).seconds == run["seconds"]
        assert tightcut.run(path).correct
    for runs in sweep["simulations"].values():
        assert all(own["seconds"] <= run["seconds"] for own, run in zip(ours, runs, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["mpi", "torch"])
def test_running_sums_in_real_processes(backend):
    pytest.importorskip({"mpi": "mpi4py"}.get(backend, backend))
    problem, routes = posed(fabric(nx.cycle_graph(5)), "allreduce")
    schedule = Portfolio(problem, routes.model, [64]).fastest(64).schedule
    settings = {"backend": Backend(backend), "inputs": None, "dtype": None, "seed": 0}
    assert run_trial(problem, schedule, length=53, chunks=2, **settings).correct


@pytest.mark.parametrize(
    ("source", "collective", "target"),
    [
        ("mesh:2", "allreduce", "msccl"),
        *(slow("ring:5", collective, target) for collective in EXPORTED for target in TARGETS),
        *(slow("mesh:2x3", collective, "msccl") for collective in Collective),
    ],
)
def test_exports_pass_their_own_interpreters(tmp_path, source, collective, target):
    problem, routes = posed(source, collective)
    schedule = Portfolio(problem, routes.model, [64]).fastest(64).schedule
    result = tightcut.check(
        source, name_schedule(schedule, problem.topology), collective, prove=False
    )
    options = {} if target == "chakra" else {"keep_schedule": True, "max_size": "1MB"}
    exported = tightcut.export(result, target, tmp_path / "out", **options)
    algbw = result.algbw
    if (source, collective) == ("ring:5", "allreduce") and target != "chakra":
        # The second of its two messages is a sum of two buffers, which a program sends apart.
        assert [s.reads.bit_count() for s in schedule.sends if s.route == 0] == [1, 2]
        algbw *= Fraction(2, 3)
    assert (exported.algbw, exported.solved_again) == (algbw, False)
    with pytest.raises(tightcut.InputError, match="cannot describe"):
        tightcut.export(result, "forestcoll", tmp_path / "trees")
