"""`export`."""

import logging
import os
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.certificates.collective.verdict import check_limits
from tightcut.collective.checking import collective_result
from tightcut.collective.program_timing import native_algbw, relay_notes, sizes_to_show, timed
from tightcut.collective.solving import bound_of, in_time
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.collective.profile import ProfileSource
from tightcut.instances.collective.shared_memory import hosts_of
from tightcut.instances.collective.timing import TimeModel, parse_size, size_text
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import CheckError, InputError, choose, located, option, quoted
from tightcut.instances.exact import Number, whole
from tightcut.instances.files import FilePath, check_writable, write_whole
from tightcut.reports.collective.programs import INTERPRETED, TREES_CHECKED, Export, SizeTiming
from tightcut.reports.collective.result import Result
from tightcut.runtimes.collective.chakra import chunks_in_flight, to_traces, usual_chunks
from tightcut.runtimes.collective.chunks import LimitError, least_chunks
from tightcut.runtimes.collective.conditions import SIMPLE_ACROSS_HOSTS
from tightcut.runtimes.collective.drafts import MAX_RESIDENT_BLOCKS, MSCCL_MAX_BYTES, Settings
from tightcut.runtimes.collective.forestcoll import to_tree_xml
from tightcut.runtimes.collective.inspection import inspect_program
from tightcut.runtimes.collective.msccl.loaders import IN_PLACE_ALLTOALL
from tightcut.runtimes.collective.msccl.program import DIALECTS, PROTOCOLS
from tightcut.runtimes.collective.network import MAX_MESSAGES, Fabric, together, uncollected
from tightcut.runtimes.collective.targets import Target, activation, check_supported
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import MAX_CHUNKS
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective.export_fitting import (
    Fitted,
    allgather_trees,
    fitted_program,
    solved_afresh,
)
from tightcut.solvers.collective.exporting.communicators import communicators

_MAX_INSTANCES = 32
_DEFAULT_TRACE_SIZE, _DEFAULT_TRACE_CHUNKS = 64 << 20, 32
_USUAL_SIZES = 256 << 20, 1 << 30  # What a program is tuned for, if nothing says otherwise.

_GPU_TARGETS = (*DIALECTS, Target.MSCCLPP)
_TARGETS_BY_OPTION = {
    "in_place": _GPU_TARGETS,
    "instances": _GPU_TARGETS,
    "min_size": _GPU_TARGETS,
    "max_size": _GPU_TARGETS,
    "max_blocks": _GPU_TARGETS,
    "latency": _GPU_TARGETS,
    "overhead": _GPU_TARGETS,
    "profile": _GPU_TARGETS,
    "ranks_per_host": _GPU_TARGETS,
    "protocol": (*DIALECTS,),
    "size": (*_GPU_TARGETS, Target.CHAKRA),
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
    max_blocks: int | None = None,
    latency: Number | None = None,
    overhead: Number | None = None,
    profile: ProfileSource | None = None,
    progress: Progress | None = None,
) -> Export:
    """Write a schedule for a runtime, after reading it back and checking it.

    For a GPU runtime, the program is chosen by its simulated time at the sizes that it serves.

    Args:
        schedule: A result, or a solution file, which is verified first.
        to: "msccl", "msccl-azure", "rccl", "mscclpp", "chakra" or "forestcoll".
        path: The file. For Chakra the prefix of one file for each rank, or their folder. For
            groups a folder, which gets a folder for each, or a name that gets their numbers.
        in_place: Which calls it serves. By default those that PyTorch makes: in place for
            allreduce, broadcast and reduce.
        keep_schedule: Write these very trees, whatever their chunks.
        instances: The fewest copies of each connection, which share its data.
        protocol: For MSCCL XML, "Simple", "LL" or "LL128". By default the faster of the first two.
        min_size: With `max_size`, the messages that the runtime is to use it for.
        ranks_per_host: By default hosts are inferred from the links.
        size: The message that it is tuned for. For Chakra, it is pipelined in `chunks`.
        max_blocks: The most thread blocks that it may take on a GPU.
        latency: With `overhead` and `profile`, the time model, as for `solve`.
    """
    given, target = locals(), choose(Target, to, "target")
    for name, targets in _TARGETS_BY_OPTION.items():
        if given[name] is not None and target not in targets:
            raise InputError(f"{option(name)} does not apply to {target}")
    result, clock = collective_result(schedule), Clock(progress=progress)
    problem, original = result.solution.problem, result.solution.schedule
    assert original is not None
    with located(f"cannot export to {target}"):
        check_supported(problem, original, target)
        if target is Target.CHAKRA:
            return _traces(result, original, path, size, chunks, clock)
        if target is Target.FORESTCOLL:
            return _tree_file(result, original, path, clock, keep=keep_schedule)
        least, most = _size_range(min_size, max_size)
        sizes = _sizes_served(target, size, least, most)
        settings = runtime_settings(
            target, problem.topology, in_place, max_blocks, instances, protocol, ranks_per_host
        )
        settings = replace(settings, sizes=sizes, min_size=least, max_size=most)
        problem, model = in_time(problem, latency, overhead, profile)
        job = _Programs(
            result, problem, model, clock, keep=keep_schedule, chooses_place=in_place is None
        )
        with uncollected():
            if problem.whole_fabric:
                done = job.one(original, settings, Path(path), is_for_one_size=size is not None)
            else:
                done = job.for_groups(original, settings, path)
        return replace(done, timings=[timing.after(model.launch) for timing in done.timings])


class _Programs:
    """Finds, checks, times and writes the programs of one result."""

    def __init__(
        self,
        result: Result,
        problem: Problem,
        model: TimeModel,
        clock: Clock,
        *,
        keep: bool,
        chooses_place: bool,
    ) -> None:
        self.result, self.problem, self.model = result, problem, model
        self.clock, self.keep, self.chooses_place = clock, keep, chooses_place

    def one(
        self, schedule: Schedule, settings: Settings, path: Path, *, is_for_one_size: bool
    ) -> Export:
        check_writable(path)
        fabric = Fabric(self.problem.topology, self.model)
        fitted, text, exported = self.fit(self.problem, schedule, settings, fabric, path)
        passes, timings = fitted.passes, []
        if passes.messages > MAX_MESSAGES:  # The search has already run all that may be run.
            timings = [SizeTiming.of(*item) for item in fitted.seconds.items()]
        else:
            others = () if is_for_one_size else sizes_to_show(settings.min_size, settings.sizes[-1])
            timings = timed(passes, sorted({*settings.sizes, *others}), self.clock.report)
        bound = _bound(self.result, fitted.is_solved_again, self.clock)
        write_whole(path, text.encode())
        return replace(exported, bound=bound, timings=timings)

    def for_groups(self, schedule: Schedule, settings: Settings, path: FilePath) -> Export:
        """Each is fitted to its share of the links, and all are then timed together."""
        groups, texts, running = [], {}, []
        operations, whole_fabric = self.problem.operations, self.problem.topology
        for number, own in enumerate(communicators(self.problem, schedule)):
            operation, part = operations[number], operations[number].size
            file = _file_of_group(path, number, operation.collective, settings.target)
            narrow = replace(
                settings,
                sizes=[max(1, round(size * part)) for size in settings.sizes],
                hosts=[settings.hosts[rank] for rank in own.ranks],
                min_size=round(settings.min_size * part),
                max_size=settings.max_size and max(1, round(settings.max_size * part)),
            )
            with located(f"groups[{number}]"):
                if own.schedule is None and self.keep:
                    raise LimitError("ranks: its routes pass through ranks outside the group")
                start = own.schedule or solved_afresh(own.problem, self.clock)
                fabric = Fabric(own.topology, self.model).narrowed(own.problem.topology)
                fitted, texts[file], exported = self.fit(own.problem, start, narrow, fabric, file)
            among_all = Fabric(whole_fabric, self.model, operation.members)
            running.append((fitted.draft.passes(among_all), float(part)))
            ranks = ", ".join(map(str, own.ranks))
            groups.append(replace(exported, sizes=[f"ranks {ranks}", *exported.sizes]))
        timings = timed(together(running), settings.sizes, self.clock.report)
        for file, text in texts.items():
            with located(file):
                try:
                    file.parent.mkdir(parents=True, exist_ok=True)
                except OSError as error:
                    raise InputError(f"cannot make its folder: {error.strerror}") from None
            write_whole(file, text.encode())
        rates = (own.algbw / op.size for own, op in zip(groups, operations, strict=True))
        names = dict.fromkeys(name for own in groups for name in own.figures)
        return Export(
            target=str(settings.target),
            paths=[str(file) for file in texts],
            algbw=min(rates),
            bound=self.result.bound,
            height=max(own.height for own in groups),
            solved_again=any(own.solved_again for own in groups),
            figures={name: max(own.figures.get(name, 0) for own in groups) for name in names},
            notes=[
                "a runtime picks a file by collective, ranks and size, not by communicator: give "
                "each process only the files of its own groups"
            ],
            checked=INTERPRETED,
            timings=timings,
            groups=groups,
        )

    def fit(
        self, problem: Problem, schedule: Schedule, settings: Settings, fabric: Fabric, path: Path
    ) -> tuple[Fitted, str, Export]:
        """The program of one communicator, its checked text, and what is to be said of it."""
        collective, target = problem.operations[0].collective, settings.target
        settings, reasons = made_safe(settings, collective, chooses_place=self.chooses_place)
        fitted = fitted_program(problem, schedule, settings, fabric, self.clock, keep=self.keep)
        self.clock.step("checking the program")
        text, inspection = fitted.draft.checked(problem, target)
        environment, notes = activation(target, [path.resolve()], collective)
        exported = Export(
            target=str(target),
            paths=[str(path)],
            algbw=native_algbw(inspection, fabric, problem.topology),
            bound=None,
            height=fitted.height,
            solved_again=fitted.is_solved_again,
            figures=fitted.draft.figures,
            sizes=fitted.draft.sizes,
            environment=environment,
            notes=notes,
            checked=INTERPRETED,
            protocol=fitted.draft.protocol,
            remarks=[*reasons, *fitted.notes, *relay_notes(fabric, inspection)],
            conditions=inspection.conditions,
        )
        return fitted, text, exported


def runtime_settings(
    target: Target,
    topology: Topology,
    in_place: bool | None,
    max_blocks: int | None,
    instances: int | None,
    protocol: str | None,
    ranks_per_host: int | None,
) -> Settings:
    """The user's options, checked. They have no sizes yet."""
    if instances is not None:
        instances = whole(instances, option("instances"), 1, _MAX_INSTANCES)
    if max_blocks is not None:
        max_blocks = whole(max_blocks, option("max_blocks"), 1, 10 * MAX_RESIDENT_BLOCKS)
    return Settings(
        target,
        in_place=bool(in_place),
        sizes=(),
        hosts=_hosts(topology, ranks_per_host),
        instances=instances or 1,
        protocols=() if protocol is None else (_protocol(protocol),),
        max_blocks=max_blocks,
    )


def made_safe(
    settings: Settings, collective: Collective, *, chooses_place: bool
) -> tuple[Settings, list[str]]:
    """Refuse or avoid what would hang or be wrong in the runtime, and say what was avoided."""
    if chooses_place:
        settings = replace(settings, in_place=not collective.is_divided)
    if settings.target is Target.MSCCL and collective is Collective.ALLTOALL and settings.in_place:
        raise LimitError(f"placement: {IN_PLACE_ALLTOALL}")
    if not collective.is_rooted or len(set(settings.hosts)) == 1:
        return replace(settings, protocols=settings.protocols or ("Simple", "LL")), []
    if "Simple" in settings.protocols:
        raise LimitError(
            f"protocol: {SIMPLE_ACROSS_HOSTS}; choose LL or LL128, or give "
            f"{option('ranks_per_host')} if all ranks are in one host"
        )
    if settings.protocols:
        return settings, []
    reason = (
        "LL, at half the bandwidth, since Simple should hang across hosts; "
        f"LL128 loses less, where the hardware allows it ({option('protocol')})"
    )
    return replace(settings, protocols=("LL",)), [reason]


def _file_of_group(path: FilePath, number: int, collective: Collective, target: Target) -> Path:
    given = Path(path)
    if given.suffix and not given.is_dir():
        return given.with_suffix(f".{number}{given.suffix}")
    return given / f"group{number}" / f"{collective}.{'xml' if target in DIALECTS else 'json'}"


def _tree_file(
    result: Result, original: Schedule, path: FilePath, clock: Clock, *, keep: bool
) -> Export:
    check_writable(path)
    problem = result.solution.problem
    chosen = allgather_trees(problem, original, clock, keep=keep)
    text, usage = to_tree_xml(problem, chosen), check_schedule(problem.with_any_trees, chosen)
    check_limits(problem, chosen, usage)
    if fault := inspect_program(text, problem.operations[0].collective).fault:
        raise CheckError(f"the exported program fails its check, so it is not written: {fault}")
    bound = _bound(result, chosen is not original, clock)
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


def _protocol(given: str) -> str:
    for name in PROTOCOLS:
        if name.lower() == str(given).strip().lower():
            return name
    raise InputError(f"unknown protocol {quoted(given)}; choose from {', '.join(PROTOCOLS)}")


def _sizes_served(target: Target, size: Number | None, least: int, most: int | None) -> list[int]:
    """The sizes to tune for: the one given, or the powers of two at the ends of the range."""
    if size is not None:
        if not least <= (size := parse_size(size)) <= (most or size):
            raise InputError(
                f"{option('size')} lies outside {option('min_size')} to {option('max_size')}"
            )
        return [size]
    if target is Target.MSCCL and most is None and least > MSCCL_MAX_BYTES:
        raise InputError(
            f"{option('min_size')} is above {size_text(MSCCL_MAX_BYTES)}, the default "
            f"{option('max_size')}; give that too"
        )
    low, high = _USUAL_SIZES
    if most:
        high = 1 << most.bit_length() - 1
        low = max(1, min(low, high // 4))
    if least:
        low = 1 << (least - 1).bit_length()
        high = max(low, high)
    return [most] if most and low > most else sorted({low, high})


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
    assert result.algbw
    window = chunks_in_flight(problem, schedule, size / chunks / float(result.algbw) / 1e9)
    on_step = partial(clock.step, "writing traces")
    traces = to_traces(problem, schedule, size, chunks, window, on_step)
    for own, trace in zip(paths, traces, strict=True):
        write_whole(own, trace)
    collective = problem.whole_fabric.collective if problem.whole_fabric else None
    environment, notes = activation(Target.CHAKRA, [prefix.resolve()], collective)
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
