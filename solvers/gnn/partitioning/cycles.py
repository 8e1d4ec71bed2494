"""Annealing on many scales: V-cycles, which also serve to recombine two partitions.

A single vertex cannot leave its community without cutting most of its edges, but the community
can move as a whole. So vertices are merged into ever larger clusters, by label propagation under
a limit on their weight (Meyerhenke, Sanders and Schulz, 2014), and annealed from the coarsest
graph down. No cluster crosses a cut of the partitions given, so each of them exists on every scale.
"""

from collections.abc import Sequence

import numpy as np

from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.annealing import MOST_STARTS, Schedule, anneal
from tightcut.solvers.gnn.partitioning.weighted import Arrays, contracted, sums_by_part
from tightcut.solvers.kernel import Floats, Indices, kernel

_GROWTH = 6  # The limit on a cluster's weight, over the mean weight of what is merged.
_LEAST_CLUSTERS_PER_PART, _LEAST_SHRINKING = 16, 0.9
_SWEEPS, _MATINGS_PER_MEMBER = 2, 3
MOST_EDGES_FOR_CYCLES = 2_000_000  # Beyond this, clustering takes too long.
# Coarse graphs are small, so they get more passes, and are melted further.
_COARSE_TEMPERATURE, _MOST_PASSES, _COARSE_WORK = 2.0, 1000, 0.5


def cycle(
    graph: Arrays,
    parts: Indices,
    part_count: int,
    schedule: Schedule,
    seed: int,
    clock: Clock,
    spread: Floats | None = None,
    mate: Indices | None = None,
) -> Indices:
    """As `anneal`. With a `mate`, the pieces into which the two cut the graph move as wholes."""
    if not (schedule := schedule.within(clock, graph)).passes:
        return parts
    if len(graph.neighbours) > 2 * MOST_EDGES_FOR_CYCLES:
        return anneal(graph, parts, part_count, schedule, seed, spread)
    rng, spread = (
        np.random.default_rng(seed),
        np.empty((len(parts), 0)) if spread is None else spread,
    )
    work = schedule.passes * (len(parts) + len(graph.neighbours))

    def from_coarser(fine: Arrays, parts: Indices, cells: Indices, spread: Floats) -> Indices:
        most = _GROWTH * fine.loads.sum() // len(parts) + 1
        most = min(most, fine.limit // _LEAST_CLUSTERS_PER_PART)
        _, members, clusters = np.unique(
            _clustered(fine, cells, int(most), rng), return_index=True, return_inverse=True
        )
        if len(members) > _LEAST_SHRINKING * len(parts):
            return parts
        coarse = contracted(fine, clusters, len(members))
        spread = sums_by_part(spread, clusters, len(members))
        parts = from_coarser(coarse, parts[members], cells[members], spread)
        passes = int(_COARSE_WORK * work / (len(members) + len(coarse.neighbours)))
        own = Schedule.of(_COARSE_TEMPERATURE, min(passes + 1, _MOST_PASSES))
        return anneal(coarse, parts, part_count, own.within(clock, coarse), seed, spread)[clusters]

    cells = parts if mate is None else parts * part_count + mate
    parts = from_coarser(graph, parts, cells, spread)
    return anneal(graph, parts, part_count, schedule.within(clock, graph), seed, spread)


def bred(
    graph: Arrays,
    members: Sequence[Indices],
    part_count: int,
    schedule: Schedule,
    seed: int,
    clock: Clock,
) -> Indices:
    """The best of the balanced `members` after each of many pairs has had a child.

    A child replaces its better parent. Random pairs come first, which keeps the members apart.
    Then the best meets each of the others.
    """
    rng, members, count = np.random.default_rng(seed), list(members), len(members)
    if count == 1:
        return members[0]

    def cost_of(parts: Indices) -> int:
        is_cut = np.repeat(parts, np.diff(graph.offsets)) != parts[graph.neighbours]
        return int(graph.costs[is_cut].sum())

    costs, matings = list(map(cost_of, members)), _MATINGS_PER_MEMBER * (count - 1)
    for done in range(matings):
        if not clock.seconds_left:
            break
        clock.report("recombining partitions", done / matings)
        ranks = np.sort(rng.choice(count, 2, replace=False))
        ranks = ranks if matings - done >= count else np.array([0, matings - done])
        better, other = np.argsort(costs, kind="stable")[ranks]
        own_seed, mate = int(rng.integers(2**31)), members[other]
        child = cycle(graph, members[better], part_count, schedule, own_seed, clock, mate=mate)
        members[better], costs[better] = child, cost_of(child)
    return members[int(np.argmin(costs))]


def _clustered(graph: Arrays, cells: Indices, most: int, rng: np.random.Generator) -> Indices:
    """A label for each vertex. Vertices with few neighbours choose first."""
    count = len(cells)
    order = np.argsort(np.diff(graph.offsets) * rng.uniform(0.5, 2, count), kind="stable")
    labels, loads, pull = np.arange(count), graph.loads.copy(), np.zeros(count, dtype=np.int64)
    for _ in range(_SWEEPS):
        _propagate(graph, cells, most, order, labels, loads, pull)
    return labels


@kernel(
    compile_seconds=0.4,
    steps=lambda graph: 10 * len(graph.neighbours) * MOST_STARTS,
    indexes_only=True,
)
def _propagate(
    graph: Arrays,
    cells: Indices,
    most: int,
    order: Indices,
    labels: Indices,
    label_loads: Indices,
    pull: Indices,
) -> None:
    """Each vertex takes the label that its edges weigh most towards, if that has room."""
    offsets, neighbours, costs, loads, _ = graph
    for vertex in order:
        old, load = labels[vertex], loads[vertex]
        for slot in range(offsets[vertex], offsets[vertex + 1]):
            if cells[neighbours[slot]] == cells[vertex]:
                pull[labels[neighbours[slot]]] += costs[slot]
        new, strongest = old, pull[old]
        for slot in range(offsets[vertex], offsets[vertex + 1]):
            label = labels[neighbours[slot]]
            if pull[label] > strongest and label_loads[label] + load <= most:
                new, strongest = label, pull[label]
            pull[label] = 0
        labels[vertex] = new
        label_loads[old] -= load
        label_loads[new] += load
