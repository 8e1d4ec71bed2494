"""Each model of a collective alone: its optimum against brute force, with no search around it."""

from fractions import Fraction
from itertools import permutations, product

import networkx as nx
import numpy as np
import pytest

from tightcut.collective.stating import state_problem
from tightcut.formulations.collective.concurrent_flow import ConcurrentFlow
from tightcut.formulations.collective.cut_lp import CutLp
from tightcut.formulations.collective.flow_lp import FlowLp
from tightcut.formulations.collective.layered_lp import LayeredLp
from tightcut.formulations.collective.tree_lp import Source, TreeLp
from tightcut.formulations.collective.tree_milp import TreeMilp
from tightcut.instances.collective.problem import Phase
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.backends.modellers import solve_model
from tightcut.solvers.clock import Clock

import oracles
from fabrics import fabric, random_fabric

SEEDS = range(3)
COLLECTIVES = ["allgather", "allreduce"]


def optimum(program):
    lp = WarmLp(program)
    assert lp.solve(Clock())
    return lp.exact_values(Clock()), lp.exact_duals()


def solved(formulation):
    assert solve_model(formulation.model, "highs", Clock()).has_solution
    return formulation.decode()


@pytest.mark.parametrize("collective", COLLECTIVES)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_flow_lp(seed, collective):
    data = random_fabric(seed, balanced=False, most_gpus=3)
    allocation = solved(FlowLp(state_problem(data, collective)))
    assert allocation.algbw == pytest.approx(oracles.best_tree_packing(data, collective))


@pytest.mark.parametrize("duplex", [False, True])
@pytest.mark.parametrize("collective", COLLECTIVES)
@pytest.mark.parametrize("seed", SEEDS)
def test_the_cut_lp_with_every_cut(seed, collective, duplex):
    data = random_fabric(seed, duplex=duplex, most_gpus=3)
    model = CutLp(state_problem(data, collective))
    for index, stream in enumerate(model.streams):
        for inside in oracles.subsets(range(stream.size)):
            if inside.intersection(stream.sinks):
                model.add_cut(index, inside)
    algbw = model.decode(*optimum(model.program)).algbw * model.unit
    assert algbw == pytest.approx(oracles.best_tree_packing(data, collective))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_tree_lp_with_every_tree(seed):
    rates = np.random.default_rng(seed).integers(1, 20, 12).tolist()
    links = [(*ends, rate) for ends, rate in zip(permutations("abcd", 2), rates, strict=True)]
    data = fabric("abcd", [], links, directed=True)
    model = TreeLp(state_problem(data, "allgather"))
    for root, tree in product(range(4), nx.SpanningTreeIterator(nx.complete_graph(4))):
        model.add_tree(Source(0, Phase.BROADCAST, root), list(nx.bfs_edges(tree, root)))
    values, _ = optimum(model.program)
    assert values[model.algbw] * model.unit == oracles.least_cut_ratio(data, [1] * 4)
    assert sum(tree.share for tree in model.decode(values).trees) == 1


@pytest.mark.parametrize("seed", SEEDS)
def test_the_tree_milp(seed):
    data = random_fabric(seed, most_gpus=3)
    milp = TreeMilp(problem := state_problem(data, "allgather", trees_per_root=1))
    pairs = zip(problem.topology.links, solved(milp).capacity[0, Phase.BROADCAST], strict=True)
    algbw = min(link.bandwidth / count for link, count in pairs if count) / milp.unit
    assert algbw == oracles.best_with_tree_count(data, "allgather", 1)


@pytest.mark.parametrize("build", [ConcurrentFlow, FlowLp])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_flows_of_an_all_to_all(seed, build):
    data = random_fabric(seed, most_gpus=3)
    count = len(oracles.compute_nodes(data))
    demands = np.random.default_rng(seed).integers(1, 9, (count, count)).tolist()
    allocation = solved(build(state_problem(data, "alltoall", demands=demands)))
    assert allocation.algbw == pytest.approx(oracles.best_all_to_all(data, demands))


@pytest.mark.parametrize("height", [1, 2, 3])
@pytest.mark.parametrize("seed", SEEDS)
def test_the_layered_lp_with_every_moat(seed, height):
    """On four ranks the relaxation is tight."""
    prices = np.random.default_rng(seed).integers(1, 30, 12).tolist()
    costs = dict(zip(permutations(range(4), 2), prices, strict=True))
    model = LayeredLp(costs, range(4), 4, 0, height)
    for deadlines in product(range(-1, height + 1), repeat=3):
        if height in deadlines:
            model.add_moat(np.array([-1, *deadlines]))
    _, tolls = optimum(model.program)
    data = fabric(range(4), [], [(*arc, 1) for arc in costs], directed=True)
    trees = oracles.all_trees(data, 0, height=height)
    assert sum(tolls, Fraction(0)) * model.unit == min(sum(map(costs.get, t)) for t in trees)
