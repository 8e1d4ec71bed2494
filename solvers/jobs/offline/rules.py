"""Plans from a few numbers, which are tuned on the trace at hand.

A long trace has too many jobs for moves of single ones to go far, but a rule changes all at once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tightcut.solvers.clock import Clock
from tightcut.solvers.jobs.offline.dispatching import Instance, Plan
from tightcut.solvers.kernel import Floats


class Rule(NamedTuple):
    """A job's priority is log(duration) + `size_weight` * log(GPUs).

    It is held for a part of the wait that it picks at the prices of the bound: `node_hold` if it
    needs a whole node, which is slow to come free anyway, and otherwise `hold`. It blocks if it
    has more GPUs than `blocks_above` of the largest node.
    """

    blocks_above: float = 0
    packs_by_end: bool = True
    hold: float = 1
    node_hold: float = 1
    size_weight: float = 1


_CHOICES = {
    "blocks_above": (0, 0.5, 1, np.inf),
    "packs_by_end": (True, False),
    "hold": (1, 0.95, 1.05, 1.2, 0.7, 0),
    "node_hold": (1, 0.9, 0.7, 0.4, 0),
    "size_weight": (1, 1.25, 0.75, 0.5, 0.25, 0),
}


def plan_of(rule: Rule, instance: Instance, priced: Floats | None, *, is_wait: bool) -> Plan:
    """For the makespan the longest job goes first."""
    submits, gpus = instance.submits, instance.gpus[instance.requests]
    priorities = np.log(instance.durations) + rule.size_weight * np.log(gpus)
    priorities = priorities if is_wait else -priorities
    parts = np.where(gpus >= instance.largest, rule.node_hold, rule.hold)
    delays = 0 if priced is None else (parts * (priced - submits)).astype(np.int64)
    blocks = gpus > rule.blocks_above * instance.largest
    by_end = np.full(len(submits), rule.packs_by_end)
    return Plan(submits + delays, priorities, blocks, by_end)


def tune(cost_of: Callable[[Rule], float], clock: Clock) -> list[Rule]:
    """Change one number at a time while that helps. Returns all rules tried, the best first."""
    best, before = Rule(), None
    costs = {best: cost_of(best)}
    while best != before:
        before = best
        for name, values in _CHOICES.items():
            for rule in [Rule._make((best._asdict() | {name: v}).values()) for v in values]:
                if rule not in costs and clock.seconds_left:
                    clock.report("tuning a rule", None)
                    costs[rule] = cost_of(rule)
            best = min(costs, key=costs.__getitem__)
    return sorted(costs, key=costs.__getitem__)
