"""The schedules that compete at a message size, of both kinds, and the choice among them.

A candidate is built only once its guess of its own time comes near the best that is known, so a
large fabric pays for few of them. Only one that the checker accepts can win.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from tightcut.certificates.collective.schedule import Usage, check_schedule
from tightcut.certificates.collective.verdict import check_limits
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.collective.solution import Solution
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.graphs.native_hops import on_native_routes
from tightcut.solvers.collective.latency.simulation import Simulator, Timing
from tightcut.solvers.collective.limits.least_height import bound_height
from tightcut.solvers.collective.rounds import at_size
from tightcut.solvers.collective.search import Search
from tightcut.solvers.collective.steps import merging, plans
from tightcut.solvers.collective.steps.gossip import gossip
from tightcut.solvers.collective.steps.routes import Routes, UnreachableError
from tightcut.solvers.collective.steps.shortlist import MOST_MESSAGES, shortlist

SIMULATION = "simulation"

MOST_STEP_RANKS = 4096  # Routing holds a time for each pair of ranks.
_MOST_GOSSIPS = 100_000  # Ranks times shards. Each message weighs every peer.
# A plan is simulated if its estimate is below this multiple of the best time. It is nearer to 1
# where plans take seconds to build.
_DOUBT, _DOUBT_IF_LARGE, _LARGE_PLAN = 1.1, 0.97, 20_000
# The gain that a schedule must be able to bring, and one of over MOST_MESSAGES.
_WORTH_A_RUN, _WORTH_A_LONG_RUN = 1.0005, 1.1
_CLOSE = 1.02  # Times from short runs that are this close are compared again in full runs.


def takes_steps(problem: Problem) -> bool:
    """Whether step schedules are made for it."""
    is_small = len(problem.topology.ranks) <= MOST_STEP_RANKS
    return bool(problem.whole_fabric and not problem.trees_per_root and is_small)


class Candidate:
    """A schedule that is made when first needed. It is not expected to beat `guess(size)`."""

    def __init__(
        self,
        problem: Problem,
        model: TimeModel,
        make: Callable[[], Schedule],
        guess: Callable[[int], float] = lambda _: 0.0,
    ) -> None:
        self._problem, self._model, self._make, self.guess = problem, model, make, guess

    @cached_property
    def schedule(self) -> Schedule | None:
        try:
            return on_native_routes(self._problem, self._make())
        except UnreachableError:
            return None

    @cached_property
    def simulator(self) -> Simulator:
        assert self.schedule is not None
        return Simulator(self._problem, self.schedule, self._model)

    @cached_property
    def usage(self) -> Usage | None:
        """What the checker finds, or None if it is no schedule for the problem."""
        assert self.schedule is not None
        try:
            check_limits(
                self._problem, self.schedule, usage := check_schedule(self._problem, self.schedule)
            )
        except CheckError:
            return None
        return usage


class Choice(NamedTuple):
    schedule: Schedule
    height: int
    timing: Timing


class Portfolio:
    """Step schedules made for these `sizes`, and whatever trees and rivals are added."""

    def __init__(self, problem: Problem, model: TimeModel, sizes: Sequence[int]) -> None:
        self._problem, self._model = problem, model
        self._candidates: list[Candidate] = []
        self._rivals: list[Candidate] = []
        self._outsized: list[Candidate] = []
        self._takes_steps = takes_steps(problem)
        self.cut_short: list[str] = []
        if len(problem.topology.ranks) > MOST_STEP_RANKS:
            self.cut_short.append(f"step schedules are made for up to {MOST_STEP_RANKS:,} ranks")
        elif self._takes_steps:
            self._candidates += self._step_schedules(sizes)

    def add_own(self, schedules: Iterable[Schedule], algbw_bound: float) -> None:
        """Trees or routes as they are, and with their messages merged or put in order."""
        problem = self._problem
        ports = sum(problem.topology.nodes[k.source].is_compute for k in problem.topology.links)

        def guess(sends: int, size: int) -> float:
            return max(size / algbw_bound / 1e9, sends / ports * float(self._model.overhead))

        for schedule in schedules:
            is_outsized = schedule.route_uses > MOST_MESSAGES
            # Switches that copy or add spare the ranks some of the sends.
            plain = partial(guess, 0 if problem.has_branching_switches else schedule.route_uses)
            if schedule.transfers:
                own = self._candidate(partial(merging.in_turn, problem, schedule), plain)
                (self._outsized if is_outsized else self._candidates).append(own)
            elif self._takes_steps and not is_outsized:
                self._candidates.append(
                    self._candidate(partial(merging.as_steps, problem, schedule), partial(guess, 0))
                )
            own = self._candidate(partial(_as_it_is, schedule), plain)
            (self._outsized if is_outsized else self._candidates).append(own)

    def add_rival(self, schedule: Schedule) -> Simulator:
        """A baseline, which then cannot be faster than our choice if the problem allows it."""
        self._rivals.append(rival := self._candidate(lambda: schedule))
        ranks = set(self._problem.topology.ranks)
        is_relayed = not all(ranks.isdisjoint(route[1:-1]) for route in schedule.routes)
        if self._takes_steps and schedule.trees and is_relayed:  # No tree may be, but steps may.
            as_steps = partial(merging.as_steps, self._problem, schedule, merged=False)
            self._rivals.append(self._candidate(as_steps, rival.simulator.least))
        return rival.simulator

    def fastest(self, size: int, clock: Clock | None = None) -> Choice | None:
        """Once the clock has run out, the first schedule that has been simulated is enough."""
        winner, best, clock = None, math.inf, clock or Clock()
        clock.report("simulating")
        is_restricted = self._problem.has_limits or self._problem.native_routes
        for candidates, margin in (
            (self._candidates, _WORTH_A_RUN),
            (self._outsized, _WORTH_A_LONG_RUN),
        ):
            for own in sorted(candidates, key=lambda own: own.guess(size)):
                if own.guess(size) * margin >= best:
                    if own in self._outsized and own.guess(size) < best:
                        self.cut_short += [_OUTSIZED] * (_OUTSIZED not in self.cut_short)
                elif winner and not clock.seconds_left:
                    self.cut_short += [_LATE] * (_LATE not in self.cut_short)
                elif own.schedule is not None and own.simulator.least(size) * _WORTH_A_RUN < best:
                    seconds = own.simulator.fastest(size).seconds
                    if seconds < best and not (is_restricted and own.usage is None):
                        winner, best = own, seconds
        # The search's runs are short. Full ones decide between its winner and the baselines.
        finalists = [] if winner is None else [winner]
        best = winner.simulator.settled(size).seconds if winner else math.inf
        finalists += [
            own
            for own in self._rivals
            if own.guess(size) < best and own.schedule and own.simulator.least(size) < best
            if own.simulator.fastest(size).seconds < _CLOSE * best
        ]
        for own in sorted(finalists, key=lambda own: own.simulator.settled(size).seconds):
            if own.schedule is not None and own.usage is not None:
                return Choice(own.schedule, own.usage.height, own.simulator.settled(size))
        return None

    def faster_than(self, seconds: float, size: int, clock: Clock) -> Iterator[Schedule]:
        """The step schedules that take less than so many `seconds`, the likeliest first."""
        for own in sorted(self._candidates, key=lambda own: own.guess(size)):
            clock.step("simulating")
            if own.guess(size) >= seconds or not (own.schedule and own.schedule.sends):
                continue
            may_be_faster = own.simulator.least(size) < seconds
            if may_be_faster and own.simulator.fastest(size).seconds < seconds and own.usage:
                yield own.schedule

    def _candidate(self, make: Callable[[], Schedule], *guess: Callable[[int], float]) -> Candidate:
        return Candidate(self._problem, self._model, make, *guess)

    def _step_schedules(self, sizes: Sequence[int]) -> Iterator[Candidate]:
        problem, model, (operation,) = self._problem, self._model, self._problem.operations
        routes, column = Routes(problem.topology, model), {size: i for i, size in enumerate(sizes)}
        for plan, messages, seconds in shortlist(operation, routes, sizes):
            hopes = (seconds / (_DOUBT_IF_LARGE if messages > _LARGE_PLAN else _DOUBT)).tolist()
            guess = {size: hopes[at] for size, at in column.items()}.__getitem__
            yield Candidate(problem, model, partial(plans.build, plan, operation, routes), guess)
        if operation.collective is Collective.ALLTOALL:
            return
        if at_size.suits_breadth_first(problem):
            make = partial(at_size.breadth_first_schedule, problem)
            yield Candidate(problem, model, make, partial(at_size.breadth_first_guess, problem))
        if operation.collective is Collective.ALLREDUCE:
            yield Candidate(
                problem, model, partial(gossip, operation, routes, through_one_rank=True)
            )
        if len(operation.members) * sum(map(bool, operation.shards_or_equal)) <= _MOST_GOSSIPS:
            yield Candidate(problem, model, partial(gossip, operation, routes))


def _as_it_is(schedule: Schedule) -> Schedule:
    return schedule


_LATE = "the time ran out before every schedule was simulated"
_OUTSIZED = (
    f"schedules of over {MOST_MESSAGES:,} messages were not simulated where they could gain at "
    f"most {_WORTH_A_LONG_RUN - 1:.0%}"
)


def solution_of(search: Search, choice: Choice) -> Solution:
    """The chosen schedule, with those of the search's bounds that cover it."""
    schedule, solution = choice.schedule, search.solution
    if schedule.sends:
        evidence = replace(search.certificate, counting=None, heights=())
        solution = replace(solution, schedule=schedule, certificate=evidence, method=SIMULATION)
    elif schedule is not search.best:
        chosen = search.related(search.problem)
        chosen.add_bounds_of(search)
        chosen.offer(schedule, SIMULATION)
        bound_height(chosen)
        solution = chosen.solution
    return replace(solution, chunks=choice.timing.chunks)
