"""The schedules and programs that compete for each size of one collective, and their baselines.

A baseline is timed on the same links as a program, and pays the same for its protocol. It is
spared the limits of the runtime's interpreter, which the library's own kernels do not have.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError
from tightcut.runtimes.collective.chunks import LimitError, least_chunks, parts_of
from tightcut.runtimes.collective.drafts import Candidate, Settings
from tightcut.runtimes.collective.msccl.program import PROTOCOLS
from tightcut.runtimes.collective.network import SEARCH_MESSAGES, Fabric
from tightcut.runtimes.collective.targets import Target, branching_switch
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.collective.export_fitting import (
    Fitted,
    as_it_is,
    fitted_program,
    solved_afresh,
)
from tightcut.solvers.collective.latency.contest import Contest
from tightcut.solvers.collective.latency.portfolio import Choice
from tightcut.solvers.collective.latency.simulation import Simulator, fastest_among
from tightcut.solvers.collective.search import Search
from tightcut.solvers.collective.tuning.ranges import LEAST_GAIN

_CLOSE = 1.05  # No other program is sought where one is this near to its schedule's time.
_SEARCHES_APART = 16  # Trees are fitted at sizes so far apart. A program suits about that range.
_SEARCH_EFFORT = 0.3  # For each of those, as a part of what `export` spends.
_BANDWIDTH_BOUND = 0.25  # Trees are not fitted where moving the bytes is less of the time.
_HOPELESS = 1.5  # A program that is so much slower than the baseline is timed no further out.


class Rival(NamedTuple):
    """The fastest baseline at one size."""

    name: str
    seconds: float


class Entrants(NamedTuple):
    """`seconds` has each entrant's time at each size, infinite where it is out of the running."""

    seconds: list[list[float]]
    rivals: list[Rival]

    def after(self, launch: float) -> "Entrants":
        return Entrants(
            [[launch + float(seconds) for seconds in own] for own in self.seconds],
            [rival._replace(seconds=launch + float(rival.seconds)) for rival in self.rivals],
        )


@dataclass(frozen=True)
class _WithFlags(TimeModel):
    """The Simple protocol: a flag follows each message, and takes the route's delay again."""

    def link_delays(self, topology: Topology) -> list[float]:
        return [2 * delay for delay in super().link_delays(topology)]


class Tuning:
    """One collective at these `sizes`. `choices` has the fastest schedule at each."""

    def __init__(
        self, search: Search, model: TimeModel, sizes: Sequence[int], seconds: float
    ) -> None:
        """Trees of lower heights get `seconds`."""
        self.search, self.model, self.sizes = search, model, sizes
        self.contest = contest = Contest(search, model, sizes, seconds)
        self.choices: list[Choice] = []
        for size in sizes:
            search.clock.report("simulating", len(self.choices) / len(sizes))
            if (choice := contest.fastest(size)) is None:
                raise InputError("no schedule was found")
            self.choices.append(choice)
        if not contest.rivals:
            raise InputError("no baseline can be laid out on this fabric, so no gain is known")
        self._names = [name for name, own in contest.rivals.items() for _ in own]
        self._baselines = [schedule for own in contest.rivals.values() for schedule, _ in own]
        # By the schedule's identity, and by whether its messages are followed by flags.
        self._simulators = {
            (id(schedule), False): simulator
            for own in contest.rivals.values()
            for schedule, simulator in own
        }

    def schedules(self) -> tuple[list[Choice], Entrants]:
        """The different choices, timed as schedules, as the baselines then are too."""
        rivals = [self._rival(size, [None]) for size in self.sizes]
        distinct = [*{id(choice.schedule): choice for choice in self.choices}.values()]
        seconds = [
            [
                self._simulator(own.schedule).settled(size).seconds
                if any(own.schedule is near for near in self._chosen_near(at))
                and self.choices[at].timing.seconds * LEAST_GAIN <= rivals[at].seconds
                else math.inf
                for at, size in enumerate(self.sizes)
            ]
            for own in distinct
        ]
        return distinct, Entrants(seconds, rivals).after(self.model.launch)

    def programs(self, settings: Settings, spans: Sequence[range]) -> tuple[list[Fitted], Entrants]:
        """Programs for the sizes at which a schedule beats the baselines, the largest first."""
        search, problem = self.search, self.search.problem
        usual = dict.fromkeys(("Simple", "LL", *settings.protocols))
        protocols = ["Simple"] if settings.target is Target.MSCCLPP else settings.protocols
        entrants = Entrants([], [self._rival(size, [*usual]) for size in self.sizes])
        fabric, programs = Fabric(problem.topology, self.model), list[Fitted]()

        clock = search.clock.unlimited()

        def enter(fit: Callable[[Settings], Fitted], at: int, protocols: Sequence[str]) -> None:
            with suppress(LimitError):
                fitted = fit(own := replace(settings, sizes=[self.sizes[at]], protocols=protocols))
                entrants.seconds.append(self._timed(fitted, own, fabric, spans, entrants.rivals))
                programs.append(fitted)

        @cache
        def trees() -> Schedule:
            if search.best and self._suits(search.best, settings):
                return search.best
            return solved_afresh(problem.without_branching, clock)

        def searched(own: Settings) -> Fitted:
            return fitted_program(
                problem, trees(), own, fabric, clock, keep=False, effort=_SEARCH_EFFORT
            )

        written, last_search = set(), math.inf
        for at, size in reversed([*enumerate(self.sizes)]):
            clock.report("fitting programs", 1 - at / len(self.sizes))
            near, best_hope = self._chosen_near(at), math.inf
            hopes = {name: self._fastest(near, size, name) for name in protocols}
            for protocol, (index, hope) in sorted(hopes.items(), key=lambda item: item[1][1]):
                if hope * LEAST_GAIN > entrants.rivals[at].seconds or _is_met(entrants, at, hope):
                    break
                schedule, best_hope = near[index], min(best_hope, hope)
                chunks = _chunks(least_chunks(problem, schedule), size, protocol)
                if (key := (id(schedule), protocol, chunks)) not in written and not (
                    branching_switch(problem, schedule)
                ):
                    written.add(key)
                    candidate = Candidate(schedule, chunks)
                    enter(partial(as_it_is, problem, candidate, fabric, clock), at, [protocol])
            moving = size / float(search.bound or math.inf) / 1e9
            is_due = size * _SEARCHES_APART <= last_search
            if (
                is_due
                and moving >= _BANDWIDTH_BOUND * best_hope
                and not _is_met(entrants, at, best_hope)
            ):
                last_search = size
                enter(searched, at, protocols)
        return programs, entrants.after(self.model.launch)

    def _suits(self, schedule: Schedule, settings: Settings) -> bool:
        is_plan = settings.target is Target.MSCCLPP
        return is_plan or not branching_switch(self.search.problem, schedule)

    def _chosen_near(self, at: int) -> list[Schedule]:
        """A protocol doubles the bytes or the delays, so it may favour a neighbour's choice."""
        near = self.choices[max(0, at - 1) : at + 2]
        return [*{id(choice.schedule): choice.schedule for choice in near}.values()]

    def _timed(
        self,
        fitted: Fitted,
        settings: Settings,
        fabric: Fabric,
        spans: Sequence[range],
        rivals: Sequence[Rival],
    ) -> list[float]:
        """At the sizes that the program can serve, outwards from its own."""
        draft, seconds = fitted.draft, [math.inf] * len(self.sizes)
        passes, own = draft.passes(fabric), self.sizes.index(settings.sizes[0])
        multiple = draft.figures["chunks"] * settings.unit
        for positions in (range(own, len(seconds)), range(own - 1, -1, -1)):
            for at in positions:
                size = self.sizes[at]
                # A size that the ranks cannot share equally stands for those near it that they can.
                is_shared = not size % (parts_of(self.search.problem) * settings.unit)
                if size < multiple or (is_shared and size % multiple):
                    continue
                if spans[at].stop <= draft.capacity:
                    seconds[at] = fitted.seconds.get(size) or passes.seconds(size, SEARCH_MESSAGES)
                    if seconds[at] > _HOPELESS * rivals[at].seconds:
                        break
        return seconds

    def _rival(self, size: int, protocols: Sequence[str | None]) -> Rival:
        self.search.clock.report("simulating the baselines")
        timings = (self._fastest(self._baselines, size, name) for name in protocols)
        index, seconds = min(timings, key=lambda timing: timing[1])
        return Rival(self._names[index], seconds)

    def _fastest(
        self, schedules: Sequence[Schedule], size: int, protocol: str | None
    ) -> tuple[int, float]:
        """Which is the fastest, and its time, with what the protocol costs if there is one."""
        costs = PROTOCOLS[protocol] if protocol else None
        has_flags = bool(costs and costs.has_separate_flag)
        simulators = [self._simulator(schedule, has_flags) for schedule in schedules]
        index, timing = fastest_among(simulators, round(size * costs.inflation) if costs else size)
        return index, timing.seconds

    def _simulator(self, schedule: Schedule, has_flags: bool = False) -> Simulator:
        if (key := (id(schedule), has_flags)) not in self._simulators:
            model = _WithFlags(**vars(self.model)) if has_flags else self.model
            self._simulators[key] = Simulator(self.search.problem, schedule, model)
        return self._simulators[key]


def _is_met(entrants: Entrants, at: int, hope: float) -> bool:
    enough = min(hope * _CLOSE, entrants.rivals[at].seconds / LEAST_GAIN)
    return any(own[at] <= enough for own in entrants.seconds)


def _chunks(least: int, size: int, protocol: str) -> int:
    """A schedule's pieces are halved, up to twice, until each goes in one pass of the kernel."""
    counts = least, 2 * least
    return next((n for n in counts if n * PROTOCOLS[protocol].payload >= size), 4 * least)
