"""The 3D-parallel strategy that trains a model fastest on each wafer, in the bandwidth model."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache, partial

from tightcut.instances.collective.hardware.fred_presets import FRED_PRESETS, NPUS
from tightcut.instances.errors import InputError, option
from tightcut.instances.wafer.strategy import Strategy, strategies
from tightcut.instances.wafer.workloads import Machine, Mode, Workload
from tightcut.schedules.wafer.iteration import Cost, Estimate, Traffic, check_strategy, iteration
from tightcut.solvers.clock import Clock
from tightcut.solvers.wafer.optimal_mesh import OptimalMesh, least_cost

OPTIMAL_MESH = "fred-mesh, optimal"


def best_estimates(
    workload: Workload, machine: Machine, mesh: OptimalMesh, clock: Clock
) -> Iterator[Estimate]:
    """For each fabric, the workload's own strategy if it has one, and else the best that fits."""
    candidates = _candidates(workload, machine)
    costs: dict[str, Cost] = {name: partial(_usual_cost, name) for name in FRED_PRESETS}
    for fabric, cost in (costs | {OPTIMAL_MESH: mesh.cost}).items():
        clock.report(f"modelling {fabric}")
        yield _best(workload, candidates, fabric, cost, machine)


@cache
def _usual_cost(fabric: str, traffic: Traffic, strategy: Strategy) -> Fraction:
    return traffic.loads(strategy, fabric).time


def _candidates(workload: Workload, machine: Machine) -> list[Strategy]:
    if workload.strategy is not None:
        check_strategy(workload, workload.strategy, machine)
        return [workload.strategy]
    fitting = []
    for strategy in (one for workers in range(1, NPUS + 1) for one in strategies(workers)):
        try:
            check_strategy(workload, strategy, machine)
        except InputError:
            continue
        fitting.append(strategy)
    if not fitting:
        raise InputError(
            f"no strategy fits the NPUs' memory; use {option('mode', Mode.STREAMING)} or raise "
            f"{option('memory')}"
        )
    return fitting


def _best(
    workload: Workload, candidates: Sequence[Strategy], fabric: str, cost: Cost, machine: Machine
) -> Estimate:
    """Best first by an upper bound on the throughput, skipping those that cannot win."""

    def estimate(strategy: Strategy, cost: Cost) -> Estimate:
        return Estimate(workload, fabric, strategy, iteration(workload, strategy, cost, machine))

    optimistic: Cost = least_cost if fabric == OPTIMAL_MESH else lambda *_: Fraction(0)
    bounds = [estimate(strategy, optimistic) for strategy in candidates]
    first, *others = sorted(bounds, key=lambda bound: -bound.throughput)
    best = estimate(first.strategy, cost)
    for bound in others:
        if bound.throughput > best.throughput:
            best = max(best, estimate(bound.strategy, cost), key=lambda one: one.throughput)
    return best
