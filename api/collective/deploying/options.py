"""The options of `export` and `tune`, checked, and made safe for their runtime."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.shared_memory import hosts_of
from tightcut.instances.collective.timing import parse_size, size_text
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import (
    InputError,
    TightcutError,
    option,
    quoted,
)
from tightcut.instances.exact import Number, whole
from tightcut.runtimes.collective.chunks import LimitError
from tightcut.runtimes.collective.conditions import SIMPLE_ACROSS_HOSTS
from tightcut.runtimes.collective.drafts import MAX_RESIDENT_BLOCKS, MSCCL_MAX_BYTES, Settings
from tightcut.runtimes.collective.msccl.loaders import IN_PLACE_ALLTOALL
from tightcut.runtimes.collective.msccl.program import PROTOCOLS
from tightcut.runtimes.collective.targets import Target
from tightcut.solvers.clock import OutOfTimeError

_MAX_INSTANCES = 32
_USUAL_SIZES = 256 << 20, 1 << 30  # What a program is tuned for, if nothing says otherwise.

log = logging.getLogger("tightcut")


def runtime_settings(
    target: Target,
    hosts: Sequence[int],
    in_place: bool | None,
    max_blocks: int | None,
    instances: int | None,
    protocol: str | None,
) -> Settings:
    """The user's options, checked. They have no sizes yet."""
    if instances is not None:
        instances = whole(instances, option("instances"), 1, _MAX_INSTANCES)
    if max_blocks is not None:
        max_blocks = whole(max_blocks, option("max_blocks"), 1, 10 * MAX_RESIDENT_BLOCKS)
    return Settings(
        target,
        in_place=bool(in_place),
        sizes=(),
        hosts=hosts,
        instances=instances or 1,
        protocols=() if protocol is None else (_protocol(protocol),),
        max_blocks=max_blocks,
    )


def made_safe(
    settings: Settings, collective: Collective, *, chooses_place: bool
) -> tuple[Settings, list[str]]:
    """Refuse or avoid what would hang or be wrong in the runtime, and say what was avoided."""
    if chooses_place:
        settings = replace(settings, in_place=not collective.is_divided)
    if settings.target is Target.MSCCL and collective is Collective.ALLTOALL and settings.in_place:
        raise LimitError(f"placement: {IN_PLACE_ALLTOALL}")
    if not collective.is_rooted or len(set(settings.hosts)) == 1:
        return replace(settings, protocols=settings.protocols or ("Simple", "LL")), []
    if "Simple" in settings.protocols:
        raise LimitError(
            f"protocol: {SIMPLE_ACROSS_HOSTS}; choose LL or LL128, or give "
            f"{option('ranks_per_host')} if all ranks are in one host"
        )
    if settings.protocols:
        return settings, []
    reason = (
        "LL, at half the bandwidth, since Simple should hang across hosts; "
        f"LL128 loses less, where the hardware allows it ({option('protocol')})"
    )
    return replace(settings, protocols=("LL",)), [reason]


def _protocol(given: str) -> str:
    for name in PROTOCOLS:
        if name.lower() == str(given).strip().lower():
            return name
    raise InputError(f"unknown protocol {quoted(given)}; choose from {', '.join(PROTOCOLS)}")


def sizes_served(target: Target, size: Number | None, least: int, most: int | None) -> list[int]:
    """The sizes to tune for: the one given, or the powers of two at the ends of the range."""
    if size is not None:
        if not least <= (size := parse_size(size)) <= (most or size):
            raise InputError(
                f"{option('size')} lies outside {option('min_size')} to {option('max_size')}"
            )
        return [size]
    if target is Target.MSCCL and most is None and least > MSCCL_MAX_BYTES:
        raise InputError(
            f"{option('min_size')} is above {size_text(MSCCL_MAX_BYTES)}, the default "
            f"{option('max_size')}; give that too"
        )
    low, high = _USUAL_SIZES
    if most:
        high = 1 << most.bit_length() - 1
        low = max(1, min(low, high // 4))
    if least:
        low = 1 << (least - 1).bit_length()
        high = max(low, high)
    return [most] if most and low > most else sorted({low, high})


def size_range(min_size: Number | None, max_size: Number | None) -> tuple[int, int | None]:
    least = 0 if min_size in (None, 0, "0") else parse_size(str(min_size), option("min_size"))
    most = None if max_size is None else parse_size(max_size, option("max_size"))
    if most and least > most:
        raise InputError(f"{option('min_size')} is above {option('max_size')}")
    return least, most


def hosts_for(topology: Topology, ranks_per_host: int | None) -> list[int]:
    ranks = len(topology.ranks)
    if ranks_per_host is not None:
        ranks_per_host = whole(ranks_per_host, option("ranks_per_host"), 1, ranks)
        return [rank // ranks_per_host for rank in range(ranks)]
    hosts = hosts_of(topology)
    counts = " or ".join(map(str, sorted(set(Counter(hosts).values()))))
    log.info("assuming %s ranks to a host, from the links (%s)", counts, option("ranks_per_host"))
    return hosts


@contextmanager
def within_the_limit() -> Iterator[None]:
    """For work that has nothing to hand over if its time runs out."""
    try:
        yield
    except OutOfTimeError:
        cause = "the time ran out before anything was checked, so nothing is written"
        raise TightcutError(f"{cause}; raise {option('time_limit')}") from None
