"""One rank's program from a compact schedule, without listing those of the others.

In the image of a tree under the element g, rank v plays the part that g^-1(v) plays in the base,
and its peers are the images under g of that rank's. So the work is linear in the rank's own
instructions. Chunks and steps are as in `lowering`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.collective.problem import Phase
from tightcut.instances.errors import InputError
from tightcut.instances.exact import common_scale
from tightcut.runtimes.collective.execution import layout
from tightcut.runtimes.collective.execution.program import Action, Program, Span
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.hops import HopFinder
from tightcut.schedules.collective.schedule import Transfer, Tree

MAX_IMAGES = 4_000_000  # A rank takes part in every image of every tree.

Integers = NDArray[np.int64]


class _Pieces(NamedTuple):
    """Many spans of the message."""

    offset: Integers
    length: Integers

    def part(self, start: Integers | int, end: Integers | int, total: int) -> "_Pieces":
        """Of each span, the part between these fractions of `total`, rounded down."""
        fits = int(self.length.max(initial=1) + 1) * total < 2**62
        length = self.length if fits else self.length.astype(object)
        low, high = ((length * done // total).astype(np.int64) for done in (start, end))
        return _Pieces(self.offset + low, high - low)


class _Images:
    """The elements of the group, numbered, as one rank sees them. All nodes here are ranks."""

    def __init__(self, schedule: CompactSchedule, rank: int) -> None:
        topology, symmetry = schedule.problem.topology, schedule.symmetry
        self.orders = symmetry.orders(topology.ranks)
        if (count := math.prod(self.orders)) > MAX_IMAGES:
            raise InputError(
                f"each tree of this compact schedule has {count:,} images, too many to run; "
                f"the limit is {MAX_IMAGES:,}"
            )
        self.tables = [np.array([c.points, c.start, c.place, c.length]) for c in symmetry.cycles]
        self.powers = np.unravel_index(np.arange(count), self.orders)
        self.rank_of = np.full(len(topology.nodes), -1)
        self.rank_of[list(topology.ranks)] = range(len(topology.ranks))
        self._parts = self._moved(np.full(count, topology.ranks[rank]), np.arange(count), -1)

    def roles(self, nodes: Integers) -> tuple[Integers, Integers]:
        """Each element that takes one of `nodes` to this rank, with that node's position."""
        order = np.argsort(nodes, kind="stable")
        first = np.searchsorted(nodes[order], self._parts)
        counts = np.searchsorted(nodes[order], self._parts, side="right") - first
        elements = np.repeat(np.arange(len(counts)), counts)
        return elements, order[
            np.arange(len(elements)) + (first + counts - counts.cumsum())[elements]
        ]

    def ranks(self, nodes: Integers, elements: Integers) -> Integers:
        """The rank of each node's image."""
        ranks: Integers = self.rank_of[self._moved(nodes, elements, 1)]
        return ranks

    def own_part(self, pieces: _Pieces, root: int, elements: Integers) -> _Pieces:
        """The images that land on the same root divide its pieces equally."""
        number, count = np.zeros(len(elements), np.int64), 1
        for (*_, length), order, power in zip(self.tables, self.orders, self.powers, strict=True):
            if (turns := order // int(length[root])) > 1:
                number, count = number * turns + power[elements] // length[root], count * turns
        return pieces.part(number, number + 1, count) if count > 1 else pieces

    def _moved(self, nodes: Integers, elements: Integers, sign: int) -> Integers:
        for (points, start, place, length), power in zip(self.tables, self.powers, strict=True):
            if power[-1]:
                nodes = points[
                    start[nodes] + (place[nodes] + sign * power[elements]) % length[nodes]
                ]
        return nodes


def compact_program(
    schedule: CompactSchedule, length: int, chunks: int, rank: int, lag: int = 1
) -> Program:
    """As `rank_program`, for a checked schedule of one collective on all ranks."""
    operation, images = schedule.problem.operations[0], _Images(schedule, rank)
    if not operation.collective.phases:
        return _exchange_program(schedule, images, length, chunks, rank, lag)
    start, end = layout.input_spans(operation, length), layout.output_spans(operation, length)
    instructions = _in_order(_tree_rows(schedule, images, length, chunks, lag))
    return Program(length, instructions, {0: start[rank]}, {0: [end[rank]]}, is_causal=True)


def _tree_rows(
    schedule: CompactSchedule, images: _Images, length: int, chunks: int, lag: int
) -> Iterator[Integers]:
    problem, operation = schedule.problem, schedule.problem.operations[0]
    finder = HopFinder(problem.topology, schedule.base, in_switches=False)
    trees: dict[int, dict[Phase, list[Tree]]] = defaultdict(lambda: defaultdict(list))
    for tree in schedule.base.trees:
        trees[tree.root][tree.phase].append(tree)
    shares = dict.fromkeys(operation.members, Fraction(0))
    for root, phases in trees.items():
        share = sum(tree.share for tree in phases[operation.collective.phases[0]])
        shares |= dict.fromkeys(schedule.symmetry.orbit(root), Fraction(share))
    shards = np.array(layout.divide_by_shares(Span(0, length), shares.values()))

    for root, phases in trees.items():
        first_step = 0
        for phase in operation.collective.phases:
            all_hops = [finder.hops(tree) for tree in phases[phase]]
            done, total = _boundaries(phases[phase])
            for number, hops in enumerate(all_hops):
                nodes, depths = np.array(hops.nodes), np.array(hops.depths[1:])
                ends, arrival = (nodes[hops.parents[1:]], nodes[1:]), Action.RECEIVE
                steps = first_step + depths - 1
                if phase is Phase.REDUCE:
                    ends, arrival = ends[::-1], Action.RECEIVE_AND_ADD
                    steps = first_step + depths.max() - depths
                for (own, other), action in ((ends, Action.SEND), (ends[::-1], arrival)):
                    elements, hop = images.roles(own)
                    peers = images.ranks(other[hop], elements)
                    shard = _Pieces(*shards[images.ranks(np.full(len(hop), root), elements)].T)
                    for chunk in range(chunks):
                        part = shard.part(chunk, chunk + 1, chunks)
                        part = part.part(done[number], done[number + 1], total)
                        part = images.own_part(part, root, elements)
                        yield _rows(lag * steps[hop] + chunk, action, peers, part)
            first_step += max(max(hops.depths) for hops in all_hops)


def _exchange_program(
    schedule: CompactSchedule, images: _Images, length: int, chunks: int, rank: int, lag: int
) -> Program:
    """Memory holds the input, then a block from each rank, then whatever is relayed."""
    routes, count = schedule.base.routes, len(schedule.problem.topology.ranks)
    blocks = np.array(layout.divide(Span(0, length), [1] * count))
    size = int(blocks[rank, 1])
    memory, rows = length + count * size, []
    by_sender: dict[int, list[Transfer]] = defaultdict(list)
    for transfer in sorted(schedule.base.transfers, key=lambda item: routes[item.route][-1]):
        by_sender[routes[transfer.route][0]].append(transfer)

    for sender, transfers in by_sender.items():
        done, total = _boundaries(transfers)
        total //= count - 1  # Each receiver's transfers add up to the same.
        kind = np.int64 if total < 2**62 else object
        starts = np.array([amount % total for amount in done[:-1]], kind)
        ends = np.array([(amount - 1) % total + 1 for amount in done[1:]], kind)
        paths = [routes[transfer.route] for transfer in transfers]
        nodes = np.fromiter(chain.from_iterable(paths), np.int64)
        owner = np.repeat(np.arange(len(paths)), list(map(len, paths)))
        nodes, owner = (array[images.rank_of[nodes] >= 0] for array in (nodes, owner))
        first = np.searchsorted(owner, np.arange(len(paths) + 1))

        elements, stop = images.roles(nodes)
        path = owner[stop]
        depth, is_last = stop - first[path], stop + 1 == first[path + 1]
        is_relay = (depth > 0) & ~is_last
        source = images.ranks(np.full(len(stop), sender), elements)
        block = blocks[images.ranks(nodes[first[path + 1] - 1], elements)]
        whole = _Pieces(np.where(is_last, length + source * size, block[:, 0]), block[:, 1])
        sending, receiving = np.flatnonzero(~is_last), np.flatnonzero(depth)
        after = images.ranks(nodes[stop[sending] + 1], elements[sending])
        before = images.ranks(nodes[stop[receiving] - 1], elements[receiving])
        for chunk in range(chunks):
            part = whole.part(chunk, chunk + 1, chunks).part(starts[path], ends[path], total)
            offset, amount = images.own_part(part, sender, elements)
            offset[is_relay] = memory + amount[is_relay].cumsum() - amount[is_relay]
            memory += int(amount[is_relay].sum())
            for own, back, action, peers in (
                (sending, 0, Action.SEND, after),
                (receiving, 1, Action.RECEIVE, before),
            ):
                steps = lag * (depth[own] - back) + chunk
                rows.append(_rows(steps, action, peers, _Pieces(offset[own], amount[own])))
    arrived = [Span(length + source * size, size) for source in range(count)]
    arrived[rank] = Span(*blocks[rank].tolist())
    return Program(memory, _in_order(rows), {0: Span(0, length)}, {0: arrived}, is_causal=True)


def _boundaries(parts: Sequence[Tree | Transfer]) -> tuple[list[int], int]:
    done = list(accumulate(common_scale(part.share for part in parts)[0], initial=0))
    return done, done[-1]


def _rows(steps: Integers, action: Action, peers: Integers, pieces: _Pieces) -> Integers:
    rows: Integers = np.column_stack([steps, np.full(len(steps), action), peers, *pieces])
    return rows[pieces.length > 0]


def _in_order(rows: Iterable[Integers]) -> Integers:
    """The sort is stable, so both ends list the messages of one step in the same order."""
    table = np.concatenate(list(rows))
    return table[np.argsort(2 * table[:, 0] + (table[:, 1] != Action.SEND), kind="stable")]
