"""`efficiency`: an nccl-tests log against the optimum."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from tightcut.collective.stating import state_problem
from tightcut.collective.suspecting import Load, likeliest_fault
from tightcut.instances.collective.hardware.catalogue import gpu_model
from tightcut.instances.collective.loading import (
    MAX_TOPOLOGY_BYTES,
    TopologySource,
    load_topology,
)
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.readers.logged_runs import identify
from tightcut.instances.collective.readers.nccl_tests import LoggedRun, parse_log
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, choose, located, option
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.collective.design.efficiency import Efficiency, Measurement
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective.baselines.schedules import best_baseline
from tightcut.solvers.collective.design.what_if import WhatIf, what_if


def efficiency(
    topology: TopologySource,
    log: FilePath,
    collective: str | None = None,
    *,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Efficiency:
    """Each run of an nccl-tests log, at its largest message, as a share of the proved optimum.

    `collective` says which one was run, for a log that does not name it. If `topology` is a file
    that leaves the GPU open, the log's Rank lines name it.
    """
    load = partial(_loaded, topology)
    return measure(load, log=log, collective=collective, time_limit=time_limit, progress=progress)


def measure(
    load: Load,
    *,
    log: FilePath,
    collective: str | None,
    time_limit: float | None,
    progress: Progress | None = None,
) -> Efficiency:
    """`efficiency`, on a fabric that can be loaded again with other options."""
    clock = Clock.start(time_limit, progress)
    stated = None if collective is None else choose(Collective, collective, "collective")
    with located(log):
        runs = parse_log(read_text(log, MAX_TOPOLOGY_BYTES, varied=True))
    load, fabric, assumptions = _with_logged_gpu(load, runs)
    solved: dict[tuple[Collective, int | None], WhatIf] = {}
    measurements = []
    for logged in runs:
        with located(log), located(f"line {logged.line}"):
            run, kind = identify(logged, stated, len(fabric.ranks))
        assumptions += run.notes
        root = max(run.root, 0) if kind.is_rooted else None
        if (kind, root) not in solved:
            clock.report(f"solving the {kind}")
            solved[kind, root] = what_if(state_problem(fabric, kind, root=root), clock)
        optimum, fault = solved[kind, root], None
        if run.largest.algbw > optimum.base.bound:
            fault = likeliest_fault(load, optimum.problem, run.largest.algbw, clock)
        problem, base = optimum.problem, optimum.base
        rival = best_baseline(problem, base.bound)
        measurements.append(Measurement(problem, base, run.line, run.largest, fault, rival))
    return Efficiency(measurements, tuple(dict.fromkeys(assumptions)))


def _loaded(
    given: TopologySource, /, topology: TopologySource | None = None, **options: Any
) -> Topology:
    return load_topology(given if topology is None else topology, **options)


def _with_logged_gpu(load: Load, runs: Sequence[LoggedRun]) -> tuple[Load, Topology, list[str]]:
    """The fabric and its assumptions, with the log's GPU wherever its description asks for one."""
    model = None
    with suppress(InputError):
        model = gpu_model(next((run.gpu for run in runs if run.gpu), "")).name
    try:
        fabric = load()
    except InputError as error:
        if model is None or option("gpu") not in str(error):
            raise
        fabric = None
    if fabric is None or (model and any(option("gpu") in text for text in fabric.assumptions)):
        try:
            named = load(gpu=model)
        except InputError:
            if fabric is None:
                raise
        else:
            if named != fabric:
                note = f"the GPUs are {model}, as the log's Rank lines say ({option('gpu')})"
                return partial(load, gpu=model), named, [note, *named.assumptions]
    assert fabric is not None
    return load, fabric, list(fabric.assumptions)
