"""Does a step schedule carry out its collective, and how much does it put on each link?

The schedule is run on symbols. For each piece, a node holds the set of ranks whose inputs are in
its copy. Adding joins two disjoint sets, so no input is counted twice, and at the end each rank
must hold exactly the sets that the collective promises it. In an all-to-all the set is that of
the ranks whose blocks the node has, each apart from the others.
"""

from collections import defaultdict
from fractions import Fraction
from itertools import pairwise

from tightcut.instances.collective.problem import Collective, Operation, Phase, Problem
from tightcut.instances.errors import CheckError, quoted
from tightcut.schedules.collective.schedule import MAX_BUFFERS, Schedule, Send
from tightcut.schedules.collective.steps import (
    Ledger,
    Pieces,
    bits,
    buffers_in,
    by_step,
    carries_own_input,
    members_of,
)

# Sets of pieces, each with the ranks whose inputs it holds and the most hops that these have made.
_Contents = list[tuple[int, tuple[int, int]]]
_Buffer = tuple[int, int]  # A node, and the number of one of its buffers.


def check_steps(problem: Problem, schedule: Schedule) -> tuple[list[Fraction], int]:
    """Each link's load per unit of message, and the most hops that any input makes in a row."""
    if schedule.trees or schedule.transfers:
        raise CheckError("a schedule has either steps, or trees and transfers, not both")
    if problem.whole_fabric is None:
        raise CheckError("a step schedule is for one collective on all ranks, not for groups")
    if problem.trees_per_root:
        raise CheckError("a step schedule has no trees, and the problem asks for K at each root")
    if any(a.step > b.step for a, b in pairwise(schedule.sends)):
        raise CheckError("the sends are not in the order of their steps")
    run = _SymbolicRun(problem, problem.whole_fabric, schedule)
    for step in by_step(schedule.sends):
        carried = [run.depart(send) for send in step]
        run.copied.clear()
        run.added.clear()
        for send, contents in zip(step, carried, strict=True):
            for buffer in buffers_in(send.writes):
                run.arrive(send, contents, (schedule.routes[send.route][-1], buffer))
    run.check_outputs()
    return run.loads(), run.height


class _SymbolicRun:
    def __init__(self, problem: Problem, operation: Operation, schedule: Schedule) -> None:
        self.topology, self.operation, self.routes = problem.topology, operation, schedule.routes
        self.pieces = Pieces(operation, schedule.pieces)
        self.exchanges = operation.collective is Collective.ALLTOALL
        self.sums = Phase.REDUCE in operation.collective.phases
        nodes = self.topology.nodes
        self.held = defaultdict[_Buffer, Ledger[tuple[int, int]]](lambda: Ledger((0, 0)))
        for rank, node in enumerate(operation.members):
            if self.sums or self.exchanges:
                self.held[node, 0] = Ledger((1 << rank, 0))
            else:
                self.held[node, 0].write(self.pieces.of_rank[rank], (1 << rank, 0))
        self.hops = [sum(nodes[node].is_compute for node in route[1:]) for route in self.routes]
        self.carried: dict[int, int] = defaultdict(int)
        self.height = 0
        # The pieces that have arrived in this step, and those that a switch has ever passed on.
        self.copied, self.added = defaultdict[_Buffer, int](int), defaultdict[_Buffer, int](int)
        self.passed_on: dict[int, int] = defaultdict(int)

    def depart(self, send: Send) -> _Contents:
        if not 0 <= send.route < len(self.routes):
            raise CheckError(f"there is no route {send.route}")
        route = self.routes[send.route]
        if len(route) < 2 or route[0] == route[-1]:
            raise CheckError(f"a route in step {send.step} does not join two nodes")
        if not 0 < send.pieces <= self.pieces.all:
            raise self.fault(send, "carries no piece, or one that does not exist")
        if send.adds and not self.sums:
            raise self.fault(send, f"adds, which has no place in {self.operation.collective}")
        if bool(send.origins) != self.exchanges or send.origins < 0:
            raise self.fault(send, "must name its origins in an all-to-all, and only there")
        for node, buffers in ((route[0], send.reads), (route[-1], send.writes)):
            most = MAX_BUFFERS if self.sums and self.topology.nodes[node].is_compute else 1
            if not 0 < buffers < 1 << most:
                raise self.fault(send, f"uses no buffer of {self.name(node)}, or one that it lacks")
        self.check_switches(send)
        first, *others = buffers_in(send.reads)
        held = self.held[route[0], first].read(send.pieces)
        for buffer in others:
            held = self.joined(send, held, (route[0], buffer))
        contents, is_own = [], carries_own_input(send, route[0], self.operation)
        for pieces, (inputs, hops) in held:
            if not inputs or send.origins & ~inputs:
                raise self.fault(send, f"carries piece {_first(pieces)}, which its sender lacks")
            before = 0 if is_own else hops
            contents.append((pieces, (send.origins or inputs, before + self.hops[send.route])))
        self.carried[send.route] += self.pieces.weight(send)
        return contents

    def check_switches(self, send: Send) -> None:
        start, end = self.routes[send.route][0], self.routes[send.route][-1]
        sender, receiver = self.topology.nodes[start], self.topology.nodes[end]
        if not (receiver.is_compute or (receiver.reduce if send.adds else receiver.multicast)):
            raise self.fault(send, f"ends at a switch that cannot {'add' if send.adds else 'copy'}")
        if not (sender.is_compute or sender.multicast):
            if self.passed_on[start] & send.pieces:
                raise self.fault(send, "is a second copy from a switch that cannot copy")
            self.passed_on[start] |= send.pieces

    def arrive(self, send: Send, contents: _Contents, buffer: _Buffer) -> None:
        joins = send.adds or self.exchanges
        # Refused so that the outcome never depends on the order of arrival within a step.
        if clash := send.pieces & (self.copied[buffer] | (0 if joins else self.added[buffer])):
            raise self.fault(send, f"races with another message for piece {_first(clash)}")
        (self.added if joins else self.copied)[buffer] |= send.pieces
        for pieces, (inputs, hops) in self.joined(send, contents, buffer) if joins else contents:
            self.height = max(self.height, hops)
            self.held[buffer].write(pieces, (inputs, hops))

    def joined(self, send: Send, contents: _Contents, buffer: _Buffer) -> _Contents:
        """The sum of the contents and a buffer or, in an all-to-all, the blocks of both."""
        total = []
        for pieces, (inputs, hops) in contents:
            for part, (own, own_hops) in self.held[buffer].read(pieces):
                if self.sums and own & inputs:
                    twice = f"rank {_first(own & inputs)}'s input to piece {_first(part)}"
                    raise self.fault(send, f"adds {twice} a second time")
                total.append((part, (own | inputs, max(hops, own_hops))))
        return total

    def check_outputs(self) -> None:
        collective, demands = self.operation.collective, self.operation.demands
        everyone = (1 << len(self.operation.members)) - 1
        for rank, node in enumerate(self.operation.members):
            is_whole = Phase.BROADCAST in collective.phases
            due = bits(i for i, row in enumerate(demands) if row[rank]) if demands else everyone
            wanted = self.pieces.all if is_whole else self.pieces.of_rank[rank]
            for pieces, (inputs, _) in self.held[node, 0].read(wanted):
                ends = f"{self.name(node)} ends without"
                if not inputs:
                    raise CheckError(f"{ends} piece {_first(pieces)}")
                if (self.sums or self.exchanges) and (missing := due & ~inputs):
                    raise CheckError(
                        f"{ends} rank {_first(missing)}'s part of piece {_first(pieces)}"
                    )

    def loads(self) -> list[Fraction]:
        totals, index = [0] * len(self.topology.links), self.topology.link_index
        for route, weight in self.carried.items():
            for a, b in pairwise(self.routes[route]):
                if (a, b) not in index:
                    raise CheckError(f"there is no link from {self.name(a)} to {self.name(b)}")
                totals[index[a, b]] += weight
        return [Fraction(total, self.pieces.scale) for total in totals]

    def name(self, node: int) -> str:
        return quoted(self.topology.names[node])

    def fault(self, send: Send, cause: str) -> CheckError:
        route = self.routes[send.route]
        ends = f"from {self.name(route[0])} to {self.name(route[-1])}"
        return CheckError(f"in step {send.step}, the message {ends} {cause}")


def _first(mask: int) -> int:
    return next(members_of(mask))
