"""The clauses that every routing within a claim's limit would satisfy.

An R cannot copy and a D cannot add, so all of a flow passes through one middle at each level. Its
word is its round, followed by those middles. Two flows that need the same link position at level k
must differ somewhere in digits 0 to k of their words. Looking at the outer levels only, or at some
of the flows only, drops clauses, so a refutation of what is left holds for the whole.

Proofs name variables by number, in the order of first use. That order is part of the file format.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import combinations

from tightcut.certificates.cnf import Formula
from tightcut.instances.wafer.fallback import can_fall_back, extra_traffic, unicasts
from tightcut.instances.wafer.flows import Flow, Position, Problem
from tightcut.instances.wafer.switch import SIDES, Switch
from tightcut.schedules.wafer.solution import Claim, Goal

_ORDERED_FLOWS = 16  # Symmetry is broken among so many flows, with quadratically many clauses.

# The link positions that a flow may need at a level, each with literals that excuse it from that.
Needs = Callable[[int], Iterable[tuple[Position, tuple[int, ...]]]]


def resources(switch: Switch, goal: Goal, claim: Claim) -> tuple[Switch, int]:
    """The switch and the number of rounds that a claim is about.

    A round for each flow, or a sound middle for each, is as good as any larger number.
    """
    if goal is Goal.ROUNDS:
        return switch, len(claim.flows) if claim.limit is None else claim.limit
    if goal is Goal.MIDDLES:
        touched = max((middle + 1 for part in switch.dead for middle in part.within), default=0)
        ample = touched + len(claim.flows)
        return switch.with_middles(ample if claim.limit is None else claim.limit), 1
    return switch, 1


def formula_of(
    problem: Problem, goal: Goal, claim: Claim, on_growth: Callable[[], None] | None = None
) -> Formula:
    formula = Formula(on_growth)
    if goal is Goal.PLACEMENT:
        _add_placement(formula, problem, claim)
        return formula
    flows = problem.phases[claim.phase].flows
    needs: dict[Hashable, Needs] = {
        number if hop is None else (number, hop): fixed_needs(flow, *excuses)
        for number, hop, flow, excuses in alternatives(formula, goal, claim, flows)
    }
    add_words(formula, *resources(problem.switch, goal, claim), claim.levels, needs)
    return formula


def alternatives(
    formula: Formula, goal: Goal, claim: Claim, flows: Sequence[Flow]
) -> list[tuple[int, int | None, Flow, tuple[int, ...]]]:
    """What may be carried: a number, a hop if it is of a fallback, the flow, and its excuses."""
    carried: list[tuple[int, int | None, Flow, tuple[int, ...]]] = []
    costs = []
    for number in claim.flows:
        flow = flows[number]
        if goal is Goal.UNICAST and can_fall_back(flow):
            falls_back = formula.variable("unicast", number)
            costs.append((falls_back, extra_traffic(flow)))
            carried.append((number, None, flow, (falls_back,)))
            carried += [(number, *hop, (-falls_back,)) for hop in enumerate(unicasts(flow))]
        else:
            carried.append((number, None, flow, ()))
    if claim.limit is not None:
        formula.at_most("traffic", claim.limit, costs)
    return carried


def fixed_needs(flow: Flow, *excuses: int) -> Needs:
    return lambda level: ((position, excuses) for position in flow.positions(level))


def add_words(
    formula: Formula,
    switch: Switch,
    rounds: int,
    levels: int,
    needs: dict[Hashable, Needs],
    *,
    orders_rounds: bool = True,
) -> None:
    """Each flow has a word; no link is used twice in a round; no dead link is used.

    A switch that shares its rounds with others may not renumber them: see `orders_rounds`.
    """
    radices = [rounds] + [switch.middles] * levels

    def digit(flow: Hashable, level: int, value: int) -> int:
        return formula.variable("digit", flow, level, value)

    def alike(f: Hashable, g: Hashable, level: int) -> int:
        """True if the two words agree up to this level."""
        is_new = ("alike", f, g, level) not in formula.variables
        variable = formula.variable("alike", f, g, level)
        if is_new:
            differed = [-alike(f, g, level - 1)] if level else []
            for value in range(radices[level]):
                formula.add(*differed, -digit(f, level, value), -digit(g, level, value), variable)
        return variable

    def surely_alike(f: Hashable, g: Hashable, level: int) -> int:
        """The same variable, now also false if the words differ. Call it level after level."""
        variable = alike(f, g, level)
        if level:
            formula.add(-variable, alike(f, g, level - 1))
        for value in range(radices[level]):
            formula.add(-variable, -digit(g, level, value), digit(f, level, value))
        return variable

    kept_apart = set()
    for level, radix in enumerate(radices):
        users = defaultdict(list)
        for flow, need in needs.items():
            formula.add(*(digit(flow, level, value) for value in range(radix)))
            if radix == 2:  # Not needed, but it makes proofs much shorter.
                formula.add(-digit(flow, level, 0), -digit(flow, level, 1))
            for position, excuses in need(level):
                users[position].append((flow, excuses))
        for sharing in users.values():
            for (f, f_excuses), (g, g_excuses) in combinations(sharing, 2):
                if (pair := (f, g, f_excuses, g_excuses)) not in kept_apart:
                    kept_apart.add(pair)
                    formula.add(-alike(f, g, level), *f_excuses, *g_excuses)
        for within, side, port in switch.dead_links:
            for flow, excuses in users.get((len(within), side, port), ()):
                formula.add(*(-digit(flow, k, c) for k, c in enumerate(within, 1)), *excuses)
        # Rounds, and the middles within each network of a sound switch, can be renumbered in the
        # order of first use. Then the first flow in a network takes middle 0.
        is_symmetric = not switch.dead if level else orders_rounds
        first = list(needs)[:_ORDERED_FLOWS] if is_symmetric else []
        for rank, flow in enumerate(first):
            for value in range(1, radix):
                earlier = (digit(other, level, value - 1) for other in first[:rank])
                formula.add(-digit(flow, level, value), *earlier)
            if level:
                companions = [surely_alike(other, flow, level - 1) for other in first[:rank]]
                for value in range(1, radix):
                    formula.add(-digit(flow, level, value), *companions)


def add_seats(formula: Formula, problem: Problem, claim: Claim) -> None:
    """Each worker has a port of its own, and at most `claim.limit` of them leave their first."""
    workers, ports = problem.workers, range(problem.switch.ports)
    sits = partial(formula.variable, "sits")
    for port in ports:
        formula.at_most(port, 1, [(sits(worker, port), 1) for worker in workers])
    for worker in workers:
        formula.add(*(sits(worker, port) for port in ports))
        for port in ports:  # Implied, but it lets a worker that stays rule out its other ports.
            if port != worker:
                formula.add(-sits(worker, worker), -sits(worker, port))
    if claim.limit is not None:
        formula.at_most("moves", claim.limit, [(-sits(worker, worker), 1) for worker in workers])


def _add_placement(formula: Formula, problem: Problem, claim: Claim) -> None:
    ports, sits = range(problem.switch.ports), partial(formula.variable, "sits")

    def moving_needs(key: Hashable, flow: Flow) -> Needs:
        def need(level: int) -> Iterable[tuple[Position, tuple[int, ...]]]:
            # Workers have ports of their own, so at level 0 only a dead link can matter.
            for side in SIDES if level or problem.switch.dead else ():
                for port in ports:
                    uses = formula.variable("uses", key, level, side, port >> level)
                    for worker in flow.ports(side):
                        formula.add(-sits(worker, port), uses)
                    if port % (1 << level) == 0:
                        yield (level, side, port >> level), (-uses,)

        return need

    add_seats(formula, problem, claim)
    for index, phase in enumerate(problem.phases):
        needs: dict[Hashable, Needs] = {
            (index, number): moving_needs((index, number), flow)
            for number, flow in enumerate(phase.flows)
        }
        add_words(formula, problem.switch, 1, claim.levels, needs)
