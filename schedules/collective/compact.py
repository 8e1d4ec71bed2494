"""A schedule given by the trees of a few roots, and a symmetry that takes them to all the others.

`base` holds the trees or transfers of one root of each orbit. Every element of the symmetry's group
makes an image of each, and the images that land on one root divide its share equally. Where only
the identity fixes a root, as on a regular fabric, that root gets one image of each tree.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import pairwise
from operator import itemgetter
from typing import TypeGuard

from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import InputError
from tightcut.schedules.collective.hops import from_compute_nodes
from tightcut.schedules.collective.schedule import Route, Schedule, ScheduleBuilder, Transfer, Tree
from tightcut.schedules.collective.symmetry import Permutation, Symmetry, elements, group_images

MAX_LISTED_ROUTES = 4 * 4096**2  # Four trees a root on 4,096 ranks.


class CompactSchedule(Schedule):
    """To whoever reads its `routes`, `trees` or `transfers`, the schedule with every image listed.

    A file holds the base and the shifts if `is_stored_compactly`, and otherwise the list.
    """

    def __init__(
        self, problem: Problem, base: Schedule, symmetry: Symmetry, is_stored_compactly: bool = True
    ) -> None:
        self.problem, self.base, self.symmetry = problem, base, symmetry
        self.is_stored_compactly = is_stored_compactly

    @property
    def routes(self) -> Sequence[Route]:
        return self.listed.routes

    @property
    def trees(self) -> Sequence[Tree]:
        return self.listed.trees

    @property
    def transfers(self) -> Sequence[Transfer]:
        return self.listed.transfers

    @cached_property
    def image_count(self) -> int:
        return math.prod(self.symmetry.orders(range(len(self.problem.topology.nodes))))

    @property
    def counts(self) -> tuple[int, int]:
        """The trees and the transfers of all roots. Images that differ only in switches are one.

        Images that land on one root may be equal. Only a schedule that is stored as a list is
        listed to find that out, so the figures of a compact one can be too high.
        """
        base, symmetry = self.base, self.symmetry
        images = math.prod(symmetry.orders(self.problem.topology.ranks))
        if not self.is_stored_compactly:
            roots = {tree.root for tree in base.trees}
            roots.update(base.routes[transfer.route][0] for transfer in base.transfers)
            if any(math.prod(symmetry.orders([root])) < images for root in roots):
                return len(self.trees), len(self.transfers)
        return images * len(base.trees), images * len(base.transfers)

    @cached_property
    def listed(self) -> Schedule:
        if (routes := self.image_count * self.base.route_uses) > MAX_LISTED_ROUTES:
            raise InputError(
                f"this needs every route of a compact schedule listed, and its {routes:,} are over "
                f"the limit of {MAX_LISTED_ROUTES:,}; `verify`, `connect` and a rank's own program "
                "take it at any size"
            )
        base, size = self.base, len(self.problem.topology.nodes)
        # Operation g is the point size + g, so that one permutation moves nodes and operations.
        shifts = [
            [*shift, *(size + group for group in group_images(self.problem, shift))]
            for shift in self.symmetry.shifts
        ]
        thinning: dict[tuple[int, int], Fraction] = {}

        def share_of_image(part: Tree | Transfer, root: int) -> Fraction:
            if (seat := (size + part.group, root)) not in thinning:
                orbit, newest = {seat}, {seat}
                while newest := {(s[g], s[v]) for g, v in newest for s in shifts} - orbit:
                    orbit |= newest
                thinning[seat] = Fraction(len(orbit), self.image_count)
            return part.share * thinning[seat]

        trees = [tree._replace(share=share_of_image(tree, tree.root)) for tree in base.trees]
        transfers = [
            item._replace(share=share_of_image(item, base.routes[item.route][0]))
            for item in base.transfers
        ]
        builder, getters = ScheduleBuilder(), [itemgetter(*route) for route in base.routes]
        for moved in elements(shifts, size + len(self.problem.operations)):
            images = [getter(moved) for getter in getters]
            for root, phase, share, indices, group in trees:
                own = map(images.__getitem__, indices)
                builder.add_tree(moved[root], phase, share, own, moved[size + group] - size)
            for index, share, group in transfers:
                builder.add_transfer(images[index], share, moved[size + group] - size)
        return builder.build()

    @cached_property
    def most_peers(self) -> int:
        """The most ranks that any one sends to or receives from, counted at one of each orbit."""
        ranks, symmetry, base = self.problem.topology.ranks, self.symmetry, self.base
        compute = set(ranks)
        routes = {base.routes[transfer.route] for transfer in base.transfers}
        for tree in base.trees:
            own = [base.routes[index] for index in tree.routes]
            is_branched = any(route[0] not in compute for route in own)
            routes.update(from_compute_nodes(own, compute) if is_branched else own)
        hops = {hop for route in routes for hop in pairwise(filter(compute.__contains__, route))}
        way_to: dict[int, tuple[int, tuple[int, ...]]] = {}
        peers: dict[int, set[int]] = {}
        for first in ranks:
            if first not in way_to:
                way_to |= {node: (first, way) for node, way in symmetry.orbit(first).items()}
                peers[first] = set()
        for node, peer in hops | {(b, a) for a, b in hops}:
            (first, way), image = way_to[node], peer
            for cycles, power in zip(symmetry.cycles, way, strict=True):
                image = cycles.moved(image, -power)
            peers[first].add(image)
        for first, own_peers in peers.items():  # The elements that fix a rank may move its peers.
            for cycles in symmetry.cycles:
                newest, power = own_peers, cycles.length[first]
                while newest := {cycles.moved(peer, power) for peer in newest} - own_peers:
                    own_peers.update(newest)
        return max(map(len, peers.values()))


def part_counts(schedule: Schedule) -> tuple[int, int]:
    """How many trees and transfers any schedule has. One that is stored compactly is not listed."""
    if isinstance(schedule, CompactSchedule):
        return schedule.counts
    return len(schedule.trees), len(schedule.transfers)


def is_stored_compactly(schedule: Schedule | None) -> TypeGuard[CompactSchedule]:
    return isinstance(schedule, CompactSchedule) and schedule.is_stored_compactly


def stored_form(schedule: Schedule) -> tuple[Schedule, Sequence[Permutation]]:
    """What a file lists of a schedule, and the shifts that make the rest."""
    if is_stored_compactly(schedule):
        return schedule.base, schedule.symmetry.shifts
    return schedule, []


def compact_or_listed(
    problem: Problem, listed: Schedule, shifts: Sequence[Permutation]
) -> Schedule:
    """The inverse of `stored_form`."""
    return CompactSchedule(problem, listed, Symmetry(shifts)) if shifts else listed
