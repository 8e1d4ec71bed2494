"""Gathers proofs of lower bounds on the cut, from the cheapest, until one meets it."""

from fractions import Fraction

import numpy as np

from tightcut.certificates.gnn.programs import (
    oversized_program,
    splitting_program,
    splitting_size,
)
from tightcut.certificates.gnn.squares import MAX_SDP_VERTICES
from tightcut.instances.errors import InputError, option
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.gnn.solution import Certificate
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.bounds.flows import find_flows
from tightcut.solvers.gnn.search import (
    MOST_SMALL_VERTICES,
    Bound,
    MethodName,
    PartitionOptions,
    PartitionSearch,
)
from tightcut.solvers.search import PROOF_SEARCH

# The largest problems on which `auto` tries each proof. Beyond them, seconds buy next to nothing.
_AUTO_TREE_VARIABLES, _AUTO_SDP_VERTICES = 3000, MOST_SMALL_VERTICES
_MAX_AMOUNTS = 200_000_000  # Roots times edges.
# Eigenvalues seldom prove more than this share of the cut, so flows that do are not challenged.
_SPECTRAL_REACH = 0.5
_SPECTRAL_EDGE_SECONDS = 5e-7  # What even the plain estimate takes.


def check_bound_size(problem: Problem, options: PartitionOptions) -> None:
    """Refuse a proof that is too large, before it is built."""
    name, instead = option("bound", options.bound), option("bound", Bound.FLOW)
    if options.bound is Bound.TREE and (reason := oversized_program(problem)):
        raise InputError(f"{name} does not apply: {reason}; use {instead}")
    if options.bound is Bound.SDP and len(problem.ids) > MAX_SDP_VERTICES:
        raise InputError(f"{name} takes {MAX_SDP_VERTICES} vertices at most; use {instead}")
    if min(options.roots or 0, len(problem.ids)) * len(problem.tails) > _MAX_AMOUNTS:
        raise InputError(
            f"{option('roots')} times the number of edges may be {_MAX_AMOUNTS:,} at most"
        )


def prove_bounds(search: PartitionSearch, *, improve: bool) -> None:
    """With `improve`, a better partition that the proof tree comes upon is offered too."""
    problem, bound, clock = search.problem, search.options.bound, search.clock
    if bound is Bound.NONE or not search.cut:
        return
    is_auto, is_milp = bound is Bound.AUTO, search.options.method == MethodName.MILP
    is_tree_first = bound is Bound.TREE or (is_auto and is_milp)
    if is_tree_first and is_auto and clock.is_limited:  # The tree may take all of the time.
        flows = find_flows(search.weighted, search.options, clock.share(0.5))
        search.offer_proof(Certificate(flow=flows.proof))
    if is_tree_first:
        if _branch_and_bound(search, tree_clock := clock.budget(0.5), improve):
            return
        if is_milp or clock.is_limited:
            search.stop_early(tree_clock)
    is_large = len(problem.ids) > _AUTO_SDP_VERTICES
    if bound is Bound.FLOW or is_auto:
        own = clock.share(0.9) if is_auto and is_large else clock
        flows = find_flows(search.weighted, search.options, own, takes_its_time=is_large)
        search.offer_proof(Certificate(flow=flows.proof), flows.bound if is_large else None)
    is_weak = is_auto and is_large and search.bound < _SPECTRAL_REACH * search.cut
    has_time = clock.seconds_left > _SPECTRAL_EDGE_SECONDS * len(problem.tails)
    if (bound is Bound.SPECTRAL or is_weak) and has_time:
        _by_eigenvalues(search, 0.1 if is_auto else 1)
    is_small = is_auto and splitting_size(problem) <= _AUTO_TREE_VARIABLES
    if is_small and not is_tree_first and search.has_gap:
        _branch_and_bound(search, clock.budget(0.1).share(0.5), improve)
    is_sdp_due = is_auto and len(problem.ids) <= _AUTO_SDP_VERTICES and search.has_gap
    if bound is Bound.SDP or is_sdp_due:
        from tightcut.solvers.gnn.bounds.semidefinite import find_squares

        squares = find_squares(problem, search.cut, clock.budget(0.25 if is_auto else 1))
        search.offer_proof(Certificate(sdp=squares))
    if not clock.seconds_left:
        search.stop = Stop.TIME_LIMIT


def _by_eigenvalues(search: PartitionSearch, budget: float) -> None:
    from tightcut.solvers.gnn.bounds import spectral

    search.clock.report("bounding by eigenvalues")
    clock = search.clock.share(0.5)
    estimate = spectral.estimate_bound(search.weighted, search.cut, clock, search.bound)
    search.estimate = min(estimate.bound, search.cut)
    if estimate.bound > search.bound and search.clock.seconds_left:
        search.clock.report("proving the eigenvalue bound")
        seconds = search.clock.budget(budget).seconds_left / 3  # It is also checked twice.
        if factor := spectral.prove_estimate(search.weighted, estimate, seconds):
            search.offer_proof(Certificate(spectral=factor))


def _branch_and_bound(search: PartitionSearch, clock: Clock, improve: bool) -> bool:
    """Whether the proof tree is complete. It starts again whenever it finds a smaller cut."""
    from tightcut.solvers.backends.proof_search import prove

    clock.report("building the program for the proof tree")
    weighted, count, parts = search.weighted, len(search.problem.ids), search.problem.part_count
    program, target = splitting_program(search.problem), search.cut
    # Branch on the vertices with the heaviest edges, whose parts move the bound most.
    priorities = np.full(len(program.variables), 1e-9)
    priorities[: count * parts] = np.repeat((1 + weighted.strengths) ** 2, parts)
    while True:
        tree = prove(program, Fraction(target), clock, priorities=priorities.tolist())
        if tree.better is None:
            break
        better = np.reshape(tree.better[: count * parts], (count, parts)).argmax(axis=1)
        if weighted.cut(better) >= target:  # Floating point has misled the search.
            break
        target = weighted.cut(better)
        if improve:
            is_auto = search.options.method == MethodName.AUTO  # This search is part of that one.
            search.offer(better, None if is_auto else PROOF_SEARCH)
    search.offer_proof(Certificate(tree=tree.proof))
    return tree.is_complete
