"""`describe`."""

from tightcut.instances.jobs.loading import TraceSource, load_trace
from tightcut.jobs.stating import log
from tightcut.reports.jobs.description import Description


def describe(
    trace: TraceSource,
    *,
    seed: int = 0,
    date_order: str | None = None,
    requested_times: bool = False,
) -> Description:
    """What a trace holds, and its mean and peak demand for GPUs. See `load_trace`."""
    loaded = load_trace(trace, seed=seed, date_order=date_order, requested_times=requested_times)
    for assumption in loaded.assumptions:
        log.info("assuming %s", assumption)
    return Description(loaded)
