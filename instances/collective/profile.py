"""The time model as it has been fitted to one cluster's measurements, and its file."""

import json
import re
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Annotated

import msgspec

from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.topology import Link, Topology
from tightcut.instances.errors import InputError, located, some, spelt
from tightcut.instances.exact import exact
from tightcut.instances.files import FilePath, parse_json, read_text, write_whole

FORMAT = "tightcut-profile/1"
_MAX_BYTES = 16 << 20
_APPLIED = "links have the rates and delays of a calibrated profile"

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=3600)]


class LinkFit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The part of its nominal rate that a kind of link delivers, and its delay, if fitted."""

    efficiency: Annotated[float, msgspec.Meta(ge=0.001, le=1)] | None = None
    latency: _Seconds | None = None


class Timed(msgspec.Struct, frozen=True):
    """A measured row. `error` is the fitted model's on it, as a part of the measured time."""

    collective: Collective
    ranks: int
    size: Annotated[int, msgspec.Meta(gt=0)]
    seconds: Annotated[float, msgspec.Meta(gt=0, le=1e9)]
    error: Annotated[float, msgspec.Meta(gt=-1, le=1e9)] = 0.0
    held_out: bool = False


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`launch` is paid once for each call. `links` go by kind, as `link_kinds` names them.

    `hidden_launch` is the time that the fit has put down to the delays of links, though the
    measurements could not tell it from launch. A schedule with fewer hops may still pay it.
    `fabric` is the `link_counts` of the fabric on which the `rows` were measured.
    """

    launch: _Seconds = 0.0
    links: Mapping[str, LinkFit] = {}
    hidden_launch: _Seconds = 0.0
    rows: Sequence[Timed] = ()
    fabric: Mapping[str, Mapping[str, int]] = {}
    format: str = FORMAT

    def applied_to(self, topology: Topology) -> Topology:
        """The fabric with the rates that its links deliver, and their fitted delays."""
        fitted = sorted((kind, fit.efficiency, fit.latency) for kind, fit in self.links.items())
        mark = f"{_APPLIED} (checksum {zlib.crc32(repr(fitted).encode()):08x})"
        if mark in topology.assumptions:
            return topology
        if is_calibrated(topology):
            raise InputError(
                "this fabric has the rates of another profile already; start from the nominal one"
            )
        kinds = link_kinds(topology)
        if self.links and self.links.keys().isdisjoint(kinds):
            raise InputError(
                f"the profile is for the links {some([*self.links])}, and this fabric has "
                f"{some(sorted(set(kinds)))}; calibrate on a fabric with the same names"
            )
        fits = (self.links.get(kind, LinkFit()) for kind in kinds)
        notes = [mark]
        counts = link_counts(topology) if self.fabric else {}
        rates = ((k, counts[k].keys(), own.keys()) for k, own in self.fabric.items() if k in counts)
        if unlike := [kind for kind, here, there in rates if here - there and kind in self.links]:
            notes.append(f"the fit holds for the links {some(unlike)}, though made at other rates")
        if unfitted := sorted({k for k in kinds if not self.links.get(k, LinkFit()).efficiency}):
            notes.append(
                f"the links {some(unfitted)} deliver their full rate, as no log showed less"
            )
        links = tuple(map(_fitted, topology.links, fits))
        return replace(topology, links=links, assumptions=(*topology.assumptions, *notes))

    def rows_on(self, topology: Topology) -> Sequence[Timed]:
        """What was measured, unless that was on a fabric with other links."""
        return self.rows if not self.fabric or self.fabric == link_counts(topology) else ()

    def save(self, path: FilePath) -> None:
        document = {"format": FORMAT, **msgspec.to_builtins(self)}
        write_whole(path, (json.dumps(document, indent=1) + "\n").encode())


def _fitted(link: Link, fit: LinkFit) -> Link:
    latency = link.latency if fit.latency is None else exact(fit.latency, "a latency")
    share = Fraction(1) if fit.efficiency is None else exact(fit.efficiency, "an efficiency")
    return link._replace(bandwidth=link.bandwidth * share, latency=latency)


def link_kinds(topology: Topology) -> list[str]:
    """A link's kind is the names of its ends, without their hosts and numbers: "gpu-nvswitch"."""
    bare = (re.sub(r"[\W\d_]+", "", str(name).rpartition("/")[2]) for name in topology.names)
    kinds = [
        name or ("rank" if node.is_compute else "switch")
        for name, node in zip(bare, topology.nodes, strict=True)
    ]
    return ["-".join(sorted((kinds[link.source], kinds[link.target]))) for link in topology.links]


def link_counts(topology: Topology) -> dict[str, dict[str, int]]:
    """For each kind of link, how many there are at each rate."""
    counts: dict[str, dict[str, int]] = {}
    rates = (link.bandwidth for link in topology.links)
    for (kind, rate), count in Counter(zip(link_kinds(topology), rates, strict=True)).items():
        counts.setdefault(kind, {})[str(rate)] = count
    return counts


def is_calibrated(topology: Topology) -> bool:
    return bool(calibration_notes(topology.assumptions))


def calibration_notes(assumptions: Sequence[object]) -> tuple[str, ...]:
    """Those that say that a profile has been applied, which must not happen twice."""
    return tuple(text for text in map(str, assumptions) if text.startswith(_APPLIED))


ProfileSource = Profile | FilePath


def load_profile(source: ProfileSource) -> Profile:
    if isinstance(source, Profile):
        return source
    with located(source):
        text = read_text(source, _MAX_BYTES, varied=True)
        if not re.search(rf'"format"\s*:\s*"{FORMAT}"', text):
            writer = spelt("tightcut calibrate -o", "calibrate().save()")
            raise InputError(f'not a profile of the format "{FORMAT}"; `{writer}` writes one')
        try:
            parse_json(text)  # It names the line of a fault, and refuses a repeated key.
            return msgspec.json.decode(text, type=Profile)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"not a valid profile: {error}") from None
