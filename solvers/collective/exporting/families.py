"""The schedules among which `export` chooses. A family has one for each number of chunks."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from tightcut.certificates.collective.peers import peers_by_rank
from tightcut.certificates.collective.schedule import check_schedule
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.runtimes.collective.chunks import least_chunks
from tightcut.runtimes.collective.drafts import Settings
from tightcut.runtimes.collective.msccl.program import DIALECTS, PROTOCOLS
from tightcut.runtimes.collective.network import Fabric, Pair
from tightcut.runtimes.collective.targets import Target
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.exporting.grids import Grid, grids, on_grid
from tightcut.solvers.collective.exporting.styles import Candidate
from tightcut.solvers.collective.exporting.timed_trees import timed_trees
from tightcut.solvers.collective.limits.chunking import in_whole_chunks, made_shallow

# With so many hosts and so much for each rank, rings across hosts go first. They keep a NIC busy
# without a search for the order of their steps, and their many hops then cost little.
_RING_HOSTS, _RING_BYTES = 4, 1 << 18

Family = Callable[[int], Candidate | None]


def families(
    problem: Problem, original: Schedule, settings: Settings, fabric: Fabric, clock: Clock
) -> Iterator[Family]:
    """Those that are cheap to make come first."""
    most_peers = settings.block_limit[1] // 2
    layouts = grids(settings.hosts, has_rings=bool(original.trees))
    usable = [
        grid
        for grid in layouts
        if sum(1 if is_ring else length - 1 for length, is_ring in grid.axes) <= most_peers
        and all(fabric.joins(*pair) for pair in grid.pairs())
    ]
    share = settings.sizes[0] / len(settings.hosts)
    if len(set(settings.hosts)) >= _RING_HOSTS and share >= _RING_BYTES:
        usable.sort(key=lambda grid: [axis.is_ring for axis in grid.axes[-2:]] != [False, True])
    if original.trees and settings.target in DIALECTS:
        usable.sort(key=lambda grid: _blocks(problem, grid, settings) > settings.block_limit[1])
    from_grids = [partial(_on_grid, problem, fabric, grid) for grid in usable]
    yield from from_grids[:1]
    grow = partial(_timed, problem, settings, fabric, clock)
    # A plan pipelines by slices, for which low trees serve better than well-timed ones.
    is_timed = bool(original.trees) and settings.target is not Target.MSCCLPP
    if is_timed:
        near = _near_pairs(fabric, settings, layouts[0])
        yield partial(grow, near)
    lowered = cache(lambda: made_shallow(problem, original, clock))
    own_peers = max(map(len, peers_by_rank(problem.topology, original).values()))
    if original.trees:
        yield partial(_solved, problem, original, clock=clock)
    elif not (usable and settings.target in DIALECTS and own_peers > most_peers):
        # Lowering routes is slow on a large fabric, and only adds to peers that are too many.
        yield lambda chunks: _solved(problem, lowered(), chunks, clock)
    yield from from_grids[1:]
    if is_timed and (used := _pairs_of(problem, original, fabric)) != near:
        yield partial(grow, used)
    chosen = cache(lambda peers: _chosen_pairs(problem, original, fabric, peers, clock))

    def grow_sparsely(peers: int, chunks: int) -> Candidate | None:
        return grow(chosen(peers), chunks)

    if original.trees and own_peers >= most_peers:
        for peers in dict.fromkeys((most_peers - 1, most_peers // 2)):
            if peers >= 2:
                yield partial(grow_sparsely, peers)


def _blocks(problem: Problem, grid: Grid, settings: Settings) -> int:
    """About how many blocks of XML a grid takes with a chunk for each rank, without writing it."""
    dialect, phases = DIALECTS[settings.target], problem.operations[0].collective.phases
    steps = sum(1 if phase is Phase.BROADCAST or dialect.has_fused else 2 for phase in phases)
    blocks = 0
    for length, is_ring in reversed(grid.axes):
        peers = 1 if is_ring else length - 1
        blocks += 2 * peers * -(-steps * (length - 1) // peers // (dialect.steps - 1))
        steps *= length
    return blocks


def _on_grid(problem: Problem, fabric: Fabric, grid: Grid, chunks: int) -> Candidate:
    return Candidate(
        on_grid(problem, fabric, grid, chunks), chunks, is_in_step=grid.axes[-1].is_ring
    )


def _solved(problem: Problem, start: Schedule, chunks: int, clock: Clock) -> Candidate:
    """The best in steady state."""
    if not chunks % least_chunks(problem, start):
        return Candidate(start, chunks)
    schedule = in_whole_chunks(problem, start, chunks, clock)
    return Candidate(made_shallow(problem, schedule, clock) if start.trees else schedule, chunks)


def _timed(
    problem: Problem,
    settings: Settings,
    fabric: Fabric,
    clock: Clock,
    pairs: set[Pair],
    chunks: int,
) -> Candidate | None:
    if (
        not pairs
        or max(Counter(r for pair in pairs for r in pair).values()) > settings.block_limit[1]
    ):
        return None
    protocol = PROTOCOLS[settings.protocols[0]]
    on_wire = min(protocol.payload, settings.sizes[0] / chunks) * protocol.inflation
    grown = timed_trees(problem, fabric, pairs, chunks, on_wire, clock)
    return grown and Candidate(grown.schedule, chunks, grown.arrival_of)


def _near_pairs(fabric: Fabric, settings: Settings, grid: Grid) -> set[Pair]:
    """The cables, and the grid's pairs but for those in a host that has cables."""
    rank_of, hosts = {node: rank for rank, node in enumerate(fabric.ranks)}, settings.hosts
    cables = {
        (rank_of[link.source], rank_of[link.target])
        for link in fabric.topology.links
        if link.source in rank_of and link.target in rank_of
    }
    cabled = {sender for sender, _ in cables}
    return cables | {
        (a, b)
        for a, b in grid.pairs()
        if (hosts[a] != hosts[b] or a not in cabled) and fabric.joins(a, b)
    }


def _pairs_of(problem: Problem, schedule: Schedule, fabric: Fabric) -> set[Pair]:
    rank_of = {node: rank for rank, node in enumerate(problem.topology.ranks)}
    peers = peers_by_rank(problem.topology, schedule)
    pairs = {(rank_of[node], rank_of[peer]) for node, own in peers.items() for peer in own}
    return {pair for pair in pairs if fabric.joins(*pair)}


def _chosen_pairs(
    problem: Problem, schedule: Schedule, fabric: Fabric, most: int, clock: Clock
) -> set[Pair]:
    """At most so many peers for each rank, which leave as much bandwidth as can be found."""
    from tightcut.solvers.collective.limits.peer_choice import choose_peers

    loads, nodes = check_schedule(problem.with_any_trees, schedule).loads, problem.topology.ranks
    peers = choose_peers(replace(problem.with_any_trees, max_peers=most), loads, clock)
    ranks = range(len(nodes) if peers is not None else 0)
    return {
        (a, b)
        for a in ranks
        for b in ranks
        if peers is not None and peers[nodes[a], nodes[b]] and fabric.joins(a, b)
    }
