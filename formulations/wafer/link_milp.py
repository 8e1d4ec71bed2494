"""Routing over all levels at once, in Pyomo.

use[f, n] says that flow f passes through the network n, named by its round and its middles:

    minimise    sum over f and r of r * use[f, r]                    early rounds first
    subject to  sum over rounds r of use[f, r] = 1                   one_round
                sum over middles c of use[f, n/c] = use[f, n]        one_middle
                sum over f that need link e of n of use[f, n] <= 1   capacity (0 if e is dead)
                use is 0 or 1

Rounds, and the middles of a switch without faults, are interchangeable. So flow i is offered only
the first i + 1 of them.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import pyomo.environ as pyo

from tightcut.formulations.pyomo_reading import require_solved
from tightcut.formulations.wafer.plan import Word
from tightcut.instances.errors import InputError, option
from tightcut.instances.wafer.flows import Flow
from tightcut.instances.wafer.switch import Part, Switch

MAX_VARIABLES = 200_000


def _name(word: Word) -> str:
    return "_".join(map(str, word))


class LinkMilp:
    def __init__(self, switch: Switch, flows: Sequence[Flow], rounds: int = 1) -> None:
        self._choices = [
            [min(rounds, f + 1)]
            + [switch.middles if switch.dead else min(switch.middles, f + 1)] * switch.depth
            for f in range(len(flows))
        ]
        levels = range(switch.depth + 1)
        size = sum(math.prod(choices[: k + 1]) for choices in self._choices for k in levels)
        if size > MAX_VARIABLES:
            raise InputError(
                f"the milp would have {size:,} variables, above its limit of {MAX_VARIABLES:,}; "
                f"use {option('method', 'auto')}"
            )
        networks = [
            (f, word)
            for f, choices in enumerate(self._choices)
            for level in levels
            for word in product(*map(range, choices[: level + 1]))
        ]
        self.model = model = pyo.ConcreteModel("link_milp")
        model.use = pyo.Var([(f, _name(word)) for f, word in networks], domain=pyo.Binary)
        model.objective = pyo.Objective(
            expr=sum(word[0] * self._use(f, word) for f, word in networks if len(word) == 1)
        )
        model.one_round = pyo.Constraint(
            range(len(flows)), rule=lambda _, f: self._onward(f, ()) == 1
        )
        model.one_middle = pyo.Constraint(pyo.Any)
        model.capacity = pyo.Constraint(pyo.Any)
        users = defaultdict(list)
        for f, word in networks:
            if len(word) <= switch.depth:
                model.one_middle[f, _name(word)] = self._onward(f, word) == self._use(f, word)
            for _, side, port in flows[f].positions(len(word) - 1):
                users[word, side, port].append(self._use(f, word))
        dead = set(switch.dead_links)
        for (word, side, port), uses in users.items():
            room = 0 if Part(word[1:], side, port) in dead else 1
            if len(uses) > room:
                model.capacity[_name(word), side, port] = sum(uses) <= room

    def decode(self) -> list[Word]:
        words = []
        for f, choices in enumerate(self._choices):
            require_solved(self._use(f, (0,)).value)
            word: Word = ()
            for choice in choices:
                word = next(
                    (*word, c) for c in range(choice) if self._use(f, (*word, c)).value > 0.5
                )
            words.append(word)
        return words

    def _use(self, flow: int, word: Word) -> Any:
        return self.model.use[flow, _name(word)]

    def _onward(self, flow: int, word: Word) -> Any:
        return sum(self._use(flow, (*word, c)) for c in range(self._choices[flow][len(word)]))
