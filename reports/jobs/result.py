"""A checked schedule of jobs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import Any, ClassVar

from tightcut.certificates.changed_model import Readings
from tightcut.certificates.jobs.readings import readings
from tightcut.certificates.jobs.verdict import Verdict
from tightcut.instances.jobs.problem import Objective
from tightcut.instances.jobs.trace import Seconds
from tightcut.reports.answer import as_json
from tightcut.reports.checked import Checked
from tightcut.reports.jobs import waits
from tightcut.reports.jobs.text import amount, covered_schedules, left_out_rows, seconds, setting
from tightcut.reports.text import labelled, percent, plain, table
from tightcut.schedules.jobs.file import KIND, cluster_keys, encode_solution
from tightcut.schedules.jobs.named import Certificate, Run, Stint, name_certificate
from tightcut.schedules.jobs.solution import Solution
from tightcut.schedules.status import Status, Stop


def _figure(name: str) -> Any:
    return property(lambda result: result.verdict.figures[name])


@dataclass(frozen=True, repr=False, eq=False)
class Result(Checked[Solution, Verdict]):
    """What `simulate`, `solve`, `check` and `verify` return. Every figure comes from the checker.

    Times are exact fractions of seconds. `value`, `bound`, `gap` and `status` refer to the
    `objective`, which for a simulation is the mean wait. `method` may be a policy.
    """

    kind: ClassVar[str] = KIND

    mean_wait = _figure("mean_wait")
    makespan = _figure("makespan")
    utilization = _figure("utilization")
    starved = _figure("starved")
    jobs_per_hour = _figure("jobs_per_hour")
    p95_wait = _figure("p95_wait")
    p99_wait = _figure("p99_wait")
    max_wait = _figure("max_wait")
    wait_variance = _figure("wait_variance")
    fragmentation = _figure("fragmentation")
    mean_wait_bound = _figure("mean_wait_bound")
    makespan_bound = _figure("makespan_bound")
    starved_bound = _figure("starved_bound")

    def __repr__(self) -> str:
        return f"<Result: {self.jobs} jobs, {self.status}, {self.objective} {self.value}>"

    @property
    def assumptions(self) -> tuple[str, ...]:
        return self.solution.problem.assumptions

    @property
    def objective(self) -> str:
        return str(self.solution.objective)

    @property
    def value(self) -> Fraction:
        return self.verdict.value

    @property
    def bound(self) -> Fraction:
        return self.verdict.bound

    @property
    def jobs(self) -> int:
        return len(self.solution.problem.jobs)

    @property
    def left_out(self) -> dict[str, int]:
        """How many rows of the trace were left out, by reason."""
        return dict(self.solution.problem.left_out)

    @cached_property
    def schedule(self) -> tuple[Run, ...]:
        """The jobs in order of submission, each with its first start. See also `stints`."""
        problem, (starts, gpus, _) = self.solution.problem, self.solution.schedule
        return tuple(map(Run, problem.jobs, map(problem.to_seconds, starts), map(tuple, gpus)))

    @cached_property
    def stints(self) -> tuple[Stint, ...]:
        """Every unbroken run, job after job. Only a job that is pre-empted has several."""
        problem, seconds = self.solution.problem, self.solution.problem.to_seconds
        return tuple(
            Stint(problem.jobs[job], seconds(start), seconds(end), tuple(gpus))
            for start, end, job, gpus in self.solution.schedule.stints(problem)
        )

    @property
    def preemptions(self) -> int:
        return sum(map(len, self.solution.schedule.pauses.values()))

    @cached_property
    def tenants(self) -> tuple[waits.Tenant, ...]:
        """The waits of each tenant, or of each user if the trace names no tenants."""
        return waits.by_tenant(self.solution.problem, self._waits())

    @property
    def fairness(self) -> float | None:
        """Jain's index of the tenants' slowdowns, if there are several."""
        return waits.fairness(self.tenants)

    @cached_property
    def recorded(self) -> waits.Recorded | None:
        """The waits in the log beside those of this schedule, if the log has any."""
        return waits.beside_the_log(self.solution.problem, self._waits())

    def _waits(self) -> Sequence[Seconds]:
        problem = self.solution.problem
        ticks, scale = self.solution.schedule.waits(problem), problem.ticks_per_second
        return ticks if scale == 1 else [Fraction(wait, scale) for wait in ticks]

    @property
    def gpus_in_use(self) -> dict[Seconds, int]:
        """How many GPUs are held from each moment at which a job starts or ends, in order."""
        changes = Counter[Seconds]()
        for job, start, end, _ in self.stints:
            changes[start] += job.gpus
            changes[end] -= job.gpus
        moments = sorted(changes)
        return dict(zip(moments, accumulate(map(changes.__getitem__, moments)), strict=True))

    @property
    def certificate(self) -> Certificate:
        """The evidence for the bounds."""
        return name_certificate(self.solution.certificate, self.solution.problem)

    def readings(self) -> Readings:
        return readings(self.solution, self.verdict)

    def _encoded(self) -> bytes:
        return encode_solution(self.solution, as_json(self.verdict.figures))

    def _own_summary(self) -> str:
        problem = self.solution.problem
        tails = (self.p95_wait, self.p99_wait, self.max_wait)
        # A plain simulation seeks no bound on the wait, so a gap of 100% would say nothing.
        was_sought = self.solution.certificate.prices or self.stop is not Stop.FINISHED
        is_priced = was_sought or self.mean_wait_bound or not self.mean_wait
        rows = [
            ("mean wait", _against(self.mean_wait, self.mean_wait_bound if is_priced else None)),
            ("tail wait", "p95 {}, p99 {}, longest {}".format(*map(seconds, tails))),
            ("variance", f"{float(self.wait_variance):.3g} s^2"),
            ("starved", f"{self.starved:,} waited more than {seconds(problem.starved_after)}"),
            ("makespan", _against(self.makespan, self.makespan_bound)),
            ("utilization", f"{percent(self.utilization)} of the GPUs"),
            ("throughput", f"{amount(self.jobs_per_hour)} jobs an hour"),
            ("fragments", f"{amount(self.fragmentation)} nodes' worth of GPUs idle in used nodes"),
            *left_out_rows(problem),
        ]
        if self.mean_wait_bound or self.solution.objective is Objective.MAKESPAN:
            rows.append(("bounds", f"hold for {covered_schedules(problem)}, even clairvoyant"))
        rows += self._further_rows()
        rows.append(("method", f"{plain(self.method)}, {self.stop}"))
        if self.effort.solver_bound is not None and self.status is not Status.OPTIMAL:
            rows.append(("unproved", f"the solver's bound is {amount(self.effort.solver_bound)} s"))
        title = f"{setting(problem)}: {self.status}"
        if self.status is Status.OPTIMAL:
            title += f" {self.objective.replace('-', ' ')}"
        logged = ["", *table(*waits.recorded_cells(self.recorded))] if self.recorded else []
        return "\n".join([title, *labelled(rows), *logged, *waits.tenant_lines(self.tenants)])

    def _further_rows(self) -> Iterator[tuple[str, str]]:
        if self.starved_bound:
            yield "must starve", f"at least {self.starved_bound:,} jobs, in any schedule"
        if self.solution.problem.restart_cost is not None:
            yield "pre-empted", f"{self.preemptions:,} times; pauses and restarts count as waiting"
        if self.fairness is not None:
            yield "fairness", f"{self.fairness:.3f}, Jain's index of the tenants' slowdowns"
        if logged := self.recorded:
            text = f"a job's wait differs from the log's by {seconds(logged.mean_error)} on average"
            if logged.jobs == self.jobs and logged.recorded.mean < self.mean_wait_bound:
                text += "; the log beats the bound, so it ran on more than this cluster allows"
            yield "recorded", text

    def to_dict(self) -> dict[str, Any]:
        own: dict[str, Any] = {
            "objective": self.objective,
            "jobs": self.jobs,
            "left_out": self.left_out,
        }
        own |= cluster_keys(self.solution.problem.cluster)
        if (restart_cost := self.solution.problem.restart_cost) is not None:
            own |= {"restart_cost": str(restart_cost), "preemptions": self.preemptions}
        if self.tenants:
            own |= {"tenants": [row._asdict() for row in self.tenants], "fairness": self.fairness}
        if logged := self.recorded:
            sides = {"recorded": logged.recorded._asdict(), "simulated": logged.simulated._asdict()}
            own["recorded"] = logged._asdict() | sides
        return self._with_shared_keys(self.verdict.figures | own)


def _against(value: Fraction, bound: Fraction | None) -> str:
    if bound is None:
        return seconds(value)
    if bound == value:
        return f"{seconds(value)}, proved least"
    return f"{seconds(value)}; proved bound {seconds(bound)}, gap {percent(1 - bound / value)}"
