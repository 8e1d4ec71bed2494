"""One collective on its way to a schedule: the best so far, and the bounds proved so far."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction

from tightcut.certificates.collective.compact import check_compact_or_listed
from tightcut.certificates.collective.prices import price_bound
from tightcut.certificates.collective.schedule import Usage
from tightcut.certificates.collective.verdict import best_bound, check_limits
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError, InputError, option, quoted
from tightcut.instances.exact import Number, exact
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import (
    Certificate,
    CountingProof,
    HeightProof,
    Moat,
    Solution,
)
from tightcut.schedules.collective.symmetry import Symmetry
from tightcut.solvers import search
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.native_hops import on_native_routes


class MethodName(StrEnum):
    AUTO = "auto"
    POLYNOMIAL = "polynomial"
    FLOW_LP = "flow-lp"
    CUT_LP = "cut-lp"
    COLUMN_GENERATION = "column-generation"
    MILP = "milp"


@dataclass(frozen=True)
class Options(search.Options):
    """`search_seconds` rations the stages that may never end, where a search is one of many.

    `compact` asks for a schedule that is stored by its symmetry, even if it could be listed.
    An all-to-all may stop once its algbw is within the part `gap` of its bound.
    """

    search_seconds: float | None = None
    compact: bool = False
    gap: float = 0.0


def parse_gap(gap: Number) -> float:
    """A part of the bound, which may be written as a percentage.

    >>> parse_gap("1%"), parse_gap(0.05)
    (0.01, 0.05)
    """
    is_percentage = isinstance(gap, str) and gap.strip().endswith("%")
    part = exact(str(gap).strip()[:-1] if is_percentage else gap, option("gap"))
    part /= 100 if is_percentage else 1
    if not 0 <= part < 1:
        raise InputError(
            f"{option('gap')} must be at least 0 and below 1, such as 0.01 or 1%, not {quoted(gap)}"
        )
    return float(part)


class Search(search.Search[Problem, Schedule]):
    """Of two schedules the faster is better, and of two that are as fast the lower."""

    _certificate = Certificate()
    _proved: tuple[Certificate, Fraction] | None = None
    _price_bound: Fraction | None = None
    _walked: Sequence[tuple[Schedule, Usage]] = ()
    free_bound: Fraction | None = None  # What is proved without the rule of native routes.

    def offer(
        self, candidate: Schedule | None, method: str | None = None, *, wins_ties: bool = False
    ) -> bool:
        """A candidate is first moved onto native routes, where the problem asks for them."""
        moved = candidate and on_native_routes(self.problem, candidate)
        return super().offer(moved, method, wins_ties=wins_ties)

    def cost_of(self, candidate: Schedule) -> tuple[Fraction, int] | None:
        usage = self.usage_of(candidate)
        try:
            check_limits(self.problem, candidate, usage)
        except CheckError:
            return None
        return -usage.algbw(self.problem.topology), usage.height

    @property
    def algbw(self) -> Fraction:
        return -self.incumbent.cost[0] if self.incumbent else Fraction(0)

    @property
    def certificate(self) -> Certificate:
        return self._certificate

    @property
    def bound(self) -> Fraction:
        if self._proved is None or self._proved[0] is not self._certificate:
            proved = best_bound(self.problem, self._certificate)
            assert proved is not None, "every search starts from a cut"
            self._proved = self._certificate, proved.value
        return self._proved[1]

    @property
    def has_gap(self) -> bool:
        return self.algbw < self.bound

    @property
    def solution(self) -> Solution:
        found = self.problem, self.best, self._certificate, self.method, self.stop
        return Solution(*found, free_bound=self.free_bound)

    def related(self, problem: Problem) -> Search:
        """A search for a relaxation, which starts from the cut that is known here."""
        other = Search(problem, self.clock, self.options, self.effort)
        other.add_cut(self._certificate.cut)
        return other

    def budget(self, part: float = 1) -> Clock:
        """The clock for a stage that may never end."""
        rationed = self.options.search_seconds if isinstance(self.options, Options) else None
        return self.clock.budget(part) if rationed is None else self.clock.within(rationed)

    def usage_of(self, schedule: Schedule) -> Usage:
        """Large schedules take long to walk, so the incumbent's and the last are remembered."""
        for known, usage in self._walked:
            if known is schedule:
                return usage
        usage = check_compact_or_listed(self.problem, schedule)
        self.note_usage(schedule, usage)
        return usage

    def note_usage(self, schedule: Schedule, usage: Usage) -> None:
        """Spare the search a walk. The checker still makes its own at the end."""
        self._walked = [*(w for w in self._walked if w[0] is self.best), (schedule, usage)]

    def add_cut(self, cut: frozenset[int] | None) -> None:
        """Keep the cut unless the one that is known proves a lower bound."""

        def bound(side: frozenset[int]) -> Fraction:
            proved = best_bound(self.problem, Certificate(side))
            assert proved is not None
            return proved.value

        known = self._certificate.cut
        if cut is not None and cut != known and (known is None or bound(cut) <= bound(known)):
            self._certificate = replace(self._certificate, cut=cut)

    def add_prices(
        self,
        prices: Mapping[int, Fraction] | None,
        moats: Sequence[Moat] = (),
        symmetry: Symmetry | None = None,
    ) -> None:
        """Keep the prices if they prove the least bound yet. A changed model's may prove none."""
        if not prices:
            return
        try:
            bound = price_bound(self.problem, prices, moats, symmetry)
        except CheckError:
            return
        if self._price_bound is None or bound < self._price_bound:
            known, self._price_bound = self._certificate, bound
            least = bound if known == Certificate() else min(bound, self.bound)
            self._certificate = replace(known, prices=prices, moats=moats, symmetry=symmetry)
            self._proved = self._certificate, least

    def add_counting_proof(self, proof: CountingProof) -> None:
        self._certificate = replace(self._certificate, counting=proof)

    def add_height_proof(self, proof: HeightProof) -> None:
        """Replace the last proof with the same purpose: the limit on height, or the least height.

        The caller has made sure that this one proves more.
        """

        def is_for_limit(own: HeightProof) -> bool:
            return own.height == self.problem.max_height

        kept = [p for p in self._certificate.heights if is_for_limit(p) != is_for_limit(proof)]
        self._certificate = replace(self._certificate, heights=[*kept, proof])

    def add_bounds_of(self, relaxation: Search) -> None:
        """What is proved of a relaxation holds here too."""
        proved = relaxation.certificate
        self.free_bound = self.free_bound or relaxation.free_bound
        self.add_cut(proved.cut)
        self.add_prices(proved.prices, proved.moats, proved.symmetry)
        if proved.counting:
            self.add_counting_proof(proved.counting)
        for proof in proved.heights:
            self.add_height_proof(proof)
