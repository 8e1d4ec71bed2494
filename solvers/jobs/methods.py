"""The table of the methods that schedule jobs offline, and the stages that they are made of."""

import math
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from tightcut.certificates.jobs.resources import makespan_bound
from tightcut.certificates.jobs.states import is_small, state_spaces
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.schedules.jobs.solution import Certificate, Schedule, StateProof
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import model_size, solve_model
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.jobs.offline.state_search import BranchAndBound, beam_search
from tightcut.solvers.jobs.online.placement import Placement, placer
from tightcut.solvers.jobs.online.policies import PolicyName, built_in_policies, find_policy
from tightcut.solvers.jobs.online.simulator import simulate
from tightcut.solvers.jobs.search import MethodName, ScheduleOptions, ScheduleSearch
from tightcut.solvers.search import PROOF_SEARCH, Method

if TYPE_CHECKING:
    from tightcut.solvers.jobs.bounds.price_ascent import Ascent

MAX_JOBS_TO_PROVE = 12  # In a comparison of policies, whose proof should take seconds.
_BEAM_WIDTHS = (16, 128)  # The narrow beam is quick, and its schedule prunes the wide one.
# The parts of the time left that a stage may take, where local search is still to come.
_POLICY_SHARE, _PRICE_SHARE, _CUT_SHARE, _ANNEALING_SHARE = 0.15, 0.4, 0.15, 0.95
_SHARE_BEFORE_PROOF = 0.2  # For annealing, on a trace that is small enough for a proof.
_EFFORT_PER_JOB = 25_000  # The starts that annealing simulates, if there is no time limit.


def certify_mean_wait(problem: Problem, schedules: Iterable[Schedule], clock: Clock) -> Certificate:
    """A bound on the mean wait, which for a few jobs is the optimum. The schedules guide it."""
    search = ScheduleSearch(problem, clock, ScheduleOptions())
    for schedule in schedules:
        search.offer(schedule)
    _add_prices(search, clock)
    _add_cuts(search, clock)
    if len(problem.jobs) <= MAX_JOBS_TO_PROVE:
        _search_states(search, clock.budget())
    return search.certificate


def prove_bound(search: ScheduleSearch) -> None:
    """The bounds of `auto`, without its local search."""
    _try_policies(search, search.clock)
    _add_prices(search, search.clock)
    _add_cuts(search, search.clock)
    _search_states(search, search.clock.budget())


def _by_search(search: ScheduleSearch) -> None:
    if len(search.problem.jobs) <= MAX_JOBS_TO_PROVE and is_small(search.problem):
        prove_bound(search)
        return
    clock = search.clock.budget()
    _try_policies(search, clock.share(_POLICY_SHARE))
    ascent = _add_prices(search, clock.share(_PRICE_SHARE))
    _add_cuts(search, clock.share(_CUT_SHARE))
    search.stop = Stop.FINISHED  # A stage that used up its share has not ended the search.
    _search_locally(search, ascent, clock)
    _search_states(search, clock)
    if not clock.seconds_left and not search.certificate.proof:
        search.stop = Stop.TIME_LIMIT


def _by_milp(search: ScheduleSearch) -> None:
    """Only the search of states can prove the answer, so it keeps half of the time."""
    from tightcut.formulations.jobs.milp import OfflineMilp

    _try_policies(search, search.clock)
    _add_prices(search, search.clock)
    clock, effort, options = search.clock.budget(), search.effort, search.options
    with effort.timing("build"):
        milp = OfflineMilp(search.problem, options.objective, search.cutoff)
        effort.variables, effort.constraints = model_size(milp.model)
        if options.model_path is not None:
            write_model(milp.model, options.model_path, milp.objective_means)
    clock.report("solving the MILP")
    outcome = solve_model(milp.model, options.solver, clock.share(0.5), effort)
    if outcome.has_solution:
        effort.decoded = milp.decode()
        search.offer(effort.decoded, MethodName.MILP, wins_ties=True)
    _search_states(search, clock)


def _oversized_milp(problem: Problem) -> str | None:
    from tightcut.formulations.jobs.milp import OfflineMilp

    return OfflineMilp.obstacle(problem)


METHODS: dict[str, Method[ScheduleSearch]] = {
    MethodName.AUTO: Method(_by_search),
    MethodName.MILP: Method(_by_milp, _oversized_milp, takes_solver=True, writes_model=True),
}


def _try_policies(search: ScheduleSearch, clock: Clock) -> None:
    """Simulate each policy on true durations. The first is finished whatever the time."""
    problem, place = search.problem, placer(search.problem, Placement.BEST_FIT)
    names = built_in_policies(may_preempt=problem.restart_cost is not None)
    likely_best = PolicyName.SHORTEST_GPU, PolicyName.PREEMPT, PolicyName.DEADLINE
    with search.until_out_of_time():
        for name in sorted(names, key=lambda n: [*likely_best, n].index(n)):
            own = clock.unlimited() if search.best is None else clock
            queue = find_policy(name).make_queue
            search.offer(simulate(problem, queue, place, problem.durations, own), name)


def _add_prices(search: ScheduleSearch, clock: Clock) -> "Ascent | None":
    if not (search.options.objective is Objective.MEAN_WAIT and search.best and search.cutoff):
        return None
    from tightcut.solvers.jobs.bounds.price_ascent import price_waits

    ascent = price_waits(search.problem, search.best, clock)
    search.add_evidence(prices=ascent.prices)
    if not clock.seconds_left:
        search.stop = Stop.TIME_LIMIT
    return ascent


def _add_cuts(search: ScheduleSearch, clock: Clock) -> None:
    """A proof by states makes them needless, where it is sure to come."""
    if len(search.problem.jobs) <= MAX_JOBS_TO_PROVE and is_small(search.problem):
        return
    if search.options.objective is Objective.MEAN_WAIT and search.best and search.cutoff:
        from tightcut.solvers.jobs.bounds.price_ascent import find_cuts

        search.add_evidence(cuts=find_cuts(search.problem, search.best, clock))


def _search_locally(search: ScheduleSearch, ascent: "Ascent | None", clock: Clock) -> None:
    """Anneal from the best of several plans, and then solve windows of the schedule exactly."""
    from tightcut.solvers.jobs.offline.annealing import Annealer, can_anneal
    from tightcut.solvers.jobs.offline.windows import solve_windows

    problem, objective, is_wait = search.problem, search.options.objective, ascent is not None
    floor = math.ceil(ascent.bound) if ascent else 0
    if objective is Objective.MAKESPAN:
        floor = makespan_bound(problem)
    if search.cutoff <= floor or not (search.best and can_anneal(problem) and clock.seconds_left):
        return
    clock = clock.share(_SHARE_BEFORE_PROOF) if is_small(problem) else clock
    uses_all_time = search.clock.is_limited and not is_small(problem)
    effort = math.inf if uses_all_time else _EFFORT_PER_JOB * len(problem.jobs)
    annealer = Annealer(problem, objective, search.options.seed)
    starts = ascent.starts if ascent else None
    annealer.run(search.best, starts, clock.share(_ANNEALING_SHARE), effort, floor)
    search.offer(annealer.best, "annealing")
    if is_wait and not search.best.pauses:
        search.offer(solve_windows(problem, search.best, clock))


def _search_states(search: ScheduleSearch, clock: Clock) -> None:
    """On a small trace, search until the best schedule is proved or the time is up."""
    problem, objective, prices = search.problem, search.options.objective, search.certificate.prices
    if not is_small(problem):
        return
    bound = 0 if objective is Objective.MEAN_WAIT else makespan_bound(problem)
    space, relaxed = state_spaces(problem, objective, prices)
    offer = partial(search.offer, method=PROOF_SEARCH)
    try:
        for width in _BEAM_WIDTHS:
            if search.cutoff > bound:
                offer(beam_search(space, search.cutoff, width, clock))
        if search.cutoff > bound:
            states = BranchAndBound(space, relaxed, search.cutoff, offer, clock).run()
            search.add_evidence(proof=StateProof(objective, search.cutoff, *states))
    except OutOfTimeError:
        search.stop_early(clock)
