"""A speed-up as a function of compute time, the one figure that a network's model cannot give."""

from collections.abc import Callable
from fractions import Fraction

# The compute times of a curve, as multiples of the time that the mesh needs with no compute.
CURVE = tuple(map(Fraction, ("0", "1/4", "1/2", "1", "2", "4", "8", "16")))

_OCTAVES = 24  # Scales from 2^24 down to 2^-24 are searched, in steps of a sixth or less.
_STEPS = 6
_HALVINGS = 30


def implied_scale(figure: Callable[[Fraction], Fraction | None], wanted: str) -> Fraction | None:
    """The largest multiple of the compute time at which `figure` is `wanted`, if there is one.

    A figure of None is a ratio to nothing, and so too large.

    >>> round(float(implied_scale(lambda scale: (scale + 4) / (scale + 1), "1.5")), 6)
    5.0
    """

    def is_above(scale: Fraction) -> bool:
        return (value := figure(scale)) is None or value >= Fraction(wanted)

    octaves = (Fraction(2) ** power for power in range(_OCTAVES, -_OCTAVES, -1))
    high, *scales = (
        one * (2 * _STEPS - step) / (2 * _STEPS) for one in octaves for step in range(_STEPS)
    )
    side = is_above(high)
    for low in scales:
        if is_above(low) != side:
            for _ in range(_HALVINGS):
                middle = (low + high) / 2
                low, high = (low, middle) if is_above(middle) == side else (middle, high)
            return low
        high = low
    return None
