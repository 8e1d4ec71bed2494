"""`efficiency`: an nccl-tests log against the optimum."""

from tightcut.collective.stating import state_problem
from tightcut.instances.collective.loading import (
    MAX_TOPOLOGY_BYTES,
    TopologySource,
    load_topology,
)
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.readers.nccl_tests import LoggedRun, parse_log
from tightcut.instances.errors import InputError, choose, located, option
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.collective.design.efficiency import Efficiency, Measurement
from tightcut.solvers.clock import Clock, Progress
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

    `collective` says which one was run, for a log that does not name it.
    """
    clock, fabric = Clock.start(time_limit, progress), load_topology(topology)
    stated = None if collective is None else choose(Collective, collective, "collective")
    assumptions, identified = list(fabric.assumptions), []
    with located(log):
        for run in parse_log(read_text(log, MAX_TOPOLOGY_BYTES)):
            with located(f"line {run.line}"):
                identified.append((run, _identify(run, stated, len(fabric.ranks), assumptions)))
    solved: dict[tuple[Collective, int | None], WhatIf] = {}
    measurements = []
    for run, kind in identified:
        root = max(run.root, 0) if kind.is_rooted else None
        if (kind, root) not in solved:
            clock.report(f"solving the {kind}")
            solved[kind, root] = what_if(state_problem(fabric, kind, root=root), clock)
        optimum = solved[kind, root]
        measurements.append(Measurement(optimum.problem, optimum.base, run.line, run.largest))
    return Efficiency(measurements, tuple(dict.fromkeys(assumptions)))


def _identify(
    run: LoggedRun, stated: Collective | None, ranks: int, assumptions: list[str]
) -> Collective:
    """The run's collective, once it is clear that the run was made on a fabric of this size."""
    if run.ranks not in (None, ranks):
        raise InputError(
            f"the run had {run.ranks} ranks, but the fabric has {ranks}; describe the machines "
            f"that it used, or pick them with {option('keep_hosts')} or {option('ranks')}"
        )
    named, (likeliest, *others) = run.named_collective(), run.possible_collectives()
    kind = named or stated or likeliest
    if stated not in (None, kind):
        raise InputError(f"the log says {kind}, not {stated}; leave out {option('collective')}")
    if others and not (named or stated):
        assumptions.append(f"the log is of an {kind}, not an {others[0]} ({option('collective')})")
    if not run.fits(kind, ranks):
        raise InputError(
            f"busbw is {float(run.largest.busbw / run.largest.algbw):.3f} times algbw, but {kind} "
            f"on {ranks} ranks gives {float(kind.bus_factor(ranks)):.3f}; check the fabric's size "
            f"and {option('collective')}"
        )
    return kind
