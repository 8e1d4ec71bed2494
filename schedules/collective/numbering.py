"""From the trees, graphs and routes that a user gives to the schedule that the checker reads.

Nothing here is trusted. It fills in what may be left out, and names the faults that it meets.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence, Set
from fractions import Fraction
from functools import cache
from itertools import islice, pairwise
from typing import Any, NamedTuple

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.errors import CheckError, choose, quoted
from tightcut.instances.exact import positive, whole
from tightcut.schedules.collective import named
from tightcut.schedules.collective.schedule import Route, Schedule, ScheduleBuilder
from tightcut.schedules.collective.step_numbering import number_sends
from tightcut.schedules.given import faults_of, listed


class _Part(NamedTuple):
    """A tree, or without a phase a transfer. The parts of one `pool` carry `due` together."""

    routes: Sequence[Route]
    root: int
    phase: Phase | None
    group: int
    share: Fraction | None
    pool: Hashable
    due: Fraction


def number_schedule(given: object, problem: Problem) -> Schedule:
    is_single = isinstance(given, named.Tree | named.Route | named.Send) or _is_graph(given)
    items = [given] if is_single else listed(given, "the schedule")
    if any(isinstance(item, named.Send) for item in items):
        return number_sends(items, problem)
    reader, parts = _Reader(problem), list[tuple[int, _Part]]()
    for position, item in enumerate(items):
        with faults_of(f"schedule[{position}]"):
            parts += [(position, part) for part in reader.parts(item)]
    taken, unshared = defaultdict[Hashable, Fraction](Fraction), defaultdict[Hashable, int](int)
    for _, part in parts:
        taken[part.pool] += part.share or 0
        unshared[part.pool] += part.share is None
    builder = ScheduleBuilder()
    for position, part in parts:
        share = part.share or (part.due - taken[part.pool]) / unshared[part.pool]
        if share <= 0:
            start = reader.name(part.root)
            raise CheckError(f"schedule[{position}]: nothing of {start} is left for it to carry")
        if part.phase is None:
            builder.add_transfer(part.routes[0], share, part.group)
        else:
            builder.add_tree(part.root, part.phase, share, part.routes, part.group)
    return builder.build()


def _is_graph(item: object) -> bool:
    """Without importing networkx for those who do not use it."""
    return hasattr(item, "is_directed") and hasattr(item, "graph")


class _Reader:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.topology = problem, problem.topology
        self.members = [{node: i for i, node in enumerate(op.members)} for op in problem.operations]
        self.branching = {phase: problem.branching_switches(phase) for phase in Phase}
        self.fabric, self.only_way = cache(self._fabric), cache(self._only_way)

    def parts(self, item: Any) -> Iterator[_Part]:
        if isinstance(item, named.Route):
            yield self._transfer(item)
        elif isinstance(item, named.Tree):
            yield from self._trees(item)
        elif _is_graph(item):
            given = item.graph
            fields = {key: given[key] for key in ("share", "phase", "group") if key in given}
            yield from self._trees(named.Tree(_root_of(item), (), **fields), item)
        else:
            raise CheckError(f"expected a Tree, a Route or a networkx DiGraph, not {quoted(item)}")

    def name(self, node: int) -> str:
        return quoted(self.topology.names[node])

    def _transfer(self, given: named.Route) -> _Part:
        group, share = self._group_and_share(given)
        operation, members = self.problem.operations[group], self.members[group]
        if operation.collective.phases:
            raise CheckError(f"{operation.collective} is made of trees, and this is a Route")
        route = self._path(given.path, Phase.BROADCAST)
        for end in (sender := route[0], receiver := route[-1]):
            if end not in members:
                raise CheckError(f"the end {self.name(end)} is not a rank of its group")
        due = operation.demand(members[sender], members[receiver])
        return _Part([route], sender, None, group, share, (group, sender, receiver), due)

    def _trees(self, given: named.Tree, graph: Any = None) -> Iterator[_Part]:
        group, share = self._group_and_share(given)
        operation, members = self.problem.operations[group], self.members[group]
        if not (phases := operation.collective.phases):
            raise CheckError(f"{operation.collective} is made of routes, and this is a tree")
        if (root := self.topology.find(given.root)) not in members:
            raise CheckError(f"the root {self.name(root)} is not a rank of its group")
        stated = [] if graph is not None else listed(given.routes, "the routes")
        for phase in phases if given.phase is None else [choose(Phase, given.phase, "phase")]:
            paths = [self._path(path, phase) for path in stated]
            paths += [] if graph is None else self._paths_of_graph(graph, group, phase)
            routes = [route for path in paths for route in _split(path, members.keys())]
            routes = self._parents_first(root, routes, group, phase)
            if operation.shards is None:  # An allreduce may divide its message as it likes.
                yield _Part(routes, root, phase, group, share, (group, phase), Fraction(1))
            else:
                shard = operation.shards[members[root]]
                yield _Part(routes, root, phase, group, share, (group, phase, root), shard)

    def _group_and_share(self, given: named.Tree | named.Route) -> tuple[int, Fraction | None]:
        group = whole(given.group, "the group", 0, len(self.members) - 1)
        return group, None if given.share is None else positive(given.share, "the share")

    def _path(self, names: object, phase: Phase) -> Route:
        path = tuple(map(self.topology.find, listed(names, "a route")))
        if len(path) < 2:
            raise CheckError(f"the route {quoted(names)} has fewer than two nodes")
        for a, b in pairwise(path[::-1] if phase is Phase.REDUCE else path):
            if (a, b) not in self.topology.link_index:
                raise CheckError(f"there is no link from {self.name(a)} to {self.name(b)}")
        return path

    def _parents_first(
        self, root: int, routes: list[Route], group: int, phase: Phase
    ) -> list[Route]:
        """The routes of a spanning tree in their own order, but each after its parent."""
        members, branching = self.members[group], self.branching[phase]
        reached, ordered, waiting = {root}, [], defaultdict[int, list[Route]](list)
        for route in routes:
            waiting[route[0]].append(route)
            ready = waiting.pop(route[0]) if route[0] in reached else []
            for one in ready:  # The list grows as it is read.
                if one[-1] not in members:
                    raise CheckError(f"a route ends at {self.name(one[-1])}, which is not a rank")
                if one[-1] in reached:
                    raise CheckError(f"the tree reaches {self.name(one[-1])} twice")
                ordered.append(one)
                for node in (*(n for n in one[1:-1] if n in branching), one[-1]):
                    reached.add(node)
                    ready += waiting.pop(node, [])
        for start in waiting:
            if start not in members and start not in branching:
                ability = "add" if phase is Phase.REDUCE else "copy"
                raise CheckError(f"a route starts at {self.name(start)}, which cannot {ability}")
        if missed := [node for node in (*members, *waiting) if node not in reached]:
            raise CheckError(f"the tree of {self.name(root)} does not reach {self.name(missed[0])}")
        return ordered

    def _paths_of_graph(self, graph: Any, group: int, phase: Phase) -> Iterator[Route]:
        """A path to each rank and leaf, from the nearest node above that can send another copy."""
        find, members, into = self.topology.find, self.members[group], dict[int, Route]()
        for a, b, stated in graph.edges(data="route"):
            if stated is None:
                into[find(b)] = self.only_way(find(a), find(b), group, phase)
                continue
            path = into[find(b)] = self._path(stated, phase)
            if (path[0], path[-1]) != (find(a), find(b)):
                raise CheckError(f"the route of the edge {quoted((a, b))} has other ends")
        senders = set(members)
        for name in graph:
            if (node := find(name)) in into and (node in members or not graph.out_degree(name)):
                path = into[node]
                while (start := path[0]) not in senders:
                    if start in self.branching[phase]:
                        senders.add(start)
                    path = into[start] + path[1:]
                yield path

    def _only_way(self, start: int, end: int, group: int, phase: Phase) -> Route:
        """The shortest path that passes through no rank of the group, if there is just one."""
        import networkx as nx

        def is_open(node: int) -> bool:
            return node in (start, end) or node not in self.members[group]

        view = nx.subgraph_view(self.fabric(phase), filter_node=is_open)
        ends = f"from {self.name(start)} to {self.name(end)}"
        try:
            way, *others = islice(nx.all_shortest_paths(view, start, end), 2)
        except nx.NetworkXNoPath:
            raise CheckError(f"no link and no switches lead {ends}") from None
        if others:
            a, b = next((a, b) for a, b in zip(way, others[0], strict=True) if a != b)
            raise CheckError(
                f"the way {ends} may lead through {self.name(a)} or {self.name(b)}; "
                "give that edge a route"
            )
        return tuple(way)

    def _fabric(self, phase: Phase) -> Any:
        """The links in the direction in which the trees of a phase point."""
        import networkx as nx

        fabric: Any = nx.DiGraph(list(self.topology.link_index))
        fabric.add_nodes_from(range(len(self.topology.nodes)))
        return fabric.reverse() if phase is Phase.REDUCE else fabric


def _root_of(graph: Any) -> Any:
    """The root of an arborescence. Any other graph is refused."""
    import networkx as nx

    advice = "a tree's edges point away from its root"
    if not graph.is_directed():
        raise CheckError(f"the graph is undirected; {advice}, as those of networkx.bfs_tree do")
    for node, parents in graph.in_degree:
        if parents > 1:
            raise CheckError(f"{parents} edges lead to {quoted(node)}; {advice}")
    if not nx.is_directed_acyclic_graph(graph):
        raise CheckError(f"{quoted(nx.find_cycle(graph)[0][0])} lies on a cycle")
    roots = [node for node, parents in graph.in_degree if not parents]
    if not roots:
        raise CheckError("the graph is empty")
    root = graph.graph.get("root", roots[0])
    if others := [node for node in roots if node != root]:
        raise CheckError(f"the tree of {quoted(root)} does not reach {quoted(others[0])}; {advice}")
    return root


def _split(path: Route, ranks: Set[int]) -> Iterator[Route]:
    """A path, cut at each rank on its way.

    >>> list(_split((0, 9, 1, 2), ranks={0, 1, 2}))
    [(0, 9, 1), (1, 2)]
    """
    stops = [0, *(i for i in range(1, len(path) - 1) if path[i] in ranks), len(path) - 1]
    return (path[start : end + 1] for start, end in pairwise(stops))
