"""The schedules and programs that compete for each size of one collective, and their baselines.

A baseline is timed on the same links as a program, and pays the same for its protocol. It is
spared the limits of the runtime's interpreter, which the library's own kernels do not have.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.timing import TimeModel, size_text
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, option
from tightcut.runtimes.collective.drafts import Settings
from tightcut.runtimes.collective.msccl.program import PROTOCOLS
from tightcut.runtimes.collective.targets import Target
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.export_fitting import Fitted
from tightcut.solvers.collective.latency.contest import Contest
from tightcut.solvers.collective.latency.portfolio import Choice
from tightcut.solvers.collective.latency.simulation import Simulator, fastest_among
from tightcut.solvers.collective.search import Options
from tightcut.solvers.collective.tuning.pool import Hope, ProgramPool
from tightcut.solvers.collective.tuning.ranges import LEAST_GAIN

# Of a time limit, for all trees and for those of lower heights. The rest is for baselines, step
# schedules and simulations. Without a limit they get so many seconds.
_TREE_SHARE, _FRONTIER_SHARE = 0.4, 0.1
_TREE_SECONDS, _FRONTIER_SECONDS = 20, 1.5
_SPARES = 6  # Schedules that are written at a size where the fastest makes no good program.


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
    """One collective at some sizes. `choices` has the fastest schedule at each of `sizes`.

    Those are the first of the wanted ones, as far as the clock has allowed, which `cut_short` then
    says. With `settings`, programs can be sought too.
    """

    def __init__(
        self,
        problem: Problem,
        model: TimeModel,
        sizes: Sequence[int],
        settings: Settings | None,
        clock: Clock,
    ) -> None:
        self.model, self._settings = model, settings
        for_trees, for_lower = clock.within(_TREE_SECONDS), _FRONTIER_SECONDS
        if clock.is_limited:
            for_trees = clock.share(_TREE_SHARE)
            for_lower = max(for_lower, _FRONTIER_SHARE * clock.seconds_left)
        self.search = methods.start(problem, for_trees, Options())
        contest = Contest(self.search, model, sizes, for_lower, clock)
        self._portfolio = contest.portfolio
        if not contest.rivals and not clock.is_limited:
            raise InputError("no baseline can be laid out on this fabric, so no gain is known")
        self._names = [name for name, own in contest.rivals.items() for _ in own]
        self._baselines = [schedule for own in contest.rivals.values() for schedule, _ in own]
        # By the schedule's identity, and by whether its messages are followed by flags.
        self._simulators = {
            (id(schedule), False): simulator
            for own in contest.rivals.values()
            for schedule, simulator in own
        }
        self.choices: list[Choice] = []
        self._rivals: list[Rival] = []  # As schedules, and then with the better protocol.
        self._kernel_rivals: list[Rival] = []
        for size in sizes if contest.rivals else ():
            if self.choices and not clock.seconds_left:
                break
            clock.report("simulating", len(self.choices) / len(sizes))
            if (choice := contest.fastest(size)) is None:
                raise InputError("no schedule was found")
            self.choices.append(choice)
            self._rivals.append(self._rival(size, [None]))
            if settings:
                usual = [*dict.fromkeys(("Simple", "LL", *settings.protocols))]
                self._kernel_rivals.append(self._rival(size, usual))
        self.sizes, self.cut_short = sizes[: len(self.choices)], [*contest.cut_short]
        if len(self.sizes) < len(sizes):
            first = size_text(sizes[len(self.sizes)])
            self.cut_short.append(f"there was no time for {first} or more ({option('time_limit')})")

    def schedules(self) -> tuple[list[Choice], Entrants]:
        """The different choices, timed as schedules, as the baselines then are too."""
        rivals = self._rivals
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

    def programs(self, spans: Sequence[range], clock: Clock) -> tuple[list[Fitted], Entrants]:
        """Programs for the sizes at which a schedule beats the baselines, the largest first."""
        settings, rivals = self._settings, self._kernel_rivals
        assert settings is not None
        if settings.target is Target.MSCCLPP:
            settings = replace(settings, protocols=["Simple"])
        settings = replace(settings, sizes=self.sizes)
        pool = ProgramPool(self.search, self.model, settings, spans, clock)
        try:
            hopes = cache(lambda at: self._hopes(self._chosen_near(at), settings, at))
            spares = partial(self._spare_hopes, settings, clock)
            pool.fill(hopes, spares, [rival.seconds / LEAST_GAIN for rival in rivals])
        except OutOfTimeError:
            self.cut_short.append(
                f"the search for programs ran out of time ({option('time_limit')})"
            )
        return pool.programs, Entrants(pool.seconds, rivals).after(self.model.launch)

    def _hopes(self, near: Sequence[Schedule], settings: Settings, at: int) -> list[Hope]:
        """For each protocol in which one beats the rival, the fastest schedule; the best first."""
        hopes = []
        for protocol in settings.protocols:
            index, seconds = self._fastest(near, self.sizes[at], protocol)
            if seconds * LEAST_GAIN <= self._kernel_rivals[at].seconds:
                hopes.append(Hope(near[index], protocol, seconds))
        return sorted(hopes, key=lambda hope: hope.seconds)

    def _spare_hopes(self, settings: Settings, clock: Clock, at: int) -> Iterator[Hope]:
        """Of runners-up. The winner may have too many peers, or messages in scattered pieces."""
        to_beat = self._kernel_rivals[at].seconds / LEAST_GAIN
        for schedule in islice(
            self._portfolio.faster_than(to_beat, self.sizes[at], clock), _SPARES
        ):
            yield from self._hopes([schedule], settings, at)[:1]

    def _chosen_near(self, at: int) -> list[Schedule]:
        """A protocol doubles the bytes or the delays, so it may favour a neighbour's choice."""
        near = self.choices[max(0, at - 1) : at + 2]
        return [*{id(choice.schedule): choice.schedule for choice in near}.values()]

    def _rival(self, size: int, protocols: Sequence[str | None]) -> Rival:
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
