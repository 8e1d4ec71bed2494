"""The table of the methods that schedule jobs offline, and the stages that they are made of."""

from collections.abc import Iterable
from functools import partial

from tightcut.certificates.jobs.capacity import makespan_bound
from tightcut.certificates.jobs.states import StateSpace, is_small
from tightcut.instances.jobs.problem import Objective, Problem
from tightcut.schedules.jobs.solution import Certificate, Schedule, StateProof
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import model_size, solve_model
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.jobs.online.placement import Placement, placer
from tightcut.solvers.jobs.online.policies import PolicyName, find_policy
from tightcut.solvers.jobs.online.simulator import simulate
from tightcut.solvers.jobs.search import MethodName, ScheduleOptions, ScheduleSearch
from tightcut.solvers.jobs.state_search import BranchAndBound, beam_search
from tightcut.solvers.search import PROOF_SEARCH, Method

MAX_JOBS_TO_PROVE = 12  # In a comparison of policies, whose proof should take seconds.
_BEAM_WIDTHS = (16, 128)  # The narrow beam is quick, and its schedule prunes the wide one.


def certify_mean_wait(problem: Problem, schedules: Iterable[Schedule], clock: Clock) -> Certificate:
    """A bound on the mean wait, which for a few jobs is the optimum. The schedules guide it."""
    search = ScheduleSearch(problem, clock, ScheduleOptions())
    for schedule in schedules:
        search.offer(schedule)
    _add_prices(search)
    if len(problem.jobs) <= MAX_JOBS_TO_PROVE:
        _search_states(search, clock.budget())
    return search.certificate


def _by_states(search: ScheduleSearch) -> None:
    _try_policies(search)
    _add_prices(search)
    _search_states(search, search.clock.budget())


def _by_milp(search: ScheduleSearch) -> None:
    """Only the search of states can prove the answer, so it keeps half of the time."""
    from tightcut.formulations.jobs.milp import OfflineMilp

    _try_policies(search)
    _add_prices(search)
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
    MethodName.AUTO: Method(_by_states),
    MethodName.MILP: Method(_by_milp, _oversized_milp, takes_solver=True, writes_model=True),
}


def _try_policies(search: ScheduleSearch) -> None:
    """Simulate each policy on true durations. The first is finished whatever the time."""
    problem, place = search.problem, placer(search.problem.cluster, Placement.BEST_FIT)
    with search.until_out_of_time():
        for name in sorted(PolicyName, key=lambda name: name is not PolicyName.SHORTEST_GPU):
            clock = search.clock.unlimited() if search.best is None else search.clock
            queue = find_policy(name).make_queue
            search.offer(simulate(problem, queue, place, problem.durations, clock), name)


def _add_prices(search: ScheduleSearch) -> None:
    if search.options.objective is Objective.MEAN_WAIT and search.best and search.cutoff:
        from tightcut.solvers.jobs.price_ascent import find_prices

        search.add_evidence(prices=find_prices(search.problem, search.best, search.clock))
        if not search.clock.seconds_left:
            search.stop = Stop.TIME_LIMIT


def _search_states(search: ScheduleSearch, clock: Clock) -> None:
    """On a small trace, search until the best schedule is proved or the time is up."""
    problem, objective, prices = search.problem, search.options.objective, search.certificate.prices
    if not is_small(problem):
        return
    bound = 0 if objective is Objective.MEAN_WAIT else makespan_bound(problem)
    space = StateSpace(problem, objective, prices)
    offer = partial(search.offer, method=PROOF_SEARCH)
    try:
        for width in _BEAM_WIDTHS:
            if search.cutoff > bound:
                offer(beam_search(space, search.cutoff, width, clock))
        if search.cutoff > bound:
            relaxed = StateSpace(problem.pooled(), objective, prices)
            states = BranchAndBound(space, relaxed, search.cutoff, offer, clock).run()
            search.add_evidence(proof=StateProof(objective, search.cutoff, *states))
    except OutOfTimeError:
        search.stop_early(clock)
