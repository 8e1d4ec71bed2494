import gzip
import random
from collections import Counter
from contextlib import suppress
from fractions import Fraction

import networkx as nx
import pytest

import tightcut
from tightcut.instances.collective.hardware.hostlist import expand_hostlist
from tightcut.instances.collective.readers.nccl_tests import parse_log
from tightcut.instances.collective.units import parse_rate

import samples
from fabrics import fabric, random_fabric
from harness import written
from samples import cables_of, ibnetdiscover, nccl_xml, nvlink


@pytest.fixture
def load(tmp_path):
    return lambda text, **options: tightcut.load_topology(written(tmp_path, text), **options)


@pytest.mark.parametrize(
    ("text", "rate"),
    [
        ("400Gbps", 50),
        ("400 gbps", 50),
        ("400 GBPS", 50),
        ("400G", 50),
        ("400 Gbit/s", 50),
        ("400GbE", 50),
        ("50 GB/s", 50),
        ("50GBps", 50),
        ("12,5 GB/s", "25/2"),
        ("1.6Tb/s", 200),
        ("100Mb/s", "1/80"),
        ("1 GiB/s", "1.073741824"),
        ("63/2", "63/2"),
        ("8e9 bps", 1),
    ],
)
def test_rates_with_units(text, rate):
    assert parse_rate(text) == Fraction(rate)


@pytest.mark.parametrize("text", ["50 gb/s", "1,200 Gbps", "5 furlongs", "Gbps", "-4Gbps"])
def test_unclear_rates_are_refused(text):
    with pytest.raises(tightcut.InputError):
        parse_rate(text)


def test_host_lists():
    assert expand_hostlist("n[08-10,3],x") == ["n08", "n09", "n10", "n3", "x"]
    assert expand_hostlist("r[0-1]_b[9-10]") == ["r0_b9", "r0_b10", "r1_b9", "r1_b10"]
    for text in ("n[1-", "n[3-1]", "n[1-999][1-999]", "n[a]", "n[[1]]", "n[1-999999999999]"):
        with pytest.raises(tightcut.InputError):
            expand_hostlist(text)


def test_edge_list(load):
    topology = load(samples.CABLES)
    assert [topology.names[node] for node in topology.ranks] == [f"node{n}" for n in (1, 2, 3, 4)]
    cables = cables_of(topology)
    assert (cables["leaf1", "node1"], cables["leaf2", "spine2"]) == (100, 25)
    assert topology.links[0].latency == Fraction(1, 10**6)
    assert len(load(samples.CABLES, switches="leaf*").ranks) == 6


@pytest.mark.parametrize(
    "text",
    [
        "source,target,bandwidth\na,b,12.5\nb,c,50\n",
        "Cables of hall 3\n\nFrom;To;Speed (Gb/s)\na;b;100,0\nb;c;400\n",
        "SRC\tDST\tBW_GBps\tnote\na\tb\t12.5\told\nb\tc\t50\n",
        'Node A,Node B,Bandwidth [GB/s]\na,b,"12,5"\nb,c,400Gbps\n',
        "| source | target | Gbps |\n| a | b | 100 |\n| b | c | 400 |\n",
        "| source | target | Gbps |\n|---|:--|--:|\n| a | b | 100 |\n| b | c | 400 |\n",
        "a,b,100Gbps\nb,c,50 GB/s\n",
        "a b 12.5\nb c 50\n",
        "source,target,bandwidth\na,b,12.5\nb,a,12.5\nb,c,50\nc,b,50\n",
        "source,target,bandwidth,count\na,b,6.25,2E+00\nb,c,25,1\nb,c,25,1\n",
    ],
)
def test_edge_lists_as_people_write_them(text, load):
    assert cables_of(load(text)) == {("a", "b"): Fraction(25, 2), ("b", "c"): 50}


def test_astra(load):
    topology = load(samples.ASTRA)
    cables = {ends: rate * 10**9 / 2**30 for ends, rate in cables_of(topology).items()}
    assert Counter(cables.values()) == {Fraction(201, 2): 18, 25: 18, 10: 18}
    assert (cables["npu0", "npu2"], cables["npu3", "switch1-0"], cables["npu0", "npu12"]) == (
        100.5,
        25,
        10,
    )
    assert {link.latency * 10**9 for link in topology.links} == {500, 1000, 0.5}


def test_simai(load):
    topology = load(samples.SIMAI)
    assert cables_of(topology)["gpu1", "nvswitch2"] == 300
    assert {link.latency * 10**9 for link in topology.links} == {25, 500}
    assert tightcut.solve(topology).algbw == 625


def test_gml_and_graphml(load):
    assert cables_of(load(samples.GML)) == {("A & B", "hub"): 3, ("C", "hub"): Fraction(1, 10)}
    assert cables_of(load(samples.GRAPHML)) == {("a", "hub"): 10, ("b", "hub"): 2.5}


def test_rocm_smi_with_pcie_between_hives(load):
    assert cables_of(load(samples.ROCM, gpu="mi300x", cpu_rate=20)) == {
        ("gpu0", "gpu1"): 64,
        ("cpu0", "gpu0"): 63,
        ("cpu0", "gpu1"): 63,
        ("cpu-interconnect", "cpu0"): 20,
        ("cpu-interconnect", "gpu2"): 20,
    }


def test_a_pcie_uplink_is_shared(load):
    topology = load(nccl_xml(), cpu_rate=100)
    assert cables_of(topology)["cpu-interconnect", "pci-s0"] == 31.5
    assert tightcut.solve(topology, "alltoall").algbw == 31.5  # Four quarters cross it each way.


def test_gpus_share_the_nic_under_their_pcie_switch(tmp_path):
    host = written(tmp_path, nccl_xml(lambda gpu: nvlink("x", 12, "0x068000")))
    cables = cables_of(tightcut.load_topology("switch:2", host=host))
    assert (cables["host1/pci-s0", "network"], cables["host1/gpu1", "host1/pci-s0"]) == (25, 31.5)
    assert not any("cpu" in name for pair in cables for name in pair)
    one_nic = tightcut.load_topology("switch:2", host=host, nics="mlx5_1")
    assert tightcut.bound(one_nic).bound == 50


def test_link_ends_that_disagree(load):
    topology = load(nccl_xml(lambda gpu: nvlink(f"g{gpu ^ 1}", 2 + gpu), gpus=2))
    assert cables_of(topology) == {("gpu0", "gpu1"): 50}
    assert "disagree" in " ".join(topology.assumptions)


def test_infiniband(load):
    topology = load(samples.INFINIBAND, in_network=True)
    assert cables_of(topology) == {
        ("n1", "sw1"): 25,
        ("n1", "sw2"): 25,
        ("n2", "sw1"): 25,
        ("n2", "sw2"): 12.5,
        ("sw1", "sw2"): 100,
    }
    assert [node.name for node in topology.nodes if node.reduce] == ["sw1"]


def test_a_cable_that_only_one_end_lists(load):
    topology = load(samples.INFINIBAND.replace('[1]\t"S-737731"[1]', "#", 1))
    assert topology == load(samples.INFINIBAND)
    assert "only one end" in " ".join(topology.assumptions)


@pytest.mark.parametrize("seed", range(10))
def test_any_infiniband_wiring_is_read_back(seed, load):
    rng, rates = random.Random(seed), {"4xEDR": 12.5, "2xNDR": 25, "4xXDR": 100, "4xFDR10": 5}
    switches = [f"sw{n}" for n in range(rng.randint(2, 5))]
    wiring = [(*rng.sample(switches, 2), rng.choice([*rates])) for _ in range(12)]
    wiring += [
        (f"h{rng.randrange(4)} HCA-{n}", rng.choice(switches), rng.choice([*rates]))
        for n in range(12)
    ]
    rng.shuffle(wiring)
    expected = Counter()
    for a, b, rate in wiring:
        expected[tuple(sorted([a.split()[0], b]))] += rates[rate]
    assert cables_of(load(ibnetdiscover(wiring))) == expected


def test_slurm(load):
    assert cables_of(load(samples.SLURM, link_rate=10))["leaf1", "spine"] == 40
    thin = load(samples.SLURM, host="dgx-a100", oversubscription="8:1")
    assert tightcut.bound(thin).bound == 200  # Half of the message crosses 4 x 8 x 25 / 8 GB/s.
    spelled = "switchname = a \\\n  NODES=n[1-2], m LinkSpeed=100G  # ours\n"
    assert cables_of(load(spelled)) == {("a", host): 12.5 for host in ("n1", "n2", "m")}


@pytest.mark.parametrize("name", samples.TOPOLOGIES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode(), mtime=0),
        lambda text: "\n\n" + text.replace("\n", "  \n"),
        lambda text: f"```\n{text}```\n",
        lambda text: f"# Our cluster, March\n{text}",
    ],
)
def test_a_saved_file_gives_the_clean_result(name, save, load):
    text, options = samples.TOPOLOGIES[name]
    assert load(save(text), **options) == load(text, **options)


@pytest.mark.parametrize("name", samples.TOPOLOGIES)
def test_damage_never_gives_a_traceback(name, load):
    (text, options), rng, outcomes = samples.TOPOLOGIES[name], random.Random(name), Counter()
    for _ in range(100):
        try:
            outcomes[type(load(samples.damaged(text, rng), **options))] += 1
        except tightcut.InputError:
            outcomes["refused"] += 1
    assert outcomes.keys() == {tightcut.Topology, "refused"}


def test_a_damaged_log_gives_only_rates_that_it_holds():
    rng = random.Random(0)
    for _ in range(300):
        text = samples.damaged(samples.LOG, rng)
        with suppress(tightcut.InputError):
            assert all(str(run.largest.size) in text for run in parse_log(text))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (nccl_xml()[:-40], {}, "cut off"),
        (nccl_xml(lambda gpu: nvlink(f"g{gpu ^ 1}", 13)), {}, "13 links .* at most 12"),
        (nccl_xml(lambda gpu: nvlink(f"g{gpu ^ 1}", 1), sm=999), {}, "gpu=.*nvlink_rate="),
        (nccl_xml().replace('"g1"', '"g0"'), {}, "two GPUs have the bus id"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><system/>', {}, "entities"),
        ("<graphs/>", {}, "NCCL_TOPO_DUMP_FILE"),
        (samples.ROCM.replace("GPU1   XGMI", "GPU1   PCIE"), {}, "line 10: .* the way back"),
        (samples.ROCM, {"gpu": "mi250"}, "RCCL's topology XML"),
        (samples.INFINIBAND[: samples.INFINIBAND.index("Switch")], {}, "line 3: .* cut off"),
        (samples.INFINIBAND.replace("[1]\t\t", "[9]\t\t", 1), {}, "leads both to"),
        (samples.SLURM.replace("leaf[1-2]", "leaf[1-3]"), {}, "line 4: .*'leaf3'"),
        (samples.SLURM.replace("leaf[1-2]", "spine"), {"link_rate": 1}, "above themselves"),
        (samples.SLURM.replace("Nodes", "Node", 1), {}, "line 2: .*did you mean 'nodes'"),
        (samples.SLURM + "Include more.conf", {}, "line 5: Include"),
        (samples.SLURM, {"link_rate": 1, "keep_hosts": "gpu-09"}, "nothing is called 'gpu-09'"),
        (
            samples.SLURM,
            {"link_rate": 1, "gpu": "h100"},
            "gpu=.* applies only to .*, not to a Slurm",
        ),
        (samples.ASTRA.replace("25, ", ""), {}, "2 entries for 3 dimensions"),
        (samples.ASTRA.replace("3, 2, 3", "9999, 9999, 9"), {}, "limit of 200,000"),
        (samples.ASTRA.replace("3, 2, 3", "9999, 1, 1"), {}, "limit of 2,000,000"),
        (samples.SIMAI[: samples.SIMAI.index("1 3 ")], {}, "promises 4 links, but 3"),
        (samples.GML[:-3], {}, "cut off"),
        ("graph [" + "a [" * 200, {}, "too deeply"),
        (samples.GML.replace("bandwidth", "colour"), {}, "line 7: .*link_rate="),
        (samples.CABLES.replace("node2,leaf1", "node2,node2"), {}, "line 3: .*itself"),
        ("a,b,1\nb,c,x\n", {}, "line 2: bandwidth"),
        ("source,target,bandwidth (gb/s)\na,b,1\n", {}, "bits or bytes"),
        (nccl_xml(), {"host": "dgx1"}, "one host, not a network"),
        (nccl_xml(), {"in_network": True}, "no switch here"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_bad_files_name_the_cause(text, options, cause, load):
    with pytest.raises(tightcut.InputError, match=cause):
        load(text, **options)


@pytest.mark.parametrize("suffix", [".json", ".graphml"])
@pytest.mark.parametrize("seed", range(8))
def test_what_is_written_is_read_back(seed, suffix, tmp_path):
    data = random_fabric(seed, duplex=seed % 2, smart=True)
    data["edges"].append(data["edges"][0] | {"bandwidth": "1/3", "latency": "1e-6"})
    topology, path = tightcut.load_topology(data), tmp_path / f"fabric{suffix}"
    tightcut.describe(topology).save(path)
    again = tightcut.load_topology(path)
    assert (again.nodes, set(again.links)) == (topology.nodes, set(topology.links))
    assert again.cable_shares == topology.cable_shares


@pytest.mark.parametrize("write", [nx.write_gml, nx.write_graphml])
@pytest.mark.parametrize("seed", range(4))
def test_what_networkx_writes(seed, write, tmp_path):
    graph, rng = nx.gnm_random_graph(7, 12, seed, directed=seed % 2), random.Random(seed)
    graph = nx.relabel_nodes(graph, lambda n: f'"\u00e9<{n}>&')
    nx.set_edge_attributes(graph, {e: rng.randint(1, 999) / 10 for e in graph.edges}, "bandwidth")
    write(graph, tmp_path / "graph")
    assert tightcut.load_topology(tmp_path / "graph") == tightcut.load_topology(graph)


def test_names_stay_text_in_what_is_written(tmp_path):
    name = 'a" -- <b> & \\'
    description = tightcut.describe(fabric([name, "c"], [], [(name, "c", 2.5)]))
    description.save(tmp_path / "f.graphml")
    assert nx.read_graphml(tmp_path / "f.graphml").edges[name, "c"]["bandwidth"] == 2.5
    description.save(tmp_path / "f.dot")
    assert '"a\\" -- <b> & \\\\" -- "c" [label="2.5 GB/s"];' in (tmp_path / "f.dot").read_text()
