"""The cables within a budget that raise throughput most.

Each step asks a MILP for the cheapest plan that beats a threshold. Its rows come from the cuts
(or link prices) found so far; where a plan falls short, the certificate that shows it is added,
as in Benders' method. Thresholds bisect between the best plan and the least one out of reach.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import highspy
import numpy as np

from tightcut.certificates.collective.upgrades import UpgradeBounds
from tightcut.instances.collective.changes import Candidate, additions
from tightcut.schedules.collective.solution import Certificate
from tightcut.schedules.linear_program import LinearProgram
from tightcut.schedules.proof_tree import ProofTree
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.highs import WarmLp
from tightcut.solvers.backends.proof_search import prove
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.design.what_if import Throughput, WhatIf

_SEARCH_SHARE = 0.7  # The rest of the time is for the proof.


class Plan(NamedTuple):
    """How many cables of each candidate to buy. It is proved that no plan beats `bound`.

    `refutation` is that proof: the program of the plans that could, and a tree that shows it empty.
    There is no tree where spending the whole budget on one certificate shows as much.
    """

    counts: Sequence[int]
    cost: Fraction
    throughput: Throughput
    bound: Fraction
    covers: str
    stop: Stop
    program: LinearProgram
    refutation: tuple[LinearProgram, ProofTree | None]


class _StuckError(Exception):
    """The rows are too coarse to rule out a plan that falls short."""


def best_plan(what_if: WhatIf, candidates: Sequence[Candidate], budget: Fraction) -> Plan:
    clock, search = what_if.clock, _ThresholdSearch(what_if, candidates, budget)
    stop = Stop.FINISHED
    try:
        search.run(clock.share(_SEARCH_SHARE))
    except OutOfTimeError:
        stop = Stop.TIME_LIMIT
    except _StuckError:
        stop = Stop.GAVE_UP
    limits, bound = search.limits, search.limits.plain_bound()
    tree = None
    for cutoff in sorted(cutoff for cutoff in search.out_of_reach if cutoff < bound):
        attempt = prove(limits.program(cutoff), None, clock.share(1 / 2))
        if attempt.is_complete:
            bound = limits.proved_cutoff(cutoff, attempt.proof)
            tree = attempt.proof
            break
        stop = Stop.GAVE_UP if stop is Stop.FINISHED else stop
    cost, program = limits.cost(search.counts), limits.program(search.beaten)
    refutation = limits.program(bound), tree
    return Plan(search.counts, cost, search.best, bound, search.covers, stop, program, refutation)


class _ThresholdSearch:
    def __init__(self, what_if: WhatIf, candidates: Sequence[Candidate], budget: Fraction) -> None:
        self.what_if, self.candidates = what_if, candidates
        self.limits = UpgradeBounds(what_if.problem, candidates, budget)
        self.known: set[object] = set()
        self.covers = what_if.base.covers
        self.learn([what_if.base.certificate])
        self.counts, self.best = [0] * len(candidates), what_if.base
        self.beaten, self.out_of_reach = Fraction(0), list[Fraction]()

    def run(self, clock: Clock) -> None:
        """After a threshold that is out of reach, the next step is to beat the best plan at all."""
        threshold = self.best.bound
        while True:
            is_beaten = threshold < self.limits.plain_bound() and self.beat(threshold, clock)
            if not is_beaten:
                self.out_of_reach.append(threshold)
                if threshold == self.best.bound:
                    return
            highest = min([self.limits.plain_bound(), *self.out_of_reach])
            threshold = (self.best.bound + highest) / 2 if is_beaten else self.best.bound

    def beat(self, threshold: Fraction, clock: Clock) -> bool:
        topology = self.what_if.problem.topology
        while (counts := _cheapest(self.limits.program(threshold), clock)) is not None:
            changes = additions(topology, self.candidates, counts)
            certificates = self.what_if.limits(changes)
            is_new = self.learn(certificates)
            least = self.what_if.bounded(changes, Fraction(0), certificates[0])
            if least.certificate.prices:  # Prices cover fewer schedules than a cut does.
                self.covers = least.covers
            if least.bound > threshold:
                self.counts, self.best = counts, self.what_if.throughput(changes)
                self.beaten = threshold
                return True
            if not is_new:
                raise _StuckError
        return False

    def learn(self, certificates: Sequence[Certificate]) -> bool:
        before = len(self.known)
        for certificate in certificates:
            key = certificate.cut or tuple(sorted((certificate.prices or {}).items()))
            if key not in self.known:
                self.known.add(key)
                self.limits.add(certificate)
        return len(self.known) > before


def _cheapest(program: LinearProgram, clock: Clock) -> list[int] | None:
    clock.step("choosing cables")
    model, count = WarmLp(program), len(program.variables)
    model.load_additions()
    whole = np.full(count, highspy.HighsVarType.kInteger)
    model.highs.changeColsIntegrality(count, np.arange(count, dtype=np.int32), whole)
    model.set_options(mip_rel_gap=0)
    return [round(value) for value in model.values().tolist()] if model.solve(clock) else None
