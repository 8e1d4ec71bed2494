"""Looks for the program that is fastest, under its runtime's rules, at the sizes that it serves.

Each family of schedules is tried in a number of chunks that suits the size, and then in fewer or
more for as long as that helps. The best is then written in other styles, one change at a time. The
search ends when a program is close to the optimum, or after a fixed amount of work, so it always
gives the same file.
"""

from collections.abc import Iterator, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from tightcut.certificates.collective.schedule import Usage, check_schedule
from tightcut.certificates.collective.verdict import check_limits
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError
from tightcut.runtimes.collective.chunks import LimitError, parts_of
from tightcut.runtimes.collective.drafts import (
    MAX_RESIDENT_BLOCKS,
    Candidate,
    Draft,
    Settings,
    Style,
    draft,
)
from tightcut.runtimes.collective.msccl.program import MAX_COUNT, PROTOCOLS
from tightcut.runtimes.collective.network import SEARCH_MESSAGES, Fabric, Passes
from tightcut.runtimes.collective.targets import Target
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.exporting.families import Family

# So many chunks still divide every power-of-two message of 2 KiB or more in 4-byte elements.
_USUAL_CHUNKS = 512
_FIRST_CHUNK_BYTES = 1 << 19  # Smaller ones cost more in latency than they gain by pipelining.
_FIRST_CHUNKS_PER_RANK = 16  # With so many, a pass's start and end are a small part of it.
_FIRST_MOVES = 40_000  # At most, where fewer chunks will do.
_MOST_MOVES = 100_000  # In all the programs tried. Each takes about 0.1 ms.
_BLOCK_COST = 1 / 2500  # Ten blocks more must gain 0.4% of the time.
_CLOSE_ENOUGH = 0.97  # Of the optimum in steady state.
_LATER_CLOSE_ENOUGH = 0.95  # Once a quarter of the work is done.
_FAIR = 0.7  # Of the same. Until a program's links allow this, the work is not limited.
_WORTH_CLIMBING = 1.25  # A family that starts so much slower than the best is left.


class Trial(NamedTuple):
    """`seconds` are for each size. `ceiling` is the algbw that its busiest link allows."""

    candidate: Candidate
    style: Style
    draft: Draft
    passes: Passes
    usage: Usage
    ceiling: float
    seconds: Sequence[float]

    @property
    def cost(self) -> float:
        return geometric_mean(self.seconds) * (1 + _BLOCK_COST * self.draft.figures["blocks"])


class ProgramSearch:
    """`goal` is the best algbw known in steady state. `refusals` say why programs did not fit.

    `effort` scales the work that it may do.
    """

    def __init__(
        self,
        problem: Problem,
        goal: float,
        settings: Settings,
        fabric: Fabric,
        clock: Clock,
        effort: float = 1,
    ) -> None:
        self.problem, self.goal, self.settings = problem, goal, settings
        self.fabric, self.clock, self._most_moves = fabric, clock, effort * _MOST_MOVES
        self.best: Trial | None = None
        self.refusals: list[LimitError] = []
        self._is_plan, self._moves = settings.target is Target.MSCCLPP, 0
        self._size = geometric_mean(settings.sizes)

    @property
    def is_close(self) -> bool:
        if self.best is None:
            return False
        goal = self.goal * 1e9 / PROTOCOLS[self.settings.protocols[0]].inflation
        enough = _CLOSE_ENOUGH if self._moves < self._most_moves / 4 else _LATER_CLOSE_ENOUGH
        return self._size / geometric_mean(self.best.seconds) >= enough * goal

    @property
    def is_spent(self) -> bool:
        is_fair = self.best is not None and self.best.ceiling >= _FAIR * self.goal
        return self._moves > self._most_moves * (1 if is_fair else 5 if self.best else 20)

    def counts(self) -> list[int]:
        """Powers of two, for each rank where the message has a part for each, that divide it."""
        settings, ranks = self.settings, len(self.problem.topology.ranks)
        counts, most = [parts := parts_of(self.problem)], max(_USUAL_CHUNKS, 4 * ranks)
        unit, least = settings.unit, settings.sizes[0]
        # A size that no count divides will be rounded by its caller.
        must_divide = not least % (parts * unit)
        while (count := 2 * counts[-1]) <= min(most, least // unit):
            if must_divide and least % (count * unit):
                break
            counts.append(count)
        return counts

    def climb(self, family: Family) -> None:
        counts, ranks = self.counts(), len(self.problem.topology.ranks)
        hops = (ranks - 1) * max(1, len(self.problem.operations[0].collective.phases))
        wanted = min(self.settings.sizes[0] / _FIRST_CHUNK_BYTES, _FIRST_MOVES / hops)
        if not self.problem.operations[0].collective.is_rooted:
            wanted = max(
                ranks, min(wanted, ranks * (1 if self._is_plan else _FIRST_CHUNKS_PER_RANK))
            )
        start = max(0, sum(count <= wanted for count in counts) - 1)
        while (best := self.offer(family(counts[start]))) is None:
            if not start or self.is_spent:
                return
            start -= 1
        assert self.best is not None
        is_coarse = best.ceiling < self.best.ceiling and self._is_plan
        if (
            best.cost > _WORTH_CLIMBING * self.best.cost
            and not is_coarse
            and len(counts) > start + 3
        ):
            return
        for others in (counts[:start][::-1], counts[start + 1 :]):
            first, misses = best, 0
            for count in others:
                if self.is_spent or (self.is_close and count > best.candidate.chunks):
                    break
                trial = self.offer(family(count))
                if trial and trial.cost < best.cost:
                    best, misses = trial, 0
                elif (misses := misses + 1) > (self._is_plan and count > best.candidate.chunks):
                    break
            if best is not first:
                break

    def offer(self, candidate: Candidate | None) -> Trial | None:
        """Try a schedule in the plainest style that fits."""
        if candidate is None:
            return None
        self.clock.step(f"trying a program of {candidate.chunks} chunks")
        usage = check_schedule(self.problem.with_any_trees, candidate.schedule)
        try:
            check_limits(self.problem, candidate.schedule, usage)
        except CheckError:
            return None
        stages = MAX_RESIDENT_BLOCKS if self._is_plan else 1
        style = Style(self.settings.protocols[0], stages=stages)
        lengths = [1] if self._is_plan or candidate.plan else [1, 4, MAX_COUNT]
        if candidate.schedule.sends and not self._is_plan:  # Its messages are to stay whole.
            lengths = [MAX_COUNT]
        for length in lengths:
            if trial := self._attempt(candidate, style._replace(length=length), usage):
                return trial
            if len(candidate.schedule.trees) >= candidate.chunks * 2:  # No step can be longer.
                break
        return None

    def restyle(self) -> None:
        """Change one thing at a time in the best program, and keep what helps."""
        tried = set()
        while (best := self.best) and not self.is_spent:
            tried.add(best.style)
            style = next((own for own in self._variations(best) if own not in tried), None)
            if style is None:
                return
            tried.add(style)
            self.clock.step("trying other styles of the program")
            self._attempt(best.candidate, style, best.usage)

    def _variations(self, trial: Trial) -> Iterator[Style]:
        style, figures, settings = trial.style, trial.draft.figures, self.settings
        chunk_bytes = settings.sizes[-1] / figures["chunks"]
        is_latency_bound = self._size / geometric_mean(trial.seconds) < trial.ceiling * 1e9 / 2
        if self._is_plan:
            if not self.is_close:
                yield from (
                    style._replace(grain=style.grain * by)
                    for by in (0.5, 2)
                    if 1 / 8 < style.grain * by < 8
                )
                yield style._replace(width=2)
                yield style._replace(stages=1)
            return
        if is_latency_bound:
            yield from (style._replace(protocol=name) for name in settings.protocols)
        has_long_moves = len(trial.candidate.schedule.trees) < figures["chunks"]
        if has_long_moves and not trial.candidate.plan:
            yield from (
                style._replace(length=n) for n in (min(MAX_COUNT, 2 * style.length), MAX_COUNT)
            )
        if not self.is_close:
            yield style._replace(order=1 - style.order)
            if chunk_bytes > 2 * PROTOCOLS[style.protocol].payload:
                yield from (style._replace(stages=n) for n in (2, MAX_RESIDENT_BLOCKS))
            yield style._replace(width=2)

    def _attempt(self, candidate: Candidate, style: Style, usage: Usage) -> Trial | None:
        try:
            written = draft(self.problem, candidate, style, self.settings, self.fabric)
        except LimitError as error:
            self.refusals.append(error)
            self._moves += candidate.schedule.route_uses // 4  # Most are refused early.
            return None
        passes = written.passes(self.fabric)
        self._moves += max(passes.messages, SEARCH_MESSAGES // 2)
        seconds = [passes.seconds(size, SEARCH_MESSAGES) for size in self.settings.sizes]
        ceiling = float(usage.algbw(self.problem.topology))
        trial = Trial(candidate, style, written, passes, usage, ceiling, seconds)
        if self.best is None or trial.cost < self.best.cost:
            self.best = trial
        return trial
