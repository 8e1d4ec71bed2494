"""The schedules and programs that compete for each size of one collective, and their baselines.

A baseline is timed on the same links as a program, and pays the same for its protocol. It is
spared the limits of the runtime's interpreter, which the library's own kernels do not have.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError
from tightcut.runtimes.collective.drafts import Settings
from tightcut.runtimes.collective.msccl.program import PROTOCOLS
from tightcut.runtimes.collective.targets import Target
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.collective.export_fitting import (
    Fitted,
)
from tightcut.solvers.collective.latency.contest import Contest
from tightcut.solvers.collective.latency.portfolio import Choice
from tightcut.solvers.collective.latency.simulation import Simulator, fastest_among
from tightcut.solvers.collective.search import Search
from tightcut.solvers.collective.tuning.pool import Hope, ProgramPool
from tightcut.solvers.collective.tuning.ranges import LEAST_GAIN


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
        usual = [*dict.fromkeys(("Simple", "LL", *settings.protocols))]
        if settings.target is Target.MSCCLPP:
            settings = replace(settings, protocols=["Simple"])
        rivals = [self._rival(size, usual) for size in self.sizes]
        hopes = [self._hopes(at, settings, rival) for at, rival in enumerate(rivals)]
        pool = ProgramPool(self.search, self.model, replace(settings, sizes=self.sizes), spans)
        pool.fill(hopes, [rival.seconds / LEAST_GAIN for rival in rivals])
        return pool.programs, Entrants(pool.seconds, rivals).after(self.model.launch)

    def _hopes(self, at: int, settings: Settings, rival: Rival) -> list[Hope]:
        """For each protocol in which one beats the rival, the fastest schedule; the best first."""
        near, hopes = self._chosen_near(at), []
        for protocol in settings.protocols:
            index, seconds = self._fastest(near, self.sizes[at], protocol)
            if seconds * LEAST_GAIN <= rival.seconds:
                hopes.append(Hope(near[index], protocol, seconds))
        return sorted(hopes, key=lambda hope: hope.seconds)

    def _chosen_near(self, at: int) -> list[Schedule]:
        """A protocol doubles the bytes or the delays, so it may favour a neighbour's choice."""
        near = self.choices[max(0, at - 1) : at + 2]
        return [*{id(choice.schedule): choice.schedule for choice in near}.values()]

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
