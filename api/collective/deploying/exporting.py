"""`export`."""

from dataclasses import replace
from pathlib import Path

from tightcut.collective.checking import collective_result
from tightcut.collective.deploying.options import (
    hosts_for,
    runtime_settings,
    size_range,
    sizes_served,
    within_the_limit,
)
from tightcut.collective.deploying.other_formats import traces, tree_file
from tightcut.collective.deploying.programs import Programs
from tightcut.collective.solving import bound_of, in_time
from tightcut.instances.collective.profile import ProfileSource
from tightcut.instances.errors import InputError, choose, located, option
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath
from tightcut.reports.collective.programs import Export
from tightcut.reports.collective.result import Result
from tightcut.reports.collective.summary import route_warning
from tightcut.reports.text import rate
from tightcut.runtimes.collective.msccl.program import DIALECTS
from tightcut.runtimes.collective.targets import Target, check_supported
from tightcut.runtimes.long_work import uncollected
from tightcut.schedules.collective.solution import Solution
from tightcut.solvers.clock import Clock, Progress

_GPU_TARGETS = (*DIALECTS, Target.MSCCLPP)
_TARGETS_BY_OPTION = {
    "in_place": _GPU_TARGETS,
    "instances": _GPU_TARGETS,
    "min_size": _GPU_TARGETS,
    "max_size": _GPU_TARGETS,
    "max_blocks": _GPU_TARGETS,
    "latency": (*_GPU_TARGETS, Target.CHAKRA),
    "overhead": _GPU_TARGETS,
    "profile": (*_GPU_TARGETS, Target.CHAKRA),
    "ranks_per_host": _GPU_TARGETS,
    "protocol": (*DIALECTS,),
    "size": (*_GPU_TARGETS, Target.CHAKRA),
    "chunks": (Target.CHAKRA,),
}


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
    time_limit: float | None = None,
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
        time_limit: Seconds, within which the best program so far is checked and written.
    """
    given, target = locals(), choose(Target, to, "target")
    for name, targets in _TARGETS_BY_OPTION.items():
        if given[name] is not None and target not in targets:
            raise InputError(f"{option(name)} does not apply to {target}")
    clock, result = Clock.start(time_limit, progress), collective_result(schedule)
    problem, original = result.solution.problem, result.solution.schedule
    assert original is not None
    with located(f"cannot export to {target}"), within_the_limit():
        check_supported(problem, original, target)
        if target is Target.CHAKRA:
            return traces(result, original, path, size, chunks, clock, latency, profile)
        if target is Target.FORESTCOLL:
            return tree_file(result, original, path, clock, keep=keep_schedule)
        least, most = size_range(min_size, max_size)
        sizes = sizes_served(target, size, least, most)
        hosts = hosts_for(problem.topology, ranks_per_host)
        settings = runtime_settings(target, hosts, in_place, max_blocks, instances, protocol)
        settings = replace(settings, sizes=sizes, min_size=least, max_size=most)
        problem, model = in_time(problem, latency, overhead, profile)
        job = Programs(
            result, problem, model, clock, keep=keep_schedule, chooses_place=in_place is None
        )
        with uncollected():
            if problem.whole_fabric:
                done = job.one(original, settings, Path(path), is_for_one_size=size is not None)
            else:
                done = job.for_groups(original, settings, path)
        timings = [timing.after(model.launch) for timing in done.timings]
        remarks = [*done.remarks, *_route_remarks(result.solution, clock)]
        return replace(done, timings=timings, remarks=remarks)


def _route_remarks(solution: Solution, clock: Clock) -> list[str]:
    """A program names no routes, so it is the bound on native ones that it can hope to reach."""
    if not (warning := route_warning(solution)):
        return []
    bound = bound_of(replace(solution.problem.with_any_trees, native_routes=True), clock).bound
    return [warning, f"on native routes the proved bound is {rate(bound)}"] if bound else [warning]
