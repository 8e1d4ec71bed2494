"""A solver's clock, and its line to whoever shows progress."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from tightcut.instances.exact import Number, positive

# Called with the stage's name and the part of it that is done, if that is known.
Progress = Callable[[str, float | None], None]


class OutOfTimeError(Exception):
    """Unwinds a solver to where it can return what it has."""


@dataclass(frozen=True)
class Monitor:
    deadline: float = math.inf
    progress: Progress | None = None

    @classmethod
    def start(cls, time_limit: Number | None, progress: Progress | None = None) -> Monitor:
        if time_limit is None or time_limit == math.inf:
            return cls(math.inf, progress)
        seconds = min(positive(time_limit, "the time limit"), Fraction(10**9))
        return cls(time.monotonic() + float(seconds), progress)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def within(self, seconds: float) -> Monitor:
        """A monitor for a part of the work, which ends after `seconds` at the latest."""
        return Monitor(min(self.deadline, time.monotonic() + seconds), self.progress)

    def unlimited(self) -> Monitor:
        """A monitor for work that has to be finished even though the time is up."""
        return Monitor(math.inf, self.progress)

    def step(self, stage: str, done: float | None = None) -> None:
        """Report progress, and stop the solver if its time is up."""
        if self.progress:
            self.progress(stage, done)
        if time.monotonic() >= self.deadline:
            raise OutOfTimeError
