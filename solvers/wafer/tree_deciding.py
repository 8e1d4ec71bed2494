"""Decides one claim about a whole wafer, over every choice of uplinks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from tightcut.certificates.cnf import TooLargeError
from tightcut.certificates.wafer.refutation import overloaded
from tightcut.certificates.wafer.tree_clauses import tree_formula, tree_resources
from tightcut.formulations.wafer.tree_plan import BegunRound, SetRound, TreeAssignment, TreePlan
from tightcut.instances.wafer.flows import Flow, Phase, Problem
from tightcut.instances.wafer.switch import Switch
from tightcut.instances.wafer.tree import Tree, Wafer
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.settings import settings_for
from tightcut.schedules.wafer.solution import Claim, Goal, Refutation, Round, Settings
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.backends.sat import solve_clauses
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.effort import Effort
from tightcut.solvers.wafer.colouring import colour_all
from tightcut.solvers.wafer.routing import route
from tightcut.solvers.wafer.search import MethodName, RoutingOptions

_SWITCH_SHARE = 0.25  # Of the time left, for one switch on the first choice of uplinks.
_SMALL_SWITCH = 128  # Ports. Where colouring fails on one, the whole wafer is searched at once.


@dataclass
class TreeDecider:
    """`method` is the hardest that has been needed, and `stop` says why a claim was left open."""

    wafer: Wafer
    options: RoutingOptions
    effort: Effort
    method: str = MethodName.POLYNOMIAL
    stop: Stop = Stop.FINISHED

    def on_first_uplinks(
        self, tree: Tree, phase: int, numbers: Sequence[int], clock: Clock, method: str
    ) -> SetRound | None:
        """One round, with each switch routed alone. Failure proves nothing."""
        flows = [self.wafer.phases[phase].flows[number] for number in numbers]
        if (uplinks := tree.first_uplinks(flows)) is None:
            return None
        settings = {}
        for node, own in tree.split(flows, uplinks).items():
            if (found := self._route_switch(tree.switches[node], own, clock, method)) is None:
                return None
            settings[node] = found
        return SetRound(Round(tuple(numbers), {}, uplinks=uplinks), settings)

    def _route_switch(
        self, switch: Switch, flows: tuple[Flow, ...], clock: Clock, method: str
    ) -> Settings | None:
        if method in (MethodName.AUTO, MethodName.POLYNOMIAL) and switch.ports <= _SMALL_SWITCH:
            return _by_colouring(switch, flows)
        solver = self.options.solver if method == MethodName.MILP else DEFAULT_SOLVER
        options, problem = (
            RoutingOptions(method, solver, wants_minimal=False),
            Problem(switch, (Phase("", flows),)),
        )
        solution = route(problem, clock.share(_SWITCH_SHARE), options, self.effort)
        self._needed(solution.method)
        return solution.routing and solution.routing.phases[0][0].settings

    def by_counting(self, goal: Goal, claim: Claim) -> Refutation | None:
        """One flow more than the uplinks of some switch can carry."""
        if goal in (Goal.UNICAST, Goal.PLACEMENT) or not (
            found := overloaded(self.wafer, goal, claim)
        ):
            return None
        _, numbers, room = found
        return Refutation(claim._replace(flows=tuple(numbers[: room + 1])))

    def exactly(
        self, goal: Goal, claim: Claim, clock: Clock, checking: Clock
    ) -> TreePlan | Refutation | None:
        """Count the uplinks. Then choose them and the outer levels by SAT, and colour the rest."""
        if self.options.method == MethodName.POLYNOMIAL:
            self.stop = Stop.GAVE_UP
            return None
        self._needed(MethodName.SAT)
        if counted := self.by_counting(goal, claim):
            return counted
        tree = tree_resources(self.wafer.tree, goal, claim)[0]
        depth = max(switch.depth for switch in tree.switches.values())
        try:
            # Level 0 has just the ports, which counting has settled unless some are dead.
            for levels in range(min(depth, 0 if tree.dead else 1), depth + 1):
                claim = claim._replace(levels=levels)
                step = partial(clock.step, f"choosing the uplinks, with {levels} levels")
                step()
                with self.effort.timing("build"):
                    formula = tree_formula(self.wafer, goal, claim, step)
                self.effort.variables = len(formula.variables)
                self.effort.constraints = len(formula.clauses)
                true, lemmas = solve_clauses(formula.clauses, clock, checking)
                if true is None:
                    return Refutation(claim, lemmas)
                if plan := _completed(TreeAssignment(self.wafer, goal, claim, formula, true)):
                    return plan
        except OutOfTimeError:
            self.stop = Stop.TIME_LIMIT
        except TooLargeError:
            self.stop = Stop.GAVE_UP
        return None

    def _needed(self, method: str) -> None:
        if self.method == MethodName.POLYNOMIAL:
            self.method = method


@lru_cache(maxsize=1024)
def _by_colouring(switch: Switch, flows: tuple[Flow, ...]) -> Settings | None:
    """Kept, as the switches of a level mostly have the same flows."""
    words = colour_all(switch, flows)
    return None if words is None else settings_for(switch, flows, [word[1:] for word in words])


def _completed(assignment: TreeAssignment) -> TreePlan | None:
    phases = []
    for rounds in assignment.phases():
        done = [found for one in rounds if (found := _coloured(assignment.tree, one))]
        if len(done) < len(rounds):
            return None
        phases.append(done)
    return TreePlan(assignment.tree.middles, phases, assignment.moves)


def _coloured(tree: Tree, begun: BegunRound) -> SetRound | None:
    settings = {}
    for node, flows in tree.split(begun.carried, begun.round.uplinks).items():
        switch = tree.switches[node]
        if (words := colour_all(switch, flows, begun.words.get(node, []))) is None:
            return None
        settings[node] = settings_for(switch, flows, [word[1:] for word in words])
    return SetRound(begun.round, settings)
