"""Modelled training iterations on each wafer, beside the published speed-ups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from itertools import groupby
from typing import Any

from tightcut.instances.errors import option
from tightcut.instances.wafer.astra import Profile
from tightcut.instances.wafer.design import MESH, Design
from tightcut.instances.wafer.workloads import Machine, Workload
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.text import decimal, plain, table
from tightcut.reports.wafer.compute_time import CURVE, implied_scale
from tightcut.schedules.wafer.iteration import Estimate, Iteration
from tightcut.solvers.wafer.optimal_mesh import OPTIMAL_MESH

_ZERO, _ONE = Fraction(0), Fraction(1)


@dataclass(frozen=True, repr=False)
class Training(Printable):
    """What `train` returns. Figures are exact within the model, and nothing is measured.

    `_design` is the wafer that is set against the mesh, and `_published` has speed-ups by model.
    """

    _estimates: Sequence[Estimate]
    _machine: Machine
    _is_proved: bool | None  # None if the optimal mesh is left out.
    _design: Design
    _published: Mapping[str, Mapping[str, str]]

    def __repr__(self) -> str:
        return f"<Training: {', '.join(plain(model['name']) for model in self.models)}>"

    @cached_property
    def models(self) -> list[dict[str, Any]]:
        """For each model, its figures and those of each of its `fabrics`, as in the JSON."""
        by_model = groupby(self._estimates, key=lambda estimate: estimate.workload)
        return [
            _figures(workload, {e.fabric: e for e in own}, self._design.name, self._published)
            for workload, own in by_model
        ]

    @property
    def assumptions(self) -> list[str]:
        machine = self._machine
        mesh = (
            "proved optimal among tree schedules" if self._is_proved else "the best found in time"
        )
        streams = "and streams a weight only to its holders"
        nanoseconds = self._design.latency * 10**9
        latency = f"{decimal(nanoseconds)} ns of latency each" if nanoseconds else "no latency"
        return [
            *self._about_compute(),
            f"an NPU sustains {decimal(machine.tflops)} TFLOP/s ({option('tflops')}) and has "
            f"{decimal(machine.memory)} GB ({option('memory')}); activations are not counted "
            "against that",
            f"up to {float(machine.overlap):.0%} of the DP time hides behind compute "
            f"({option('overlap')}); streaming runs beside compute; MP, EP and PP time never does",
            f"batch is the samples of a replica ({option('batch')}) / its microbatches "
            f"({option('microbatches')})",
            "numbers take two bytes; a transformer's sample is a whole sequence; the backward pass "
            "computes twice as much as the forward one",
            "MP has four all-reduces a layer; PP multicasts between stages; streaming reads the "
            "weights twice and writes the gradients once",
            "streamed layers go to the stages in turn; EP has four all-to-alls a layer",
            f"links run at nominal rate, with {latency}; adding is free; samples are prefetched; "
            "switches route each phase in one round",
            "placement and algorithms are the paper's; its mesh streams each weight to every NPU",
            *([] if self._is_proved is None else [f"'{OPTIMAL_MESH}' is {mesh}, {streams}"]),
        ]

    def _about_compute(self) -> list[str]:
        replaced = option("compute_time")
        if (seconds := self._machine.compute_time) is not None:
            return [f"an NPU computes for {decimal(seconds)} s in an iteration ({replaced})"]
        lines = []
        for workload in dict.fromkeys(estimate.workload for estimate in self._estimates):
            name = plain(workload.model.name)
            if isinstance(workload.model, Profile):
                lines.append(
                    f"{name} computes as its file says: {workload.model.assumption} ({replaced})"
                )
            elif workload.streams_at is not None:
                lines.append(
                    f"{name} computes as fast as its weights arrive, as the paper says; its FLOP "
                    f"would take far longer ({replaced})"
                )
        return lines

    def summary(self) -> str:
        lines = []
        for model in self.models:
            lines += [*_model_table(model), ""]
        lines += [
            f"speed-up of {plain(self._design.name)} (network only: as if compute took no time)"
        ]
        lines += [*_lead_table(self.models, self._design.name), "", *curve_table(self.models)]
        return "\n".join([*lines, "", "assumed:", *(f"  {line}" for line in self.assumptions)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "models": as_json(self.models),
            "mesh_proved_optimal": self._is_proved,
            "assumptions": self.assumptions,
        }


def _figures(
    workload: Workload,
    by_fabric: dict[str, Estimate],
    leader: str,
    published: Mapping[str, Mapping[str, str]],
) -> dict[str, Any]:
    mesh, own = by_fabric[MESH], by_fabric[leader]
    optimal = by_fabric.get(OPTIMAL_MESH, mesh)
    papers = published.get(workload.model.name, {})

    def speedup(slow: Estimate, fast: Estimate, scale: Fraction) -> Fraction | None:
        return slow.per_sample(scale) / time if (time := fast.per_sample(scale)) else None

    def implied(fast: Estimate) -> float | None:
        wanted = papers.get(fast.fabric)
        scale = wanted and implied_scale(partial(speedup, mesh, fast), wanted)
        return float(scale * fast.work.compute) if scale else None

    fabrics = {
        fabric: {"strategy": estimate.strategy, **estimate.times()._asdict()}
        | {
            "batch": workload.replica_batch(estimate.strategy),
            "microbatches": workload.pipeline_parts(estimate.strategy),
            "seconds": estimate.times().seconds,
            "samples_per_second": 1 / estimate.per_sample(),
            "speedup": speedup(mesh, estimate, _ONE),
            "network_speedup": speedup(mesh, estimate, _ZERO),
            "published": papers.get(fabric),
            "implied_compute": implied(estimate),
        }
        for fabric, estimate in by_fabric.items()
    }
    lead, left = (other.per_sample() / own.per_sample() for other in (mesh, optimal))
    network, compute = mesh.times(_ZERO).seconds, mesh.work.compute
    curve = [
        {"compute": multiple * network, "speedup": speedup(mesh, own, multiple * network / compute)}
        for multiple in (CURVE if compute and network else ())
    ]
    return {
        "name": workload.model.name,
        "mode": workload.mode,
        "fabrics": fabrics,
        "speedup_over_optimal_mesh": left,
        "network_speedup_over_optimal_mesh": speedup(optimal, own, _ZERO),
        "lead_remaining": (left - 1) / (lead - 1) if lead > 1 else None,
        "curve": curve,
    }


def ratio(number: Fraction | float | None) -> str:
    return "-" if number is None else f"{float(number):.3f}"


def curve_table(models: Sequence[dict[str, Any]]) -> list[str]:
    rows = [
        [model["name"], decimal(1000 * model["curve"][CURVE.index(_ONE)]["compute"])]
        + [ratio(point["speedup"]) for point in model["curve"]]
        for model in models
        if model["curve"]
    ]
    title = "speed-up over the mesh by compute time, in multiples of the mesh's network time T"
    return [title, *table(["model", "T, ms", *map(str, CURVE)], rows)] if rows else []


def _model_table(model: dict[str, Any]) -> list[str]:
    times = [*Iteration._fields, "seconds"]
    rows = [
        [fabric, str(own["strategy"]), f"{own['batch']}/{own['microbatches']}"]
        + [decimal(1000 * own[key]) for key in times]
        + [ratio(own["speedup"]), ratio(own["network_speedup"]), own["published"] or "-"]
        for fabric, own in model["fabrics"].items()
    ]
    titles = ["fabric", "MP,DP,PP", "batch", *times[:-1], "total"]
    titles += ["speed-up", "network only", "published"]
    return [
        f"{plain(model['name'])}: {model['mode']} weights ({option('mode')}); "
        "ms an iteration, modelled",
        *table(titles, rows, labels=2),
    ]


def _lead_table(models: Sequence[dict[str, Any]], leader: str) -> list[str]:
    rows = []
    for model in models:
        fred, left = model["fabrics"][leader], model["lead_remaining"]
        ratios = [fred["speedup"], fred["network_speedup"], model["speedup_over_optimal_mesh"]]
        ratios.append(model["network_speedup_over_optimal_mesh"])
        share = "-" if left is None else f"{float(left):.0%}"
        rows.append([model["name"], fred["published"] or "-", *map(ratio, ratios), share])
    over = ["over mesh", "network only", "over optimal mesh", "network only"]
    return table(["model", "published", *over, "lead left"], rows)
