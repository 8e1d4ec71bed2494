"""Checks a proof by induction that no schedule of a small trace beats a target.

Take the jobs of any schedule in order of their starts. Starting each as early as its nodes and
the job before it allow makes nothing worse, so it is enough to consider sequences of such moves.
The proof lists states. From the empty state and from each listed one, every move must lead to a
state that is hopeless (its bound reaches the target) or no better than a listed one. Each move
starts one more job and no complete state may be listed, so every sequence ends up hopeless.

Pooling a state's GPUs in one node allows all that it allowed before. So a move is also dealt with
if its pooled state is hopeless, or no better than one in a second list that is closed in the same
way.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, combinations, pairwise
from operator import add, sub
from typing import NamedTuple

from tightcut.certificates.jobs.prices import Market
from tightcut.instances.errors import CheckError
from tightcut.instances.jobs.cluster import Request
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.schedules.jobs.solution import Prices, State, StateProof

MAX_PROOF_JOBS = 64
MAX_PROOF_GPUS = 1024
MAX_PROOF_UNEQUAL_NODES = 10  # Every choice among them is a move.
_CACHE_SIZE = 1 << 17

Node = tuple[int, ...]  # When each of its GPUs is ready, in order.


class Move(NamedTuple):
    """`job` starts on `taken[n]` of the GPUs that are ready first on the state's nth node."""

    job: int
    start: int
    taken: dict[int, int]


class StateSpace:
    """The moves, bounds and comparisons of the states of one problem on uniform nodes."""

    def __init__(self, problem: Problem, objective: Objective, prices: Prices | None) -> None:
        self.problem, self._is_wait = problem, objective is Objective.MEAN_WAIT
        self._per_node = problem.cluster.gpus_per_node
        self.empty = State(0, 0, (0,) * problem.cluster.gpus)
        self._market = market = prices and Market(problem, prices)
        self._charge = market and lru_cache(_CACHE_SIZE)(market.least_charge)
        self._rent_from = {
            block: lru_cache(_CACHE_SIZE)(lambda moment, rent=rent: rent.total - rent.until(moment))
            for block, rent in (market.rents.items() if market else ())
            if isinstance(block, int)
        }
        self.waiting = lru_cache(_CACHE_SIZE)(self._waiting)

    def nodes(self, state: State) -> list[Node]:
        ready, size = state.ready, self._per_node
        return [ready[first : first + size] for first in range(0, len(ready), size)]

    def moves(self, state: State) -> list[Move]:
        """The moves that a best schedule may need.

        A move is passed over if another job could run from start to end before it: that job may
        as well go first.
        """
        nodes = self.nodes(state)
        found = [move for job in self.waiting(state.started) for move in self._options(nodes, job)]
        first_end = min(move.start + self.problem.durations[move.job] for move in found)
        return [move for move in found if move.start < first_end]

    def nodes_after(self, state: State, move: Move) -> list[Node]:
        """The nodes in their old order. No later job starts before this one, or before it is in."""
        job, start, taken = move
        end = start + self.problem.durations[job]
        others = self.waiting(state.started | 1 << job)
        now = max(start, self.problem.submits[others[0]]) if others else start
        nodes = self.nodes(state)
        for node, count in taken.items():
            nodes[node] = tuple(sorted((end,) * count + nodes[node][count:]))
        return [
            node if node[0] >= now else tuple([time if time > now else now for time in node])
            for node in nodes
        ]

    def order(self, nodes: list[Node]) -> list[int]:
        """The order in which a state lists these nodes, so that like states are equal."""
        return sorted(range(len(nodes)), key=nodes.__getitem__)

    def after(self, state: State, move: Move) -> State:
        job, start, _ = move
        if self._is_wait:
            cost = state.cost + start - self.problem.submits[job]
        else:
            cost = max(state.cost, start + self.problem.durations[job])
        nodes = self.nodes_after(state, move)
        ready = chain(*map(nodes.__getitem__, self.order(nodes)))
        return State(state.started | 1 << job, cost, tuple(ready))

    def pooled(self, state: State) -> State:
        ready = sorted(state.ready[: self.problem.cluster.gpus])
        return State(state.started, state.cost, tuple(ready))

    def bound(self, state: State) -> int:
        """No way to go on from `state` costs less in the end."""
        problem, waiting = self.problem, self.waiting(state.started)
        if not waiting:
            return state.cost
        submits, durations, sizes = problem.submits, problem.durations, problem.sizes
        numbers, gpus = problem.request_numbers, problem.cluster.gpus
        room = {r: self._first_room(state, r) for r in {numbers[j] for j in waiting}}
        starts = [max(submits[j], room[numbers[j]]) for j in waiting]
        if not self._is_wait:
            ends = [start + durations[j] for j, start in zip(waiting, starts, strict=True)]
            work = sum(state.ready[:gpus]) + sum(sizes[j] * durations[j] for j in waiting)
            return max(state.cost, *ends, -(-work // gpus))
        waits = sum(self._ordered_starts(state, starts)) - sum([submits[j] for j in waiting])
        if self._market and self._charge:
            net = sum(map(self._charge, waiting, starts)) - self._rent_left(state)
            waits = max(waits, -(-net // self._market.denominator))
        return state.cost + waits

    def is_covered(self, state: State, others: Iterable[State]) -> bool:
        """Whether one of `others`, which have started the same jobs, is at least as good.

        If its GPUs are ready at most d ticks later, it can copy what `state` does d ticks later.
        """
        _, cost, ready = state
        left = len(self.waiting(state.started))
        for _, other_cost, other_ready in others:
            if other_cost <= cost:
                allowed = (cost - other_cost) // left if self._is_wait and left else 0
                if max(map(sub, other_ready, ready)) <= allowed:
                    return True
        return False

    def _waiting(self, started: int) -> Sequence[int]:
        return [job for job in range(len(self.problem.jobs)) if not started >> job & 1]

    def _options(self, nodes: list[Node], job: int) -> Iterator[Move]:
        """A move for each distinct node that may take the job's odd GPUs.

        Nodes that are wholly free at the start are alike, so it takes those that are free first.
        """
        whole, rest = divmod(self.problem.sizes[job], self._per_node)
        first_free = sorted(range(len(nodes)), key=lambda n: nodes[n][-1]) if whole else []
        hosts = {node: n for n, node in enumerate(nodes)}.values()
        for odd in [{host: rest} for host in hosts] if rest else [{}]:
            filled = [n for n in first_free if n not in odd][:whole]
            taken = dict.fromkeys(filled, self._per_node) | odd
            ready = max([nodes[n][count - 1] for n, count in taken.items()])
            yield Move(job, max(ready, self.problem.submits[job]), taken)

    def _first_room(self, state: State, request: int) -> int:
        """When there is first room for a request."""
        ready, per_node, size = state.ready, self._per_node, self.problem.requests[request].gpus
        if size <= per_node:
            return min(ready[size - 1 :: per_node])
        whole, rest = divmod(size, per_node)
        odd = sorted(ready[rest - 1 :: per_node])[whole] if rest else 0
        return max(odd, sorted(ready[per_node - 1 :: per_node])[whole - 1])

    def _ordered_starts(self, state: State, earliest: list[int]) -> Iterator[int]:
        """For each k, a bound on the kth start among the waiting jobs.

        By then some m of them have ended, and the other k - m hold at least as many GPUs as the
        k - m smallest need. So k moments have passed among their ends and the times of such room.
        """
        waiting, ready = self.waiting(state.started), self.pooled(state).ready
        ends = map(add, earliest, [self.problem.durations[j] for j in waiting])
        needs = accumulate(sorted([self.problem.sizes[j] for j in waiting]))
        room = [ready[need - 1] for need in needs if need <= len(ready)]
        return map(max, sorted(earliest), sorted([*ends, *room]))

    def _rent_left(self, state: State) -> int:
        """The rent of all blocks from when they are ready."""
        total = 0
        for block, rent_from in self._rent_from.items():
            for gpus in self.nodes(state) if block <= self._per_node else [sorted(state.ready)]:
                total += sum(map(rent_from, gpus[block - 1 :: block]))
        return total


class UnequalStateSpace(StateSpace):
    """The same on any cluster, without prices.

    A quota of q is listed after the nodes, as one more node of q GPUs on which each of its jobs
    also runs. Nodes change places only with those that every job takes for the same.
    """

    def __init__(self, problem: Problem, objective: Objective) -> None:
        super().__init__(problem, objective, None)
        cluster, requests = problem.cluster, problem.requests
        sizes = [*cluster.sizes, *(min(quota, cluster.gpus) for quota in problem.quotas.values())]
        self.empty = State(0, 0, (0,) * sum(sizes))
        self._spans = list(pairwise(accumulate(sizes, initial=0)))
        traits = [(size, [n in r.hosts for r in requests]) for n, size in enumerate(cluster.sizes)]
        self._kinds = [*map(traits.index, traits), *range(cluster.nodes, len(sizes))]
        self._layouts = [list(_layouts(problem, request)) for request in requests]

    def nodes(self, state: State) -> list[Node]:
        return [state.ready[first:last] for first, last in self._spans]

    def order(self, nodes: list[Node]) -> list[int]:
        ranked = sorted(super().order(nodes), key=self._kinds.__getitem__)
        places = sorted(range(len(nodes)), key=self._kinds.__getitem__)
        return [node for _, node in sorted(zip(places, ranked, strict=True))]

    def _options(self, nodes: list[Node], job: int) -> Iterator[Move]:
        for taken in self._layouts[self.problem.request_numbers[job]]:
            ready = max([nodes[n][count - 1] for n, count in taken.items()])
            yield Move(job, max(ready, self.problem.submits[job]), taken)

    def _first_room(self, state: State, request: int) -> int:
        nodes, layouts = self.nodes(state), self._layouts[request]
        return min(max([nodes[n][count - 1] for n, count in taken.items()]) for taken in layouts)


def _layouts(problem: Problem, request: Request) -> Iterator[dict[int, int]]:
    """Every way to meet a request, as the GPUs taken of each node and quota."""
    (gpus, spread, hosts, holders), sizes = request, problem.cluster.sizes
    quotas = {n: gpus for n, holder in enumerate(problem.quotas, len(sizes)) if holder in holders}
    if spread:
        for chosen in combinations([n for n in hosts if sizes[n] * spread >= gpus], spread):
            yield dict.fromkeys(chosen, gpus // spread) | quotas
        return
    for filled in chain(*(combinations(hosts, count) for count in range(len(hosts) + 1))):
        taken = {n: sizes[n] for n in filled} | quotas
        if not (rest := gpus - sum(sizes[n] for n in filled)):
            yield taken
        yield from (taken | {n: rest} for n in hosts if n not in filled and 0 < rest < sizes[n])


def is_small(problem: Problem) -> bool:
    """Whether a proof by states may be given. None covers pre-emption."""
    return (
        len(problem.jobs) <= MAX_PROOF_JOBS
        and problem.cluster.gpus <= MAX_PROOF_GPUS
        and (problem.is_uniform or problem.cluster.nodes <= MAX_PROOF_UNEQUAL_NODES)
        and problem.restart_cost is None
    )


def state_spaces(
    problem: Problem, objective: Objective, prices: Prices | None
) -> tuple[StateSpace, StateSpace]:
    """That of the problem, and that of its pooled relaxation."""
    if not problem.is_uniform:
        return UnequalStateSpace(problem, objective), StateSpace(problem.pooled(), objective, None)
    if prices and not all(isinstance(name, int) for name in prices.rates):
        prices = None
    return StateSpace(problem, objective, prices), StateSpace(problem.pooled(), objective, prices)


def check_proof(problem: Problem, proof: StateProof, prices: Prices | None) -> None:
    if not is_small(problem):
        raise CheckError("the problem is too large for a proof by states, or has pre-emption")
    real, relaxed = state_spaces(problem, proof.objective, prices)
    is_beaten = _refuter(real, proof.states, proof.target)
    is_beaten_pooled = _refuter(relaxed, proof.pooled_states, proof.target)
    real_reached = _reached(real, [real.empty, *proof.states])
    if not (
        all(is_beaten(state) or is_beaten_pooled(real.pooled(state)) for state in real_reached)
        and all(map(is_beaten_pooled, _reached(relaxed, proof.pooled_states)))
    ):
        raise CheckError("the proof leaves out a state that may beat its target")


def _reached(space: StateSpace, states: Iterable[State]) -> Iterator[State]:
    return (space.after(state, move) for state in states for move in space.moves(state))


def _refuter(space: StateSpace, states: Iterable[State], target: int) -> Callable[[State], bool]:
    """A test of whether a state is hopeless, or no better than one of `states`."""
    listed: defaultdict[int, list[State]] = defaultdict(list)
    for state in states:
        is_partial = 0 <= state.started < (1 << len(space.problem.jobs)) - 1
        is_in_order = all(list(node) == sorted(node) for node in space.nodes(state))
        if not (is_partial and is_in_order and len(state.ready) == len(space.empty.ready)):
            raise CheckError("the proof lists a state that is complete or malformed")
        listed[state.started].append(state)
    return lambda s: space.bound(s) >= target or space.is_covered(s, listed[s.started])
