"""Each remedy applied greedily around the colouring router, for the exact search to improve."""

import random
from collections.abc import Mapping

from tightcut.formulations.wafer.plan import Found, Plan, Word
from tightcut.instances.wafer.fallback import can_fall_back, extra_traffic, unicasts
from tightcut.instances.wafer.flows import Flow, Problem, shared_ports
from tightcut.instances.wafer.switch import MAX_MIDDLES
from tightcut.solvers.clock import Clock
from tightcut.solvers.wafer.colouring import colour, colour_all, conflict_graph
from tightcut.solvers.wafer.search import Job

_SWAPS_PER_WORKER = 40


def hold_back(job: Job, phase: int) -> Found | None:
    """The flows that colouring passes over wait for the next round."""
    flows = job.problem.phases[phase].flows
    words: dict[int, Word] = {}
    turn = 0
    while waiting := [number for number in range(len(flows)) if number not in words]:
        if not (routed := colour(job.problem.switch, [flows[number] for number in waiting])):
            return None
        words |= {waiting[i]: (turn, *word[1:]) for i, word in routed.items()}
        turn += 1
    numbers = tuple(range(len(flows)))
    return Found([Plan(numbers, flows, [words[number] for number in numbers])])


def add_middles(job: Job, phase: int) -> Found | None:
    flows, switch = job.problem.phases[phase].flows, job.problem.switch
    if not all(colour_all(switch.with_middles(switch.middles + 1), [flow]) for flow in flows):
        return None
    for middles in range(1, MAX_MIDDLES + 1):
        if (words := colour_all(switch.with_middles(middles), flows)) is not None:
            return Found([Plan(tuple(range(len(flows))), flows, words)])
    return None


def fall_back(job: Job, phase: int) -> Found | None:
    """Turn the cheapest flow at each conflict into unicasts, and then try to undo each of those."""
    flows, switch = job.problem.phases[phase].flows, job.problem.switch
    numbers = tuple(range(len(flows)))
    graph = conflict_graph(flows, numbers, 1)

    def attempt(unicast: frozenset[int]) -> Plan | set[int]:
        """A plan, or else the flows that were left out; none if unicasts lack their ports."""
        owners, carried = list[int](), list[Flow]()
        for number, flow in enumerate(flows):
            pieces = unicasts(flow) if number in unicast else [flow]
            owners += [number] * len(pieces)
            carried += pieces
        if any(shared_ports(carried)):
            return set()
        words = colour(switch, carried)
        stuck = {owner for i, owner in enumerate(owners) if i not in words}
        return stuck or Plan(numbers, carried, [words[i] for i in range(len(carried))], unicast)

    chosen: frozenset[int] = frozenset()
    untried = {number for number in numbers if can_fall_back(flows[number])}
    best = attempt(chosen)
    clock = job.clock.within(job.clock.seconds_left / 4)
    while isinstance(best, set):
        if not untried or not clock.seconds_left:  # The last resort is for all to fall back.
            last = attempt(chosen | untried)
            return Found([last]) if isinstance(last, Plan) else None
        near = best.union(*(graph[number] for number in best))
        next_one = min(
            untried & near or untried,
            key=lambda f: (extra_traffic(flows[f]), -len(graph[f]), f),
        )
        untried.remove(next_one)
        if outcome := attempt(chosen | {next_one}):
            chosen, best = chosen | {next_one}, outcome
    for number in sorted(chosen, key=lambda f: -extra_traffic(flows[f])):
        if clock.seconds_left and isinstance(plan := attempt(best.unicast - {number}), Plan):
            best = plan
    return Found([best])


def swap_workers(job: Job, _: int) -> Found | None:
    """Search by swaps from the given placement, and else from one with consecutive groups."""
    problem, chance = job.problem, random.Random(job.seed)
    flows = [flow for phase in problem.phases for flow in phase.flows]
    in_order = dict.fromkeys(port for flow in flows for port in flow.inputs + flow.outputs)
    for ports in (in_order, range(len(in_order))):
        clock = job.clock.within(job.clock.seconds_left / 4)
        start = dict(zip(in_order, ports, strict=True))
        if (port_of := _descend(problem, start, chance, clock)) is not None:
            moves = {worker: port for worker, port in port_of.items() if worker != port}
            placed = [[flow.placed(moves) for flow in phase.flows] for phase in problem.phases]
            plans = [
                Plan(tuple(range(len(own))), own, colour_all(problem.switch, own) or [])
                for own in placed
            ]
            return Found(plans, moves)
    return None


def _descend(
    problem: Problem, port_of: dict[int, int], chance: random.Random, clock: Clock
) -> dict[int, int] | None:
    """Move workers of stuck flows while that does no harm, then send home those that can go."""
    stuck = _stuck_flows(problem, port_of)
    for _ in range(_SWAPS_PER_WORKER * len(port_of)):
        if not stuck or not clock.seconds_left:
            break
        worker = chance.choice(chance.choice(stuck))
        trial = _swapped(port_of, worker, chance.randrange(problem.switch.ports))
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
