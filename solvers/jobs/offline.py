"""The best schedule that can be found knowing every job in advance, and the proof of a bound."""

import math
from enum import StrEnum
from functools import partial

from tightcut.certificates.jobs.capacity import makespan_bound
from tightcut.certificates.jobs.states import StateSpace, is_small
from tightcut.instances.files import FilePath
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.schedules.jobs.solution import Certificate, Schedule, Solution, StateProof
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.effort import Effort
from tightcut.solvers.jobs.online.placement import Placement, placer
from tightcut.solvers.jobs.online.policies import PolicyName, find_policy
from tightcut.solvers.jobs.online.simulator import simulate
from tightcut.solvers.jobs.state_search import Exhaustion, beam_search

# How long a search that may never close its gap goes on, if the user sets no time limit.
DEFAULT_SEARCH_SECONDS = 60
_BEAM_WIDTHS = (16, 128)


class Method(StrEnum):
    AUTO = "auto"
    MILP = "milp"


class Offline:
    """Holds the best schedule and certificate so far, so the time may run out at any point."""

    def __init__(self, problem: Problem, objective: Objective) -> None:
        self.problem, self.objective, self.effort = problem, objective, Effort()
        self.certificate, self.stop = Certificate(), Stop.FINISHED
        self._schedule, self._method, self._cost = Schedule((), ()), "", -1

    @property
    def solution(self) -> Solution:
        return Solution(
            self.problem, self._schedule, self._method, self.certificate, self.objective, self.stop
        )

    def offer(self, schedule: Schedule, method: str, *, wins_ties: bool = False) -> None:
        """Keep the schedule if it is the best so far."""
        starts, problem = map(int, schedule.starts), self.problem
        if self.objective is Objective.MEAN_WAIT:
            cost = sum(starts) - sum(problem.submits)
        else:
            cost = max(map(sum, zip(starts, problem.durations, strict=True)))
        if self._cost < 0 or cost < self._cost + wins_ties:
            self._schedule, self._method, self._cost = schedule, method, cost

    def try_policies(self, clock: Clock) -> None:
        """Simulate each policy on true durations. The first is finished whatever the time."""
        place = placer(self.problem.cluster, Placement.BEST_FIT)
        for name in sorted(PolicyName, key=lambda name: name is not PolicyName.SHORTEST_GPU):
            own = clock.unlimited() if self._cost < 0 else clock
            queue = find_policy(name).make_queue
            try:
                self.offer(simulate(self.problem, queue, place, self.problem.durations, own), name)
            except OutOfTimeError:
                self.stop = Stop.TIME_LIMIT
                return

    def price(self, clock: Clock) -> None:
        if self.objective is Objective.MEAN_WAIT and self._cost:
            from tightcut.solvers.jobs.price_ascent import find_prices

            prices = find_prices(self.problem, self._schedule, clock)
            self.certificate = self.certificate._replace(prices=prices)
            if not clock.seconds_left:
                self.stop = Stop.TIME_LIMIT

    def solve_milp(self, solver: str, path: FilePath | None, clock: Clock) -> None:
        """Solve the MILP, after writing it to `path` if there is one."""
        from tightcut.formulations.jobs.milp import OfflineMilp
        from tightcut.solvers.backends.model_files import write_model
        from tightcut.solvers.backends.modellers import model_size, solve_model

        with self.effort.timing("build"):
            milp = OfflineMilp(self.problem, self.objective, self._cost)
            self.effort.variables, self.effort.constraints = model_size(milp.model)
            if path is not None:
                write_model(milp.model, path)
        clock.report("solving the MILP")
        # Only the search can prove the answer, so it keeps half of the time.
        outcome = solve_model(milp.model, solver, clock.within(clock.seconds_left / 2))
        if outcome.bound is not None:
            self.effort.solver_bound = outcome.bound * milp.seconds
        if outcome.has_solution:
            self.offer(milp.decode(), Method.MILP, wins_ties=True)

    def prove(self, clock: Clock) -> None:
        """On a small trace, search until the best schedule is proved or the time is up."""
        problem, prices = self.problem, self.certificate.prices
        floor = 0 if self.objective is Objective.MEAN_WAIT else makespan_bound(problem)
        if not is_small(problem):
            return
        space = StateSpace(problem, self.objective, prices)
        take = partial(self.offer, method="search")
        try:
            for width in _BEAM_WIDTHS:
                if self._cost > floor and (found := beam_search(space, self._cost, width, clock)):
                    take(found)
            if self._cost > floor:
                relaxed = StateSpace(problem.pooled(), self.objective, prices)
                states = Exhaustion(space, relaxed, self._cost, take, clock).run()
                self.certificate = Certificate(
                    prices, StateProof(self.objective, self._cost, *states)
                )
        except OutOfTimeError:
            self.stop = Stop.GAVE_UP if clock.seconds_left else Stop.TIME_LIMIT


def search_monitor(clock: Clock) -> Clock:
    return clock.within(DEFAULT_SEARCH_SECONDS) if math.isinf(clock.deadline) else clock
