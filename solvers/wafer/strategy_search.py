"""The parallel strategy that trains a model fastest on each wafer, in the model of an iteration."""

from collections.abc import Iterator, Sequence

from tightcut.instances.errors import InputError, option
from tightcut.instances.wafer.astra import Profile
from tightcut.instances.wafer.strategy import Strategy, strategies
from tightcut.instances.wafer.workloads import Machine, Mode, Workload
from tightcut.schedules.wafer.iteration import Estimate, check_strategy, estimate
from tightcut.schedules.wafer.link_loads import Cost, Fabric
from tightcut.schedules.wafer.traffic import Costs, usual_costs
from tightcut.solvers.clock import Clock
from tightcut.solvers.wafer.optimal_mesh import OPTIMAL_MESH, OptimalMesh


def best_estimates(
    workload: Workload, machine: Machine, fabrics: Sequence[Fabric], mesh: OptimalMesh, clock: Clock
) -> Iterator[Estimate]:
    """For each fabric, the workload's own strategy if it has one, and else the best that fits."""
    candidates = _candidates(workload, machine, len(mesh.mesh.seats))

    def best(fabric: str, costs: Costs, optimistic: Costs) -> Estimate:
        """Best first by a lower bound on the time, skipping those that cannot win."""
        clock.report(f"modelling {fabric}")
        bounds = [estimate(workload, one, fabric, optimistic, machine) for one in candidates]
        first, *others = sorted(bounds, key=Estimate.per_sample)
        found = estimate(workload, first.strategy, fabric, costs, machine)
        for bound in others:
            if bound.per_sample() < found.per_sample():
                other = estimate(workload, bound.strategy, fabric, costs, machine)
                found = min(found, other, key=Estimate.per_sample)
        if not found.per_sample():
            raise InputError(f"under {found.strategy}, it neither computes nor sends anything")
        return found

    for fabric in fabrics:
        yield best(fabric.design.name, usual_costs(fabric), lambda *_: Cost())
    yield best(OPTIMAL_MESH, mesh.cost, mesh.least_cost)


def _candidates(workload: Workload, machine: Machine, npus: int) -> list[Strategy]:
    model, strategy = workload.model, workload.strategy
    if strategy is None and isinstance(model, Profile):
        if model.mp is None:
            raise InputError(f"the file does not say its MP; give {option('strategy')}")
        strategy = Strategy(model.mp or npus, max(1, npus // (model.mp or npus)), 1)
    if strategy is not None:
        check_strategy(workload, strategy, machine, npus)
        return [strategy]
    if machine.compute_time is not None:
        raise InputError(f"{option('compute_time')} is for one strategy; give {option('strategy')}")
    fitting = []
    for one in strategies(range(1, npus + 1), getattr(model, "experts", 1)):
        try:
            check_strategy(workload, one, machine, npus)
        except InputError:
            continue
        fitting.append(one)
    if not fitting:
        raise InputError(
            f"no strategy fits the NPUs' memory; use {option('mode', Mode.STREAMING)} or raise "
            f"{option('memory')}"
        )
    return fitting
