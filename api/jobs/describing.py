"""`describe`."""

from tightcut.instances.jobs.loading import TraceSource, load_trace
from tightcut.jobs.stating import log
from tightcut.reports.jobs.description import Description


def describe(trace: TraceSource, *, seed: int = 0) -> Description:
    """What a trace holds, and its mean and peak demand for GPUs. `seed` draws a workload."""
    loaded = load_trace(trace, seed=seed)
    for assumption in loaded.assumptions:
        log.info("assuming %s", assumption)
    return Description(loaded)
