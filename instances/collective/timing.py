"""Message sizes, and the delays that the time model adds to a fabric's bandwidths."""

import re
from dataclasses import dataclass
from fractions import Fraction

from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.exact import Number, exact

MAX_BYTES = 1 << 50  # Floats hold every size up to this exactly.
DEFAULT_LATENCY = Fraction(1, 10**6)  # Seconds. A round figure, always stated as assumed.
DEFAULT_OVERHEAD = Fraction(1, 2 * 10**6)  # Likewise.

_PREFIXES = ("", "K", "M", "G", "T")
_SECONDS = {"": 1, "s": 1, "ms": 10**3, "us": 10**6, "µs": 10**6, "μs": 10**6, "ns": 10**9}


def parse_size(value: Number, what: str = "the size") -> int:
    """Bytes. As in nccl-tests, K, M, G and T are powers of 1,024, with or without B or iB."""
    match = re.fullmatch(r"\s*([0-9.]+(?:E[+-]?\d+)?)\s*(?:([KMGT])I?)?B?\s*", str(value).upper())
    if not match:
        raise InputError(f"{what} must be bytes such as 4096, 64MB or 1.5G, not {quoted(value)}")
    size: Fraction = exact(match[1], what) * 1024 ** _PREFIXES.index(match[2] or "")
    if not 1 <= size <= MAX_BYTES:
        raise InputError(f"{what} must be from 1 byte to {size_text(MAX_BYTES)}")
    return round(size)


def size_text(size: int) -> str:
    power = min((size.bit_length() - 1) // 10, len(_PREFIXES) - 1)
    return f"{size / 1024**power:.4g} {_PREFIXES[power]}{'i' * bool(power)}B"


def parse_delay(value: Number, what: str) -> Fraction:
    """Seconds, or a number followed by ms, us or ns."""
    number, unit = re.findall(r"(?s)^\s*(.*?)\s*([muµμn]?s)?\s*$", str(value).lower())[0]
    seconds = exact(number, what) / _SECONDS[unit]
    if seconds < 0 or seconds > 3600 or (seconds >= Fraction(1, 10) and not unit):
        raise InputError(f"{what} must be a delay such as 2us or 700ns, not {quoted(value)}")
    return seconds


@dataclass(frozen=True)
class TimeModel:
    """`latency` is for links that have none of their own; a sender spends `overhead` a message.

    `launch` is paid once for each call, whatever its schedule. So it is added to times where they
    are reported, and plays no part in a search.
    """

    latency: Fraction
    overhead: Fraction
    assumptions: tuple[str, ...] = ()
    launch: float = 0.0

    @classmethod
    def of(cls, topology: Topology, latency: Number | None, overhead: Number | None) -> "TimeModel":
        assumed = []
        if latency is None and any(link.latency is None for link in topology.links):
            assumed.append(
                f"{float(DEFAULT_LATENCY * 10**6):g} us of delay a link ({option('latency')})"
            )
        if overhead is None:
            assumed.append(
                f"{float(DEFAULT_OVERHEAD * 10**6):g} us to send a message ({option('overhead')})"
            )
        return cls(
            DEFAULT_LATENCY if latency is None else parse_delay(latency, option("latency")),
            DEFAULT_OVERHEAD if overhead is None else parse_delay(overhead, option("overhead")),
            tuple(assumed),
        )

    def link_delays(self, topology: Topology) -> list[float]:
        """Each link's delay, with that of the node at its far end."""
        return [
            float(self.latency if link.latency is None else link.latency)
            + float(topology.nodes[link.target].latency or 0)
            for link in topology.links
        ]
