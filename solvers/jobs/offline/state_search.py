"""Finds best schedules of small traces, and the proofs that `certificates.jobs.states` checks."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from tightcut.certificates.jobs.states import Move, StateSpace
from tightcut.formulations.jobs.sequence import Step, schedule_in_order
from tightcut.schedules.jobs.solution import Schedule, State
from tightcut.solvers.clock import Clock, OutOfTimeError

# The search stops before its states fill the memory. Each holds a time for each GPU, and takes as
# much room again as 20 times.
_MAX_TIMES_HELD, _STATE_OVERHEAD = 50_000_000, 20


def beam_search(space: StateSpace, target: int, width: int, clock: Clock) -> Schedule | None:
    """A schedule below `target`, if one comes of keeping the `width` best states at each depth."""
    layer: dict[State, list[Move]] = {space.empty: []}
    for depth in range(len(space.problem.jobs)):
        reached: dict[State, list[Move]] = {}
        for state, moves in layer.items():
            clock.step("searching for a schedule", depth / len(space.problem.jobs))
            reached |= {space.after(state, move): [*moves, move] for move in space.moves(state)}
        kept: defaultdict[int, list[State]] = defaultdict(list)
        layer = {}
        for bound, state in sorted((space.bound(state), state) for state in reached):
            if bound >= target or len(layer) == width:
                break
            if not space.is_covered(state, kept[state.started]):
                kept[state.started].append(state)
                layer[state] = reached[state]
    return _schedule(space, next(iter(layer.values()))) if layer else None


class BranchAndBound:
    """Depth-first branch and bound with dominance. Each better schedule lowers `target`.

    A state is refuted once all of its moves are. That stays true when the target falls, so the
    refuted states are the proof. Most are refuted already in the relaxation that pools all GPUs
    in one node, which spares the search nearly all choices of nodes.
    """

    def __init__(
        self,
        space: StateSpace,
        relaxed: StateSpace,
        target: int,
        on_better: Callable[[Schedule], object],
        clock: Clock,
    ) -> None:
        self.target, self._on_better, self._clock = target, on_better, clock
        self._real, self._pooled = _Refuted(space), _Refuted(relaxed)
        self._pooled_costs: dict[State, int] = {}  # What each pooled state is known to reach.
        self._visits_left = _MAX_TIMES_HELD // (space.problem.cluster.gpus + _STATE_OVERHEAD)
        self._done = 0.0

    def run(self) -> tuple[list[State], list[State]]:
        """The states of the proof, and its pooled ones. Raises `OutOfTimeError` if it must stop."""
        empty = self._real.space.empty
        self._refute(empty, [])
        return [state for state in self._real.states() if state != empty], self._pooled.states()

    def _refute(self, state: State, path: list[Move]) -> None:
        space = self._real.space
        children = self._children(space, state)
        for count, (bound, child, move) in enumerate(children):
            if not path:
                self._done = count / len(children)
            if bound >= self.target:
                break
            if not space.waiting(child.started):
                self.target = child.cost
                self._on_better(_schedule(space, [*path, move]))
            elif not self._real.covers(child) and self._may_improve(child):
                self._refute(child, [*path, move])
        self._real.add(state)

    def _may_improve(self, state: State) -> bool:
        if len(self._real.space.nodes(state)) == 1:
            return True
        state = self._real.space.pooled(state)
        return (
            self._pooled.space.bound(state) < self.target and self._pooled_cost(state) is not None
        )

    def _pooled_cost(self, state: State) -> int | None:
        """A cost below the target that a pooled state can reach, or None if it is refuted."""
        space = self._pooled.space
        if not space.waiting(state.started):
            return state.cost
        if self._pooled_costs.get(state, self.target) < self.target:
            return self._pooled_costs[state]
        if self._pooled.covers(state):
            return None
        for _, child, _ in self._children(space, state):
            if (cost := self._pooled_cost(child)) is not None:
                self._pooled_costs[state] = cost
                return cost
        self._pooled.add(state)
        return None

    def _children(self, space: StateSpace, state: State) -> list[tuple[int, State, Move]]:
        """The states after each move whose bound is below the target, the least bound first."""
        self._clock.step("proving", self._done)
        self._visits_left -= 1
        if self._visits_left < 0:
            raise OutOfTimeError
        reached = {space.after(state, move): move for move in space.moves(state)}
        children = [(space.bound(child), child, move) for child, move in reached.items()]
        return sorted(child for child in children if child[0] < self.target)


class _Refuted:
    """Refuted states by their started jobs, without those that another covers."""

    def __init__(self, space: StateSpace) -> None:
        self.space = space
        self._by_jobs: dict[int, list[State]] = {}

    def covers(self, state: State) -> bool:
        return self.space.is_covered(state, self._by_jobs.get(state.started, ()))

    def add(self, state: State) -> None:
        others, is_covered = self._by_jobs.get(state.started, ()), self.space.is_covered
        kept = (old for old in others if old.cost < state.cost or not is_covered(old, (state,)))
        self._by_jobs[state.started] = [state, *kept]

    def states(self) -> list[State]:
        return [state for states in self._by_jobs.values() for state in states]


def _schedule(space: StateSpace, moves: Sequence[Move]) -> Schedule:
    """States sort their nodes, so follow where each real node goes."""
    state, real, steps = space.empty, list(range(len(space.nodes(space.empty)))), []
    nodes = space.problem.cluster.nodes  # Quotas come after them.
    for move in moves:
        taken = {real[n]: count for n, count in move.taken.items() if n < nodes}
        steps.append(Step(move.job, taken))
        real = [real[n] for n in space.order(space.nodes_after(state, move))]
        state = space.after(state, move)
    return schedule_in_order(space.problem, steps)
