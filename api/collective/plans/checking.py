"""What `tightcut.verify` and `tightcut.run` do with a plan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tightcut.certificates.claims import check_claims
from tightcut.certificates.collective.verdict import check
from tightcut.collective import checking
from tightcut.instances.collective.problem import make_problem
from tightcut.instances.errors import CheckError, InputError, located, quoted
from tightcut.instances.files import FilePath, read_text
from tightcut.instances.training.traffic import groups_of, phase_name
from tightcut.reports.collective.design.plan import Plan
from tightcut.reports.collective.result import Result
from tightcut.schedules.collective.file import KIND
from tightcut.schedules.collective.plan_file import PLAN, decode_plan
from tightcut.schedules.envelope import kind_of
from tightcut.schedules.status import Status
from tightcut.solvers.clock import Progress

if TYPE_CHECKING:
    from tightcut.runtimes.collective.execution.trial import Execution


def verify_text(text: str) -> Plan:
    """Each phase must be for just the groups and bytes that the plan states, and pass the check."""
    strategy, solutions, assumptions, claims = decode_plan(text)
    layout, results = strategy.layout, []
    for phase, (solution, own_claims) in zip(strategy.phases, solutions, strict=True):
        name, problem = phase_name(phase), solution.problem
        if layout.ranks > len(problem.topology.ranks):
            raise CheckError(f"the degrees make {layout.ranks:,} ranks, and the fabric has fewer")
        with located(name):
            stated = make_problem(problem.topology, groups_of(layout, phase))
        if problem.operations != stated.operations:
            raise CheckError(f"{name}: the schedule is for other groups or sizes than the plan's")
        try:
            results.append(Result(solution, check(solution, own_claims)))
        except CheckError as error:
            raise CheckError(f"{name}: {error}") from None
    plan = Plan(strategy, tuple(results), tuple(assumptions), has_baselines=False)
    check_claims(claims, {"status": plan.status})
    return plan


def plan_or_result(source: Plan | Result | FilePath) -> Plan | Result:
    """A plan, or a collective's result that has a schedule. A file is verified first."""
    if not isinstance(source, Plan | Result):
        with located(source):
            text = read_text(source)
            if (kind := kind_of(text)) not in (PLAN, KIND):
                raise InputError(f"this is a {quoted(kind)} solution, not a collective or a plan")
            source = verify_text(text) if kind == PLAN else checking.verify_text(text)
    if isinstance(source, Result):
        return checking.collective_result(source)
    if source.status is Status.UNKNOWN:
        raise InputError("a phase of this plan has no schedule")
    return source


@dataclass(frozen=True)
class PlanExecution:
    """The outcome of a run of each phase, by its name."""

    phases: dict[str, Execution]

    @property
    def correct(self) -> bool:
        return all(execution.correct for execution in self.phases.values())

    def __str__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        return "\n".join(f"{name}: {execution}" for name, execution in self.phases.items())

    def to_dict(self) -> dict[str, Any]:
        phases = [{"name": name, **one.to_dict()} for name, one in self.phases.items()]
        return {"correct": self.correct, "phases": phases}


def run(
    plan: Plan,
    *,
    backend: str = "local",
    length: int | None = None,
    dtype: str | None = None,
    chunks: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> PlanExecution:
    options: dict[str, Any] = {"length": length, "dtype": dtype, "chunks": chunks, "seed": seed}
    executions = {}
    for phase in plan.phases:
        with located(phase.name):
            executions[phase.name] = checking.run(
                phase.result, backend=backend, progress=progress, **options
            )
    return PlanExecution(executions)
