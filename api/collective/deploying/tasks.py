"""What `tune` is to work on: collectives on a whole fabric, or the communicators of a plan."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from tightcut.collective.stating import state_problem
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, choose, located, option
from tightcut.instances.files import read_text
from tightcut.instances.training import traffic
from tightcut.instances.training.layout import Among, Ranks
from tightcut.reports.collective.design.plan import Plan
from tightcut.schedules.collective.plan_file import PLAN
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.latency.contest import MOST_RANKS_WITH_BASELINES
from tightcut.solvers.collective.tuning.group_fabrics import alike, group_fabrics

_PLAN_KIND = re.compile(rf'"kind"\s*:\s*"{PLAN}"')
_USUAL_COLLECTIVES = Collective.ALLGATHER, Collective.REDUCE_SCATTER, Collective.ALLREDUCE


@dataclass(frozen=True)
class Task:
    """One collective on one fabric, at `sizes` that each stand for the messages of their span.

    In a plan it is that of some `groups` of a `phase`, which all see the same fabric. `name` begins
    the names of its files. It `is_ambiguous` if a runtime would give them to another phase too.
    """

    name: str
    problem: Problem
    hosts: Sequence[int]
    sizes: Sequence[int] = ()
    spans: Sequence[range] = ()
    phase: str | None = None
    groups: Sequence[Ranks] = ()
    is_ambiguous: bool = False

    @property
    def collective(self) -> Collective:
        return self.problem.operations[0].collective


def whole_fabric_tasks(
    topology: Topology,
    hosts: Sequence[int],
    collective: str | Sequence[str] | None,
    root: int | None,
) -> list[Task]:
    """They have no sizes yet."""
    listed = [collective] if isinstance(collective, str) else collective or _USUAL_COLLECTIVES
    words = [word for text in listed for word in str(text).split(",")]
    kinds = dict.fromkeys(choose(Collective, word, "collective") for word in words)
    if root is not None and not any(kind.is_rooted for kind in kinds):
        raise InputError(f"{option('root')} applies only to a broadcast or reduce")
    if len(topology.ranks) > MOST_RANKS_WITH_BASELINES:
        raise InputError(
            f"gains are simulated on up to {MOST_RANKS_WITH_BASELINES} ranks, and this fabric has "
            f"{len(topology.ranks):,}; tune a plan, or solve and export each collective"
        )
    problems = (
        state_problem(topology, kind, root=root if kind.is_rooted else None, native_routes=True)
        for kind in kinds
    )
    return [Task(problem.name, problem, hosts) for problem in problems]


def is_plan_file(source: object) -> bool:
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):  # noqa: PTH113
        return False
    with located(source):
        return bool(_PLAN_KIND.search(read_text(source)))


def plan_tasks(
    plan: Plan, topology: Topology, hosts: Sequence[int], clock: Clock, notes: list[str]
) -> list[Task]:
    """Each has the size of its calls, but no span yet. `notes` get what is left out, and why."""
    layout, tasks = plan.layout, list[Task]()
    for phase in plan.strategy.phases:
        groups = {one: traffic.ranks_of(layout, one) for one in phase}
        for one, own in groups.items():
            left = f"{traffic.transfer_name(one)} is left to the library"
            if one.among is Among.PP:
                notes.append(f"{left}: it is one send between two ranks")
            elif len(own[0]) > MOST_RANKS_WITH_BASELINES:
                notes.append(
                    f"{left}: gains are simulated on up to {MOST_RANKS_WITH_BASELINES} ranks"
                )
        if all(one.among is Among.PP for one in phase):
            continue
        listed = [ranks for own in groups.values() for ranks in own]
        sent = {
            one: traffic.step_bytes(layout, one) * (1 + (one.exchange == "allreduce"))
            for one in phase
        }
        weights = [sent[one] for one, own in groups.items() for _ in own]
        fabrics = iter(group_fabrics(topology, listed, weights, clock))
        for one, own in groups.items():
            seen = [*islice(fabrics, len(own))]
            if one.among is Among.PP or len(own[0]) > MOST_RANKS_WITH_BASELINES:
                continue
            name, size = traffic.transfer_name(one), max(1, round(traffic.call_bytes(layout, one)))
            placings = [_renumbered([hosts[rank] for rank in ranks]) for ranks in own]
            for number, members in enumerate(classes := alike(seen, placings)):
                label = f"{name}.{number}" if len(classes) > 1 else name
                try:
                    problem = state_problem(seen[members[0]], str(one.exchange), native_routes=True)
                except InputError:
                    notes.append(f"{label} is left to the library: only other GPUs join its ranks")
                    continue
                served = [own[member] for member in members]
                tasks.append(Task(label, problem, placings[members[0]], [size], (), name, served))
    if not tasks:
        raise InputError(f"the plan has nothing to tune: {'; '.join(notes)}")
    return tasks


def _renumbered(hosts: Sequence[int]) -> tuple[int, ...]:
    numbers = {host: number for number, host in enumerate(dict.fromkeys(hosts))}
    return tuple(numbers[host] for host in hosts)


def told_apart(tasks: Sequence[Task], *, counts_ranks: bool) -> list[Task]:
    """A plan's tasks, with spans that tell its phases apart where only the size of a call can.

    A runtime picks a file by collective and size, and if it `counts_ranks` by those too. A call's
    size stands for those from 3/4 to 3/2 of it, as one among powers of two does.
    """

    def key(task: Task) -> Hashable:
        return task.collective, len(task.hosts) * counts_ranks

    phases: dict[Hashable, Counter[int]] = defaultdict(Counter)
    for task in {task.phase: task for task in tasks}.values():
        phases[key(task)][task.sizes[0]] += 1
    apart = []
    for task in tasks:
        size, others = task.sizes[0], phases[key(task)]
        middles = [(low + high + 1) // 2 for low, high in pairwise(sorted(others))]
        start = max([size - size // 4, *(middle for middle in middles if middle <= size)])
        stop = min([size + (size + 1) // 2, *(middle for middle in middles if middle > size)])
        spans = task.spans or [range(start, stop)]
        apart.append(replace(task, spans=spans, is_ambiguous=others[size] > 1))
    return apart
