"""Fabrics for the benchmarks that are not presets."""

import random
from typing import Any

from tightcut import Topology


def leaves_and_spines(gpus: int, slow_cables: int = 25, seed: int = 0) -> dict[str, Any]:
    """H100 boxes on a rail-optimised, non-blocking Clos, with random cables at half rate.

    A leaf serves one rail of 32 boxes and has one 50 GB/s cable to each of 32 spines. The slow
    cables are drawn from all those of the network, to GPUs and to spines alike.
    """
    boxes = gpus // 8
    spines = min(32, boxes)
    nvlinks = [(f"gpu{rank}", f"nvswitch{rank // 8}") for rank in range(gpus)]
    cables = [(f"gpu{rank}", f"leaf{rank // 256 * 8 + rank % 8}") for rank in range(gpus)]
    leaves = dict.fromkeys(leaf for _, leaf in cables)
    cables += [(leaf, f"spine{spine}") for leaf in leaves for spine in range(spines)]
    slow = set(random.Random(seed).sample(cables, slow_cables))
    rates = dict.fromkeys(nvlinks, 450) | {cable: 25 if cable in slow else 50 for cable in cables}
    switches = dict.fromkeys(switch for _, switch in rates)
    return {
        "directed": False,
        "nodes": [{"id": f"gpu{rank}", "kind": "compute"} for rank in range(gpus)]
        + [{"id": switch, "kind": "switch"} for switch in switches],
        "edges": [{"source": a, "target": b, "bandwidth": rate} for (a, b), rate in rates.items()],
    }


def opaque(topology: Topology, seed: int = 0) -> dict[str, Any]:
    """The same fabric with meaningless names, and its nodes and links in a random order."""
    rng = random.Random(seed)
    names = [f"{number:x}" for number in rng.sample(range(1 << 40), len(topology.nodes))]
    nodes = [
        {"id": name, "kind": "compute" if node.is_compute else "switch"}
        for name, node in zip(names, topology.nodes, strict=True)
    ]
    edges = [
        {
            "source": names[link.source],
            "target": names[link.target],
            "bandwidth": str(link.bandwidth),
        }
        for link in topology.links
    ]
    rng.shuffle(nodes)
    rng.shuffle(edges)
    return {"directed": True, "nodes": nodes, "edges": edges}
