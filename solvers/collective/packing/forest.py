"""From exact capacities and weights to trees with shares."""

import logging
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.exact import least_proportion
from tightcut.schedules.collective.schedule import Route, Schedule, ScheduleBuilder
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.balancing import balanced
from tightcut.solvers.collective.graphs.branching_trees import branch_in_switches
from tightcut.solvers.collective.graphs.graph import Graph, PackedTree, Packing
from tightcut.solvers.collective.graphs.limiting_cut import (
    RateProblem,
    least_cut,
    least_cut_in_trees,
    small_tree_count,
)
from tightcut.solvers.collective.packing.peeling import largest_amount
from tightcut.solvers.kernel import MAX_COMPILED_AMOUNT

Packer = Callable[[Packing, Clock], list[PackedTree]]

# Longer amounts are rounded, unless the terminals times the arcs are few. Each further bit may cost
# more trees, and rates that were written as floats stay well within this.
MAX_EXACT_AMOUNT = 1 << 256
MAX_INTERPRETED_WORK = 100_000
_BALANCING_STEPS = 720_720  # Divisible by everything up to 16, so that trimming seldom rounds.

log = logging.getLogger("tightcut")


class SharedTree(NamedTuple):
    root: int
    share: Fraction
    routes: Iterable[Route]


# The trees of each group and phase.
Forest = dict[tuple[int, Phase], list[SharedTree]]


def node_weights(size: int, members: Sequence[int], shards: Iterable[Fraction]) -> list[int]:
    weights = [0] * size
    for member, weight in zip(members, least_proportion(shards), strict=True):
        weights[member] = weight
    return weights


def stream_problem(problem: Problem, group: int, phase: Phase) -> RateProblem:
    """One phase of one operation with the fabric to itself, and equal shards if it has none."""
    topology, operation = problem.topology, problem.operations[group]
    graph = Graph.of(topology, operation.members, phase)
    weights = node_weights(graph.size, operation.members, operation.shards_or_equal)
    return RateProblem(graph, open_bandwidths(problem, group), weights)


def open_bandwidths(problem: Problem, group: int) -> list[Fraction]:
    """Each link's bandwidth, or zero if it is closed to the group."""
    closed, links = problem.closed_links(group), enumerate(problem.topology.links)
    return [Fraction(0) if index in closed else link.bandwidth for index, link in links]


def with_balanced_switches(rates: RateProblem) -> RateProblem:
    if not rates.graph.overdrawn_switches(rates.capacity):
        return rates
    fine = balanced(rates.graph, [amount * _BALANCING_STEPS for amount in rates.capacity])
    capacity = [Fraction(amount, rates.scale * _BALANCING_STEPS) for amount in fine]
    return RateProblem(rates.graph, capacity, rates.weight)


def best_packing(rates: RateProblem, clock: Clock) -> Packing:
    """A whole-number instance that reaches the greatest rate that the capacities allow."""
    rates = with_balanced_switches(rates)
    rate = least_cut(rates, clock).rate
    count = small_tree_count(rates, rate, clock)
    packing = rates.in_trees(rate / count, count)
    work = len(rates.graph.terminals) * len(rates.capacity)
    if largest_amount(packing) < MAX_EXACT_AMOUNT or work <= MAX_INTERPRETED_WORK:
        return packing
    log.info("the exact optimum needs numbers beyond 256 bits; rounding leaves a very small gap")
    finest = MAX_COMPILED_AMOUNT // (16 * len(rates.capacity) * rates.graph.size)
    weights = [-(-weight * finest // rates.total_weight) for weight in rates.weight]
    capacity = [Fraction(amount, rates.scale) for amount in rates.capacity]
    return counted_packing(RateProblem(rates.graph, capacity, weights), 1, clock)


def counted_packing(rates: RateProblem, count: int, clock: Clock) -> Packing:
    """The instance with `count` trees for each unit of weight, at the greatest rate per tree."""
    packing = rates.in_trees(least_cut_in_trees(rates, count, clock).rate, count)
    if not rates.graph.overdrawn_switches(packing.capacity):
        return packing
    rates = with_balanced_switches(rates)
    packing = rates.in_trees(least_cut_in_trees(rates, count, clock).rate, count)
    return Packing(rates.graph, balanced(rates.graph, packing.capacity), packing.supply)


def pack_shares(
    packing: Packing, weights: Sequence[int], packer: Packer, clock: Clock
) -> list[SharedTree]:
    """Pack the trees, and divide each root's weight among its own."""
    total = sum(weights)
    return [
        SharedTree(root, Fraction(copies * weights[root], packing.supply[root] * total), routes)
        for root, copies, routes in packer(packing, clock)
    ]


def add_forest(builder: ScheduleBuilder, problem: Problem, forest: Forest) -> None:
    for (group, phase), trees in forest.items():
        members, branching = (
            set(problem.operations[group].members),
            problem.branching_switches(phase),
        )
        for root, share, routes in trees:
            shaped = branch_in_switches(routes, members, branching) if branching else routes
            builder.add_tree(root, phase, share, shaped, group)


def assemble(problem: Problem, forest: Forest) -> Schedule:
    builder = ScheduleBuilder()
    add_forest(builder, problem, forest)
    return builder.build()
