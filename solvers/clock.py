"""The one clock that every search reads, and its line to whoever shows progress.

The clock stands still while kernels are compiled, so a time limit buys the same search on a
machine's first run as on its later ones.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from tightcut.instances.exact import Number, positive

# The most that a search which may never close its gap gets, if the user sets no time limit.
DEFAULT_BUDGET_SECONDS = 60

# Past a deadline, for work without which an answer is worth much less, such as its first bound.
OVERTIME_SECONDS = 1

# Called with the stage's name and the part of it that is done, if that is known.
Progress = Callable[[str, float | None], None]

_uncounted_seconds = 0.0


def now() -> float:
    """Seconds from some fixed moment, less those that have been discounted."""
    return time.monotonic() - _uncounted_seconds


def discount(seconds: float) -> None:
    """Take time that has just passed off every clock in this process."""
    global _uncounted_seconds
    _uncounted_seconds += seconds


class OutOfTimeError(Exception):
    """Unwinds a solver to where it can return what it has."""


@dataclass(frozen=True)
class Clock:
    """A deadline. A stage that must leave time for others is handed an earlier one.

    >>> Clock().is_limited, round(Clock().budget().share(0.5).seconds_left)
    (False, 30)
    >>> round(Clock.start(600).budget(0.1).seconds_left)
    600
    """

    deadline: float = math.inf
    progress: Progress | None = None

    @classmethod
    def start(cls, time_limit: Number | None, progress: Progress | None = None) -> Clock:
        if time_limit is None or time_limit == math.inf:
            return cls(math.inf, progress)
        seconds = min(positive(time_limit, "the time limit"), Fraction(10**9))
        return cls(now() + float(seconds), progress)

    @property
    def is_limited(self) -> bool:
        return self.deadline < math.inf

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.deadline - now())

    def within(self, seconds: float) -> Clock:
        """For a stage that ends after `seconds` at the latest."""
        return Clock(min(self.deadline, now() + seconds), self.progress)

    def share(self, part: float) -> Clock:
        """For a stage that may use this part of the time left."""
        return self.within(part * self.seconds_left)

    def budget(self, part: float = 1) -> Clock:
        """For a search that may never end: the time limit, or else a part of the default budget."""
        return self if self.is_limited else self.within(part * DEFAULT_BUDGET_SECONDS)

    def overtime(self) -> Clock:
        """For work that may go on for a moment after the time is up."""
        return Clock(self.deadline + OVERTIME_SECONDS, self.progress)

    def unlimited(self) -> Clock:
        """For work that has to be finished even though the time is up."""
        return Clock(math.inf, self.progress)

    def report(self, stage: str, done: float | None = None) -> None:
        if self.progress:
            self.progress(stage, done)

    def step(self, stage: str, done: float | None = None) -> None:
        """Report progress, and stop the solver if its time is up."""
        self.report(stage, done)
        if now() >= self.deadline:
            raise OutOfTimeError
