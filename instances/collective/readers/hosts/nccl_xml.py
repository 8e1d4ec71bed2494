"""A host from NCCL's or RCCL's topology XML: a full dump, or a skeleton of the PCI tree."""

import re
from fractions import Fraction

from tightcut.instances.collective.hardware.catalogue import (
    GPU_BY_CODE,
    PCIE_BY_TRANSFERS,
    UNKNOWN_GPU,
    GpuModel,
)
from tightcut.instances.collective.hardware.hints import Hints, Rate
from tightcut.instances.collective.hardware.host import UNLIMITED, Host, Uplink
from tightcut.instances.collective.readers.hosts.nccl_links import XmlGpu, add_gpu_links, number
from tightcut.instances.collective.readers.hosts.nvidia_smi import MAX_GPUS
from tightcut.instances.errors import InputError, option, quoted, some
from tightcut.instances.markup import Element

_GPU_CLASSES = ("0x03", "0x1200")
_GPU_VENDORS = ("", "0x10de", "0x1002")  # A management controller has a display class too.
_NIC_CLASS, _HOST_BRIDGE_CLASS = "0x02", "0x0600"
_BRIDGE_CLASS = "0x0604"
_EMULATED_VENDORS = ("0x104c", "0x1b36", "0x15ad")  # The bridges of QEMU and of VMware.
_SOFTWARE_NIC = re.compile(
    r"lo$|br-|br\d|veth|docker|virbr|vnet|cni|flannel|cali|cilium|kube|lxc|tun|tap|vxlan|wg\d|dummy"
)


def read_nccl_xml(system: Element, hints: Hints) -> Host:
    gpus = _gpus(system)
    host = Host([gpu.name for gpu in gpus], hints.model or _model(gpus[0]))
    _Tree(host, gpus, hints).add_system(system)
    add_gpu_links(host, gpus, hints)
    return host


def _gpus(system: Element) -> list[XmlGpu]:
    """The GPUs in the order of their ranks, or in a skeleton of their bus ids."""
    devices = [
        XmlGpu("", cpu, pci, next(iter(pci.tagged("gpu")), None))
        for cpu in system.tagged("cpu")
        for pci in cpu.walk()
        if pci.tag == "pci"
    ]
    gpus = [device for device in devices if device.gpu]
    if ranked := [device for device in gpus if device.gpu and "rank" in device.gpu.attributes]:
        gpus = sorted(ranked, key=lambda device: number(device.gpu or device.pci, "rank", 0))
    elif not gpus:
        gpus = [
            device
            for device in sorted(devices, key=lambda device: device.address)
            if _text(device.pci, "class").startswith(_GPU_CLASSES)
            and _text(device.pci, "vendor") in _GPU_VENDORS
        ]
    if not gpus:
        raise InputError("the XML lists no GPU; have NCCL_TOPO_DUMP_FILE write the whole tree")
    if len(gpus) > MAX_GPUS:
        raise InputError(f"the XML has more than the limit of {MAX_GPUS} GPUs")
    seen = set()
    for gpu in gpus:
        if gpu.address in seen:
            raise InputError(
                f"line {gpu.pci.line}: two GPUs have the bus id {quoted(gpu.address[1])}"
            )
        seen.add(gpu.address)
    numbers = [number(gpu.gpu, "dev", -1) if gpu.gpu else -1 for gpu in gpus]
    if min(numbers) < 0 or len(set(numbers)) < len(gpus):
        numbers = list(range(len(gpus)))
    return [gpu._replace(name=f"gpu{n}") for gpu, n in zip(gpus, numbers, strict=True)]


def _text(element: Element, attribute: str) -> str:
    return element.attributes.get(attribute, "").strip().lower()


def _model(gpu: XmlGpu) -> GpuModel | None:
    codes = [_text(gpu.pci, "device")]
    if gpu.gpu and (gcn := _text(gpu.gpu, "gcn")):  # On AMD, sm counts compute units.
        codes.append("gfx" + gcn.removeprefix("gfx").partition(":")[0])
    elif gpu.gpu:
        codes.append("sm" + _text(gpu.gpu, "sm"))
    return next((GPU_BY_CODE[code] for code in codes if code in GPU_BY_CODE), None)


class _Tree:
    """Fills in a host's PCIe tree and NICs."""

    def __init__(self, host: Host, gpus: list[XmlGpu], hints: Hints) -> None:
        self.host, self.hints = host, hints
        self.gpu_names = {id(gpu.pci): gpu.name for gpu in gpus}
        self.taken = {*host.gpus}
        self.software: list[str] = []
        default = (host.model or UNKNOWN_GPU).pcie_rate
        self.unknown_pcie = hints.rate("pcie", default, "a PCIe link of unstated speed")
        known = [rate.value for gpu in gpus if (rate := self.stated_rate(gpu.pci))]
        self.between_cpus = hints.rate(
            "cpu",
            max(known, default=self.unknown_pcie.value),
            "each NUMA node's link to the others",
        )
        for gpu in gpus:
            if len(gpu.pci.tagged("gpu")) > 1:
                host.assumptions.append("the partitions of one GPU are one rank")

    def unique(self, name: str) -> str:
        """Bus ids and NIC names repeat where a file holds several machines."""
        if name in self.taken or name.startswith(("nvswitch", "cpu-interconnect")):
            name = f"{name}~{len(self.taken)}"
        self.taken.add(name)
        return name

    def add_system(self, system: Element) -> None:
        machines = list(dict.fromkeys(_text(cpu, "host_hash") for cpu in system.tagged("cpu")))
        for cpu in system.tagged("cpu"):
            name = self.unique(f"cpu{max(0, number(cpu, 'numaid', 0))}")
            self.host.add_cpu(name, self.between_cpus)
            if machine := machines.index(_text(cpu, "host_hash")):
                self.host.uplinks[name] = Uplink(f"cpu-interconnect{machine}", self.between_cpus)
            self.add_children(cpu, name)
        if self.software:
            self.host.assumptions.append(
                f"{some(self.software)} are software interfaces, which are no NICs"
            )

    def add_children(self, element: Element, name: str) -> None:
        for pci in element.tagged("pci"):
            self.add_pci(pci, name)
        self.add_ports(element, Uplink(name, UNLIMITED))

    def add_pci(self, pci: Element, parent: str) -> None:
        uplink = Uplink(parent, self.true_rate(pci))
        kind, address = _text(pci, "class"), _text(pci, "busid")
        if kind.startswith(_NIC_CLASS) and not pci.children:
            self.host.add_nic(self.unique(f"nic-{address}"), None, uplink)
        elif kind.startswith(_HOST_BRIDGE_CLASS) and pci.tagged("nic") and not pci.tagged("pci"):
            self.host.nic_assumptions.append(
                "NICs that a virtual machine lists under one host bridge have a PCIe link each"
            )
            self.add_ports(pci, uplink)
        else:
            name = self.gpu_names.get(id(pci)) or self.unique(f"pci-{address}")
            self.host.uplinks[name] = uplink
            self.add_children(pci, name)

    def add_ports(self, element: Element, uplink: Uplink) -> None:
        for net in (net for nic in element.tagged("nic") for net in nic.tagged("net")):
            name = net.attributes.get("name", "").strip() or f"nic{len(self.host.nics)}"
            if element.tag == "cpu" and _SOFTWARE_NIC.match(name.lower()):
                self.software.append(name)
                continue
            megabits = number(net, "speed", 0)
            speed = Fraction(megabits, 8000) if megabits > 0 else None
            self.host.add_nic(self.unique(name), speed, uplink)

    def true_rate(self, pci: Element) -> Rate:
        """A bridge that a hypervisor emulates is no hardware, so what is below it sets the rate."""
        rate = self.stated_rate(pci) or self.unknown_pcie
        is_slowest = _text(pci, "link_speed").startswith("2.5") and _text(pci, "link_width") == "1"
        is_emulated = is_slowest or _text(pci, "vendor") in _EMULATED_VENDORS
        if not (is_emulated and _text(pci, "class").startswith(_BRIDGE_CLASS)):
            return rate
        fastest = max(map(self.true_rate, pci.tagged("pci")), default=rate)
        doubt = (
            "a virtual machine's PCIe bridge is as fast as the devices below it, whatever rate it "
            f"reports ({option('pcie_rate')})"
        )
        return Rate(fastest.value, (*fastest.assumed, doubt)) if fastest > rate else rate

    def stated_rate(self, pci: Element) -> Rate | None:
        """The nominal rate of the link above a device. --pcie-rate stands for 16 lanes."""
        speed = re.match(r"([0-9]{1,3}(?:\.[0-9]{1,3})?)\s*gt/s", _text(pci, "link_speed"))
        rate = self.hints.given_rate("pcie") or (
            speed and PCIE_BY_TRANSFERS.get(Fraction(speed[1]))
        )
        lanes = number(pci, "link_width", 0)
        return Rate(rate * (lanes if 0 < lanes <= 32 else 16) / 16) if rate else None
