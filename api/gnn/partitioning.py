"""`partition` and `formulate`."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any, Unpack

from tightcut.certificates.gnn.verdict import check
from tightcut.gnn.stating import ProblemOptions, Stated, state_problem
from tightcut.instances.errors import InputError, choose
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath
from tightcut.instances.gnn.graph import integers
from tightcut.instances.gnn.loading import GraphSource
from tightcut.instances.gnn.problem import MAX_SEED, MAX_VERTICES
from tightcut.instances.gnn.vertex_data import load_assignment
from tightcut.reports.gnn.result import Findings, Result
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.gnn import methods
from tightcut.solvers.gnn.bounds import proving as bounds
from tightcut.solvers.gnn.partitioning.partitioners import require_kahip
from tightcut.solvers.gnn.partitioning.shuffle_refinement import ShuffleModel, check_shuffle_size
from tightcut.solvers.gnn.search import Bound, Job, Method, Objective
from tightcut.solvers.kernel import Indices
from tightcut.solvers.milp_options import check_milp_options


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
    chosen, proof = choose(Method, method, "method"), choose(Bound, bound, "bound")
    refines = choose(Objective, objective, "objective") is Objective.SHUFFLE
    seed = whole(seed, "the seed", 0, MAX_SEED)
    roots = None if roots is None else whole(roots, "--roots", 1, MAX_VERTICES)
    if assignment is not None and chosen is Method.AUTO:
        chosen = Method.GIVEN
    if (assignment is not None) != (chosen is Method.GIVEN):
        raise InputError("--assignment goes with --method given, and with no other")
    if chosen is Method.KAHIP:
        require_kahip()
    check_milp_options(chosen, solver, write_model)
    with effort.timing("build"):
        stated = state_problem(graph, parts, seed, clock, refines, **options)
    job = Job(stated.weighted, clock, chosen, seed, solver, write_model, effort)
    bounds.check_sizes(job.problem, chosen, proof, roots)
    if refines:
        check_shuffle_size(
            len(job.problem.ids), job.problem.part_count, len(stated.sampler.fanouts)
        )
    findings = Findings()
    with effort.timing("solve"):
        if assignment is None:
            methods.find_partition(job)
        else:
            _adopt(job, load_assignment(job.weighted.graph, assignment, job.problem.part_count))
        if refines:
            findings = Findings(shuffled_rows=_refine(job, stated))
        # A baseline must stay what it is, even if the proof comes upon something better.
        improve = chosen in (Method.AUTO, Method.MILP) and not refines
        bounds.prove_bounds(job, proof, roots, improve=improve)
    return _checked(job, findings)


def _adopt(job: Job, parts: Indices) -> None:
    if not job.offer(parts):
        heaviest = int(job.weighted.part_loads(parts).max())
        share = -(-job.problem.total_weight // job.problem.part_count)
        needed = math.ceil(Fraction(1000 * (heaviest - share), share)) / 1000
        raise InputError(
            f"a part of the assignment weighs {heaviest:,}, above the limit of "
            f"{job.problem.limit:,}; give --imbalance {needed}"
        )


def _refine(job: Job, stated: Stated) -> tuple[float, float] | None:
    if job.parts is None or stated.counts is None:
        return None
    model = ShuffleModel(job.weighted, stated.sampler, stated.counts)
    before = model.rows(job.parts)
    job.parts = model.refined(job.parts, job.seed, job.clock)
    return before, model.rows(job.parts)


def _checked(job: Job, findings: Findings) -> Result:
    """The one way from a solver's work to a result."""
    job.clock.report("checking")
    with job.effort.timing("check"):
        solution = job.solution
        return Result(solution, check(solution), job.effort, findings)


class Formulation:
    """The Pyomo `model` of a splitting problem and its decoder, as `formulate` returns them.

    A result's status and bound refer to the problem without your changes, so its gap is what
    they cost.
    """

    def __init__(self, stated: Stated) -> None:
        self._stated = stated
        self._milp = methods.build_milp(self._job(None))

    @property
    def model(self) -> Any:
        return self._milp.model

    def write(self, path: FilePath) -> None:
        """Write the model as it now stands, as LP or MPS according to the file's name."""
        write_model(self.model, path)

    def solve(self, solver: str = DEFAULT_SOLVER, *, time_limit: float | None = None) -> Result:
        """Solve the model as it now stands, decode it and check the partition."""
        job = replace(self._job(time_limit), solver=solver)
        with job.effort.timing("solve"):
            methods.solve_milp(job, self._milp)
        return self._certified(job)

    def decode(self) -> Result:
        """The checked partition in a model that you have solved yourself."""
        return self._certified(replace(self._job(None), parts=integers(self._milp.decode())))

    def _job(self, time_limit: float | None) -> Job:
        return Job(self._stated.weighted, Clock.start(time_limit), Method.MILP)

    def _certified(self, job: Job) -> Result:
        with job.effort.timing("solve"):
            bounds.prove_bounds(job, Bound.AUTO, improve=False)
        return _checked(job, Findings())


def formulate(
    graph: GraphSource, parts: int, *, seed: int = 0, **options: Unpack[ProblemOptions]
) -> Formulation:
    """The integer program, unsolved. The arguments are as for `partition`."""
    stated = state_problem(graph, parts, whole(seed, "the seed", 0, MAX_SEED), Clock(), **options)
    bounds.check_sizes(stated.weighted.problem, Method.MILP, Bound.AUTO, None)
    return Formulation(stated)
