"""What this process has spent on each stage of training."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Sampling includes the exchange of vertex ids, and loading includes rows from peers' caches.
STAGES = ("sample", "load", "shuffle", "compute", "gradients")


class Meter:
    """Time goes to the innermost open stage. Outside of `running`, nothing is measured."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(STAGES, 0.0)
        self.bytes_sent = dict.fromkeys(STAGES, 0)
        self.counts: Counter[str] = Counter()
        self._open: list[str] = []
        self._since = 0.0
        self._wait: Callable[[], object] = int

    @contextmanager
    def running(self, wait: Callable[[], object]) -> Iterator[None]:
        """`wait` returns when the device is idle. What no stage claims is computing."""
        self._open, self._wait, self._since = ["compute"], wait, time.perf_counter()
        try:
            yield
            self._charge()
        finally:
            self._open = []

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        if not self._open:
            yield
            return
        self._charge()
        self._open.append(name)
        yield
        self._charge()
        self._open.pop()

    def send(self, size: int) -> None:
        if self._open:
            self.bytes_sent[self._open[-1]] += size

    def count(self, **amounts: int) -> None:
        if self._open:
            self.counts.update(amounts)

    def reset(self) -> None:
        vars(self).update(vars(Meter()))

    def _charge(self) -> None:
        self._wait()
        before, self._since = self._since, time.perf_counter()
        self.seconds[self._open[-1]] += self._since - before


# One for the process, since the backward pass calls the shuffles and can be handed nothing.
meter = Meter()
