"""A user's policy, in one of three forms. Times are float seconds on the trace's clock.

- `rank(job)`: the least goes first. It is asked once for each job, so it is fast on any queue.
- `rank(job, now)`: the same, asked again for every waiting job at every pick.
- A class or object with `pick(waiting, now, widest)`, which returns a waiting job or None.
"""

import inspect
import runpy
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tightcut.instances.errors import InputError, quoted, suggestion
from tightcut.solvers.jobs.online.priorities import least_first
from tightcut.solvers.jobs.online.simulator import (
    Machine,
    PickingQueue,
    Queue,
    QueueMaker,
    in_lanes,
)


class WaitingJob(NamedTuple):
    """What a policy knows of a job. `number` is its place in the order of submission."""

    id: str
    submit: float
    estimate: float
    gpus: int
    iterations: float | None
    model: str
    number: int
    user: str = ""
    tenant: str = ""


def load_own_policy(path: str, name: str) -> object:
    """Run the user's file and take `name` from it."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        names = runpy.run_path(path)
    except Exception as error:
        raise InputError(f"{path}: {type(error).__name__}: {error}") from error
    if name not in names:
        raise InputError(f"{path}: it defines no {quoted(name)}{suggestion(name, names)}")
    return names[name]


def own_queue(policy: Any) -> QueueMaker:
    is_picker, is_class = hasattr(policy, "pick"), isinstance(policy, type)
    is_fixed = not is_picker and _takes(policy, 1)
    if not (is_picker or is_fixed or _takes(policy, 2)):
        raise InputError(
            "a policy is a name, a function of (job) or (job, now), "
            "or a class with pick(waiting, now, widest)"
        )

    def least(waiting: list[WaitingJob], now: float, _: int) -> WaitingJob:
        return min(waiting, key=lambda job: _rank(policy, job, now))

    def make_queue(machine: Machine) -> Queue:
        if is_fixed:
            return least_first(machine, lambda job: _rank(policy, _as_waiting(machine, job)))
        if is_picker:  # A class gives each simulation an object of its own.
            pick = (policy() if is_class else policy).pick
            return in_lanes(machine, lambda: _OwnPicks(machine, pick))
        return in_lanes(machine, lambda: _OwnPicks(machine, least, policy))

    return lambda machine: _Guarded(machine, make_queue)


def _rank(policy: Callable[..., Any], job: WaitingJob, *now: float) -> Any:
    rank = policy(job, *now)
    if rank is None or rank != rank:
        raise InputError(f"the policy ranks job {quoted(job.id)} as {rank}; return a number")
    return rank


def _takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except (TypeError, ValueError):
        return False
    return True


def _as_waiting(machine: Machine, number: int) -> WaitingJob:
    job = machine.problem.jobs[number]
    iterations = None if job.iterations is None else float(job.iterations)
    known = float(job.submit), machine.seconds[number], job.gpus, iterations, job.model
    return WaitingJob(job.id, *known, number, job.user, job.tenant)


class _OwnPicks(PickingQueue):
    def __init__(
        self,
        machine: Machine,
        pick: Callable[[list[WaitingJob], float, int], Any],
        ranking: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(machine)
        self._pick, self._ranking = pick, ranking
        self._waiting: dict[int, WaitingJob] = {}

    def add(self, job: int) -> None:
        self._waiting[job] = _as_waiting(self.machine, job)

    def remove(self, job: int) -> None:
        del self._waiting[job]

    def rank(self, job: int) -> Any:
        now = float(self.machine.problem.to_seconds(self.machine.now))
        return _rank(self._ranking, self._waiting[job], now) if self._ranking else job

    def pick(self) -> int | None:
        if not self._waiting:
            return None
        machine, waiting = self.machine, list(self._waiting.values())
        if machine.problem.is_uniform:
            most = machine.widest
        else:
            request = machine.requests[waiting[0].number]
            allowed = (machine.allowance[holder] for holder in request.holders)
            most = min([request.widest(machine.room, machine.problem.cluster.sizes), *allowed])
        picked = self._pick(waiting, float(machine.problem.to_seconds(machine.now)), most)
        if picked is None:
            return None
        if not isinstance(picked, WaitingJob) or picked.number not in self._waiting:
            raise InputError(f"the policy picked {quoted(picked)}, which is no waiting job")
        return picked.number


class _Guarded(Queue):
    """Turns a fault in the user's code into a message that names its line."""

    def __init__(self, machine: Machine, make_queue: QueueMaker) -> None:
        super().__init__(machine)
        self._queue: Queue = self._attempt(make_queue, machine)

    def add(self, job: int) -> None:
        self._attempt(self._queue.add, job)

    def dispatch(self) -> None:
        self._attempt(self._queue.dispatch)

    @staticmethod
    def _attempt(action: Callable[..., Any], *arguments: object) -> Any:
        try:
            return action(*arguments)
        except InputError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            theirs = [f for f in frames if Path(f.filename).parent != Path(__file__).parent]
            place = f" at {theirs[0].filename}, line {theirs[0].lineno}" if theirs else ""
            raise InputError(
                f"the policy failed{place}: {type(error).__name__}: {error}"
            ) from error
