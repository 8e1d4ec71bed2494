"""The checker's verdict on a solution: its status, its value and its proved bound."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from tightcut.certificates.wafer.refutation import (
    check_minimal,
    check_refutation,
    check_tree_refutation,
)
from tightcut.certificates.wafer.wiring import Circuit, check_settings, check_sums, push_wafer, wire
from tightcut.instances.errors import CheckError
from tightcut.instances.wafer.fallback import can_fall_back, extra_traffic
from tightcut.instances.wafer.flows import Flow, Problem
from tightcut.instances.wafer.switch import Part, Switch
from tightcut.schedules.status import Status
from tightcut.schedules.wafer.solution import (
    Claim,
    Goal,
    Round,
    Routing,
    Settings,
    Solution,
    WaferSolution,
    carried_rounds,
    switch_problems,
)

_MOST_REMEMBERED_PORTS = 32


class Verdict(NamedTuple):
    """Plain routing has no objective, so no value and no bound."""

    status: Status
    value: int | None = None
    bound: int | None = None


class WaferVerdict(NamedTuple):
    """The verdict on a whole wafer, and on each of its switches."""

    whole: Verdict
    switches: Sequence[Verdict]

    @property
    def status(self) -> Status:
        return self.whole.status


def check(solution: Solution) -> Verdict:
    return _check(solution)[0]


def _check(solution: Solution) -> tuple[Verdict, list[Circuit]]:
    """With the circuit of each round of each phase."""
    problem, goal, routing = solution.problem, solution.goal, solution.routing
    for refutation in solution.refutations:
        check_refutation(problem, goal, refutation)
    if solution.without:
        if goal is not Goal.ROUTE or not solution.refutations:
            raise CheckError("there is a proof of minimality, but no set of clashing flows")
        check_minimal(problem, solution.refutations[0].claim, solution.without)
    if routing is None:
        return _verdict(solution, None), []
    value, switch = (
        remedy_used(problem, goal, routing),
        problem.switch.with_middles(routing.middles),
    )
    circuits = []
    for phase, rounds in zip(problem.phases, routing.phases, strict=True):
        flows = [flow.placed(routing.moves) for flow in phase.flows]
        circuits += [_circuit(switch, one.carried(flows), one.settings) for one in rounds]
    return _verdict(solution, value), circuits


def _circuit(switch: Switch, flows: Sequence[Flow], settings: Settings) -> Circuit:
    """The small switches of a wafer are mostly set alike, so each setting is checked once."""
    if switch.ports > _MOST_REMEMBERED_PORTS:
        return check_settings(switch, flows, settings)
    frozen = tuple((part, tuple(pairs)) for part, pairs in settings.items())
    return _small_circuit(switch, tuple(flows), frozen)


@lru_cache(maxsize=1024)
def _small_circuit(
    switch: Switch,
    flows: tuple[Flow, ...],
    settings: tuple[tuple[Part, Sequence[tuple[int, int]]], ...],
) -> Circuit:
    return check_settings(switch, flows, dict(settings))


def check_wafer(solution: WaferSolution) -> WaferVerdict:
    """Each switch is checked alone, and then the sums from NPU to NPU."""
    wafer, switches, whole = solution.wafer, solution.switches, solution.outside
    if whole.problem != wafer.from_outside or whole.without:
        raise CheckError("the rounds and the proofs are not those of this wafer")
    for refutation in whole.refutations:
        check_tree_refutation(wafer, whole.goal, refutation)
    value = None if whole.routing is None else remedy_used(whole.problem, whole.goal, whole.routing)
    stated = [(switch.problem, switch.goal) for switch in switches]
    if stated != [(problem, Goal.ROUTE) for problem in switch_problems(wafer, whole.routing)]:
        raise CheckError("the switches do not route their shares of the wafer's flows")
    verdicts, circuits = zip(*map(_check, switches), strict=True)
    found = {verdict.status for verdict in verdicts}
    if solution.whole is None and found != {Status.FEASIBLE}:
        status = Status.INFEASIBLE if Status.INFEASIBLE in found else Status.UNKNOWN
        return WaferVerdict(Verdict(status), verdicts)
    if whole.routing is not None:
        if found != {Status.FEASIBLE}:
            raise CheckError("the wafer has a routing, but one of its switches has none")
        for index, (phase, _) in enumerate(carried_rounds(wafer, whole.routing)):
            together = [own[index] for own in circuits]
            check_sums(phase.flows, partial(push_wafer, wafer.tree, together))
    return WaferVerdict(_verdict(whole, value), verdicts)


def _verdict(solution: Solution, value: int | None) -> Verdict:
    """Of a solution whose routing and proofs have been checked."""
    problem, goal, routing = solution.problem, solution.goal, solution.routing
    claims = [refutation.claim for refutation in solution.refutations]
    bound = _bound(problem, goal, claims)
    if any(claim.limit is None for claim in claims):
        if routing is not None:
            raise CheckError("there is both a routing and a proof that there is none")
        return Verdict(Status.INFEASIBLE)
    if routing is None:
        return Verdict(Status.UNKNOWN, None, bound)
    if value is None or bound is None:
        return Verdict(Status.FEASIBLE)
    if value < bound:
        raise CheckError(f"the value {value} is below the bound {bound}")
    return Verdict(Status.OPTIMAL if value == bound else Status.FEASIBLE, value, bound)


def wafer_circuits(solution: WaferSolution, turn: int) -> list[Circuit]:
    """Those of each switch. `turn` counts the rounds of all the phases."""
    return [
        wire(switch.problem.switch, switch.routing.phases[turn][0].settings)
        for switch in solution.switches
        if switch.routing
    ]


def _bound(problem: Problem, goal: Goal, claims: Sequence[Claim]) -> int | None:
    """Rounds and traffic add up over the phases. One m and one placement serve them all."""
    if goal is Goal.ROUTE:
        return None
    least = 1 if goal in (Goal.ROUNDS, Goal.MIDDLES) else 0
    by_phase = [least] * len(problem.phases)
    for claim in claims:
        by_phase[claim.phase] = max(by_phase[claim.phase], (claim.limit or 0) + 1)
    return sum(by_phase) if goal in (Goal.ROUNDS, Goal.UNICAST) else max(by_phase, default=least)


def remedy_used(problem: Problem, goal: Goal, routing: Routing) -> int | None:
    """How much of its goal's remedy a routing uses. It may use no other."""
    if len(routing.phases) != len(problem.phases) or routing.middles < 1:
        raise CheckError("the routing needs an entry for each phase, and at least one middle")
    switch, workers = problem.switch, problem.workers
    ports = {routing.moves.get(worker, worker) for worker in workers}
    if not routing.moves.keys() <= set(workers):
        raise CheckError("the placement moves a worker that does not exist")
    if len(ports.intersection(range(switch.ports))) < len(workers):
        raise CheckError("the placement does not give each worker a port of its own")
    traffic = sum(
        _check_phase(phase.flows, rounds)
        for phase, rounds in zip(problem.phases, routing.phases, strict=True)
    )
    moved = sum(worker != port for worker, port in routing.moves.items())
    is_used = {
        Goal.ROUNDS: any(len(rounds) > 1 for rounds in routing.phases),
        Goal.MIDDLES: routing.middles != problem.switch.middles,
        Goal.UNICAST: any(one.unicast for rounds in routing.phases for one in rounds),
        Goal.PLACEMENT: moved > 0,
    }
    for remedy in is_used:
        if is_used[remedy] and remedy is not goal:
            raise CheckError(f"the routing uses the remedy {remedy}, but its goal is {goal}")
    return {
        Goal.ROUNDS: sum(map(len, routing.phases)),
        Goal.MIDDLES: routing.middles,
        Goal.UNICAST: traffic,
        Goal.PLACEMENT: moved,
    }.get(goal)


def _check_phase(flows: Sequence[Flow], rounds: Sequence[Round]) -> int:
    """The extra traffic of a phase whose rounds carry each flow once."""
    if not rounds or sorted(f for one in rounds for f in one.flows) != [*range(len(flows))]:
        raise CheckError("the rounds of a phase do not carry each of its flows once")
    for one in rounds:
        if not one.unicast <= {number for number in one.flows if can_fall_back(flows[number])}:
            raise CheckError("a flow that falls back is a unicast already, or is not in its round")
    return sum(extra_traffic(flows[number]) for one in rounds for number in one.unicast)
