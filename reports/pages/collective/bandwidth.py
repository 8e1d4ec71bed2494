"""Simulated bandwidth against message size, for a saved schedule and for the baselines."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

import numpy as np
from matplotlib.artist import Artist

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.timing import TimeModel, size_text
from tightcut.instances.errors import spelt
from tightcut.reports.collective.result import Result
from tightcut.reports.pages.kit import drawing
from tightcut.reports.pages.kit.content import Picture, Table
from tightcut.reports.text import decimal
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.baselines.schedules import Pipelined, baseline_variants, baselines
from tightcut.solvers.collective.latency.simulation import Simulator, fastest_among

OURS = "this schedule"

# Limits on the messages in one chunk. They are counts, so that a page is the same on any machine.
MOST_FOR_ALL_SIZES = 10_000  # Above this, every other size is skipped.
MOST_FOR_SEARCH = 40_000  # Above this, the number of chunks is guessed.
MOST_SIMULATED = 2_500_000  # Above this, the figure is left out.


def message_count(problem: Problem, schedule: Schedule) -> int:
    """A measure of the work of simulating: the messages in one chunk of a one-channel baseline.

    The schedule's own count a quarter, since there are several baselines with several channels.
    """
    return max(schedule.route_uses // 4, _baseline_messages(problem))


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
    clock: Clock

    @cached_property
    def problem(self) -> Problem:
        return replace(self.result.solution.problem.without_limits, trees_per_root=None)

    @cached_property
    def messages(self) -> int:
        return message_count(self.problem, self.schedule)

    @property
    def is_searched(self) -> bool:
        return self.messages <= MOST_FOR_SEARCH

    @property
    def sizes(self) -> Sequence[int]:
        if not self.is_searched:
            return [1 << power for power in (22, 26, 30, 34)]
        return [1 << p for p in range(10, 35, 2 if self.messages <= MOST_FOR_ALL_SIZES else 4)]

    @cached_property
    def algbw(self) -> dict[str, list[float]]:
        """In GB/s, at each of the sizes. Of the baselines, those that are the best at some size."""
        rates = {name: self._simulate(name, schedules) for name, schedules in self._rivals()}
        rivals, sizes = [name for name in rates if name != OURS], range(len(self.sizes))
        best = {max(rivals, key=lambda name: rates[name][i], default=OURS) for i in sizes}
        return {name: own for name, own in rates.items() if name == OURS or name in best}

    @property
    def caption(self) -> str:
        text = "Simulated, not measured"
        if self.model.assumptions:
            text += f", assuming {' and '.join(self.model.assumptions)}"
        text += ". The baselines are models of the usual algorithms on this fabric; those shown are"
        text += " the best of them at some size."
        if self.is_searched:
            return f"{text} Each point has the best number of chunks found."
        return (
            f"{text} At this scale only four sizes and two numbers of chunks are tried, the "
            "pipelined baselines have one channel, and the others are left out, so any curve may "
            f"be too low; {spelt('tightcut sweep', 'tightcut.sweep()')} makes the full comparison."
        )

    def _rivals(self) -> Iterator[tuple[str, Sequence[Schedule]]]:
        yield OURS, [self.schedule]
        self.clock.step("routing the baselines")
        if self.is_searched:
            yield from baseline_variants(self.problem).items()
        else:
            for rival in takewhile(lambda one: isinstance(one, Pipelined), baselines(self.problem)):
                if isinstance(rival, Pipelined) and (schedule := rival.with_one_channel()):
                    yield f"{rival.name}, one channel", [schedule]

    def _simulate(self, name: str, schedules: Sequence[Schedule]) -> list[float]:
        simulators = [Simulator(self.problem, schedule, self.model) for schedule in schedules]
        rates: list[float] = []
        for size in self.sizes:
            self.clock.step(f"simulating {name}", len(rates) / len(self.sizes))
            if self.is_searched:
                seconds = fastest_among(simulators, size)[1].seconds
            else:
                seconds = simulators[0].guessed(size).seconds
            rates.append(size / seconds / 1e9)
        return rates


def bandwidth_picture(curves: Curves) -> Picture:
    figure, (absolute, relative) = drawing.canvas(3.9, 2)
    entries: list[tuple[Artist, str]] = []
    for index, (name, rates) in enumerate(curves.algbw.items()):
        look = drawing.line_style(index) | ({} if index else {"linewidth": 2.4, "zorder": 3})
        entries.append((absolute.plot(curves.sizes, rates, **look)[0], name))
        relative.plot(curves.sizes, np.divide(rates, curves.algbw[OURS]), **look)
    caption = curves.caption
    if bound := curves.result.bound:
        line = absolute.axhline(float(bound), color=drawing.ALERT, linestyle="--", linewidth=1)
        entries.append((line, f"proved bound, {decimal(bound)} GB/s"))
        caption += f" The bound holds for {curves.result.covers}."
    for axes in (absolute, relative):
        axes.set_xscale("log", base=2)
        axes.set_xticks([size for size in curves.sizes if size.bit_length() % 4 == 3])
        drawing.label_ticks(axes.xaxis, lambda size: size_text(int(size)))
        axes.set(xlabel="message size", ylim=(0, 1.04 * axes.get_ylim()[1]))
    absolute.set_title("Simulated algbw, GB/s")
    relative.set_title(f"Simulated algbw over that of {OURS}")
    drawing.label_ticks(relative.yaxis, lambda ratio: f"{ratio:g}\u00d7")
    drawing.legend(figure, entries)
    return Picture("Simulated bandwidth against message size", caption, figure)


def bandwidth_table(curves: Curves) -> Table:
    rows = [
        [size_text(size), *map(decimal, rates)]
        for size, *rates in zip(curves.sizes, *curves.algbw.values(), strict=True)
    ]
    return Table("Simulated algbw in GB/s", curves.caption, ["message", *curves.algbw], rows)
