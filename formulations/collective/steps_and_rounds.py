"""Turns the chunks' moves in synchronous steps into a step schedule.

The models are the checker's own, in `certificates.collective.latency.round_models`.
"""

from collections import defaultdict
from collections.abc import Mapping, Set

from tightcut.certificates.collective.latency.round_models import ChunkClauses
from tightcut.certificates.collective.latency.synchronous import Synchronous
from tightcut.instances.collective.problem import Collective
from tightcut.schedules.collective.schedule import Route, Schedule
from tightcut.schedules.collective.steps import StepBuilder

# The set of pieces that takes a route in a step, by the set of origins of an all-to-all or 0.
Moves = Mapping[tuple[int, Route, int], int]


def decode_sends(model: Synchronous, chunks: int, stated: ChunkClauses, true: Set[int]) -> Schedule:
    """Follows each chunk back from its sinks, which leaves out the sends that serve none."""
    brings = {
        (shard, chunk, route[-1]): (step, route)
        for (shard, chunk, step, route), variable in stated.sends.items()
        if variable in true
    }
    place = {rank: i for i, rank in enumerate(model.topology.ranks)}
    moves: dict[tuple[int, Route, int], int] = defaultdict(int)
    for number, (source, sinks) in enumerate(model.shards):
        block, origins = number, 0
        if model.operation.collective is Collective.ALLTOALL:
            block, origins = place[sinks[0]], 1 << place[source]
        for chunk in range(chunks):
            for rank in sinks:
                while rank != source:
                    step, route = brings[number, chunk, rank]
                    moves[step, route, origins] |= 1 << block * chunks + chunk
                    rank = route[0]
    return schedule_of(model, chunks, moves)


def schedule_of(model: Synchronous, chunks: int, moves: Moves) -> Schedule:
    """Each rank starts with the peer after itself, so that they do not all send to one at once."""
    builder = StepBuilder([model.share / chunks] * int(chunks / model.share))
    count, sign = len(model.topology.nodes), -1 if model.is_reversed else 1
    for step, route, origins in sorted(moves, key=lambda m: sign * (m[1][-1] - m[1][0]) % count):
        pieces = moves[step, route, origins]
        builder.send(sign * step, route[::sign], pieces, adds=model.is_reversed, origins=origins)
    return builder.build()
