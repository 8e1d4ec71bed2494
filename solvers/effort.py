"""What a solve cost, for comparisons."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tightcut.solvers.clock import now


@dataclass
class Effort:
    """The size of the model, if there was one, and seconds by stage, compiling left out.

    `solver_bound` is the bound that a solver reported. Nothing has checked it.
    """

    variables: int | None = None
    constraints: int | None = None
    solver_bound: float | None = None
    seconds: dict[str, float] = field(default_factory=lambda: {"build": 0, "solve": 0, "check": 0})

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        """Count the time inside towards `stage`, less what an inner stage counts."""
        start, counted = now(), sum(self.seconds.values())
        try:
            yield
        finally:
            inner = sum(self.seconds.values()) - counted
            self.seconds[stage] += now() - start - inner
