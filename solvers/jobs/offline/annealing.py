"""Simulated annealing over the plans of `dispatching`, with restarts and crossover.

A policy never leaves GPUs idle on purpose, but a good schedule does: it holds a long job back
until a lull, so that short ones pass. One run settles in a poor order in some stretches of a trace,
and the next run in others. So the best plan takes over whichever stretches a new run does better.
"""

import math
from itertools import count

import numpy as np

from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.schedules.jobs.solution import Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.jobs.offline.dispatching import (
    NEVER,
    Plan,
    empty_outcome,
    instance_of,
    schedule_of,
    scratch_for,
)
from tightcut.solvers.jobs.offline.moves import MODULUS, Chain, make_moves
from tightcut.solvers.jobs.offline.rules import Rule, plan_of, tune
from tightcut.solvers.kernel import Floats

# Effort is counted in simulated starts: so many for each job in one run, and at most so many
# between two looks at the clock.
_RUN_EFFORT, _BATCH_EFFORT, _BATCHES = 2500, 100_000, 20
# A run cools between these temperatures, in units of the cost over the number of jobs. In a hotter
# one, needless holds pile up faster than they are removed.
_FIRST_HEAT, _LAST_HEAT = 1.0, 0.03
_WORK_POWER = 0.6  # A job is drawn in proportion to this power of its GPU time.
_CUTS, _SPLICES = 48, 40  # Stretches lie between so many cuts, and at most so many are tried.
_TUNING_SHARE = 0.6  # Of the time, at most. Only a long trace needs that much.


def can_anneal(problem: Problem) -> bool:
    """Whether every tick fits 64 bits, with room for holds."""
    return problem.submits[-1] + sum(problem.durations) < NEVER >> 8


class Annealer:
    """`best` is the best schedule seen, once `run` has been called."""

    def __init__(self, problem: Problem, objective: Objective, seed: int) -> None:
        self._problem, self._instance = problem, instance_of(problem)
        self._is_wait = objective is Objective.MEAN_WAIT
        self._scratch, self._random = (
            scratch_for(self._instance),
            np.array([1 + seed % (MODULUS - 1)]),
        )
        self._work = np.array(problem.sizes, float) * self._instance.durations
        self._odds = np.cumsum(self._work**_WORK_POWER)
        self._least, self._best = math.inf, empty_outcome(self._instance)

    @property
    def best(self) -> Schedule:
        return schedule_of(self._problem, self._instance, self._best)

    def run(
        self, start: Schedule, priced: Floats | None, clock: Clock, effort: float, floor: int
    ) -> None:
        """Search until the time is up, the `effort` is spent, or the cost is down to `floor`.

        `priced` has the start that each job picks at the prices of the bound.
        """

        def plan(rule: Rule) -> Plan:
            return plan_of(rule, self._instance, priced, is_wait=self._is_wait)

        rules = tune(lambda rule: self._chain(plan(rule)).costs[0], clock.share(_TUNING_SHARE))
        following = plan(Rule(blocks_above=np.inf, packs_by_end=False))
        following.holds[:] = start.starts
        leader = min(map(self._chain, [plan(rules[0]), following]), key=lambda own: own.costs[0])
        run_effort = _RUN_EFFORT * len(self._work)
        for number in count():
            if self._least <= floor or number * run_effort >= effort or not clock.seconds_left:
                return
            # Runs from the leader alternate with fresh ones, from each rule in turn.
            rival = self._chain(
                plan(rules[number // 2 % len(rules)]) if number % 2 else leader.plan
            )
            self._cool(rival, int(min(run_effort, effort)), clock, floor)
            leader, rival = sorted([rival, leader], key=lambda chain: chain.costs[0])
            leader = self._crossed(leader, rival, clock) if self._is_wait else leader

    def _chain(self, plan: Plan) -> Chain:
        """A chain that stands at a copy of the plan."""
        current, trial, best = (empty_outcome(self._instance) for _ in range(3))
        own = Plan._make(map(np.copy, plan))
        chain = Chain(own, current, trial, best, np.full(2, np.inf), self._random)
        self._move(chain, 0, 0.0)
        return chain

    def _cool(self, chain: Chain, effort: int, clock: Clock, floor: int) -> None:
        """Anneal a chain that has just been made."""
        seconds, spent = clock.seconds_left, 0
        while self._least > floor and (left := clock.seconds_left) and spent < effort:
            clock.report("annealing", None)
            done = max(1 - left / seconds, spent / effort)
            heat = _FIRST_HEAT * (_LAST_HEAT / _FIRST_HEAT) ** done
            temperature = heat * chain.costs[1] / len(self._work)
            spent += self._move(chain, min(_BATCH_EFFORT, 1 + effort // _BATCHES), temperature)

    def _crossed(self, leader: Chain, rival: Chain, clock: Clock) -> Chain:
        """The leader, with the rival's plan for each stretch of jobs where that proves better."""
        cuts = np.unique(np.linspace(0, len(self._work), _CUTS + 1).astype(int))
        tried = np.tri(len(cuts), dtype=bool)  # By first and last cut.
        for _ in range(_SPLICES):
            saved = np.append(0, np.cumsum(leader.current.starts - rival.current.starts))[cuts]
            gains = np.where(tried, 0, saved[None, :] - saved[:, None])
            first, last = np.unravel_index(gains.argmax(), gains.shape)
            if gains[first, last] <= 0 or not clock.seconds_left:
                break
            tried[first, last], is_taken = True, np.zeros(len(self._work), bool)
            is_taken[cuts[first] : cuts[last]] = True
            parts = zip(rival.plan, leader.plan, strict=True)
            child = self._chain(Plan._make(np.where(is_taken, *pair) for pair in parts))
            leader = child if child.costs[0] < leader.costs[0] else leader
        return leader

    def _move(self, chain: Chain, effort: int, temperature: float) -> int:
        instance, scratch = self._instance, self._scratch
        spent = make_moves(instance, chain, scratch, self._odds, self._is_wait, effort, temperature)
        if chain.costs[1] < self._least:
            self._least, self._best = chain.costs[1], chain.best
        return spent
