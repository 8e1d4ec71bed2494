"""Proof that no cables within a budget lift algbw above a cutoff.

A cut, or a set of link prices, bounds algbw by a weighted sum of the bandwidths, whatever those
are. To beat a cutoff z, the numbers n_j of cables added must therefore satisfy

    sum of gain_j * n_j > z - (the sum for the fabric as it is)     for each such certificate,
    sum of cost_j * n_j <= budget.

Dividing the first row by any m > 0 and rounding gives a row in whole numbers:
sum of ceil(gain_j / m) * n_j >= floor(shortfall / m) + 1. A proof tree shows that the rows have
no solution. Minimising the cost over the same rows is how plans are found.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.cut import crossing, leaving_links
from tightcut.certificates.collective.prices import price_bound
from tightcut.certificates.proof_tree import proved_bound
from tightcut.instances.collective.changes import Candidate, changed
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.solution import Certificate
from tightcut.schedules.linear_program import LinearProgram
from tightcut.schedules.proof_tree import ProofTree

_FINEST_STEPS = 10_000  # Rows with larger coefficients are beyond a floating-point solver.


def link_weights(problem: Problem, certificate: Certificate) -> dict[int, Fraction]:
    """Weights w with algbw <= sum of w[e] * bandwidth[e]: from the prices, or else the cut."""
    if prices := certificate.prices:
        at_one = changed(problem, dict.fromkeys(range(len(problem.topology.links)), Fraction(1)))
        factor = price_bound(at_one, prices, certificate.moats) / sum(prices.values())
        return {link: price * factor for link, price in prices.items() if price}
    if certificate.cut is None or not (must_leave := crossing(problem, certificate.cut)):
        raise CheckError("the certificate bounds nothing")
    return dict.fromkeys(leaving_links(problem.topology, certificate.cut), 1 / must_leave)


class _LinearBound(NamedTuple):
    """A certificate's bound on the fabric as it is, and what each candidate adds to it."""

    now: Fraction
    gains: dict[int, Fraction]


class UpgradeBounds:
    """The bounds that certificates put on any upgrade. `problem` has a link for each candidate."""

    def __init__(self, problem: Problem, candidates: Sequence[Candidate], budget: Fraction) -> None:
        self._problem, self._candidates, self._budget = problem, candidates, budget
        self._bounds: list[_LinearBound] = []
        self._widening = defaultdict(list)
        for j, (a, b, *_) in enumerate(candidates):
            for pair in ((a, b), (b, a)):
                self._widening[problem.topology.link_index[pair]].append(j)

    def add(self, certificate: Certificate) -> None:
        links, now = self._problem.topology.links, Fraction(0)
        gains: dict[int, Fraction] = defaultdict(Fraction)
        for link, weight in link_weights(self._problem, certificate).items():
            now += weight * links[link].bandwidth
            for j in self._widening[link]:
                gains[j] += weight * self._candidates[j].rate
        self._bounds.append(_LinearBound(now, gains))

    def plain_bound(self) -> Fraction:
        """No plan beats spending the whole budget on what does most for one certificate."""

        def most(bound: _LinearBound) -> Fraction:
            returns = (gain / self._candidates[j].cost for j, gain in bound.gains.items())
            return bound.now + self._budget * max(returns, default=0)

        return min(map(most, self._bounds))

    def program(self, cutoff: Fraction) -> LinearProgram:
        """The cheapest cables that could beat `cutoff`. Variable j counts candidate j."""
        program = LinearProgram()
        unit = _common_divisor(cable.cost for cable in self._candidates)
        costs = {j: cable.cost / unit for j, cable in enumerate(self._candidates)}
        for j, cable in enumerate(self._candidates):
            most = min(cable.most, self._budget // cable.cost)
            program.add_variable(0, most, cost=costs[j], integer=True)
        program.add_row(costs, upper=self._budget // unit)
        for now, gains in self._bounds:
            largest = max(gains.values(), default=Fraction(1))
            finest = max(_common_divisor(gains.values()), largest / _FINEST_STEPS)
            for step in sorted({finest, largest}) if now <= cutoff else ():
                terms = {j: math.ceil(gain / step) for j, gain in gains.items()}
                program.add_row(terms, lower=(cutoff - now) // step + 1)
        return program

    def proved_cutoff(self, cutoff: Fraction, proof: ProofTree) -> Fraction:
        if proved_bound(self.program(cutoff), proof) is not None:
            raise CheckError("the proof tree does not rule out every better plan")
        return cutoff

    def cost(self, counts: Sequence[int]) -> Fraction:
        """What a plan costs, if it is allowed."""
        pairs = list(zip(self._candidates, counts, strict=True))
        total = sum((cable.cost * count for cable, count in pairs), Fraction(0))
        if total > self._budget or any(not 0 <= count <= cable.most for cable, count in pairs):
            raise CheckError("the plan exceeds the budget, or the supply of a cable")
        return total


def _common_divisor(numbers: Iterable[Fraction]) -> Fraction:
    numerators, scale = common_scale(numbers)
    return Fraction(math.gcd(*numerators) or 1, scale)
