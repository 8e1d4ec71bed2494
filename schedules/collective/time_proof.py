"""Evidence for a lower bound on a collective's time. docs/time-bounds.md has the proofs."""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple


class Spreading(NamedTuple):
    """The ranks that need something of `source` cannot all hear from it sooner."""

    source: int


class TimedCut(NamedTuple):
    """What `sinks` need of `sources` must leave `side`, while it can still arrive in time."""

    side: frozenset[int]
    sources: frozenset[int]
    sinks: frozenset[int]


class TimedPrices(NamedTuple):
    """The collective among `ranks` must pay these link prices, while the links are of use.

    Where trees may branch in switches, the moats are those of the solution's certificate.
    """

    prices: Mapping[int, Fraction]
    ranks: frozenset[int]


Argument = Spreading | TimedCut | TimedPrices


class TimeProof(NamedTuple):
    """By this `argument`, `size` bytes take at least `seconds` in the time model.

    `latency` is the delay of the links that have none of their own.
    """

    size: int
    latency: Fraction
    overhead: Fraction
    seconds: Fraction
    argument: Argument
