"""The orders in which a program's moves may be taken."""

from collections.abc import Sequence
from dataclasses import replace

from tightcut.runtimes.collective.chunks import ChunkProgram, Move
from tightcut.runtimes.long_work import watched


class Precedence:
    """Which moves must wait for which, from the places that they read and write.

    Additions into one place may come in any order. `sum_of[i]` is the first of those of move i.
    """

    def __init__(self, program: ChunkProgram) -> None:
        self.program = program
        self.needs: list[Sequence[int]] = []
        self.sum_of: dict[int, int] = {}
        starts = program.addresses()
        writers: dict[int, list[int]] = {}
        readers: dict[int, list[int]] = {}
        for index, move in enumerate(watched(program.moves)):
            _, _, sender, receiver, length, source, target, addend = move
            needs, first = list[int](), starts[sender][source.buffer] + source.chunk
            read = [*range(first, first + length)]
            first = starts[receiver][target.buffer] + target.chunk
            written = range(first, first + length)
            earlier = writers.get(first) if addend == target else None
            if earlier and self._joins(index, earlier, not readers.keys().isdisjoint(written)):
                needs += self.needs[earlier[0]]
                earlier.append(index)
            else:
                if addend is not None:
                    self.sum_of[index] = index
                    first = starts[receiver][addend.buffer] + addend.chunk
                    read += range(first, first + length)
                own = [index]
                for key in written:
                    needs += writers.get(key, ())
                    needs += readers.pop(key, ())
                    writers[key] = own
            for key in read:
                if index not in (before := writers.get(key, ())):
                    needs += before
                    readers.setdefault(key, []).append(index)
            self.needs.append(needs if len(needs) < 2 else [*dict.fromkeys(needs)])

    def _joins(self, index: int, earlier: list[int], is_read: bool) -> bool:
        """Make a move one more term of the sum that `earlier` are making, if it can be."""
        move, first = self.program.moves[index], self.program.moves[earlier[0]]
        is_same = (first.target, first.length) == (move.target, move.length)
        # A sum that starts from another place reads it with whichever term comes first.
        if is_read or not is_same or first.addend is None:
            return False
        if first.addend != first.target and (first.flow, first.level) != (move.flow, move.level):
            return False
        self.sum_of[index] = earlier[0]
        return True

    def in_separate_flows(self) -> list[Move]:
        """The moves, with a flow for each set of them that needs no other."""
        leader = list(range(len(self.needs)))

        def leader_of(index: int) -> int:
            while leader[index] != index:
                leader[index] = leader[leader[index]]
                index = leader[index]
            return index

        for index, needs in enumerate(self.needs):
            for other in (*needs, self.sum_of.get(index, index)):
                leader[leader_of(other)] = leader_of(index)
        flows: dict[int, int] = {}
        return [
            move._replace(flow=flows.setdefault(leader_of(index), len(flows)))
            for index, move in enumerate(self.program.moves)
        ]

    def listed(self, order: Sequence[int]) -> ChunkProgram:
        """The program in another order that keeps to the needs."""
        moves, begun, listed = self.program.moves, set(), []
        for index in order:
            move = moves[index]
            if (first := self.sum_of.get(index)) is not None:
                addend = move.target if first in begun else moves[first].addend
                move = move if addend == move.addend else Move(*move[:-1], addend)
                begun.add(first)
            listed.append(move)
        return replace(self.program, moves=listed)
