"""Linear programs that a collective's schedules satisfy, with its certificates as their duals.

Each maximises algbw, and keeps what all operations put on a link within its bandwidth. The
multiplier of that row is the link's price; a cut prices the links that leave it at 1. Variables
are rates in GB/s, and are named by positions in `Topology.nodes` and `Topology.links`.

- An all-to-all is a flow from each sender. Its multipliers are the prices of cheapest paths.
- Under a cut, trees are a load on each link, within which the roots' shares can flow to any member.
  The cut's multipliers add up the conservation of one such flow over one side.
- Under prices, trees are hops between members or branching switches. Hops are routed as flows, and
  must enter each moat as often as trees are rooted outside it. Those rows' multipliers are tolls.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from fractions import Fraction
from itertools import pairwise

import networkx as nx

from tightcut.certificates.collective.cut import leaving_links
from tightcut.certificates.collective.prices import distances, priced_links
from tightcut.instances.collective.problem import Operation, Phase, Problem
from tightcut.reports.proofs.statement import Draft, Statement
from tightcut.reports.proofs.trees import edmonds_moats, tree_hops, tree_paths
from tightcut.schedules.collective.schedule import Schedule, Tree
from tightcut.schedules.collective.solution import HeightProof, HopMoat, Moat
from tightcut.schedules.linear_program import Exact

# Beyond so many flow variables, only the members that the cut needs get a flow.
MAX_FLOWS_FOR_ALL = 100_000

Running = tuple[Schedule, Fraction] | None  # A schedule with its algbw, if there is one.
Terms = dict[int, Exact]


def by_cut(problem: Problem, side: Set[int], running: Running) -> Statement:
    fabric = _Fabric(
        problem, dict.fromkeys(leaving_links(problem.topology, side), Fraction(1)), running
    )
    sinks = sum(len(op.members) * len(op.collective.phases) for op in problem.operations)
    is_whole = sinks * len(problem.topology.links) <= MAX_FLOWS_FOR_ALL
    for group, phase in fabric.tree_phases():
        fabric.add_sink_flows(group, phase, side, for_all=is_whole)
    model = "the flow LP of the fabric" + ("" if is_whole else ", for some receivers")
    if problem.max_peers is not None:
        fabric.limit_peers(problem.max_peers)
        model += f", with at most {problem.max_peers} direct links of each rank across a cut"
    return fabric.finish(model)


def by_prices(
    problem: Problem, prices: Mapping[int, Fraction], moats: Sequence[Moat], running: Running
) -> Statement:
    fabric = _Fabric(problem, prices, running)
    for group, phase in fabric.tree_phases():
        members = problem.operations[group].members
        if problem.branching_switches(phase):
            own = [m for m in moats if (m.group, m.phase) == (group, phase)]
            tolled = [(m.nodes, m.toll * fabric.scale) for m in own]
        else:
            tolled = edmonds_moats(fabric.onward[phase], members)
        timeless = [HopMoat(dict.fromkeys(nodes, 0), toll, phase) for nodes, toll in tolled]
        fabric.add_hops(group, phase, timeless)
    if not any(operation.collective.phases for operation in problem.operations):
        return fabric.finish("the flow LP of the fabric")
    return fabric.finish("a relaxation of tree schedules: routed hops must enter each of some sets")


def within_height(problem: Problem, proof: HeightProof, running: Running) -> Statement:
    fabric = _Fabric(problem, proof.prices, running, proof.height)
    for group, phase in fabric.tree_phases():
        own = [m._replace(toll=m.toll * fabric.scale) for m in proof.moats if m.phase is phase]
        fabric.add_hops(group, phase, own)
    return fabric.finish(f"a relaxation of the schedules of height at most {proof.height}")


class _Fabric:
    """The program as it grows. Prices are multiplied by `scale`, which makes them whole."""

    def __init__(
        self,
        problem: Problem,
        prices: Mapping[int, Fraction],
        running: Running,
        height: int | None = None,
    ) -> None:
        self._problem, self._height, self._draft = problem, height, Draft()
        self._schedule, self._rate = running or (Schedule([]), Fraction(0))
        self.onward, _, self.scale = priced_links(problem, prices)
        links = problem.topology.links
        self._prices = [int(prices.get(e, 0) * self.scale) for e in range(len(links))]
        # Each link by its two ends, in the direction in which a phase's trees grow.
        self._arcs = {
            Phase.BROADCAST: {(link.source, link.target): e for e, link in enumerate(links)},
            Phase.REDUCE: {(link.target, link.source): e for e, link in enumerate(links)},
        }
        self._ranks = set(problem.topology.ranks)
        self._algbw = self._draft.variable("algbw", self._rate, cost=-1)
        self._on_link: list[Terms] = [{} for _ in links]
        self._shares: dict[int, dict[int, int]] = {}
        self._owed = defaultdict[int, Exact](int)  # What the multipliers charge a variable's unit.
        self._out_of_reach: tuple[int, Exact] | None = None  # A demand's row and its size.
        for group, operation in enumerate(problem.operations):
            if not operation.collective.phases:
                for sender in range(len(operation.members)):
                    self._add_exchange(group, operation, sender)
                continue
            rooted = defaultdict[int, Exact](int)
            for tree, rate in self._trees(group, operation.collective.phases[0]):
                rooted[tree.root] += rate
            self._shares[group] = {
                v: self._draft.variable(f"share[{group},{v}]", rooted[v]) for v in operation.members
            }

    def tree_phases(self) -> list[tuple[int, Phase]]:
        operations = enumerate(self._problem.operations)
        return [(group, phase) for group, one in operations for phase in one.collective.phases]

    def add_sink_flows(self, group: int, phase: Phase, side: Set[int], *, for_all: bool) -> None:
        draft, arcs, shares = self._draft, self._arcs[phase], self._shares[group]
        nodes = range(len(self._problem.topology.nodes))
        sending = {v for v in nodes if (v in side) == (phase is Phase.BROADCAST)}
        beyond = [v for v in shares if v not in sending][:1]
        sinks = list(shares) if for_all else beyond
        loaded = defaultdict[tuple[int, int], Exact](int)
        carried = defaultdict[tuple[int, tuple[int, int]], Exact](int)
        for tree, rate in self._trees(group, phase):
            routes = [self._schedule.routes[index] for index in tree.routes]
            for route in routes:
                for arc in pairwise(route):
                    loaded[arc] += rate
            for sink, arc in tree_paths(tree.root, routes, sinks):
                carried[sink, arc] += rate
        loads = {}
        for arc, e in arcs.items():
            loads[arc] = draft.variable(f"load[{group},{phase},{e}]", loaded.get(arc, 0))
            self._on_link[e][loads[arc]] = 1
        for sink in sinks:
            tag, is_tight = f"{group},{phase},{sink}", sink in beyond
            surplus: list[Terms] = [{shares[v]: -1} if v in shares else {} for v in nodes]
            for arc, e in arcs.items():
                flow = draft.variable(f"flow[{tag},{e}]", carried.get((sink, arc), 0))
                surplus[arc[0]][flow], surplus[arc[1]][flow] = 1, -1
                dual = self._prices[e] * is_tight
                draft.row(f"within[{tag},{e}]", {loads[arc]: 1, flow: -1}, dual, lower=0)
            for v in nodes:
                if v != sink:
                    dual = int(is_tight and v in sending)
                    draft.row(f"conserved[{tag},{v}]", surplus[v], dual, lower=0, upper=0)
                    if v in shares:
                        self._owed[shares[v]] += dual

    def add_hops(self, group: int, phase: Phase, moats: Sequence[HopMoat]) -> None:
        """hop[..., u, v, d] is the rate of the trees that go from u, at depth d, to v.

        Roots that pay more for moats of their own have hops of their own. Without a limit on
        height, all depths and deadlines are 0.
        """
        draft, shares, height = self._draft, self._shares[group], self._height
        junctions = {*shares, *self._problem.branching_switches(phase)}
        by_root = defaultdict[int | None, list[HopMoat]](list)
        for moat in moats:
            by_root[moat.root].append(moat)

        def paid(root: int, owner: int | None) -> Exact:
            return sum(m.toll for m in by_root[owner] if m.deadlines.get(root, -1) < 0)

        owner_of = {v: v if paid(v, v) > paid(v, None) else None for v in shares}
        taken = defaultdict[tuple[int | None, int, int, int], Exact](int)
        carried = defaultdict[tuple[int, tuple[int, int]], Exact](int)
        for tree, rate in self._trees(group, phase):
            routes = [self._schedule.routes[index] for index in tree.routes]
            for depth, hop in tree_hops(tree.root, routes, junctions, self._ranks):
                taken[owner_of[tree.root], hop[0], hop[-1], depth if height else 0] += rate
                for arc in pairwise(hop):
                    carried[hop[0], arc] += rate

        reach = {u: distances(self.onward[phase], u, junctions) for u in sorted(junctions)}
        arriving = {u: {v: Terms() for v in reach[u] if v != u} for u in reach}
        for owner in dict.fromkeys(owner_of.values()):
            tag = f"{group},{phase},{'all' if owner is None else owner}"
            ends = junctions - {owner}
            into = defaultdict[int, list[tuple[int, int, int, int]]](list)
            pairs = [(u, v) for u in reach for v in arriving[u] if v in ends]
            for u, v in pairs:
                step = int(bool(height) and v in self._ranks)
                first = int(owner not in (None, u) and u in self._ranks)
                for depth in range(first, 1 if not height or u == owner else height - step + 1):
                    amount = taken.get((owner, u, v, depth), 0)
                    hop_rate = draft.variable(f"hop[{tag},{u},{v},{depth}]", amount)
                    arriving[u][v][hop_rate] = -1
                    into[v].append((hop_rate, u, depth, depth + step))
            for k, (deadlines, toll, *_) in enumerate(by_root[owner]):
                terms: Terms = {
                    hop_rate: 1
                    for v, deadline in deadlines.items()
                    for hop_rate, u, depth, arrival in into[v]
                    if arrival <= deadline and depth > deadlines.get(u, -1)
                }
                for root, share in shares.items():
                    if owner_of[root] == owner and deadlines.get(root, -1) < 0:
                        terms[share] = -1
                        self._owed[share] += toll
                draft.row(f"enters[{tag},{k}]", terms, toll, lower=0)
        for u, balance in arriving.items():
            for tail in (v for v in reach[u] if v == u or v not in junctions):
                for head in (head for head, _ in self.onward[phase][tail] if head != u):
                    e, amount = self._arcs[phase][tail, head], carried.get((u, (tail, head)), 0)
                    flow = draft.variable(f"flow[{group},{phase},{u},{e}]", amount)
                    self._on_link[e][flow] = balance[head][flow] = 1
                    if tail != u:
                        balance[tail][flow] = -1
            for v, terms in balance.items():
                draft.row(f"routed[{group},{phase},{u},{v}]", terms, reach[u][v], lower=0)

    def limit_peers(self, most: int) -> None:
        """A priced link between two ranks carries nothing unless it is one of few that are `used`.

        Only the senders or the receivers are limited: those whose widest links add up to less.
        A rank's multiplier is the bandwidth of the widest link that it must do without.
        """
        draft, links = self._draft, self._problem.topology.links
        by_end = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
        for e in sorted(range(len(links)), key=lambda e: -links[e].bandwidth):
            if self._prices[e] and {links[e].source, links[e].target} <= self._ranks:
                by_end[0][links[e].source].append(e)
                by_end[1][links[e].target].append(e)

        def widest(end: Mapping[int, list[int]]) -> Exact:
            return sum(links[e].bandwidth for own in end.values() for e in own[:most])

        for rank, own in min(by_end, key=widest).items():
            chosen = Terms()
            for e in own:
                is_used = any(j in draft.point for j in self._on_link[e])
                used = draft.variable(f"used[{e}]", int(is_used), upper=1)
                chosen[used], self._prices[e] = 1, 0  # The price moves to the new row.
                draft.row(
                    f"if_used[{e}]", {**self._on_link[e], used: -links[e].bandwidth}, -1, upper=0
                )
            spare = links[own[most]].bandwidth if len(own) > most else 0
            draft.row(f"peers[{rank}]", chosen, -spare, upper=most)

    def finish(self, model: str) -> Statement:
        """Tie the shares to algbw, and divide the multipliers by what they charge a unit of it."""
        draft, algbw, owed = self._draft, self._algbw, self._owed
        for group, shares in self._shares.items():
            operation = self._problem.operations[group]
            rows = {f"shares[{group}]": (list(shares.values()), operation.size)}
            if operation.shards is not None or self._problem.trees_per_root:
                shards = zip(shares.items(), operation.shards_or_equal, strict=True)
                rows = {f"shard[{group},{v}]": ([j], operation.size * w) for (v, j), w in shards}
            for name, (variables, part) in rows.items():
                least = min(owed[j] for j in variables)
                terms: Terms = {**dict.fromkeys(variables, 1), algbw: -part}
                draft.row(name, terms, least, lower=0, upper=0)
                owed[algbw] += least * part
        for e, link in enumerate(self._problem.topology.links):
            draft.row(f"bandwidth[{e}]", self._on_link[e], -self._prices[e], upper=link.bandwidth)
        if self._out_of_reach:  # That row alone shows that algbw is 0.
            row, owed[algbw] = self._out_of_reach
            draft.duals = {row: 1}
        solved = bool(self._rate)
        return draft.finish(model, "algbw in GB/s", solved=solved, unit=owed[algbw], maximise=True)

    def _trees(self, group: int, phase: Phase) -> Iterator[tuple[Tree, Fraction]]:
        rate = self._rate * self._problem.operations[group].size
        own = (tree for tree in self._schedule.trees if (tree.group, tree.phase) == (group, phase))
        return ((tree, tree.share * rate) for tree in own)

    def _add_exchange(self, group: int, operation: Operation, sender: int) -> None:
        """One sender's flow. Under a limit on height it has a copy of each node for each depth."""
        draft, source, height = self._draft, operation.members[sender], self._height

        def after(depth: int, node: int) -> tuple[int, int]:
            return depth + int(bool(height) and node in self._ranks), node

        layered: nx.DiGraph[tuple[int, int]] = nx.DiGraph()
        layered.add_node(start := (0, source))
        for depth in range((height or 0) + 1):
            for (tail, head), e in self._arcs[Phase.BROADCAST].items():
                if after(depth, head)[0] <= (height or 0):
                    layered.add_edge((depth, tail), after(depth, head), weight=self._prices[e])
        lengths = nx.single_source_dijkstra_path_length(layered, start)
        reach = {state: int(length) for state, length in lengths.items()}
        carried = defaultdict[tuple[tuple[int, int], tuple[int, int]], Exact](int)
        for index, share, own_group in self._schedule.transfers:
            if own_group == group and (route := self._schedule.routes[index])[0] == source:
                state = start
                for node in route[1:]:
                    carried[state, after(state[0], node)] += share * operation.size * self._rate
                    state = after(state[0], node)

        balance = {state: Terms() for state in reach}
        for here, there in layered.edges(reach):
            e = self._arcs[Phase.BROADCAST][here[1], there[1]]
            rate = carried.get((here, there), 0)
            flow = draft.variable(f"flow[{group},{source},{e},{here[0]}]", rate)
            self._on_link[e][flow] = balance[there][flow] = 1
            balance[here][flow] = -1
        for position, receiver in enumerate(operation.members):
            if position == sender or not (
                part := operation.size * operation.demand(sender, position)
            ):
                continue
            states = [(d, receiver) for d in range((height or 0) + 1) if (d, receiver) in reach]
            terms: Terms = {self._algbw: -part}
            for state in states:
                kept = sum(a * draft.point.get(j, 0) for j, a in balance[state].items())
                got = draft.variable(f"gets[{group},{source},{receiver},{state[0]}]", kept)
                terms[got], balance[state][got] = 1, -1
            least = min((reach[state] for state in states), default=1)
            row = draft.row(f"demand[{group},{source},{receiver}]", terms, least, lower=0)
            if not states:
                self._out_of_reach = row, part
            self._owed[self._algbw] += least * part
        for (depth, v), terms in balance.items():
            if (depth, v) != start:
                draft.row(
                    f"conserved[{group},{source},{v},{depth}]", terms, reach[depth, v], lower=0
                )
