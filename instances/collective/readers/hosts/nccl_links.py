"""The NVLink and xGMI links of a topology XML, checked against what a GPU can have."""

from collections import Counter
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

from tightcut.instances.collective.hardware.catalogue import UNKNOWN_GPU
from tightcut.instances.collective.hardware.hints import Hints, Rate, Wiring
from tightcut.instances.collective.hardware.host import Host, Uplink, Wire
from tightcut.instances.errors import InputError, located, option, some
from tightcut.instances.exact import whole
from tightcut.instances.markup import Element

_SWITCH_CLASS, _CPU_CLASS = "0x068000", "0x068001"
_MOST_GPUS_WITHOUT_SWITCH = 4  # NVIDIA's boards of four are cabled directly.


class XmlGpu(NamedTuple):
    """A device with the elements round it. A skeleton has no `gpu` element."""

    name: str
    cpu: Element
    pci: Element
    gpu: Element | None

    @property
    def address(self) -> tuple[str, str]:
        """A bus id is unique only within its machine."""
        machine = self.cpu.attributes.get("host_hash", "")
        return machine, self.pci.attributes.get("busid", "").strip().lower()

    @property
    def links(self) -> list[Element]:
        return self.gpu.tagged("nvlink") + self.gpu.tagged("xgmi") if self.gpu else []


def number(element: Element, attribute: str, default: int) -> int:
    with located(f"line {element.line}"):
        text = element.attributes.get(attribute, "").strip()
        return whole(text, attribute, -1, 10**9) if text else default


def add_gpu_links(host: Host, gpus: list[XmlGpu], hints: Hints) -> None:
    """Add the links that the file lists, or else those that --nvlink or the model stands for."""
    is_skeleton = gpus[0].gpu is None
    if hints.wiring is Wiring.NONE or len(gpus) == 1:
        return
    if is_skeleton and host.model is None:
        raise InputError(
            "this is a skeleton of the PCI tree, which names no GPU model and shows no NVLinks; "
            f"give {option('gpu')} (such as a100), or {option('nvlink', 'none')} for PCIe alone"
        )
    if is_skeleton and host.model and not host.model.links and not hints.wiring:
        return
    if not (is_skeleton or hints.wiring or any(gpu.links for gpu in gpus)):
        return
    if host.model is None and (hints.nvlink_rate is None or hints.wiring):
        raise InputError(
            f"the GPU model is not in the catalogue; give {option('gpu')} or "
            f"{option('nvlink_rate')}"
        )
    model = host.model or UNKNOWN_GPU
    rate = hints.rate("nvlink", model.link_rate, f"one GPU link of {model.name}")
    if hints.wiring or is_skeleton:
        _add_pattern(host, hints.wiring, rate)
    else:
        _add_listed(host, gpus, rate)


def _add_pattern(host: Host, wiring: Wiring | None, rate: Rate) -> None:
    model, gpus = host.model or UNKNOWN_GPU, host.gpus
    if not model.links:
        raise InputError(f"{model.name} has no links to other GPUs; leave out {option('nvlink')}")
    if model.uneven:
        raise InputError(f"the wiring of {model.name} differs by product; use a full dump")
    if wiring is None:
        is_switched = len(gpus) > _MOST_GPUS_WITHOUT_SWITCH and not model.name.startswith("mi")
        wiring = Wiring.SWITCH if is_switched else Wiring.DIRECT
        wiring = Wiring.PAIRS if model.bridged else wiring
        host.assumptions.append(
            f"the GPUs are {model.name}, with {model.links} links each that the skeleton does not "
            f"show, wired as {option('nvlink', wiring)} ({option('gpu')}; "
            f"{option('nvlink', 'switch')}, direct, pairs, none)"
        )
    if wiring is Wiring.SWITCH:
        host.add_gpu_switch(dict.fromkeys(gpus, rate.times(model.links)))
        return
    is_pairs = wiring is Wiring.PAIRS
    count = model.links if is_pairs else model.links // (len(gpus) - 1)
    if not count:
        raise InputError(
            f"{model.name} has too few links to join {len(gpus)} GPUs; see {option('nvlink')}"
        )
    pairs = zip(gpus[::2], gpus[1::2], strict=False) if is_pairs else combinations(gpus, 2)
    host.wires += [Wire(a, b, rate.times(count)) for a, b in pairs]


def _add_listed(host: Host, gpus: list[XmlGpu], rate: Rate) -> None:
    by_address = {gpu.address: gpu.name for gpu in gpus}
    to_switch, to_peer, outside = Counter[str](), Counter[tuple[str, str]](), set[str]()
    for gpu in gpus:
        to_cpu = Fraction(0)
        for link in gpu.links:
            count = max(0, number(link, "count", 1))
            kind = link.attributes.get("tclass", "").lower()
            target = link.attributes.get("target", "").strip().lower()
            peer = by_address.get((gpu.address[0], target))
            if kind == _SWITCH_CLASS:
                to_switch[gpu.name] += count
            elif kind == _CPU_CLASS:
                to_cpu += count * rate.value
            elif peer == gpu.name:
                raise InputError(
                    f"line {link.line}: {gpu.name} is linked to itself, so its real peer is "
                    f"unknown; give the wiring as {option('nvlink', 'pairs')}, direct, switch or "
                    "none"
                )
            elif peer is None:
                outside.add(target)
            else:
                to_peer[gpu.name, peer] += count
        _add_cpu_link(host, gpu, to_cpu)
    if outside:
        host.assumptions.append(
            f"the links to {some(sorted(outside))}, no GPUs of the file, are idle"
        )
    if to_switch := +to_switch:
        _add_switch(host, to_switch, rate)
    _add_direct(host, +to_peer, rate)


def _add_cpu_link(host: Host, gpu: XmlGpu, nvlinks: Fraction) -> None:
    """NVLink or C2C to the CPU takes the place of the GPU's PCIe link."""
    c2c = gpu.gpu.tagged("c2c") if gpu.gpu else []
    megabytes = sum(
        max(0, number(link, "bw", 0)) * max(0, number(link, "count", 1)) for link in c2c
    )
    if total := nvlinks + Fraction(megabytes, 1000):
        cpu = gpu.name
        while cpu not in host.cpus:
            cpu = host.uplinks[cpu].parent
        host.uplinks[gpu.name] = Uplink(cpu, Rate(total))


def _add_switch(host: Host, counts: Counter[str], rate: Rate) -> None:
    """All NVSwitches are one node, as in NCCL: every GPU reaches every one of them."""
    most = (host.model and host.model.most_links) or max(counts.values())
    if over := [gpu for gpu, count in counts.items() if count > most]:
        host.assumptions.append(
            f"{some(over)} have {most} NVLinks, the most that this model can have, and not the "
            f"{max(counts.values())} that the file lists ({option('gpu')})"
        )
    host.add_gpu_switch({gpu: rate.times(min(count, most)) for gpu, count in counts.items()})


def _add_direct(host: Host, counts: Counter[tuple[str, str]], rate: Rate) -> None:
    """Add the links between GPUs. Each GPU lists its own end, and the two may disagree."""
    used, disputed = Counter[str](), []
    for (a, b), count in counts.items():
        if counts[b, a] and host.gpus.index(b) < host.gpus.index(a):
            continue
        if count != counts[b, a]:
            disputed.append(f"{a}-{b}")
        count = min(count, counts[b, a] or count)
        used.update({a: count, b: count})
        host.wires.append(Wire(a, b, rate.times(count)))
    if disputed:
        host.assumptions.append(
            f"where two ends disagree on their links ({some(disputed)}), the lower count that is "
            f"listed holds both ways ({option('set_link')})"
        )
    for gpu, count in used.items():
        if host.model and count > host.model.most_links:
            raise InputError(
                f"{gpu} lists {count} links to other GPUs, but {host.model.name} has at most "
                f"{host.model.most_links}; check {option('gpu')}, or give "
                f"{option('nvlink', 'switch')}"
            )
