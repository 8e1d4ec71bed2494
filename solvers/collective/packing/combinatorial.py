"""One tree collective solved without a linear program: a least cut, and trees for each phase.

For allgather, reduce-scatter, broadcast and reduce the trees meet the cut whenever no switch is
overdrawn. An allreduce is a reduce-scatter and an allgather with equal shards.
"""

from fractions import Fraction
from functools import partial

from tightcut.certificates.collective.cut import crossing, cut_bound
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.exact import exact_sum
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.graph import Graph, Packing
from tightcut.solvers.collective.graphs.limiting_cut import (
    RateCut,
    RateProblem,
    exact_tree_count,
    least_cut,
    least_cut_by_bisection,
    least_cut_in_trees,
)
from tightcut.solvers.collective.packing.forest import (
    Forest,
    Packer,
    assemble,
    best_packing,
    counted_packing,
    node_weights,
    open_bandwidths,
    pack_shares,
    stream_problem,
    with_balanced_switches,
)
from tightcut.solvers.collective.packing.forestcoll import pack_by_forestcoll
from tightcut.solvers.collective.packing.peeling import OnHaste, pack_by_peeling


def limiting_cut(problem: Problem, clock: Clock) -> frozenset[int]:
    """The sending side of a cut. For a single one-phase collective no cut gives a lower bound."""
    sides = []
    for group, operation in enumerate(problem.operations):
        phases = operation.collective.phases
        if operation.demands:  # The narrowest cut may carry none of these, but a sender's does.
            rows = enumerate(operation.demands)
            busiest, _ = max(rows, key=lambda row: exact_sum(row[1]) - row[1][row[0]])
            sides.append(frozenset([operation.members[busiest]]))
        if len(phases) != 1:
            sides += narrowest_cuts(problem, group, clock)
            continue
        rates = stream_problem(problem, group, phases[0])
        if problem.trees_per_root:
            limit = least_cut_in_trees(rates, problem.trees_per_root, clock)
        else:
            limit = least_cut(rates, clock)
        sides.append(_sending_side(rates.graph, limit, phases[0]))
    crossed = (side for side in sides if crossing(problem, side))
    return min(crossed, key=lambda side: cut_bound(problem, side))


def narrowest_cuts(problem: Problem, group: int, clock: Clock) -> list[frozenset[int]]:
    """The narrowest cuts between members, away from the first member and towards it."""
    topology, members = problem.topology, problem.operations[group].members
    weights = node_weights(len(topology.nodes), members[:1], [Fraction(1)])
    sides = []
    for phase in Phase:
        graph = Graph.of(topology, members, phase)
        rates = RateProblem(graph, open_bandwidths(problem, group), weights)
        sides.append(_sending_side(graph, least_cut(rates, clock), phase))
    return sides


def has_overdrawn_switches(problem: Problem) -> bool:
    streams = (stream_problem(problem, 0, p) for p in problem.operations[0].collective.phases)
    return any(rates.graph.overdrawn_switches(rates.capacity) for rates in streams)


def algbw_in_turn(problem: Problem, clock: Clock) -> Fraction:
    """The algbw of running the phases one after the other, each at its cut bound."""
    streams = [stream_problem(problem, 0, p) for p in problem.operations[0].collective.phases]
    times = (1 / (least_cut(rates, clock).rate * rates.total_weight) for rates in streams)
    return 1 / sum(times, Fraction(0))


def schedule_by_peeling(
    problem: Problem, clock: Clock, on_haste: OnHaste | None = None
) -> Schedule:
    return _schedule(problem, partial(pack_by_peeling, on_haste=on_haste), clock)


def schedule_by_forestcoll(problem: Problem, clock: Clock) -> Schedule:
    return _schedule(problem, pack_by_forestcoll, clock)


def _schedule(problem: Problem, packer: Packer, clock: Clock) -> Schedule:
    forest: Forest = {}
    for phase in problem.operations[0].collective.phases:
        if forest and problem.topology.is_duplex:  # The same trees serve both ways.
            trees = [tree._replace(routes=list(tree.routes)) for tree in forest[0, Phase.REDUCE]]
            forest[0, Phase.REDUCE] = forest[0, phase] = trees
            continue
        rates = stream_problem(problem, 0, phase)
        if problem.trees_per_root:
            packing = counted_packing(rates, problem.trees_per_root, clock)
        elif packer is pack_by_forestcoll:
            packing = _published_packing(rates, clock)
        else:
            packing = best_packing(rates, clock)
        forest[0, phase] = pack_shares(packing, rates.weight, packer, clock)
    return assemble(problem, forest)


def _published_packing(rates: RateProblem, clock: Clock) -> Packing:
    """ForestColl's first stage: bisect for the rate, and take the k that rounds nothing."""
    rates = with_balanced_switches(rates)
    rate = least_cut_by_bisection(rates, clock).rate
    count = exact_tree_count(rates, rate, rates.capacity)
    return rates.in_trees(rate / count, count)


def _sending_side(graph: Graph, limit: RateCut, phase: Phase) -> frozenset[int]:
    inside = frozenset(limit.inside.tolist())
    return inside if phase is Phase.REDUCE else frozenset(range(graph.size)) - inside
