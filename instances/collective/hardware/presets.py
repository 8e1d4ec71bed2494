"""Fabrics known by name, such as "dgx-a100:4" and "torus:8x8". Rates are nominal GB/s."""

import math
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations, product
from typing import NamedTuple

from tightcut.instances.collective.hardware.catalogue import CATALOGUE, GPU_MODELS, provenance
from tightcut.instances.collective.hardware.fred_presets import FRED_PRESETS, fred_preset
from tightcut.instances.collective.hardware.generators import GENERATORS
from tightcut.instances.collective.hardware.hints import Hints, Rate
from tightcut.instances.collective.hardware.host import UNLIMITED, Host, Uplink, Wire
from tightcut.instances.collective.topology import MAX_NODES, Topology, TopologyBuilder, check_size
from tightcut.instances.collective.units import parse_rate
from tightcut.instances.errors import InputError, spelt
from tightcut.instances.exact import whole

GRID_BANDWIDTH = Fraction(50)  # A round figure; "torus:8x8@45" sets another.

MACHINES, _TPUS = CATALOGUE["machines"], CATALOGUE["tpus"]
_GRIDS = {
    "torus:AxB": "a grid of any number of axes that wraps round; torus:4x4@45 sets the rate",
    "mesh:AxB": "the same without wrapping",
    "ring:N": "N ranks in a ring, which is torus:N",
    "hypercube:D": "2^D ranks with D links each",
}
_ALIASES = {
    "dgx-1": "dgx1",
    "dgx-2": "dgx2",
    "nvl72": "gb200-nvl72",
    "rail-optimized": "rail-optimised",
}
_GRID_FAMILIES = tuple(form.partition(":")[0] for form in _GRIDS)
PRESET_FAMILIES = (*MACHINES, *_TPUS, *_GRID_FAMILIES, *GENERATORS, *FRED_PRESETS)


class Listing(NamedTuple):
    form: str
    description: str
    source: str = ""


def listings() -> Iterator[Listing]:
    for name, entry in MACHINES.items():
        wiring = "on a switch" if entry["wiring"] == "switch" else "cabled directly"
        nics = f"{entry['nics']} NICs of {entry['nic_rate']} GB/s"
        form = f"{name}:N" if entry["nics"] == entry["gpus"] else name
        yield Listing(form, f"{entry['gpus']} {entry['gpu']} {wiring}, {nics}", provenance(entry))
    for name, entry in _TPUS.items():
        pod, form = "x".join(map(str, entry["pod"])), "x".join("ABC"[: len(entry["pod"])])
        description = f"a slice of up to {pod} chips, {entry['rate']} GB/s a link"
        yield Listing(f"{name}:{form}", description, provenance(entry))
    yield from (Listing(*item) for item in _GRIDS.items())
    for name, generator in GENERATORS.items():
        form = f"{name}:N,radix=K" if generator.has_radix else f"{name}:N"
        yield Listing(form, generator.description)
    yield from (Listing(name, "a wafer of the FRED paper") for name in FRED_PRESETS)


def split_preset(text: str) -> tuple[str, str | None]:
    """The family that `text` would name, and what follows the colon if there is one."""
    family, colon, argument = text.strip().lower().partition(":")
    return _ALIASES.get(family, family), argument if colon else None


def is_preset(text: str) -> bool:
    return split_preset(text)[0] in PRESET_FAMILIES


def preset(text: str) -> Topology:
    """The fabric that `text` names, unless it is one of the generated networks."""
    family, argument = split_preset(text)
    if family in FRED_PRESETS:
        return fred_preset(family, argument)
    if family in MACHINES:
        return _boxes(family, argument)
    size, at, rate = text.partition(":")[2].strip().partition("@")
    default = Fraction(_TPUS[family]["rate"]) if family in _TPUS else GRID_BANDWIDTH
    bandwidth = parse_rate(rate) if at else default
    if family == "hypercube":
        shape = [2] * whole(size, "the D of hypercube:D", 1, 16)
    elif family == "ring":
        shape = [whole(size, "the N of ring:N", 2, MAX_NODES)]
    elif re.fullmatch(r"[1-9][0-9]{0,17}(x[1-9][0-9]{0,17}){0,19}", size.lower()):
        shape = [int(length) for length in size.lower().split("x")]
    else:
        raise InputError(f"give the length of each axis, as in {family}:8x8 or {family}:4x4x4@45")
    is_closed = family in ("torus", "ring")
    wraps = _tpu_wraps(family, shape) if family in _TPUS else [is_closed] * len(shape)
    return _grid(shape, wraps, bandwidth)


def machine(name: str, hints: Hints) -> Host:
    """One box of the catalogue. Neighbouring GPUs share a PCIe switch if they share a NIC."""
    entry = MACHINES[name]
    model = GPU_MODELS[entry["gpu"]]
    host = Host([f"gpu{rank}" for rank in range(entry["gpus"])], model)
    rate, gpus = Rate(hints.given_rate("nvlink") or model.link_rate), host.gpus
    if entry["wiring"] == "switch":
        host.add_gpu_switch(dict.fromkeys(gpus, rate.times(model.links)))
    elif entry["wiring"] == "mesh":
        host.wires = [Wire(a, b, rate) for a, b in combinations(gpus, 2)]
    else:
        for count, pairs in entry["wiring"].items():
            for a, b in re.findall(r"(\d+)-(\d+)", pairs):
                host.wires.append(Wire(gpus[int(a)], gpus[int(b)], rate.times(int(count))))
    pcie = Rate(hints.given_rate("pcie") or model.pcie_rate)
    for rank, gpu in enumerate(gpus):
        nic = rank * entry["nics"] // len(gpus)
        host.uplinks[gpu] = Uplink(f"pcie{nic}", pcie)
        host.add_nic(f"nic{nic}", Fraction(entry["nic_rate"]), Uplink(f"pcie{nic}", UNLIMITED))
    return host


def _with_gpus(count: int) -> TopologyBuilder:
    check_size(count, 0)
    builder = TopologyBuilder()
    for rank in range(count):
        builder.add_compute(f"gpu{rank}")
    return builder


def _boxes(family: str, argument: str | None) -> Topology:
    """Boxes whose GPUs are numbered through, each with its own link to one network switch."""
    host = machine(family, Hints())
    size = len(host.gpus)
    if argument is not None and len(host.nics) != size:
        several = spelt(f"switch:4 --host {family}", f"load_topology('switch:4', host='{family}')")
        raise InputError(f"{family} takes no size; for several, write {several}")
    if argument is not None and not re.fullmatch(r"0*[1-9][0-9]{0,17}", argument):
        raise InputError(f"give the number of boxes, 1 or more, as in {family}:4")
    boxes = int(argument or 1)
    builder = _with_gpus(size * boxes)
    for box in range(boxes):
        names = {gpu: f"gpu{size * box + rank}" for rank, gpu in enumerate(host.gpus)}
        for switch, is_capable in host.switches.items():
            names[switch] = str(builder.add_switch(f"nvswitch{box}", capable=is_capable))
        for wire in host.wires:
            builder.add_link(names[wire.a], names[wire.b], wire.rate.value)
    if boxes > 1:
        builder.add_switch("network")
        for rank in range(size * boxes):
            builder.add_link(f"gpu{rank}", "network", host.nics["nic0"])
    return builder.build()


def _tpu_wraps(family: str, shape: list[int]) -> list[bool]:
    pod, cube = _TPUS[family]["pod"], _TPUS[family].get("cube")
    if (
        len(shape) != len(pod)
        or math.prod(shape) > math.prod(pod)
        or (not cube and max(shape) > max(pod))
    ):
        largest = "x".join(map(str, pod))
        raise InputError(f"a slice of {family} has {len(pod)} axes and fits a pod of {largest}")
    if cube:
        return [all(length % cube == 0 for length in shape)] * len(shape)
    return [length == whole_axis for length, whole_axis in zip(shape, pod, strict=True)]


def _grid(shape: Sequence[int], wraps: Sequence[bool], bandwidth: Fraction) -> Topology:
    """Ranks count along the last axis first. An axis of length 2 has one link, wrapped or not."""
    builder = _with_gpus(math.prod(shape))
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for rank, point in enumerate(product(*map(range, shape))):
        for position, length, stride, wrap in zip(point, shape, strides, wraps, strict=True):
            if position + 1 < length:
                builder.add_link(f"gpu{rank}", f"gpu{rank + stride}", bandwidth)
            elif wrap and length > 2:
                builder.add_link(f"gpu{rank}", f"gpu{rank - position * stride}", bandwidth)
    return builder.build()
