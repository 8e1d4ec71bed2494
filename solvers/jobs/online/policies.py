"""Policies by name, with their parameters: "fifo", "hps:boost=3,max-wait=900", "mine.py:rank"."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any, NamedTuple

from tightcut.instances.errors import InputError, choose, located, quoted
from tightcut.instances.exact import exact, whole
from tightcut.solvers.jobs.online.backfilling import Deadline, Easy
from tightcut.solvers.jobs.online.batching import Sbs
from tightcut.solvers.jobs.online.multifactor import Slurm
from tightcut.solvers.jobs.online.own_policies import load_own_policy, own_queue
from tightcut.solvers.jobs.online.preemption import Preempt
from tightcut.solvers.jobs.online.priorities import Hps, Pbs, least_first
from tightcut.solvers.jobs.online.simulator import Machine, Queue, QueueMaker

# A name, or a user's function, class or object as `own_policies` describes them.
PolicySource = str | Callable[..., Any] | object

_MAX_BATCH = 16
_ABOVE_ZERO = ("boost", "max_wait", "time_scale", "gpu_scale", "max_age", "half_life")


class Policy(NamedTuple):
    name: str
    make_queue: QueueMaker

    @property
    def uses_iterations(self) -> bool:
        return isinstance(self.make_queue, Pbs | Sbs)

    @property
    def preempts(self) -> bool:
        return isinstance(self.make_queue, Preempt)


class PolicyName(StrEnum):
    FIFO = "fifo"
    SJF = "sjf"
    SHORTEST = "shortest"
    SHORTEST_GPU = "shortest-gpu"
    HPS = "hps"
    PBS = "pbs"
    SBS = "sbs"
    EASY = "easy"
    DEADLINE = "deadline"
    SLURM = "slurm"
    PREEMPT = "preempt"


def built_in_policies(*, may_preempt: bool) -> list[PolicyName]:
    return [name for name in PolicyName if may_preempt or name is not PolicyName.PREEMPT]


def _baseline(key: Callable[[int, float], float]) -> type:
    """A policy without parameters: the least `key` of a job's GPUs and expected ticks."""

    @dataclass(frozen=True)
    class Baseline:
        def __call__(self, machine: Machine) -> Queue:
            sizes, estimates = machine.problem.sizes, machine.estimates
            return least_first(machine, lambda job: key(sizes[job], estimates[job]))

    return Baseline


_RULES: dict[PolicyName, type] = {
    PolicyName.FIFO: _baseline(lambda gpus, time: 0),
    PolicyName.SJF: _baseline(lambda gpus, time: gpus),
    PolicyName.SHORTEST: _baseline(lambda gpus, time: time),
    PolicyName.SHORTEST_GPU: _baseline(lambda gpus, time: gpus * time),
    PolicyName.HPS: Hps,
    PolicyName.PBS: Pbs,
    PolicyName.SBS: Sbs,
    PolicyName.EASY: Easy,
    PolicyName.DEADLINE: Deadline,
    PolicyName.SLURM: Slurm,
    PolicyName.PREEMPT: Preempt,
}


def find_policy(source: PolicySource) -> Policy:
    if not isinstance(source, str):
        return Policy(getattr(source, "__name__", type(source).__name__), own_queue(source))
    path, _, attribute = source.rpartition(":")
    if path.endswith(".py"):
        return Policy(attribute, own_queue(load_own_policy(path, attribute)))
    if source.endswith(".py"):
        raise InputError(f"name the function or class as well, as in {source}:my_policy")
    word, _, listed = source.partition(":")
    name = choose(PolicyName, word, "policy")
    with located(f"the policy {quoted(source)}"):
        rule = _RULES[name](**_parameters(_RULES[name], listed))
        if isinstance(rule, Sbs) and rule.min_batch > rule.max_batch:
            raise InputError("min-batch is above max-batch")
    settings = "".join(listed.split())
    return Policy(f"{name}:{settings}" if settings else str(name), rule)


def _parameters(rule: type, listed: str) -> dict[str, float]:
    types = {field.name: field.type for field in fields(rule)}
    values: dict[str, float] = {}
    for setting in listed.split(",") if listed.strip() else ():
        word, _, text = (part.strip() for part in setting.partition("="))
        key = word.lower().replace("-", "_")
        if key not in types:
            known = ", ".join(types).replace("_", "-") or "none"
            raise InputError(f"there is no parameter {quoted(word)}; it has {known}")
        if key in values:
            raise InputError(f"{word} is given twice")
        if types[key] is int:
            values[key] = whole(text, word, 2, _MAX_BATCH)
            continue
        number, least = exact(text, word), 1e-6 if key in _ABOVE_ZERO else 0
        if not least <= number <= 1e12:
            raise InputError(f"{word} must be from {least:g} to 1e12, not {quoted(text)}")
        values[key] = float(number)
    return values
