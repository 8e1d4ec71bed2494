"""Each remedy applied greedily around the colouring router, for the exact search to improve."""

import random
from collections.abc import Mapping

from tightcut.formulations.wafer.plan import PhasePlan, RoutingPlan, Word
from tightcut.instances.wafer.fallback import can_fall_back, extra_traffic, unicasts
from tightcut.instances.wafer.flows import Flow, Problem, shared_ports
from tightcut.instances.wafer.switch import MAX_MIDDLES
from tightcut.schedules.wafer.solution import Goal
from tightcut.solvers.clock import Clock
from tightcut.solvers.wafer.colouring import colour, colour_all, conflict_graph
from tightcut.solvers.wafer.search import PhaseSearch

_GREEDY_SHARE = 0.25  # Of the time left; the rest is for the exact search.
_SWAPS_PER_WORKER = 40  # Random swaps, after which a start is given up.


def apply_greedily(search: PhaseSearch) -> None:
    search.clock.report("applying the remedy greedily")
    remedies = {
        Goal.ROUNDS: _hold_back,
        Goal.MIDDLES: _add_middles,
        Goal.UNICAST: _fall_back,
        Goal.PLACEMENT: _swap_workers,
    }
    search.offer(remedies[search.goal](search))


def _hold_back(search: PhaseSearch) -> RoutingPlan | None:
    """The flows that colouring passes over wait for the next round."""
    flows = search.flows
    words: dict[int, Word] = {}
    turn = 0
    while waiting := [number for number in range(len(flows)) if number not in words]:
        if not (routed := colour(search.problem.switch, [flows[number] for number in waiting])):
            return None
        words |= {waiting[i]: (turn, *word[1:]) for i, word in routed.items()}
        turn += 1
    numbers = tuple(range(len(flows)))
    return RoutingPlan([PhasePlan(numbers, flows, [words[number] for number in numbers])])


def _add_middles(search: PhaseSearch) -> RoutingPlan | None:
    flows, switch = search.flows, search.problem.switch
    if not all(colour_all(switch.with_middles(switch.middles + 1), [flow]) for flow in flows):
        return None
    for middles in range(1, MAX_MIDDLES + 1):
        if (words := colour_all(switch.with_middles(middles), flows)) is not None:
            return RoutingPlan([PhasePlan(tuple(range(len(flows))), flows, words)])
    return None


def _fall_back(search: PhaseSearch) -> RoutingPlan | None:
    """Turn the cheapest flow at each conflict into unicasts, and then try to undo each of those."""
    flows, switch = search.flows, search.problem.switch
    numbers = tuple(range(len(flows)))
    graph = conflict_graph(flows, numbers, 1)

    def attempt(unicast: frozenset[int]) -> PhasePlan | set[int]:
        """A plan, or else the flows that colouring left out. Empty if unicasts share a port."""
        owners, carried = list[int](), list[Flow]()
        for number, flow in enumerate(flows):
            pieces = unicasts(flow) if number in unicast else [flow]
            owners += [number] * len(pieces)
            carried += pieces
        if any(shared_ports(carried)):
            return set()
        words = colour(switch, carried)
        stuck = {owner for i, owner in enumerate(owners) if i not in words}
        return stuck or PhasePlan(
            numbers, carried, [words[i] for i in range(len(carried))], unicast
        )

    chosen: frozenset[int] = frozenset()
    untried = {number for number in numbers if can_fall_back(flows[number])}
    best = attempt(chosen)
    clock = search.clock.share(_GREEDY_SHARE)
    while isinstance(best, set):
        if not untried or not clock.seconds_left:  # The last resort is for all to fall back.
            last = attempt(chosen | untried)
            return RoutingPlan([last]) if isinstance(last, PhasePlan) else None
        near = best.union(*(graph[number] for number in best))
        next_one = min(
            untried & near or untried,
            key=lambda f: (extra_traffic(flows[f]), -len(graph[f]), f),
        )
        untried.remove(next_one)
        if outcome := attempt(chosen | {next_one}):
            chosen, best = chosen | {next_one}, outcome
    for number in sorted(chosen, key=lambda f: -extra_traffic(flows[f])):
        if clock.seconds_left and isinstance(plan := attempt(best.unicast - {number}), PhasePlan):
            best = plan
    return RoutingPlan([best])


def _swap_workers(search: PhaseSearch) -> RoutingPlan | None:
    """Search by swaps from the given placement, and else from one with consecutive groups."""
    problem, rng = search.problem, random.Random(search.options.seed)
    flows = [flow for phase in problem.phases for flow in phase.flows]
    in_order = dict.fromkeys(port for flow in flows for port in flow.inputs + flow.outputs)
    for ports in (in_order, range(len(in_order))):
        clock = search.clock.share(_GREEDY_SHARE)
        start = dict(zip(in_order, ports, strict=True))
        if (port_of := _descend(problem, start, rng, clock)) is not None:
            moves = {worker: port for worker, port in port_of.items() if worker != port}
            placed = [[flow.placed(moves) for flow in phase.flows] for phase in problem.phases]
            plans = [
                PhasePlan(tuple(range(len(own))), own, colour_all(problem.switch, own) or [])
                for own in placed
            ]
            return RoutingPlan(plans, moves)
    return None


def _descend(
    problem: Problem, port_of: dict[int, int], rng: random.Random, clock: Clock
) -> dict[int, int] | None:
    """Min-conflicts local search. Each worker that can then returns to its own port."""
    stuck = _stuck_flows(problem, port_of)
    for _ in range(_SWAPS_PER_WORKER * len(port_of)):
        if not stuck or not clock.seconds_left:
            break
        worker = rng.choice(rng.choice(stuck))
        trial = _swapped(port_of, worker, rng.randrange(problem.switch.ports))
        if len(now_stuck := _stuck_flows(problem, trial)) <= len(stuck):
            port_of, stuck = trial, now_stuck
    if stuck:
        return None
    for worker in 2 * [*port_of]:
        if port_of[worker] != worker and clock.seconds_left:
            trial = _swapped(port_of, worker, worker)
            port_of = port_of if _stuck_flows(problem, trial) else trial
    return port_of


def _swapped(port_of: Mapping[int, int], worker: int, port: int) -> dict[int, int]:
    exchange = {port: port_of[worker], port_of[worker]: port}
    return {other: exchange.get(old, old) for other, old in port_of.items()}


def _stuck_flows(problem: Problem, port_of: Mapping[int, int]) -> list[tuple[int, ...]]:
    """The workers of each flow that colouring leaves out."""
    stuck = []
    for _, flows in problem.phases:
        routed = colour(problem.switch, [flow.placed(port_of) for flow in flows])
        stuck += [flow.inputs + flow.outputs for i, flow in enumerate(flows) if i not in routed]
    return stuck
