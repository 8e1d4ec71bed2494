"""Trees and transfers with merged messages, or with a chosen order of sends."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.schedules.collective.hops import HopFinder, Hops
from tightcut.schedules.collective.schedule import Route, Schedule, Transfer, Tree
from tightcut.schedules.collective.steps import StepBuilder


def as_steps(problem: Problem, schedule: Schedule, *, merged: bool = True) -> Schedule:
    """The trees of one collective as a step schedule with the same load on every link.

    If `merged`, all that goes along one route at one depth is a single message. The messages with
    the most hops still to follow leave first, and then each rank starts at its own successor, so
    that not all make for one link. Otherwise each edge stays a message, in the trees' own order.
    """
    nodes, finder = len(problem.topology.nodes), HopFinder(problem.topology, schedule)
    pieces, carried = _pieces(problem, schedule)
    sent: dict[tuple[int, Route, int], int] = defaultdict(int)
    ahead: dict[tuple[int, Route, int], int] = defaultdict(int)
    for number, (tree, own) in enumerate(carried):
        hops = _edges(tree, schedule, finder)
        below = [0] * len(hops.nodes)
        for stop in range(len(below) - 1, 0, -1):
            below[hops.parents[stop]] = max(below[hops.parents[stop]], below[stop] + 1)
            apart, depth, path = 0 if merged else number, hops.depths[stop], hops.paths[stop]
            is_sum = tree.phase is Phase.REDUCE
            key = (-depth, path[::-1], apart) if is_sum else (depth, path, apart)
            sent[key] |= own
            ahead[key] = max(ahead[key], 0 if is_sum else below[stop])
    builder = StepBuilder(pieces)

    def turn(key: tuple[int, Route, int]) -> tuple[int, int]:
        return -ahead[key], (key[1][-1] - key[1][0]) % nodes

    for key in sorted(sent, key=turn) if merged else sent:
        builder.send(key[0], key[1], sent[key], adds=key[0] < 0)
    return builder.build()


def in_turn(problem: Problem, schedule: Schedule) -> Schedule:
    """An all-to-all whose longest routes leave first, and then each rank's to its successors."""

    def turn(transfer: Transfer) -> tuple[int, int]:
        route = schedule.routes[transfer.route]
        return -len(route), (route[-1] - route[0]) % len(problem.topology.ranks)

    return replace(schedule, transfers=sorted(schedule.transfers, key=turn))


def _edges(tree: Tree, schedule: Schedule, finder: HopFinder) -> Hops:
    """A tree's hops, but a rank inside a route only passes the message on."""
    hops, stop_of = Hops([tree.root], [0], [0], [()]), {tree.root: 0}
    for route in (schedule.routes[index] for index in tree.routes):
        if route[0] not in stop_of:  # The tree branches in a switch.
            return finder.hops(tree)
        stop_of[route[-1]] = len(hops.nodes)
        hops.nodes.append(route[-1])
        hops.parents.append(stop_of[route[0]])
        hops.depths.append(hops.depths[stop_of[route[0]]] + 1)
        hops.paths.append(route)
    return hops


def _pieces(problem: Problem, schedule: Schedule) -> tuple[list[Fraction], list[tuple[Tree, int]]]:
    """The message, cut wherever either phase passes to another tree, and each tree's pieces."""

    def spans(phase: Phase) -> Iterator[tuple[Tree, Fraction, Fraction]]:
        start = Fraction(0)
        for tree in sorted((t for t in schedule.trees if t.phase is phase), key=lambda t: t.root):
            yield tree, start, (start := start + tree.share)

    laid_out = [span for phase in problem.operations[0].collective.phases for span in spans(phase)]
    cuts = sorted({end for _, *ends in laid_out for end in ends})
    at = {cut: position for position, cut in enumerate(cuts)}
    carried = [(tree, (1 << at[end]) - (1 << at[start])) for tree, start, end in laid_out]
    return [end - start for start, end in pairwise(cuts)], carried
