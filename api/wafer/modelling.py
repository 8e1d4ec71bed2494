"""`bandwidth` and `train`: what the wafers of the FRED paper deliver, from their link loads."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial

from tightcut.instances.collective.hardware.fred_presets import FRED_PRESETS, NPUS
from tightcut.instances.errors import InputError, located
from tightcut.instances.exact import Number
from tightcut.instances.wafer.documents import Source
from tightcut.instances.wafer.strategy import Strategy, StrategySource, make_strategy, strategies
from tightcut.instances.wafer.workloads import (
    WORKLOADS,
    Machine,
    Workload,
    load_workload,
    with_options,
    within,
)
from tightcut.reports.wafer.bandwidth import Bandwidths, bandwidth_table
from tightcut.reports.wafer.training import OPTIMAL_MESH, Estimate, Training
from tightcut.schedules.wafer.iteration import Cost, Traffic, check_strategy, iteration
from tightcut.solvers.clock import Progress
from tightcut.wafer.optimal_mesh import OptimalMesh, least_cost

_PAPER_STRATEGIES = (Strategy(20, 1, 1), Strategy(2, 5, 2))


def bandwidth(strategy: StrategySource | None = None) -> Bandwidths:
    """Each phase's bandwidth and traffic per NPU on each wafer, and the streaming hotspot.

    By default for the two strategies that the paper tabulates.
    """
    chosen = _PAPER_STRATEGIES if strategy is None else (make_strategy(strategy),)
    for degrees in chosen:
        degrees.check_fits(NPUS, "NPUs on the wafer")
    return bandwidth_table(chosen)


def train(
    model: Source | None = None,
    *,
    strategy: StrategySource | None = None,
    search: bool = False,
    mode: str | None = None,
    batch: int | None = None,
    global_batch: int | None = None,
    microbatches: int | None = None,
    tflops: Number = 1000,
    memory: Number = 80,
    overlap: Number = 0,
    progress: Progress | None = None,
) -> Training:
    """The modelled time of a training iteration on each wafer, and on an optimally scheduled mesh.

    Args:
        model: "resnet-152", "transformer-17b", "gpt-3", "transformer-1t", a model file or its
            contents. By default, all four.
        strategy: The degrees (MP, DP, PP). By default the model's own; if it has none, a search.
        search: Give each fabric the strategy that trains the most samples a second on it.
        mode: "stationary" or "streaming" weights.
        batch: The samples of one replica in an iteration.
        global_batch: In its place, the samples of all replicas together.
        microbatches: The parts in which a replica's samples pass down the pipeline.
        tflops: What one NPU sustains, in TFLOP/s.
        memory: One NPU's memory, in GB.
        overlap: The part of the DP or streaming time, from 0 to 1, that may hide behind compute.
    """
    if search and strategy is not None:
        raise InputError("give either --strategy or --search")
    machine = Machine(
        within(tflops, "--tflops", "1e-3", "1e12"),
        within(memory, "--memory", "1e-3", "1e12"),
        within(overlap, "--overlap", "0", "1"),
    )
    options = {"mode": mode, "batch": batch, "microbatches": microbatches, "strategy": strategy}
    options["global_batch"] = global_batch
    mesh, estimates = OptimalMesh(), []
    costs: dict[str, Cost] = {name: partial(_usual_cost, name) for name in FRED_PRESETS}
    for stated in WORKLOADS.values() if model is None else [load_workload(model)]:
        with located(stated.name):
            workload = with_options(replace(stated, strategy=None) if search else stated, options)
            candidates = _candidates(workload, machine)
        if workload != stated:  # The paper's figures are for its own strategy and batch.
            workload = replace(workload, published=())
        for fabric, cost in (costs | {OPTIMAL_MESH: mesh.cost}).items():
            if progress:
                progress(f"modelling {fabric}", None)
            estimates.append(_best(workload, candidates, fabric, cost, machine))
    return Training(estimates, machine, mesh.is_proved)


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
            "no strategy fits the NPUs' memory; use --mode streaming or raise --memory"
        )
    return fitting


def _best(
    workload: Workload, candidates: Sequence[Strategy], fabric: str, cost: Cost, machine: Machine
) -> Estimate:
    """Strategies go in the order of an optimistic estimate, until none can beat the best so far."""

    def estimate(strategy: Strategy, cost: Cost) -> Estimate:
        return Estimate(workload, fabric, strategy, iteration(workload, strategy, cost, machine))

    optimistic: Cost = least_cost if fabric == OPTIMAL_MESH else lambda *_: Fraction(0)
    hopes = [estimate(strategy, optimistic) for strategy in candidates]
    first, *others = sorted(hopes, key=lambda hope: -hope.throughput)
    best = estimate(first.strategy, cost)
    for hope in others:
        if hope.throughput > best.throughput:
            best = max(best, estimate(hope.strategy, cost), key=lambda one: one.throughput)
    return best
