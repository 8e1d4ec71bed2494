"""The methods that grow a linear program in HiGHS: cutting planes and column generation."""

from contextlib import suppress
from fractions import Fraction

from tightcut.formulations.collective.cut_lp import CutLp
from tightcut.formulations.collective.streams import Allocation, Branching, ModelTooLargeError
from tightcut.formulations.collective.tree_lp import TreeLp
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.lp.column_generation import ColumnGeneration
from tightcut.solvers.collective.lp.cutting_planes import CuttingPlanes
from tightcut.solvers.collective.packing.allocations import NothingCarriedError, realise
from tightcut.solvers.collective.search import MethodName, Search


def add_cut_lp_bound(
    search: Search, clock: Clock, known: Fraction | None = None
) -> Allocation | None:
    """Solve the cut LP for its prices. Return its allocation, unless `known` is as good."""
    with search.effort.timing("build"):
        model = CutLp(search.problem.with_any_trees)
    allocation = CuttingPlanes(model).solve(clock, known)
    record_model(search, model)
    search.add_prices(allocation.prices, allocation.moats)
    return None if known and allocation.algbw * model.unit <= known else allocation


def by_cut_lp(search: Search, clock: Clock, known: Fraction | None = None) -> None:
    """No schedule is made if the optimum is no better than an algbw that is `known`."""
    if allocation := add_cut_lp_bound(search, clock, known):
        schedule = realise(search.problem, allocation, search.clock, search.note_time_limit)
        search.offer(schedule, MethodName.CUT_LP)
        if search.problem.has_branching_switches:
            close_branching_gap(search)


def by_column_generation(search: Search, clock: Clock | None = None) -> None:
    with search.effort.timing("build"):
        model = TreeLp(search.problem)
        generation = ColumnGeneration(model)
    if search.best is not None:
        generation.add_schedule(search.best)
    schedule, certificate, search.stop = generation.solve(clock or search.clock)
    record_model(search, model)
    search.offer(schedule, MethodName.COLUMN_GENERATION)
    search.add_prices(certificate.prices)
    search.add_cut(certificate.cut)


def close_branching_gap(search: Search) -> None:
    """Where the bound counts on branching that the trees do not reach, try other trees."""
    for branching in (Branching.UNUSED, Branching.IN_EVERY_TREE):
        if not search.has_gap:
            return
        allocation = CuttingPlanes(CutLp(search.problem, branching)).solve(search.clock)
        with suppress(NothingCarriedError):  # Some switch is out of every tree's reach.
            search.offer(realise(search.problem, allocation, search.clock), MethodName.CUT_LP)
    if search.has_gap:
        with suppress(ModelTooLargeError):
            by_column_generation(search, search.budget(1 / 2))
        if not search.has_gap:
            search.stop = Stop.FINISHED


def record_model(search: Search, model: CutLp | TreeLp) -> None:
    """Note the size of the search's first model, and write it if that was asked for."""
    if search.effort.variables is None:
        program = model.program
        search.effort.variables, search.effort.constraints = (
            len(program.variables),
            len(program.rows),
        )
        if search.options.model_path:
            meaning = f"minus algbw, in units of {model.unit} GB/s"
            write_model(program, search.options.model_path, meaning)
