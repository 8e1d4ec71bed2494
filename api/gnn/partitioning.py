"""`partition`."""

from dataclasses import replace
from typing import Any, Unpack

from tightcut.certificates.gnn.verdict import check
from tightcut.gnn.stating import ProblemOptions, state_problem
from tightcut.instances.errors import InputError, choose, option
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath
from tightcut.instances.gnn.loading import GraphSource
from tightcut.instances.gnn.problem import MAX_SEED, MAX_VERTICES, Problem
from tightcut.reports.gnn.result import Findings, Result
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.gnn import methods
from tightcut.solvers.gnn.bounds.proving import check_bound_size, prove_bounds
from tightcut.solvers.gnn.partitioning.shuffle_refinement import ShuffleModel, check_shuffle_size
from tightcut.solvers.gnn.sampling.presampling import Load
from tightcut.solvers.gnn.search import (
    Bound,
    MethodName,
    Objective,
    PartitionOptions,
    PartitionSearch,
)
from tightcut.solvers.search import find_method

_CHECKING_SECONDS = 4e-7  # For each edge, with saving.


def partition(
    graph: GraphSource,
    parts: int,
    *,
    method: str = "auto",
    assignment: Any = None,
    objective: str | None = None,
    bound: str = "auto",
    roots: int | None = None,
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    write_model: FilePath | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """A balanced partition that trains fast, and a proved bound on the least possible cut.

    Args:
        graph: A `Graph`, or anything that `load_graph` takes.
        directed, format, vertices: As for `load_graph`.
        parts: The number of parts, one for each GPU.
        weights: "gsplit" (the default), "node", "degree", "unit" or "given".
        imbalance: A part may weigh 1 + imbalance times the even share; 0.03 by default.
        train: The training vertices: ids, a mask, their file, or a random share such as "10%".
        fanouts: The neighbours drawn in each layer, from the targets down; -1 for all.
        batch_size: The targets in a mini-batch, over all parts.
        epochs: How long to pre-sample; by default 10, and more or fewer for the graph's size.
        load: Limit the "edges" aggregated (the default), the "vertices" computed, or "time".
        feature_width, hidden, cache: As for `compare`, where time is modelled.
        method: "auto", "polynomial" (or "metis"), "kahip", "mtkahypar", "random" or "milp".
        assignment: A partition of your own to judge, by id, in order, or as its file.
        objective: The least modelled "time", the least "cut", or the fewest rows to "shuffle". By
            default time; but the cut on up to 300 vertices, and with weights, a method, an
            assignment, the load "vertices", or the bound "tree" or "sdp".
        bound: "auto", "flow", "spectral", "sdp", "tree" or "none".
        roots: The number of flows. More give a better bound and a larger file.
        solver: For "milp", any solver that Pyomo finds.
        time_limit: Seconds, after which the best that has been found is returned. A long one
            is spent on the bound.
        write_model: A .lp or .mps file to write the model of "milp" to.
        progress: Called now and then with the stage and the part of it done, or None.
    """
    clock, effort = Clock.start(time_limit, progress), Effort()
    chosen, proof = choose(MethodName, method, "method"), choose(Bound, bound, "bound")
    seed = whole(seed, "the seed", 0, MAX_SEED)
    roots = None if roots is None else whole(roots, option("roots"), 1, MAX_VERTICES)
    if assignment is not None and chosen is MethodName.AUTO:
        chosen = MethodName.GIVEN
    if (assignment is not None) != (chosen is MethodName.GIVEN):
        given = option("method", MethodName.GIVEN)
        raise InputError(f"{option('assignment')} goes with {given}, and with no other")
    if objective is None:
        aim = _implied_objective(chosen, proof, options)
    else:
        aim = choose(Objective, objective, "objective")
    how = PartitionOptions(chosen, solver, write_model, seed, proof, roots, assignment)
    find_method(methods.METHODS, None, how)  # Reading a graph can take minutes, so refuse first.
    with effort.timing("build"):
        weighted, workload, aim = state_problem(graph, parts, seed, clock, aim, **options)
    clock, how = leaving_time_to_check(clock, weighted.problem), replace(how, objective=aim)
    search, findings = PartitionSearch(weighted, clock, how, effort), Findings()
    check_bound_size(search.problem, how)
    if aim is Objective.SHUFFLE:
        check_shuffle_size(search.problem)
    with effort.timing("solve"):
        if aim is Objective.TIME and workload is not None:
            methods.find_fastest(search, workload)
            findings = Findings(is_for_time=True)
        else:
            methods.find_partition(search)
        if aim is Objective.SHUFFLE and workload is not None and search.best is not None:
            clock.report("refining for the shuffle")
            model = ShuffleModel(weighted, workload.sampler, workload.counts)
            before, refined = search.best, model.refined(search.best, seed, clock)
            findings = Findings(shuffled_rows=(model.rows(before), model.rows(refined)))
            search = search.restarted_from(refined)
        # A baseline must stay what it is, even if the proof comes upon something better.
        improve = chosen in (MethodName.AUTO, MethodName.MILP) and aim is Objective.CUT
        prove_bounds(search, improve=improve)
    return checked(search, findings)


def _implied_objective(
    method: MethodName, bound: Bound, options: ProblemOptions
) -> Objective | None:
    """The objective that the other options speak of, if any."""
    given = {name for name, value in options.items() if value is not None}
    is_cut_stated = "weights" in given or options.get("load") == Load.VERTICES
    if is_cut_stated or method is not MethodName.AUTO or bound in (Bound.TREE, Bound.SDP):
        return Objective.CUT
    return Objective.TIME if given & {"feature_width", "hidden", "cache"} else None


def leaving_time_to_check(clock: Clock, problem: Problem) -> Clock:
    return clock.within(clock.seconds_left - _CHECKING_SECONDS * len(problem.tails))


def checked(search: PartitionSearch, findings: Findings) -> Result:
    """The one way from a search to a result."""
    search.clock.report("checking")
    with search.effort.timing("check"):
        solution, findings = search.solution, replace(findings, estimate=search.estimate)
        return Result(solution, check(solution), search.effort, findings)
