"""The public sample files. Expected rates follow from the cut that is named beside each."""

from fractions import Fraction

import pytest

import tightcut

from harness import shared_file

GIBIBYTE = Fraction(2**30, 10**9)
NDR = "ibnetdiscover/ndr_two_level_40sw_582ca.txt"


def load(name, **options):
    return tightcut.load_topology(shared_file(f"topologies/{name}"), **options)


@pytest.mark.parametrize(
    ("name", "options", "ranks", "algbw", "noticed"),
    [
        ("nccl-xml/h800_8gpu_nvswitch_dump.xml", {}, 8, "1600/7", ""),
        ("nccl-xml/rccl_mi250_16gcd.xml", {}, 16, "2400/7", ""),
        ("nccl-xml/rccl_mi300x_8gpu.xml", {}, 8, "512", ""),
        # N GPUs that each take in B give N B / (N - 1).
        ("nccl-xml/aws_p4d_skeleton.xml", {}, 8, "2400/7", "does not show"),
        ("nccl-xml/azure_ndv4_skeleton.xml", {"gpu": "a100"}, 8, "2400/7", ""),
        ("nccl-xml/b200_8gpu_vm_hidden_nvswitch.xml", {}, 8, "7200/7", ""),
        ("nccl-xml/b200_8gpu_vm_hand_edited_peers.xml", {}, 8, "7200/7", "not the 126"),
        ("nccl-xml/a6000_4gpu_pcie_virtual_nics_dump.xml", {}, 4, "21", "software interfaces"),
        ("rocm-smi/mi350x_8gpu_showtopo.txt", {"gpu": "mi350x"}, 8, "612", ""),
        ("other/astra_hgx_h100_16gpu.yml", {}, 16, 480 * GIBIBYTE, "ring of two"),
        ("other/astra_tpu_v3_32_2dtorus.yml", {}, 32, 10240 * GIBIBYTE / 31, "GiB/s"),
        ("ibnetdiscover/manpage_sdr_2007.txt", {}, 4, "4/3", "ends disagree"),
        ("ibnetdiscover/ibsim_2sw_4hca.net", {"link_rate": 3}, 4, "4", "no rate"),
        ("ibnetdiscover/hdr_faked_8sw_full_flags.txt", {}, 10, "250/9", "aggregation nodes (1)"),
        ("ibnetdiscover/ports_format_fragment.txt", {"keep_hosts": "o*"}, 2, "25", ""),
        (NDR, {}, 119, "8925/59", "aggregation nodes (40)"),
        ("slurm/doc_linkspeed_four_spines.conf", {"link_rate": 15}, 16, "16", "LinkSpeed"),
        ("slurm/topograph_three_level_tree.conf", {"link_rate": 95}, 96, "96", ""),
        ("slurm/topograph_block.conf", {"link_rate": 95}, 96, "96", "block"),
        ("slurm/disconnected_trunks.conf", {"link_rate": 39, "add_root": True}, 40, "40", ""),
        (
            "slurm/site_leaves_without_root.conf",
            {"link_rate": 78, "add_root": True},
            79,
            "79",
            "051",
        ),
        # Half of the message crosses two Gen4 links, or one Gen3 link.
        ("nccl-xml/azure_ncv4_a100_pcie_pairs.xml", {}, 4, "126", "unstated speed"),
        ("nccl-xml/azure_ncv4_a100_pcie_self_links.xml", {"nvlink": "pairs"}, 4, "126", ""),
        ("nccl-xml/rccl_vega20_two_hives.xml", {}, 8, "63/2", ""),
        # A box takes in 15/16 of the message over 8 x 12.5 GB/s.
        ("other/simai_spectrumx_128gpu_a100.txt", {}, 128, "320/3", ""),
    ],
)
def test_sample(name, options, ranks, algbw, noticed):
    topology = load(name, **options)
    assert (len(topology.ranks), tightcut.bound(topology).bound) == (ranks, Fraction(algbw))
    assert noticed in " ".join(topology.assumptions)


@pytest.mark.parametrize(
    ("name", "options", "remedy"),
    [
        ("nccl-xml/azure_ndv4_skeleton.xml", {}, "skeleton.*gpu="),
        ("nccl-xml/azure_ncv4_a100_pcie_self_links.xml", {}, "line 5: .*itself.*nvlink='pairs'"),
        ("rocm-smi/mi350x_8gpu_showtopo.txt", {}, "gpu="),
        ("ibnetdiscover/ibsim_2sw_4hca.net", {}, "link_rate="),
        ("slurm/doc_linkspeed_four_spines.conf", {}, "no unit.*link_rate="),
        ("slurm/disconnected_trunks.conf", {"link_rate": 1}, "3 parts.*add_root=True"),
        ("nccl-tests/allreduce_gb200_nvl72.log", {}, "tightcut.efficiency"),
    ],
)
def test_what_is_missing_is_named(name, options, remedy):
    with pytest.raises(tightcut.InputError, match=remedy):
        load(name, **options)


def test_the_topology_zoo_agrees_with_networkx():
    import networkx as nx

    text = shared_file("topologies/other/zoo_Rediris.gml").read_text()
    graph = nx.parse_gml(text.replace("graph [", "graph [ multigraph 1", 1))
    for _, _, data in graph.edges(data=True):
        data["bandwidth"] = Fraction(data["LinkSpeedRaw"]) / (8 * 10**9)
    ours, theirs = load("other/zoo_Rediris.gml"), tightcut.load_topology(graph)
    assert (ours.nodes, set(ours.links)) == (theirs.nodes, set(theirs.links))


@pytest.mark.slow
def test_the_ndr_fabric_with_h100_hosts_solves_to_a_proved_optimum():
    result = tightcut.solve(load(NDR, host="dgx-h100"))
    # A host with three adapters takes in 118/119 of the message over 150 GB/s.
    assert (result.status, result.ranks, result.algbw) == ("optimal", 952, Fraction(150 * 119, 118))


def test_the_ndr_fabric_is_held_back_by_ten_hosts():
    (improvement,) = tightcut.explain(load(NDR)).improvements
    hosts = {link.source for link in improvement.links}
    assert hosts == {f"dgx-{number:03}" for number in range(1, 11)}
    assert (improvement.gain, improvement.is_exact) == (Fraction(1, 3), True)


@pytest.mark.parametrize(
    ("name", "options", "preset"),
    [
        ("nvidia-smi/dgx_a100_nv12.txt", {"link_rate": "200Gbps"}, "dgx-a100:2"),
        ("nccl-xml/azure_ndv4_skeleton.xml", {"gpu": "a100", "link_rate": 25}, "dgx-a100:2"),
        ("nccl-xml/b200_8gpu_vm_hidden_nvswitch.xml", {}, "dgx-b200:2"),
        ("nccl-xml/rccl_mi300x_8gpu.xml", {}, "mi300x:2"),
    ],
)
def test_two_real_hosts_make_their_preset(name, options, preset):
    ours = tightcut.load_topology("switch:2", host=shared_file(f"topologies/{name}"), **options)
    assert set(ours.links) == set(tightcut.load_topology(preset).links)


def test_trays_in_a_block_share_one_nvlink_domain():
    tray = shared_file("topologies/nvidia-smi/gb200_tray_4gpu_nv18.txt")
    options = {"host": tray, "link_rate": 50, "keep_hosts": "srv[1101-1108]"}
    rack = load("slurm/topograph_block.conf", gpu="gb200", **options)
    assert tightcut.bound(rack).bound > Fraction(900 * 32, 31)
    assert tightcut.bound(load("slurm/topograph_block.conf", gpu="b200", **options)).bound < 900


@pytest.mark.parametrize(
    ("log", "preset", "measured", "optimum"),
    [
        ("allgather_8xa100_old_columns", "dgx-a100:1", "262.94", "2400/7"),
        ("allreduce_8xa100_old_columns", "dgx-a100:1", "134.44", "1200/7"),
        ("allreduce_2xp5_h100_mpi_tagged", "dgx-h100:2", "233.54", "800/3"),
        ("allreduce_gb200_nvl72", "gb200-nvl72", "429.37", "32400/71"),
    ],
)
def test_logs(log, preset, measured, optimum):
    answer = tightcut.efficiency(preset, shared_file(f"topologies/nccl-tests/{log}.log"))
    assert answer.shares == [Fraction(measured) / Fraction(optimum)]
