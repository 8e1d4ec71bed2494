"""The pipelined algorithms of libraries, each laid out on a fabric as well as we know how.

A design gives lanes for one phase, on the fabric as that phase's trees see it. It raises
`NoRouteError` where the fabric does not have the shape for it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache

from tightcut.instances.collective.problem import Phase
from tightcut.instances.collective.reachability import components
from tightcut.instances.collective.topology import Link, Node, Topology
from tightcut.schedules.collective.schedule import Route
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.baselines.relays import Channels, Lane, Ring, Stage, Star
from tightcut.solvers.collective.baselines.ring_packing import best_shares, pack_rings
from tightcut.solvers.collective.baselines.routing import NoRouteError, Router

_WHOLE = Fraction(1)
_MOST_RATES = 16  # Fabrics have a few classes of link; more rates than this are noise.


class Site:
    """Where one phase is to run: its members with their shards, and the switches that may copy."""

    def __init__(
        self,
        topology: Topology,
        shards: Mapping[int, Fraction],
        branching: Collection[int],
        clock: Clock | None = None,
        *,
        is_native: bool = False,
    ) -> None:
        self.topology, self.shards, self.branching = topology, shards, branching
        self.clock, self.is_native = clock or Clock(), is_native

    @cached_property
    def leaving(self) -> list[list[Link]]:
        by_source: list[list[Link]] = [[] for _ in self.topology.nodes]
        for link in self.topology.links:
            by_source[link.source].append(link)
        return by_source

    @cached_property
    def islands(self) -> list[list[int]]:
        """The nodes that the faster links join, just before slower ones join all the members."""
        links, nodes = self.topology.links, range(len(self.topology.nodes))
        rates = sorted({link.bandwidth for link in links}, reverse=True)
        islands = [[member] for member in self.shards]
        for rate in rates[:: -(-len(rates) // _MOST_RATES)]:
            parts = components(nodes, (link[:2] for link in links if link.bandwidth >= rate))
            if len(held := [part for part in parts if self.members_of(part)]) == 1:
                break
            islands = held
        return islands

    @cached_property
    def width(self) -> Fraction:
        """Every ring leaves each island and each member, so all together are no wider than this."""
        sides = [{member} for member in self.shards] + [set(island) for island in self.islands]
        root = next((member for member, shard in self.shards.items() if shard == 1), None)
        entering = defaultdict(list)
        for link in self.topology.links:
            entering[link.target].append(link)
        widths = []
        for side in sides:  # A broadcast need not leave the last, nor enter the first.
            if root is None or root in side:
                out = (k for node in side for k in self.leaving[node] if k.target not in side)
                widths.append(sum((link.bandwidth for link in out), Fraction(0)))
            if root not in side:
                into = (k for node in side for k in entering[node] if k.source not in side)
                widths.append(sum((link.bandwidth for link in into), Fraction(0)))
        return min(widths)

    def members_of(self, nodes: Sequence[int]) -> list[int]:
        return [node for node in nodes if node in self.shards]

    def rings_within(self, nodes: Sequence[int]) -> Channels:
        """Rings through the members among these nodes, on the links between these nodes alone."""
        self.clock.step("packing rings")
        place = {node: position for position, node in enumerate(nodes)}
        links = (link for node in nodes for link in self.leaving[node] if link.target in place)
        own = tuple(Link(place[k.source], place[k.target], k.bandwidth) for k in links)
        packed = _rings_on(tuple(node in self.shards for node in nodes), own)
        return [(share, ring.renamed(nodes)) for share, ring in packed if isinstance(ring, Ring)]


@lru_cache(maxsize=8)
def _rings_on(is_member: tuple[bool, ...], links: tuple[Link, ...]) -> Channels:
    """Islands are mostly alike, so each kind is packed once."""
    topology = Topology(tuple(Node(*node) for node in enumerate(is_member)), links)
    shards = dict.fromkeys(topology.ranks, Fraction(1, len(topology.ranks)))
    return pack_rings(topology, shards, Site(topology, shards, ()).width, Clock())


def rings(site: Site) -> list[Lane]:
    rings = pack_rings(site.topology, site.shards, site.width, site.clock, is_native=site.is_native)
    return [Lane(_WHOLE, [[rings]])]


def hierarchical_rings(site: Site) -> list[Lane]:
    """Round each rail, which has one rank of every island, and then round each island."""
    return [Lane(_WHOLE, [_rails(site), [site.rings_within(island) for island in site.islands]])]


def through_switches(site: Site) -> list[Lane]:
    """NVLS: through one switch that copies and adds, or round the rails and then each island's."""
    try:
        return [Lane(_WHOLE, [[_stars(site, list(site.shards))]])]
    except NoRouteError:
        stars = [_stars(site, site.members_of(island)) for island in site.islands]
        return [Lane(_WHOLE, [_rails(site), stars])]


def rings_along_axes(site: Site) -> list[Lane]:
    """On a torus, mesh or hypercube: round each axis in turn. Each lane starts at another axis."""
    topology = site.topology
    if len(site.shards) < len(topology.ranks) or topology.ranks != tuple(
        range(len(topology.nodes))
    ):
        raise NoRouteError
    from tightcut.solvers.collective.steps.grids import product_grid

    if len(grid := product_grid(topology)) < 2:
        raise NoRouteError
    stages = [[site.rings_within(line) for line in axis.lines] for axis in grid]
    lanes = [Lane(_WHOLE, stages[first:] + stages[:first]) for first in range(len(stages))]
    index = topology.link_index
    loads = [{index[ends]: x for ends, x in lane.loads(site.shards).items()} for lane in lanes]
    shares = best_shares(topology, loads)
    return [lane._replace(share=share) for lane, share in zip(lanes, shares, strict=True) if share]


def _rails(site: Site) -> Stage:
    """From each rank, a rail goes on to the nearest rank of the next island that is still free."""
    islands = [site.members_of(island) for island in site.islands]
    if len({len(island) for island in islands}) > 1 or len(islands[0]) == 1:
        raise NoRouteError
    router = Router(site.topology, Phase.BROADCAST)
    rails: list[list[Route]] = [[(member,)] for member in islands[0]]
    for island in islands[1:]:
        free = set(island)
        for rail in rails:
            rail.append(router.direct_route(rail[-1][-1], free))
            free.remove(rail[-1][-1])
    closed = (Ring([*rail[1:], router.direct_route(rail[-1][-1], {rail[0][0]})]) for rail in rails)
    return [[(_WHOLE, ring)] for ring in closed]


def _stars(site: Site, members: Sequence[int]) -> Channels:
    """Each switch that can copy to all the members, by the width of its narrowest cable."""
    index, links, widths = site.topology.link_index, site.topology.links, {}
    for switch in (
        link.target for link in site.leaving[members[0]] if link.target in site.branching
    ):
        cables = [ends for member in members for ends in ((member, switch), (switch, member))]
        if len(members) > 1 and all(ends in index for ends in cables):
            widths[switch] = min(links[index[ends]].bandwidth for ends in cables)
    if not widths:
        raise NoRouteError
    return [(width / sum(widths.values()), Star(s, members)) for s, width in widths.items()]


RING = "ring"
DESIGNS: dict[str, Callable[[Site], list[Lane]]] = {
    RING: rings,
    "hierarchical ring": hierarchical_rings,
    "ring on each axis": rings_along_axes,
    "NVLS": through_switches,
}
