"""`simulate` and `sweep`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Unpack

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.collective.auditing import is_program, simulate_program
from tightcut.collective.checking import collective_result
from tightcut.collective.solving import checked, in_time
from tightcut.collective.stating import ProblemOptions, state_problem
from tightcut.instances.collective.loading import MAX_TOPOLOGY_BYTES, TopologySource
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.profile import Profile, ProfileSource, Timed, load_profile
from tightcut.instances.collective.readers.logged_runs import identify, seconds_by_size
from tightcut.instances.collective.readers.nccl_tests import parse_log
from tightcut.instances.collective.timing import TimeModel, parse_size
from tightcut.instances.errors import InputError, located, option
from tightcut.instances.exact import Number, whole
from tightcut.instances.files import FilePath, check_folder, make_folder, read_text, write_whole
from tightcut.reports.collective.calibration import Measured
from tightcut.reports.collective.result import Result
from tightcut.reports.collective.summary import why_stopped
from tightcut.reports.collective.time_bound import rounded_down
from tightcut.reports.collective.timings import OURS, FrontierPoint, Simulation, Sweep
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import MAX_CHUNKS
from tightcut.schedules.collective.time_proof import TimeProof
from tightcut.schedules.document import encode_document, line_by_line
from tightcut.schedules.status import Status
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.latency.contest import TREE_SHARE, Contest
from tightcut.solvers.collective.latency.portfolio import Choice, solution_of, takes_steps
from tightcut.solvers.collective.latency.simulation import Simulator, fastest_among
from tightcut.solvers.collective.search import Options, Search
from tightcut.solvers.collective.time_bounds import TimeBounds

# Where the user sets no time limit: for trees of full throughput, and for those of lower heights.
_TREE_SECONDS, _FRONTIER_SECONDS = 20, 1.5


def simulate(
    schedule: Result | FilePath,
    size: Number,
    *,
    chunks: int | None = None,
    topology: TopologySource | None = None,
    latency: Number | None = None,
    overhead: Number | None = None,
    profile: ProfileSource | None = None,
) -> Simulation:
    """The simulated time of a schedule for one message size, such as 4096 or "64MB".

    `chunks` is by default the fastest power of two. `latency`, `overhead` and `profile` are as for
    `solve`. MSCCL XML or an MSCCL++ plan is timed under its runtime's rules, on a `topology`.
    """
    if topology is not None or is_program(schedule):
        return simulate_program(schedule, size, topology, chunks, latency, overhead, profile)
    size, result = parse_size(size), collective_result(schedule)
    problem, held = result.solution.problem, result.solution.schedule
    assert held is not None
    problem, model = in_time(problem, latency, overhead, profile)
    simulator = Simulator(problem, held, model)
    if chunks is None:
        chunks = simulator.fastest(size).chunks
    timing = simulator.run(size, whole(chunks, "the number of chunks", 1, min(size, MAX_CHUNKS)))
    return Simulation.of(problem, model, timing, result.height or 0, held)


def sweep(
    topology: TopologySource,
    collective: str | None = None,
    *,
    min_size: Number = "1KB",
    max_size: Number = "16GB",
    factor: int = 2,
    latency: Number | None = None,
    overhead: Number | None = None,
    profile: ProfileSource | None = None,
    log: FilePath | None = None,
    time_limit: float | None = None,
    output: FilePath | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Sweep:
    """Simulated times of our best schedule and of the baselines, and the frontier of heights.

    The sizes grow by `factor`. `time_limit` may drop the last. `output` is a folder in which to
    save each size's schedule, with an index. The times in an nccl-tests `log`, or else those in the
    `profile`, are shown beside ours. The other arguments are as for `solve`.
    With `output`, which is for a runtime, `native_routes` is the default.
    """
    sizes = size_ladder(min_size, max_size, factor)
    if output is not None:
        check_folder(output)
    clock = Clock.start(time_limit, progress)
    if output is not None and options.get("native_routes") is None:
        options["native_routes"] = True
    problem = state_problem(topology, collective, **options)
    fitted = None if profile is None else load_profile(profile)
    logged = _logged_rows(problem, log, fitted)
    problem, model = in_time(problem, latency, overhead, fitted)
    seconds = clock.seconds_left if clock.is_limited else _FRONTIER_SECONDS
    for_trees = clock.share(TREE_SHARE)
    if not clock.is_limited and takes_steps(problem) and not problem.has_limits:
        for_trees = clock.within(_TREE_SECONDS)  # Step schedules are there however this ends.
    search = methods.start(problem, for_trees, Options())
    contest = Contest(search, model, sizes, seconds, clock)
    choices, proofs, late = list[Choice](), list[TimeProof](), list[str]()
    clock.report("bounding the time")
    bounds = TimeBounds(problem.with_any_routes, model, search.certificate)
    for size in sizes:
        if choices and not clock.seconds_left:
            sizes = sizes[: len(choices)]
            late.append(f"there was no time beyond {sizes[-1]:,} bytes ({option('time_limit')})")
            break
        clock.report("simulating", len(choices) / len(sizes))
        choice, _ = contest.fastest_beside_rivals(size)  # Their runs are remembered for below.
        if choice is None:
            raise InputError(f"there is no schedule to simulate: {_why_none(checked(search))}")
        choices.append(choice)
        proofs.append(bounds.at(size))
    simulations: dict[str, Sequence[Simulation]] = {
        OURS: [Simulation.of(problem, model, c.timing, c.height, c.schedule) for c in choices]
    }
    for name, variants in contest.rivals.items():
        clock.report(f"simulating {name}")
        simulations[name] = _fastest_by_size(problem, variants, model, sizes)
    rivals = [
        {name: simulations[name][i].seconds for name in contest.rivals} for i in range(len(sizes))
    ]
    simulations[OURS] = [*map(Simulation.beside, simulations[OURS], rivals)]
    points = [_point(checked(own)) for own in contest.frontier.by_height]
    files = () if output is None else _save(search, choices, proofs, Path(output))
    least = [rounded_down(proof.seconds) + model.launch for proof in proofs]
    measured = {
        run.size: Measured.beside(logged[run.size], run.seconds, fitted)
        for run in simulations[OURS]
        if run.size in logged
    }
    cut_short = (*contest.cut_short, *late)
    return Sweep(simulations, points, model.assumptions, cut_short, files, least, measured)


def size_ladder(min_size: Number, max_size: Number, factor: int) -> list[int]:
    sizes, largest = (
        [parse_size(min_size, option("min_size"))],
        parse_size(max_size, option("max_size")),
    )
    if sizes[0] > largest:
        raise InputError(f"{option('min_size')} is above {option('max_size')}")
    factor = whole(factor, option("factor"), 2, 1 << 20)
    while sizes[-1] * factor <= largest:
        sizes.append(sizes[-1] * factor)
    return sizes


def _logged_rows(
    problem: Problem, log: FilePath | None, profile: Profile | None
) -> dict[int, Timed]:
    """What was measured of this collective on so many ranks, by size."""
    kind, ranks = problem.operations[0].collective, len(problem.topology.ranks)
    if log is None:
        rows = profile.rows_on(problem.topology) if profile and problem.whole_fabric else ()
        return {row.size: row for row in rows if (row.collective, row.ranks) == (kind, ranks)}
    with located(log):
        runs = parse_log(read_text(log, MAX_TOPOLOGY_BYTES, varied=True))
        own = [
            r
            for r in runs
            if kind in ([r.named_collective()] if r.name else r.possible_collectives())
        ]
        if not (own and problem.whole_fabric):
            raise InputError(f"the log has no {problem.name}; check {option('collective')}")
        times = seconds_by_size(identify(own[-1], kind, ranks)[0])
    return {size: Timed(kind, ranks, size, seconds) for size, seconds in times.items()}


def _why_none(result: Result) -> str:
    if result.status is Status.INFEASIBLE:
        return f"it is proved that there are no {result.covers}"
    return why_stopped(result.solution)


def _fastest_by_size(
    problem: Problem, variants: list[tuple[Schedule, Simulator]], model: TimeModel, sizes: list[int]
) -> Sequence[Simulation]:
    free, (schedules, simulators) = (
        problem.without_limits.with_any_trees,
        zip(*variants, strict=True),
    )
    height = cache(lambda index: check_schedule(free, schedules[index], relays=True).height)
    fastest = (fastest_among(simulators, size) for size in sizes)
    return [Simulation.of(problem, model, timing, height(i), schedules[i]) for i, timing in fastest]


def _save(
    search: Search, choices: list[Choice], proofs: list[TimeProof], folder: Path
) -> tuple[str, ...]:
    """A file for each size, as `solve` would write it, and an index that leaves no size out."""
    make_folder(folder)
    entries: list[dict[str, Any]] = []
    for choice, proof in zip(choices, proofs, strict=True):
        size = choice.timing.size
        entry: dict[str, Any] = {"path": f"{search.problem.name}-{size}.json"}
        solution = replace(solution_of(search, choice), time_proof=proof)
        checked(search, solution).save(folder / entry["path"])
        if entries:
            entries[-1]["max_size"], entry["min_size"] = size - 1, size
        entries.append(entry)
    write_whole(folder / "index.json", encode_document("index", {"files": line_by_line(entries)}))
    return tuple(str(folder / entry["path"]) for entry in entries)


def _point(result: Result) -> FrontierPoint:
    assert result.algbw
    assert result.bound
    height = result.solution.problem.max_height or result.height or 0
    figures = result.algbw, result.bound, result.trees or 0, result.peers or 0
    return FrontierPoint(height, str(result.status), *figures)
