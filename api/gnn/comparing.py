"""`compare`."""

import logging
from dataclasses import fields
from itertools import islice

from tightcut.gnn.opening import opened
from tightcut.gnn.planning import MAX_BATCHES, parts_of, sampler_of
from tightcut.gnn.stating import DEFAULT_CACHE, cache_rows
from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.exact import Number, positive, whole
from tightcut.instances.files import FilePath
from tightcut.reports.gnn.comparison import OWN, Comparison
from tightcut.reports.gnn.result import Result
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.gnn.baselines import Trial, baseline_partitions
from tightcut.solvers.gnn.sampling.cost_model import Machine
from tightcut.solvers.gnn.sampling.presampling import presample
from tightcut.solvers.gnn.sampling.sampler import Stream

log = logging.getLogger("tightcut")


def compare(
    partition: Result | FilePath,
    *,
    batches: int = 20,
    cache: Number | None = None,
    feature_width: int | None = None,
    hidden: int | None = None,
    host_rate: Number | None = None,
    link_rate: Number | None = None,
    memory_rate: Number | None = None,
    tflops: Number | None = None,
    latency: Number | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """The partition beside the baselines and beside three other designs, on fresh mini-batches.

    Args:
        cache: The share of all vertices whose features fit on one GPU.
        feature_width, hidden: The 32-bit numbers in a row of features, and in a hidden row.
        host_rate, link_rate, memory_rate: A GPU's GB/s from the host, to its peers, and in memory.
        tflops: A GPU's rate in matrix products.
        latency: The microseconds that an exchange between GPUs takes to start.
    """
    figures = (feature_width, hidden, host_rate, link_rate, memory_rate, tflops, latency)
    settings, assumed = {}, [option("cache", DEFAULT_CACHE)] if cache is None else []
    for field, figure in zip(fields(Machine), figures, strict=True):
        if figure is None:
            assumed.append(option(field.name, field.default))
        else:
            settings[field.name] = _within_reason(figure, option(field.name))
    clock = Clock(progress=progress)
    clock.report("checking the partition")
    result = opened(partition)
    rows = cache_rows(DEFAULT_CACHE if cache is None else cache, len(result.ids))
    count, sampler = whole(batches, option("batches"), 1, MAX_BATCHES), sampler_of(result, seed)
    if assumed:
        log.info("assuming %s", " ".join(assumed))
    counts = presample(sampler, clock)
    baselines = baseline_partitions(result.solution.problem, sampler, counts, clock)
    fresh = list(islice(sampler.batches(Stream.FRESH), count))
    trial = Trial(sampler, fresh, result.part_count, counts.loaded, rows, Machine(**settings))
    partitions = {OWN: parts_of(result), **dict(baselines)}
    return Comparison(trial.rows(partitions, clock), count, tuple(assumed))


def _within_reason(figure: Number, name: str) -> float:
    if not 1e-9 <= (number := positive(figure, name)) <= 1e9:
        raise InputError(f"{name} must be from 1e-9 to 1e9, not {quoted(figure)}")
    return float(number)
