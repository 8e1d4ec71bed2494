"""The time of `cost_model.split_parallel`, as each vertex's expected share of each stage."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from tightcut.instances.gnn.graph import integers
from tightcut.solvers.gnn.sampling import cost_model
from tightcut.solvers.gnn.sampling.cost_model import Machine
from tightcut.solvers.gnn.sampling.presampling import Counts, draw_chances
from tightcut.solvers.gnn.sampling.sampler import Sampler, Stream
from tightcut.solvers.gnn.sampling.splitting import Splitter, choose_caches
from tightcut.solvers.kernel import Floats, Indices

# A part with more hot rows than its cache holds must load some of them, but only the coolest. So
# an uneven count of hot rows costs this small part of what as many rows at the threshold would.
_HOT_ROW_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Workload:
    """The mini-batches of a training run, on `part_count` GPUs that each cache `cache_rows`."""

    sampler: Sampler
    counts: Counts
    machine: Machine
    part_count: int
    cache_rows: int

    @cached_property
    def stages(self) -> Floats:
        """A row for each vertex, of its expected seconds in loading and in each layer.

        Let t be the chance of being an input at which the caches, taken together, are full. A
        part whose cache ends at t loads sum(min(chance, t)) - t cache_rows rows, which is linear
        in its vertices. The second column counts the rows above t, so that each cache ends there.
        """
        sampler, counts, machine = self.sampler, self.counts, self.machine
        chances, cached = counts.loaded / counts.batches, self.part_count * self.cache_rows
        threshold = np.sort(chances)[-min(cached, len(chances))] if cached else 1.0
        hot = (chances >= threshold) * threshold * _HOT_ROW_SHARE * bool(cached)
        columns = [machine.loading_seconds * rows for rows in (np.minimum(chances, threshold), hot)]
        for depth, hop in enumerate(reversed(range(len(sampler.fanouts)))):
            edges = np.minimum(sampler.fanouts[hop], sampler.degrees)
            seconds = edges * machine.edge_seconds(depth) + machine.vertex_seconds(depth)
            columns.append(seconds * counts.computed[hop] / counts.batches)
        return np.stack([column for column in columns if column.any()], axis=1)

    @cached_property
    def weights(self) -> Indices:
        """Each vertex's nanoseconds in all stages, over the pre-sampled mini-batches."""
        return integers(np.rint(self.stages.sum(axis=1) * self.counts.batches * 1e9))

    def cut_seconds(self, row_seconds: Floats) -> Floats:
        """For each edge, the expected time on a link of the rows that cross it if it is cut."""
        graph = self.sampler.graph
        by_receiver = draw_chances(self.sampler, self.counts) @ row_seconds
        by_slot = np.repeat(by_receiver, self.sampler.degrees)
        return np.bincount(graph.incoming.edges, by_slot, len(graph.tails)).astype(float)

    @property
    def row_seconds(self) -> Floats:
        """What a shuffled row takes on its link, in each layer from the targets down."""
        depths = reversed(range(len(self.sampler.fanouts)))
        return np.array(
            [self.machine.shuffled_bytes(d) / self.machine.link_rate / 1e9 for d in depths]
        )

    def sampled_seconds(self, parts: Indices, batches: int) -> float:
        """The mean modelled time of the first pre-sampled mini-batches."""
        caches = choose_caches(parts, self.part_count, self.counts.loaded, self.cache_rows)
        splitter = Splitter(self.sampler, parts, caches)
        plans = map(splitter.plans, islice(self.sampler.batches(Stream.PRESAMPLING), batches))
        return sum(cost_model.split_parallel(self.machine, own).seconds for own in plans) / batches
