"""Routing over all levels at once, in Pyomo.

use[f, n] says that flow f passes through the network n, named by its round and its middles:

    minimise    rounds
    subject to  sum over rounds r of use[f, r] = 1                   one_round
                sum over r of (r + 1) use[f, r] <= rounds            last_round
                sum over middles c of use[f, n/c] = use[f, n]        one_middle
                sum over f that need link e of n of use[f, n]
                    <= room[e], which is 1, or 0 if e is dead        capacity
                use is 0 or 1

Rounds, and the middles of a switch without faults, are interchangeable. So flow i needs only the
first i + 1 of them. The rest are left out of a model that nobody is to change, and are otherwise
closed by the rows `numbering`.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import pyomo.environ as pyo

from tightcut.certificates.wafer.readings import network_name
from tightcut.formulations.model import Model, require_solved
from tightcut.formulations.wafer.plan import Word
from tightcut.instances.wafer.flows import Flow
from tightcut.instances.wafer.switch import Part, Switch, parse_part
from tightcut.schedules.wafer.settings import settings_for
from tightcut.schedules.wafer.solution import Round, Routing

MAX_VARIABLES = 200_000


class OnePhase(NamedTuple):
    """Flows to route in at most so many rounds."""

    switch: Switch
    flows: Sequence[Flow]
    rounds: int = 1
    may_change: bool = True

    def needed(self, flow: int) -> list[int]:
        """How many rounds, and then middles at each level, symmetry leaves to a flow."""
        middles = self.switch.middles if self.switch.dead else min(self.switch.middles, flow + 1)
        return [min(self.rounds, flow + 1)] + [middles] * self.switch.depth

    def offered(self, flow: int) -> list[int]:
        everything = [self.rounds] + [self.switch.middles] * self.switch.depth
        return everything if self.may_change else self.needed(flow)


class LinkMilp(Model):
    name = "milp"
    symmetry_rows = ("numbering",)
    objective_means = "the number of rounds"

    @staticmethod
    def obstacle(problem: OnePhase) -> str | None:
        flows, levels = range(len(problem.flows)), range(problem.switch.depth + 1)
        size = sum(math.prod(problem.offered(f)[: level + 1]) for f in flows for level in levels)
        if size > MAX_VARIABLES:
            return f"it would have {size:,} variables, above its limit of {MAX_VARIABLES:,}"
        return None if flows else "the phase has no flows"

    def __init__(self, problem: OnePhase) -> None:
        self.problem, flows = problem, range(len(problem.flows))
        networks = [
            (f, word)
            for f in flows
            for level in range(problem.switch.depth + 1)
            for word in product(*map(range, problem.offered(f)[: level + 1]))
        ]
        self.model = m = pyo.ConcreteModel("link_milp")
        m.flows = pyo.Set(initialize=flows)
        m.use = pyo.Var([(f, network_name(word)) for f, word in networks], domain=pyo.Binary)
        m.rounds = pyo.Var(domain=pyo.Integers, bounds=(1, problem.rounds))
        m.objective = pyo.Objective(expr=m.rounds)

        def last_round(m: Any, f: int) -> Any:
            turns = range(problem.offered(f)[0])
            return sum((r + 1) * self._use(f, (r,)) for r in turns) <= m.rounds

        m.one_round = pyo.Constraint(m.flows, rule=lambda _, f: self._onward(f, ()) == 1)
        m.last_round = pyo.Constraint(m.flows, rule=last_round)
        m.one_middle, m.numbering = pyo.Constraint(pyo.Any), pyo.Constraint(pyo.Any)
        for f, word in networks:
            if len(word) <= problem.switch.depth:
                m.one_middle[f, network_name(word)] = self._onward(f, word) == self._use(f, word)
            if word[-1] >= problem.needed(f)[len(word) - 1]:
                m.numbering[f, network_name(word)] = self._use(f, word) == 0
        self._add_capacities(m, networks)

    def _add_capacities(self, m: Any, networks: Sequence[tuple[int, Word]]) -> None:
        users = defaultdict(list)
        for f, word in networks:
            for _, side, port in self.problem.flows[f].positions(len(word) - 1):
                users[word[0], str(Part(word[1:], side, port))].append(self._use(f, word))
        dead = set(map(str, self.problem.switch.dead_links))
        room = {link: int(link not in dead) for _, link in users}
        m.links = pyo.Set(initialize=list(room))
        m.room = pyo.Param(m.links, initialize=room, mutable=True, within=pyo.Binary)
        m.capacity = pyo.Constraint(pyo.Any)
        for (turn, link), uses in users.items():
            if self.problem.may_change or len(uses) > room[link]:
                m.capacity[turn, link] = sum(uses) <= m.room[link]

    def decode(self) -> list[Word]:
        words = []
        for f in self.model.flows:
            require_solved(self._use(f, (0,)).value)
            word: Word = ()
            for choice in self.problem.offered(f):
                values = [self._use(f, (*word, c)).value for c in range(choice)]
                word = (*word, values.index(max(values)))
            words.append(word)
        return words

    def routing(self) -> Routing:
        """Each flow is in the round that the model gives it, even if an earlier one is empty."""
        switch, words, rounds = self.problem.switch, self.decode(), []
        for turn in range(1 + max(word[0] for word in words)):
            own = tuple(f for f, word in enumerate(words) if word[0] == turn)
            flows, paths = [self.problem.flows[f] for f in own], [words[f][1:] for f in own]
            rounds.append(Round(own, settings_for(switch, flows, paths)))
        return Routing(switch.middles, [rounds])

    def as_value(self, objective: float) -> float | None:
        return objective if self.problem.rounds > 1 else None

    def changed_switch(self) -> Switch:
        """The switch whose dead links are those that now have no `room`."""
        switch = self.problem.switch
        room = {parse_part(link): left for link, left in self.model.room.extract_values().items()}
        dead = {link for link in (*switch.dead_links, *room) if not room.get(link)}
        return switch if dead == set(switch.dead_links) else replace(switch, dead=frozenset(dead))

    def _use(self, flow: int, word: Word) -> Any:
        return self.model.use[flow, network_name(word)]

    def _onward(self, flow: int, word: Word) -> Any:
        choices = range(self.problem.offered(flow)[len(word)])
        return sum(self._use(flow, (*word, c)) for c in choices)
