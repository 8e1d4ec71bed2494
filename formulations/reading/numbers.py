"""The fractions that the floats in a model stand for."""

import math

from tightcut.formulations.recovery import nearby_fraction
from tightcut.instances.errors import InputError
from tightcut.schedules.linear_program import Exact

_ROUNDING = 1e-15  # What a few operations in floating point leave, as in 0.1 * 3.


class ExactNumbers:
    """Remembers the fractions that went into a model. Any other float is the simplest near it."""

    def __init__(self) -> None:
        self._known: dict[float, Exact] = {}

    def as_float(self, number: Exact) -> float:
        self._known[float(number)], self._known[-float(number)] = number, -number
        return float(number)

    def as_exact(self, value: float) -> Exact:
        if value not in self._known:
            if not math.isfinite(value):
                raise InputError(f"the model has the number {value} in a constraint or objective")
            is_whole = value == int(value)
            self._known[value] = int(value) if is_whole else nearby_fraction(value, _ROUNDING)
        return self._known[value]

    def as_limit(self, value: float | None) -> Exact | None:
        return None if value is None or math.isinf(value) else self.as_exact(value)
