"""Finds best schedules of small traces, and the proofs that `certificates.jobs.states` checks.

The search starts one more job in each layer, and keeps the states that are neither hopeless nor
covered by another. With a limit on a layer's width it is a beam search, which finds good schedules
fast. A pass that drops nothing and completes nothing has proved its target.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tightcut.certificates.jobs.states import Move, StateSpace
from tightcut.formulations.jobs.sequence import Step, schedule_in_order
from tightcut.schedules.jobs.solution import Schedule, State
from tightcut.solvers.monitor import Monitor

class _Trail(NamedTuple):
    """A state, and how it was reached."""

    state: State
    move: Move | None = None
    before: "_Trail | None" = None


class Finding(NamedTuple):
    """A better `schedule`, or the `states` that prove there is none below `cost`."""

    cost: int
    schedule: Schedule | None = None
    states: list[State] | None = None


def search(space: StateSpace, target: int, width: int, monitor: Monitor) -> Iterator[Finding]:
    """Ever better schedules below `target`, and then a proof, if `width` is enough for one."""
    best, kept = _sweep(space, target, width, monitor)
    while best:
        target = best.state.cost
        yield Finding(target, schedule=_schedule(space, best))
        best, kept = _sweep(space, target, width, monitor)
    if kept is not None:
        yield Finding(target, states=kept)


def _sweep(
    space: StateSpace, target: int, width: int, monitor: Monitor
) -> tuple[_Trail | None, list[State] | None]:
    """The best complete state below `target`, and the states on the way if none was dropped."""
    layer, kept, has_dropped = [_Trail(space.empty)], [], False
    count, stage = len(space.problem.jobs), f"searching {width:,} states wide"
    for depth in range(count):
        reached: dict[State, _Trail] = {}
        bounds: dict[State, int] = {}
        for trail in layer:
            monitor.step(stage, depth / count)
            for move in space.moves(trail.state):
                state = space.after(trail.state, move)
                if state not in reached and (bound := space.bound(state)) < target:
                    reached[state], bounds[state] = _Trail(state, move, trail), bound
        by_jobs: defaultdict[int, list[State]] = defaultdict(list)
        survivors = []
        for state in sorted(reached, key=lambda state: (state.cost, sum(state.ready))):
            monitor.step(stage, depth / count)
            if not space.is_covered(state, by_jobs[state.started]):
                by_jobs[state.started].append(state)
                survivors.append(state)
        if len(survivors) > width:
            survivors, has_dropped = sorted(survivors, key=bounds.__getitem__)[:width], True
        layer = [reached[state] for state in survivors]
        kept += survivors
    best = min(layer, key=lambda trail: trail.state.cost, default=None)
    return best, None if has_dropped else kept


def _schedule(space: StateSpace, last: _Trail) -> Schedule:
    """States sort their nodes, so follow where each real node goes."""
    moves = []
    while last.move and last.before:
        moves.append((last.before.state, last.move))
        last = last.before
    real, steps = list(range(space.problem.cluster.nodes)), []
    for state, move in reversed(moves):
        steps.append(Step(move.job, {real[n]: count for n, count in move.taken.items()}))
        real = [node for _, node in sorted(zip(space.nodes_after(state, move), real, strict=True))]
    return schedule_in_order(space.problem, steps)
