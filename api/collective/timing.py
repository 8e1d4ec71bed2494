"""`simulate` and `sweep`."""

from collections.abc import Sequence
from itertools import chain
from typing import Unpack

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.collective.checking import collective_result
from tightcut.collective.solving import checked, time_model
from tightcut.collective.stating import ProblemOptions, state_problem
from tightcut.instances.collective.loading import TopologySource
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.timing import TimeModel, parse_size
from tightcut.instances.errors import InputError, option
from tightcut.instances.exact import Number, whole
from tightcut.instances.files import FilePath
from tightcut.reports.collective.result import Result
from tightcut.reports.collective.summary import why_stopped
from tightcut.reports.collective.timings import OURS, FrontierPoint, Simulation, Sweep
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import MAX_CHUNKS
from tightcut.schedules.status import Status
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.baselines.schedules import baseline_variants
from tightcut.solvers.collective.latency.frontier import Frontier
from tightcut.solvers.collective.latency.simulation import Simulator, fastest_among
from tightcut.solvers.collective.search import Options


def simulate(
    schedule: Result | FilePath,
    size: Number,
    *,
    chunks: int | None = None,
    latency: Number | None = None,
    overhead: Number | None = None,
) -> Simulation:
    """The simulated time of a schedule for one message size, such as 4096 or "64MB".

    `chunks` is by default the fastest power of two. `latency` and `overhead` are as for `solve`.
    """
    size, result = parse_size(size), collective_result(schedule)
    problem, held = result.solution.problem, result.solution.schedule
    assert held is not None
    model = time_model(problem, latency, overhead)
    simulator = Simulator(problem, held, model)
    if chunks is None:
        chunks = simulator.fastest(size).chunks
    timing = simulator.run(size, whole(chunks, "the number of chunks", 1, min(size, MAX_CHUNKS)))
    return Simulation.of(problem, model, timing, result.height or 0, len(held.trees))


def sweep(
    topology: TopologySource,
    collective: str | None = None,
    *,
    min_size: Number = "1KB",
    max_size: Number = "16GB",
    factor: int = 2,
    latency: Number | None = None,
    overhead: Number | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Sweep:
    """Simulated times of our best schedule and of the baselines, and the frontier of heights.

    The sizes grow by `factor`. `time_limit` is for finding schedules, and the other arguments are
    as for `solve`.
    """
    sizes, largest = (
        [parse_size(min_size, option("min_size"))],
        parse_size(max_size, option("max_size")),
    )
    if sizes[0] > largest:
        raise InputError(f"{option('min_size')} is above {option('max_size')}")
    factor = whole(factor, option("factor"), 2, 1 << 20)
    while sizes[-1] * factor <= largest:
        sizes.append(sizes[-1] * factor)
    clock = Clock.start(time_limit, progress)
    problem = state_problem(topology, collective, **options)
    model, search = time_model(problem, latency, overhead), methods.start(problem, clock, Options())
    frontier = Frontier(search)
    if not frontier.schedules:
        raise InputError(f"there is no schedule to simulate: {_why_none(checked(search))}")
    free = problem.without_limits.with_any_trees
    rivals = baseline_variants(free)
    frontier.admit(chain(*rivals.values()))
    simulations = {
        name: _fastest_by_size(free, schedules, model, sizes, search.clock.unlimited())
        for name, schedules in {OURS: frontier.schedules, **rivals}.items()
    }
    points = [_point(checked(own)) for own in frontier.by_height]
    return Sweep(simulations, points, model.assumptions)


def _why_none(result: Result) -> str:
    if result.status is Status.INFEASIBLE:
        return f"it is proved that there are no {result.covers}"
    return why_stopped(result.solution)


def _fastest_by_size(
    problem: Problem,
    schedules: list[Schedule],
    model: TimeModel,
    sizes: list[int],
    clock: Clock,
) -> Sequence[Simulation]:
    simulators = [Simulator(problem, schedule, model) for schedule in schedules]
    heights = [check_schedule(problem, schedule, relays=True).height for schedule in schedules]
    runs: list[Simulation] = []
    for size in sizes:
        clock.step("simulating", len(runs) / len(sizes))
        index, timing = fastest_among(simulators, size)
        runs.append(
            Simulation.of(problem, model, timing, heights[index], len(schedules[index].trees))
        )
    return runs


def _point(result: Result) -> FrontierPoint:
    assert result.algbw
    assert result.bound
    height = result.solution.problem.max_height or result.height or 0
    figures = result.algbw, result.bound, result.trees or 0, result.peers or 0
    return FrontierPoint(height, str(result.status), *figures)
