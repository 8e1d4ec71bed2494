"""The ways to find a partition."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tightcut.certificates.gnn.programs import (
    MAX_PROGRAM_VARIABLES,
    obstacle_to_balance,
    packing_program,
    weight_classes,
)
from tightcut.instances.gnn.graph import integers
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import model_size, solve_model
from tightcut.solvers.gnn.partitioning import partitioners
from tightcut.solvers.gnn.partitioning.annealing import anneal
from tightcut.solvers.gnn.partitioning.balancing import enforce_balance, from_packing
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.gnn.search import Job, Method
from tightcut.solvers.kernel import Indices

if TYPE_CHECKING:
    from tightcut.formulations.gnn.splitting_milp import SplittingMilp

SEARCH_SECONDS = 30
# Work is counted in visits to a vertex or a neighbour, so that a seed always gives one result.
_STARTS_WORK, _MOST_STARTS = 3_000_000, 8
_ANNEALING_WORK, _LEAST_SWEEPS, _MOST_SWEEPS = 300_000_000, 20, 2000
_HEAT, _SWEEPS_FOR_FULL_HEAT = 2.0, 200


def find_partition(job: Job) -> None:
    """Leaves the job without a partition only if there is none, or the time ran out."""
    problem = job.problem
    if job.method is Method.MILP:
        milp = build_milp(job)
        if job.model_path:
            write_model(milp.model, job.model_path)
    if obstacle_to_balance(problem):
        job.stop = Stop.INFEASIBLE
    elif job.method is Method.RANDOM:
        drawn = np.random.default_rng(job.seed).integers(problem.part_count, size=len(problem.ids))
        job.offer(enforce_balance(job.weighted, drawn, job.seed))
    elif job.method in (Method.POLYNOMIAL, Method.METIS):
        job.clock.report("partitioning")
        job.offer(
            enforce_balance(job.weighted, partitioners.metis(job.weighted, job.seed), job.seed)
        )
    else:
        if job.method is Method.MILP:
            solve_milp(job, milp)
        if job.parts is None or job.stop is not Stop.FINISHED:
            _search(job, partitioners.kahip if job.method is Method.KAHIP else partitioners.metis)
    if job.parts is None and job.stop is not Stop.INFEASIBLE:
        _settle_balance(job)


def build_milp(job: Job) -> "SplittingMilp":
    from tightcut.formulations.gnn.splitting_milp import SplittingMilp

    job.clock.report("building the model")
    with job.effort.timing("build"):
        return SplittingMilp(job.problem)


def solve_milp(job: Job, milp: "SplittingMilp") -> None:
    """The solver gets half of the time; the proof needs the rest."""
    job.effort.variables, job.effort.constraints = model_size(milp.model)
    job.clock.report(f"solving the model with {job.solver}")
    clock = job.clock.within(job.search_time(2 * SEARCH_SECONDS).seconds_left / 2)
    stop, has_solution, job.effort.solver_bound = solve_model(milp.model, job.solver, clock)
    job.stop = Stop.GAVE_UP if stop is Stop.INFEASIBLE else stop  # Until that is proved.
    if has_solution:
        job.offer(enforce_balance(job.weighted, integers(milp.decode()), job.seed))


def _search(job: Job, partitioner: Callable[[WeightedGraph, int], Indices]) -> None:
    """Several multilevel partitions, each balanced and annealed."""
    size = len(job.problem.ids) + 2 * len(job.problem.tails)
    starts = min(max(_STARTS_WORK // size, 1), _MOST_STARTS)
    sweeps = min(max(_ANNEALING_WORK // (starts * size), _LEAST_SWEEPS), _MOST_SWEEPS)
    heat = _HEAT * min(1, sweeps / _SWEEPS_FOR_FULL_HEAT)
    for start in range(starts):
        job.clock.report("partitioning", start / starts if starts > 1 else None)
        seed = (job.seed + start) % 2**31
        parts = enforce_balance(job.weighted, partitioner(job.weighted, seed), seed)
        job.offer(parts)
        if not job.clock.seconds_left:
            job.stop = Stop.TIME_LIMIT
            return
        if parts is not None:
            job.offer(anneal(job.weighted, parts, heat, sweeps, seed))


def _settle_balance(job: Job) -> None:
    """No heuristic has met the balance, so decide by branching whether anything can."""
    from tightcut.solvers.backends.proof_search import prove

    problem, clock = job.problem, job.search_time(SEARCH_SECONDS)
    if len(weight_classes(problem)) * problem.part_count > MAX_PROGRAM_VARIABLES:
        job.stop = Stop.GAVE_UP
        return
    program = packing_program(problem)
    # The heaviest vertices decide a packing, so they are placed first.
    weights = [float(weight) for weight, _ in weight_classes(problem)]
    search = prove(program, None, clock, priorities=np.repeat(weights, problem.part_count).tolist())
    if search.is_complete:
        job.certificate, job.stop = replace(job.certificate, packing=search.proof), Stop.INFEASIBLE
    elif search.better is None or not job.offer(from_packing(job.weighted, search.better)):
        job.stop = Stop.GAVE_UP if clock.seconds_left else Stop.TIME_LIMIT
