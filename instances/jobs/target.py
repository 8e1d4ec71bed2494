"""A target for the waits, such as "p95=3600"."""

import re
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.errors import InputError, quoted
from tightcut.instances.jobs.problem import Problem
from tightcut.instances.jobs.trace import Seconds, amount

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_TARGET = re.compile(r"(mean|max|p(100|[1-9]\d?))(?:[-_ ]wait)? *<?= *([^a-z ]+) *(s|m|min|h|d|)")


class Target(NamedTuple):
    """The percentile of this `rank`, or else the mean, is to be at most `seconds`."""

    rank: int | None
    seconds: Seconds

    @classmethod
    def parse(cls, text: object) -> "Target":
        if not (match := _TARGET.fullmatch(str(text).strip().lower())):
            raise InputError(f"a target is like mean=600, p95=2h or max=1d, not {quoted(text)}")
        rank = None if match[1] == "mean" else int(match[2] or 100)
        return cls(rank, amount(amount(match[3], "the target") * _UNITS[match[4]], "the target"))

    @property
    def name(self) -> str:
        return {None: "mean", 100: "max"}.get(self.rank, f"p{self.rank}")

    def figure(self, problem: Problem, waits: Sequence[int | Fraction]) -> Fraction:
        """The seconds that are set against the target, for waits in ticks."""
        if self.rank is None:
            return Fraction(sum(waits), len(waits) * problem.ticks_per_second)
        return Fraction(sorted(waits)[-1 - self._may_miss(len(waits))], problem.ticks_per_second)

    def is_refuted(self, jobs: int, least_mean_wait: Fraction, least_late_jobs: int) -> bool:
        if self.rank is None:
            return least_mean_wait > self.seconds
        return least_late_jobs > self._may_miss(jobs)

    def _may_miss(self, jobs: int) -> int:
        """How many jobs may wait longer. Percentiles are by nearest rank."""
        return (100 - (self.rank or 0)) * jobs // 100
