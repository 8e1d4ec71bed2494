"""`export`."""

import logging
import os
from collections import Counter
from fractions import Fraction
from functools import partial
from pathlib import Path

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.certificates.collective.verdict import check_limits
from tightcut.collective.checking import collective_result
from tightcut.collective.solving import bound_of
from tightcut.instances.collective.shared_memory import hosts_of
from tightcut.instances.collective.timing import parse_size, size_text
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, choose, located, option, quoted
from tightcut.instances.exact import Number, whole
from tightcut.instances.files import FilePath, check_writable, write_whole
from tightcut.reports.collective.programs import INTERPRETED, TREES_CHECKED, Export
from tightcut.reports.collective.result import Result
from tightcut.runtimes.collective.chakra import to_traces, usual_chunks
from tightcut.runtimes.collective.chunks import least_chunks
from tightcut.runtimes.collective.forestcoll import to_tree_xml
from tightcut.runtimes.collective.msccl.program import DIALECTS, PROTOCOLS
from tightcut.runtimes.collective.targets import (
    Settings,
    Target,
    Written,
    activation,
    check_supported,
    check_written,
)
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import MAX_CHUNKS
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective.export_fitting import allgather_trees, fitted_program, kept_program

_MAX_INSTANCES = 32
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
            raise InputError(f"{option(name)} does not apply to {target}")
    result, clock = collective_result(schedule), Clock(progress=progress)
    problem, original = result.solution.problem, result.solution.schedule
    assert original is not None
    collective = problem.operations[0].collective
    with located(f"cannot export to {target}"):
        check_supported(problem, original, target)
        if target is Target.CHAKRA:
            return _traces(result, original, path, size, chunks, clock)
        check_writable(path)
        if target is Target.FORESTCOLL:
            chosen = allgather_trees(problem, original, clock, keep=keep_schedule)
            figures = {"chunks": least_chunks(problem, chosen)}
            written = Written(to_tree_xml(problem, chosen), figures)
        else:
            copies = (
                1 if instances is None else whole(instances, option("instances"), 1, _MAX_INSTANCES)
            )
            settings = Settings(
                not collective.is_divided if in_place is None else bool(in_place),
                copies,
                _protocol(protocol),
                *_size_range(min_size, max_size),
                _hosts(problem.topology, ranks_per_host) if target is Target.MSCCLPP else (),
            )
            if keep_schedule:
                chosen, written = original, kept_program(problem, original, target, settings)
            else:
                chosen, written = fitted_program(problem, original, target, settings, clock)
    clock.step("checking the program")
    usage = check_schedule(problem.with_any_trees, chosen)
    check_limits(problem, chosen, usage)
    check_written(written.text, problem, target)
    bound = _bound(result, chosen is not original, clock)
    write_whole(path, written.text.encode())
    environment, notes = activation(target, Path(path).resolve(), collective)
    return Export(
        target=str(target),
        paths=[str(path)],
        algbw=usage.algbw(problem.topology),
        bound=bound,
        height=usage.height,
        solved_again=chosen is not original,
        figures=written.figures,
        sizes=written.sizes,
        environment=environment,
        notes=notes,
        checked=TREES_CHECKED if target is Target.FORESTCOLL else INTERPRETED,
    )


def _protocol(given: str | None) -> str:
    for name in PROTOCOLS:
        if name.lower() == str("simple" if given is None else given).strip().lower():
            return name
    raise InputError(f"unknown protocol {quoted(given)}; choose from {', '.join(PROTOCOLS)}")


def _size_range(min_size: Number | None, max_size: Number | None) -> tuple[int, int | None]:
    least = 0 if min_size in (None, 0, "0") else parse_size(str(min_size), option("min_size"))
    most = None if max_size is None else parse_size(max_size, option("max_size"))
    if most and least > most:
        raise InputError(f"{option('min_size')} is above {option('max_size')}")
    return least, most


def _hosts(topology: Topology, ranks_per_host: int | None) -> list[int]:
    ranks = len(topology.ranks)
    if ranks_per_host is not None:
        ranks_per_host = whole(ranks_per_host, option("ranks_per_host"), 1, ranks)
        return [rank // ranks_per_host for rank in range(ranks)]
    hosts = hosts_of(topology)
    counts = " or ".join(map(str, sorted(set(Counter(hosts).values()))))
    log.info("assuming %s ranks to a host, from the links (%s)", counts, option("ranks_per_host"))
    return hosts


def _bound(result: Result, is_changed: bool, clock: Clock) -> Fraction | None:
    """The bound for K trees per root does not cover a schedule in other chunks."""
    problem = result.solution.problem
    if result.bound and not (is_changed and problem.trees_per_root):
        return result.bound
    return bound_of(problem.with_any_trees, clock).bound


def _traces(
    result: Result,
    schedule: Schedule,
    path: FilePath,
    size: Number | None,
    chunks: int | None,
    clock: Clock,
) -> Export:
    problem = result.solution.problem
    if size is None:
        log.info("assuming a message of %s (%s)", size_text(_DEFAULT_TRACE_SIZE), option("size"))
    size = _DEFAULT_TRACE_SIZE if size is None else parse_size(size)
    if chunks is None:
        chunks = usual_chunks(schedule, min(size, result.solution.chunks or _DEFAULT_TRACE_CHUNKS))
    chunks = whole(chunks, option("chunks"), 1, min(size, MAX_CHUNKS))
    is_folder = Path(path).is_dir() or str(path).endswith(("/", os.sep))
    prefix = Path(path, result.collective) if is_folder else Path(path)
    paths = [f"{prefix}.{rank}.et" for rank in range(result.ranks)]
    for own in paths:
        check_writable(own)
    traces = to_traces(problem, schedule, size, chunks, partial(clock.step, "writing traces"))
    for own, trace in zip(paths, traces, strict=True):
        write_whole(own, trace)
    collective = problem.whole_fabric.collective if problem.whole_fabric else None
    environment, notes = activation(Target.CHAKRA, prefix.resolve(), collective)
    assert result.algbw
    assert result.height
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
    )
