"""A short list of trees for an allreduce on a fabric with faults.

Faults split the nodes that move into parts, which meet only at fixed nodes. The group is then
about the product of the parts' own, and far too large to list. But a link's load depends only on
how its own part is moved, and an allreduce may have any roots. So it is enough that each part takes
each of its patterns of load equally often. They do so side by side: at a point t of [0, 1), a part
with n patterns takes number floor(n t). The images then number the sum of the n, not their product.
"""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from operator import itemgetter

import numpy as np

from tightcut.certificates.collective.orbits import check_symmetry
from tightcut.instances.collective.problem import Phase
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.schedule import Schedule, ScheduleBuilder
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.limits.mirroring import mirrored
from tightcut.solvers.collective.symmetry.coloured_graph import components
from tightcut.solvers.kernel import Indices


def coupled(schedule: CompactSchedule, most_trees: int, clock: Clock) -> Schedule | None:
    """A listed schedule with the loads of a mirrored allreduce, unless it needs more trees."""
    topology, base = schedule.problem.topology, schedule.base
    parts, index = list(_parts(schedule)), topology.link_index
    roots = check_symmetry(schedule.problem, schedule.symmetry).seats
    orbit_sizes = Counter(roots.values())
    builder, count = ScheduleBuilder(), 0
    for tree in (tree for tree in base.trees if tree.phase is Phase.BROADCAST):
        routes = [base.routes[route] for route in tree.routes]
        steps = [step for route in routes for step in pairwise(route)]
        used = [index[step] for step in steps] + [index[b, a] for a, b in steps]
        loads = np.bincount(used, minlength=len(index))
        moves = [part.moves(loads, most_trees) for part in parts]
        points = sorted({Fraction(k, n) for n in {1, *map(len, moves)} for k in range(n + 1)})
        if (count := count + len(points) - 1) > most_trees:
            return None
        share = tree.share * orbit_sizes[roots[0, tree.root]]
        getters = [itemgetter(*route) for route in routes]
        image = np.arange(len(topology.nodes))
        for start, end in pairwise(points):
            clock.step("listing the trees")
            for part, own in zip(parts, moves, strict=True):
                image[part.nodes] = own[int(start * len(own))]
            moved = image.tolist()
            images = (getter(moved) for getter in getters)
            builder.add_tree(moved[tree.root], tree.phase, share * (end - start), images)
    return mirrored(builder.build())


class _Part:
    """Nodes that the shifts move among themselves, and the links that they touch."""

    def __init__(self, topology: Topology, shifts: Indices, nodes: Indices, links: Indices) -> None:
        self.nodes, self._links, self._shifts = nodes, links, shifts
        ends = [topology.links[link][:2] for link in links.tolist()]
        place = {pair: position for position, pair in enumerate(ends)}
        self._on_links = [
            np.array([place[shift[a], shift[b]] for a, b in ends]) for shift in shifts.tolist()
        ]

    def moves(self, loads: Indices, most: int) -> list[Indices]:
        """The nodes' images, for one element of each pattern of load. It stops beyond `most`."""
        found = [(loads[self._links], self.nodes)]
        seen = {found[0][0].tobytes()}
        for pattern, images in found:  # The list grows as it is read.
            for shift, on_links in zip(self._shifts, self._on_links, strict=True):
                moved = np.empty_like(pattern)
                moved[on_links] = pattern
                if len(found) <= most and (key := moved.tobytes()) not in seen:
                    seen.add(key)
                    found.append((moved, shift[images]))
        return [images for _, images in found]


def _parts(schedule: CompactSchedule) -> Iterator[_Part]:
    topology = schedule.problem.topology
    nodes = np.arange(len(topology.nodes))
    shifts = np.array(schedule.symmetry.shifts, dtype=np.int64).reshape(-1, len(nodes))
    tail, head = np.array([link[:2] for link in topology.links]).T
    is_moved = (shifts != nodes).any(axis=0)
    inner = is_moved[tail] & is_moved[head]
    joined = np.r_[tail[inner], np.tile(nodes, len(shifts))], np.r_[head[inner], shifts.ravel()]
    label = components(len(nodes), *joined)
    for own in np.unique(label[is_moved]):
        links = np.flatnonzero((label[tail] == own) | (label[head] == own))
        yield _Part(topology, shifts, np.flatnonzero(label == own), links)
