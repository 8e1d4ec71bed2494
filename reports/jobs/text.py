"""Times and settings as they are shown to people."""

import re
from collections.abc import Iterable
from fractions import Fraction

from tightcut.instances.jobs.problem import Problem
from tightcut.instances.jobs.trace import left_out_text
from tightcut.reports.text import counted, plain


def amount(number: Fraction | float) -> str:
    """Three digits, or all before the point."""
    return f"{float(number):,.0f}" if number >= 100 else f"{float(number):.3g}"


def seconds(number: Fraction | int) -> str:
    return f"{amount(number)} s"


def setting(problem: Problem) -> str:
    jobs, cluster = counted(len(problem.jobs), "job"), problem.cluster
    if cluster.has_one_size:
        size = f"of {counted(cluster.gpus_per_node, 'GPU')}"
    else:
        size = f"with {counted(cluster.gpus, 'GPU')}"
    return f"{jobs} on {counted(cluster.nodes, 'node')} {size}"


def covered_schedules(problem: Problem) -> str:
    """The schedules for which the bounds hold."""
    if problem.restart_cost is None:
        return "all schedules without pre-emption"
    return f"all schedules with pre-emption at {seconds(problem.restart_cost)} a restart"


def left_out_rows(problem: Problem) -> list[tuple[str, str]]:
    """A row for `labelled`, if anything was left out."""
    return [("left out", plain(left_out_text(problem.left_out)))] if problem.left_out else []


def file_stems(policies: Iterable[str]) -> list[str]:
    """A name for each policy's files, distinct even where letter case does not count."""
    stems: dict[str, str] = {}
    for policy in policies:
        stem = re.sub(r"[^\w.=-]+", "_", policy)[:100]
        while stem.lower() in stems:
            stem += "_"
        stems[stem.lower()] = stem
    return list(stems.values())
