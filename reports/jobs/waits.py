"""The waits of a schedule by tenant, and beside those that the log has recorded."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.jobs.schedule import percentile
from tightcut.instances.jobs.problem import Problem
from tightcut.instances.jobs.trace import Seconds
from tightcut.reports.jobs.text import amount
from tightcut.reports.text import percent, plain, table

MOST_TENANTS_SHOWN = 20


class Waits(NamedTuple):
    """In seconds."""

    mean: Fraction
    median: Fraction
    p95: Fraction
    longest: Fraction

    @classmethod
    def of(cls, waits: Sequence[Seconds]) -> "Waits":
        ordered = sorted(waits)
        tails = (Fraction(percentile(ordered, rank)) for rank in (50, 95, 100))
        return cls(Fraction(sum(ordered), len(ordered)), *tails)


class Tenant(NamedTuple):
    """`share` is its part of all GPU time. `slowdown` is its jobs' wait and run over their run."""

    name: str
    jobs: int
    share: Fraction
    mean_wait: Fraction
    p95_wait: Fraction
    max_wait: Fraction
    slowdown: Fraction
    recorded_mean_wait: Fraction | None


class Recorded(NamedTuple):
    """The `jobs` whose log has a wait. `mean_error` is the mean distance between the two waits."""

    jobs: int
    recorded: Waits
    simulated: Waits
    mean_error: Fraction


def by_tenant(problem: Problem, waits: Sequence[Seconds]) -> tuple[Tenant, ...]:
    """The most GPU time first. Users stand in where the trace names no tenants."""
    jobs, members = problem.jobs, defaultdict[str, list[int]](list)
    has_tenants = any(job.tenant for job in jobs)
    for number, job in enumerate(jobs):
        members[job.tenant if has_tenants else job.user].append(number)
    if members.keys() == {""}:
        return ()
    all_work, tenants = sum(job.gpus * job.duration for job in jobs), []
    for name, own in members.items():
        mean, _, p95, longest = Waits.of([waits[j] for j in own])
        share = Fraction(sum(jobs[j].gpus * jobs[j].duration for j in own), all_work)
        slowdown = 1 + mean * len(own) / sum(jobs[j].duration for j in own)
        logged = [wait for j in own if (wait := jobs[j].recorded_wait) is not None]
        recorded = Fraction(sum(logged), len(logged)) if logged else None
        tenants.append(Tenant(name, len(own), share, mean, p95, longest, slowdown, recorded))
    return tuple(sorted(tenants, key=lambda tenant: -tenant.share))


def fairness(tenants: Sequence[Tenant]) -> float | None:
    """Jain's index of the slowdowns: 1 if they are equal, and 1 / n if one dwarfs the others."""
    slowdowns = [float(tenant.slowdown) for tenant in tenants]
    if len(slowdowns) < 2:
        return None
    return sum(slowdowns) ** 2 / (len(slowdowns) * sum(own * own for own in slowdowns))


def beside_the_log(problem: Problem, waits: Sequence[Seconds]) -> Recorded | None:
    both = zip(problem.jobs, waits, strict=True)
    pairs = [(job.recorded_wait, wait) for job, wait in both if job.recorded_wait is not None]
    if not pairs:
        return None
    logged, simulated = zip(*pairs, strict=True)
    error = Waits.of([max(a - b, b - a) for a, b in pairs]).mean
    return Recorded(len(pairs), Waits.of(logged), Waits.of(simulated), error)


def tenant_cells(tenants: Sequence[Tenant]) -> tuple[list[str], list[list[str]]]:
    """The titles and the rows of a table."""
    titles = ["tenant", "jobs", "GPU time", "mean wait s", "p95 s", "longest s", "slowdown"]
    has_log = any(tenant.recorded_mean_wait is not None for tenant in tenants)
    rows = []
    for name, jobs, share, *figures, recorded in tenants:
        row = [plain(name) or "(none)", f"{jobs:,}", percent(share), *map(amount, figures)]
        rows.append(row + ["" if recorded is None else amount(recorded)] * has_log)
    return titles + ["recorded mean s"] * has_log, rows


def tenant_lines(tenants: Sequence[Tenant]) -> list[str]:
    if len(tenants) < 2:
        return []
    hidden = len(tenants) - MOST_TENANTS_SHOWN
    lines = ["", *table(*tenant_cells(tenants[:MOST_TENANTS_SHOWN]))]
    return lines + [f"  and {hidden:,} more"] * (hidden > 0)


def recorded_cells(recorded: Recorded) -> tuple[list[str], list[list[str]]]:
    titles = [f"{recorded.jobs:,} waits", "mean s", "median s", "p95 s", "longest s"]
    named = {"recorded": recorded.recorded, "this schedule": recorded.simulated}
    return titles, [[name, *map(amount, waits)] for name, waits in named.items()]
