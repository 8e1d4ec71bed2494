"""Adam's rule, which scales each part of a subgradient by its own recent size."""

import numpy as np

from tightcut.solvers.kernel import Floats

# It averages the subgradient over about 5 rounds, and its square over about 20.
_MOMENTUM, _SQUARE_WEIGHT = 0.8, 0.05


class Adam:
    def __init__(self) -> None:
        self._mean, self._square, self._rounds = np.zeros(1), np.zeros(1), 0

    def direction(self, subgradient: Floats) -> Floats:
        """Each part is about 1 in size while its sign stays the same."""
        self._rounds += 1
        self._mean = self._mean + (1 - _MOMENTUM) * (subgradient - self._mean)
        weight = max(_SQUARE_WEIGHT, 1 / self._rounds)
        self._square = self._square + weight * (subgradient**2 - self._square)
        return self._mean / (np.sqrt(self._square) + 1e-9)
