"""Small cluster descriptions in each format, written for these tests."""

from collections import Counter

from harness import REPOSITORY

LOG = (REPOSITORY / "examples" / "all_reduce.log").read_text()
CABLES = (REPOSITORY / "examples" / "cables.csv").read_text()
SLURM = (REPOSITORY / "examples" / "topology.conf").read_text()

ASTRA = """topology: [ FullyConnected, Switch, Ring ]
npus_count: [ 3, 2, 3 ]
bandwidth: [ 100.5, 25, 10 ]  # GB/s
latency: [ 500, 1000, 0.5 ]
"""

SIMAI = """4 2 1 1 4 H100
2 3
0 2 2400Gbps 0.000025ms 0
1 2 2400Gbps 0.000025ms 0
0 3 100Gbps 0.0005ms 0
1 3 100Gbps 0.0005ms 0
"""

GML = """graph [
  node [ id 0 label "A &amp; B" ]
  node [ id 1 label "C" ]
  node [ id 2 label "hub" kind "switch" ]
  edge [ source 0 target 2 LinkSpeedRaw 8000000000.0 ]
  edge [ source 0 target 2 LinkSpeedRaw 1.6E10 ]
  edge [ source 1 target 2 bandwidth 0.1 latency 1e-06 ]
]
"""

GRAPHML = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
 <key id="d0" for="edge" attr.name="bandwidth" attr.type="string"><default>80Gbps</default></key>
 <key id="d1" for="node" attr.name="kind" attr.type="string"><default>compute</default></key>
 <graph edgedefault="undirected">
  <node id="a"/><node id="b"/><node id="hub"><data key="d1">switch</data></node>
  <edge source="a" target="hub"/>
  <edge source="b" target="hub"><data key="d0">2.5</data></edge>
 </graph>
</graphml>
"""

ROCM = """===== ROCm System Management Interface =====
===== Weight between two GPUs =====
       GPU0   GPU1   GPU2
GPU0   0      15     72
GPU1   15     0      72
GPU2   72     72     0
===== Link Type between two GPUs =====
       GPU0   GPU1   GPU2
GPU0   0      XGMI   PCIE
GPU1   XGMI   0      PCIE
GPU2   PCIE   PCIE   0
===== Numa Nodes =====
GPU[0]  : (Topology) Numa Node: 0
GPU[1]  : (Topology) Numa Node: 0
GPU[2]  : (Topology) Numa Node: 1
===== End of ROCm SMI Log =====
"""


def nccl_xml(links=lambda gpu: "", sm=80, gpus=4):
    """Pairs of GPUs, each pair with one NIC under a Gen4 switch, on two CPUs."""

    def device(bus, kind, inside):
        speed = 'link_speed="16.0 GT/s PCIe" link_width="16"'
        return f'<pci busid="{bus}" class="{kind}" {speed}>\n{inside}</pci>\n'

    def gpu(n):
        return device(f"g{n}", "0x030200", f'<gpu dev="{n}" sm="{sm}" rank="{n}">{links(n)}</gpu>')

    def cpu(n):
        nic = device(f"n{n}", "0x020700", f'<nic><net name="mlx5_{n}" speed="200000"/></nic>')
        switch = device(f"s{n}", "0x060400", gpu(2 * n) + gpu(2 * n + 1) + nic)
        return f'<cpu numaid="{n}">\n{switch}</cpu>\n'

    return f'<system version="1">\n{"".join(map(cpu, range(gpus // 2)))}</system>\n'


def nvlink(target, count, kind="0x030200"):
    return f'<nvlink target="{target}" count="{count}" tclass="{kind}"/>'


def ibnetdiscover(cables):
    """Cables are (node, node, rate). Names that start with "sw" are switches; others adapters."""
    used, lines = Counter(), {}

    def guid(name):
        return f"{'S' if name.startswith('sw') else 'H'}-{name.encode().hex()}"

    for a, b, rate in cables:
        used.update([a, b])
        for near, far in ((a, b), (b, a)):
            line = f'[{used[near]}]\t"{guid(far)}"[{used[far]}]\t\t# "{far}" lid 1 {rate}'
            lines.setdefault(near, []).append(line)
    records = []
    for name, ports in lines.items():
        header = f'{"Switch" if name.startswith("sw") else "Ca"}\t64 "{guid(name)}"\t# "{name}"'
        records.append("\n".join(["vendid=0x2c9", header, *ports]))
    return "\n\n".join(records) + "\n"


INFINIBAND = ibnetdiscover(
    [
        ("n1 mlx5_0", "sw1", "4xHDR"),
        ("n1 mlx5_1", "sw2", "4xHDR"),
        ("n2 mlx5_0", "sw1", "4xHDR"),
        ("n2 mlx5_1", "sw2", "2xHDR"),
        ("sw1", "sw2", "4xNDR"),
        ("sw1", "sw2", "4xNDR"),
        ("Mellanox Technologies Aggregation Node", "sw1", "4xHDR"),
    ]
)

# Each topology sample with the options that it needs.
TOPOLOGIES = {
    "cables": (CABLES, {}),
    "slurm": (SLURM, {"link_rate": 50}),
    "astra": (ASTRA, {}),
    "simai": (SIMAI, {}),
    "gml": (GML, {}),
    "graphml": (GRAPHML, {}),
    "rocm": (ROCM, {"gpu": "mi300x"}),
    "xml": (nccl_xml(lambda gpu: nvlink(f"g{gpu ^ 1}", 12)), {}),
    "infiniband": (INFINIBAND, {}),
}


def cables_of(topology):
    """The bandwidth between each two nodes of a full-duplex fabric, by their sorted names."""
    assert topology.is_duplex
    names = [str(name) for name in topology.names]
    return {tuple(sorted([names[k.source], names[k.target]])): k.bandwidth for k in topology.links}


def damaged(text, rng):
    """The text with a few random slips, cuts and repeats."""
    bits = [
        *"[]\"<>=#,;:-.\\/ \t\n{}&*'",
        "0",
        "9" * 30,
        "-1",
        "1e999",
        "\u00b2",
        "\u0663",
        "nan",
        "",
    ]
    for _ in range(rng.randint(1, 3)):
        lines, at = text.splitlines(keepends=True) or [""], rng.randint(0, len(text))
        choice = rng.randrange(5)
        if choice == 0:
            lines.insert(rng.randrange(len(lines)), rng.choice(lines))
        elif choice == 1:
            del lines[rng.randrange(len(lines))]
        text = "".join(lines)
        if choice == 2:
            text = text[:at] + text[at + rng.randint(1, 200) :]
        elif choice > 2:
            text = text[:at] + rng.choice(bits) + text[at + rng.randint(0, 3) :]
    return text
