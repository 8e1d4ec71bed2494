"""A proved bound on time, as a figure and in words."""

import math
from fractions import Fraction
from typing import Any

from tightcut.reports.text import percent
from tightcut.schedules.collective.time_proof import Spreading, TimedCut, TimedPrices, TimeProof

_EVIDENCE = {Spreading: "spreading", TimedCut: "a cut over time", TimedPrices: "prices over time"}


def rounded_down(seconds: Fraction) -> float:
    """As a float that is still a lower bound."""
    nearest = float(seconds)
    return nearest if nearest <= seconds else math.nextafter(nearest, 0)


def time_gap(seconds: float, bound: float) -> float:
    """How much longer than the bound, as a part of it. The simulation's floats may round below."""
    return max(0.0, seconds / bound - 1)


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:.{2 if seconds < 1e-4 else 1 if seconds < 1e-2 else 0}f}"


def time_bound_rows(
    proof: TimeProof, seconds: float | None, launch: float
) -> list[tuple[str, str]]:
    """`seconds` is the schedule's simulated time with its `launch`, if it has been simulated."""
    bound = rounded_down(proof.seconds) + launch
    proved = f"proved for all that send, copy and add, by {_EVIDENCE[type(proof.argument)]}"
    rows = [("time bound", f"{microseconds(bound)} us, {proved}")]
    if seconds is None:
        delay, overhead = (
            f"{float(time * 10**6):g} us" for time in (proof.latency, proof.overhead)
        )
        return [*rows, ("", f"for {proof.size:,} bytes, {delay} a link and {overhead} a message")]
    gap = time_gap(seconds, bound)
    return [*rows, ("time gap", f"{percent(Fraction(gap))} of the bound ({1 + gap:.2f}x)")]


def time_bound_keys(proof: TimeProof, seconds: float | None, launch: float) -> dict[str, Any]:
    bound = rounded_down(proof.seconds) + launch
    return {"time_bound": bound, "time_gap": None if seconds is None else time_gap(seconds, bound)}
