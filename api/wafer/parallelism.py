"""Parallel strategies on one switch and on a whole wafer."""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from tightcut.instances.errors import InputError, choose, option
from tightcut.instances.exact import whole
from tightcut.instances.wafer.design import (
    WaferOptions,
    check_keywords,
    dead_names,
    is_wafer_given,
    load_design,
)
from tightcut.instances.wafer.documents import Source
from tightcut.instances.wafer.flows import Flow, Problem
from tightcut.instances.wafer.strategy import StrategySource, every_phase, make_strategy, strategies
from tightcut.instances.wafer.switch import make_switch
from tightcut.instances.wafer.tree import Wafer
from tightcut.reports.wafer.result import Result, WaferResult
from tightcut.reports.wafer.survey import Case, Survey
from tightcut.schedules.status import Status
from tightcut.schedules.wafer.file import problem_to_json, wafer_to_json
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Progress
from tightcut.solvers.wafer.search import MethodName, RoutingOptions
from tightcut.wafer.routing import solve, start_clock

MAX_SURVEYED_PORTS = 1024
MAX_NPUS_FOR_ALL = 128  # All the phases of all the strategies are held at once.
MAX_EXPERTS = 10**6


def strategy_flows(
    strategy: StrategySource, *, ports: int | None = None, **hardware: Unpack[WaferOptions]
) -> dict[str, Any]:
    """The contents of a flows file for a strategy. The arguments are as for `route_strategy`."""
    problem = _problem(strategy, ports, hardware)
    return wafer_to_json(problem) if isinstance(problem, Wafer) else problem_to_json(problem)


def route_strategy(
    strategy: StrategySource,
    *,
    ports: int | None = None,
    method: str = "auto",
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **hardware: Unpack[WaferOptions],
) -> Result | WaferResult:
    """Route every phase of a strategy, with the paper's placement on the live NPUs.

    Args:
        strategy: The degrees (MP, DP, PP) or (MP, DP, PP, EP), or "all" for every 3D strategy.
        ports: The ports of the switch or the NPUs of the wafer; by default one for each worker.
        hardware: As for `route`, with 3 `middles` by default. So are the other arguments.
    """
    options = RoutingOptions(choose(MethodName, method, "method"), solver)
    return solve(_problem(strategy, ports, hardware), start_clock(time_limit, progress), options)


def _problem(
    strategy: StrategySource, ports: int | None, hardware: WaferOptions
) -> Problem | Wafer:
    check_keywords(hardware)
    is_all = isinstance(strategy, str) and strategy.strip().lower() == "all"
    degrees = None if is_all else make_strategy(strategy)
    if ports is not None and hardware.get("npus") is not None:
        raise InputError(f"give either {option('ports')} or {option('npus')}")
    if ports is None and hardware.get("npus") is None and hardware.get("wafer") is None:
        if degrees is None:
            raise InputError(f"for all strategies, give {option('ports')} or a wafer")
        ports = degrees.workers
    if is_wafer_given(hardware):
        tree = load_design(hardware if ports is None else {**hardware, "npus": ports}).switched()
        seats, places = tree.live_npus, "NPUs on the wafer"
    else:
        middles = 3 if hardware.get("middles") is None else hardware["middles"]
        switch = make_switch(ports, middles, dead_names(hardware.get("dead")))
        seats, places = list(range(switch.ports)), "ports"
    if degrees is None:
        whole(len(seats), f"for all strategies, the {places}", 0, MAX_NPUS_FOR_ALL)
    else:
        degrees.check_fits(len(seats), places)
    phases = degrees.phases(seats) if degrees else every_phase(seats)
    return Wafer(tree, phases) if is_wafer_given(hardware) else Problem(switch, phases)


def survey(
    ports: int = 64,
    *,
    middles: Sequence[int] = (2, 3),
    per_switch: int | None = None,
    wafer: Source | None = None,
    npus: int | None = None,
    uplinks: int | None = None,
    dead: Sequence[str] | None = None,
    experts: int = 1,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Survey:
    """Decide and check each phase of each strategy of up to `ports` workers, for each m.

    With `wafer` or `npus`, all are routed on that wafer. Otherwise each gets a switch, or with
    `per_switch` a wafer, of its own size. Each EP that divides `experts` is tried. `time_limit`
    is for each phase.
    """
    ports = whole(ports, "ports", 2, MAX_SURVEYED_PORTS)
    experts = whole(experts, "the experts", 1, MAX_EXPERTS)
    hardware = WaferOptions(
        wafer=wafer, npus=npus, per_switch=per_switch, uplinks=uplinks, dead=dead
    )
    fixed = None if wafer is None and npus is None else load_design(hardware).switched()
    if fixed:
        ports = min(ports, len(fixed.live_npus))
    elif dead:
        raise InputError(f"dead parts need one wafer; give {option('wafer')} or {option('npus')}")
    sizes = middles if isinstance(middles, Iterable) else [middles]
    cases, options = [], RoutingOptions(wants_minimal=False)
    for m in dict.fromkeys(make_switch(ports, m).middles for m in sizes):
        tree, known = fixed and fixed.with_middles(m), dict[tuple[Flow, ...], tuple[Status, bool]]()
        for workers in range(2, ports + 1):
            if progress:
                progress(f"routing with m = {m}", (workers / ports) ** 2)
            if not fixed:
                known.clear()
                if is_wafer_given(hardware):
                    tree = load_design({**hardware, "npus": workers, "middles": m}).tree
            for strategy in strategies([workers], experts):
                for phase in strategy.phases(tree.live_npus if tree else None):
                    if phase.flows not in known:
                        problem = (
                            Wafer(tree, (phase,))
                            if tree
                            else Problem(make_switch(workers, m), (phase,))
                        )
                        result = solve(problem, start_clock(time_limit, None), options)
                        is_missed = (
                            result.status is Status.FEASIBLE and result.method != "polynomial"
                        )
                        known[phase.flows] = result.status, is_missed
                    cases.append(Case(m, strategy, phase.name, *known[phase.flows]))
    return Survey(ports, per_switch, cases, fixed.npus if fixed else None)
