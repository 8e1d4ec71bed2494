"""The optimum of one collective as the bandwidths of a fabric change, checked each time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from tightcut.certificates.collective.cut import crossing
from tightcut.certificates.collective.flows import FlowProof, RankFlow, flows_apply
from tightcut.certificates.collective.upgrades import link_weights
from tightcut.certificates.collective.verdict import best_bound, check
from tightcut.instances.collective.changes import Changes, changed
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.collective.reachability import closed_sets
from tightcut.instances.errors import CheckError
from tightcut.instances.exact import common_scale, exact_sum
from tightcut.schedules.collective.solution import Certificate
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.graphs.limiting_cut import RateCut, RateProblem, least_cut
from tightcut.solvers.collective.packing.forest import stream_problem
from tightcut.solvers.collective.search import Options
from tightcut.solvers.kernel import MAX_COMPILED_AMOUNT, Amounts, Indices, amounts

MAX_FLOW_RANKS = 4096
_NEARLY = Fraction(1025, 1024)  # A cut within this factor of the least is likely to bind next.
_NEAR_CUT_WORK = 1_000_000  # Each cut is checked against every link, so large fabrics get few.


class Throughput(NamedTuple):
    """The optimum is proved to lie from `attained` to `bound`. The certificate has one part."""

    attained: Fraction
    bound: Fraction
    covers: str
    certificate: Certificate

    @property
    def is_exact(self) -> bool:
        return self.attained == self.bound


class WhatIf(ABC):
    """`base` is the throughput of `problem` as it is."""

    base: Throughput

    def __init__(self, problem: Problem, clock: Clock) -> None:
        self.problem, self.clock = problem, clock

    @abstractmethod
    def throughput(self, changes: Changes) -> Throughput:
        """Once the time is up, this gives what can be said without solving."""

    @abstractmethod
    def limits(self, changes: Changes) -> list[Certificate]:
        """The certificate of the least bound, then any others that come close."""

    def bounded(self, changes: Changes, attained: Fraction, certificate: Certificate) -> Throughput:
        proved = best_bound(changed(self.problem, changes), certificate)
        if proved is None or attained > proved.value:
            raise CheckError("the attained algbw exceeds its bound")
        if proved.evidence == "cut":
            return Throughput(attained, proved.value, proved.covers, Certificate(certificate.cut))
        return Throughput(attained, proved.value, proved.covers, replace(certificate, cut=None))

    def by_base_certificate(self, changes: Changes, attained: Fraction) -> Throughput:
        """Its bound is linear in the bandwidths, so only the changed links are looked at."""
        links, (worth, weights) = self.problem.topology.links, self._linear_bound
        gains = ((rate - links[e].bandwidth) * weights.get(e, 0) for e, rate in changes.items())
        if attained > (bound := worth + exact_sum(gains)):
            raise CheckError("the attained algbw exceeds its bound")
        return self.base._replace(attained=attained, bound=bound)

    @cached_property
    def _linear_bound(self) -> tuple[Fraction, dict[int, Fraction]]:
        links = self.problem.topology.links
        weights = link_weights(self.problem, self.base.certificate)
        return exact_sum(links[e].bandwidth * y for e, y in weights.items()), weights


def what_if(problem: Problem, clock: Clock) -> WhatIf:
    return (ByFlows if flows_apply(problem) else BySolving)(problem, clock)


class ByFlows(WhatIf):
    """Where cuts decide: a least cut for the bound, and flows to show that it is attained."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        super().__init__(problem, clock)
        self._rates = stream_problem(problem, 0, Phase.BROADCAST)
        self._limit = least_cut(self._rates, clock.unlimited())
        self._proof = self._prove(problem, self._rates, self._limit)
        attained = self._proof.attained if self._proof else Fraction(0)
        self.base = self.bounded({}, attained, self._certificate(self._limit.inside))

    def throughput(self, changes: Changes) -> Throughput:
        links = self.problem.topology.links
        if self._proof and all(b <= links[e].bandwidth for e, b in changes.items()):
            return self._after_loss(self._proof, changes)
        problem = changed(self.problem, changes)
        rates = stream_problem(problem, 0, Phase.BROADCAST)
        limit = least_cut(rates, self.clock.unlimited())
        proof = self._prove(problem, rates, limit)
        attained = proof.attained if proof else Fraction(0)
        return self.bounded(changes, attained, self._certificate(limit.inside))

    def limits(self, changes: Changes) -> list[Certificate]:
        rates = stream_problem(changed(self.problem, changes), 0, Phase.BROADCAST)
        limit = least_cut(rates, self.clock)
        near = rates.violated(limit.rate * _NEARLY)[: _NEAR_CUT_WORK // len(rates.capacity)]
        cuts = [limit.inside, *near]
        return [self._certificate(inside) for inside in cuts]

    @cached_property
    def _finder(self) -> "_FlowFinder":
        return _FlowFinder(self._rates)

    def _prove(self, problem: Problem, rates: RateProblem, limit: RateCut) -> FlowProof | None:
        if (count := len(rates.graph.terminals)) > MAX_FLOW_RANKS:
            return None
        self.clock.report("proving the throughput")
        flows, _ = _FlowFinder(rates).flows({}, range(count), limit)
        return FlowProof(problem, list(flows.values()))

    def _after_loss(self, proof: FlowProof, changes: Changes) -> Throughput:
        if (broken := proof.broken_by(changes)) and not self.clock.seconds_left:
            return self.by_base_certificate(changes, Fraction(0))
        flows, limit = self._finder.flows(changes, broken, self._limit)
        attained = proof.attained_after(changes, flows)
        if limit is self._limit:
            return self.by_base_certificate(changes, attained)
        return self.bounded(changes, attained, self._certificate(limit.inside))

    def _certificate(self, inside: Indices) -> Certificate:
        """On a full-duplex fabric, a cut for spreading is one for gathering if turned round."""
        receiving = frozenset(inside.tolist())
        if self.problem.operations[0].collective.phases == (Phase.REDUCE,):
            return Certificate(receiving)
        return Certificate(frozenset(range(self._rates.graph.size)) - receiving)


class _FlowFinder:
    """Finds the flows that `FlowProof` checks, in whole numbers."""

    def __init__(self, rates: RateProblem) -> None:
        self.rates = rates
        self.largest = max(rates.capacity)
        self.capacity = amounts(rates.capacity, self.largest)
        self.weight = amounts(rates.weight, rates.total_weight)

    def flows(
        self, changes: Changes, ranks: Iterable[int], limit: RateCut
    ) -> tuple[dict[int, RankFlow], RateCut]:
        """Flows for some ranks, after changes that lower bandwidths, and the least cut met.

        A flow that falls short shows a cut. The rate drops to that cut's, and the flow is redone.
        """
        rates, total, found = self.rates, self.rates.total_weight, {}
        terminals = rates.graph.terminals
        capacity, supply, need, scale = self.scaled(changes, limit.rate)
        for rank in ranks:
            while True:
                offers = supply.copy()
                offers[terminals[:rank]] = need
                flow, inside = rates.min_cuts.flow(capacity, offers, need, terminals[rank])
                if inside is None:
                    break
                entering = sum(capacity[rates.graph.entering(rates.graph.flags(inside))].tolist())
                outside = total - sum(self.weight[inside].tolist())
                limit = RateCut(Fraction(entering, scale * outside), inside)
                capacity, supply, need, scale = self.scaled(changes, limit.rate)
            used = np.flatnonzero(flow)
            carried = dict(zip(used.tolist(), flow[used].tolist(), strict=True))
            found[rank] = RankFlow(limit.rate * total, carried, scale)
        return found, limit

    def scaled(self, changes: Changes, rate: Fraction) -> tuple[Amounts, Amounts, int, int]:
        """The capacities, the supplies and their sum, all times a scale that makes them whole."""
        (units, *lowered), scale = common_scale(
            [rate, *changes.values(), Fraction(1, self.rates.scale)]
        )
        factor, need = lowered.pop(), units * self.rates.total_weight
        fits = max(self.largest * factor, 2 * need, self.rates.total_weight) < MAX_COMPILED_AMOUNT
        kind = np.int64 if fits else object
        capacity = self.capacity.astype(kind) * factor
        capacity[list(changes)] = lowered
        return capacity, self.weight.astype(kind) * units, need, scale


class BySolving(WhatIf):
    """Any other collective: the whole problem is solved again unless the old answer still holds."""

    def __init__(self, problem: Problem, clock: Clock) -> None:
        super().__init__(problem, clock)
        clock.report("solving the fabric as it is")
        self.base, self._loads = self._solve({})
        links = problem.topology.links
        self._paces = sorted((links[e].bandwidth / load, e) for e, load in self._loads.items())
        self._last: tuple[Changes, Throughput] = {}, self.base

    def throughput(self, changes: Changes) -> Throughput:
        if changes != self._last[0]:
            self._last = changes, self._throughput(changes)
        return self._last[1]

    def _throughput(self, changes: Changes) -> Throughput:
        """The old schedule and the old certificate come first, at the new rates."""
        paces = [rate / self._loads[e] for e, rate in changes.items() if e in self._loads]
        paces += islice((pace for pace, e in self._paces if e not in changes), 1)
        known = self.by_base_certificate(changes, min(paces, default=Fraction(0)))
        if known.is_exact or not self.clock.seconds_left:
            return known
        solved, _ = self._solve(changes)
        best = min(solved, known, key=lambda answer: answer.bound)
        return best._replace(attained=max(known.attained, solved.attained))

    def limits(self, changes: Changes) -> list[Certificate]:
        certificate = self.throughput(changes).certificate
        self.clock.step("solving the changed fabric")
        return [certificate]

    def _solve(self, changes: Changes) -> tuple[Throughput, dict[int, Fraction]]:
        """The throughput, and the load that its schedule puts on each link."""
        whole = changed(self.problem, changes)
        links = whole.topology.links
        kept = [index for index, link in enumerate(links) if link.bandwidth]
        topology = replace(whole.topology, links=tuple(links[index] for index in kept))
        problem = replace(whole, topology=topology)
        for side in closed_sets(problem):
            if crossing(problem, side):
                return self.bounded(changes, Fraction(0), Certificate(side)), {}
        methods.maximise(search := methods.start(problem, Clock(self.clock.deadline), Options()))
        verdict, certificate = check(search.solution), search.certificate
        if certificate.prices:  # An absent link must offer no short cut.
            prices = dict.fromkeys(
                {*range(len(links))} - {*kept}, sum(certificate.prices.values(), Fraction(0))
            )
            prices |= {kept[index]: price for index, price in certificate.prices.items()}
            certificate = replace(certificate, prices=prices)
        loads = zip(kept, verdict.usage.loads, strict=True) if verdict.usage else ()
        throughput = self.bounded(changes, verdict.algbw or Fraction(0), certificate)
        return throughput, {index: load for index, load in loads if load}
