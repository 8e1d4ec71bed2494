"""`route`, `remedy` and `switch`."""

from enum import StrEnum
from typing import Unpack

from tightcut.certificates.wafer.verdict import check, check_wafer
from tightcut.instances.errors import choose
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath
from tightcut.instances.wafer.design import WaferOptions
from tightcut.instances.wafer.documents import Source
from tightcut.instances.wafer.flows import Problem
from tightcut.instances.wafer.loading import load_flows
from tightcut.instances.wafer.switch import make_switch
from tightcut.instances.wafer.tree import Wafer
from tightcut.reports.wafer.network import Network
from tightcut.reports.wafer.result import Result, WaferResult
from tightcut.schedules.wafer.solution import Goal, WaferSolution
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.wafer import routing
from tightcut.solvers.wafer.search import MethodName, RoutingOptions
from tightcut.solvers.wafer.tree_routing import route_wafer


class _Remedy(StrEnum):
    ROUNDS = Goal.ROUNDS
    MIDDLES = Goal.MIDDLES
    UNICAST = Goal.UNICAST
    PLACEMENT = Goal.PLACEMENT


def route(
    flows: Source,
    *,
    method: str = "auto",
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    write_model: FilePath | None = None,
    progress: Progress | None = None,
    **hardware: Unpack[WaferOptions],
) -> Result | WaferResult:
    """A checked setting of every micro-switch in every phase, or a proof that there is none.

    Args:
        flows: A flows file, or its contents as a dictionary.
        method: "auto", "polynomial" (the paper's colouring), "sat" or "milp".
        solver: For "milp", any solver that Pyomo finds.
        time_limit: Seconds for the exact search; 30 by default.
        write_model: For "milp" and one phase, a .lp or .mps file to write the model to.
        progress: Called now and then with the stage and the part of it done, or None.
        hardware: `middles` replaces the m of the file, and `dead` names more parts to route
            around, such as "1/r0". With `wafer` (a preset, a file or its contents), `npus`,
            `per_switch` or `uplinks`, the ports are the NPUs of a whole wafer.
    """
    problem = load_flows(flows, hardware)
    options = RoutingOptions(choose(MethodName, method, "method"), solver, write_model)
    return solve(problem, start_clock(time_limit, progress), options)


def remedy(
    flows: Source,
    by: str,
    *,
    method: str = "auto",
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **hardware: Unpack[WaferOptions],
) -> Result | WaferResult:
    """A routing with the least of one remedy, and a proved bound.

    Args:
        by: "rounds" (the fewest, summed over the phases), "middles" (the least m), "unicast" (the
            least extra traffic) or "placement" (the fewest workers moved).
        seed: For the local search among placements. The other arguments are as for `route`.
    """
    goal = Goal(choose(_Remedy, by, "remedy"))
    problem = load_flows(flows, hardware)
    chosen, seed = choose(MethodName, method, "method"), whole(seed, "the seed", 0, 2**63)
    options = RoutingOptions(chosen, solver, seed=seed, goal=goal)
    return solve(problem, start_clock(time_limit, progress), options)


def switch(ports: int, middles: int = 3) -> Network:
    """The micro-switches and links of Fred_m(P)."""
    return Network(make_switch(ports, middles))


def start_clock(time_limit: float | None, progress: Progress | None) -> Clock:
    clock = Clock.start(time_limit, progress)
    return clock.budget(0.5) if time_limit is None else clock


def solve(problem: Problem | Wafer, clock: Clock, options: RoutingOptions) -> Result | WaferResult:
    """The one way from a problem to a result."""
    effort = Effort()
    with effort.timing("solve"):
        solution = (
            route_wafer(problem, clock, options, effort)
            if isinstance(problem, Wafer)
            else routing.route(problem, clock, options, effort)
        )
    clock.report("checking")
    with effort.timing("check"):
        if isinstance(solution, WaferSolution):
            return WaferResult(solution, check_wafer(solution), effort)
        return Result(solution, check(solution), effort)
