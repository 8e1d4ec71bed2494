"""`export`."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.certificates.collective.verdict import check_limits
from tightcut.collective.checking import collective_result
from tightcut.instances.collective.hosts import hosts_of
from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.instances.collective.timing import parse_size, size_text
from tightcut.instances.errors import InputError, choose, located, quoted
from tightcut.instances.exact import Number, whole
from tightcut.instances.files import FilePath, check_writable, write_whole
from tightcut.reports.collective.programs import Export
from tightcut.reports.collective.result import Result
from tightcut.runtimes.collective.chakra import to_traces
from tightcut.runtimes.collective.chunks import LimitError, Shape, least_chunks
from tightcut.runtimes.collective.msccl import DIALECTS, PROTOCOLS
from tightcut.runtimes.collective.targets import (
    Settings,
    Target,
    Written,
    activation,
    check_written,
    write_program,
)
from tightcut.runtimes.collective.tree_xml import to_tree_xml
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import MAX_CHUNKS
from tightcut.solvers.monitor import Monitor, Progress

# So many chunks still divide every power-of-two message of 2 KiB or more in 4-byte elements.
_USUAL_CHUNKS = 512
_DEFAULT_TRACE_SIZE, _DEFAULT_TRACE_CHUNKS = 64 << 20, 8

_GPU_TARGETS = (*DIALECTS, Target.MSCCLPP)
_TARGETS_BY_OPTION = {
    "in_place": _GPU_TARGETS,
    "instances": _GPU_TARGETS,
    "min_size": _GPU_TARGETS,
    "max_size": _GPU_TARGETS,
    "protocol": (*DIALECTS,),
    "ranks_per_host": (Target.MSCCLPP,),
    "size": (Target.CHAKRA,),
    "chunks": (Target.CHAKRA,),
}

log = logging.getLogger("tightcut")


def export(
    schedule: Result | FilePath,
    to: str,
    path: FilePath,
    *,
    in_place: bool | None = None,
    keep_schedule: bool = False,
    instances: int | None = None,
    protocol: str | None = None,
    min_size: Number | None = None,
    max_size: Number | None = None,
    ranks_per_host: int | None = None,
    size: Number | None = None,
    chunks: int | None = None,
    progress: Progress | None = None,
) -> Export:
    """Write a schedule for a runtime, after reading it back and checking it.

    Args:
        schedule: A result, or a solution file, which is verified first.
        to: "msccl", "msccl-azure", "rccl", "mscclpp", "chakra" or "forestcoll".
        path: The file; for Chakra the prefix of one file for each rank, or their folder.
        in_place: Which calls it serves. By default those that PyTorch makes: in place for
            allreduce, broadcast and reduce.
        keep_schedule: Do not solve again for chunks that divide power-of-two sizes.
        instances: Copies of each connection, which share its data.
        protocol: For MSCCL XML, "Simple" (the default), "LL" or "LL128".
        min_size: With `max_size`, the messages that the runtime is to use it for.
        ranks_per_host: For MSCCL++; by default hosts are inferred from the links.
        size: For Chakra, the message. It is pipelined in `chunks`.
    """
    given, target = locals(), choose(Target, to, "target")
    for name, targets in _TARGETS_BY_OPTION.items():
        if given[name] is not None and target not in targets:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {target}")
    result, monitor = collective_result(schedule), Monitor(progress=progress)
    problem, original = result._solution.problem, result._solution.schedule
    assert original is not None
    with located(f"cannot export to {target}"):
        _check_supported(problem, original, target)
        if target is Target.CHAKRA:
            return _traces(result, original, path, size, chunks or result._solution.chunks)
        check_writable(path)
        if target is Target.FORESTCOLL:
            chosen = _as_allgather_trees(problem, original, keep_schedule, monitor)
            written = Written(
                to_tree_xml(problem, chosen), {"chunks": least_chunks(problem, chosen)}
            )
        else:
            settings = _settings(problem, target, given)
            chosen, written = _fitted(problem, original, target, settings, keep_schedule, monitor)
    monitor.step("checking the program")
    usage = check_schedule(replace(problem, trees_per_root=None), chosen)
    check_limits(problem, chosen, usage)
    check_written(written.text, problem, target)
    write_whole(path, written.text.encode())
    algbw, checked = usage.algbw(problem.topology), "every rank gets every chunk once"
    if target is not Target.FORESTCOLL:
        checked = "right result, no deadlock, no race (interpreted, not run on GPUs)"
    return Export(
        str(target),
        [str(path)],
        algbw,
        _bound(result, chosen is not original, monitor),
        usage.height,
        chosen is not original,
        written.figures,
        written.sizes,
        *activation(target, Path(path).resolve(), problem.operations[0].collective),
        checked,
    )


def _check_supported(problem: Problem, schedule: Schedule, target: Target) -> None:
    nodes, operation = problem.topology.nodes, problem.whole_fabric
    for index in {index for tree in schedule.trees for index in tree.routes}:
        if not (start := nodes[schedule.routes[index][0]]).is_compute:
            raise LimitError(
                f"in-switch operations: the schedule copies or adds in {quoted(start.name)}, "
                "which this target cannot; solve with switches that only forward"
            )
    if target is Target.CHAKRA:
        return
    if operation is None:
        raise LimitError("collectives: a file holds one collective on all ranks, not --groups")
    is_unequal = not operation.collective.is_rooted and len(set(operation.shards_or_equal)) > 1
    if is_unequal or operation.demands:
        raise LimitError("equal parts: its collectives have no unequal shards or demands")
    if target is Target.FORESTCOLL and (operation.collective.is_rooted or schedule.transfers):
        raise LimitError(f"collectives: its trees cannot describe {operation.collective}")


def _settings(problem: Problem, target: Target, given: Mapping[str, Any]) -> Settings:
    collective, ranks = problem.operations[0].collective, len(problem.topology.ranks)
    spellings = {name.lower(): name for name in PROTOCOLS}
    if (protocol := spellings.get(str(given["protocol"] or "simple").lower())) is None:
        raise InputError(
            f"unknown protocol {quoted(given['protocol'])}; choose from {', '.join(PROTOCOLS)}"
        )
    least = 0 if given["min_size"] is None else parse_size(given["min_size"], "--min-size")
    most = None if given["max_size"] is None else parse_size(given["max_size"], "--max-size")
    if most and least > most:
        raise InputError("--min-size is above --max-size")
    hosts: list[int] = []
    if given["ranks_per_host"] is not None:
        hosts = [
            rank // whole(given["ranks_per_host"], "--ranks-per-host", 1, ranks)
            for rank in range(ranks)
        ]
    elif target is Target.MSCCLPP:
        hosts = hosts_of(problem.topology)
        counts = " or ".join(map(str, sorted(set(Counter(hosts).values()))))
        log.info("assuming %s ranks to a host, from the links (--ranks-per-host)", counts)
    is_usually_in_place = not Shape(collective, ranks, 1, False).is_divided
    return Settings(
        is_usually_in_place if given["in_place"] is None else bool(given["in_place"]),
        1 if given["instances"] is None else whole(given["instances"], "--instances", 1, 32),
        protocol,
        least,
        most,
        hosts,
    )


def _usual_chunk_counts(problem: Problem) -> list[int]:
    """Powers of two; for each rank, where the message has a part for each."""
    ranks = len(problem.topology.ranks)
    first = ranks ** Shape(problem.operations[0].collective, ranks, 1, False).is_divided
    return [first << k for k in range(20) if first << k <= max(_USUAL_CHUNKS, 4 * ranks)]


def _fitted(
    problem: Problem,
    original: Schedule,
    target: Target,
    settings: Settings,
    keep: bool,
    monitor: Monitor,
) -> tuple[Schedule, Written]:
    """The fastest schedule in usual chunks that fits the target, and its program."""
    if keep:
        return original, write_program(problem, original, target, settings)
    refusal = None
    for schedule in _candidates(problem, original, monitor):
        try:
            return schedule, write_program(problem, schedule, target, settings)
        except LimitError as error:
            refusal = refusal or error
    raise LimitError(
        f"{refusal}; a schedule with fewer peers may fit (--max-peers)"
        if "blocks" in str(refusal)
        else str(refusal)
    )


def _candidates(problem: Problem, original: Schedule, monitor: Monitor) -> Iterator[Schedule]:
    """From the fastest down, and among equals from the fewest chunks up."""
    from tightcut.solvers.collective.chunking import in_whole_chunks, made_shallow

    def algbw_of(schedule: Schedule) -> Fraction:
        return check_schedule(replace(problem, trees_per_root=None), schedule).algbw(
            problem.topology
        )

    counts, goal = _usual_chunk_counts(problem), algbw_of(original)
    if least_chunks(problem, original) in counts:
        yield original
    start = made_shallow(problem, original, monitor) if original.transfers else original
    found: list[tuple[Fraction, Schedule]] = []
    for count in counts:
        monitor.step(f"solving again in {count} chunks")
        schedule = in_whole_chunks(problem, start, count, monitor)
        found.append((algbw_of(schedule), schedule))
        if found[-1][0] >= goal:
            break
    for algbw, schedule in sorted(found, key=lambda pair: -pair[0]):
        if algbw < max(found, key=lambda pair: pair[0])[0] / 2:
            return  # A refusal serves better than a crawl.
        if schedule.trees and (lower := made_shallow(problem, schedule, monitor)) is not schedule:
            yield lower
        yield schedule


def _as_allgather_trees(
    problem: Problem, schedule: Schedule, keep: bool, monitor: Monitor
) -> Schedule:
    """In that format an allreduce has equal shards, and the same trees both ways."""
    if problem.operations[0].collective is not Collective.ALLREDUCE:
        return schedule
    by_phase = [
        Counter((t.root, t.share, tuple(t.routes)) for t in schedule.trees if t.phase is p)
        for p in Phase
    ]
    shards: dict[int, Fraction] = defaultdict(Fraction)
    for root, share, _ in by_phase[0]:
        shards[root] += share * len(problem.topology.ranks)
    if by_phase[0] == by_phase[1] and set(shards.values()) == {1}:
        return schedule
    if keep or problem.has_limits or not problem.topology.is_duplex:
        raise LimitError("trees: its allreduce has equal shards and the same trees both ways")
    from tightcut.solvers.collective.chunking import in_turn

    return in_turn(problem, monitor)


def _bound(result: Result, is_changed: bool, monitor: Monitor) -> Fraction | None:
    """The bound for K trees per root does not cover a schedule in other chunks."""
    problem = result._solution.problem
    if result.bound and not (is_changed and problem.trees_per_root):
        return result.bound
    from tightcut.collective.solving import bound_of

    return bound_of(replace(problem, trees_per_root=None), monitor).bound


def _traces(
    result: Result, schedule: Schedule, path: FilePath, size: Number | None, chunks: int | None
) -> Export:
    problem = result._solution.problem
    if size is None:
        log.info("assuming a message of %s (--size)", size_text(_DEFAULT_TRACE_SIZE))
    size = _DEFAULT_TRACE_SIZE if size is None else parse_size(size)
    chunks = whole(_DEFAULT_TRACE_CHUNKS if chunks is None else chunks, "--chunks", 1, MAX_CHUNKS)
    is_folder = Path(path).is_dir() or str(path).endswith(("/", os.sep))
    prefix = Path(path, result.collective) if is_folder else Path(path)
    paths = [f"{prefix}.{rank}.et" for rank in range(result.ranks)]
    for own in paths:
        check_writable(own)
    for own, trace in zip(paths, to_traces(problem, schedule, size, chunks), strict=True):
        write_whole(own, trace)
    operation, sizes = (
        problem.whole_fabric,
        [f"a message of {size:,} bytes, whatever the workload says"],
    )
    assert result.algbw
    assert result.height
    figures = result.algbw, result.bound, result.height, False, {"chunks": chunks}, sizes
    how = activation(Target.CHAKRA, prefix.resolve(), operation.collective if operation else None)
    return Export(str(Target.CHAKRA), paths, *figures, *how)
