"""The figures that compare the approaches of a study, on the runs of one family."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from statistics import median

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from tightcut.reports.pages.kit import drawing
from tightcut.reports.pages.kit.content import Picture, first_of
from tightcut.reports.studies.run import Outcome, Run
from tightcut.reports.text import counted, percent

MOST_APPROACHES = len(drawing.COLOURS)

_SHORTEST_SECONDS = 1e-6  # Times are divided by the least, which must not be zero.
_DASHES = ("-", "--", "-.", ":")

_Ratios = dict[str, list[float]]


def by_approach(runs: Sequence[Run]) -> dict[str, list[Run]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.approach].append(run)
    return dict(groups)


def time_ratios(
    runs: Sequence[Run],
    counts: Callable[[Run], bool],
    time_of: Callable[[Run], float | None] = lambda run: run.seconds,
) -> _Ratios:
    """For each approach, its time over the least of any, on each problem where its run `counts`."""
    times: dict[str, dict[str, float]] = {approach: {} for approach in by_approach(runs)}
    least: dict[str, float] = {}
    for run in runs:
        if counts(run) and (measured := time_of(run)) is not None:
            seconds, own = max(measured, _SHORTEST_SECONDS), times[run.approach]
            own[run.problem] = min(seconds, own.get(run.problem, seconds))
            least[run.problem] = min(seconds, least.get(run.problem, seconds))
    return {name: sorted(t / least[p] for p, t in own.items()) for name, own in times.items()}


def reaching_best(runs: Sequence[Run]) -> Callable[[Run], bool]:
    """Whether a run has the best value that any run of its problem has found, or needs none."""
    values = defaultdict(list)
    for run in runs:
        if run.value is not None:
            values[run.problem].append(run.value)

    def reaches(run: Run) -> bool:
        best = (max if run.is_maximised else min)(values[run.problem], default=None)
        return run.proved if run.value is None else run.value == best

    return reaches


def _shown(runs: Sequence[Run]) -> tuple[dict[str, list[Run]], str]:
    groups = by_approach(runs)
    shown = dict([*groups.items()][:MOST_APPROACHES])
    return shown, first_of(len(shown), len(groups), "approaches")


def profile_picture(runs: Sequence[Run]) -> Picture:
    is_best = reaching_best(runs)  # The optimum of a narrower variant may be beaten.
    panels = {
        "Proved by the checker": time_ratios(runs, lambda run: run.proved and is_best(run)),
        "Reached the best value found": time_ratios(runs, is_best),
    }
    return _profiles("Performance profiles", runs, panels, "measured time of a whole run")


def solver_picture(runs: Sequence[Run]) -> Picture:
    """The solvers alone: their own word and their own time, without the search for a proof."""
    tested = {run.approach for run in runs if run.solved is not None}
    runs = [run for run in runs if run.approach in tested]
    is_best, time_of = reaching_best(runs), attrgetter("solver_seconds")
    panels = {
        "Solved, by the solver's word": time_ratios(runs, lambda run: bool(run.solved), time_of),
        "Reached the best value of any solver": time_ratios(runs, is_best, time_of),
    }
    return _profiles("Profiles of the solvers", runs, panels, "measured time in a solver")


def _profiles(
    name: str, runs: Sequence[Run], ratios_by_title: Mapping[str, _Ratios], timed: str
) -> Picture:
    shown, note = _shown(runs)
    problems = len({run.problem for run in runs})
    figure, panels = drawing.canvas(3.6 + 0.06 * len(shown), 2, sharey=True)
    entries: list[tuple[Artist, str]] = []
    for axes, (title, ratios) in zip(panels, ratios_by_title.items(), strict=True):
        end = 1.3 * max([1.5, *(own[-1] for own in ratios.values() if own)])
        entries = []
        for index, approach in enumerate(shown):
            own = ratios[approach]
            parts = np.array([0, *range(1, len(own) + 1), len(own)]) / problems
            look = drawing.line_style(index) | {"linestyle": _DASHES[index % len(_DASHES)]}
            (line,) = axes.step(
                [1, *own, end], parts, where="post", markevery=[-1], clip_on=False, **look
            )
            entries.append((line, drawing.short(approach, 40)))
        axes.set(
            title=title,
            xlabel="time, in multiples of the fastest",
            xlim=(end**-0.02, end),
            ylim=(-0.02, 1.03),
        )
        drawing.log_axis(axes, "x")
        drawing.label_ticks(axes.yaxis, percent)
    panels[0].set_ylabel(f"of {counted(problems, 'problem')}")
    drawing.legend(figure, entries, columns=_key_columns(shown))
    caption = (
        "The part of the problems that an approach finishes within a multiple of the fastest"
        f" {timed}. Higher is better. A run that failed or was never made does not finish."
    )
    return Picture(name, caption + note, figure, runs[0].family)


def _key_columns(shown: Mapping[str, object]) -> int:
    return max(3, min(6, 110 // (8 + max(map(len, shown)))))


def scaling_picture(runs: Sequence[Run]) -> Picture:
    shown, note = _shown(runs)
    figure, (times, memory) = drawing.canvas(3.8 + 0.06 * len(shown), 2, sharex=True)
    entries: list[tuple[Artist, str]] = []
    for index, (name, own) in enumerate(shown.items()):
        line = _scaling(times, index, own, lambda run: run.seconds)
        _scaling(memory, index, own, lambda run: run.peak_megabytes)
        entries.append((line, drawing.short(name, 40)))
    unit = drawing.short(next(run.size_unit for run in runs if run.size))
    times.set(title="Measured time, seconds", xlabel=unit)
    memory.set(title="Peak memory, MB", xlabel=unit, ylim=(0, None))
    drawing.log_axis(times, "y")
    drawing.log_axis(times, "x")
    if len(sizes := sorted({run.size for run in runs if run.size})) <= 8:
        times.set_xticks(sizes)
    drawing.legend(figure, entries, columns=_key_columns(shown))
    caption = (
        "Lines join the medians of the runs that answered, and bars span them."
        " A cross is a run that failed, where its size is known."
    )
    return Picture("Scaling", caption + note, figure, runs[0].family)


def _scaling(
    axes: Axes, index: int, runs: Sequence[Run], measure: Callable[[Run], float | None]
) -> Artist:
    by_size, colour = defaultdict(list), drawing.colour(index)
    for run in runs:
        if run.size and (value := measure(run)):
            if run.outcome is Outcome.ANSWERED:
                by_size[run.size].append(value)
            else:
                axes.plot(run.size, value, "x", color=colour, markersize=7)
    sizes = sorted(by_size)
    low, high = ([extreme(by_size[size]) for size in sizes] for extreme in (min, max))
    axes.vlines(sizes, low, high, color=colour, alpha=0.45)
    return axes.plot(sizes, [median(by_size[s]) for s in sizes], **drawing.line_style(index))[0]


def gap_picture(runs: Sequence[Run]) -> Picture:
    shown, note = _shown(runs)
    figure, (axes,) = drawing.canvas(1.1 + 0.4 * len(shown))
    for row, own in enumerate(shown.values()):
        gaps = [float(run.gap) for run in own if run.gap is not None]
        spread = row + 0.44 * ((np.arange(len(gaps)) + 0.5) / max(1, len(gaps)) - 0.5)
        look = drawing.line_style(row) | {"linestyle": "", "markersize": 6, "markeredgewidth": 0}
        axes.plot(gaps, spread, alpha=0.75, rasterized=len(gaps) > 300, **look)
        closed = f"{gaps.count(0):,} of {len(own):,} closed"
        axes.text(
            1.01,
            row,
            closed,
            va="center",
            color=drawing.MUTED,
            transform=axes.get_yaxis_transform(),
        )
    widest = max(float(run.gap or 0) for run in runs) or 0.01
    axes.set_yticks(range(len(shown)), [drawing.short(name, 40) for name in shown])
    axes.set(xlim=(-0.03 * widest, 1.05 * widest), ylim=(len(shown) - 0.5, -0.5), xlabel="gap")
    drawing.label_ticks(axes.xaxis, percent)
    caption = (
        "One mark for each run that has both a value and a proved bound: the distance between"
        " them, as a part of the larger."
    )
    return Picture("Gaps", caption + note, figure, runs[0].family)
