"""A verdict on steps and rounds, in words and as keys."""

from collections.abc import Iterator
from typing import Any

from tightcut.certificates.collective.latency.rounds import RoundsVerdict
from tightcut.reports.text import rate
from tightcut.schedules.status import Status


def rounds_rows(verdict: RoundsVerdict) -> Iterator[tuple[str, str]]:
    if verdict.algbw:
        yield "in steps", f"{verdict.budget}: {rate(verdict.algbw)} with no overlap"
        if verdict.status is Status.OPTIMAL:
            yield "", "proved the best in so few steps, for any number of chunks"
        elif verdict.bound:
            yield "", f"proved that so few steps reach at most {rate(verdict.bound)}"
    for budget in verdict.refuted:
        if budget != verdict.budget:
            yield "", f"proved that there is none with {budget}"


def rounds_keys(verdict: RoundsVerdict) -> dict[str, Any]:
    figures = {"status": verdict.status, "algbw": verdict.algbw, "bound": verdict.bound}
    refuted = [budget._asdict() for budget in verdict.refuted]
    return verdict.budget._asdict() | figures | {"refuted": refuted}
