"""`explore`: the least hardware that routes every strategy, beside the best that a mesh can do."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from tightcut.instances.errors import InputError, option
from tightcut.instances.exact import whole
from tightcut.instances.wafer.design import WaferOptions, load_design
from tightcut.instances.wafer.documents import Source
from tightcut.instances.wafer.strategy import every_phase, strategies
from tightcut.instances.wafer.tree import Wafer
from tightcut.reports.wafer.exploration import Candidate, Exploration
from tightcut.reports.wafer.result import WaferResult
from tightcut.schedules.wafer.link_loads import Mesh, Switched
from tightcut.schedules.wafer.solution import Goal
from tightcut.schedules.wafer.traffic import phases_of
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.wafer.optimal_mesh import OptimalMesh
from tightcut.solvers.wafer.search import RoutingOptions
from tightcut.wafer.parallelism import MAX_EXPERTS, MAX_NPUS_FOR_ALL
from tightcut.wafer.predicting import solve_groups
from tightcut.wafer.routing import solve


def explore(
    *,
    wafer: Source | None = None,
    npus: int | None = None,
    per_switch: Sequence[int] | None = None,
    dead: Sequence[str] | None = None,
    experts: int = 1,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Exploration:
    """For each size of switch and number of uplinks, the fewest middles that route every strategy.

    Each answer is a checked `WaferResult`. The speed of each design is modelled, against the mesh
    with optimal schedules, over the phases of the strategies that fill the wafer.

    Args:
        wafer: What the designs share, with `npus` and `dead` as for `route`; by default Fred-D.
        per_switch: The NPUs under a first-level switch to try; by default the wafer's own.
        experts: Each EP that divides this is tried too.
        time_limit: Seconds, of which the mesh may take half. Designs that are not begun by then
            are left out. Without it, each design gets 30.
    """
    clock = Clock.start(time_limit, progress)
    if any("/" in str(name) for name in dead or ()):
        raise InputError(f"in {option('dead')}, the parts of a switch differ by design; name NPUs")
    shared = WaferOptions(wafer=wafer, npus=npus, dead=dead)
    base, experts = load_design(shared), whole(experts, "the experts", 1, MAX_EXPERTS)
    seats = base.switched().live_npus
    whole(len(seats), "the live NPUs of a wafer to explore", 2, MAX_NPUS_FOR_ALL)
    if not base.tree.per_switch:
        raise InputError("a wafer of one level has no uplinks to choose; give it more levels")
    sizes = [per_switch] if isinstance(per_switch, int) else per_switch or base.tree.per_switch[:1]
    shapes = [(size, n) for size in _distinct(sizes, base.tree.npus) for n in range(1, size + 1)]
    mesh = OptimalMesh(Mesh(base.as_mesh()), solve_groups, clock.share(0.5))
    phases, on_mesh = every_phase(seats, experts), {}
    for strategy in strategies([len(seats)], experts):
        clock.report(f"scheduling {strategy} on the mesh")
        for traffic in phases_of(strategy).values():
            on_mesh[strategy, traffic] = mesh.cost(traffic, strategy).per_gigabyte
    candidates: list[Candidate] = []
    for size, uplinks in shapes:
        if candidates and not clock.seconds_left:
            break
        shape = [size, *base.tree.per_switch[1:]]
        design = load_design({**shared, "per_switch": shape, "uplinks": uplinks})
        own = clock.share(1 / (len(shapes) - len(candidates))).budget(0.5)
        result = solve(Wafer(design.tree, phases), own, RoutingOptions(goal=Goal.MIDDLES))
        assert isinstance(result, WaferResult)
        fabric, speedups, needed = Switched(design), [], Fraction(0)
        for (strategy, traffic), seconds in on_mesh.items():
            loads = traffic.loads(strategy, fabric)
            speedups.append(seconds / loads.cost.per_gigabyte)
            needed = max([needed, *(loads.on_link[hop] / seconds for hop in fabric.uplinks)])
        candidates.append(Candidate(design, result, speedups, needed))
    return Exploration(candidates, mesh.mesh, mesh.is_proved, len(shapes) - len(candidates))


def _distinct(sizes: Iterable[int], npus: int) -> list[int]:
    return [*dict.fromkeys(whole(size, "the NPUs per switch", 1, npus) for size in sizes)]
