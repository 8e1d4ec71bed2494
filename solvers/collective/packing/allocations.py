"""From an allocation of the links to the trees and routes that realise it."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial

from tightcut.formulations.collective.streams import Allocation
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.errors import InputError
from tightcut.schedules.collective.schedule import Schedule, ScheduleBuilder
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph
from tightcut.solvers.collective.graphs.limiting_cut import RateProblem, least_cut
from tightcut.solvers.collective.graphs.path_decomposition import split_into_paths
from tightcut.solvers.collective.packing.forest import (
    Forest,
    add_forest,
    best_packing,
    counted_packing,
    node_weights,
    pack_shares,
    with_balanced_switches,
)
from tightcut.solvers.collective.packing.peeling import OnHaste, pack_by_peeling


class NothingCarriedError(InputError):
    def __init__(self) -> None:
        super().__init__("the model's solution has an algbw of zero, so it holds no schedule")


def realise(
    problem: Problem, allocation: Allocation, clock: Clock, on_haste: OnHaste | None = None
) -> Schedule:
    """A schedule that is valid even if the allocation is only nearly feasible."""
    forest: Forest = {}
    for (group, phase), capacity in allocation.capacity.items():
        rates = _rate_problem(problem, group, phase, capacity, allocation.root_rates[group], clock)
        if problem.trees_per_root:
            packing = counted_packing(rates, problem.trees_per_root, clock)
        else:
            packing = best_packing(rates, clock)
        packer = partial(pack_by_peeling, on_haste=on_haste)
        forest[group, phase] = pack_shares(packing, rates.weight, packer, clock)
    builder = ScheduleBuilder()
    add_forest(builder, problem, forest)
    for done, ((group, sender), flow) in enumerate(allocation.flows.items()):
        clock.step("splitting flows into routes", done / len(allocation.flows))
        operation = problem.operations[group]
        rate = allocation.algbw * operation.size
        if rate <= 0:
            raise NothingCarriedError
        for route, share in split_into_paths(problem.topology, operation, sender, flow, rate):
            builder.add_transfer(route, share, group)
    return builder.build()


def _rate_problem(
    problem: Problem,
    group: int,
    phase: Phase,
    capacity: Sequence[Fraction],
    root_rates: Sequence[Fraction],
    clock: Clock,
) -> RateProblem:
    """The stream's instance. Branching switches that send more than they get join every tree."""
    operation, zero = problem.operations[group], Fraction(0)
    shards = operation.shards or [max(rate, zero) for rate in root_rates]
    capacity = [max(amount, zero) for amount in capacity]
    if not any(shards):
        raise NothingCarriedError
    graph = Graph.of(problem.topology, operation.members, phase)
    weights = node_weights(graph.size, operation.members, shards)
    options = [RateProblem(graph, capacity, weights)]
    overdrawn = graph.overdrawn_switches(options[0].capacity)
    if spanned := sorted(problem.branching_switches(phase).intersection(overdrawn)):
        graph = Graph.of(problem.topology, [*operation.members, *spanned], phase)
        options.insert(0, RateProblem(graph, capacity, weights))
    rates = [least_cut(with_balanced_switches(option), clock).rate for option in options]
    if not max(rates):
        raise NothingCarriedError
    return options[rates.index(max(rates))]
