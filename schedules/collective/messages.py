"""One chunk of a schedule as messages, with the order in which they must be sent."""

from collections import defaultdict
from itertools import pairwise

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.schedules.collective.hops import HopFinder
from tightcut.schedules.collective.schedule import Route, Schedule, Transfer, Tree


class Messages:
    """Message i takes `parts[i]` of the data along `paths[i]`, from one stop to another.

    It is added to what its target holds if `adds[i]`. A stop sends its messages once all those to
    it have arrived. The trees of one root share their first stop, so an allreduce spreads a chunk
    only when it has been summed.
    """

    def __init__(self, problem: Problem, schedule: Schedule) -> None:
        self.sources: list[int] = []
        self.targets: list[int] = []
        self.parts: list[float] = []
        self.paths: list[int] = []
        self.adds: list[bool] = []
        self.stops = 0
        self._problem, self._finder = problem, HopFinder(problem.topology, schedule)
        self._paths: dict[Route, int] = {}
        roots: dict[tuple[int, int], int] = defaultdict(self._new_stop)
        for tree in schedule.trees:
            self._add(tree, roots[tree.group, tree.root], backwards=tree.phase is Phase.REDUCE)
        for transfer in schedule.transfers:
            self._add(transfer, self._new_stop(), backwards=False)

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
