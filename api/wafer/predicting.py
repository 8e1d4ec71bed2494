"""`bandwidth` and `train`: what the wafers of the FRED paper deliver, from their link loads."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from tightcut.collective.solving import solve
from tightcut.instances.collective.hardware.fred_presets import NPUS
from tightcut.instances.collective.problem import Group
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, located, option
from tightcut.instances.exact import Number
from tightcut.instances.wafer.documents import Source
from tightcut.instances.wafer.strategy import Strategy, StrategySource, make_strategy
from tightcut.instances.wafer.workloads import (
    WORKLOADS,
    Machine,
    load_workload,
    with_options,
    within,
)
from tightcut.reports.wafer.bandwidth import Bandwidths
from tightcut.reports.wafer.training import Training
from tightcut.schedules.status import Status
from tightcut.schedules.wafer.bandwidth import hotspots, rates
from tightcut.schedules.wafer.iteration import Estimate
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.wafer.optimal_mesh import OptimalMesh
from tightcut.solvers.wafer.strategy_search import best_estimates

_PAPER_STRATEGIES = (Strategy(20, 1, 1), Strategy(2, 5, 2))


def bandwidth(strategy: StrategySource | None = None) -> Bandwidths:
    """Each phase's bandwidth and traffic per NPU on each wafer, and the streaming hotspot.

    By default for the two strategies that the paper tabulates.
    """
    chosen = _PAPER_STRATEGIES if strategy is None else (make_strategy(strategy),)
    for degrees in chosen:
        degrees.check_fits(NPUS, "NPUs on the wafer")
    return Bandwidths(rates(chosen), hotspots())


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
        raise InputError(f"give either {option('strategy')} or {option('search')}")
    machine = Machine(
        within(tflops, option("tflops"), "1e-3", "1e12"),
        within(memory, option("memory"), "1e-3", "1e12"),
        within(overlap, option("overlap"), "0", "1"),
    )
    options = {"mode": mode, "batch": batch, "microbatches": microbatches, "strategy": strategy}
    options["global_batch"] = global_batch
    mesh, estimates = OptimalMesh(_solve_groups), list[Estimate]()
    for stated in WORKLOADS.values() if model is None else [load_workload(model)]:
        with located(stated.name):
            workload = with_options(replace(stated, strategy=None) if search else stated, options)
            if workload != stated:  # The paper's figures are for its own strategy and batch.
                workload = replace(workload, published=())
            estimates += best_estimates(workload, machine, mesh, Clock(progress=progress))
    return Training(estimates, machine, mesh.is_proved)


def _solve_groups(mesh: Topology, groups: Sequence[Group], clock: Clock) -> tuple[Fraction, bool]:
    result = solve(mesh, groups=groups, time_limit=clock.seconds_left)
    return result.algbw or Fraction(0), result.status is Status.OPTIMAL
