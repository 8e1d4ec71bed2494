"""`bandwidth`, `train` and `paper`: what a wafer delivers, from its link loads."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product
from typing import Unpack

from tightcut.collective.solving import solve
from tightcut.instances.collective.problem import Group
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, located, option
from tightcut.instances.exact import Number
from tightcut.instances.wafer.astra import Profile
from tightcut.instances.wafer.design import MESH, PRESETS, WaferOptions, load_design
from tightcut.instances.wafer.documents import Source
from tightcut.instances.wafer.published import SPEEDUPS, SWEEP_BATCH, SWEEPS
from tightcut.instances.wafer.strategy import Strategy, StrategySource, make_strategy, strategies
from tightcut.instances.wafer.workloads import (
    WORKLOADS,
    Machine,
    Workload,
    load_workload,
    with_options,
    within,
)
from tightcut.reports.text import counted, decimal
from tightcut.reports.wafer.bandwidth import Bandwidths
from tightcut.reports.wafer.paper import Account
from tightcut.reports.wafer.training import Training
from tightcut.schedules.status import Status
from tightcut.schedules.wafer.bandwidth import hotspot, rates
from tightcut.schedules.wafer.iteration import Estimate, estimate
from tightcut.schedules.wafer.link_loads import Fabric, fabric_of
from tightcut.schedules.wafer.traffic import usual_costs
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.wafer.optimal_mesh import OPTIMAL_MESH, OptimalMesh
from tightcut.solvers.wafer.strategy_search import best_estimates

_PAPER_STRATEGIES = (Strategy(20, 1, 1), Strategy(2, 5, 2))
_PAPERS_NPUS = 20


def bandwidth(
    strategy: StrategySource | None = None, **hardware: Unpack[WaferOptions]
) -> Bandwidths:
    """Each phase's bandwidth and traffic per NPU on each wafer, and the streaming hotspot.

    Args:
        strategy: By default, on 20 NPUs the two that the paper tabulates, and otherwise each that
            fills the wafer.
        hardware: As for `route`. A `wafer` is set beside the mesh of its NPUs. Without one, the
            other keywords change all five of the paper's.
    """
    fabrics = _fabrics(hardware)
    mesh, npus = fabrics[0], len(fabrics[0].seats)
    chosen = _PAPER_STRATEGIES if npus == _PAPERS_NPUS else [*strategies([npus])]
    if strategy is not None:
        chosen = [make_strategy(strategy)]
        chosen[0].check_fits(npus, "NPUs on the wafer")
    controllers = counted(mesh.design.io_controllers, "I/O controller")
    title = f"{controllers}, each broadcasting at {decimal(mesh.design.io_rate)} GB/s"
    return Bandwidths(rates(chosen, fabrics), [hotspot(f) for f in fabrics if f.controllers], title)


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
    compute_time: Number | None = None,
    progress: Progress | None = None,
    **hardware: Unpack[WaferOptions],
) -> Training:
    """The modelled time of a training iteration on each wafer, and on an optimally scheduled mesh.

    Args:
        model: "resnet-152", "transformer-17b", "gpt-3", "transformer-1t", a model file or its
            contents, or a workload of ASTRA-sim. By default, all four.
        strategy: The degrees (MP, DP, PP), and perhaps EP. By default the model's own; if it has
            none, or is one of the four on a wafer of another size, a search.
        search: Give each fabric the strategy that trains the most samples a second on it.
        mode: "stationary" or "streaming" weights.
        batch: The samples of one replica in an iteration.
        global_batch: In its place, the samples of all replicas together.
        microbatches: The parts in which a replica's samples pass down the pipeline.
        tflops: What one NPU sustains, in TFLOP/s.
        memory: One NPU's memory, in GB.
        overlap: The part of the DP time, from 0 to 1, that may hide behind compute.
        compute_time: The seconds for which an NPU computes in an iteration, if you know them.
        hardware: As for `bandwidth`.
    """
    if search and strategy is not None:
        raise InputError(f"give either {option('strategy')} or {option('search')}")
    machine = Machine(
        within(tflops, option("tflops"), "1e-3", "1e12"),
        within(memory, option("memory"), "1e-3", "1e12"),
        within(overlap, option("overlap"), "0", "1"),
        None
        if compute_time is None
        else within(compute_time, option("compute_time"), "1e-12", "1e12"),
    )
    options = {"mode": mode, "batch": batch, "microbatches": microbatches, "strategy": strategy}
    options["global_batch"] = global_batch
    fabrics = _fabrics(hardware)
    mesh, estimates = OptimalMesh(fabrics[0], solve_groups, Clock()), list[Estimate]()
    is_papers_wafer = all(value is None for value in hardware.values())
    published = {}
    for stated in WORKLOADS.values() if model is None else [load_workload(model)]:
        name, is_preset = stated.model.name, stated in WORKLOADS.values()
        with located(name):
            if isinstance(stated.model, Profile) and (
                search or global_batch or batch or microbatches
            ):
                raise InputError("the file's times are for one strategy and one batch")
            is_open = search or (is_preset and len(mesh.mesh.seats) != _PAPERS_NPUS)
            workload = with_options(replace(stated, strategy=None) if is_open else stated, options)
            # What the paper says and reports is for its own strategy, batch and wafers.
            is_papers = is_preset and is_papers_wafer and workload == stated
            published[name] = SPEEDUPS[name] if is_papers else {}
            if not is_papers or machine.tflops != Machine.tflops:
                workload = replace(workload, streams_at=None)
            estimates += best_estimates(workload, machine, fabrics, mesh, Clock(progress=progress))
    return Training(estimates, machine, mesh.is_proved, fabrics[-1].design, published)


def paper(*, tflops: Number = 1000) -> Account:
    """The FRED paper's speed-ups, means over strategies and bandwidths, each beside the model's.

    Where they differ, it gives the compute time at which they would agree. `tflops` is as for
    `train`.
    """
    machine, fabrics = Machine(within(tflops, option("tflops"), "1e-3", "1e12")), _fabrics({})
    costs = {fabric.design.name: usual_costs(fabric) for fabric in fabrics}
    fred = fabrics[-1].design

    def on(fabric: str, workload: Workload, strategy: Strategy) -> Estimate:
        if machine.tflops != Machine.tflops:
            workload = replace(workload, streams_at=None)
        return estimate(workload, strategy, fabric, costs[fabric], machine)

    sweeps: dict[str, list[tuple[Estimate, Estimate]]] = {name: [] for name in SWEEPS}
    for (name, sweep), strategy in product(SWEEPS.items(), strategies([_PAPERS_NPUS])):
        parts = sweep.microbatches[strategy.pp]
        swept = replace(WORKLOADS[name], batch=SWEEP_BATCH, microbatches=parts)
        sweeps[name].append((on(MESH, swept, strategy), on(fred.name, swept, strategy)))
    estimates = [
        on(f, one, one.strategy) for one in WORKLOADS.values() if one.strategy for f in costs
    ]
    training = Training(estimates, machine, None, fred, SPEEDUPS)
    return Account(training.models, training.assumptions, sweeps, rates(_PAPER_STRATEGIES, fabrics))


def _fabrics(hardware: WaferOptions) -> list[Fabric]:
    """The mesh first, and last the wafer that is set against it."""
    if hardware.get("wafer") is None:
        return [fabric_of(load_design({**hardware, "wafer": name})) for name in PRESETS]
    design = load_design(hardware)
    if design.is_mesh:
        return [fabric_of(replace(design, name=MESH))]
    if design.name in (MESH, OPTIMAL_MESH):
        raise InputError(f'{design.name} is the name of the mesh; give the wafer another "name"')
    return [fabric_of(design.as_mesh()), fabric_of(design)]


def solve_groups(mesh: Topology, groups: Sequence[Group], clock: Clock) -> tuple[Fraction, bool]:
    if not (seconds := clock.seconds_left):
        return Fraction(0), False
    result = solve(mesh, groups=groups, time_limit=seconds)
    return result.algbw or Fraction(0), result.status is Status.OPTIMAL
