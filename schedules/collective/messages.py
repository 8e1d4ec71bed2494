"""One chunk of a schedule as messages, with the order in which they must be sent."""

from collections import defaultdict
from functools import cache
from itertools import pairwise

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.schedules.collective.hops import HopFinder
from tightcut.schedules.collective.schedule import Route, Schedule, Transfer, Tree
from tightcut.schedules.collective.steps import (
    Ledger,
    Pieces,
    buffers_in,
    by_step,
    carries_own_input,
    legs_of,
)


class Messages:
    """Message i takes `parts[i]` of the data along `paths[i]`, from one stop to another.

    It is added to what its target holds if `adds[i]`. A stop sends its messages once all those to
    it have arrived. The trees of one root share their first stop, so an allreduce spreads a chunk
    only when it has been summed.

    Each pair in `follows` is two stops of one node, of which the second also waits for the first.
    Step schedules need them: a send waits for the earlier messages that brought its pieces.
    """

    def __init__(self, problem: Problem, schedule: Schedule) -> None:
        self.sources: list[int] = []
        self.targets: list[int] = []
        self.parts: list[float] = []
        self.paths: list[int] = []
        self.adds: list[bool] = []
        self.follows: list[tuple[int, int]] = []
        self.stops = 0
        self._problem, self._finder = problem, HopFinder(problem.topology, schedule)
        self._paths: dict[Route, int] = {}
        roots: dict[tuple[int, int], int] = defaultdict(self._new_stop)
        for tree in schedule.trees:
            self._add(tree, roots[tree.group, tree.root], backwards=tree.phase is Phase.REDUCE)
        for transfer in schedule.transfers:
            self._add(transfer, self._new_stop(), backwards=False)
        if schedule.sends:
            self._add_steps(schedule)

    @property
    def distinct_paths(self) -> list[Route]:
        """The node sequences that `paths` refers to by position."""
        return list(self._paths)

    def links_by_path(self) -> list[list[int]]:
        index = self._problem.topology.link_index
        return [[index[step] for step in pairwise(path)] for path in self._paths]

    def _new_stop(self) -> int:
        self.stops += 1
        return self.stops - 1

    def _add_steps(self, schedule: Schedule) -> None:
        topology, (operation,) = self._problem.topology, self._problem.operations
        pieces, known = Pieces(operation, schedule.pieces), self._paths
        legs = [
            [known.setdefault(leg, len(known)) for leg in legs_of(route, topology)]
            for route in schedule.routes
        ]
        start = self._new_stop()
        # By node and buffer, the stop at which each piece is there.
        ready = defaultdict[tuple[int, int], Ledger[int]](lambda: Ledger(start))

        @cache
        def stop_after(stops: frozenset[int]) -> int:
            if len(awaited := stops - {start}) < 2:
                return min(awaited, default=start)
            joined = self._new_stop()
            self.follows += [(stop, joined) for stop in awaited]
            return joined

        @cache
        def departure(node: int, buffers: int, carried: int) -> int:
            held = (ready[node, buffer].read(carried) for buffer in buffers_in(buffers))
            return stop_after(frozenset(stop for parts in held for _, stop in parts))

        for step in by_step(schedule.sends):
            departure.cache_clear()
            arrivals = []
            for send in step:
                stop, sender = start, schedule.routes[send.route][0]
                if not (send.origins and carries_own_input(send, sender, operation)):
                    stop = departure(sender, send.reads, send.pieces)
                part = pieces.weight(send) / pieces.scale
                for leg in legs[send.route]:
                    self.sources.append(stop)
                    self.targets.append(stop := self._new_stop())
                    self.parts.append(part)
                    self.paths.append(leg)
                    self.adds.append(False)
                self.adds[-1] = send.adds
                arrivals.append(stop)
            for send, stop in zip(step, arrivals, strict=True):
                for buffer in buffers_in(send.writes):
                    held = ready[schedule.routes[send.route][-1], buffer]
                    if send.adds or send.origins:
                        for some, earlier in held.read(send.pieces):
                            held.write(some, stop_after(frozenset((stop, earlier))))
                    else:
                        held.write(send.pieces, stop)

    def _add(self, part: Tree | Transfer, root: int, *, backwards: bool) -> None:
        hops, known = self._finder.hops(part), self._paths
        children = range(self.stops, self.stops + len(hops.nodes) - 1)
        parents = [self.stops + parent - 1 if parent else root for parent in hops.parents[1:]]
        self.stops += len(children)
        self.sources += children if backwards else parents
        self.targets += parents if backwards else children
        self.parts += [float(part.share * self._problem.operations[part.group].size)] * len(parents)
        self.adds += [backwards] * len(parents)
        paths = (path[::-1] if backwards else path for path in hops.paths[1:])
        self.paths += [known.setdefault(path, len(known)) for path in paths]
