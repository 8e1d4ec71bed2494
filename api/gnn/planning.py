"""`plans`: the mini-batches of a partition, as what each part has to do."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from tightcut.gnn.opening import opened
from tightcut.gnn.stating import cache_rows
from tightcut.instances.errors import option
from tightcut.instances.exact import Number, whole
from tightcut.instances.files import FilePath
from tightcut.instances.gnn.graph import Graph, integers
from tightcut.instances.gnn.problem import MAX_SEED
from tightcut.reports.gnn.result import Result
from tightcut.schedules.gnn.plan import Plan
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.sampling.presampling import presample
from tightcut.solvers.gnn.sampling.sampler import Sampler, Stream
from tightcut.solvers.gnn.sampling.splitting import Splitter, choose_caches
from tightcut.solvers.kernel import Indices

MAX_BATCHES = 1_000_000


def sampler_of(result: Result, seed: int) -> Sampler:
    problem = result.solution.problem
    return Sampler(Graph.of(problem), problem.sampling, whole(seed, "the seed", 0, MAX_SEED))


def parts_of(result: Result) -> Indices:
    return integers(result.solution.parts or ())


def splitter_of(sampler: Sampler, parts: Indices, part_count: int, cache: Number) -> Splitter:
    """Each part caches those of its vertices that pre-sampling has loaded most often."""
    rows = cache_rows(cache, len(parts))
    uses = presample(sampler, Clock()).loaded if rows else np.zeros_like(parts)
    return Splitter(sampler, parts, choose_caches(parts, part_count, uses, rows))


def plans(
    partition: Result | FilePath, batches: int = 1, *, cache: Number = 0, seed: int = 0
) -> Iterator[list[Plan]]:
    """For each of some fresh mini-batches, the plan of every part.

    `cache` is the share of all vertices whose features each part keeps on its GPU.
    """
    result, count = opened(partition), whole(batches, option("batches"), 1, MAX_BATCHES)
    splitter = splitter_of(sampler_of(result, seed), parts_of(result), result.part_count, cache)
    return map(splitter.plans, islice(splitter.sampler.batches(Stream.FRESH), count))
