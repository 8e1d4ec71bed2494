"""`tune`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tightcut.collective.deploying.folder import SCRIPT, TORCH, Field, Folder
from tightcut.collective.deploying.options import (
    hosts_for,
    made_safe,
    runtime_settings,
    within_the_limit,
)
from tightcut.collective.deploying.tasks import (
    Task,
    is_plan_file,
    plan_tasks,
    told_apart,
    whole_fabric_tasks,
)
from tightcut.collective.plans.checking import plan_or_result
from tightcut.collective.solving import in_time
from tightcut.collective.timing import size_ladder
from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.profile import ProfileSource
from tightcut.instances.collective.timing import TimeModel, parse_size
from tightcut.instances.errors import InputError, located, option, quoted
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath
from tightcut.reports.collective.deployment import Deployment, SizeRange
from tightcut.reports.collective.design.plan import Plan
from tightcut.runtimes.collective.drafts import Settings
from tightcut.runtimes.collective.msccl.program import DIALECTS
from tightcut.runtimes.collective.targets import Target, check_supported
from tightcut.runtimes.long_work import uncollected
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock, OutOfTimeError, Progress
from tightcut.solvers.collective.tuning.entrants import Entrants, Tuning
from tightcut.solvers.collective.tuning.ranges import spans

_TARGETS = (*DIALECTS, Target.MSCCLPP, TORCH)
_LEAST_SIZE, _MOST_SIZE, _FACTOR = "1KB", "1GB", 2
# Parts of a time limit: for all but checking the programs, and of a task's time for its schedules.
_SEARCH_SHARE, _SCHEDULES_SHARE = 0.85, 0.6


def tune(
    topology: TopologySource | Plan,
    to: str,
    folder: FilePath,
    *,
    collective: str | Sequence[str] | None = None,
    root: int | None = None,
    min_size: Number | None = None,
    max_size: Number | None = None,
    factor: int | None = None,
    in_place: bool | None = None,
    max_blocks: int | None = None,
    instances: int | None = None,
    protocol: str | None = None,
    ranks_per_host: int | None = None,
    latency: Number | None = None,
    overhead: Number | None = None,
    profile: ProfileSource | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Deployment:
    """Write a program for each range of sizes in which one beats the best baseline, simulated.

    Args:
        topology: A fabric; or a plan or its file, to tune each phase's groups for its calls.
        to: "msccl", "msccl-azure", "rccl" or "mscclpp"; or "torch", for its schedules alone.
        folder: It gets `programs/`, `torch/`, `env.sh` and `gains.txt`, in place of earlier ones.
        collective: One or several. By default allgather, reduce-scatter and allreduce.
        min_size: With `max_size` and `factor`, the sizes that are compared, as for `sweep`: by
            default 1 KiB to 1 GiB by twos, and for a plan the size of each phase's calls.
        time_limit: Seconds in all. The sizes that they do not reach are left to the library.

    The other arguments are as for `export`.
    """
    if (name := str(to).strip().lower()) not in _TARGETS:
        raise InputError(f"unknown target {quoted(to)}; choose from {', '.join(_TARGETS)}")
    clock, output = Clock.start(time_limit, progress), Folder(Path(folder))
    options = {
        "in_place": in_place,
        "max_blocks": max_blocks,
        "instances": instances,
        "protocol": protocol,
    }
    _refuse_unused(name, options | {"ranks_per_host": ranks_per_host})
    is_plan = isinstance(topology, Plan) or is_plan_file(topology)
    plan = plan_or_result(topology) if is_plan else None  # type: ignore[arg-type]
    assert plan is None or isinstance(plan, Plan)
    if plan and (collective is not None or root is not None):
        given = option("root" if collective is None else "collective")
        raise InputError(f"{given} does not apply to a plan, which has its own collectives")
    fabric = plan.topology if plan else load_topology(topology)  # type: ignore[arg-type]
    whole, model = in_time(Problem(fabric, ()), latency, overhead, profile)
    fabric = whole.topology
    hosts = [0] * len(fabric.ranks) if name == TORCH else hosts_for(fabric, ranks_per_host)
    with within_the_limit(), uncollected():
        if plan:
            tasks = plan_tasks(plan, fabric, hosts, clock, output.notes)
        else:
            tasks = whole_fabric_tasks(fabric, hosts, collective, root)
        if not plan or (min_size, max_size, factor) != (None, None, None):
            tasks = _at_sizes(tasks, min_size, max_size, factor)
        if plan:
            tasks = told_apart(tasks, counts_ranks=name != Target.MSCCLPP)
        settings = [_settings(name, task, options, output.notes) for task in tasks]
        ranges, torch_ranges = _tune_all(tasks, settings, model, output, clock)
    deployment = Deployment(
        target=name,
        folder=str(folder),
        script=str(output.path / SCRIPT),
        torch_folder=str(output.path / TORCH),
        ranges=ranges,
        torch_ranges=torch_ranges,
        notes=tuple(dict.fromkeys(output.notes)),
        assumptions=(*fabric.assumptions, *model.assumptions),
        cut_short=tuple(dict.fromkeys(output.cut_short)),
    )
    if name != TORCH:
        deployment = output.activated(deployment, len(fabric.ranks))
    output.write(deployment)
    return deployment


def _refuse_unused(name: str, options: dict[str, Any]) -> None:
    of_xml = [] if name in DIALECTS else ["protocol"]
    for key in options if name == TORCH else of_xml:
        if options[key] is not None:
            raise InputError(f"{option(key)} does not apply to {name}")


def _at_sizes(
    tasks: Sequence[Task], least: Number | None, most: Number | None, factor: int | None
) -> list[Task]:
    least, most = _LEAST_SIZE if least is None else least, _MOST_SIZE if most is None else most
    sizes = size_ladder(least, most, _FACTOR if factor is None else factor)
    return [replace(task, sizes=sizes, spans=spans(sizes, parse_size(most))) for task in tasks]


def _settings(name: str, task: Task, options: dict[str, Any], notes: list[str]) -> Settings | None:
    """All that a runtime refuses is refused here. `notes` get what was avoided."""
    if name == TORCH:
        return None
    settings = runtime_settings(Target(name), task.hosts, **options)
    with located(f"cannot tune {task.name} for {name}"):
        check_supported(task.problem, Schedule([], []), settings.target)
        is_free = options["in_place"] is None
        settings, reasons = made_safe(settings, task.collective, chooses_place=is_free)
    notes += [f"{task.name}: {reason}" for reason in reasons]
    if task.is_ambiguous:
        notes.append(
            f"{task.phase} gets no program: the runtime cannot tell its calls from another phase's"
        )
    return settings


def _tune_all(
    tasks: Sequence[Task],
    settings: Sequence[Settings | None],
    model: TimeModel,
    output: Folder,
    clock: Clock,
) -> tuple[list[SizeRange], list[SizeRange]]:
    """The target's ranges, and those of the PyTorch back end. Each task has an equal time."""
    torch_ranges, fields, searching = [], [], clock.share(_SEARCH_SHARE)
    for done, (task, own) in enumerate(zip(tasks, settings, strict=True)):
        share = searching.share(1 / (len(tasks) - done))
        wanted = None if task.is_ambiguous else own
        with located(f"cannot tune {task.name}"):
            tuning = Tuning(
                task.problem,
                model,
                task.sizes,
                wanted,
                share.share(_SCHEDULES_SHARE if wanted else 1),
            )
        torch_ranges += output.add_schedules(task, tuning)
        if own:
            found = tuning.programs(task.spans, share) if wanted else ([], Entrants([], []))
            fields.append(Field(task, own, *found))
        output.cut_short += [f"{task.name}: {limit}" for limit in tuning.cut_short]
    if not output.has_schedules:
        raise OutOfTimeError
    ranges = [*output.add_programs(fields, clock.overtime())] if fields else torch_ranges
    return ranges, torch_ranges
