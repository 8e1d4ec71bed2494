"""Simulated times: of one schedule at one size, and of ours and the baselines at many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NamedTuple

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.timing import TimeModel, size_text
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.collective.calibration import Measured
from tightcut.reports.collective.gains import gain_text
from tightcut.reports.collective.time_bound import microseconds, time_gap
from tightcut.reports.text import counted, decimal, labelled, table
from tightcut.schedules.collective.schedule import Schedule

OURS = "tightcut"


@dataclass(frozen=True)
class Simulation(Printable):
    """A message of `size` bytes takes `seconds`, simulated, when it is cut into `chunks`.

    `algbw` and `busbw` follow from that time, in GB/s. `height`, `trees` and `steps` are the
    schedule's; it has either trees or steps. If they were searched for at this size, `baseline` is
    the fastest of the baselines, which takes `baseline_seconds`. Both include `launch`.
    """

    size: int
    seconds: float
    chunks: int
    algbw: float
    busbw: float | None
    height: int
    trees: int
    assumptions: tuple[str, ...] = ()
    steps: int = 0
    baseline: str | None = None
    baseline_seconds: float | None = None
    launch: float = 0.0

    @classmethod
    def of(
        cls,
        problem: Problem,
        model: TimeModel,
        timing: tuple[int, float, int],
        height: int,
        schedule: Schedule,
    ) -> "Simulation":
        (size, seconds, chunks), operation = timing, problem.whole_fabric
        seconds += model.launch
        algbw = size / seconds / 1e9
        factor = operation and operation.bus_factor
        busbw = algbw * float(factor) if isinstance(factor, Fraction) else None
        return cls(
            size,
            seconds,
            chunks,
            algbw,
            busbw,
            height,
            len(schedule.trees),
            model.assumptions,
            schedule.steps,
            launch=model.launch,
        )

    def beside(self, rivals: Mapping[str, float]) -> "Simulation":
        """With the fastest of the baselines, given their seconds at this size."""
        name = min(rivals, key=rivals.__getitem__, default=None)
        return self if name is None else replace(self, baseline=name, baseline_seconds=rivals[name])

    def rows(self) -> list[tuple[str, str]]:
        busbw = f", busbw {decimal(self.busbw)} GB/s" if self.busbw else ""
        chunk = size_text(-(-self.size // self.chunks))
        gains = []
        if self.baseline and (theirs := self.baseline_seconds):
            figure = f"{microseconds(theirs)} us"
            gains.append(("gain", gain_text(theirs / self.seconds, self.baseline, figure)))
        return [
            ("simulated", f"{microseconds(self.seconds)} us for {self.size:,} bytes"),
            ("", f"algbw {decimal(self.algbw)} GB/s{busbw}"),
            ("", f"in {counted(self.chunks, 'chunk')} of {chunk}, each divided among the routes"),
            *gains,
        ]

    def summary(self) -> str:
        return "\n".join([f"a schedule of height {self.height}", *labelled(self.rows())])

    def to_dict(self) -> dict[str, Any]:
        return {"simulated": True, **as_json(vars(self))}


class FrontierPoint(NamedTuple):
    """The best algbw found within a height, and the proved bound for that height."""

    height: int
    status: str
    algbw: Fraction
    bound: Fraction
    trees: int
    peers: int


@dataclass(frozen=True)
class Sweep(Printable):
    """What `sweep` returns.

    `simulations` has, for tightcut and for each baseline, one `Simulation` for each size.
    `cut_short` names each limit that kept the search from trying something. `files` has the path
    of each size's schedule, if they were saved.
    `time_bounds` has the proved least seconds for each. `measured` has a log's times, by size.
    """

    simulations: dict[str, Sequence[Simulation]]
    frontier: Sequence[FrontierPoint]
    assumptions: tuple[str, ...]
    cut_short: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    time_bounds: Sequence[float] = ()
    measured: Mapping[int, Measured] = field(default_factory=dict)

    def summary(self) -> str:
        lines = ["Simulated, not measured. Times are in microseconds, rates in GB/s."]
        lines += [f"Cut short: {limit}." for limit in self.cut_short]
        ours, rivals = self.simulations[OURS], [name for name in self.simulations if name != OURS]
        titles = ["size (B)", "time", "algbw", "busbw", "chunks", "schedule"]
        rows = [
            [
                *(str(run.size), microseconds(run.seconds), f"{run.algbw:.2f}"),
                *("" if run.busbw is None else f"{run.busbw:.2f}", str(run.chunks), _kind(run)),
            ]
            for run in ours
        ]
        if rivals:
            titles += "best baseline", "gain"
            for row, run in zip(rows, ours, strict=True):
                row += run.baseline or "", _gain(run)
        if self.time_bounds:
            titles += "time bound", "time/bound"
            for row, run, bound in zip(rows, ours, self.time_bounds, strict=True):
                row += microseconds(bound), f"{1 + time_gap(run.seconds, bound):.2f}x"
        lines += ["", f"# {OURS}", *table(titles, rows, labels=0)]
        if self.measured:
            titles = ["size (B)", "library, measured", f"{OURS}, simulated", "range", f"{OURS} is"]
            rows = [
                _beside(run, self.measured[run.size]) for run in ours if run.size in self.measured
            ]
            lines += ["", "# beside the log", *table(titles, rows, labels=0)]
        if rivals:
            by_size = zip(*(self.simulations[name] for name in rivals), strict=True)
            rows = [[str(own[0].size), *(microseconds(r.seconds) for r in own)] for own in by_size]
            lines += ["", "# the baselines' times", *table(["size (B)", *rivals], rows, labels=0)]
        points = [
            [str(height), status, decimal(algbw), decimal(bound), f"{trees:,}", str(peers)]
            for height, status, algbw, bound, trees, peers in self.frontier
        ]
        titles = ["height", "status", "algbw", "bound", "trees", "peers"]
        title = "# height against throughput (steady state, checked in exact arithmetic)"
        return "\n".join([*lines, "", title, *table(titles, points, labels=0)])

    def to_dict(self) -> dict[str, Any]:
        def keys(run: Simulation) -> dict[str, Any]:
            return {key: value for key, value in vars(run).items() if key != "assumptions"}

        return {
            "simulated": True,
            "simulations": {name: [*map(keys, runs)] for name, runs in self.simulations.items()},
            "measured": [
                {"size": size, **row._asdict(), "verdict": row.verdict}
                for size, row in self.measured.items()
            ],
            "time_bounds": list(self.time_bounds),
            "frontier": [as_json(point._asdict()) for point in self.frontier],
            "assumptions": list(self.assumptions),
            "cut_short": list(self.cut_short),
            "files": list(self.files),
        }


def _beside(run: Simulation, measured: Measured) -> list[str]:
    span = " to ".join(microseconds(end) for end in measured[1:] if end)
    times = map(microseconds, (measured.seconds, run.seconds))
    return [str(run.size), *times, span, measured.verdict]


def _gain(run: Simulation) -> str:
    ratio = (run.baseline_seconds or run.seconds) / run.seconds
    return f"{ratio:.2f}x" if round(ratio, 2) > 1 else "none"


def _kind(run: Simulation) -> str:
    kind = counted(run.trees, "tree") if run.trees else "routes"
    return f"{counted(run.steps, 'step') if run.steps else kind}, height {run.height}"
