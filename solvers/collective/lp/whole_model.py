"""The methods that hand a whole Pyomo or CVXPY model to any solver."""

from collections.abc import Sequence
from fractions import Fraction

from tightcut.certificates.collective.counting import (
    MAX_COUNTING_VARIABLES,
    counting_program,
    counting_size,
)
from tightcut.formulations.collective.streams import Allocation
from tightcut.formulations.collective.throughput import ThroughputModel
from tightcut.formulations.index import find_model
from tightcut.instances.collective.problem import Problem
from tightcut.schedules.collective.solution import CountingProof
from tightcut.schedules.envelope import Kind
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.model_files import write_model
from tightcut.solvers.backends.modellers import model_size, solve_model
from tightcut.solvers.backends.proof_search import prove
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.packing.allocations import realise
from tightcut.solvers.collective.search import MethodName, Search
from tightcut.solvers.search import PROOF_SEARCH


def build_model(search: Search, method: MethodName) -> ThroughputModel:
    search.clock.step("building the model")
    build: type[ThroughputModel] = find_model(Kind.COLLECTIVE, method, search.problem)
    with search.effort.timing("build"):
        return build(search.problem)


def solve_and_decode(
    search: Search, formulated: ThroughputModel, method: MethodName, clock: Clock
) -> None:
    search.effort.variables, search.effort.constraints = model_size(formulated.model)
    if search.options.model_path:
        write_model(formulated.model, search.options.model_path, formulated.objective_means)
    clock.step(f"solving the model with {search.options.solver}")
    search.stop, has_solution, _ = solve_model(
        formulated.model, search.options.solver, clock, search.effort, formulated.as_value
    )
    if has_solution:
        decode(search, formulated, method)


def decode(search: Search, formulated: ThroughputModel, method: MethodName) -> None:
    """A solution that the solver has found is turned into trees even if the time is up."""
    clock = search.clock.unlimited()
    clock.step("making the solution exact")
    allocation = formulated.decode()
    search.effort.decoded = realise(formulated.problem, allocation, clock)
    search.offer(search.effort.decoded, method)
    if not search.problem.has_branching_switches:  # There, prices prove nothing without moats.
        search.add_prices(allocation.prices)


def prove_tree_count_optimal(search: Search, clock: Clock, *, improve: bool = True) -> None:
    """Show by branching that no K-tree schedule is faster, or with `improve` take one that is."""
    problem = search.problem
    while search.has_gap and counting_size(problem) <= MAX_COUNTING_VARIABLES:
        attempt = prove(counting_program(problem, search.algbw), None, clock)
        if attempt.is_complete:
            search.add_counting_proof(CountingProof(search.algbw, attempt.proof))
            search.stop = Stop.FINISHED
        elif attempt.better is None:
            search.stop_early(clock)
        elif improve:
            better = realise(problem, decode_counts(problem, attempt.better), search.clock)
            if search.offer(better, PROOF_SEARCH):
                continue
        return


def decode_counts(problem: Problem, values: Sequence[float]) -> Allocation:
    """The link counts that stand first in a solution of the counting program."""
    (operation,), links = problem.operations, len(problem.topology.links)
    allocation = Allocation(root_rates={0: operation.shards_or_equal})
    for position, phase in enumerate(operation.collective.phases):
        counts = values[position * links : (position + 1) * links]
        allocation.capacity[0, phase] = [Fraction(round(count)) for count in counts]
    return allocation
