"""Collectives on one line of a grid, as rounds of messages between its places.

Each algorithm has three forms. In `gather` every place learns every other's item, each just once.
In `exchange` each place has an item for each other one. In `sum` all end with the sum of all.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Protocol

from tightcut.schedules.collective.schedule import MAIN
from tightcut.solvers.collective.steps.grids import Neighbours

# Sets of buffers. Whoever runs a sum gives it spare ones that are still zero.
SPARE, OTHER_SPARE = 0b010, 0b100


class Form(Enum):
    GATHER = auto()
    EXCHANGE = auto()
    SUM = auto()


class Message(NamedTuple):
    """It carries the items of the places `origins`: in an exchange, those bound for `goals`."""

    sender: int
    receiver: int
    origins: tuple[int, ...] = ()
    goals: tuple[int, ...] = ()
    adds: bool = False
    reads: int = MAIN
    writes: int = MAIN


class Effort(NamedTuple):
    """The `messages` and `items` on a place's busiest link in one round."""

    messages: int
    items: int


Rounds = list[list[Message]]


class LineAlgorithm(Hashable, Protocol):
    def rounds(self, form: Form) -> Rounds: ...

    def efforts(self, form: Form) -> list[Effort]: ...

    def count(self, form: Form) -> int:
        """About how many messages there are, known before they are made."""


@dataclass(frozen=True)
class Dissemination:
    """Bruck's algorithm in mixed radices, for any length. One round is all pairs, or one shot.

    A place that knows the window of w items behind it sends that to the places w, 2w, ... ahead.
    All shift alike, so no two messages of one turn meet at a receiver.

    >>> rounds = Dissemination(5, (2, 3)).rounds(Form.GATHER)
    >>> [message[:3] for messages in rounds for message in messages if message.sender == 0]
    [(0, 1, (0,)), (0, 2, (0, 4)), (0, 4, (0,))]
    """

    length: int
    radices: tuple[int, ...]

    def rounds(self, form: Form) -> Rounds:
        def turned(offsets: Sequence[int], by: int) -> tuple[int, ...]:
            return tuple([(offset + by) % self.length for offset in offsets])

        return [
            [
                Message(
                    at,
                    (at + m.receiver) % self.length,
                    turned(m.origins, at),
                    turned(m.goals, at),
                    *m[4:],
                )
                for m in first
                for at in range(self.length)
            ]
            for first in self._from_first_place(form)
        ]

    def efforts(self, form: Form) -> list[Effort]:
        return [Effort(len(own), sum(map(_items, own))) for own in self._from_first_place(form)]

    def count(self, form: Form) -> int:
        return self.length * sum(radix - 1 for radix in self.radices)

    def _from_first_place(self, form: Form) -> Rounds:
        if form is Form.SUM:
            return self._sums()
        rounds, window, whole = [], 1, math.prod(self.radices)
        for radix in self.radices:
            shifts = range(window, min(window * radix, self.length), window)
            if form is Form.GATHER:
                own = [
                    Message(0, s, (*range(0, -min(window, self.length - s), -1),)) for s in shifts
                ]
            else:
                behind = (*range(0, -window, -1),)
                own = [Message(0, s, behind, (*range(s, whole, window * radix),)) for s in shifts]
            rounds.append(own)
            window *= radix
        return rounds

    def _sums(self) -> Rounds:
        """A sum cannot be trimmed to fit, so a spare buffer keeps the window less the place itself.

        Each message then adds w or w - 1 places, and that reaches any length (Bar-Noy and others).
        """
        windows = [self.length]
        for radix in reversed(self.radices):
            windows.insert(0, -(-windows[0] // radix))
        rounds: Rounds = []
        writes = MAIN
        for window, grown in zip(windows[-2::-1], windows[:0:-1], strict=True):
            radix, own, covered = -(-grown // window), [], window
            for turn in range(1, radix):
                is_short = turn <= radix * window - grown
                reads = SPARE if is_short else MAIN
                own.append(Message(0, covered - is_short, adds=True, reads=reads, writes=writes))
                covered += window - is_short
            rounds.insert(0, own)
            writes |= SPARE if any(message.reads == SPARE for message in own) else 0
        return rounds


def radix_choices(length: int) -> list[tuple[int, ...]]:
    """For each number of rounds the most even radices, and those that fit the length exactly.

    >>> radix_choices(6)
    [(6,), (2, 3), (3, 2), (2, 2, 2)]
    """
    choices = []
    for rounds in range(1, (length - 1).bit_length() + 1):
        radices, left = [], length
        for still in range(rounds, 0, -1):
            radices.append(max(2, math.ceil(left ** (1 / still) - 1e-9)))
            left = -(-left // radices[-1])
        exact = sorted(_factorings(length, rounds), key=sum)[:2]
        for own in (tuple(sorted(radices)), *exact):
            choices += [order for order in (own, own[::-1]) if math.prod(order[:-1]) < length]
    return list(dict.fromkeys(choices))


def _factorings(number: int, count: int, least: int = 2) -> Iterator[tuple[int, ...]]:
    if count == 1:
        yield (number,)
        return
    for factor in range(least, number):
        if factor**count > number:
            return
        if number % factor == 0:
            yield from (
                (factor, *rest) for rest in _factorings(number // factor, count - 1, factor)
            )


@dataclass(frozen=True)
class Relay:
    """Messages only between neighbours, in as many rounds as the data has hops to make."""

    neighbours: Neighbours

    def rounds(self, form: Form) -> Rounds:
        if form is Form.GATHER:
            return self._gathers
        return self._exchanges if form is Form.EXCHANGE else self._sums

    def efforts(self, form: Form) -> list[Effort]:
        efforts = []
        for messages in self.rounds(form):
            items = Counter[tuple[int, int]]()
            for message in messages:
                items[message.sender, message.receiver] += _items(message)
            most = max(Counter(message[:2] for message in messages).values())
            efforts.append(Effort(most, max(items.values())))
        return efforts

    def count(self, form: Form) -> int:
        return len(self.neighbours) ** 2

    @cached_property
    def _trees(self) -> list[list[dict[int, int]]]:
        """From each place, a breadth-first tree: by depth, each new place's parent.

        Of several parents, the one whose link has carried least at that depth is taken.
        """
        trees, loads = [], Counter[tuple[int, int, int]]()
        for root in range(len(self.neighbours)):
            levels, seen = [{root: root}], {root}
            while new := sorted({p for at in levels[-1] for p in self.neighbours[at]} - seen):
                depth, level = len(levels), {}
                for place in new:
                    above = (p for p in self.neighbours[place] if p in levels[-1])
                    _, level[place] = min((loads[depth, p, place], p) for p in above)
                    loads[depth, level[place], place] += 1
                levels.append(level)
                seen.update(new)
            trees.append(levels[1:])
        return trees

    @cached_property
    def _gathers(self) -> Rounds:
        rounds = [defaultdict[tuple[int, int], list[int]](list) for _ in max(self._trees, key=len)]
        for root, levels in enumerate(self._trees):
            for carried, level in zip(rounds, levels, strict=False):
                for place, parent in level.items():
                    carried[parent, place].append(root)
        return [[Message(*ends, (*roots,)) for ends, roots in own.items()] for own in rounds]

    @cached_property
    def _exchanges(self) -> Rounds:
        rounds: Rounds = [[] for _ in max(self._trees, key=len)]
        for root, levels in enumerate(self._trees):
            below = defaultdict[int, tuple[int, ...]](tuple)
            for depth in reversed(range(len(levels))):
                for place, parent in levels[depth].items():
                    goals = (place, *below[place])
                    below[parent] += goals
                    rounds[depth].append(Message(parent, place, (root,), goals))
        return rounds

    @cached_property
    def _sums(self) -> Rounds:
        degrees, length = set(map(len, self.neighbours)), len(self.neighbours)
        if degrees == {length - 1}:
            return Dissemination(length, (length,)).rounds(Form.SUM)
        return self._running_sums() if degrees == {2} else self._through_the_centre()

    def _running_sums(self) -> Rounds:
        """Both ways round a ring, each place passes on its own item plus what it last heard."""
        ring = [0, self.neighbours[0][0]]
        while len(ring) < len(self.neighbours):
            ring += [place for place in self.neighbours[ring[-1]] if place != ring[-2]]
        length = len(ring)
        rounds: Rounds = [[] for _ in range(length // 2)]
        for way, hops, spare in ((1, length // 2, SPARE), (-1, (length - 1) // 2, OTHER_SPARE)):
            for hop in range(hops):
                # Both ways end in the last round, so that no input is changed while it is read.
                is_last = hop == hops - 1
                how = is_last, MAIN | spare if hop else MAIN, MAIN if is_last else spare
                rounds[-1 if is_last else hop] += [
                    Message(ring[at], ring[(at + way) % length], (), (), *how)
                    for at in range(length)
                ]
        return rounds

    def _through_the_centre(self) -> Rounds:
        """Up the shallowest tree and down again. Its root and its deepest child swap sums."""
        levels = min(self._trees, key=len)
        partner = next(iter(levels[-1]))
        for level in levels[:0:-1]:
            partner = level[partner]
        edges = [[edge for edge in level.items() if edge[0] != partner] for level in levels]
        up = [[Message(*edge, adds=True) for edge in level] for level in reversed(edges)]
        down = [[Message(parent, place) for place, parent in level] for level in edges]
        ends = partner, levels[0][partner]
        swap = [Message(*ends, adds=True), Message(*ends[::-1], adds=True)]
        return [messages for messages in (*up, swap, *down) if messages]


def _items(message: Message) -> int:
    return max(1, len(message.origins)) * max(1, len(message.goals))
