"""Modelled training iterations on each wafer, beside the published speed-ups."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import Any

from tightcut.instances.errors import option
from tightcut.instances.wafer.workloads import Machine, Workload
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.text import decimal, plain, table
from tightcut.schedules.wafer.iteration import Estimate, Iteration
from tightcut.solvers.wafer.strategy_search import OPTIMAL_MESH

MESH, FRED = "fred-mesh", "fred-d"


@dataclass(frozen=True, repr=False)
class Training(Printable):
    """What `train` returns. Figures are exact within the model, and nothing is measured."""

    _estimates: Sequence[Estimate]
    _machine: Machine
    _is_proved: bool

    def __repr__(self) -> str:
        return f"<Training: {', '.join(plain(model['name']) for model in self.models)}>"

    @property
    def models(self) -> list[dict[str, Any]]:
        """For each model, its figures and those of each of its `fabrics`, as in the JSON."""
        by_model = groupby(self._estimates, key=lambda estimate: estimate.workload)
        return [_figures(workload, {e.fabric: e for e in own}) for workload, own in by_model]

    @property
    def assumptions(self) -> list[str]:
        machine = self._machine
        mesh = (
            "proved optimal among tree schedules" if self._is_proved else "the best found in time"
        )
        return [
            f"an NPU sustains {decimal(machine.tflops)} TFLOP/s ({option('tflops')}) and has "
            f"{decimal(machine.memory)} GB ({option('memory')}); activations are not counted "
            "against that",
            f"up to {float(machine.overlap):.0%} of the DP or streaming time hides behind compute "
            f"({option('overlap')}); MP and PP time never does",
            f"batch is the samples of a replica ({option('batch')}) / its microbatches "
            f"({option('microbatches')})",
            "numbers take two bytes; a transformer's sample is a whole sequence; the backward pass "
            "computes twice as much as the forward one",
            "MP has four all-reduces a layer; PP multicasts between stages; streaming reads the "
            "weights twice and writes the gradients once",
            "links run at nominal rate, with no latency; adding is free; samples are prefetched",
            "placement and algorithms are the paper's; its mesh streams each weight to every NPU",
            f"'{OPTIMAL_MESH}' is {mesh}, and streams a weight only to its holders",
        ]

    def summary(self) -> str:
        lines = []
        for model in self.models:
            lines += [*_model_table(model), ""]
        lines += [f"speed-up of {FRED} (network only: as if compute took no time)"]
        lines += _lead_table(self.models)
        return "\n".join([*lines, "", "assumed:", *(f"  {line}" for line in self.assumptions)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "models": as_json(self.models),
            "mesh_proved_optimal": self._is_proved,
            "assumptions": self.assumptions,
        }


def _figures(workload: Workload, by_fabric: dict[str, Estimate]) -> dict[str, Any]:
    mesh, optimal, fred = by_fabric[MESH], by_fabric[OPTIMAL_MESH], by_fabric[FRED]

    def network_ratio(slow: Estimate, fast: Estimate) -> Fraction | None:
        return slow.communication / fast.communication if fast.communication else None

    fabrics = {
        fabric: {"strategy": estimate.strategy, **estimate.times._asdict()}
        | {
            "batch": workload.replica_batch(estimate.strategy),
            "microbatches": workload.pipeline_parts(estimate.strategy),
            "seconds": estimate.times.seconds,
            "samples_per_second": estimate.throughput,
            "speedup": estimate.throughput / mesh.throughput,
            "network_speedup": network_ratio(mesh, estimate),
            "published": dict(workload.published).get(fabric),
        }
        for fabric, estimate in by_fabric.items()
    }
    lead, left = (fred.throughput / other.throughput for other in (mesh, optimal))
    return {
        "name": workload.name,
        "mode": workload.mode,
        "fabrics": fabrics,
        "speedup_over_optimal_mesh": left,
        "network_speedup_over_optimal_mesh": network_ratio(optimal, fred),
        "lead_remaining": (left - 1) / (lead - 1) if lead > 1 else None,
    }


def _ratio(number: Fraction | None) -> str:
    return "-" if number is None else f"{float(number):.3f}"


def _model_table(model: dict[str, Any]) -> list[str]:
    times = [*Iteration._fields, "seconds"]
    rows = [
        [fabric, str(own["strategy"]), f"{own['batch']}/{own['microbatches']}"]
        + [decimal(1000 * own[key]) for key in times]
        + [_ratio(own["speedup"]), _ratio(own["network_speedup"]), own["published"] or "-"]
        for fabric, own in model["fabrics"].items()
    ]
    titles = ["fabric", "MP,DP,PP", "batch", *times[:-1], "total"]
    titles += ["speed-up", "network only", "published"]
    return [
        f"{plain(model['name'])}: {model['mode']} weights ({option('mode')}); "
        "ms an iteration, modelled",
        *table(titles, rows, labels=2),
    ]


def _lead_table(models: Sequence[dict[str, Any]]) -> list[str]:
    rows = []
    for model in models:
        fred, left = model["fabrics"][FRED], model["lead_remaining"]
        ratios = [fred["speedup"], fred["network_speedup"], model["speedup_over_optimal_mesh"]]
        ratios.append(model["network_speedup_over_optimal_mesh"])
        share = "-" if left is None else f"{float(left):.0%}"
        rows.append([model["name"], fred["published"] or "-", *map(_ratio, ratios), share])
    over = ["over mesh", "network only", "over optimal mesh", "network only"]
    return table(["model", "published", *over, "lead left"], rows)
