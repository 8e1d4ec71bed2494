"""A schedule of jobs, and the evidence for its bounds. Times are the problem's ticks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from operator import add
from types import MappingProxyType
from typing import NamedTuple

from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.schedules.status import Stop

Ticks = int | Fraction
ResourceName = int | str  # As `certificates.jobs.resources` describes them.


class Pause(NamedTuple):
    """A job is pre-empted at `stop`, and resumes on `gpus` at `resume`."""

    stop: Ticks
    resume: Ticks
    gpus: Sequence[int]


class Stint(NamedTuple):
    """A time for which a job holds some GPUs without a break."""

    start: Ticks
    end: Ticks
    job: int
    gpus: Sequence[int]


class Schedule(NamedTuple):
    """For each job of the problem, when and on which GPUs it starts, and any `pauses` in order."""

    starts: Sequence[Ticks]
    gpus: Sequence[Sequence[int]]
    pauses: Mapping[int, Sequence[Pause]] = MappingProxyType({})

    def waits(self, problem: Problem) -> list[Ticks]:
        """By how much each job ends later than it could have. Pauses and restarts count."""
        waits = [start - submit for start, submit in zip(self.starts, problem.submits, strict=True)]
        for job, pauses in self.pauses.items():
            waits[job] += sum(resume - stop + problem.restart_ticks for stop, resume, _ in pauses)
        return waits

    def ends(self, problem: Problem) -> list[Ticks]:
        if not self.pauses:
            return list(map(add, self.starts, problem.durations))
        parts = zip(problem.submits, self.waits(problem), problem.durations, strict=True)
        return [submit + wait + duration for submit, wait, duration in parts]

    def stints(self, problem: Problem) -> Iterator[Stint]:
        """Job after job."""
        runs = zip(self.starts, self.ends(problem), range(len(self.gpus)), self.gpus, strict=True)
        return self._with_pauses(runs) if self.pauses else map(Stint._make, runs)

    def _with_pauses(
        self, runs: Iterable[tuple[Ticks, Ticks, int, Sequence[int]]]
    ) -> Iterator[Stint]:
        for start, end, job, gpus in runs:
            for pause in self.pauses.get(job, ()):
                yield Stint(start, pause.stop, job, gpus)
                _, start, gpus = pause
            yield Stint(start, end, job, gpus)


class Prices(NamedTuple):
    """Rent for resources, in ticks of waiting.

    From `times[k]` to `times[k + 1]`, a unit of resource h costs `rates[h][k] / denominator` a
    tick. Outside these times all is free.
    """

    times: Sequence[int]
    rates: Mapping[ResourceName, Sequence[int]]
    denominator: int


class ConflictCuts(NamedTuple):
    """Prices, and the share of each job's wait that wide jobs pay, over the same denominator."""

    prices: Prices
    shares: Sequence[int]


class State(NamedTuple):
    """Where a schedule stands once some jobs have started, in order of time.

    Bit j of `started` is set if job j has. `cost` is their total wait, or their latest end.
    `ready` says when each GPU can next be given out, node after node, each node's in order.
    """

    started: int
    cost: int
    ready: tuple[int, ...]


class StateProof(NamedTuple):
    """No schedule has a total wait, or a makespan, below `target`.

    `pooled_states` are those of one node that has all the cluster's GPUs.
    """

    objective: Objective
    target: int
    states: Sequence[State]
    pooled_states: Sequence[State]


class Certificate(NamedTuple):
    """Each part gives a bound by itself, but that `proof` relies on `prices`."""

    prices: Prices | None = None
    proof: StateProof | None = None
    cuts: ConflictCuts | None = None
    starvation_prices: Prices | None = None


@dataclass(frozen=True)
class Solution:
    problem: Problem
    schedule: Schedule
    method: str
    certificate: Certificate = field(default_factory=Certificate)
    objective: Objective = Objective.MEAN_WAIT
    stop: Stop = Stop.FINISHED
