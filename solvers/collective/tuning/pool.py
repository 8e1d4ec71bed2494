"""Writes few programs that between them serve many sizes well.

Writing and timing a program are both costly. So the sizes are taken from the largest down, a
program is timed at the next size only while it keeps up, and a new one is written only where those
fall short of what a schedule promises.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from tightcut.instances.collective.timing import TimeModel
from tightcut.runtimes.collective.chunks import LimitError, least_chunks, parts_of
from tightcut.runtimes.collective.drafts import Settings
from tightcut.runtimes.collective.msccl.program import PROTOCOLS
from tightcut.runtimes.collective.network import Fabric
from tightcut.runtimes.collective.step_chunks import coarsened
from tightcut.runtimes.collective.targets import Target, branching_switch
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.export_fitting import (
    Fitted,
    as_it_is,
    fitted_program,
    solved_afresh,
)
from tightcut.solvers.collective.exporting.scripts import SEARCH_MESSAGES, Passes
from tightcut.solvers.collective.exporting.styles import Candidate
from tightcut.solvers.collective.search import Search

_CLOSE = 1.05  # No other program is sought where one is this near to its schedule's time.
_BEHIND = 1.1  # A program that is so much slower than the best is timed at no smaller size.
_SEARCHES_APART = 16  # Trees are fitted at sizes so far apart. A program suits about that range.
_SEARCH_EFFORT = 0.2  # For each of those, as a part of what `export` spends.
_BANDWIDTH_BOUND = 0.25  # Trees are not fitted where moving the bytes is less of the time.
_MOST_CHUNKS_MOVED = 20_000  # By a schedule whose pieces are cut finer than they need be.


class Hope(NamedTuple):
    """A schedule's time with a protocol's costs, before any runtime's rules."""

    schedule: Schedule
    protocol: str
    seconds: float


class ProgramPool:
    """`seconds` has each program's time at each of the settings' sizes, or else infinity.

    A size stands for the messages of its `span`.
    """

    def __init__(
        self,
        search: Search,
        model: TimeModel,
        settings: Settings,
        spans: Sequence[range],
        clock: Clock,
    ) -> None:
        self.programs: list[Fitted] = []
        self.seconds: list[list[float]] = []
        self._search, self._settings, self._spans = search, settings, spans
        self._problem, self._clock = search.problem, clock
        self._fabric = Fabric(search.problem.topology, model)
        self._running: dict[int, Passes] = {}  # The programs that keep up, by their numbers.
        self._written: dict[tuple[int, str, int], range] = {}  # Its number, unless it did not fit.

    def fill(
        self,
        hopes: Callable[[int], Sequence[Hope]],
        spares: Callable[[int], Iterable[Hope]],
        to_beat: Sequence[float],
    ) -> None:
        """All are for each size. One without hopes is passed over. The clock may end it."""
        last_search, sizes = math.inf, self._settings.sizes
        hopeful: list[int] = []
        for at in reversed(range(len(sizes))):
            self._clock.step("fitting programs", 1 - at / len(sizes))
            if not hopes(at):
                continue
            hopeful.insert(0, at)
            for number in self._running:
                self._time(number, at)
            known, least = len(self.programs), hopes(at)[0].seconds
            for hope in hopes(at):
                if self._best(at) > min(hope.seconds * _CLOSE, to_beat[at]):
                    self._write(hope, at)
            moving = sizes[at] / float(self._search.bound or math.inf) / 1e9
            is_latency_bound = moving < _BANDWIDTH_BOUND * least
            for hope in spares(at) if is_latency_bound and self._best(at) > to_beat[at] else ():
                self._write(hope, at)
                if self._best(at) <= to_beat[at]:
                    break
            is_due = sizes[at] * _SEARCHES_APART <= last_search
            is_short = self._best(at) > min(least * _CLOSE, to_beat[at])
            if is_due and is_short and not is_latency_bound:
                last_search = sizes[at]
                self._enter(self._searched, at, self._settings.protocols)
            for number in range(known, len(self.programs)):  # It may lead at larger sizes too.
                before = at
                for above in hopeful[1:]:
                    if self.seconds[number][before] > min(self._best(before), to_beat[before]):
                        break
                    self._time(number, before := above)
            slowest = _BEHIND * min(self._best(at), to_beat[at])
            self._running = {
                n: passes for n, passes in self._running.items() if self.seconds[n][at] <= slowest
            }

    def _best(self, at: int) -> float:
        return min((own[at] for own in self.seconds), default=math.inf)

    def _write(self, hope: Hope, at: int) -> None:
        """Its pieces are halved, up to twice, until each goes in one pass of the kernel."""
        schedule, protocol = coarsened(self._problem, hope.schedule), hope.protocol
        chunks = least = least_chunks(self._problem, schedule)
        while (
            chunks < 4 * least
            and chunks * PROTOCOLS[protocol].payload < self._settings.sizes[at]
            and 2 * chunks * len(self._fabric.ranks) <= _MOST_CHUNKS_MOVED
        ):
            chunks *= 2
        key = id(hope.schedule), protocol, chunks
        for number in self._written.get(key, ()):  # It may have fallen behind at a larger size.
            self._running[number] = self.programs[number].passes
            self._time(number, at)
        if key in self._written or not self._divides(chunks, at):
            return
        known = len(self.programs)
        if not branching_switch(self._problem, schedule):
            candidate = Candidate(schedule, chunks)
            fit = partial(as_it_is, self._problem, candidate, self._fabric, self._clock)
            self._enter(fit, at, [protocol])
        self._written[key] = range(known, len(self.programs))

    @cached_property
    def _trees(self) -> Schedule:
        best, is_plan = self._search.best, self._settings.target is Target.MSCCLPP
        if best and (is_plan or not branching_switch(self._problem, best)):
            return best
        return solved_afresh(self._problem.without_branching, self._clock)

    def _searched(self, settings: Settings) -> Fitted:
        given = self._problem, self._trees, settings, self._fabric, self._clock
        return fitted_program(*given, keep=False, effort=_SEARCH_EFFORT)

    def _enter(self, fit: Callable[[Settings], Fitted], at: int, protocols: Sequence[str]) -> None:
        sizes, number = self._settings.sizes, len(self.programs)
        with suppress(LimitError):
            fitted = fit(replace(self._settings, sizes=[sizes[at]], protocols=protocols))
            self.programs.append(fitted)
            self.seconds.append([math.inf] * len(sizes))
            self._running[number] = fitted.passes
            self._time(number, at)

    def _time(self, number: int, at: int) -> None:
        draft, size = self.programs[number].draft, self._settings.sizes[at]
        if self._divides(draft.figures["chunks"], at) and self._spans[at].stop <= draft.capacity:
            self.seconds[number][at] = self._running[number].seconds(size, SEARCH_MESSAGES)

    def _divides(self, chunks: int, at: int) -> bool:
        """A size that the ranks cannot share equally stands for those near it that they can."""
        size, unit = self._settings.sizes[at], self._settings.unit
        is_shared = not size % (parts_of(self._problem) * unit)
        return size >= chunks * unit and not (is_shared and size % (chunks * unit))
