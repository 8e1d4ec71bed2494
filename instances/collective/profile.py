"""The time model as it has been fitted to one cluster's measurements, and its file."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Annotated

import msgspec

from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.topology import Link, Topology
from tightcut.instances.errors import InputError, located, some, spelt
from tightcut.instances.exact import exact
from tightcut.instances.files import FilePath, read_text, write_whole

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
    seconds: Annotated[float, msgspec.Meta(gt=0)]
    error: float = 0.0
    held_out: bool = False


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`launch` is paid once for each call. `links` go by kind, as `link_kinds` names them.

    `hidden_launch` is the time that the fit has put down to the delays of links, though the
    measurements could not tell it from launch. A schedule with fewer hops may still pay it.
    """

    launch: _Seconds = 0.0
    links: Mapping[str, LinkFit] = {}
    hidden_launch: _Seconds = 0.0
    rows: Sequence[Timed] = ()
    format: str = FORMAT

    def applied_to(self, topology: Topology) -> Topology:
        """The fabric with the rates that its links deliver, and their fitted delays."""
        if _APPLIED in topology.assumptions:
            return topology
        kinds = link_kinds(topology)
        if self.links and self.links.keys().isdisjoint(kinds):
            raise InputError(
                f"the profile is for the links {some([*self.links])}, and this fabric has "
                f"{some(sorted(set(kinds)))}; calibrate on a fabric with the same names"
            )
        fits = (self.links.get(kind, LinkFit()) for kind in kinds)
        notes = [_APPLIED]
        if unfitted := sorted({k for k in kinds if not self.links.get(k, LinkFit()).efficiency}):
            notes.append(
                f"the links {some(unfitted)} deliver their full rate, as no log showed less"
            )
        links = tuple(map(_fitted, topology.links, fits))
        return replace(topology, links=links, assumptions=(*topology.assumptions, *notes))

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


ProfileSource = Profile | FilePath


def load_profile(source: ProfileSource) -> Profile:
    if isinstance(source, Profile):
        return source
    with located(source):
        text = read_text(source, _MAX_BYTES)
        if f'"{FORMAT}"' not in text:
            writer = spelt("tightcut calibrate -o", "calibrate().save()")
            raise InputError(f'not a profile of the format "{FORMAT}"; `{writer}` writes one')
        try:
            return msgspec.json.decode(text, type=Profile)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"not a valid profile: {error}") from None
