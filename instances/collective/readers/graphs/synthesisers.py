"""The topologies of two synthesisers of collectives: msccl-tools and TACCL."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import combinations, permutations
from typing import Any

from tightcut.instances.collective.hardware.hints import Hints, Rate
from tightcut.instances.collective.hardware.host import UNLIMITED, Host, Uplink, Wire
from tightcut.instances.collective.readers.hosts.nvidia_smi import MAX_GPUS
from tightcut.instances.collective.topology import Topology, TopologyBuilder
from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.exact import exact, positive, whole

_UNIT_RATE = Fraction(25)  # msccl-tools counts NVLinks, and its DGX-1 has those of a V100.
# The pairs of an NDv2 that have each of the two costs in a TACCL profile, the lower first.
_NDV2_PAIRS = ("01 04 13 23 26 45 57 67", "02 03 12 15 37 46 47 56")

_Matrix = list[list[Fraction]]
_Ranks = frozenset[int]
_Ports = tuple[dict[_Ranks, Fraction], dict[_Ranks, Fraction]]  # What each group sends, and takes.


def msccl_topology(document: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """The topology in a file of msccl-tools, or of SCCL before it. An algorithm holds one too."""
    for part in (document, document.get("topology")):
        if isinstance(part, Mapping) and "topology" in map(part.get, ("msccl_type", "sccl_type")):
            return part
    return None


def read_msccl(document: Mapping[str, Any], hints: Hints) -> Topology:
    """`links[dst][src]` counts chunks a round. Each of `switches` limits several links together."""
    links = _matrix(document, "links")
    unit, builder = hints.given_rate("link") or _UNIT_RATE, TopologyBuilder()
    names = [builder.add_compute(f"gpu{rank}") for rank in range(len(links))]
    assumptions = []
    if hints.link_rate is None:
        assumptions.append(f"a link of 1 carries {unit} GB/s ({option('load_topology.link_rate')})")
    for number, (sending, taking) in enumerate(_switches(document, len(links))):
        switch = builder.add_switch(f"switch{number}")
        for sources, targets in permutations(sending, 2):
            for a, b in ((a, b) for a in sources for b in targets):
                if links[b][a] < min(sending[sources], taking[targets]):
                    raise InputError(f"the link from {a} to {b} is slower than its switch's ports")
                links[b][a] = Fraction(0)
        for group in sending:
            up = down = names[min(group)]
            if len(group) > 1:
                up, down = (
                    builder.add_switch(f"{way}{number}-{min(group)}") for way in ("up", "down")
                )
                assumptions.append("ranks that share a port can also reach each other through it")
                for rank in group:
                    builder.add_link(names[rank], up, unit * sending[group], one_way=True)
                    builder.add_link(down, names[rank], unit * taking[group], one_way=True)
            builder.add_link(up, switch, unit * sending[group], one_way=True)
            builder.add_link(switch, down, unit * taking[group], one_way=True)
    for a, b in permutations(range(len(links)), 2):
        if links[b][a]:
            builder.add_link(names[a], names[b], unit * links[b][a], one_way=True)
    return builder.build(assumptions)


def _switches(document: Mapping[str, Any], count: int) -> list[_Ports]:
    """Limits from each group of ranks to all the others, and back, are the ports of one switch."""
    ports: dict[_Ranks, _Ports] = defaultdict(lambda: ({}, {}))
    limits = document.get("switches") or []
    for limit in limits if isinstance(limits, list) else [limits]:
        if not (isinstance(limit, list) and [*map(type, limit[:2])] == [list, list] and limit[2:]):
            raise InputError(
                f"a switch is [sources, targets, bandwidth, name], not {quoted(limit)}"
            )
        sides = [frozenset(whole(r, "a rank", 0, count - 1) for r in side) for side in limit[:2]]
        rate = positive(limit[2], "a switch's bandwidth")
        for port, own, other in zip(ports[sides[0] | sides[1]], sides, sides[::-1], strict=True):
            if len(own) <= len(other):
                port[own] = min(rate, port.get(own, rate))
    for ranks, (sending, taking) in ports.items():
        is_partition = sorted(rank for group in sending for rank in group) == sorted(ranks)
        if not (is_partition and all(sending) and sending.keys() == taking.keys()):
            raise InputError(
                f"the shared limits among ranks {quoted(sorted(ranks))} are not the ports of one "
                "switch; describe the cables as an edge list"
            )
    return list(ports.values())


def is_taccl(document: Mapping[str, Any]) -> bool:
    return "gpus_per_node" in document and bool(document.keys() & {"node_betas_list", "betas"})


def read_taccl(document: Mapping[str, Any], hints: Hints) -> Host:
    """One node of a profile. A link's beta is the time that it takes for a chunk."""
    count = whole(document["gpus_per_node"], "gpus_per_node", 2, MAX_GPUS)
    host = Host([f"gpu{rank}" for rank in range(count)])
    listed = [] if "betas" in document else _listed_betas(document, count)
    betas = _betas_by_pair(document, listed, count)
    fastest = min(listed or betas.values(), default=Fraction(1))
    scale = (hints.given_rate("nvlink") or 1000 / fastest) * fastest
    if hints.nvlink_rate is None:
        host.assumptions.append(
            f"a beta is microseconds for 1 MB, so the fastest link has "
            f"{float(scale / fastest):.4g} GB/s ({option('nvlink_rate')} scales them all)"
        )
    host.wires = [Wire(host.gpus[a], host.gpus[b], Rate(scale / t)) for (a, b), t in betas.items()]
    if len(listed) == 1:
        host.add_gpu_switch(dict.fromkeys(host.gpus, Rate(scale / fastest)))
        host.assumptions.append("with one beta, the GPUs are on a switch (give a matrix if not)")
    if (nics := whole(document.get("nics_per_node", 0), "nics_per_node", -1, count)) > 0:
        rate = scale / positive(document.get("remote_beta"), "remote_beta")
        for rank, gpu in enumerate(host.gpus):
            bridge = f"pcie{rank * nics // count}"
            host.uplinks[gpu] = Uplink(bridge, Rate(rate))
            host.add_nic(f"nic{rank * nics // count}", rate, Uplink(bridge, UNLIMITED))
    return host


def _listed_betas(document: Mapping[str, Any], count: int) -> list[Fraction]:
    listed = document["node_betas_list"]
    if not isinstance(listed, list) or not (len(listed) == 1 or (len(listed), count) == (2, 8)):
        raise InputError("node_betas_list has one entry for a switch, or two for an NDv2's 8 GPUs")
    return [positive(beta, "a beta") for beta in listed]


def _betas_by_pair(
    document: Mapping[str, Any], listed: Sequence[Fraction], count: int
) -> dict[tuple[int, int], Fraction]:
    if listed:
        kinds = zip(listed, _NDV2_PAIRS, strict=True) if len(listed) == 2 else ()
        return {(int(ab[0]), int(ab[1])): beta for beta, pairs in kinds for ab in pairs.split()}
    links, betas, by_pair = _matrix(document, "links"), _matrix(document, "betas"), {}
    if not len(links) == len(betas) == count:
        raise InputError(f"links and betas must have a row for each of the {count} GPUs")
    for a, b in combinations(range(count), 2):
        if (links[a][b], betas[a][b]) != (links[b][a], betas[b][a]):
            raise InputError(f"GPUs {a} and {b}: a host's links must be the same both ways")
        if links[a][b]:
            by_pair[a, b] = positive(betas[a][b], f"the beta of GPUs {a} and {b}") / links[a][b]
    return by_pair


def _matrix(document: Mapping[str, Any], key: str) -> _Matrix:
    rows = document.get(key)
    if not isinstance(rows, list) or len(rows) > MAX_GPUS:
        raise InputError(f"{key} must be a square matrix of up to {MAX_GPUS} rows")
    if not all(isinstance(row, list) and len(row) == len(rows) for row in rows):
        raise InputError(f"each row of {key} must have {len(rows)} entries")
    return [[exact(cell, f"an entry of {key}") for cell in row] for row in rows]
