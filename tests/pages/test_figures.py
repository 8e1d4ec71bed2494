"""What the figures and tables show, against answers found another way."""

from collections import Counter
from fractions import Fraction
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

import tightcut
from tightcut import report
from tightcut.certificates.wafer.wiring import wire
from tightcut.reports.pages.collective.layout import MOST_FOLDED, lay_out
from tightcut.reports.pages.collective.loads import LinkLoads
from tightcut.reports.pages.gnn import cut_between
from tightcut.reports.pages.jobs import mean_level
from tightcut.reports.pages.studies.profiles import reaching_best, time_ratios
from tightcut.reports.pages.wafer.switch import Floorplan, flows_on_links
from tightcut.reports.studies.results import Outcome

from harness import REPOSITORY, saved


@pytest.fixture(scope="module")
def slowed():
    return tightcut.solve(
        tightcut.load_topology("dgx-a100:2").with_bandwidth("gpu3", "nvswitch0", "50%")
    )


def test_loads_are_those_of_the_saved_trees(slowed, tmp_path):
    file, carried = saved(slowed, tmp_path), Counter()
    for tree in file["trees"]:
        for route in tree["routes"]:
            for link in pairwise(file["routes"][route]):
                carried[link] += Fraction(tree["share"]) * slowed.algbw
    fabric, topology = LinkLoads(slowed), slowed.topology
    ends = [(topology.names[link.source], topology.names[link.target]) for link in topology.links]
    expected = [
        carried[pair] / link.bandwidth for pair, link in zip(ends, topology.links, strict=True)
    ]
    assert fabric.busy == pytest.approx(expected)
    assert {ends[k] for k in fabric.limiting} == {("nvswitch0", "gpu3"), ("network", "gpu3")}


def test_the_picture_in_the_docs_is_real(slowed):
    figure, stored = report(slowed).figure(), (REPOSITORY / "docs/images/fabric.svg").read_text()
    texts = [
        figure.axes[0].get_title("left"),
        *(text.get_text() for text in figure.legends[0].texts),
    ]
    assert "limiting cut: 2 links, 175 GB/s in all" in texts
    assert all(text in stored for text in texts)


@pytest.mark.slow
def test_the_curve_is_that_of_simulate(slowed):
    axes = report(slowed, latency="3us").figure("bandwidth").axes[0]
    assert "Simulated" in axes.get_title("left")
    sizes, rates = axes.lines[0].get_data()
    expected = [tightcut.simulate(slowed, int(size), latency="3us").algbw for size in sizes[::4]]
    assert list(rates[::4]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "preset",
    ["dgx1", "mi250:2", "torus:4x4x4", "hypercube:5", "dragonfly:16", "fred-mesh", "fred-d"],
)
def test_no_two_nodes_share_a_place(preset):
    topology = tightcut.load_topology(preset)
    layout = lay_out(topology)
    assert sorted(n for nodes in layout.members for n in nodes) == [*range(len(topology.nodes))]
    assert len({(round(x, 2), round(y, 2)) for x, y in layout.places}) == len(layout.members)


def test_a_thousand_gpus_fold_into_a_few_groups_that_keep_the_cut_apart():
    fabric = LinkLoads(tightcut.bound("dgx-h100:128"))
    assert sorted(map(len, fabric.layout.members)) == [1, 1, 8, 127, 1016]
    assert fabric.limiting in map(set, fabric.bundles.values())
    assert len(lay_out(tightcut.load_topology("torus:16x16x16"), {0}).members) <= MOST_FOLDED


def test_each_flow_is_drawn_as_one_piece_from_its_inputs_to_its_outputs():
    solution = tightcut.wafer.route(REPOSITORY / "examples" / "flows.json", middles=3).solution
    switch, flows = solution.problem.switch, solution.problem.phases[0].flows
    circuit = wire(switch, solution.routing.phases[0][0].settings)
    plan, carried = Floorplan.of(switch, circuit), flows_on_links([*enumerate(flows)], circuit)
    assert set(plan.boxes) == set(switch.micro_switches())
    lines = nx.Graph([(plan.starts[link], plan.ends[link]) for link in carried])
    lines.add_edges_from((plan.ends[before], plan.starts[after]) for before, after in circuit)
    pieces = [
        {carried[link] for link in carried if plan.starts[link] in piece}
        for piece in nx.connected_components(lines)
    ]
    assert sorted(map(sorted, pieces)) == [[0], [1], [2], [3]]


def test_traffic_adds_up_to_the_cut():
    graph = nx.karate_club_graph()
    result = tightcut.gnn.partition(graph, 3, weights="unit", method="polynomial", bound="flow")
    parts = [{v for v, own in result.assignment.items() if own == part} for part in range(3)]
    expected = [[nx.cut_size(graph, a, b) * (a is not b) for b in parts] for a in parts]
    assert cut_between(result).tolist() == expected
    assert np.sum(expected) == 2 * result.cut


def test_the_gantt_chart_covers_the_work_done():
    result = tightcut.jobs.simulate("mixed:60")
    axes = report(result).figure("gantt").axes[0]
    area = sum(np.prod(np.ptp(path.vertices, axis=0)) for path in axes.collections[0].get_paths())
    assert area / (axes.get_xlim()[1] * axes.get_ylim()[0]) == pytest.approx(result.utilization)


def test_mean_level():
    rises, falls, weights = np.array([[0.0, 1, 3], [2, 4, 3], [1, 2, 9]])
    assert mean_level(rises, falls, weights, np.array([0, 2, 4, 6])).tolist() == [2, 2, 0]


def test_profiles(make_run):
    short = {"status": tightcut.Status.FEASIBLE, "exact_bound": "12"}
    failed = {"status": tightcut.Status.UNKNOWN, "outcome": Outcome.TIMED_OUT, "exact_value": None}
    runs = [
        *(make_run("p", "lp", 4), make_run("p", "greedy", 1, **short), make_run("p", "milp", 8)),
        make_run("q", "lp", 3),
        make_run("q", "greedy", 1, exact_value="9", **short),
        make_run("q", "milp", 1, **failed),
    ]
    assert time_ratios(runs, lambda run: run.proved) == {"lp": [1, 1], "greedy": [], "milp": [2]}
    assert time_ratios(runs, reaching_best(runs)) == {"lp": [1, 4], "greedy": [1], "milp": [8]}
    narrower = make_run("q", "milp", 1, exact_value="9", exact_bound="9", variant="one tree")
    assert narrower.proved
    assert not reaching_best([*runs, narrower])(narrower)


@pytest.mark.parametrize("preset", ["mesh:4x5", "mesh:5x4"])
def test_a_mesh_is_drawn_as_one(preset):
    layout = lay_out(tightcut.load_topology(preset))
    assert [len(set(axis)) for axis in zip(*layout.places, strict=True)] == [5, 4]
    assert not any(layout.cables.values())
