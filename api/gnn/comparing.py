"""`compare`."""

import logging
from collections.abc import Iterator
from dataclasses import fields, replace
from fractions import Fraction
from itertools import islice

from tightcut.gnn.opening import opened
from tightcut.gnn.planning import DEFAULT_CACHE, MAX_BATCHES, cache_rows, parts_of, sampler_of
from tightcut.instances.errors import InputError, quoted
from tightcut.instances.exact import Number, positive, whole
from tightcut.instances.files import FilePath
from tightcut.instances.gnn.graph import packed
from tightcut.instances.gnn.problem import Problem, Weights
from tightcut.reports.gnn.comparison import OWN, Comparison, Trial
from tightcut.reports.gnn.result import Result
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.gnn.methods import find_partition
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.gnn.sampling.presampling import (
    Counts,
    Load,
    fixed_weights,
    presample,
    sampled_weights,
)
from tightcut.solvers.gnn.sampling.sampler import Sampler, Stream
from tightcut.solvers.gnn.sampling.strategies import Machine
from tightcut.solvers.gnn.search import Job, Method
from tightcut.solvers.kernel import Indices

log = logging.getLogger("tightcut")

_BASELINES = {
    "split, GSplit": (Weights.GSPLIT, Method.POLYNOMIAL),
    "split, Node": (Weights.NODE, Method.POLYNOMIAL),
    "split, Edge": (Weights.DEGREE, Method.POLYNOMIAL),
    "split, Rand": (Weights.UNIT, Method.RANDOM),
}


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
    settings, assumed = {}, [f"--cache {DEFAULT_CACHE}"] if cache is None else []
    for field, figure in zip(fields(Machine), figures, strict=True):
        flag = "--" + field.name.replace("_", "-")
        if figure is None:
            assumed.append(f"{flag} {field.default}")
        else:
            settings[field.name] = float(_within_reason(figure, flag))
    result, clock = opened(partition), Clock(progress=progress)
    rows = cache_rows(DEFAULT_CACHE if cache is None else cache, len(result.ids))
    count, sampler = whole(batches, "--batches", 1, MAX_BATCHES), sampler_of(result, seed)
    if assumed:
        log.info("assuming %s", " ".join(assumed))
    counts = presample(sampler, clock)
    baselines = _baselines(result.solution.problem, sampler, counts, clock)
    fresh = list(islice(sampler.batches(Stream.FRESH), count))
    trial = Trial(sampler, fresh, result.part_count, counts.loaded, rows, Machine(**settings))
    partitions = {OWN: parts_of(result), **dict(baselines)}
    return Comparison(trial.rows(partitions, clock), count, tuple(assumed))


def _within_reason(figure: Number, flag: str) -> Fraction:
    if not 1e-9 <= (number := positive(figure, flag)) <= 1e9:
        raise InputError(f"{flag} must be from 1e-9 to 1e9, not {quoted(figure)}")
    return number


def _baselines(
    problem: Problem, sampler: Sampler, counts: Counts, clock: Clock
) -> Iterator[tuple[str, Indices]]:
    for name, (weights, method) in _BASELINES.items():
        if weights in (Weights.GSPLIT, Weights.NODE):
            loads, costs = sampled_weights(sampler, counts, weights, Load.EDGES)
        else:
            loads, costs = fixed_weights(sampler.graph, weights)
        weighted = replace(problem, vertex_weights=packed(loads), edge_weights=packed(costs))
        job = Job(WeightedGraph(weighted, sampler.graph), clock, method, sampler.seed)
        find_partition(job)
        if job.parts is None:
            log.info("leaving out '%s', whose weights could not be balanced", name)
        else:
            yield name, job.parts
