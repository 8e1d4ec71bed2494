"""Fabrics known by name, such as "dgx-a100:4" and "torus:8x8". Rates are nominal GB/s."""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import product

from tightcut.instances.collective.fred_presets import FRED_PRESETS, fred_preset
from tightcut.instances.collective.topology import (
    Topology,
    TopologyBuilder,
    check_size,
    checked_bandwidth,
)
from tightcut.instances.errors import InputError

GRID_BANDWIDTH = Fraction(50)

# Pairs of GPUs within one box, by the bandwidth between them.
_DGX1_CABLES = {50: "0-3 0-4 1-2 1-5 2-3 4-7 5-6 6-7", 25: "0-1 0-2 1-3 2-6 3-7 4-5 4-6 5-7"}
_MI250_CABLES = {
    200: "0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15",
    100: "0-4 3-7 8-12 11-15",
    50: "0-8 1-5 1-9 1-10 2-6 2-9 2-10 3-11 4-6 5-6 5-7 9-13 10-14 12-14 13-14 13-15",
}


def _with_gpus(count: int) -> TopologyBuilder:
    check_size(count, 0)
    builder = TopologyBuilder()
    for rank in range(count):
        builder.add_compute(f"gpu{rank}")
    return builder


def _add_star(builder: TopologyBuilder, switch: str, ranks: range, bandwidth: int) -> None:
    for rank in ranks:
        builder.add_link(f"gpu{rank}", switch, bandwidth)


def _add_cables(builder: TopologyBuilder, first_rank: int, cables: dict[int, str]) -> None:
    for bandwidth, pairs in cables.items():
        for pair in pairs.split():
            a, b = (first_rank + int(end) for end in pair.split("-"))
            builder.add_link(f"gpu{a}", f"gpu{b}", bandwidth)


def _dgx1() -> Topology:
    builder = _with_gpus(8)
    _add_cables(builder, 0, _DGX1_CABLES)
    return builder.build()


def _nvswitch_boxes(nvlink: int, network: int, boxes: int) -> Topology:
    builder = _with_gpus(8 * boxes)
    for box in range(boxes):
        builder.add_switch(f"nvswitch{box}")
        _add_star(builder, f"nvswitch{box}", range(8 * box, 8 * box + 8), nvlink)
    if boxes > 1:
        builder.add_switch("network")
        _add_star(builder, "network", range(8 * boxes), network)
    return builder.build()


def _mi250_boxes(boxes: int) -> Topology:
    builder = _with_gpus(16 * boxes)
    for box in range(boxes):
        _add_cables(builder, 16 * box, _MI250_CABLES)
    if boxes > 1:
        builder.add_switch("network")
        _add_star(builder, "network", range(16 * boxes), 16)
    return builder.build()


def _grid(shape: list[int], bandwidth: Fraction, *, wrap: bool) -> Topology:
    """Ranks count along the last axis first. An axis of length 2 has one link, wrapped or not."""
    builder = _with_gpus(math.prod(shape))
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for rank, point in enumerate(product(*map(range, shape))):
        for position, length, stride in zip(point, shape, strides, strict=True):
            if position + 1 < length:
                builder.add_link(f"gpu{rank}", f"gpu{rank + stride}", bandwidth)
            elif wrap and length > 2:
                builder.add_link(f"gpu{rank}", f"gpu{rank - position * stride}", bandwidth)
    return builder.build()


_FIXED: dict[str, Callable[[], Topology]] = {"dgx1": _dgx1}
_BOXES: dict[str, Callable[[int], Topology]] = {
    "dgx-a100": partial(_nvswitch_boxes, 300, 25),
    "dgx-h100": partial(_nvswitch_boxes, 450, 50),
    "mi250": _mi250_boxes,
}
_GRIDS = ("torus", "mesh")

PRESET_FAMILIES = (*_BOXES, *_GRIDS, *_FIXED, *FRED_PRESETS)
PRESET_FORMS = (
    *(f"{name}:N" for name in _BOXES),
    *(f"{name}:AxB" for name in _GRIDS),
    *_FIXED,
    *FRED_PRESETS,
)


def is_preset(text: str) -> bool:
    return text.strip().lower().partition(":")[0] in PRESET_FAMILIES


def preset(text: str) -> Topology:
    """The fabric that `text` names. A grid's links run at 50 GB/s, or as in "torus:4x4@45"."""
    family, colon, argument = text.strip().lower().partition(":")
    if family in FRED_PRESETS:
        return fred_preset(family, argument if colon else None)
    if family in _FIXED:
        if colon:
            raise InputError(f"{family} takes no size; write just {family}")
        return _FIXED[family]()
    if family in _BOXES:
        if colon and not re.fullmatch(r"0*[1-9][0-9]{0,17}", argument):
            raise InputError(f"give the number of boxes, 1 or more, as in {family}:4")
        return _BOXES[family](int(argument or 1))
    shape, at, rate = argument.partition("@")
    if not re.fullmatch(r"[1-9][0-9]{0,17}(x[1-9][0-9]{0,17}){0,19}", shape):
        raise InputError(f"give the length of each axis, as in {family}:8x8 or {family}:4x4x4@45")
    bandwidth = checked_bandwidth(rate) if at else GRID_BANDWIDTH
    return _grid([int(length) for length in shape.split("x")], bandwidth, wrap=family == "torus")
