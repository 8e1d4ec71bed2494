"""Times and settings as they are shown to people."""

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
    nodes, per_node = problem.cluster
    jobs = counted(len(problem.jobs), "job")
    return f"{jobs} on {counted(nodes, 'node')} of {counted(per_node, 'GPU')}"


def left_out_rows(problem: Problem) -> list[tuple[str, str]]:
    """A row for `labelled`, if anything was left out."""
    return [("left out", plain(left_out_text(problem.left_out)))] if problem.left_out else []
