"""GPU job scheduling: queue policies on traces, against proved bounds.

>>> import tightcut
>>> jobs = [("a", 0, 100, 8), ("b", 0, 10, 8)]
>>> print(tightcut.jobs.simulate(jobs, "fifo", nodes=1, gpus_per_node=8).mean_wait)
50
"""

from typing import TYPE_CHECKING

from tightcut.lazy import lazy_names

if TYPE_CHECKING:
    from tightcut.instances.jobs.loading import load_trace, save_trace
    from tightcut.instances.jobs.trace import Job, Trace
    from tightcut.jobs.comparing import compare
    from tightcut.jobs.describing import describe
    from tightcut.jobs.judging import check
    from tightcut.jobs.modelling import formulate
    from tightcut.jobs.placing import place
    from tightcut.jobs.simulating import simulate
    from tightcut.jobs.sizing import capacity
    from tightcut.jobs.solving import solve
    from tightcut.reports.jobs.result import Result
    from tightcut.schedules.jobs.named import Certificate, Price

__all__ = [
    "Certificate",
    "Job",
    "Price",
    "Result",
    "Trace",
    "capacity",
    "check",
    "compare",
    "describe",
    "formulate",
    "load_trace",
    "place",
    "save_trace",
    "simulate",
    "solve",
]

__getattr__ = lazy_names(
    __name__,
    {
        "instances.jobs.loading": ("load_trace", "save_trace"),
        "instances.jobs.trace": ("Job", "Trace"),
        "jobs.comparing": ("compare",),
        "jobs.describing": ("describe",),
        "jobs.judging": ("check",),
        "schedules.jobs.named": ("Certificate", "Price"),
        "jobs.modelling": ("formulate",),
        "jobs.placing": ("place",),
        "jobs.simulating": ("simulate",),
        "jobs.sizing": ("capacity",),
        "jobs.solving": ("solve",),
        "reports.jobs.result": ("Result",),
    },
)


def __dir__() -> list[str]:
    return __all__
