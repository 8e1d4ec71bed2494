"""A checked step schedule, piece by piece."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from tightcut.instances.collective.problem import Collective, Operation, Phase, Problem
from tightcut.schedules.collective.schedule import Route, Schedule
from tightcut.schedules.collective.steps import Pieces, buffers_in, by_step, legs_of, members_of


class Item(NamedTuple):
    """A node's copy of a piece. `slot` is its buffer or, in an all-to-all, its origin."""

    node: int
    slot: int
    piece: int


class ItemMove(NamedTuple):
    """`source` goes to `target` by way of the `relays`. It `adds` only to an item that exists."""

    source: Item
    target: Item
    relays: Route
    adds: bool


def input_items(operation: Operation, pieces: Pieces) -> Iterator[Item]:
    is_sharded = operation.collective.phases == (Phase.BROADCAST,)
    for rank, node in enumerate(operation.members):
        slot = rank if operation.collective is Collective.ALLTOALL else 0
        own = pieces.of_rank[rank] if is_sharded else pieces.all
        yield from (Item(node, slot, piece) for piece in members_of(own))


def output_items(operation: Operation, pieces: Pieces, rank: int) -> list[Item]:
    """In the order in which they make up the rank's output."""
    node, collective = operation.members[rank], operation.collective
    slots = range(len(operation.members) if collective is Collective.ALLTOALL else 1)
    own = pieces.all if Phase.BROADCAST in collective.phases else pieces.of_rank[rank]
    return [Item(node, slot, piece) for slot, piece in product(slots, members_of(own))]


def item_moves(problem: Problem, schedule: Schedule) -> Iterator[list[ItemMove]]:
    """The moves of each step. All read what was there before it, and they arrive in order.

    Runtimes add only on arrival, so a message that sums several buffers, or goes to several, is a
    move for each pair. An all-to-all's block is not sent to a node that has it already.
    """
    (operation,) = problem.operations
    held = set(input_items(operation, Pieces(operation, schedule.pieces)))
    relays = [tuple(leg[0] for leg in legs_of(r, problem.topology)[1:]) for r in schedule.routes]
    for step in by_step(schedule.sends):
        moves, arrived = [], set[Item]()
        for send in step:
            route, carried = schedule.routes[send.route], list(members_of(send.pieces))
            slots = [(origin, origin) for origin in members_of(send.origins)]
            slots = slots or list(product(buffers_in(send.reads), buffers_in(send.writes)))
            begun = set[Item]()
            for (read, written), piece in product(slots, carried):
                source, target = Item(route[0], read, piece), Item(route[-1], written, piece)
                exists = target in held or target in arrived
                if source in held and not (send.origins and exists):
                    adds = (send.adds and exists) or target in begun
                    moves.append(ItemMove(source, target, relays[send.route], adds))
                    begun.add(target)
                    arrived.add(target)
        held |= arrived
        yield moves
