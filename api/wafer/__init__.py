"""In-switch reduction routing on wafers (FRED): decided exactly, checked and executed.

>>> from tightcut import wafer
>>> flows = [{"inputs": [3, 4, 5], "outputs": [3, 4, 5]}]
>>> print(wafer.route({"ports": 8, "middles": 2, "flows": flows}).status)
feasible
"""

from typing import TYPE_CHECKING

from tightcut.lazy import lazy_names

if TYPE_CHECKING:
    from tightcut.reports.wafer.result import Result, WaferResult
    from tightcut.schedules.wafer.named import Certificate, Refutation, Route, Routing
    from tightcut.wafer.exploring import explore
    from tightcut.wafer.judging import check
    from tightcut.wafer.modelling import formulate
    from tightcut.wafer.parallelism import route_strategy, strategy_flows, survey
    from tightcut.wafer.predicting import bandwidth, paper, train
    from tightcut.wafer.routing import remedy, route, switch

__all__ = [
    "Certificate",
    "Refutation",
    "Result",
    "Route",
    "Routing",
    "WaferResult",
    "bandwidth",
    "check",
    "explore",
    "formulate",
    "paper",
    "remedy",
    "route",
    "route_strategy",
    "strategy_flows",
    "survey",
    "switch",
    "train",
]

__getattr__ = lazy_names(
    __name__,
    {
        "reports.wafer.result": ("Result", "WaferResult"),
        "schedules.wafer.named": ("Certificate", "Refutation", "Route", "Routing"),
        "wafer.modelling": ("formulate",),
        "wafer.judging": ("check",),
        "wafer.predicting": ("bandwidth", "paper", "train"),
        "wafer.exploring": ("explore",),
        "wafer.parallelism": ("route_strategy", "strategy_flows", "survey"),
        "wafer.routing": ("remedy", "route", "switch"),
    },
)


def __dir__() -> list[str]:
    return __all__
