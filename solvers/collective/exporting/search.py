"""Looks for the program that is fastest, under its runtime's rules, at the sizes that it serves.

First each family of schedules is tried once, in a number of chunks that suits the size. The best
are then tried in fewer or more chunks for as long as that helps, and the best programs are written
in other styles, one change at a time. Each of the three has its share of a fixed amount of work, so
without a time limit the search always gives the same file. It ends early near the optimum.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from heapq import nsmallest
from statistics import geometric_mean
from typing import NamedTuple

from tightcut.certificates.collective.schedule import Usage, check_schedule
from tightcut.certificates.collective.verdict import check_limits
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError
from tightcut.runtimes.collective.chunks import LimitError, parts_of
from tightcut.runtimes.collective.drafts import MAX_RESIDENT_BLOCKS, Draft, Settings
from tightcut.runtimes.collective.msccl.program import MAX_COUNT, PROTOCOLS
from tightcut.runtimes.collective.network import Fabric
from tightcut.runtimes.collective.targets import Target
from tightcut.runtimes.long_work import watched_by
from tightcut.solvers.clock import Clock, OutOfTimeError, now
from tightcut.solvers.collective.exporting.families import Family
from tightcut.solvers.collective.exporting.scripts import SEARCH_MESSAGES, Passes
from tightcut.solvers.collective.exporting.styles import (
    JUSTIFIED,
    STAGGERED,
    Candidate,
    Style,
    draft,
    passes_of,
)
from tightcut.solvers.collective.graphs.native_hops import on_native_routes

# So many chunks still divide every power-of-two message of 2 KiB or more in 4-byte elements.
_USUAL_CHUNKS = 512
_FIRST_CHUNK_BYTES = 1 << 19  # Smaller ones cost more in latency than they gain by pipelining.
_FIRST_CHUNKS_PER_RANK = 16  # With so many, a pass's start and end are a small part of it.
_FIRST_MOVES = 16_000  # At most, where fewer chunks will do.
_MOST_MOVES = 120_000  # In all the programs tried. Each takes about 25 microseconds.
_LEAST_MOVES = 2_000  # What even the smallest program counts for, since it is run in many passes.
_SURVEY, _CLIMB = 0.35, 0.7  # The parts of the work after which those stages end.
SEARCH_SHARE = 0.5  # Of a time limit. The rest is for checking the program.
_CHECK_COST = 3  # That takes at most about so many times as long as writing and timing it.
_BLOCK_COST = 1 / 2500  # Ten blocks more must gain 0.4% of the time.
_CLOSE_ENOUGH = 0.97  # Of the optimum in steady state.
_LATER_CLOSE_ENOUGH = 0.95  # Once a quarter of the work is done.
_FAIR = 0.7  # Of the same. Until a program's links allow this, the work is not limited.
_WORTH_CLIMBING = 1.25  # A family that starts so much slower than the best is left.
_RESTYLED = 5  # Schedules. The fastest in its plainest style need not be so in its best.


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

    `effort` scales the work that it may do. It `is_cut_short` if the clock has ended it.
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
        self._leaders: list[Trial] = []  # The best schedules, in their plainest styles.
        self._inflation = min(PROTOCOLS[name].inflation for name in settings.protocols)
        self._is_plan, self._moves = settings.target is Target.MSCCLPP, 0
        self._size = geometric_mean(settings.sizes)
        self._search_clock, self.is_cut_short = clock.share(SEARCH_SHARE), False

    @property
    def is_close(self) -> bool:
        if self.best is None:
            return False
        goal = self.goal * 1e9 / PROTOCOLS[self.settings.protocols[0]].inflation
        enough = _CLOSE_ENOUGH if self._moves < self._most_moves / 4 else _LATER_CLOSE_ENOUGH
        return self._size / geometric_mean(self.best.seconds) >= enough * goal

    def _has_spent(self, part: float = 1) -> bool:
        if self.best and self.clock.is_limited and not self._search_clock.seconds_left:
            self.is_cut_short = True
            return True
        is_fair = self.best is not None and self.best.ceiling >= _FAIR * self.goal
        return self._moves > part * self._most_moves * (1 if is_fair else 5 if self.best else 20)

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

    def explore(self, families: Iterable[Family]) -> None:
        firsts: list[tuple[Trial, Family]] = []
        for family in families:
            if trial := self._first_of(family):
                firsts.append((trial, family))
            if self.is_close or self._has_spent(_SURVEY if self.best else 1):
                break
        for trial, family in sorted(firsts, key=lambda first: first[0].cost):
            self._climb(family, trial)
            if self.is_close:
                return

    def _first_of(self, family: Family) -> Trial | None:
        counts, ranks = self.counts(), len(self.problem.topology.ranks)
        hops = (ranks - 1) * max(1, len(self.problem.operations[0].collective.phases))
        wanted = min(self.settings.sizes[0] / _FIRST_CHUNK_BYTES, _FIRST_MOVES / hops)
        if not self.problem.operations[0].collective.is_rooted:
            wanted = max(
                ranks, min(wanted, ranks * (1 if self._is_plan else _FIRST_CHUNKS_PER_RANK))
            )
        for count in reversed([own for own in counts if own <= wanted] or counts[:1]):
            candidate = self._made_by(family, count)
            if candidate and (usage := self._usage_of(candidate)):
                if self._is_outrun(usage, _WORTH_CLIMBING):
                    return None
                if trial := self._plainly(candidate, usage):
                    return trial
            if self._has_spent():
                break
        return None

    def _climb(self, family: Family, best: Trial) -> None:
        assert self.best is not None
        counts = self.counts()
        start = counts.index(best.candidate.chunks)
        is_coarse = best.ceiling < self.best.ceiling and self._is_plan
        is_behind = best.cost > _WORTH_CLIMBING * self.best.cost
        if is_behind and not is_coarse and len(counts) > start + 3:
            return
        for others in (counts[:start][::-1], counts[start + 1 :]):
            first, misses = best, 0
            for count in others:
                if self._has_spent(_CLIMB) or (self.is_close and count > best.candidate.chunks):
                    break
                trial = self.offer(self._made_by(family, count))
                if trial and trial.cost < best.cost:
                    best, misses = trial, 0
                elif (misses := misses + 1) > (self._is_plan and count > best.candidate.chunks):
                    break
            if best is not first:
                break

    def _made_by(self, family: Family, count: int) -> Candidate | None:
        try:
            with watched_by(partial(self._step, "making a schedule")):
                candidate = family(count)
        except OutOfTimeError:
            self.is_cut_short = True
            return None
        if candidate and candidate.plan:  # Growing it took about as long as writing it will.
            self._moves += candidate.schedule.route_uses
        return candidate

    def _step(self, stage: str) -> None:
        """The first program may take all the time."""
        (self._search_clock if self.best else self.clock).step(stage)

    def offer(self, candidate: Candidate | None) -> Trial | None:
        """Try a schedule in the plainest style that fits, if its links let it beat the best."""
        if candidate and (usage := self._usage_of(candidate)) and not self._is_outrun(usage):
            return self._plainly(candidate, usage)
        return None

    def _usage_of(self, candidate: Candidate) -> Usage | None:
        """None unless it keeps to the problem's limits."""
        self.clock.report(f"trying a program of {candidate.chunks} chunks")
        routed = on_native_routes(self.problem, candidate.schedule)
        usage = check_schedule(self.problem.with_any_trees, routed)
        try:
            check_limits(self.problem, routed, usage)
        except CheckError:
            return None
        return usage

    def _is_outrun(self, usage: Usage, by: float = 1) -> bool:
        """Whether its busiest link alone takes so many times as long as the best program.

        A plan starts in the fewest chunks, which say little of what more of them would allow.
        """
        if self.best is None or (self._is_plan and by > 1):
            return False
        least = self._size / float(usage.algbw(self.problem.topology)) / 1e9
        return least * self._inflation > by * self.best.cost

    def _plainly(self, candidate: Candidate, usage: Usage) -> Trial | None:
        stages = MAX_RESIDENT_BLOCKS if self._is_plan else 1
        style = Style(self.settings.protocols[0], stages=stages)
        longest = 1 if self._is_plan else min(MAX_COUNT, _longest_move(candidate))
        # The messages of a step schedule are to stay whole.
        lengths = [longest] if candidate.schedule.sends else sorted({1, min(4, longest), longest})
        for length in lengths:
            if trial := self._attempt(candidate, style._replace(length=length), usage):
                self._leaders = nsmallest(
                    _RESTYLED, [*self._leaders, trial], key=lambda own: own.cost
                )
                return trial
        return None

    def restyle(self) -> None:
        """Change one thing at a time in each of the best programs, and keep what helps."""
        for place, leader in enumerate(self._leaders):
            if not place or not (self.is_close or self._is_outrun(leader.usage)):
                self._restyle(leader)

    def _restyle(self, best: Trial) -> None:
        tried = {best.style}
        while not self._has_spent():
            style = next((own for own in self._variations(best) if own not in tried), None)
            if style is None:
                return
            tried.add(style)
            self.clock.report("trying other styles of the program")
            trial = self._attempt(best.candidate, style, best.usage)
            if trial and trial.cost < best.cost:
                best = trial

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
        if not self.is_close and chunk_bytes > PROTOCOLS[style.protocol].payload:
            yield style._replace(stages=2)
        if not self.is_close and figures["channels"] > 1 and settings.instances * style.width == 1:
            yield style._replace(in_series=True)
        if style.length < (longest := min(MAX_COUNT, _longest_move(trial.candidate))):
            yield from (style._replace(length=min(longest, n)) for n in (2 * style.length, longest))
        if not self.is_close:
            yield from (style._replace(order=order) for order in (JUSTIFIED, STAGGERED))
            if chunk_bytes > 2 * PROTOCOLS[style.protocol].payload:
                yield style._replace(stages=MAX_RESIDENT_BLOCKS)
            yield style._replace(width=2)

    def _attempt(self, candidate: Candidate, style: Style, usage: Usage) -> Trial | None:
        start = now()
        try:
            with watched_by(partial(self._step, "writing and timing a program")):
                written = draft(self.problem, candidate, style, self.settings, self.fabric)
                passes = passes_of(written.program, self.fabric)
                seconds = [passes.seconds(size, SEARCH_MESSAGES) for size in self.settings.sizes]
        except LimitError as error:
            self.refusals.append(error)
            self._moves += candidate.schedule.route_uses // 4  # Most are refused early.
            return None
        except OutOfTimeError:
            if self.best is None:
                raise
            self.is_cut_short = True
            return None
        self._moves += max(passes.messages, _LEAST_MOVES)
        if self.best and _CHECK_COST * (now() - start) > self.clock.seconds_left:
            self.is_cut_short = True
            return None
        ceiling = float(usage.algbw(self.problem.topology))
        trial = Trial(candidate, style, written, passes, usage, ceiling, seconds)
        if self.best is None or trial.cost < self.best.cost:
            self.best = trial
        return trial


def _longest_move(candidate: Candidate) -> int:
    """The most chunks that go the same way together."""
    schedule = candidate.schedule
    if schedule.sends:
        return MAX_COUNT
    shares = [*(tree.share for tree in schedule.trees), *(one.share for one in schedule.transfers)]
    return int(max(shares) * candidate.chunks)
