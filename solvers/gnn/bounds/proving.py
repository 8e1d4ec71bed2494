"""Gathers proofs of lower bounds on the cut, from the cheapest, until one meets it."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from tightcut.certificates.gnn.programs import (
    MAX_PROGRAM_VARIABLES,
    splitting_program,
    splitting_size,
)
from tightcut.certificates.gnn.squares import MAX_SDP_VERTICES
from tightcut.certificates.gnn.verdict import proved_bounds
from tightcut.instances.errors import InputError
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.gnn.solution import Certificate
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.bounds.flows import MAX_AMOUNTS, find_flows
from tightcut.solvers.gnn.methods import SEARCH_SECONDS
from tightcut.solvers.gnn.search import Bound, Job, Method

# What `auto` attempts, and for how long if there is no time limit.
_AUTO_TREE_VARIABLES, _AUTO_TREE_SECONDS = 3000, 3
_AUTO_SDP_VERTICES, _AUTO_SDP_SECONDS = 300, 15


def check_sizes(problem: Problem, method: Method, bound: Bound, roots: int | None) -> None:
    """Refuse what is too large before it is built."""
    size = splitting_size(problem)
    if (method is Method.MILP or bound is Bound.TREE) and size > MAX_PROGRAM_VARIABLES:
        raise InputError(
            f"the integer program would have {size:,} variables, above the limit of "
            f"{MAX_PROGRAM_VARIABLES:,}; leave --method and --bound at auto"
        )
    if bound is Bound.SDP and len(problem.ids) > MAX_SDP_VERTICES:
        raise InputError(f"--bound sdp takes {MAX_SDP_VERTICES} vertices at most; use flow")
    if roots and min(roots, len(problem.ids)) * len(problem.tails) > MAX_AMOUNTS:
        raise InputError(f"--roots times the number of edges may be {MAX_AMOUNTS:,} at most")


def prove_bounds(job: Job, bound: Bound, roots: int | None = None, *, improve: bool) -> None:
    """With `improve`, a better partition that the proof tree comes upon replaces the job's."""
    problem, is_auto = job.problem, bound is Bound.AUTO
    if bound is Bound.NONE or not _cut(job):
        return
    is_tree_first = bound is Bound.TREE or (is_auto and job.method is Method.MILP)
    if is_tree_first and _branch(job, job.search_time(SEARCH_SECONDS), improve):
        return
    if bound is Bound.FLOW or is_auto:
        job.certificate = replace(job.certificate, flow=find_flows(job.weighted, roots, job.clock))
    is_small = is_auto and splitting_size(problem) <= _AUTO_TREE_VARIABLES
    if is_small and not is_tree_first and _has_gap(job):
        seconds = job.search_time(2 * _AUTO_TREE_SECONDS).seconds_left / 2
        _branch(job, job.clock.within(seconds), improve)
    if bound is Bound.SDP or (is_auto and len(problem.ids) <= _AUTO_SDP_VERTICES and _has_gap(job)):
        from tightcut.solvers.gnn.bounds.semidefinite import find_squares

        clock = job.search_time(_AUTO_SDP_SECONDS if is_auto else 2 * SEARCH_SECONDS)
        job.certificate = replace(job.certificate, sdp=find_squares(problem, _cut(job), clock))
    _keep_strongest(job)
    if not job.clock.seconds_left:
        job.stop = Stop.TIME_LIMIT


def _keep_strongest(job: Job) -> None:
    """A weaker proof would only make the file larger and slower to verify."""
    if sum(proof is not None for proof in vars(job.certificate).values()) > 1:
        bounds = proved_bounds(job.problem, job.certificate)
        kind = max(bounds, key=bounds.__getitem__)
        job.certificate = Certificate(**{kind: getattr(job.certificate, kind)})


def _cut(job: Job) -> int:
    return 0 if job.parts is None else job.weighted.cut(job.parts)


def _has_gap(job: Job) -> bool:
    return max([0, *proved_bounds(job.problem, job.certificate).values()]) < _cut(job)


def _branch(job: Job, clock: Clock, improve: bool) -> bool:
    """Whether the proof tree shows that no cut is less. Fixing a hub tells the most."""
    from tightcut.solvers.backends.proof_search import prove

    weighted, count, parts = job.weighted, len(job.problem.ids), job.problem.part_count
    program = splitting_program(job.problem)
    priorities = np.full(len(program.variables), 1e-9)
    priorities[: count * parts] = np.repeat((1 + weighted.strengths) ** 2, parts)
    target = _cut(job)
    while True:
        search = prove(program, Fraction(target), clock, priorities=priorities.tolist())
        job.certificate = replace(job.certificate, tree=search.proof)
        if search.better is None:
            if not search.is_complete and (job.method is Method.MILP or clock is job.clock):
                job.stop = Stop.GAVE_UP if clock.seconds_left else Stop.TIME_LIMIT
            return search.is_complete
        better = np.reshape(search.better[: count * parts], (count, parts)).argmax(axis=1)
        if weighted.cut(better) >= target:  # Floating point has misled the search.
            return False
        target = weighted.cut(better)
        if improve:
            job.offer(better)
