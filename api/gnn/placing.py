"""`place`: the parts mapped to the GPUs of a fabric."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from tightcut.certificates.gnn.placement import check_placement, rank_demands
from tightcut.collective.solving import solve
from tightcut.gnn.opening import opened
from tightcut.gnn.planning import plans
from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.errors import InputError, TightcutError, option
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath
from tightcut.reports.gnn.result import Result
from tightcut.schedules.collective.solution import Certificate
from tightcut.schedules.gnn.solution import Placement
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.gnn.placing import best_placement
from tightcut.solvers.gnn.sampling.splitting import traffic
from tightcut.solvers.kernel import Indices

MAX_RANKS = 256
_MAX_ROW_BYTES = 1 << 30


def place(
    partition: Result | FilePath,
    topology: TopologySource,
    *,
    row_bytes: int = 1024,
    batches: int = 20,
    time_limit: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Result:
    """The same partition, with the rank for each part that makes the shuffles fastest.

    The traffic between parts is counted on fresh mini-batches, with `row_bytes` in each row. The
    time of a placement is that of its best all-to-all schedule, which the checker verifies.
    """
    clock = Clock.start(time_limit, progress)
    clock = clock.budget(0.5) if time_limit is None else clock
    clock.report("checking the partition")
    result, fabric = opened(partition), load_topology(topology)
    row_bytes = whole(row_bytes, option("row_bytes"), 1, _MAX_ROW_BYTES)
    if not result.part_count <= len(fabric.ranks) <= MAX_RANKS:
        raise InputError(
            f"the fabric has {len(fabric.ranks):,} ranks; {result.part_count} parts need at least "
            f"as many, and {MAX_RANKS} is the limit"
        )
    rows, batches = _traffic(result, batches, seed, clock if time_limit else clock.unlimited())
    if not rows.any():
        raise InputError("the parts send each other nothing, so any placement will do")
    tried: dict[tuple[int, ...], Placement] = {}

    def evaluate(ranks: Sequence[int]) -> tuple[Fraction, Certificate]:
        demands = rank_demands(rows.tolist(), ranks, len(fabric.ranks))
        seconds = None if time_limit is None else clock.overtime().seconds_left or 1
        shuffle = solve(fabric, "alltoall", demands=demands, time_limit=seconds)
        if not shuffle.algbw:
            raise TightcutError("no schedule was found for the shuffle")
        tried[tuple(ranks)] = Placement(ranks, rows.tolist(), batches, row_bytes, shuffle.solution)
        return max(map(sum, demands)) / shuffle.algbw, shuffle.solution.certificate

    ranks, is_exhaustive = best_placement(rows, fabric, evaluate, seed, clock)
    clock.report("checking the shuffle")
    in_order = check_placement(tried[tuple(range(result.part_count))], result.part_count)
    return Result(
        replace(result.solution, placement=tried[ranks]),
        replace(result.verdict, shuffle=check_placement(tried[ranks], result.part_count)),
        result.effort,
        replace(
            result.findings, seconds_in_order=in_order.seconds, is_best_placement=is_exhaustive
        ),
    )


def _traffic(result: Result, batches: int, seed: int, clock: Clock) -> tuple[Indices, int]:
    """The rows between each two parts, and on how many mini-batches there was time to count."""
    clock, rows, done = clock.share(1 / 3), np.zeros((result.part_count,) * 2, dtype=np.int64), 0
    clock.report("counting the traffic")
    for done, own in enumerate(plans(result, batches, seed=seed), 1):
        rows += traffic(own).sum(axis=0)
        if not clock.seconds_left:
            break
        clock.report("counting the traffic", done / batches)
    return rows, done
