"""The methods that grow a linear program in HiGHS: cutting planes and column generation."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

from tightcut.certificates.linear_program import LinearProgram
from tightcut.formulations.collective.cut_lp import CutLp
from tightcut.formulations.collective.streams import Allocation, Branching, ModelTooLargeError
from tightcut.formulations.collective.tree_lp import TreeLp
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.lp.column_generation import ColumnGeneration
from tightcut.solvers.collective.lp.cutting_planes import CuttingPlanes
from tightcut.solvers.collective.packing.allocations import NothingCarriedError, realise
from tightcut.solvers.collective.search import Job


def add_cut_lp_bound(job: Job, known: Fraction | None = None) -> Allocation | None:
    """Solve the cut LP for its prices. Return its allocation, unless `known` is as good."""
    with job.effort.timing("build"):
        model = CutLp(job.problem.with_any_trees)
    allocation = CuttingPlanes(model).solve(job.clock, known)
    record_model(job, model.program)
    job.add_prices(allocation.prices, allocation.moats)
    return None if known and allocation.algbw * model.unit <= known else allocation


def by_cut_lp(job: Job, known: Fraction | None = None) -> bool:
    """Return False, with no schedule, if the optimum is no better than `known`."""
    allocation = add_cut_lp_bound(job, known)
    if allocation is None:
        return False
    job.offer(realise(job.problem, allocation, job.clock))
    if job.problem.has_branching_switches:
        close_branching_gap(job)
    return True


def by_column_generation(job: Job, clock: Clock | None = None) -> None:
    with job.effort.timing("build"):
        model = TreeLp(job.problem)
        generation = ColumnGeneration(model)
    if job.schedule is not None:
        generation.add_schedule(job.schedule)
    schedule, certificate, job.stop = generation.solve(clock or job.clock)
    record_model(job, model.program)
    job.offer(schedule)
    job.add_prices(certificate.prices)
    if certificate.cut:
        job.certificate = replace(job.certificate, cut=certificate.cut)


def close_branching_gap(job: Job) -> None:
    """Where the bound counts on branching that the trees do not reach, try other trees."""
    for branching in (Branching.UNUSED, Branching.IN_EVERY_TREE):
        if not job.has_gap:
            return
        allocation = CuttingPlanes(CutLp(job.problem, branching)).solve(job.clock)
        with suppress(NothingCarriedError):  # Some switch is out of every tree's reach.
            job.offer(realise(job.problem, allocation, job.clock))
    if job.has_gap:
        with suppress(ModelTooLargeError):
            by_column_generation(job, job.search_monitor())
        if not job.has_gap:
            job.stop = Stop.FINISHED


def record_model(job: Job, program: LinearProgram) -> None:
    """Note the size of the job's first model, and write it if that was asked for."""
    if job.effort.variables is None:
        job.effort.variables, job.effort.constraints = len(program.variables), len(program.rows)
        if job.model_path:
            write_model(program, job.model_path)
