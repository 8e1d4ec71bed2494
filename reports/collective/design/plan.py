"""A plan: every phase of a training step, each with the checker's verdict."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

from tightcut.certificates.collective.verdict import check
from tightcut.instances.collective.problem import CONCURRENT
from tightcut.instances.collective.timing import size_text
from tightcut.instances.collective.topology import Name, Topology
from tightcut.instances.errors import InputError
from tightcut.instances.files import FilePath, write_whole
from tightcut.instances.training import traffic
from tightcut.instances.training.layout import Axis, Layout
from tightcut.reports.answer import Answer, as_json
from tightcut.reports.collective.fabric_text import bottleneck_text, hosts_text
from tightcut.reports.collective.link_roles import full_roles_text
from tightcut.reports.collective.result import Result
from tightcut.reports.collective.summary import why_stopped
from tightcut.reports.text import counted, decimal, labelled, percent, plain, table
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.one_group import part_of_group
from tightcut.schedules.collective.plan_file import PLAN, Strategy, encode_plan, layout_keys
from tightcut.schedules.collective.solution import Certificate, Solution
from tightcut.schedules.status import Status, Stop
from tightcut.solvers.clock import Clock, OutOfTimeError

if TYPE_CHECKING:
    from tightcut.solvers.collective.baselines.schedules import Standing

COLUMNS = ("phase", "status", "groups", "each call", "calls", "GB/s", "time", "best baseline")


@dataclass(frozen=True, repr=False, eq=False)
class PlannedPhase:
    """`transfers` on all their groups at once. `result` is that of the groups' one problem."""

    layout: Layout
    transfers: traffic.Together
    result: Result
    clock: Clock = field(default_factory=Clock)  # For laying out the baselines.

    @property
    def name(self) -> str:
        return traffic.phase_name(self.transfers)

    @property
    def seconds(self) -> Fraction | None:
        """Of all its calls in a step, in the steady-state bandwidth model."""
        return self._seconds_at(self.result.algbw)

    @property
    def least_seconds(self) -> Fraction | None:
        return self._seconds_at(self.result.bound)

    @cached_property
    def baseline(self) -> Standing | None:
        """The best of the usual algorithms, with all the groups sharing the links."""
        from tightcut.solvers.collective.baselines.many_groups import best_shared_baseline
        from tightcut.solvers.collective.symmetry.finder import find_symmetry

        problem, schedule = self.result.solution.problem, self.result.solution.schedule
        if schedule is None:
            return None
        try:
            self.clock.step("laying out the baselines")
            known = schedule.symmetry if isinstance(schedule, CompactSchedule) else None
            symmetry = known or find_symmetry(problem, self.clock)
            return best_shared_baseline(problem, symmetry, self.result.bound, self.clock)
        except OutOfTimeError:
            return None

    @property
    def free_seconds(self) -> Fraction | None:
        """The proved least time if any routes could be taken. A file does not keep it."""
        return self._seconds_at(self.result.free_bound)

    @property
    def baseline_seconds(self) -> Fraction | None:
        return self._seconds_at(self.baseline.algbw if self.baseline else None)

    @cached_property
    def limit(self) -> str | None:
        """The links that set its time, in words."""
        result = self.result
        if (found := result.bottleneck) is None:
            return None
        text, usage = partial(bottleneck_text, found, result.topology), result.verdict.usage
        if usage and result.algbw and result.status is Status.OPTIMAL:
            return full_roles_text(found, result.solution.problem, usage.loads, result.algbw, text)
        return text()

    def _seconds_at(self, algbw: Fraction | None) -> Fraction | None:
        return self._gigabytes / algbw if algbw else None

    @cached_property
    def _gigabytes(self) -> Fraction:
        return traffic.gigabytes(self.layout, self.transfers)

    @cached_property
    def transfer_keys(self) -> list[dict[str, Any]]:
        return [
            {
                "name": traffic.transfer_name(one),
                "groups": len(groups := traffic.ranks_of(self.layout, one)),
                "group_ranks": len(groups[0]),
                "bytes": traffic.call_bytes(self.layout, one),
                "calls": one.times,
                "algbw": self.seconds
                and traffic.step_bytes(self.layout, one) / self.seconds / 10**9,
            }
            for one in self.transfers
        ]


@dataclass(frozen=True, repr=False, eq=False)
class Plan(Answer):
    """What `plan` returns. Its `value` is the seconds of all its `phases`, one after another.

    A plan that was only verified `has_baselines` left out, since they need the solvers.
    """

    kind: ClassVar[str] = PLAN

    strategy: Strategy
    results: tuple[Result, ...]
    assumptions: tuple[str, ...] = ()
    has_baselines: bool = True
    spare_seconds: float = math.inf  # What a time limit has left for the baselines.

    def __repr__(self) -> str:
        return f"<Plan: {layout_text(self.layout)}, {self.status}>"

    @cached_property
    def phases(self) -> tuple[PlannedPhase, ...]:
        pairs = zip(self.strategy.phases, self.results, strict=True)
        clock = Clock().within(self.spare_seconds)
        return tuple(PlannedPhase(self.layout, *pair, clock) for pair in pairs)

    @property
    def layout(self) -> Layout:
        return self.strategy.layout

    @property
    def topology(self) -> Topology:
        return self.results[0].topology

    @property
    def spares(self) -> tuple[Name, ...]:
        """The GPUs that stay idle. They follow the job's ranks in the fabric."""
        return tuple(self.topology.names[v] for v in self.topology.ranks[self.layout.ranks :])

    @property
    def status(self) -> Status:
        """Optimal if the checker has found every phase so."""
        statuses = {result.status for result in self.results}
        if statuses <= {Status.OPTIMAL, Status.FEASIBLE}:
            return Status.FEASIBLE if Status.FEASIBLE in statuses else Status.OPTIMAL
        return Status.UNKNOWN

    @property
    def stop(self) -> Stop:
        return next((r.stop for r in self.results if r.stop is not Stop.FINISHED), Stop.FINISHED)

    @property
    def method(self) -> str:
        return ", ".join(dict.fromkeys(result.method for result in self.results))

    @property
    def value(self) -> Fraction | None:
        return _total(phase.seconds for phase in self.phases)

    @property
    def bound(self) -> Fraction | None:
        """The proved least seconds, for these groups and with these phases in turn."""
        return _total(phase.least_seconds for phase in self.phases)

    @property
    def baseline_seconds(self) -> Fraction | None:
        return _total(p.baseline_seconds for p in self.phases) if self.has_baselines else None

    def group_results(self, ranks: Sequence[int]) -> list[Result]:
        """The collectives of the group with these ranks, each on a fabric of just those ranks.

        They carry no bound, since that is of all groups together. Sends in a pipeline are left out.
        """
        nodes, found = self.topology.rank_nodes(ranks), []
        for phase in self.phases:
            problem, schedule = phase.result.solution.problem, phase.result.solution.schedule
            for group, operation in enumerate(problem.operations):
                if schedule and operation.members == nodes and not operation.collective.is_rooted:
                    alone, part = part_of_group(problem, schedule, group)
                    solution = Solution(alone, part, Certificate(), phase.result.method)
                    found.append(Result(solution, check(solution)))
        return found

    def save(self, path: FilePath) -> None:
        if self.status is Status.UNKNOWN:
            raise InputError(f"{path}: a phase has no schedule, so there is no plan to save")
        write_whole(path, self.encoded())

    def encoded(self) -> bytes:
        solutions = [(result.solution, as_json(result.verdict.figures)) for result in self.results]
        claims = as_json({"status": self.status, "value": self.value, "bound": self.bound})
        return encode_plan(self.strategy, solutions, self.assumptions, claims)

    def rows(self) -> list[list[str]]:
        """Under `COLUMNS`, a row for each transfer. The first of a phase has its times."""
        rows = []
        for phase in self.phases:
            rival = "-"
            if self.has_baselines and phase.baseline:
                rival = f"{time_text(phase.baseline_seconds)} ({phase.baseline.name})"
            for later, keys in enumerate(phase.transfer_keys):
                rows.append(
                    [
                        f"+ {keys['name']}" if later else keys["name"],
                        "" if later else str(phase.result.status),
                        f"{keys['groups']:,} of {keys['group_ranks']:,}",
                        size_text(max(1, round(keys["bytes"]))),
                        f"{keys['calls']:,}",
                        decimal(keys["algbw"]) if keys["algbw"] else "-",
                        *(("", "") if later else (time_text(phase.seconds), rival)),
                    ]
                )
        return rows

    def summary(self) -> str:
        time = "a phase has no schedule"
        if self.value:
            time = f"{time_text(self.value)} of communication in a step, modelled"
        shown = len(COLUMNS) - (not self.has_baselines)
        lines = [
            f"{self.status}: {time}, on {counted(self.layout.ranks, 'GPU')}",
            *labelled(self.facts()),
            "",
            *table(COLUMNS[:shown], (row[:shown] for row in self.rows()), labels=2),
            "",
            *(f"{p.name} is limited by {p.limit}" for p in self.phases if p.limit),
        ]
        return "\n".join(lines)

    def facts(self) -> list[tuple[str, str]]:
        facts = [("strategy", f"{layout_text(self.layout)}, {self.strategy.sharding}")]
        if job := self.strategy.workload:
            size = f"{decimal(job.parameters / 1e9)} billion weights"
            facts.append(("model", f"{plain(job.name)}, {size}, {counted(job.batch, 'sample')}"))
            facts.append(("memory", f"at least {decimal(job.memory)} GB on a GPU"))
            if job.bubble:
                facts.append(("bubble", f"{percent(job.bubble)} of a stage's work, not counted"))
        if self.spares:
            which = hosts_text(self.spares, self.topology)
            facts.append(("spare", f"{counted(len(self.spares), 'GPU')}: {which}"))
        facts.append(("routes", self._routes_text()))
        if self.gap:
            facts.append(("bound", f"{time_text(self.bound)}, a gap of {percent(self.gap)}"))
        unproved = (result for result in self.results if result.status is not Status.OPTIMAL)
        if short := [result for result in unproved if result.stop is not Stop.FINISHED]:
            facts.append(("stopped", why_stopped(short[0].solution)))
        if self.value and (rival := self.baseline_seconds):
            change = percent(abs(rival / self.value - 1))
            change += " longer" if rival > self.value else " shorter"
            change = "no slower" if rival == self.value else change
            facts.append(("baselines", f"{time_text(rival)}, {change}"))
        return facts

    def _routes_text(self) -> str:
        problem = self.results[0].solution.problem
        rule = "those that a runtime takes" if problem.native_routes else "any"
        rule += ", and through GPUs outside a group" * problem.relay
        dearer = [
            f"{phase.name} could take up to {percent(1 - phase.free_seconds / least)} less"
            for phase in self.phases
            if phase.free_seconds and (least := phase.least_seconds) and phase.free_seconds < least
        ]
        return f"{rule}; with any, {' and '.join(dearer)}" if dearer else rule

    def to_dict(self) -> dict[str, Any]:
        workload = self.strategy.workload
        keys = {
            **{name: getattr(self, name) for name in ("kind", "status", "value", "bound", "gap")},
            **{name: getattr(self, name) for name in ("method", "stop", "assumptions")},
            "ranks": self.layout.ranks,
            **layout_keys(self.layout),
            "sharding": self.strategy.sharding,
            "workload": workload and workload._asdict(),
            "spares": self.spares,
            "relay": self.results[0].solution.problem.relay,
            "native_routes": self.results[0].solution.problem.native_routes,
            "baseline_seconds": self.baseline_seconds,
            "phases": [self._phase_keys(phase) for phase in self.phases],
        }
        return dict(as_json(keys))

    def _phase_keys(self, phase: PlannedPhase) -> dict[str, Any]:
        rival = phase.baseline if self.has_baselines else None
        names = {op.name: None for op in phase.result.solution.problem.operations}
        return {
            "name": phase.name,
            "collective": next(iter(names)) if len(names) == 1 else CONCURRENT,
            "algbw": phase.transfer_keys[0]["algbw"],
            "status": phase.result.status,
            "seconds": phase.seconds,
            "least_seconds": phase.least_seconds,
            "free_seconds": phase.free_seconds,
            "covers": phase.result.covers,
            "baseline": rival and rival.name,
            "baseline_seconds": rival and phase.baseline_seconds,
            "limit": phase.limit,
            "transfers": phase.transfer_keys,
        }


def layout_text(layout: Layout) -> str:
    """The degrees above 1, from the axis that varies fastest.

    >>> layout_text(Layout(tp=8, dp=16, ep=4))
    'TP 8, EP 4, DP 16'
    """
    degrees = {Axis.TP: layout.tp, Axis.EP: layout.ep, Axis.DP: layout.dp, Axis.PP: layout.pp}
    return ", ".join(
        f"{axis.upper()} {degrees[axis]}" for axis in layout.order if degrees[axis] > 1
    )


def time_text(seconds: Fraction | None) -> str:
    if seconds is None:
        return "unknown"
    return f"{decimal(seconds)} s" if seconds >= 1 else f"{decimal(seconds * 1000)} ms"


def _total(times: Iterable[Fraction | None]) -> Fraction | None:
    listed = list(times)
    return None if None in listed else sum(filter(None, listed), Fraction(0))
