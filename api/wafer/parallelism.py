"""3D-parallel strategies on one switch and on the two-level wafer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tightcut.certificates.wafer.verdict import check_wafer
from tightcut.instances.errors import choose
from tightcut.instances.exact import whole
from tightcut.instances.wafer.flows import Problem
from tightcut.instances.wafer.strategy import StrategySource, make_strategy, strategies
from tightcut.instances.wafer.switch import make_switch
from tightcut.instances.wafer.two_level import make_wafer
from tightcut.reports.wafer.result import Result, WaferResult
from tightcut.reports.wafer.survey import Case, Survey
from tightcut.schedules.status import Status
from tightcut.schedules.wafer.file import problem_to_json
from tightcut.schedules.wafer.solution import WaferSolution
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.wafer import routing
from tightcut.solvers.wafer.search import MethodName, RoutingOptions
from tightcut.wafer.routing import solve, start_clock

MAX_SURVEYED_PORTS = 1024


def strategy_flows(
    strategy: StrategySource, *, ports: int | None = None, middles: int = 3
) -> dict[str, Any]:
    """The contents of a flows file for the degrees (MP, DP, PP), with the paper's placement."""
    degrees = make_strategy(strategy)
    switch = make_switch(degrees.workers if ports is None else ports, middles)
    degrees.check_fits(switch.ports, "ports")
    return problem_to_json(Problem(switch, degrees.phases()))


def route_strategy(
    strategy: StrategySource,
    *,
    ports: int | None = None,
    per_switch: int | None = None,
    middles: int = 3,
    method: str = "auto",
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Result | WaferResult:
    """Route every phase of the degrees (MP, DP, PP).

    Args:
        ports: The ports of the switch or the NPUs of the wafer; by default one for each worker.
        per_switch: Use a two-level wafer with this many NPUs under each first-level switch. The
            other arguments are as for `route`.
    """
    degrees = make_strategy(strategy)
    switch = make_switch(degrees.workers if ports is None else ports, middles)
    degrees.check_fits(switch.ports, "ports" if per_switch is None else "NPUs on the wafer")
    problem, clock = Problem(switch, degrees.phases()), start_clock(time_limit, progress)
    options = RoutingOptions(choose(MethodName, method, "method"), solver)
    return _route(problem, clock, options, per_switch)


def survey(
    ports: int = 64,
    *,
    middles: Sequence[int] = (2, 3),
    per_switch: int | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Survey:
    """Decide and check each phase of each strategy of up to `ports` workers, for each m.

    `time_limit` is for each phase.
    """
    ports = whole(ports, "ports", 2, MAX_SURVEYED_PORTS)
    sizes = middles if isinstance(middles, Iterable) else [middles]
    distinct = dict.fromkeys(make_switch(ports, m).middles for m in sizes)
    cases, options = [], RoutingOptions(wants_minimal=False)
    for m in distinct:
        for workers in range(2, ports + 1):
            if progress:
                progress(f"routing with m = {m}", (workers / ports) ** 2)
            for strategy in strategies(workers):
                for phase in strategy.phases():
                    problem = Problem(make_switch(workers, m), (phase,))
                    result = _route(problem, start_clock(time_limit, None), options, per_switch)
                    is_missed = result.status is Status.FEASIBLE and result.method != "polynomial"
                    cases.append(Case(m, strategy, phase.name, result.status, is_missed))
    return Survey(ports, per_switch, cases)


def _route(
    problem: Problem, clock: Clock, options: RoutingOptions, per_switch: int | None
) -> Result | WaferResult:
    """The problem's own switch, or with `per_switch` the same phases on a two-level wafer."""
    if per_switch is None:
        return solve(problem, clock, options)
    switch, effort = problem.switch, Effort()
    wafer = make_wafer(switch.ports, per_switch, switch.middles)
    wafer = replace(wafer, phases=problem.phases)
    with effort.timing("solve"):
        switches = [routing.route(own, clock, options, effort) for own in wafer.problems()]
    solution = WaferSolution(wafer, switches)
    with effort.timing("check"):
        return WaferResult(solution, check_wafer(solution), effort)
