"""Small fabrics for tests, as node-link data."""

import random
from fractions import Fraction


def fabric(compute, switches, edges, directed=False, smart=()):
    nodes = [{"id": name, "kind": "compute"} for name in compute]
    for name in switches:
        abilities = {"multicast": True, "reduce": True} if name in smart else {}
        nodes.append({"id": name, "kind": "switch", **abilities})
    edges = [{"source": a, "target": b, "bandwidth": str(rate)} for a, b, rate in edges]
    return {"directed": directed, "nodes": nodes, "edges": edges}


def star(up, down, gpus=4, smart=False):
    names = [f"g{i}" for i in range(gpus)]
    edges = [(g, "sw", up) for g in names] + [("sw", g, down) for g in names]
    return fabric(names, ["sw"], edges, directed=True, smart=["sw"] if smart else [])


def triangle_with_tail():
    return fabric("abcd", [], [("a", "b", 10), ("b", "c", 10), ("a", "c", 10), ("c", "d", 1)])


def random_fabric(seed, balanced=True, duplex=False, smart=False, most_gpus=5, rate=None):
    """A strongly connected fabric.

    Sums of cycles leave each switch with as much bandwidth in as out. Further links unbalance the
    compute nodes, and the switches too unless `balanced`.
    """
    rng = random.Random(seed)
    compute = [f"g{i}" for i in range(rng.randint(2, most_gpus))]
    switches = [f"s{i}" for i in range(rng.randint(0 if balanced and not smart else 1, 3))]
    nodes, edges = compute + switches, []

    def draw():
        return rate(rng) if rate else Fraction(rng.randint(1, 40), rng.choice([1, 1, 2, 10]))

    for length in [len(nodes)] + [rng.randint(2, len(nodes)) for _ in range(rng.randint(1, 4))]:
        cycle, amount = rng.sample(nodes, length), draw()
        edges += [(cycle[i - 1], cycle[i], amount) for i in range(length)]
    for _ in range(rng.randint(1, 5)):
        edges.append((*rng.sample(compute if balanced else nodes, 2), draw()))
    return fabric(compute, switches, edges, not duplex, switches[::2] if smart else ())


def smi_matrix(rows, affinities=None):
    """The text of `nvidia-smi topo -m` for GPU rows such as "X NV2"."""
    header = "\t".join(
        ["", *(f"GPU{i}" for i in range(len(rows))), "CPU Affinity", "NUMA Affinity"]
    )
    lines = [
        "\t".join([f"GPU{i}", *row.split(), affinities[i] if affinities else "0-31", "0"])
        for i, row in enumerate(rows)
    ]
    return "\n".join([header, *lines, "", "Legend:", "", "  X    = Self", ""]).replace(
        "\tX", "\t X "
    )


def uniform_rows(gpus, cell):
    return [" ".join("X" if i == j else cell for j in range(gpus)) for i in range(gpus)]
