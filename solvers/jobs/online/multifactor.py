"""Slurm's multifactor priority, with Fair Tree fair share and backfilling."""

import math
from collections import defaultdict
from dataclasses import dataclass

from tightcut.solvers.jobs.online.backfilling import GroupedBackfilling
from tightcut.solvers.jobs.online.simulator import Machine, Queue

_CALC_PERIOD = 300  # Seconds between updates of fair share, as Slurm's PriorityCalcPeriod.

_Association = tuple[str, str]  # A tenant, and a user within it.


@dataclass(frozen=True)
class Slurm:
    """Backfilling by the highest `age` * A + `fair_share` * F + `size` * S.

    A is the wait over `max_age`, at most 1, and S is the job's part of the cluster's GPUs. F ranks
    the users from 1 down: by their tenant's past GPU time, and then by their own, the least first.
    Past GPU time halves every `half_life`. All tenants have equal shares, as do a tenant's users.
    """

    age: float = 1000
    fair_share: float = 10_000
    size: float = 1000
    max_age: float = 7 * 86_400
    half_life: float = 7 * 86_400

    def __call__(self, machine: Machine) -> Queue:
        return _Multifactor(machine, self)


class _Usage:
    """The decayed GPU time of each association, and the fair-share factors that follow."""

    def __init__(self, associations: list[_Association], half_life: float) -> None:
        self._decay = math.log(2) / half_life
        self._used = dict.fromkeys(associations, 0.0)
        self._held, self._as_of = dict.fromkeys(associations, 0), dict.fromkeys(associations, 0)
        self.factors = dict.fromkeys(associations, 1.0)

    def change(self, association: _Association, gpus: int, now: int) -> None:
        lost = -math.expm1(-self._decay * (now - self._as_of[association]))
        steady = self._held[association] / self._decay  # Where usage tends, at this many GPUs.
        self._used[association] += lost * (steady - self._used[association])
        self._held[association] += gpus
        self._as_of[association] = now

    def update_factors(self, now: int) -> None:
        by_tenant = defaultdict[str, float](float)
        for association in self._used:
            self.change(association, 0, now)
            by_tenant[association[0]] += self._used[association]
        levels = {own: (by_tenant[own[0]], used) for own, used in self._used.items()}
        ahead: dict[tuple[float, float], int] = {}
        for place, level in enumerate(sorted(levels.values())):
            ahead.setdefault(level, place)
        self.factors = {own: 1 - ahead[level] / len(levels) for own, level in levels.items()}


class _Multifactor(GroupedBackfilling):
    """Among one user's jobs of one request, the oldest always has the highest priority."""

    def __init__(self, machine: Machine, rule: Slurm) -> None:
        problem, second = machine.problem, machine.problem.ticks_per_second
        self._owners = owners = [(job.tenant, job.user) for job in problem.jobs]
        self._usage = usage = _Usage(owners, rule.half_life * second)
        self._period, self._next_update = _CALC_PERIOD * second, 0
        submits, sizes, gpus = problem.submits, problem.sizes, problem.cluster.gpus

        def key(job: int) -> float:
            age = min((machine.now - submits[job]) / (rule.max_age * second), 1)
            fair_share = rule.fair_share * usage.factors[owners[job]]
            return -(rule.age * age + fair_share + rule.size * sizes[job] / gpus)

        super().__init__(machine, list(zip(owners, problem.request_numbers, strict=True)), key)

    def dispatch(self) -> None:
        if (now := self.machine.now) >= self._next_update and any(self.machine.room):
            self._usage.update_factors(now)
            self._next_update = now + self._period
        super().dispatch()

    def finished(self, job: int) -> None:
        super().finished(job)
        self._usage.change(self._owners[job], -self.machine.problem.sizes[job], self.machine.now)

    def _start(self, job: int, room: list[int] | None = None) -> None:
        super()._start(job, room)
        self._usage.change(self._owners[job], self.machine.problem.sizes[job], self.machine.now)
