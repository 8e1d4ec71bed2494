"""From a step schedule to moves of equal chunks, as the exporters take them.

A value is never overwritten: each goes to scratch of its own, but the last of an output goes to
the output. So a rank can send a sum and receive its next term at once.
"""

from dataclasses import replace
from fractions import Fraction
from itertools import accumulate, pairwise

from tightcut.instances.collective.problem import Collective, Problem
from tightcut.runtimes.collective.chunks import (
    INPUT,
    OUTPUT,
    ChunkProgram,
    Copy,
    Move,
    Place,
    Shape,
    parts_of,
)
from tightcut.runtimes.collective.step_items import (
    Item,
    ItemMove,
    input_items,
    item_moves,
    output_items,
)
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.steps import Pieces, runs_of


def coarsened(problem: Problem, schedule: Schedule) -> Schedule:
    """The same messages, with neighbouring pieces that always go together made one."""
    if not schedule.sends:
        return schedule
    starts, parts = [*accumulate(schedule.pieces, initial=Fraction(0))], parts_of(problem)
    runs = {send.pieces: [*runs_of(send.pieces)] for send in schedule.sends}
    cuts = {at for at, start in enumerate(starts) if (start * parts).denominator == 1}
    cuts |= {end for own in runs.values() for run in own for end in run}
    new = {cut: position for position, cut in enumerate(sorted(cuts))}
    masks = {old: sum((1 << new[b]) - (1 << new[a]) for a, b in own) for old, own in runs.items()}
    return replace(
        schedule,
        pieces=[starts[end] - starts[start] for start, end in pairwise(new)],
        sends=[send._replace(pieces=masks[send.pieces]) for send in schedule.sends],
    )


def steps_in_chunks(
    problem: Problem, schedule: Schedule, shape: Shape, longest: int
) -> ChunkProgram:
    """The moves in order, none of more than `longest` chunks. The copies come first."""
    builder = _Builder(problem, schedule, shape)
    for step, moves in enumerate(builder.steps):
        builder.add_step(step, moves)
    program = builder.program
    whole, program.moves = program.moves, []
    for flow, (level, _, sender, receiver, length, source, target, addend) in enumerate(whole):
        for at in range(0, length, longest):
            count = min(longest, length - at)
            places = source.moved(at), target.moved(at), addend and addend.moved(at)
            program.moves.append(Move(level, flow, sender, receiver, count, *places))
    return program


class _Builder:
    def __init__(self, problem: Problem, schedule: Schedule, shape: Shape) -> None:
        (operation,) = problem.operations
        pieces = Pieces(operation, schedule.pieces)
        self.program = ChunkProgram(shape, has_merged_flows=True)
        self.rank_of = {node: rank for rank, node in enumerate(operation.members)}
        self.lengths = [int(share * shape.chunks) for share in schedule.pieces]
        self.steps, self.level = list(item_moves(problem, schedule)), 0
        self.last_written = {m.target: step for step, moves in enumerate(self.steps) for m in moves}
        starts = list(accumulate(self.lengths, initial=0))
        self.places = {
            item: shape.place(INPUT, self.rank_of[item.node], starts[item.piece])
            for item in input_items(operation, pieces)
        }
        self.outputs: dict[Item, Place] = {}
        for rank in range(shape.ranks):
            for item in output_items(operation, pieces, rank):
                chunk = starts[item.piece]
                if shape.collective is Collective.ALLTOALL:
                    chunk += (item.slot - rank) * shape.part
                self.outputs[item] = shape.place(OUTPUT, rank, chunk)
        self.put_aside()

    def put_aside(self) -> None:
        """Copy to the output what no message brings, and in place save what is still to be sent."""
        program, in_place = self.program, self.program.shape.in_place
        first_written: dict[Item, int] = {}
        endangered = set()
        for step, moves in enumerate(self.steps):
            for move in moves:
                first_written.setdefault(move.target, step)
            for source, *_ in moves:
                is_overwritten = first_written.get(source) == step == self.last_written.get(source)
                if not program.shape.collective.phases or (
                    is_overwritten and source in self.outputs
                ):
                    endangered.add(source)
        for item, place in self.places.items():
            rank, length = self.rank_of[item.node], self.lengths[item.piece]
            if in_place and item in endangered:
                target = self.places[item] = program.allocate(rank, length)
                program.copies_come_first = True
            elif not in_place and item in self.outputs and item not in self.last_written:
                target = self.outputs[item]
            else:
                continue
            copies = program.copies
            before = copies[-1].length if copies else 0
            if copies and copies[-1] == Copy(
                rank, before, place.moved(-before), target.moved(-before)
            ):
                copies[-1] = copies[-1]._replace(length=before + length)
            else:
                copies.append(Copy(rank, length, place, target))

    def add_step(self, step: int, moves: list[ItemMove]) -> None:
        """Relayed moves start at the step's first level, and all arrive at its last."""
        sources, begun = [self.places[move.source] for move in moves], set[Item]()
        levels: list[list[Move]] = [
            [] for _ in range(1 + max((len(m.relays) for m in moves), default=0))
        ]
        for (origin, item, relays, adds), source in zip(moves, sources, strict=True):
            ranks = [self.rank_of[node] for node in (origin.node, *relays, item.node)]
            length, addend = self.lengths[item.piece], self.places[item] if adds else None
            places = [source, *(self.program.allocate(relay, length) for relay in ranks[1:-1])]
            if item not in begun:
                begun.add(item)
                is_final = item in self.outputs and self.last_written[item] == step
                self.places[item] = (
                    self.outputs[item] if is_final else self.program.allocate(ranks[-1], length)
                )
            for leg in range(len(relays)):
                ends = places[leg], places[leg + 1]
                _extend(levels[leg], Move(0, 0, ranks[leg], ranks[leg + 1], length, *ends))
            _extend(
                levels[-1],
                Move(0, 0, ranks[-2], ranks[-1], length, places[-1], self.places[item], addend),
            )
        for own in filter(None, levels):
            self.program.moves += [move._replace(level=self.level) for move in own]
            self.level += 1


def _extend(moves: list[Move], new: Move) -> None:
    """Add a move. If it follows on from the last in every buffer, the two become one."""
    if moves:
        last, by = moves[-1], moves[-1].length
        onward = last.source.moved(by), last.target.moved(by), last.addend and last.addend.moved(by)
        if (last.sender, last.receiver, *onward) == (new.sender, new.receiver, *new[5:]):
            moves[-1] = last._replace(length=by + new.length)
            return
    moves.append(new)
