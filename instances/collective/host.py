"""One host's fabric, inferred from its `nvidia-smi topo -m` matrix.

The matrix gives link counts and distances, but no rates and no switches. Each figure supplied
here is recorded as an assumption, with the option that overrides it.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

from tightcut.instances.collective.nvidia_smi import GpuMatrix
from tightcut.instances.collective.topology import (
    Name,
    Topology,
    TopologyBuilder,
    checked_bandwidth,
    distinct_ranks,
)
from tightcut.instances.errors import InputError, choose, quoted
from tightcut.instances.exact import Number


class GpuModel(NamedTuple):
    nvlinks: int
    nvlink_rate: str
    pcie_rate: str


# Nominal GB/s in one direction, per NVLink and for 16 PCIe lanes.
GPU_MODELS = {
    name: model
    for names, model in {
        "p100 pascal": GpuModel(4, "20", "15.75"),
        "v100 volta": GpuModel(6, "25", "15.75"),
        "a100 ampere": GpuModel(12, "25", "31.5"),
        "a800": GpuModel(8, "25", "31.5"),
        "rtx3090 a6000 a40": GpuModel(4, "14.0625", "31.5"),
        "h100 h200 gh200 hopper": GpuModel(18, "25", "63"),
        "h800": GpuModel(8, "25", "63"),
        "b200 gb200 blackwell": GpuModel(18, "50", "63"),
    }.items()
    for name in names.split()
}
_UNKNOWN_GPU = GpuModel(18, "25", "31.5")

# Host bridges of one NUMA node are joined on the die, so PHB and NODE share a level.
_PCIE_LEVELS = {"PIX": 0, "PXB": 1, "PHB": 2, "NODE": 2, "SYS": 3}
_NUMA_LEVEL, _SYSTEM_LEVEL = 2, 3


class Wiring(StrEnum):
    SWITCH = "switch"
    DIRECT = "direct"


@dataclass(frozen=True)
class HostOptions:
    """What the user knows of the host and the matrix does not say."""

    gpu: str | None = None
    nvlink: str | None = None
    nvlink_rate: Number | None = None
    pcie_rate: Number | None = None
    cpu_rate: Number | None = None


def host_topology(
    matrix: GpuMatrix, options: HostOptions, ranks: Iterable[int] | None = None
) -> Topology:
    """The fabric of the chosen GPUs. PCIe is included only if NVLink does not join them all."""
    count = len(matrix.names)
    chosen = distinct_ranks(range(count) if ranks is None else ranks, count)
    host = _Host(matrix, options, chosen)
    # Wiring is judged on the whole host: three GPUs of a switched box can look directly cabled.
    for island in _groups(range(count), host.has_nvlink):
        host.add_nvlinks(island)
    if len(_groups(chosen, host.has_nvlink)) > 1:
        host.add_pcie()
    return host.builder.build(list(host.assumptions))


def _groups(gpus: Iterable[int], joined: Callable[[int, int], bool]) -> list[list[int]]:
    """The connected groups under a symmetric relation."""
    left, groups = list(gpus), []
    while left:
        group = [left.pop(0)]
        for gpu in group:
            group += [other for other in left if joined(gpu, other)]
            left = [other for other in left if other not in group]
        groups.append(sorted(group))
    return groups


def _gpu_model(name: str) -> GpuModel:
    """The model named anywhere in `name`, so that "NVIDIA H100 80GB HBM3" will do."""
    for word in re.split(r"[^a-z0-9]+", re.sub(r"rtx\W*(?=\d)", "rtx", str(name).lower())):
        if word in GPU_MODELS:
            return GPU_MODELS[word]
    raise InputError(
        f"unknown GPU model {quoted(name)}; choose from {', '.join(GPU_MODELS)}, "
        "or give --nvlink-rate and --pcie-rate"
    )


class _Host:
    def __init__(self, matrix: GpuMatrix, options: HostOptions, chosen: list[int]) -> None:
        self.matrix, self.options, self.chosen = matrix, options, chosen
        self.model = _UNKNOWN_GPU if options.gpu is None else _gpu_model(options.gpu)
        self.wiring = options.nvlink and choose(Wiring, options.nvlink, "NVLink wiring")
        self.rates = {
            kind: checked_bandwidth(rate, f"--{kind}-rate")
            for kind in ("nvlink", "pcie", "cpu")
            if (rate := getattr(options, f"{kind}_rate")) is not None
        }
        self.assumptions: dict[str, None] = {}
        self.switch_counts: dict[str, int] = {}
        self.builder = TopologyBuilder()
        for gpu in chosen:
            self.builder.add_compute(matrix.names[gpu])

    def nvlinks(self, a: int, b: int) -> int:
        cell = self.matrix.cells[a][b]
        return int(cell[2:]) if cell.startswith("NV") else 0

    def has_nvlink(self, a: int, b: int) -> bool:
        return self.nvlinks(a, b) > 0

    def add_switch(self, kind: str) -> Name:
        number = self.switch_counts[kind] = self.switch_counts.get(kind, -1) + 1
        return self.builder.add_switch(f"{kind}{number}")

    def rate(self, kind: str, default: Number, what: str, options: str) -> Fraction:
        if kind not in self.rates:
            self.assumptions[f"{what} carries {float(default):g} GB/s each way ({options})"] = None
        return self.rates.get(kind, Fraction(default))

    def add_nvlinks(self, island: list[int]) -> None:
        present = [gpu for gpu in island if gpu in self.chosen]
        if len(present) < 2:
            return
        rate = self.rate("nvlink", self.model.nvlink_rate, "one NVLink", "--gpu or --nvlink-rate")
        names = self.matrix.names
        if self.is_switched(island):
            switch = self.add_switch("nvswitch")
            for gpu in present:
                self.builder.add_link(names[gpu], switch, self.nvlinks(*island[:2]) * rate)
            return
        for a, b in combinations(present, 2):
            if self.has_nvlink(a, b):
                self.builder.add_link(names[a], names[b], self.nvlinks(a, b) * rate)

    def is_switched(self, island: list[int]) -> bool:
        """Whether NV<k> means each GPU's k links to a switch, or k links for each pair."""
        counts = {self.nvlinks(a, b) for a, b in combinations(island, 2)}
        if len(counts) > 1:
            if self.wiring == Wiring.SWITCH:
                raise InputError("--nvlink switch needs the same NV number between all the GPUs")
            switched = False
        elif self.wiring:
            switched = self.wiring == Wiring.SWITCH
        elif len(island) == 2:
            switched = False  # Both readings give the same capacity.
        else:
            count = max(counts)
            switched = count * (len(island) - 1) > self.model.nvlinks or count >= 8
            reading, other = (
                (f"{count} links from each GPU to a switch", Wiring.DIRECT)
                if switched
                else (f"{count} direct links for each pair of GPUs", Wiring.SWITCH)
            )
            self.assumptions[f"NV{count} means {reading} (--nvlink {other} if not)"] = None
        if self.wiring != Wiring.DIRECT or self.options.gpu is not None:
            self.check_link_count(island, switched)
        return switched

    def check_link_count(self, island: list[int], switched: bool) -> None:
        for gpu in island:
            row = [self.nvlinks(gpu, other) for other in island]
            needed = max(row) if switched else sum(row)
            if needed > self.model.nvlinks and (self.options.gpu is not None or not switched):
                remedy = "check --gpu and --nvlink" if self.options.gpu else "see --nvlink direct"
                raise InputError(
                    f"{self.matrix.names[gpu]} would need {needed} NVLinks, but "
                    f"{self.options.gpu or 'a GPU'} has at most {self.model.nvlinks}; {remedy}"
                )

    def pcie_level(self, a: int, b: int) -> int:
        """How far up the PCIe tree two GPUs meet.

        An NV cell hides this. Such GPUs meet no higher than both meet any third device, and
        within their NUMA node unless their CPUs or their distances to a third device differ.
        """
        cells = self.matrix.cells
        if cells[a][b] in _PCIE_LEVELS:
            return _PCIE_LEVELS[cells[a][b]]
        thirds = [
            (_PCIE_LEVELS[from_a], _PCIE_LEVELS[from_b])
            for from_a, from_b in zip(cells[a], cells[b], strict=True)
            if from_a in _PCIE_LEVELS and from_b in _PCIE_LEVELS
        ]
        apart = self.matrix.affinities[a] != self.matrix.affinities[b] or any(
            min(levels) < max(levels) == _SYSTEM_LEVEL for levels in thirds
        )
        return min([_SYSTEM_LEVEL if apart else _NUMA_LEVEL, *map(max, thirds)])

    def add_pcie(self) -> None:
        rate = self.rate(
            "pcie",
            self.model.pcie_rate,
            "the PCIe link above each GPU and each PCIe switch",
            "--gpu or --pcie-rate",
        )
        numa_nodes = self.pcie_groups(self.chosen, _NUMA_LEVEL)
        tops = [self.add_pcie_subtree(group, _NUMA_LEVEL, rate) for group in numa_nodes]
        if len(tops) == 1:
            return
        cpu_rate = self.rate("cpu", rate, "each NUMA node's link to the others", "--cpu-rate")
        interconnect = self.builder.add_switch("cpu-interconnect")
        for top, group in zip(tops, numa_nodes, strict=True):
            # Without a CPU switch of its own, the group's PCIe uplink and CPU link are in series.
            has_cpu = len(self.pcie_groups(group, _NUMA_LEVEL - 1)) > 1
            self.builder.add_link(top, interconnect, cpu_rate if has_cpu else min(rate, cpu_rate))

    def pcie_groups(self, gpus: Sequence[int], level: int) -> list[list[int]]:
        return _groups(gpus, lambda a, b: self.pcie_level(a, b) <= level)

    def add_pcie_subtree(self, gpus: list[int], level: int, rate: Fraction) -> Name:
        """Join GPUs that meet at `level` or below, and return the topmost node."""
        if len(gpus) == 1:
            return self.matrix.names[gpus[0]]
        branches = self.pcie_groups(gpus, level - 1)
        if len(branches) == 1:
            return self.add_pcie_subtree(gpus, level - 1, rate)
        switch = self.add_switch("cpu" if level == _NUMA_LEVEL else "pcie")
        for branch in branches:
            self.builder.add_link(self.add_pcie_subtree(branch, level - 1, rate), switch, rate)
        return switch
