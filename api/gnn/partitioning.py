"""`partition` and `formulate`."""

from dataclasses import replace
from typing import Any, Unpack

from tightcut.certificates.gnn.verdict import check
from tightcut.gnn.stating import ProblemOptions, state_problem
from tightcut.instances.errors import InputError, choose, option
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath
from tightcut.instances.gnn.graph import integers, packed
from tightcut.instances.gnn.loading import GraphSource
from tightcut.instances.gnn.problem import MAX_SEED, MAX_VERTICES
from tightcut.reports.gnn.result import Findings, Result
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.gnn import methods
from tightcut.solvers.gnn.bounds.proving import check_bound_size, oversized_program, prove_bounds
from tightcut.solvers.gnn.partitioning.shuffle_refinement import ShuffleModel, check_shuffle_size
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.gnn.search import (
    Bound,
    MethodName,
    Objective,
    PartitionOptions,
    PartitionSearch,
)
from tightcut.solvers.search import find_method


def partition(
    graph: GraphSource,
    parts: int,
    *,
    method: str = "auto",
    assignment: Any = None,
    objective: str = "cut",
    bound: str = "auto",
    roots: int | None = None,
    solver: str = DEFAULT_SOLVER,
    time_limit: float | None = None,
    write_model: FilePath | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """A balanced partition with a small cut, and a proved bound on the least possible cut.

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
        load: Balance the "edges" aggregated (the default) or the "vertices" computed.
        method: "auto", "polynomial" (or "metis"), "kahip", "random" or "milp".
        assignment: A partition of your own to judge, by id, in order, or as its file.
        objective: "shuffle" goes on to refine for the rows sent between parts.
        bound: "auto", "flow", "sdp", "tree" or "none".
        roots: The number of flows. More give a better bound and a larger file.
        solver: For "milp", any solver that Pyomo finds.
        time_limit: Seconds, after which the best that has been found is returned.
        write_model: A .lp or .mps file to write the model of "milp" to.
        progress: Called now and then with the stage and the part of it done, or None.
    """
    clock, effort = Clock.start(time_limit, progress), Effort()
    chosen, proof = choose(MethodName, method, "method"), choose(Bound, bound, "bound")
    refines = choose(Objective, objective, "objective") is Objective.SHUFFLE
    seed = whole(seed, "the seed", 0, MAX_SEED)
    roots = None if roots is None else whole(roots, option("roots"), 1, MAX_VERTICES)
    if assignment is not None and chosen is MethodName.AUTO:
        chosen = MethodName.GIVEN
    if (assignment is not None) != (chosen is MethodName.GIVEN):
        given = option("method", MethodName.GIVEN)
        raise InputError(f"{option('assignment')} goes with {given}, and with no other")
    how = PartitionOptions(chosen, solver, write_model, seed, proof, roots, assignment)
    find_method(methods.METHODS, None, how)  # Reading a graph can take minutes, so refuse first.
    with effort.timing("build"):
        weighted, sampler, counts = state_problem(graph, parts, seed, clock, refines, **options)
    search, findings = PartitionSearch(weighted, clock, how, effort), Findings()
    check_bound_size(search.problem, how)
    if refines:
        check_shuffle_size(search.problem)
    with effort.timing("solve"):
        methods.find_partition(search)
        if refines and counts is not None and search.best is not None:
            model = ShuffleModel(weighted, sampler, counts)
            before, refined = search.best, model.refined(search.best, seed, clock)
            findings = Findings(shuffled_rows=(model.rows(before), model.rows(refined)))
            search = search.restarted_from(refined)
        # A baseline must stay what it is, even if the proof comes upon something better.
        prove_bounds(search, improve=chosen in (MethodName.AUTO, MethodName.MILP) and not refines)
    return _checked(search, findings)


def _checked(search: PartitionSearch, findings: Findings) -> Result:
    """The one way from a search to a result."""
    search.clock.report("checking")
    with search.effort.timing("check"):
        solution = search.solution
        return Result(solution, check(solution), search.effort, findings)


class Formulation:
    """The Pyomo `model` of a splitting problem and its decoder, as `formulate` returns them.

    A result's status and bound refer to the problem without your changes, so its gap is what
    they cost.
    """

    def __init__(self, weighted: WeightedGraph) -> None:
        self._weighted = weighted
        self._milp = methods.build_milp(self._search())

    @property
    def model(self) -> Any:
        return self._milp.model

    def write(self, path: FilePath) -> None:
        """Write the model as it now stands, as LP or MPS according to the file's name."""
        write_model(self.model, path)

    def solve(self, solver: str = DEFAULT_SOLVER, *, time_limit: float | None = None) -> Result:
        """Solve the model as it now stands, decode it and check the partition."""
        search = self._search(solver, time_limit)
        with search.effort.timing("solve"):
            methods.solve_milp(search, self._milp)
        return self._certified(search)

    def decode(self) -> Result:
        """The checked partition in a model that you have solved yourself."""
        search, parts = self._search(), integers(self._milp.decode())
        if not search.offer(parts):  # The checker says which part is too heavy.
            check(replace(search.solution, parts=packed(parts)))
        return self._certified(search)

    def _search(
        self, solver: str = DEFAULT_SOLVER, time_limit: float | None = None
    ) -> PartitionSearch:
        options = PartitionOptions(MethodName.MILP, solver)
        return PartitionSearch(self._weighted, Clock.start(time_limit), options)

    def _certified(self, search: PartitionSearch) -> Result:
        with search.effort.timing("solve"):
            prove_bounds(search, improve=False)
        return _checked(search, Findings())


def formulate(
    graph: GraphSource, parts: int, *, seed: int = 0, **options: Unpack[ProblemOptions]
) -> Formulation:
    """The integer program, unsolved. The arguments are as for `partition`."""
    stated = state_problem(graph, parts, whole(seed, "the seed", 0, MAX_SEED), Clock(), **options)
    if reason := oversized_program(stated.weighted.problem):
        raise InputError(f"the integer program is too large: {reason}")
    return Formulation(stated.weighted)
