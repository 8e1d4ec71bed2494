"""Measured bandwidth as a share of the proved optimum."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.readers.nccl_tests import Sample
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.collective import fabric_text as words
from tightcut.reports.text import decimal, labelled, percent
from tightcut.solvers.collective.baselines.schedules import Standing
from tightcut.solvers.collective.design.what_if import Throughput


class Measurement(NamedTuple):
    """One table of a log, judged by its largest message.

    If that beats the bound, `fault` names the assumption that is likeliest to be wrong.
    """

    problem: Problem
    optimum: Throughput
    line: int
    sample: Sample
    fault: str | None = None
    baseline: Standing | None = None

    @property
    def share(self) -> Fraction:
        return self.sample.algbw / self.optimum.bound

    @property
    def winnable(self) -> Fraction | None:
        """The most of the optimum that a better schedule could win from the best baseline."""
        if self.baseline is None:
            return None
        return max(Fraction(0), min(1 - self.share, 1 - self.baseline.algbw / self.optimum.bound))


@dataclass(frozen=True, repr=False, eq=False)
class Efficiency(Printable):
    _measurements: list[Measurement]
    assumptions: tuple[str, ...]

    @property
    def shares(self) -> list[Fraction]:
        """For each run in the log, its algbw over the proved bound."""
        return [measurement.share for measurement in self._measurements]

    def summary(self) -> str:
        blocks = []
        for measurement in self._measurements:
            of = "the proved optimum" if measurement.optimum.is_exact else "the proved bound"
            head = f"{words.title(measurement.problem)}: {percent(measurement.share)} of {of}"
            blocks.append("\n".join([head, *labelled(_rows(measurement))]))
        return "\n\n".join(blocks)

    def to_dict(self) -> dict[str, Any]:
        runs = []
        for measurement in self._measurements:
            keys, sample = words.throughput_keys(*measurement[:2]), measurement.sample
            del keys["assumptions"]
            runs.append(
                keys
                | {"line": measurement.line, "size": sample.size, "placement": sample.placement}
                | {"measured_algbw": sample.algbw, "measured_busbw": sample.busbw}
                | {"share": measurement.share, "wrong": sample.is_wrong}
                | {"likeliest_fault": measurement.fault, "winnable": measurement.winnable}
                | {"baseline": measurement.baseline and measurement.baseline._asdict()}
            )
        return {"runs": as_json(runs), "assumptions": list(self.assumptions)}


def _rows(measurement: Measurement) -> Iterator[tuple[str, str]]:
    problem, optimum, line, sample, fault, baseline = measurement
    rates = f"algbw {decimal(sample.algbw)} GB/s, busbw {decimal(sample.busbw)} GB/s"
    yield "measured", f"{rates}, at {sample.size:,} bytes {sample.placement} (table on line {line})"
    yield "optimum", words.throughput_text(optimum)
    limit = words.bottleneck_of(problem, optimum.certificate)
    yield "limited by", words.bottleneck_text(limit, problem.topology)
    if baseline and measurement.share < 1:
        winnable, short = measurement.winnable or Fraction(0), 1 - measurement.share
        part = f"at most {percent(winnable)}" if winnable else "none"
        better = "a better schedule" if optimum.covers.startswith("all ") else "better trees"
        yield (
            "shortfall",
            f"{percent(short)} of the optimum, of which {better} could win {part}",
        )
        known = f"{baseline.name}, is modelled at {decimal(baseline.algbw)} GB/s"
        yield (
            "",
            f"the best baseline, {known}; if the run used it, the rest is no matter of schedule",
        )
    if sample.is_wrong:
        yield "warning", "nccl-tests found wrong results in this row"
    if measurement.share > 1:
        faster = f"the limiting links must be {percent(measurement.share - 1)} faster than stated"
        yield "warning", f"the run beats the model: {fault or faster}"
    yield "model", "nominal rates in steady state, with no protocol overhead and no latency"
