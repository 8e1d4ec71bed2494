"""Exports that no GPU runtime loads: Chakra's traces and ForestColl's trees."""

import logging
import os
from functools import partial
from pathlib import Path

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.certificates.collective.verdict import check_limits
from tightcut.collective.deploying.programs import bound_for
from tightcut.collective.solving import in_time
from tightcut.instances.collective.profile import ProfileSource
from tightcut.instances.collective.timing import parse_size, size_text
from tightcut.instances.errors import (
    CheckError,
    option,
)
from tightcut.instances.exact import Number, whole
from tightcut.instances.files import FilePath, check_writable, write_whole
from tightcut.reports.collective.programs import TREES_CHECKED, Export, SizeTiming
from tightcut.reports.collective.result import Result
from tightcut.runtimes.collective.chakra import to_traces, usual_chunks
from tightcut.runtimes.collective.chunks import least_chunks
from tightcut.runtimes.collective.forestcoll import to_tree_xml
from tightcut.runtimes.collective.inspection import inspect_program
from tightcut.runtimes.collective.targets import Target, activation
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import MAX_CHUNKS
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.export_fitting import (
    allgather_trees,
)
from tightcut.solvers.collective.graphs.native_hops import on_native_routes
from tightcut.solvers.collective.latency.simulation import Simulator

_DEFAULT_TRACE_SIZE, _DEFAULT_TRACE_CHUNKS = 64 << 20, 32

log = logging.getLogger("tightcut")


def tree_file(
    result: Result, original: Schedule, path: FilePath, clock: Clock, *, keep: bool
) -> Export:
    check_writable(path)
    problem = result.solution.problem
    chosen = on_native_routes(problem, allgather_trees(problem, original, clock, keep=keep))
    text, usage = to_tree_xml(problem, chosen), check_schedule(problem.with_any_trees, chosen)
    check_limits(problem, chosen, usage)
    if fault := inspect_program(text, problem.operations[0].collective).fault:
        raise CheckError(f"the exported program fails its check, so it is not written: {fault}")
    bound = bound_for(result, chosen is not original, clock)
    write_whole(path, text.encode())
    return Export(
        target=str(Target.FORESTCOLL),
        paths=[str(path)],
        algbw=usage.algbw(problem.topology),
        bound=bound,
        height=usage.height,
        solved_again=chosen is not original,
        figures={"chunks": least_chunks(problem, chosen)},
        checked=TREES_CHECKED,
    )


def traces(
    result: Result,
    schedule: Schedule,
    path: FilePath,
    size: Number | None,
    chunks: int | None,
    clock: Clock,
    latency: Number | None,
    profile: ProfileSource | None,
) -> Export:
    """ASTRA-sim's senders have no overhead, so the traces are made and timed without one."""
    problem, model = in_time(result.solution.problem, latency, 0, profile)
    assert result.height
    if size is None:
        log.info("assuming a message of %s (%s)", size_text(_DEFAULT_TRACE_SIZE), option("size"))
    size = _DEFAULT_TRACE_SIZE if size is None else parse_size(size)
    if chunks is None:
        # With one root, each hop adds the time of a whole chunk, which ASTRA-sim's switches double.
        is_rooted = any(operation.collective.is_rooted for operation in problem.operations)
        usual = _DEFAULT_TRACE_CHUNKS * (result.height if is_rooted else 1)
        chunks = usual_chunks(schedule, min(size, result.solution.chunks or usual))
    chunks = whole(chunks, option("chunks"), 1, min(size, MAX_CHUNKS))
    is_folder = Path(path).is_dir() or str(path).endswith(("/", os.sep))
    prefix = Path(path, result.collective) if is_folder else Path(path)
    paths = [f"{prefix}.{rank}.et" for rank in range(result.ranks)]
    for own in paths:
        check_writable(own)
    simulator = Simulator(problem, schedule, model)
    period, on_step = simulator.floor(size) / chunks, partial(clock.step, "writing traces")
    filling = simulator.run(size // chunks, 1).seconds  # Until the first chunk is through.
    written = to_traces(problem, schedule, model, size, chunks, period, filling, on_step)
    timing = SizeTiming.of(size, simulator.run(size, chunks).seconds)
    for own, trace in zip(paths, written, strict=True):
        write_whole(own, trace)
    collective = problem.whole_fabric.collective if problem.whole_fabric else None
    environment, notes = activation(Target.CHAKRA, [prefix.resolve()], collective)
    assert result.algbw
    return Export(
        target=str(Target.CHAKRA),
        paths=paths,
        algbw=result.algbw,
        bound=result.bound,
        height=result.height,
        solved_again=False,
        figures={"chunks": chunks},
        sizes=[f"a message of {size:,} bytes, whatever the workload says"],
        environment=environment,
        notes=notes,
        timings=[timing],
        remarks=["timed without a sender's overhead, of which ASTRA-sim has none"],
    )
