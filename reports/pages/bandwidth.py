"""Simulated bandwidth against message size, for a saved schedule and for the baselines."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from matplotlib.artist import Artist

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.timing import TimeModel, size_text
from tightcut.reports.collective.baselines import baseline_variants, baselines
from tightcut.reports.collective.result import Result
from tightcut.reports.pages import drawing
from tightcut.reports.pages.content import Picture, Table
from tightcut.reports.text import decimal
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.collective.simulation import Simulator, fastest_among
from tightcut.solvers.monitor import Monitor

OURS = "this schedule"

# Limits on the messages in one chunk. They are counts, so that a page is the same on any machine.
MOST_FOR_ALL_SIZES = 10_000
MOST_FOR_PIPELINING = 70_000
MOST_SIMULATED = 2_500_000


def message_count(problem: Problem, schedule: Schedule) -> int:
    """Of the schedule, or of a baseline with one channel if that has more."""
    own = sum(len(tree.routes) for tree in schedule.trees) + len(schedule.transfers)
    return max(own // 4, _baseline_messages(problem))


def _baseline_messages(problem: Problem) -> int:
    return sum(
        len(op.members) * sum(map(bool, op.shards_or_equal)) * max(1, len(op.collective.phases))
        for op in problem.operations
    )


@dataclass(frozen=True)
class Curves:
    result: Result
    schedule: Schedule
    model: TimeModel
    monitor: Monitor

    @cached_property
    def problem(self) -> Problem:
        return replace(self.result._solution.problem.without_limits, trees_per_root=None)

    @cached_property
    def messages(self) -> int:
        return message_count(self.problem, self.schedule)

    @property
    def is_pipelined(self) -> bool:
        return self.messages <= MOST_FOR_PIPELINING

    @property
    def sizes(self) -> Sequence[int]:
        if not self.is_pipelined:
            return [1 << power for power in (22, 26, 30, 34)]
        return [1 << p for p in range(10, 35, 2 if self.messages <= MOST_FOR_ALL_SIZES else 4)]

    @cached_property
    def algbw(self) -> dict[str, list[float]]:
        """In GB/s, at each of the sizes."""
        return {name: self._simulate(name, schedules) for name, schedules in self._rivals()}

    @property
    def caption(self) -> str:
        text = "Simulated, not measured"
        if self.model.assumptions:
            text += f", assuming {' and '.join(self.model.assumptions)}"
        text += ". The baselines are models of the usual algorithms on this fabric."
        if self.is_pipelined:
            return f"{text} Each point has the best number of chunks found."
        return (
            f"{text} At this scale each message is sent as one chunk, the baselines have one"
            " channel, and the double binary tree is left out, so every curve is lower than it"
            " could be; tightcut sweep does the full comparison."
        )

    def _rivals(self) -> Iterator[tuple[str, Sequence[Schedule]]]:
        yield OURS, [self.schedule]
        self.monitor.step("routing the baselines")
        if self.is_pipelined:
            yield from baseline_variants(self.problem).items()
        else:
            rivals: Iterable[tuple[str, Schedule | None]] = islice(baselines(self.problem, 1), 2)
            yield from ((f"{name}, one channel", [one]) for name, one in rivals if one)

    def _simulate(self, name: str, schedules: Sequence[Schedule]) -> list[float]:
        simulators = [Simulator(self.problem, schedule, self.model) for schedule in schedules]
        rates: list[float] = []
        for size in self.sizes:
            self.monitor.step(f"simulating {name}", len(rates) / len(self.sizes))
            if self.is_pipelined:
                _, timing = fastest_among(simulators, size)
            else:
                timing = simulators[0].run(size, 1)
            rates.append(size / timing.seconds / 1e9)
        return rates


def bandwidth_picture(curves: Curves) -> Picture:
    figure, (linear, logarithmic) = drawing.canvas(3.9, 2)
    entries: list[tuple[Artist, str]] = []
    for axes in (linear, logarithmic):
        entries = []
        for index, (name, rates) in enumerate(curves.algbw.items()):
            look = drawing.line_style(index) | ({} if index else {"linewidth": 2.4, "zorder": 3})
            entries.append((axes.plot(curves.sizes, rates, **look)[0], name))
        if bound := curves.result.bound:
            line = axes.axhline(float(bound), color=drawing.ALERT, linestyle="--", linewidth=1)
            entries.append((line, f"proved bound, {decimal(bound)} GB/s"))
        axes.set_xscale("log", base=2)
        axes.set_xticks([size for size in curves.sizes if size.bit_length() % 4 == 3])
        drawing.label_ticks(axes.xaxis, lambda size: size_text(int(size)))
        axes.set_xlabel("message size")
    linear.set(title="Simulated algbw, GB/s", ylim=(0, None))
    logarithmic.set_title("The same on a logarithmic scale")
    drawing.log_axis(logarithmic, "y")
    drawing.legend(figure, entries)
    caption = curves.caption
    if curves.result.covers:
        caption += f" The bound holds for {curves.result.covers}."
    return Picture("Simulated bandwidth against message size", caption, figure)


def bandwidth_table(curves: Curves) -> Table:
    rows = [
        [size_text(size), *map(drawing.number, rates)]
        for size, *rates in zip(curves.sizes, *curves.algbw.values(), strict=True)
    ]
    return Table("Simulated algbw in GB/s", curves.caption, ["message", *curves.algbw], rows)
