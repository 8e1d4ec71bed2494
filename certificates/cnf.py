"""Formulas in conjunctive normal form, whose variables are numbered in the order of first use."""

from collections.abc import Callable, Hashable, Sequence

from tightcut.instances.errors import InputError

MAX_CLAUSES = 2_000_000


class TooLargeError(InputError):
    pass


class Formula:
    """`on_growth` is called now and then, so that a solver can give up on a large formula."""

    def __init__(self, on_growth: Callable[[], None] | None = None) -> None:
        self._on_growth = on_growth
        self.variables: dict[Hashable, int] = {}
        self.clauses: list[list[int]] = []

    def variable(self, *key: Hashable) -> int:
        return self.variables.setdefault(key, len(self.variables) + 1)

    def add(self, *literals: int) -> None:
        if len(self.clauses) >= MAX_CLAUSES:
            raise TooLargeError(f"the formula has more than the limit of {MAX_CLAUSES:,} clauses")
        self.clauses.append(list(literals))
        if self._on_growth and len(self.clauses) % 50_000 == 0:
            self._on_growth()

    def at_most(self, name: Hashable, limit: int, weighted: Sequence[tuple[int, int]]) -> None:
        """The weights of the true literals add up to at most `limit`, by their partial sums."""
        reached: dict[int, tuple[int, ...]] = {0: ()}
        for step, (literal, weight) in enumerate(weighted):
            before, reached = reached, {0: ()}
            for total, unless in before.items():
                for new, condition in ((total, ()), (total + weight, (-literal,))):
                    if new > limit:
                        self.add(*unless, *condition)
                    elif new:
                        reached[new] = (-self.variable("sum", name, step, new),)
                        self.add(*unless, *condition, -reached[new][0])
