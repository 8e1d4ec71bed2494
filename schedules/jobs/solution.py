"""A schedule of jobs, and the evidence for its bounds. Times are the problem's ticks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.schedules.status import Stop


class Schedule(NamedTuple):
    """For each job of the problem, when it starts and which GPUs it holds until it ends."""

    starts: Sequence[int | Fraction]
    gpus: Sequence[Sequence[int]]


class Prices(NamedTuple):
    """Rent for capacity, in ticks of waiting.

    From `times[k]` to `times[k + 1]`, a block of h GPUs costs `rates[h][k] / denominator` a tick.
    Outside these times all is free.
    """

    times: Sequence[int]
    rates: Mapping[int, Sequence[int]]
    denominator: int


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
    prices: Prices | None = None
    proof: StateProof | None = None


@dataclass(frozen=True)
class Solution:
    problem: Problem
    schedule: Schedule
    method: str
    certificate: Certificate = field(default_factory=Certificate)
    objective: Objective = Objective.MEAN_WAIT
    stop: Stop = Stop.FINISHED
