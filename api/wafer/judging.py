"""`check`: a routing that its user has built, judged like any other."""

from dataclasses import replace
from typing import Any, Unpack

import msgspec

from tightcut.certificates.wafer import verdict
from tightcut.instances.errors import CheckError, InputError, choose, quoted
from tightcut.instances.wafer.design import WaferOptions
from tightcut.instances.wafer.documents import Source
from tightcut.instances.wafer.flows import Problem
from tightcut.instances.wafer.loading import load_flows
from tightcut.instances.wafer.tree import Wafer
from tightcut.reports.wafer.result import Result, WaferResult
from tightcut.schedules.given import GIVEN, as_in_a_file, faults_of, items_of, listed
from tightcut.schedules.status import Status, Stop
from tightcut.schedules.wafer.named import number_certificate, number_routing, number_uplinks
from tightcut.schedules.wafer.solution import (
    Goal,
    Round,
    Routing,
    Solution,
    WaferSolution,
    on_first_uplinks,
    switch_problems,
)
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.wafer.routing import route
from tightcut.solvers.wafer.search import RoutingOptions
from tightcut.wafer.routing import start_clock


def check(
    flows: Source,
    routing: Any,
    by: str | None = None,
    *,
    certificate: Any = None,
    prove: bool = True,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **hardware: Unpack[WaferOptions],
) -> Result | WaferResult:
    """Your own routing, checked on the wired switch. A remedy is set against a proved bound.

    The routing is kept as it is. If it or the certificate is wrong, `CheckError` says where.

    Args:
        routing: A `Routing`, its routes, or for one phase the path of each flow by its number.
            With None, a certificate is checked alone.
        by: The remedy that the routing uses, as for `remedy`; by default none.
        certificate: Your own `Certificate`, such as flows that clash pairwise.
        prove: Whether to search for a bound where the certificate leaves a gap.
        hardware: As for `route`. On a whole wafer, the routing and the certificate are
            dictionaries by the name of the switch, as a `WaferResult` has them.
        time_limit: Seconds for that search. The other arguments are as for `route`.

    >>> flows = [{"inputs": [0], "outputs": [2]}, {"inputs": [1], "outputs": [3]}]
    >>> check({"ports": 4, "middles": 2, "flows": flows}, {0: [0], 1: [1]})
    <Result: Fred_2(4), route, feasible>
    """
    clock, effort = start_clock(time_limit, progress), Effort()
    goal = Goal.ROUTE if by is None else choose(Goal, by, "remedy")
    problem = load_flows(flows, hardware)
    if routing is None and certificate is None:
        raise CheckError("there is neither a routing nor a certificate to check")
    with effort.timing("check"):
        if isinstance(problem, Wafer):
            if goal is not Goal.ROUTE:
                raise InputError("your own routing of a whole wafer takes no remedy")
            whole = _on_a_wafer(problem, routing, certificate)
            return WaferResult(whole, verdict.check_wafer(whole), effort)
        solution = _solution(problem, goal, routing, certificate)
    return judge(solution, clock, effort, prove=prove and goal is not Goal.ROUTE)


def judge(solution: Solution, clock: Clock, effort: Effort, *, prove: bool) -> Result:
    """The solution as it is. With `prove`, a search adds the refutations that it finds."""
    with effort.timing("check"):
        given = Result(solution, verdict.check(solution), effort)
    if not prove or given.status in (Status.OPTIMAL, Status.INFEASIBLE):
        return given
    with effort.timing("solve"):
        found = route(solution.problem, clock, RoutingOptions(goal=solution.goal), effort)
    clock.report("checking")
    with effort.timing("check"):
        refutations = [*found.refutations, *solution.refutations]
        stop = found.stop if solution.stop is Stop.FINISHED else solution.stop
        solution = replace(solution, refutations=refutations, stop=stop)
        return Result(solution, verdict.check(solution), effort)


def _solution(problem: Problem, goal: Goal, routing: object, certificate: object) -> Solution:
    numbered = None if routing is None else number_routing(routing, problem, goal)
    if certificate is None:
        return Solution(problem, goal, numbered, method=GIVEN)
    with faults_of("the certificate"):
        return Solution(problem, goal, numbered, *number_certificate(certificate), method=GIVEN)


def _on_a_wafer(wafer: Wafer, routings: object, certificates: object) -> WaferSolution:
    """Unless the routing has `uplinks`, each flow takes those of its first NPU."""
    whole, switches = _outside(wafer, routings, certificates), []
    routed = {} if routings is None else dict(items_of(routings, "the routing of a wafer"))
    proved = {} if certificates is None else dict(items_of(certificates, "its certificate"))
    for name in (*routed, *proved):
        if name not in wafer.names:
            raise CheckError(f"the wafer has no switch {quoted(name)}, but {quoted(wafer.names)}")
    problems = switch_problems(wafer, (whole or on_first_uplinks(wafer)).routing)
    for name, own in zip(wafer.names, problems, strict=True):
        with faults_of(name):
            routing = routed.get(name, None if name in proved or routings is None else ())
            switches.append(_solution(own, Goal.ROUTE, routing, proved.get(name)))
    return WaferSolution(wafer, switches, whole)


def _outside(wafer: Wafer, routings: object, certificates: object) -> Solution | None:
    """The uplinks, and the proofs that hold for any. None if neither is given."""
    whole = _solution(wafer.from_outside, Goal.ROUTE, None, getattr(certificates, "whole", None))
    if (uplinks := getattr(routings, "uplinks", None)) is None:
        return whole if whole.refutations else None
    if len(uplinks := listed(uplinks, "the uplinks")) != len(wafer.phases):
        raise CheckError("the uplinks need an entry for each phase")
    phases = []
    for (_, flows), own in zip(wafer.phases, uplinks, strict=True):
        with as_in_a_file():
            chosen = number_uplinks(
                wafer.tree, msgspec.convert(own, list[tuple[int, str, str, int]])
            )
        phases.append([Round(tuple(range(len(flows))), {}, uplinks=chosen)])
    return replace(whole, routing=Routing(wafer.tree.middles, phases))
