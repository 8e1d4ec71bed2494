"""The parts of step schedules: sets of pieces, what a node holds, and a builder.

A set of pieces or of ranks is an integer with a bit for each member, so a message costs the same
to handle whether it carries one rank's data or a thousand's.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import accumulate, groupby, pairwise
from operator import attrgetter
from typing import Generic, TypeVar

from tightcut.instances.collective.problem import Collective, Operation
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.schedule import MAIN, Route, Schedule, Send

Value = TypeVar("Value")


def bits(members: Iterable[int]) -> int:
    """The set of these numbers.

    >>> bits([0, 2, 3]), list(members_of(13)), list(runs_of(13))
    (13, [0, 2, 3], [(0, 1), (2, 4)])
    """
    return sum(1 << member for member in set(members))


def members_of(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def runs_of(mask: int) -> Iterator[tuple[int, int]]:
    """The start and the stop of each run of consecutive members."""
    edges = members_of(mask ^ (mask << 1))
    return zip(edges, edges, strict=True)


@cache
def buffers_in(mask: int) -> tuple[int, ...]:
    return tuple(members_of(mask))


def equal_pieces(count: int) -> list[Fraction]:
    return [Fraction(1, count)] * count


def by_step(sends: Iterable[Send]) -> Iterator[list[Send]]:
    return (list(step) for _, step in groupby(sends, attrgetter("step")))


def legs_of(route: Route, topology: Topology) -> list[Route]:
    """A route, cut at each rank that passes its message on."""
    relays = [i for i in range(1, len(route) - 1) if topology.nodes[route[i]].is_compute]
    return [route[start : end + 1] for start, end in pairwise([0, *relays, len(route) - 1])]


def carries_own_input(send: Send, sender: int, operation: Operation) -> bool:
    """Whether an all-to-all's message has its sender as its only origin, and so awaits nothing."""
    last = send.origins.bit_length()
    return send.origins.bit_count() == 1 and operation.members[last - 1 : last] == (sender,)


class Pieces:
    """Whose the pieces of a message are, and how much of it a send carries.

    `of_rank[i]` is the set in rank i's shard, or in the block that an all-to-all sends to rank i.
    An allreduce has no shards. `weight` counts in units of 1 / `scale` of the message.
    """

    def __init__(self, operation: Operation, shares: Sequence[Fraction]) -> None:
        self._weights, self.scale = common_scale(shares)
        if min(self._weights, default=0) <= 0:
            raise CheckError("a step schedule needs pieces, each with a share above zero")
        if (total := sum(self._weights)) != self.scale:
            raise CheckError(
                f"the pieces make up {quoted(Fraction(total, self.scale))} of the message"
            )
        self.all = (1 << len(shares)) - 1
        self._alike: dict[int, int] = defaultdict(int)
        for piece, weight in enumerate(self._weights):
            self._alike[weight] |= 1 << piece
        self.of_rank: list[int] = []
        if operation.collective is not Collective.ALLREDUCE:
            self._find_shards(operation.shards_or_equal)
        self._demands: list[int] = []
        if operation.demands:
            self._demands, scale = common_scale(x for row in operation.demands for x in row)
            self.scale *= scale
        self._weight_of = cache(self._add_up)

    def weight(self, send: Send) -> int:
        if not self._demands:
            return self._weight_of(send.pieces) * (send.origins.bit_count() or 1)
        count, origins = len(self.of_rank), list(members_of(send.origins))
        return count * sum(
            self._weight_of(carried) * sum(self._demands[i * count + j] for i in origins)
            for j, block in enumerate(self.of_rank)
            if (carried := block & send.pieces)
        )

    def _add_up(self, pieces: int) -> int:
        if pieces.bit_count() < len(self._alike):
            return sum(self._weights[piece] for piece in members_of(pieces))
        return sum(weight * (pieces & alike).bit_count() for weight, alike in self._alike.items())

    def _find_shards(self, shards: Sequence[Fraction]) -> None:
        before = {end: count for count, end in enumerate(accumulate(self._weights, initial=0))}
        earlier = 0
        for rank, end in enumerate(accumulate(shards)):
            if (boundary := end * self.scale).denominator > 1 or int(boundary) not in before:
                raise CheckError(f"a piece runs past the end of rank {rank}'s part of the message")
            so_far = (1 << before[int(boundary)]) - 1
            self.of_rank.append(so_far ^ earlier)
            earlier = so_far


class Ledger(Generic[Value]):
    """A value for each piece, kept as the list of writes. The latest write to a piece counts."""

    def __init__(self, initial: Value) -> None:
        self._initial, self._written = initial, 0
        self._writes: list[tuple[int, Value]] = []

    def write(self, pieces: int, value: Value) -> None:
        self._written |= pieces
        self._writes.append((pieces, value))

    def read(self, pieces: int) -> list[tuple[int, Value]]:
        """The pieces, divided into sets that have one value each."""
        left = pieces & self._written
        found = [(pieces ^ left, self._initial)] if left != pieces else []
        for written, value in reversed(self._writes):
            if not left:
                break
            if common := written & left:
                found.append((common, value))
                left ^= common
        return found


class StepBuilder:
    """Collects the sends of a step schedule, in any order of steps. Within one, order is kept."""

    def __init__(self, pieces: Sequence[Fraction]) -> None:
        self._pieces = pieces
        self._routes: dict[Route, int] = {}
        self._sends: list[Send] = []

    def send(
        self,
        step: int,
        route: Route,
        pieces: int,
        *,
        adds: bool = False,
        origins: int = 0,
        reads: int = MAIN,
        writes: int = MAIN,
    ) -> None:
        index = self._routes.setdefault(route, len(self._routes))
        self._sends.append(Send(step, index, pieces, adds, origins, reads, writes))

    def build(self) -> Schedule:
        """The steps are renumbered from 0, without gaps."""
        steps = enumerate(by_step(sorted(self._sends, key=attrgetter("step"))))
        sends = [
            send if send.step == number else Send(number, *send[1:])
            for number, step in steps
            for send in step
        ]
        return Schedule(list(self._routes), pieces=self._pieces, sends=sends)
