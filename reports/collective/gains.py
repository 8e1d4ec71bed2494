"""What is gained over the best baseline, in plain words."""

from fractions import Fraction

from tightcut.reports.text import percent

_NEXT_TO_NOTHING = 1e-4  # Simulated times that differ by less are the same.


def gain_text(ratio: Fraction | float, baseline: str, figure: str) -> str:
    """`ratio` is our speed over the baseline's.

    >>> gain_text(1.25, "ring", "80 GB/s")
    '25% faster than the best baseline, ring (80 GB/s)'
    """
    if abs(float(ratio) - 1) < _NEXT_TO_NOTHING:
        return f"no gain: the best baseline, {baseline}, is as fast"
    if ratio < 1:
        return (
            f"no gain: the best baseline, {baseline} ({figure}), is {percent(1 / ratio - 1)} faster"
        )
    faster = (
        f"{float(ratio):.3g} times as fast as"
        if ratio >= 2
        else f"{percent(ratio - 1)} faster than"
    )
    return f"{faster} the best baseline, {baseline} ({figure})"
