"""The hardware in catalogue.toml, as objects."""

import re
import tomllib
from fractions import Fraction
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from tightcut.instances.errors import InputError, option, quoted

CATALOGUE: dict[str, Any] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


class GpuModel(NamedTuple):
    """Rates are GB/s in one direction, for one NVLink or xGMI link and for 16 PCIe lanes."""

    name: str
    links: int
    link_rate: Fraction
    pcie_rate: Fraction
    in_network: bool = False
    rack_scale: bool = False
    uneven: bool = False
    bridged: bool = False
    most_links: int = 0
    pair_links: int = 1


def _link_rate(name: str) -> Fraction:
    return Fraction(CATALOGUE["links"][name]["rate"])


def _model(name: str, entry: dict[str, Any]) -> GpuModel:
    traits = {key: entry[key] for key in GpuModel._field_defaults if key in entry}
    # Should a file show links all the same, they are taken for those of an unknown GPU.
    rates = _link_rate(entry["link"] if entry["links"] else "nvlink4"), _link_rate(entry["pcie"])
    return GpuModel(name, entry["links"], *rates, **{"most_links": entry["links"], **traits})


GPU_MODELS = {name: _model(name, entry) for entry in CATALOGUE["gpus"] for name in entry["names"]}
GPU_BY_CODE = {
    code: GPU_MODELS[entry["names"][0]]
    for entry in CATALOGUE["gpus"]
    for code in entry.get("codes", ())
}
UNKNOWN_GPU = GpuModel("a GPU", 18, _link_rate("nvlink4"), _link_rate("pcie4"), most_links=18)

PCIE_BY_TRANSFERS = {
    Fraction(entry["transfers"]): Fraction(entry["rate"])
    for entry in CATALOGUE["links"].values()
    if "transfers" in entry
}
INFINIBAND_LANES = {
    name: Fraction(gigabits) / 8 for name, gigabits in CATALOGUE["infiniband"]["lanes"].items()
}


def gpu_model(name: str) -> GpuModel:
    """The model named anywhere in `name`, so that "NVIDIA H100 80GB HBM3" will do."""
    words = re.split(r"[^a-z0-9]+", re.sub(r"rtx\W*(?=\d)", "rtx", str(name).lower()))
    for word in [*map("-".join, combinations(words[:20], 2)), *words]:  # "h100-pcie" before "h100".
        if word in GPU_MODELS:
            return GPU_MODELS[word]
    raise InputError(
        f"unknown GPU model {quoted(name)}; choose from {', '.join(GPU_MODELS)}, "
        f"or give {option('nvlink_rate')} and {option('pcie_rate')}"
    )


def provenance(entry: dict[str, Any]) -> str:
    """Where an entry's figures come from."""
    parts = [CATALOGUE["sources"][key] for key in entry.get("source", "").split()]
    if "unconfirmed" in entry:
        parts.append(f"unconfirmed: {entry['unconfirmed']}")
    return "; ".join(parts)
