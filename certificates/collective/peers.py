"""How many peers each rank talks to, and what a limit on them rules out."""

import heapq
from collections import defaultdict
from collections.abc import Set
from fractions import Fraction
from itertools import chain, pairwise

from tightcut.certificates.collective.cut import crossing, leaving_links
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Topology
from tightcut.schedules.collective.hops import from_compute_nodes
from tightcut.schedules.collective.schedule import Route, Schedule


def peers_by_rank(topology: Topology, schedule: Schedule) -> dict[int, set[int]]:
    """The compute nodes that each one sends to or receives from, with only switches between."""
    compute = set(topology.ranks)
    used = {
        *chain(*(tree.routes for tree in schedule.trees), (t.route for t in schedule.transfers))
    }
    routes = [route for index in used if (route := schedule.routes[index])[0] in compute]
    if len(routes) < len(used):
        for tree in schedule.trees:
            routes += from_compute_nodes([schedule.routes[i] for i in tree.routes], compute)
    routes += _rank_to_rank({schedule.routes[send.route] for send in schedule.sends}, compute)
    peers: dict[int, set[int]] = defaultdict(set)
    for route in routes:
        sender = route[0]
        for node in route[1:]:
            if node in compute:
                peers[sender].add(node)
                sender = node
    for sender, receivers in [(sender, list(own)) for sender, own in peers.items()]:
        for receiver in receivers:
            peers[receiver].add(sender)
    return peers


def _rank_to_rank(routes: set[Route], compute: Set[int]) -> set[Route]:
    """Each pair of ranks that these routes join, one after another, by way of switches alone."""
    onward: dict[int, set[int]] = defaultdict(set)
    for route in routes:
        for a, b in pairwise([route[0], *filter(compute.__contains__, route[1:-1]), route[-1]]):
            onward[a].add(b)
    pairs: set[Route] = set()
    for rank in compute & onward.keys():
        reached = list(onward[rank])
        for node in reached:  # The list grows as it is read.
            reached += () if node in compute else onward[node].difference(reached)
        pairs.update((rank, node) for node in reached if node in compute and node != rank)
    return pairs


def has_too_few_peers(problem: Problem) -> bool:
    """Whether the peers are too few by Moore's bound: H hops reach 1 + P + P (P - 1) + ..."""
    ranks, peers = len(problem.topology.ranks), problem.max_peers
    if peers is None or problem.operations[0].demands:  # Those need not join all ranks.
        return False
    reached, newest = 1, peers
    for _ in range(min(problem.max_height or ranks, ranks)):
        reached, newest = reached + newest, min(ranks, newest * (peers - 1))
    return reached < ranks


def peer_cut_bound(problem: Problem, side: Set[int]) -> Fraction:
    """The bound of a cut, where each rank uses only its P widest direct links across it."""
    topology, peers = problem.topology, problem.max_peers or len(problem.topology.ranks)
    compute, switched = set(topology.ranks), Fraction(0)
    by_end: tuple[dict[int, list[Fraction]], ...] = defaultdict(list), defaultdict(list)
    for source, target, bandwidth, _ in (topology.links[i] for i in leaving_links(topology, side)):
        if source in compute and target in compute:
            by_end[0][source].append(bandwidth)
            by_end[1][target].append(bandwidth)
        else:
            switched += bandwidth
    direct = min(sum(sum(heapq.nlargest(peers, own)) for own in end.values()) for end in by_end)
    return (switched + direct) / crossing(problem, side)
