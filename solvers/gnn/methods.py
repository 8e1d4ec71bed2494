"""The table of the methods that find a partition, and what each of them does."""

import math
from fractions import Fraction
from functools import cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from tightcut.certificates.gnn.programs import (
    MAX_PROGRAM_VARIABLES,
    obstacle_to_balance,
    oversized_program,
    packing_program,
    weight_classes,
)
from tightcut.instances.errors import InputError, option
from tightcut.instances.gnn.graph import integers
from tightcut.instances.gnn.problem import MAX_SEED, Problem
from tightcut.instances.gnn.vertex_data import load_assignment
from tightcut.schedules.gnn.solution import Certificate
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import model_size, solve_model
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.annealing import MOST_STARTS, Schedule
from tightcut.solvers.gnn.partitioning.balancing import enforce_balance, from_packing
from tightcut.solvers.gnn.partitioning.cycles import bred, cycle
from tightcut.solvers.gnn.partitioning.multilevel import (
    is_quick,
    least_seconds,
    multilevel_partition,
    thinned,
)
from tightcut.solvers.gnn.partitioning.timing import TimeSearch
from tightcut.solvers.gnn.partitioning.weighted import Arrays
from tightcut.solvers.gnn.sampling.expected_time import Workload
from tightcut.solvers.gnn.search import Bound, MethodName, PartitionSearch
from tightcut.solvers.kernel import Indices
from tightcut.solvers.search import PROOF_SEARCH, Method, find_method

if TYPE_CHECKING:
    from tightcut.formulations.gnn.splitting_milp import SplittingMilp

# Work is counted in visits to a vertex or a neighbour, so that a seed always gives one result.
# These are for all the starts together: a second or two of partitioning, and of annealing.
_PARTITIONING_WORK, _ANNEALING_WORK = 3_000_000, 75_000_000
_LEAST_PASSES, _MOST_PASSES, _HOTTEST = 20, 300, 1.5
# A search for time has more stages, so it gets this share of the work. Its candidates are compared
# on so many pre-sampled mini-batches, within so many draws.
_TIMED_SHARE, _JUDGING_BATCHES, _JUDGING_DRAWS = 0.5, 100, 2_000_000
_VERTICES_PER_START = 250  # On fewer, the time is all latency, and further starts gain nothing.
_PARTITIONING_SHARE = 0.75  # Of a time limit.
_LIBRARIES = {
    MethodName.AUTO: "metis",
    MethodName.KAHIP: "kahip",
    MethodName.MTKAHYPAR: "mtkahypar",
}


def find_partition(search: PartitionSearch) -> None:
    """Leaves the search without a partition only if there is none, or the time ran out."""
    find_method(METHODS, search.problem, search.options).run(search)
    if search.best is None and search.stop is not Stop.INFEASIBLE:
        _decide_balance(search)


def find_fastest(search: PartitionSearch, workload: Workload) -> None:
    """Offer the one partition with the least modelled time, whatever its cut.

    A method with one result, such as a baseline, supplies the start.
    """
    if not _may_balance(search):
        return
    problem, clock, method = search.problem, _own_clock(search), MethodName(search.method)
    clock.report("partitioning for time")
    timing, found = TimeSearch(search.weighted, workload), []
    starts, schedule = _effort(problem, _TIMED_SHARE)
    starts = min(starts, 1 + len(problem.ids) // _VERTICES_PER_START)
    own = PartitionSearch(search.weighted, clock, search.options, search.effort)
    if method not in _LIBRARIES:
        find_partition(own)

    def begin(seed: int, graph: Arrays) -> Indices:
        if own.best is not None:
            return own.best
        return _first_partition(search, _LIBRARIES.get(method, "metis"), graph, seed, clock)

    for start in range(starts):
        clock.report("partitioning for time", start / starts if starts > 1 else None)
        seed = _seed(search, start)
        if (parts := timing.start(partial(begin, seed), start, schedule, seed, clock)) is not None:
            found.append(parts)
        if _has_run_out(search, clock):
            break
    if starts > 1 and method is MethodName.AUTO and clock.seconds_left:
        _by_metis(own)  # The paper's partition competes too.
        found += [] if own.best is None else [own.best]
    if not found:
        find_partition(search)
        return
    draws = int(workload.counts.drawn.sum()) // workload.counts.batches + 1
    batches = min(max(_JUDGING_DRAWS // draws, 1), _JUDGING_BATCHES, workload.counts.batches)

    @cache
    def seconds(number: int) -> float:
        """Those that the time does not reach are passed over."""
        clock.report("timing the partitions")
        return workload.sampled_seconds(found[number], batches) if clock.seconds_left else math.inf

    def fastest() -> Indices:
        return found[min(range(len(found)), key=seconds) if len(found) > 1 else 0]

    best = fastest()
    if (refined := timing.refined(best, search.options.seed, clock)) is not best:
        found.append(refined)
    for start in range(min(starts, len(found))):
        if not clock.seconds_left:
            break
        seed = _seed(search, start)
        enclosed = timing.with_targets_enclosed(found[start], schedule, seed, clock)
        found += [] if enclosed is None else [enclosed]
    search.offer(fastest())
    _has_run_out(search, clock)


def _first_partition(
    search: PartitionSearch, library: str, graph: Arrays, seed: int, clock: Clock
) -> Indices:
    """The library's partition. If that takes too long, METIS's or else a random one, to anneal."""
    problem, parts = search.problem, None
    if (own := clock.share(0.7)).seconds_left > least_seconds(len(problem.tails)):
        parts = multilevel_partition(library, thinned(graph), problem, seed, own)
    if parts is None:
        search.stop = Stop.TIME_LIMIT
        if is_quick("metis", len(problem.tails)):
            parts = multilevel_partition("metis", graph, problem, seed, clock)
    return _random_owners(problem, seed) if parts is None else parts


def _own_clock(search: PartitionSearch) -> Clock:
    """Some of the time is left for the bound."""
    return search.clock.share(1 if search.options.bound is Bound.NONE else _PARTITIONING_SHARE)


def _seed(search: PartitionSearch, start: int) -> int:
    return (search.options.seed + start) % (MAX_SEED + 1)


def _has_run_out(search: PartitionSearch, clock: Clock) -> bool:
    """If so, the search is marked as cut short."""
    if is_over := not clock.seconds_left:
        search.stop = Stop.TIME_LIMIT
    return is_over


def _effort(problem: Problem, share: float = 1) -> tuple[int, Schedule]:
    """How many starts to make, and how to anneal each."""
    size = len(problem.ids) + 2 * len(problem.tails)
    starts = min(max(int(share * _PARTITIONING_WORK) // size, 1), MOST_STARTS)
    passes = max(min(int(share * _ANNEALING_WORK) // (starts * size), _MOST_PASSES), _LEAST_PASSES)
    return starts, Schedule.of(_HOTTEST, passes)


def _build_milp(search: PartitionSearch) -> "SplittingMilp":
    from tightcut.formulations.gnn.splitting_milp import SplittingMilp

    search.clock.report("building the model")
    with search.effort.timing("build"):
        return SplittingMilp(search.problem)


def _solve_milp(search: PartitionSearch, milp: "SplittingMilp") -> None:
    """The solver gets half of the time; the proof needs the rest."""
    effort, solver, clock = search.effort, search.options.solver, search.clock.budget().share(0.5)
    effort.variables, effort.constraints = model_size(milp.model)
    clock.report(f"solving the model with {solver}")
    stop, has_solution, _ = solve_model(milp.model, solver, clock, effort)
    search.stop = Stop.GAVE_UP if stop is Stop.INFEASIBLE else stop  # Until that is proved.
    if has_solution:
        parts = integers(milp.decode())
        effort.decoded = enforce_balance(search.weighted, parts, search.options.seed)
        search.offer(effort.decoded)


def _by_multistart(method: MethodName, search: PartitionSearch, clock: Clock | None = None) -> None:
    """Several multilevel partitions, annealed and then recombined, to the credit of `method`."""
    if not _may_balance(search):
        return
    weighted, problem, clock = search.weighted, search.problem, clock or _own_clock(search)
    (starts, schedule), members = _effort(problem), []
    for start in range(starts):
        clock.report("partitioning", start / starts if starts > 1 else None)
        seed = _seed(search, start)
        found = _first_partition(search, _LIBRARIES[method], weighted.arrays, seed, clock)
        parts = enforce_balance(weighted, found, seed)
        search.offer(parts, method)
        if parts is not None:
            members.append(cycle(weighted.arrays, parts, problem.part_count, schedule, seed, clock))
            search.offer(members[-1], method)
        if _has_run_out(search, clock):
            return
    if members:
        seed = search.options.seed
        search.offer(
            bred(weighted.arrays, members, problem.part_count, schedule, seed, clock), method
        )
        _has_run_out(search, clock)


def _by_metis(search: PartitionSearch) -> None:
    if _may_balance(search):
        search.clock.report("partitioning")
        graph, seed = search.weighted.arrays, search.options.seed
        parts = multilevel_partition("metis", graph, search.problem, seed, search.clock)
        if parts is None:
            search.stop = Stop.TIME_LIMIT
            parts = enforce_balance(search.weighted, _random_owners(search.problem, seed), seed)
            search.offer(parts, MethodName.RANDOM)
        else:
            _offer_balanced(search, parts)


def _at_random(search: PartitionSearch) -> None:
    if _may_balance(search):
        _offer_balanced(search, _random_owners(search.problem, search.options.seed))


def _random_owners(problem: Problem, seed: int) -> Indices:
    return np.random.default_rng(seed).integers(problem.part_count, size=len(problem.ids))


def _by_milp(search: PartitionSearch) -> None:
    """If the solver does not finish, the default method tries to do better."""
    milp = _build_milp(search)
    if search.options.model_path:
        write_model(milp.model, search.options.model_path, milp.objective_means)
    if _may_balance(search):
        _solve_milp(search, milp)
        if search.best is None or search.stop is not Stop.FINISHED:
            _by_multistart(MethodName.AUTO, search, search.clock.share(0.3))  # Bounds come next.


def _as_given(search: PartitionSearch) -> None:
    problem, weighted = search.problem, search.weighted
    parts = load_assignment(weighted.graph, search.options.assignment, problem.part_count)
    if not search.offer(parts):
        heaviest = int(weighted.part_loads(parts).max())
        share = -(-problem.total_weight // problem.part_count)
        needed = math.ceil(Fraction(1000 * (heaviest - share), share)) / 1000
        raise InputError(
            f"a part of the assignment weighs {heaviest:,}, above the limit of "
            f"{problem.limit:,}; give {option('imbalance', needed)}"
        )


def _with_extra(method: MethodName, name: str) -> Method[PartitionSearch]:
    """The method, its module and its extra all have one name."""
    advice = f'it needs {name}; in the clone, run: pip install ".[{method}]"'
    return Method(partial(_by_multistart, method), lambda _: None if find_spec(method) else advice)


# An obstacle is given the problem, or None before the graph has been read.
METHODS: dict[str, Method[PartitionSearch]] = {
    MethodName.AUTO: Method(partial(_by_multistart, MethodName.AUTO)),
    MethodName.POLYNOMIAL: Method(_by_metis),
    MethodName.METIS: Method(_by_metis),
    MethodName.KAHIP: _with_extra(MethodName.KAHIP, "KaHIP"),
    MethodName.MTKAHYPAR: _with_extra(MethodName.MTKAHYPAR, "Mt-KaHyPar"),
    MethodName.RANDOM: Method(_at_random),
    MethodName.MILP: Method(_by_milp, oversized_program, takes_solver=True, writes_model=True),
    MethodName.GIVEN: Method(_as_given),
}


def _may_balance(search: PartitionSearch) -> bool:
    """False if counting shows that no partition is balanced, which ends the search."""
    if obstacle_to_balance(search.problem):
        search.stop = Stop.INFEASIBLE
    return search.stop is not Stop.INFEASIBLE


def _offer_balanced(search: PartitionSearch, parts: Indices) -> None:
    search.offer(enforce_balance(search.weighted, parts, search.options.seed))


def _decide_balance(search: PartitionSearch) -> None:
    """No heuristic has met the balance, so decide this bin packing by branch and bound."""
    from tightcut.solvers.backends.proof_search import prove

    problem, clock = search.problem, search.clock.budget(0.5)
    weights = [float(weight) for weight, _ in weight_classes(problem)]
    if len(weights) * problem.part_count > MAX_PROGRAM_VARIABLES:
        search.stop = Stop.GAVE_UP
        return
    priorities = np.repeat(weights, problem.part_count).tolist()  # The heaviest are placed first.
    tree = prove(packing_program(problem), None, clock, priorities=priorities)
    if tree.is_complete:
        search.offer_proof(Certificate(packing=tree.proof))
        search.stop = Stop.INFEASIBLE
        return
    parts = None if tree.better is None else from_packing(search.weighted, tree.better)
    if not search.offer(parts, PROOF_SEARCH):
        search.stop_early(clock)
