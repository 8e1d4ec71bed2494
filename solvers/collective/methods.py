"""Which method applies to which problem, and what the default picks.

The linear programming modules are imported only when they are reached, so that the main path
starts without loading a solver.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from tightcut.certificates.collective.counting import counting_size
from tightcut.formulations.collective.streams import ModelTooLargeError
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.errors import InputError
from tightcut.schedules.collective.solution import Certificate
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import OutOfTimeError
from tightcut.solvers.collective.graphs.limiting_cut import least_cut, small_tree_count
from tightcut.solvers.collective.limits import within_limits as by_limits
from tightcut.solvers.collective.limits.least_height import (
    MAX_GENERATED_RANKS,
    bound_height,
    lower_height,
)
from tightcut.solvers.collective.packing import combinatorial as by_cuts
from tightcut.solvers.collective.packing.forest import stream_problem
from tightcut.solvers.collective.search import Job, Method

MAX_ROUTE_ENTRIES = 4096**2
PEELING = "peeling"

_MAX_CHOSEN_TREE_COUNT = 10_000
_MAX_AUTOMATIC_MILP = 20_000

log = logging.getLogger("tightcut")


def obstacle(problem: Problem, method: Method) -> str | None:
    """Why a method cannot take the problem, or None if it can."""
    has_trees = any(operation.collective.phases for operation in problem.operations)
    if method in (Method.POLYNOMIAL, Method.MILP) and not _is_one_tree_collective(problem):
        return "it handles one collective that is made of trees; use auto or flow-lp"
    if method is Method.CUT_LP and not has_trees:
        return "an all-to-all has no trees to find cuts for; use flow-lp or column-generation"
    if problem.has_limits and method not in (Method.AUTO, Method.COLUMN_GENERATION):
        return "it knows nothing of height or peers; use auto or column-generation"
    if problem.trees_per_root and method not in (Method.AUTO, Method.POLYNOMIAL, Method.MILP):
        return "a linear program cannot count trees; use milp, or leave out --trees-per-root"
    return None


def prepare(job: Job, method: Method) -> Method:
    """Refuse what cannot be done, and settle what the user left open."""
    problem = job.problem
    if method is Method.AUTO and job.solver != DEFAULT_SOLVER:
        method = Method.MILP if problem.trees_per_root else Method.FLOW_LP
    if reason := obstacle(problem, method):
        raise InputError(f"--method {method} does not apply: {reason}")
    if job.solver != DEFAULT_SOLVER and method not in (Method.FLOW_LP, Method.MILP):
        raise InputError(f"--method {method} has no choice of solver; flow-lp and milp have")
    if job.model_path and method in (Method.AUTO, Method.POLYNOMIAL):
        raise InputError("--write-model needs a --method that has a model, such as flow-lp")
    entries = sum(len(op.members) * sum(map(bool, op.shards_or_equal)) for op in problem.operations)
    if entries > MAX_ROUTE_ENTRIES:
        raise InputError(
            f"a schedule would list {entries:,} routes, over the limit of {MAX_ROUTE_ENTRIES:,} "
            "(4,096 ranks); `tightcut bound` gives the bound alone for larger fabrics"
        )
    if method is Method.MILP and problem.trees_per_root is None:
        job.problem = replace(problem, trees_per_root=_chosen_tree_count(job))
        log.info("assuming %d trees per root (--trees-per-root)", job.problem.trees_per_root)
    return method


def solve(job: Job, method: Method, shallow: bool | None = None) -> None:
    """Leave in `job` the best schedule and certificate that the method finds in time.

    Its height is then lowered: thoroughly if `shallow`, not at all if that is False, and
    otherwise a little after the default method.
    """
    job.method = method
    with timed(job):
        if job.problem.has_limits:
            by_limits.solve_within_limits(job, method, _solve_as_suits)
        elif method is Method.AUTO:
            _solve_as_suits(job)
        elif method is Method.POLYNOMIAL:
            job.schedule = by_cuts.schedule_by_forestcoll(job.problem, job.clock)
        elif method in (Method.FLOW_LP, Method.MILP):
            _solve_whole_model(job, method)
        else:
            _solve_by_generation(job, method)
    with job.effort.timing("solve"):
        if shallow or (shallow is None and method is Method.AUTO):
            lower_height(job, thorough=bool(shallow))
        else:
            bound_height(job)


@contextmanager
def timed(job: Job) -> Iterator[None]:
    """Start from the limiting cut, so that there is a proved bound however the rest ends."""
    with job.effort.timing("solve"):
        job.clock.report("finding the limiting cut")
        job.certificate = Certificate(by_cuts.limiting_cut(job.problem, job.clock.unlimited()))
        try:
            yield
        except OutOfTimeError:
            job.stop = Stop.TIME_LIMIT


def tighten_bound(job: Job) -> None:
    """Add link prices wherever the limiting cut may not be the whole story."""
    if job.problem.has_limits:
        _tighten_within_limits(job)
        return
    if _cut_is_tight(job.problem):
        return
    from tightcut.solvers.collective.lp import generation as by_generation

    if any(operation.collective.phases for operation in job.problem.operations):
        with suppress(ModelTooLargeError):
            by_generation.add_cut_lp_bound(job)
    else:
        by_generation.by_column_generation(other := replace(job, schedule=None))
        job.certificate, job.stop = other.certificate, other.stop


def _tighten_within_limits(job: Job) -> None:
    tighten_bound(free := replace(job, problem=job.problem.without_limits))
    job.certificate, job.stop, problem = free.certificate, free.stop, job.problem
    is_small = len(problem.topology.ranks) <= MAX_GENERATED_RANKS
    if by_limits.bound_within_limits(job) and problem.max_height and is_small:
        other = replace(job, problem=problem.with_any_trees)
        by_limits.generate_within_limits(other, None, job.search_monitor())
        job.certificate = other.certificate


def _is_one_tree_collective(problem: Problem) -> bool:
    return len(problem.operations) == 1 and bool(problem.operations[0].collective.phases)


def _cut_is_tight(problem: Problem) -> bool:
    one_phase = len(problem.operations) == 1 == len(problem.operations[0].collective.phases)
    return one_phase and not by_cuts.has_overdrawn_switches(problem)


def _chosen_tree_count(job: Job) -> int:
    """A small K at which whole trees reach the cut bound, or 1 if none is known."""
    if not _cut_is_tight(job.problem):
        return 1
    rates = stream_problem(job.problem, 0, job.problem.operations[0].collective.phases[0])
    clock = job.clock.unlimited()
    count = small_tree_count(rates, least_cut(rates, clock).rate, clock)
    return count if count <= _MAX_CHOSEN_TREE_COUNT else 1


def _solve_as_suits(job: Job) -> None:
    problem = job.problem
    if _cut_is_tight(problem) or problem.trees_per_root:
        job.method, job.schedule = PEELING, by_cuts.schedule_by_peeling(problem, job.clock)
        if problem.trees_per_root:
            _close_counting_gap(job)
    elif _is_one_tree_collective(problem):
        _solve_by_best_split(job)
    else:
        has_trees = any(operation.collective.phases for operation in problem.operations)
        job.method = method = Method.CUT_LP if has_trees else Method.COLUMN_GENERATION
        _solve_by_generation(job, method)


def _solve_by_best_split(job: Job) -> None:
    """Solve the cut LP. Equal shards give smaller and shallower trees, so they win a tie."""
    from tightcut.solvers.collective.lp import generation as by_generation

    problem, clock, known = job.problem, job.clock, None
    is_allreduce = problem.operations[0].collective is Collective.ALLREDUCE
    if is_allreduce and not by_cuts.has_overdrawn_switches(problem):
        known = by_cuts.algbw_in_turn(problem, clock)
    job.method, job.clock = Method.CUT_LP, clock.within(0.75 * clock.seconds_left)
    try:
        by_generation.by_cut_lp(job, known)
    except OutOfTimeError:
        job.stop = Stop.TIME_LIMIT
    finally:
        job.clock = clock
    if job.schedule is None:
        job.method, job.schedule = PEELING, by_cuts.schedule_by_peeling(problem, clock)


def _close_counting_gap(job: Job) -> None:
    """Whole trees can fall short of the cut in an allreduce, or where rounding unbalances."""
    is_small = counting_size(job.problem) <= _MAX_AUTOMATIC_MILP
    if is_small and not job.has_gap:
        return
    tighten_bound(job)
    if is_small and job.has_gap:
        job.method, job.clock = Method.MILP, job.search_monitor()
        _solve_whole_model(job, Method.MILP)


def _solve_whole_model(job: Job, method: Method) -> None:
    from tightcut.solvers.collective.lp import whole_model as by_model

    formulated = by_model.build_model(job, method)
    share = 0.5 if method is Method.MILP else 1  # The rest is for the proof.
    by_model.solve_and_decode(job, formulated, job.clock.within(share * job.clock.seconds_left))
    certify(job, improve=True)


def certify(job: Job, *, improve: bool) -> None:
    """Find the proof that a whole model's solution lacks. With `improve`, close the gap too."""
    from tightcut.solvers.collective.lp import generation as by_generation
    from tightcut.solvers.collective.lp import whole_model as by_model

    if job.schedule is None or not job.has_gap:
        return
    if job.problem.trees_per_root:
        if job.certificate.prices is None:
            tighten_bound(job)
        by_model.prove_tree_count_optimal(job, job.search_monitor(), improve=improve)
        return
    tighten_bound(job)
    if improve and job.problem.has_branching_switches:
        by_generation.close_branching_gap(job)


def _solve_by_generation(job: Job, method: Method) -> None:
    from tightcut.solvers.collective.lp import generation as by_generation

    if method is Method.CUT_LP:
        by_generation.by_cut_lp(job)
        return
    by_generation.by_column_generation(job)
    if job.problem.has_branching_switches and job.has_gap:
        tighten_bound(job)
