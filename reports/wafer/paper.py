"""The model's figures beside the FRED paper's, and the compute time that each of those implies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from tightcut.instances.wafer.design import PRESETS
from tightcut.instances.wafer.published import BANDWIDTHS, SWEEPS
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.text import decimal, table
from tightcut.reports.wafer.compute_time import implied_scale
from tightcut.reports.wafer.training import curve_table, ratio
from tightcut.schedules.wafer.bandwidth import Rate
from tightcut.schedules.wafer.iteration import Estimate

# The mesh and Fred-D, under each strategy.
Pairs = Sequence[tuple[Estimate, Estimate]]


@dataclass(frozen=True, repr=False)
class Account(Printable):
    """What `paper` returns. The published figures enter no calculation but the implied times."""

    _models: Sequence[dict[str, Any]]
    _assumptions: Sequence[str]
    _sweeps: Mapping[str, Pairs]
    _rates: Sequence[Rate]

    def __repr__(self) -> str:
        return "<Account: the FRED paper>"

    @property
    def speedups(self) -> list[dict[str, Any]]:
        """For each model on Fred-C and Fred-D. Times are seconds of compute in an iteration."""
        keys = ("published", "speedup", "network_speedup", "compute", "implied_compute")
        return [
            {"model": model["name"], "fabric": fabric} | {key: own[key] for key in keys}
            for model in self._models
            for fabric, own in model["fabrics"].items()
            if own["published"]
        ]

    @cached_property
    def means(self) -> list[dict[str, Any]]:
        """Over the strategies of 20 workers, as the ratio of the mean times for a sample."""
        return [_means(name, pairs) for name, pairs in self._sweeps.items()]

    @property
    def bandwidths(self) -> list[dict[str, Any]]:
        """GB/s for each NPU, in each phase."""
        return [
            {key: getattr(rate, key) for key in ("strategy", "phase", "fabric", "bandwidth")}
            | {
                "published": BANDWIDTHS[str(rate.strategy), rate.phase][
                    [*PRESETS].index(rate.fabric)
                ]
            }
            for rate in self._rates
        ]

    def summary(self) -> str:
        speedups = [
            [row["model"], row["fabric"], row["published"]]
            + [ratio(row[key]) for key in ("speedup", "network_speedup")]
            + [_milliseconds(row[key]) for key in ("compute", "implied_compute")]
            for row in self.speedups
        ]
        means = [
            [row["model"], figure, row[figure]["published"]]
            + [ratio(row[figure][key]) for key in ("ours", "without_compute", "mean_of_ratios")]
            + ["-" if (scale := row[figure]["implied_scale"]) is None else f"{scale:.3g}"]
            for row in self.means
            for figure in ("communication", "training")
        ]
        rates: dict[tuple[str, str], list[str]] = {}
        for row in self.bandwidths:
            cell = f"{decimal(row['bandwidth'])} / {row['published']}"
            rates.setdefault((str(row["strategy"]), row["phase"]), []).append(cell)
        figures = ["published", "ours", "no compute"]
        lines = [
            "speed-up of an iteration over the mesh, modelled",
            *table(
                ["model", "fabric", *figures, "our compute, ms", "implied, ms"], speedups, labels=2
            ),
            "",
            *curve_table(self._models),
            "",
            "fred-d against the mesh: ratios of mean times over all strategies of 20 workers",
            *table(
                ["model", "time", *figures, "mean of ratios", "implied compute / ours"],
                means,
                labels=2,
            ),
            *(
                f"{row['model']} is fastest with {row['best']} (published: {row['published_best']})"
                for row in self.means
            ),
            "",
            "GB/s for each NPU, ours / published",
            *table(["MP,DP,PP", "phase", *PRESETS], ([*k, *v] for k, v in rates.items()), labels=2),
        ]
        return "\n".join([*lines, "", "assumed:", *(f"  {one}" for one in self._assumptions)])

    def to_dict(self) -> dict[str, Any]:
        own = {"speedups": self.speedups, "means": self.means, "bandwidths": self.bandwidths}
        own["curves"] = [{"model": m["name"], "curve": m["curve"]} for m in self._models]
        return dict(as_json(own | {"assumptions": self._assumptions}))


def _milliseconds(seconds: Fraction | float | None) -> str:
    return "-" if seconds is None else decimal(1000 * seconds)


def _means(name: str, pairs: Pairs) -> dict[str, Any]:
    def figures(time: Callable[[Estimate, Fraction], Fraction], published: str) -> dict[str, Any]:
        def of_means(scale: Fraction) -> Fraction | None:
            mesh, fred = (
                sum(time(one, scale) for one in side) for side in zip(*pairs, strict=True)
            )
            return Fraction(mesh) / fred if fred else None

        scale, one = implied_scale(of_means, published), Fraction(1)
        ratios = [time(mesh, one) / time(fred, one) for mesh, fred in pairs if time(fred, one)]
        return {
            "published": published,
            "mean_of_ratios": float(sum(ratios) / len(ratios))
            if len(ratios) == len(pairs)
            else None,
            "ours": of_means(Fraction(1)),
            "without_compute": of_means(Fraction(0)),
            "implied_scale": scale and float(scale),
        }

    sweep = SWEEPS[name]
    return {
        "model": name,
        "strategies": len(pairs),
        "communication": figures(Estimate.exposed, sweep.communication),
        "training": figures(Estimate.per_sample, sweep.training),
        "best": min((fred for _, fred in pairs), key=Estimate.per_sample).strategy,
        "published_best": sweep.best,
    }
