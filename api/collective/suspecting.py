"""Which assumption is most likely at fault when a measurement beats the bound.

Each is replaced in turn by the alternatives that hardware offers. Of those under which the
measurement is possible, the one that raises the bound least asks the least of the user's belief.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from tightcut.collective.solving import bound_of
from tightcut.instances.collective.hardware.catalogue import CATALOGUE, INFINIBAND_LANES
from tightcut.instances.collective.hardware.presets import MACHINES, split_preset
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, option
from tightcut.reports.text import decimal
from tightcut.solvers.clock import Clock

# Takes keywords of `load_topology`, and `topology` for another source.
Load = Callable[..., Topology]

_PRESET = "the preset "


class _Suspect(NamedTuple):
    doubt: str
    remedy: str
    change: dict[str, Any]


def likeliest_fault(load: Load, problem: Problem, measured: Fraction, clock: Clock) -> str | None:
    """The assumption and an option that mends it, if any single option does."""
    found = []
    for doubt, remedy, change in _suspects(problem.topology):
        with suppress(InputError):  # The option does not apply to this fabric.
            clock.report("looking for the assumption at fault")
            if (fabric := load(**change)).ranks == problem.topology.ranks:
                bound = bound_of(replace(problem, topology=fabric), clock).bound or 0
                found += [(bound, doubt, remedy)] * (bound >= measured)
    if not found:
        return None
    # A machine that the user has named is doubted only if no assumption of ours will do.
    bound, doubt, remedy = min(found, key=lambda one: (one[2].startswith(_PRESET), one[0]))
    return f"most likely it is wrong that {doubt}; {remedy} gives a bound of {decimal(bound)} GB/s"


def _suspects(fabric: Topology) -> Iterator[_Suspect]:
    def rates(*kinds: str) -> set[Fraction]:
        links = CATALOGUE["links"].items()
        return {Fraction(link["rate"]) for name, link in links if name.startswith(kinds)}

    alternatives: dict[str, Any] = {
        "pcie_rate": rates("pcie"),
        "cpu_rate": rates("pcie"),
        "nvlink_rate": rates("nvlink", "xgmi"),
        "link_rate": {4 * lane for lane in INFINIBAND_LANES.values() if lane.denominator <= 8},
    }
    for keyword, values in alternatives.items():
        name = f"load_topology.{keyword}"
        for doubt in [text for text in fabric.assumptions if option(name) in text][:1]:
            for rate in sorted(values):
                yield _Suspect(
                    _claim(doubt), option(name, Decimal(f"{float(rate):g}")), {keyword: rate}
                )
    for way in ("direct", "switch"):
        for doubt in [text for text in fabric.assumptions if option("nvlink", way) in text][:1]:
            yield _Suspect(_claim(doubt), option("nvlink", way), {"nvlink": way})
    if fabric.capable_switches:
        yield _Suspect("switches only forward", option("in_network", True), {"in_network": True})
    family, boxes = split_preset(fabric.origin.removeprefix(_PRESET))
    wiring = MACHINES[family]["wiring"] if family in MACHINES else None
    for other in (name for name, entry in MACHINES.items() if entry["wiring"] == wiring):
        preset = f"{other}:{boxes}" if boxes else other
        yield _Suspect(f"the machine is a {family}", _PRESET + preset, {"topology": preset})


def _claim(assumption: str) -> str:
    """Without the options in brackets at its end."""
    return assumption.partition(" (")[0]
