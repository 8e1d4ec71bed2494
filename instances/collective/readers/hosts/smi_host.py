"""A host inferred from its `nvidia-smi topo -m` matrix.

The matrix gives link counts and distances, but no rates and no switches. Each figure supplied
here is recorded as an assumption, with the option that overrides it.
"""

from collections.abc import Callable
from fractions import Fraction
from itertools import combinations

from tightcut.instances.collective.hardware.catalogue import GPU_MODELS, UNKNOWN_GPU
from tightcut.instances.collective.hardware.hints import Hints, Wiring
from tightcut.instances.collective.hardware.host import CPU_INTERCONNECT, Host, Uplink, Wire
from tightcut.instances.collective.reachability import components
from tightcut.instances.collective.readers.hosts.nvidia_smi import GpuMatrix, parse_matrix
from tightcut.instances.errors import InputError, option

# Host bridges of one NUMA node are joined on the die, so PHB and NODE share a level.
_PCIE_LEVELS = {"PIX": 0, "PXB": 1, "PHB": 2, "NODE": 2, "SYS": 3}
_LEVEL_NAMES = ("pcie", "pcie-bridge", "cpu")
_NUMA_LEVEL, _SYSTEM_LEVEL = 2, 3


def read_nvidia_smi(text: str, hints: Hints) -> Host:
    inference = _Inference(parse_matrix(text), hints)
    if hints.wiring is not Wiring.NONE:
        for island in inference.groups(lambda a, b: inference.nvlinks(a, b) > 0):
            inference.add_nvlinks(island)
    inference.add_pcie()
    return inference.host


class _Inference:
    def __init__(self, matrix: GpuMatrix, hints: Hints) -> None:
        self.matrix, self.hints = matrix, hints
        self.model, self.wiring = hints.model or UNKNOWN_GPU, hints.wiring
        self.host = Host(matrix.names, hints.model)
        self.links_shown = 0  # The most that any GPU has.

    def groups(self, joined: Callable[[int, int], bool]) -> list[list[int]]:
        gpus = range(len(self.matrix.names))
        return components(gpus, (pair for pair in combinations(gpus, 2) if joined(*pair)))

    def nvlinks(self, a: int, b: int) -> int:
        cell = self.matrix.cells[a][b]
        return int(cell[2:]) if cell.startswith("NV") else 0

    def add_nvlinks(self, island: list[int]) -> None:
        if len(island) < 2:
            return
        rate, names = self.hints.rate("nvlink", self.model.link_rate, "one NVLink"), self.host.gpus
        is_switched = self.is_switched(island)
        rows = ([self.nvlinks(gpu, other) for other in island] for gpu in island)
        self.links_shown = max(self.links_shown, *map(max if is_switched else sum, rows))
        if is_switched:
            bundle = rate.times(self.nvlinks(*island[:2]))
            self.host.add_gpu_switch({names[gpu]: bundle for gpu in island})
            return
        for a, b in combinations(island, 2):
            if count := self.nvlinks(a, b):
                self.host.wires.append(Wire(names[a], names[b], rate.times(count)))

    def is_switched(self, island: list[int]) -> bool:
        """Whether NV<k> means each GPU's k links to a switch, or k links for each pair."""
        counts = {self.nvlinks(a, b) for a, b in combinations(island, 2)}
        if self.wiring is Wiring.PAIRS and len(island) > 2:
            raise InputError(
                f"{option('nvlink', 'pairs')} does not fit: NVLink joins {len(island)} GPUs"
            )
        if len(counts) > 1:
            if self.wiring is Wiring.SWITCH:
                raise InputError(
                    f"{option('nvlink', 'switch')} needs the same NV number between all the GPUs"
                )
            switched = False
        elif self.wiring:
            switched = self.wiring is Wiring.SWITCH
        elif len(island) == 2:
            switched = False  # Both readings give the same capacity.
        else:
            count = max(counts)
            # Direct links must fit the GPU, and 8 or more a pair are taken for a switch.
            is_too_many = count * (len(island) - 1) > self.model.links
            switched = (is_too_many or count >= 8) and not self.model.bridged
            reading, other = (
                (f"{count} links from each GPU to a switch", Wiring.DIRECT)
                if switched
                else (f"{count} direct links for each pair of GPUs", Wiring.SWITCH)
            )
            self.host.assumptions.append(
                f"NV{count} means {reading} ({option('nvlink', other)} if not)"
            )
        if self.wiring is not Wiring.DIRECT or self.hints.gpu is not None:
            self.check_link_count(island, switched)
        return switched

    def check_link_count(self, island: list[int], switched: bool) -> None:
        for gpu in island:
            row = [self.nvlinks(gpu, other) for other in island]
            needed = max(row) if switched else sum(row)
            if needed > self.model.most_links and (self.hints.gpu is not None or not switched):
                remedy = (
                    f"check {option('gpu')} and {option('nvlink')}"
                    if self.hints.gpu
                    else f"see {option('nvlink', 'direct')}"
                )
                raise InputError(
                    f"{self.matrix.names[gpu]} would need {needed} NVLinks, but "
                    f"{self.model.name} has at most {self.model.most_links}; {remedy}"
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
            for from_a, from_b in set(zip(cells[a], cells[b], strict=True))
            if from_a in _PCIE_LEVELS and from_b in _PCIE_LEVELS
        ]
        apart = self.matrix.affinities[a] != self.matrix.affinities[b] or any(
            min(levels) < max(levels) == _SYSTEM_LEVEL for levels in thirds
        )
        return min([_SYSTEM_LEVEL if apart else _NUMA_LEVEL, *map(max, thirds)])

    def add_pcie(self) -> None:
        """Give each GPU an ancestor at every level, and hang each NIC from the nearest."""
        host, gpus = self.host, range(len(self.host.gpus))
        what = "the PCIe link above each GPU and each PCIe switch"
        # So many NVLinks may rule out the older GPUs, and with them their PCIe.
        fits = (m.pcie_rate for m in GPU_MODELS.values() if m.links >= self.links_shown)
        least = self.model.pcie_rate if self.hints.gpu else min(fits, default=Fraction(0))
        rate = self.hints.rate("pcie", max(least, self.model.pcie_rate), what)
        between_cpus = self.hints.rate("cpu", rate.value, "each NUMA node's link to the others")
        levels = {pair: self.pcie_level(*pair) for pair in combinations(gpus, 2)}
        ways = [[name] for name in host.gpus]
        for level, kind in enumerate(_LEVEL_NAMES):
            near = (pair for pair, meeting in levels.items() if meeting <= level)
            for number, group in enumerate(components(gpus, near)):
                for gpu in group:
                    host.uplinks[ways[gpu][-1]] = Uplink(f"{kind}{number}", rate)
                    ways[gpu].append(f"{kind}{number}")
        for way in ways:
            host.add_cpu(way[-1], between_cpus)
            way.append(CPU_INTERCONNECT)
        for column, nic in enumerate(self.matrix.nics, start=len(gpus)):
            cells = (row[column] for row in self.matrix.cells)
            level, gpu = min((_PCIE_LEVELS.get(c, _SYSTEM_LEVEL), g) for g, c in enumerate(cells))
            host.add_nic(nic, None, Uplink(ways[gpu][level + 1], rate))
