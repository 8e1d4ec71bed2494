"""What the user knows of a cluster and its files do not say, and words for what is assumed."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.hardware.catalogue import GpuModel, gpu_model
from tightcut.instances.collective.hardware.hostlist import expand_hostlist
from tightcut.instances.collective.units import parse_rate
from tightcut.instances.errors import InputError, choose, located, option, quoted, some, suggestion
from tightcut.instances.exact import Number

Patterns = str | Sequence[str]

_HOST_FILES = "nvidia-smi output, rocm-smi output and NCCL's XML"
_SCOPES = dict.fromkeys(("gpu", "nvlink_rate", "pcie_rate", "cpu_rate"), _HOST_FILES) | {
    "nvlink": "nvidia-smi output and NCCL's XML",
    "link_rate": "networks that may lack rates",
    "oversubscription": "Slurm files and the Clos presets",
    "add_root": "Slurm files",
    "switches": "edge lists, GraphML and GML",
}


class Wiring(StrEnum):
    SWITCH = "switch"
    DIRECT = "direct"
    PAIRS = "pairs"
    NONE = "none"


class Rate(NamedTuple):
    """GB/s, with the assumptions to report if a link of this rate ends up in the fabric."""

    value: Fraction
    assumed: tuple[str, ...] = ()

    def times(self, factor: int | Fraction) -> "Rate":
        return Rate(self.value * factor, self.assumed)

    def then(self, other: "Rate") -> "Rate":
        """The rate of two links in series."""
        return Rate(min(self.value, other.value), self.assumed + other.assumed)


@dataclass(frozen=True)
class Hints:
    """The options of `load_topology`, which describes them."""

    gpu: str | None = None
    nvlink: str | None = None
    nvlink_rate: Number | None = None
    pcie_rate: Number | None = None
    cpu_rate: Number | None = None
    nics: Patterns | None = None
    link_rate: Number | None = None
    oversubscription: Number | None = None
    add_root: bool | None = None
    switches: Patterns | None = None

    def check(self, accepted: Collection[str], source: str) -> None:
        """Refuse an option that is malformed, or that would have no effect."""
        for name, value in vars(self).items():
            if value is not None and name not in accepted:
                scope = (_SCOPES | {"nics": f"a {option('host')}"})[name]
                given = option(f"load_topology.{name}")
                raise InputError(f"{given} applies only to {scope}, not to {source}")
        for kind in ("nvlink", "pcie", "cpu", "link"):
            self.given_rate(kind)

    @property
    def model(self) -> GpuModel | None:
        return None if self.gpu is None else gpu_model(self.gpu)

    @property
    def wiring(self) -> Wiring | None:
        return None if self.nvlink is None else choose(Wiring, self.nvlink, "NVLink wiring")

    def given_rate(self, kind: str) -> Fraction | None:
        rate = getattr(self, f"{kind}_rate")
        return None if rate is None else parse_rate(rate, option(f"load_topology.{kind}_rate"))

    def rate(self, kind: str, default: Fraction, what: str) -> Rate:
        """The rate given for "nvlink", "pcie" or "cpu", or else `default`, assumed of `what`."""
        if given := self.given_rate(kind):
            return Rate(given)
        options = f"{option('gpu')} or " * (kind != "cpu") + option(f"{kind}_rate")
        return Rate(default, (f"{what} carries {float(default):g} GB/s each way ({options})",))


def matching(patterns: Patterns, names: Iterable[str], keyword: str) -> list[str]:
    """The names that a list such as "dgx-[001-032],login*" picks, in their own order.

    `keyword` is the option that gave the list.
    """
    known, picked = dict.fromkeys(names), set[str]()
    with located(option(keyword)):
        for text in [patterns] if isinstance(patterns, str) else patterns:
            for pattern in [text] if text in known else expand_hostlist(str(text)):
                if pattern in known:
                    picked.add(pattern)
                elif found := [name for name in known if fnmatchcase(name, pattern)]:
                    picked.update(found)
                else:
                    hint = suggestion(pattern, known) or f"; there are {some(list(known))}"
                    raise InputError(f"nothing is called {quoted(pattern)}{hint}")
    return [name for name in known if name in picked]


def natural_order(name: str) -> list[tuple[str, int, str]]:
    """A sort key that compares the numbers within names by their value.

    >>> sorted(["mlx5_10", "mlx5_2"], key=natural_order)
    ['mlx5_2', 'mlx5_10']
    """
    runs = re.findall(r"([^0-9]*)0*([0-9]*)", name)
    return [(text, len(digits), digits) for text, digits in runs]
