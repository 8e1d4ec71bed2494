"""Routes a whole wafer, phase after phase, with the least of a remedy if one is allowed."""

from collections.abc import Sequence

from tightcut.formulations.wafer.tree_plan import SetRound, TreePlan
from tightcut.instances.errors import InputError, option
from tightcut.instances.wafer.fallback import extra_traffic
from tightcut.instances.wafer.tree import Wafer
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.solution import (
    Claim,
    Goal,
    Refutation,
    Round,
    Routing,
    Solution,
    WaferSolution,
    switch_problems,
)
from tightcut.solvers.clock import Clock
from tightcut.solvers.effort import Effort
from tightcut.solvers.search import find_method
from tightcut.solvers.wafer.methods import METHODS
from tightcut.solvers.wafer.search import MethodName, RoutingOptions, question_count
from tightcut.solvers.wafer.tree_deciding import TreeDecider

_DECISION_SHARE = 0.25  # Of the time left, for one limit, as some are far harder than the rest.
_SHRINKING_SECONDS = 2  # A smaller clash is a convenience, so it gets no more than this.
_GREEDY_MIDDLES = 16  # Flows that colouring cannot route with so many need other uplinks.


def route_wafer(
    wafer: Wafer, clock: Clock, options: RoutingOptions, effort: Effort
) -> WaferSolution:
    """A routing with the least of the goal's remedy, or a proof that some phase has none."""
    goal, decider = options.goal, TreeDecider(wafer, options, effort)
    find_method(METHODS, goal, options)
    if options.model_path is not None:
        raise InputError(f"{option('write_model')} is for one switch, not for a whole wafer")
    if goal is Goal.MIDDLES and options.method != MethodName.POLYNOMIAL:
        for phase, (_, flows) in enumerate(wafer.phases):  # Cheap, and it may spare all the rest.
            if proof := decider.by_counting(goal, Claim(phase, tuple(range(len(flows))), 0)):
                return _solution(decider, [None], [proof], Stop.FINISHED)
    enough = 1 if goal in (Goal.ROUNDS, Goal.MIDDLES) else 0
    plans, proofs = list[TreePlan | None](), list[Refutation]()
    for phase in range(question_count(wafer.from_outside, goal)):
        clock.report("routing", phase / len(wafer.phases))
        plan, proof = _Question(decider, phase, clock).settle(enough)
        if proof and proof.claim.limit is None:
            return _solution(decider, [None], [proof], Stop.FINISHED)
        if proof and goal is Goal.MIDDLES:  # No other phase need do with less than this one.
            enough, proofs = (proof.claim.limit or 0) + 1, []
        plans.append(plan)
        proofs += [proof] if proof else []
    return _solution(decider, plans, proofs, decider.stop)


class _Question:
    """One phase, or for a placement all of them."""

    def __init__(self, decider: TreeDecider, phase: int, clock: Clock) -> None:
        self._decider, self._phase, self._clock = decider, phase, clock
        self._tree, self._goal = decider.wafer.tree, decider.options.goal
        self._flows = decider.wafer.phases[phase].flows
        numbers = () if self._goal is Goal.PLACEMENT else tuple(range(len(self._flows)))
        self._claim = Claim(phase, numbers, 0)

    def settle(self, enough: int) -> tuple[TreePlan | None, Refutation | None]:
        """The best plan, and the strongest proof. A cost of `enough` is as good as less."""
        stop = self._decider.stop
        best, proof = self._greedily(enough) or self._at_any_cost(), None
        if not isinstance(best, TreePlan):
            is_shrunk = self._goal is Goal.ROUTE and self._decider.options.wants_minimal
            return None, self._shrunk(best) if best and is_shrunk else best
        low = tried = enough
        while tried < (high := self._cost(best)):
            # Each further move allowed makes the search much harder, so placements start low.
            limit = tried if self._goal is not Goal.UNICAST else (tried + high - 1) // 2
            clock = self._clock.share(1 if high - low == 1 else _DECISION_SHARE)
            found = self._decide(self._claim._replace(limit=limit), clock)
            if isinstance(found, TreePlan):
                best = found
                continue
            tried = limit + 1
            if found:
                low, proof = tried, found
        if low >= self._cost(best):
            self._decider.stop = stop
        return best, proof

    def _decide(self, claim: Claim, clock: Clock) -> TreePlan | Refutation | None:
        return self._decider.exactly(self._goal, claim, clock, self._clock)

    def _cost(self, plan: TreePlan) -> int:
        rounds = plan.phases[0]
        if self._goal is Goal.UNICAST:
            return sum(extra_traffic(self._flows[number]) for number in rounds[0].round.unicast)
        return {Goal.ROUNDS: len(rounds), Goal.MIDDLES: plan.middles}.get(
            self._goal, len(plan.moves)
        )

    def _greedily(self, enough: int) -> TreePlan | None:
        """On the first choice of uplinks: as it is, or by colouring with more rounds or middles."""
        decider, tree, clock = self._decider, self._tree, self._clock
        if self._goal is Goal.MIDDLES:
            for middles in range(enough, enough + _GREEDY_MIDDLES):
                if one := self._coloured(self._claim.flows, middles):
                    return TreePlan(middles, [[one]])
            return None
        if self._goal is Goal.ROUNDS:
            return self._in_rounds()
        phases = []
        for phase in (
            range(len(decider.wafer.phases)) if self._goal is Goal.PLACEMENT else [self._phase]
        ):
            numbers = range(len(decider.wafer.phases[phase].flows))
            one = decider.on_first_uplinks(tree, phase, numbers, clock, decider.options.method)
            if one is None:
                return None
            phases.append([one])
        return TreePlan(tree.middles, phases)

    def _coloured(self, numbers: Sequence[int], middles: int) -> SetRound | None:
        tree, method = self._tree.with_middles(middles), MethodName.POLYNOMIAL
        return self._decider.on_first_uplinks(tree, self._phase, numbers, self._clock, method)

    def _in_rounds(self) -> TreePlan | None:
        """Each flow joins the first round that takes it; once the time is up, the last or none."""
        middles, rounds = self._tree.middles, list[SetRound]()
        if together := self._coloured(self._claim.flows, middles):
            return TreePlan(middles, [[together]])
        for number in self._claim.flows:
            for turn in range(0 if self._clock.seconds_left else len(rounds), len(rounds)):
                if joined := self._coloured((*rounds[turn].round.flows, number), middles):
                    rounds[turn] = joined
                    break
            else:
                if (alone := self._coloured([number], middles)) is None:
                    return None
                rounds.append(alone)
        return TreePlan(middles, [rounds])

    def _at_any_cost(self) -> TreePlan | Refutation | None:
        if self._goal is not Goal.ROUNDS:
            return self._decide(
                self._claim, self._clock.share(1 if self._goal is Goal.ROUTE else 0.5)
            )
        rounds = list[SetRound]()
        for number in self._claim.flows:  # Rounds help just if each flow can be routed alone.
            alone = self._decide(self._claim._replace(flows=(number,)), self._clock)
            if not isinstance(alone, TreePlan):
                return alone
            rounds += alone.phases[0]
        return TreePlan(self._tree.middles, [rounds])

    def _shrunk(self, proof: Refutation) -> Refutation:
        """Delete blocks of flows, ever smaller, while the rest still clash."""
        clock, block = self._clock.within(_SHRINKING_SECONDS), len(proof.claim.flows)
        while proof.lemmas is not None and (block := block // 2):
            for start in reversed(range(0, len(proof.claim.flows), block)):
                flows = proof.claim.flows
                rest = proof.claim._replace(flows=flows[:start] + flows[start + block :])
                if clock.seconds_left and isinstance(
                    found := self._decide(rest, clock), Refutation
                ):
                    proof = found
        return proof


def _solution(
    decider: TreeDecider, plans: Sequence[TreePlan | None], proofs: Sequence[Refutation], stop: Stop
) -> WaferSolution:
    wafer, goal, method = decider.wafer, decider.options.goal, decider.method
    found, routing = [plan for plan in plans if plan], None
    phases = [rounds for plan in found for rounds in plan.phases]
    if len(found) == len(plans):
        least = 1 if goal is Goal.MIDDLES else wafer.tree.middles
        middles = max((plan.middles for plan in found), default=least)
        outside = [[one.round for one in rounds] for rounds in phases]
        routing = Routing(middles, outside, found[0].moves if found else {})
    switches = []
    for node, problem in zip(wafer.tree.switches, switch_problems(wafer, routing), strict=True):
        settings = (one.settings[node] for rounds in phases for one in rounds)
        own = [
            [Round(tuple(range(len(flows))), setting)]
            for (_, flows), setting in zip(problem.phases, settings, strict=False)
        ]
        routed = routing and Routing(routing.middles, own)
        switches.append(Solution(problem, Goal.ROUTE, routed, method=method))
    whole = Solution(wafer.from_outside, goal, routing, proofs, method=method, stop=stop)
    return WaferSolution(wafer, switches, whole)
