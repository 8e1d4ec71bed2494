"""Collectives as libraries pipeline them: in stages, each round rings or through a switch.

In a stage the ranks form groups, and each member passes all that it holds to the others of its
group. The load on the links follows from that in linear time, without listing a tree.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import NamedTuple

from tightcut.schedules.collective.schedule import Route

Ends = tuple[int, int]


class Ring(NamedTuple):
    """The route from each member to the next."""

    routes: Sequence[Route]

    @property
    def members(self) -> list[int]:
        return [route[0] for route in self.routes]

    def renamed(self, nodes: Sequence[int]) -> "Ring":
        return Ring([tuple(nodes[node] for node in route) for route in self.routes])

    def from_member(self, start: int) -> list[Route]:
        position = self.members.index(start)
        return [*self.routes[position:], *self.routes[:position]][:-1]

    def traffic(
        self, held: Mapping[int, Fraction], total: Fraction
    ) -> Iterator[tuple[Route, Fraction]]:
        return ((route, total - held[route[-1]]) for route in self.routes)


class Star(NamedTuple):
    """Members that are each cabled to a switch which copies, or in a reduction adds."""

    switch: int
    members: Sequence[int]

    def from_member(self, start: int) -> list[Route]:
        first, *others = (member for member in self.members if member != start)
        return [(start, self.switch, first), *((self.switch, member) for member in others)]

    def traffic(
        self, held: Mapping[int, Fraction], total: Fraction
    ) -> Iterator[tuple[Route, Fraction]]:
        for member in self.members:
            yield (member, self.switch), held[member]
            yield (self.switch, member), total - held[member]


# Ways through one group, side by side, each with its part of the data.
Channels = Sequence[tuple[Fraction, Ring | Star]]
Stage = Sequence[Channels]


class Lane(NamedTuple):
    """`share` of the data goes through these stages in turn."""

    share: Fraction
    stages: Sequence[Stage]

    def loads(self, shards: Mapping[int, Fraction]) -> dict[Ends, Fraction]:
        """What crosses each link, in the direction away from the roots."""
        loads, held = defaultdict[Ends, Fraction](Fraction), dict(shards)
        for channels in (channels for stage in self.stages for channels in stage):
            members = channels[0][1].members
            total = sum((held[member] for member in members), Fraction(0))
            for share, channel in channels:
                for route, amount in channel.traffic(held, total):
                    load = self.share * share * amount
                    for ends in pairwise(route) if load else ():
                        loads[ends] += load
            held |= dict.fromkeys(members, total)
        return loads

    def trees(self, shards: Mapping[int, Fraction]) -> Iterator[tuple[int, Fraction, list[Route]]]:
        """Each tree's root, share and routes. The data is cut wherever a group changes channel."""
        groups = [channels for stage in self.stages for channels in stage]
        cuts = {end for channels in groups for end in accumulate(share for share, _ in channels)}
        for start, end in pairwise(sorted({Fraction(0), *cuts})):
            taken = [[_channel_at(channels, start) for channels in stage] for stage in self.stages]
            by_member = [
                {m: channel for channel in stage for m in channel.members} for stage in taken
            ]
            for root, shard in shards.items():
                reached, routes = [root], list[Route]()
                for channel_of in by_member if shard else ():
                    onward = [route for m in reached for route in channel_of[m].from_member(m)]
                    reached, routes = reached + [route[-1] for route in onward], routes + onward
                if routes:
                    yield root, shard * self.share * (end - start), routes

    def with_one_channel(self) -> "Lane":
        """As libraries send small messages."""
        stages = [[[(Fraction(1), channels[0][1])] for channels in stage] for stage in self.stages]
        return Lane(Fraction(1), stages)


def _channel_at(channels: Channels, position: Fraction) -> Ring | Star:
    ends = accumulate(share for share, _ in channels)
    return next(one for (_, one), end in zip(channels, ends, strict=True) if position < end)
