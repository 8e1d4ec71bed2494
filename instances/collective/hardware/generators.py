"""Networks made to measure, such as "fat-tree:128,radix=32". The number counts hosts."""

import math
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import combinations, product
from typing import NamedTuple

from tightcut.instances.collective.hardware.hints import Hints
from tightcut.instances.collective.hardware.network import Cable, Network, Nics
from tightcut.instances.collective.topology import MAX_NODES, check_size
from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.exact import exact, whole

DEFAULT_RATE = Fraction(50)  # 400 Gb/s, as in NDR InfiniBand.
DEFAULT_RADIX = 64  # The ports of an NDR switch.

_Endpoint = tuple[str, str]  # A host and its NIC.


class _NetworkBuilder:
    """A network under construction, all of whose cables have one rate."""

    def __init__(self, hosts: int, nics: Sequence[str], rate: Fraction, hints: Hints) -> None:
        check_size(hosts * len(nics), 0)
        self.network = Network([f"host{number}" for number in range(hosts)])
        self.hosts, self.nics, self.rate = self.network.hosts, nics, rate
        self.ratio = oversubscription(hints)

    def add_switches(self, prefix: str, count: int) -> list[str]:
        check_size(len(self.network.switches) + count, 2 * len(self.network.cables))
        names = [f"{prefix}{number}" for number in range(count)]
        self.network.switches |= dict.fromkeys(names, False)
        return names

    def plug(self, endpoints: Sequence[_Endpoint], switches: Sequence[str], each: int) -> None:
        for position, (host, nic) in enumerate(endpoints):
            self.network.cables.append(Cable(host, switches[position // each], self.rate, nic))

    def join(self, lower: Sequence[str], upper: Sequence[str], parallel: int = 1) -> None:
        check_size(0, 2 * len(lower) * len(upper))
        pairs = product(lower, upper)
        self.network.cables += [Cable(a, b, self.rate, parallel=parallel) for a, b in pairs]

    def leaf_ports(self, radix: int) -> tuple[int, int]:
        """The ports of a leaf that lead down and up, in exactly the wanted ratio."""
        down, up = self.ratio.as_integer_ratio()
        if not (times := radix // (down + up)):
            raise InputError(
                f"{radix} ports cannot be split {down}:{up}; see {option('oversubscription')}"
            )
        return down * times, up * times

    def add_clos(self, endpoints: Sequence[_Endpoint], radix: int, prefix: str = "") -> None:
        """A folded Clos of the fewest tiers. Only its leaves may be oversubscribed."""
        if len(endpoints) <= radix:
            self.plug(endpoints, self.add_switches(f"{prefix}leaf", 1), radix)
            return
        (down, up), half = self.leaf_ports(radix), radix // 2
        leaves = self.add_switches(f"{prefix}leaf", math.ceil(len(endpoints) / down))
        self.plug(endpoints, leaves, down)
        if len(leaves) <= radix:
            self.add_top(leaves, up, radix, f"{prefix}spine")
            return
        if len(leaves) > radix * half:
            raise InputError(
                f"three tiers of radix {radix} hold {radix * half * down:,} NICs, not "
                f"{len(endpoints):,}; give a larger radix"
            )
        pods = []
        for pod, start in enumerate(range(0, len(leaves), half)):
            pods.append(self.add_switches(f"{prefix}spine{pod}-", up))
            self.join(leaves[start : start + half], pods[-1])
        for plane, spines in enumerate(zip(*pods, strict=True)):
            self.add_top(spines, half, radix, f"{prefix}core{plane}-")

    def add_top(self, lower: Sequence[str], uplinks: int, radix: int, prefix: str) -> None:
        """Add the fewest top switches over which each lower one spreads its uplinks evenly."""
        most = radix // len(lower)
        parallel = max(count for count in range(1, most + 1) if uplinks % count == 0)
        self.join(lower, self.add_switches(prefix, uplinks // parallel), parallel)


def oversubscription(hints: Hints) -> Fraction:
    """A leaf's bandwidth downwards over that upwards, given as 3 or as "3:1"."""
    if hints.oversubscription is None:
        return Fraction(1)
    given = hints.oversubscription
    parts = given.split(":", 1) if isinstance(given, str) else [given]
    down, up = (exact(part, option("oversubscription")) for part in [*parts, 1][:2])
    if not 0 < up <= down <= 1000 * up:
        raise InputError(
            f"{option('oversubscription')} must be from 1 to 1000, not {quoted(given)}"
        )
    return down / up


def _switch(builder: _NetworkBuilder) -> None:
    builder.network.switches["network"] = False
    builder.plug(list(product(builder.hosts, builder.nics)), ["network"], MAX_NODES)


def _fat_tree(builder: _NetworkBuilder, radix: int) -> None:
    builder.add_clos(list(product(builder.hosts, builder.nics)), radix)


def _rail_optimised(builder: _NetworkBuilder, radix: int) -> None:
    """A leaf serves the same NIC of as many hosts as it has room for."""
    each, _ = builder.leaf_ports(radix)
    groups = [builder.hosts[start : start + each] for start in range(0, len(builder.hosts), each)]
    builder.add_clos(
        [(host, nic) for group in groups for nic in builder.nics for host in group], radix
    )


def _rail_only(builder: _NetworkBuilder, radix: int) -> None:
    for rail, nic in enumerate(builder.nics):
        builder.add_clos([(host, nic) for host in builder.hosts], radix, f"rail{rail}-")


def _dragonfly(builder: _NetworkBuilder, radix: int) -> None:
    """The balanced dragonfly: p NICs and p global links a router, and 2p routers a group."""
    endpoints, each = list(product(builder.hosts, builder.nics)), (radix + 1) // 4
    routers = math.ceil(len(endpoints) / each)
    size, global_ports = min(2 * each, routers), 2 * each * each
    count = math.ceil(routers / size)
    if count > global_ports + 1:
        most = (global_ports + 1) * global_ports
        raise InputError(f"a dragonfly of radix {radix} holds {most:,} NICs; give a larger radix")
    groups = [builder.add_switches(f"router{group}-", size) for group in range(count)]
    builder.plug(endpoints, [router for group in groups for router in group], each)
    for group in groups:
        for a, b in combinations(group, 2):
            builder.join([a], [b])
    # Every two groups get the same number of cables. Each group deals its own out in turn.
    for first, second in combinations(range(count), 2):
        parallel = global_ports // (count - 1)
        for cable in range(parallel):
            out, back = (second - 1) * parallel + cable, first * parallel + cable
            builder.join([groups[first][out % size]], [groups[second][back % size]])


class Generator(NamedTuple):
    build: Callable[..., None]
    description: str
    has_radix: bool = True
    has_leaves: bool = True
    needs_host: bool = False


GENERATORS = {
    "switch": Generator(_switch, "N hosts on one non-blocking switch", False, False),
    "fat-tree": Generator(_fat_tree, "a Clos of up to 3 tiers, a host's NICs side by side"),
    "rail-optimised": Generator(
        _rail_optimised, "the same with NIC i of many hosts on one leaf", needs_host=True
    ),
    "rail-only": Generator(_rail_only, "a separate Clos for NIC i of all hosts", needs_host=True),
    "dragonfly": Generator(_dragonfly, "fully joined groups of routers", has_leaves=False),
}


def generate(family: str, argument: str, nics: Nics, hints: Hints) -> Network:
    generator = GENERATORS[family]
    match = re.fullmatch(r"\s*(\d+)\s*(?:,\s*radix\s*=\s*(\d+)\s*)?", argument, re.ASCII)
    if not match or (match[2] and not generator.has_radix):
        example = f" or {family}:32,radix=16" if generator.has_radix else ""
        raise InputError(f"give the number of hosts, as in {family}:32{example}")
    hosts = whole(match[1], "the number of hosts", 1, MAX_NODES)
    builder = _NetworkBuilder(hosts, nics.names, nics.rate or DEFAULT_RATE, hints)
    assumptions = builder.network.assumptions
    if nics.rate is None:
        assumptions.append(
            f"a network cable carries {DEFAULT_RATE} GB/s each way "
            f"({option('load_topology.link_rate')})"
        )
    if not generator.has_radix:
        generator.build(builder)
        return builder.network
    if not match[2]:
        assumptions.append(f"a switch has {DEFAULT_RADIX} ports ({family}:{hosts},radix=K)")
    generator.build(builder, whole(match[2] or DEFAULT_RADIX, "the radix", 4, 4096))
    return builder.network
