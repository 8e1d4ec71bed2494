"""Seeded synthetic workloads, named like "mixed:1000" or "uniform:200@12"."""

import math
import os
import random
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from tightcut.instances.errors import InputError
from tightcut.instances.exact import positive, whole
from tightcut.instances.jobs.trace import MAX_JOBS, Trace, TraceBuilder

Item = TypeVar("Item")

DEFAULT_JOBS = 1000
_HOUR = 3600
_KINDS = {"inference": 50, "training": 30, "research": 20}
_ITERATIONS = (100, 10_000)
_MODELS = (
    *("resnet18", "resnet50", "resnet152", "bert-small", "bert-base", "bert-large"),
    *("transformer", "lstm", "bilstm", "gpt", "vit", "unet", "dlrm", "yolo"),
)


class _Mix(NamedTuple):
    """The weight of each size, and of each range of seconds. The rate loads 64 GPUs to 85%."""

    sizes: dict[int, int]
    durations: dict[tuple[int, int], int]
    jobs_per_hour: float


MIXES = {
    "mixed": _Mix(
        sizes={1: 35, 2: 25, 4: 20, 8: 15, 16: 5},
        durations={(60, 1800): 40, (1800, 7200): 35, (7200, 28_800): 20, (28_800, 57_600): 5},
        jobs_per_hour=7,
    ),
    "uniform": _Mix({1: 1, 2: 1, 4: 1, 8: 1}, {(300, 7200): 1}, jobs_per_hour=14),
}


def is_workload(name: object) -> bool:
    """Whether `name` asks for a generated workload. A file of that name goes first."""
    if not isinstance(name, str) or name.strip().lower().partition(":")[0] not in MIXES:
        return False
    return not os.path.lexists(name)


def generate(name: str, seed: int) -> Trace:
    """Poisson arrivals of jobs whose kind, size, duration, iterations and model are independent."""
    match = re.fullmatch(r"(\w+)(?::([^@]+)(?:@(.+))?)?", name.strip().lower())
    if not match:
        raise InputError("write the jobs and the jobs per hour as in mixed:1000 or mixed:1000@8")
    mix = MIXES[match[1]]
    count = whole(match[2] or DEFAULT_JOBS, "the number of jobs", 1, MAX_JOBS)
    rate = positive(match[3] or mix.jobs_per_hour, "the jobs per hour")
    if not 1e-3 <= rate <= 1e9:
        raise InputError("the jobs per hour must be from 0.001 to 1e9")

    # Of Python's generator, only `random()` is promised to stay the same between versions.
    draw = random.Random(seed).random

    def one_of(items: Sequence[Item]) -> Item:
        return items[int(draw() * len(items))]

    kinds, sizes, spans = _repeated(_KINDS), _repeated(mix.sizes), _repeated(mix.durations)
    builder, now, mean_gap = TraceBuilder(), 0.0, float(_HOUR / rate)
    for number in range(count):
        builder.add(
            f"{one_of(kinds)}-{number}",
            submit=int(now),
            duration=one_of(range(*one_of(spans))),
            gpus=one_of(sizes),
            iterations=one_of(range(*_ITERATIONS)),
            model=one_of(_MODELS),
        )
        now -= mean_gap * math.log(1 - draw())
    return builder.build()


def _repeated(weights: dict[Item, int]) -> list[Item]:
    return [item for item, weight in weights.items() for _ in range(weight)]
