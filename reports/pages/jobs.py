"""The page of a schedule of jobs: a Gantt chart, and the waits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from numpy.typing import NDArray

from tightcut.instances.jobs.cluster import Cluster
from tightcut.reports.jobs.result import Result
from tightcut.reports.jobs.text import amount, setting
from tightcut.reports.jobs.waits import recorded_cells, tenant_cells
from tightcut.reports.pages.kit import drawing
from tightcut.reports.pages.kit.content import MOST_ROWS, Fact, Page, Picture, Table, first_of
from tightcut.reports.text import percent

MOST_CHARTED = 200_000  # Jobs in the Gantt chart, each of which is a polygon.

_UNITS = (("days", 86_400), ("hours", 3600), ("minutes", 60))
_WAITS = LinearSegmentedColormap.from_list("wait", ["#a9cfe0", "#f5d78e", "#e8822e", "#9c2a0c"])
_STEPS = 600  # Points along a curve, about one for each pixel.

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Timeline:
    """Seconds since the first submission, by job. `stints` has rows of start, end and job."""

    result: Result
    submits: Floats
    waits: Floats
    ends: Floats
    sizes: Floats
    stints: Floats

    @classmethod
    def of(cls, result: Result) -> "Timeline":
        problem, schedule = result.solution.problem, result.solution.schedule
        ticks = problem.submits, schedule.waits(problem), schedule.ends(problem)
        submits, waits, ends = np.array(ticks, float) / problem.ticks_per_second
        stints = np.array([stint[:3] for stint in schedule.stints(problem)], float).T
        stints[:2] /= problem.ticks_per_second
        return cls(result, submits, waits, ends, np.array(problem.sizes, float), stints)


def page(result: Result) -> Page:
    timeline = Timeline.of(result)
    facts = [
        Fact("mean wait", amount(result.mean_wait), "s"),
        Fact("p95 wait", amount(result.p95_wait), "s"),
        Fact("makespan", amount(result.makespan), "s"),
        Fact("utilization", percent(result.utilization)),
        Fact("starved", f"{result.starved:,}"),
    ]
    if result.bound:
        name = f"proved bound on {result.objective.replace('-', ' ')}"
        facts.append(Fact(name, amount(result.bound), "s"))
    drawn = {"gantt": _gantt, "waits": _waits, "queue": _queue}
    listed = {"waits": _waits_by_size, "jobs": _longest_waits}
    if result.fairness is not None:
        facts.append(Fact("fairness among tenants", f"{result.fairness:.3f}"))
        listed["tenants"] = _tenants
    if result.recorded:
        facts.append(Fact("recorded mean wait", amount(result.recorded.recorded.mean), "s"))
        drawn["recorded"], listed["recorded"] = _beside_the_log, _recorded_waits
    if result.preemptions:
        facts.append(Fact("pre-emptions", f"{result.preemptions:,}"))
    return Page(
        "jobs",
        f"{setting(result.solution.problem)}, by {drawing.short(result.method, 40)}",
        str(result.status),
        facts,
        result.summary,
        {name: partial(draw, timeline) for name, draw in drawn.items()},
        {name: partial(make, timeline) for name, make in listed.items()},
    )


def _unit(seconds: float) -> tuple[str, int]:
    return next((unit for unit in _UNITS if seconds >= 3 * unit[1]), ("seconds", 1))


def blocks(gpus: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The first GPU of each run of neighbours, and the one after its last."""
    for _, run in groupby(enumerate(sorted(gpus)), lambda pair: pair[1] - pair[0]):
        own = [gpu for _, gpu in run]
        yield own[0], own[-1] + 1


def _gantt(timeline: Timeline) -> Picture:
    solution = timeline.result.solution
    cluster = solution.problem.cluster
    charted = [s for s in solution.schedule.stints(solution.problem) if s.job < MOST_CHARTED]
    stint, low, high = np.array([(k, *b) for k, s in enumerate(charted) for b in blocks(s.gpus)]).T
    job = timeline.stints[2, stint].astype(int)
    span = float(timeline.ends[job].max())
    (unit, scale), (wait_unit, wait_scale) = _unit(span), _unit(timeline.waits.max())
    left, right = timeline.stints[:2, stint] / scale
    waits = timeline.waits[job] / wait_scale
    corners = np.array([(left, low), (right, low), (right, high), (left, high)]).transpose(2, 0, 1)

    height = float(np.clip(1.5 + 0.2 * cluster.gpus, 2.6, 6))
    figure, (axes,) = drawing.canvas(height)
    shades = ScalarMappable(PowerNorm(0.5, 0, waits.max() or 1), _WAITS)
    is_dense = len(job) > drawing.MOST_SHAPES
    faces = shades.to_rgba(waits)
    outline = 0 if len(job) > 600 else 0.4 if len(job) > 100 else 1
    axes.add_collection(
        PolyCollection(list(corners), fc=faces, ec="white", lw=outline, rasterized=is_dense)
    )
    is_roomy = ((right - left) * scale > span / 40) & ((high - low) * height > 0.17 * cluster.gpus)
    for i in np.flatnonzero(is_roomy)[:150]:
        label = drawing.short(solution.problem.jobs[job[i]].id, 20)
        if (right[i] - left[i]) * scale / span * 115 > len(label) + 1:
            ink = "white" if waits[i] > waits.max() / 2 else drawing.INK
            x, y = corners[i].mean(axis=0)
            axes.text(x, y, label, ha="center", va="center", size=8, color=ink)
    axes.set(
        xlim=(0, span / scale),
        ylim=(cluster.gpus, 0),
        xlabel=f"simulated {unit} since the first submission",
    )
    _mark_nodes(axes, cluster)
    if waits.any():
        drawing.label_ticks(drawing.colour_bar(axes, shades, f"wait, {wait_unit}", aspect=30))
    caption = "Each block is a job on its GPUs, coloured by how long it had waited. White is idle."
    caption += " Times here are simulated from the trace, not measured on a cluster."
    return Picture(
        "Gantt chart", caption + first_of(charted[-1].job + 1, timeline.result.jobs, "jobs"), figure
    )


def _mark_nodes(axes: Axes, cluster: Cluster) -> None:
    axes.grid(visible=False)
    marked = range(0, cluster.nodes, -(-cluster.nodes // 20))
    middles = [cluster.gpus_of[node].start + cluster.sizes[node] / 2 for node in marked]
    types = [drawing.short(cluster.group_of[node].gpu_type, 12) for node in marked]
    names = [f"{own} node {node:,}".strip() for own, node in zip(types, marked, strict=True)]
    axes.set_yticks(middles, names)
    axes.tick_params(axis="y", length=0)
    for gpus in cluster.gpus_of[1:] if cluster.nodes <= 32 else ():
        axes.axhline(gpus.start, color=drawing.INK, linewidth=0.5, alpha=0.3)


def _size_classes(timeline: Timeline) -> dict[str, Floats]:
    """The waits of the jobs of each size. Many sizes are grouped by powers of a base."""
    classes, base = timeline.sizes, 2
    while len(np.unique(classes)) > 6:
        classes, base = np.ceil(np.log2(timeline.sizes) / np.log2(base)), 2 * base
    waits = {}
    for own in (classes == value for value in np.unique(classes)):
        least, most = int(timeline.sizes[own].min()), int(timeline.sizes[own].max())
        name = f"{least:,}" + f" to {most:,}" * (least < most) + " GPU" + "s" * (most > 1)
        waits[name] = timeline.waits[own]
    return waits


def _distribution(axes: Axes, waits: Floats, colour: int) -> Artist:
    ranks = np.unique(np.linspace(0, len(waits) - 1, _STEPS).round().astype(int))
    ordered = np.sort(waits)[ranks]
    steps = [ordered[0], *ordered], [0, *(ranks + 1) / len(waits)]
    return axes.step(*steps, where="post", color=drawing.colour(colour), linewidth=1.6)[0]


def _waits(timeline: Timeline) -> Picture:
    figure, (spread, over_time) = drawing.canvas(3.6, 2)
    (unit, scale), (submit_unit, submit_scale) = (
        _unit(timeline.waits.max()),
        _unit(timeline.submits.max()),
    )
    entries: list[tuple[Artist, str]] = []
    for index, (name, waits) in enumerate(_size_classes(timeline).items()):
        entries.append((_distribution(spread, waits / scale, index), name))
    spread.set(title="Jobs started within a simulated wait", xlabel=f"wait, {unit}", ylim=(0, 1.02))
    drawing.label_ticks(spread.yaxis, percent)
    is_dense = timeline.result.jobs > drawing.MOST_SHAPES // 3
    over_time.plot(
        timeline.submits / submit_scale,
        timeline.waits / scale,
        "o",
        color=drawing.MUTED,
        markersize=2.2 if is_dense else 3.5,
        markeredgewidth=0,
        alpha=0.7,
        rasterized=is_dense,
    )
    over_time.set(title=f"Each job's simulated wait, {unit}", xlabel=f"submitted, {submit_unit}")
    drawing.legend(figure, entries, columns=6)
    return Picture(
        "Waits", "Time queued, with any pauses and restarts, by size and over time.", figure
    )


def mean_level(rises: Floats, falls: Floats, weights: Floats, edges: Floats) -> Floats:
    """The mean between neighbouring `edges` of the total weight that has risen and not fallen."""
    times, changes = np.concatenate([rises, falls]), np.concatenate([weights, -weights])
    order = np.argsort(times, kind="stable")
    area = np.concatenate([[0], np.cumsum(np.cumsum(changes[order])[:-1] * np.diff(times[order]))])
    return np.asarray(np.diff(np.interp(edges, times[order], area)) / np.diff(edges))


def _queue(timeline: Timeline) -> Picture:
    figure, (used, waiting) = drawing.canvas(3.6, rows=2, sharex=True)
    edges = np.linspace(0, timeline.ends.max(), _STEPS + 1)
    unit, scale = _unit(edges[-1])
    gpus = timeline.result.solution.problem.cluster.gpus
    starts, ends, jobs = timeline.stints
    busy = mean_level(starts, ends, timeline.sizes[jobs.astype(int)], edges)
    present = mean_level(timeline.submits, timeline.ends, np.ones_like(timeline.sizes), edges)
    queue = (present - mean_level(starts, ends, np.ones_like(jobs), edges)).round(6).clip(0)
    used.stairs(busy, edges / scale, fill=True, color=drawing.FILL)
    used.axhline(gpus, color=drawing.INK, linewidth=1, linestyle="--")
    used.text(edges[-1] / scale, gpus, "full cluster", ha="right", va="bottom", size=8)
    used.set(title=f"GPUs in use, of {gpus:,}", ylim=(0, 1.18 * gpus))
    waiting.stairs(queue, edges / scale, fill=True, color="#e8822e")
    waiting.set(title="Jobs waiting", ylim=(0, max(1, 1.05 * queue.max())))
    waiting.set(xlim=(0, edges[-1] / scale), xlabel=f"simulated {unit} since the first submission")
    for axes in (used, waiting):
        drawing.whole_ticks(axes.yaxis)
    return Picture("Use and queue", f"Means over {_STEPS} equal steps of time.", figure)


def _beside_the_log(timeline: Timeline) -> Picture:
    figure, (axes,) = drawing.canvas(3.2)
    logged = [job.recorded_wait for job in timeline.result.solution.problem.jobs]
    known = [j for j, wait in enumerate(logged) if wait is not None]
    sides = {"recorded": np.array([logged[j] for j in known], float)}
    sides["this schedule"] = timeline.waits[known]
    unit, scale = _unit(max(waits.max() for waits in sides.values()))
    entries = [
        (_distribution(axes, w / scale, k), name) for k, (name, w) in enumerate(sides.items())
    ]
    axes.set(title="Jobs started within a wait", xlabel=f"wait, {unit}", ylim=(0, 1.02))
    drawing.label_ticks(axes.yaxis, percent)
    drawing.legend(figure, entries, columns=2)
    return Picture("Recorded and simulated waits", "For the jobs whose log has a wait.", figure)


def _recorded_waits(timeline: Timeline) -> Table:
    recorded = timeline.result.recorded
    assert recorded is not None
    caption = f"A job's two waits differ by {amount(recorded.mean_error)} s on average."
    return Table("Recorded and simulated waits", caption, *recorded_cells(recorded))


def _tenants(timeline: Timeline) -> Table:
    tenants = timeline.result.tenants
    columns, rows = tenant_cells(tenants[:MOST_ROWS])
    caption = "Simulated. A slowdown is the wait and run time over the run time."
    return Table("Tenants", caption + first_of(len(rows), len(tenants), "tenants"), columns, rows)


def _waits_by_size(timeline: Timeline) -> Table:
    def row(name: str, waits: Floats) -> list[str]:
        tails = np.percentile(waits, [50, 95, 100], method="inverted_cdf")
        return [name, f"{len(waits):,}", *map(amount, [waits.mean(), *tails])]

    rows = [row(*named) for named in (_size_classes(timeline) | {"all": timeline.waits}).items()]
    columns = ["size", "jobs", "mean", "median", "p95", "longest"]
    return Table("Waits by size of job", "In simulated seconds.", columns, rows)


def _longest_waits(timeline: Timeline) -> Table:
    jobs, waits = timeline.result.solution.problem.jobs, timeline.waits
    rows = [
        [
            jobs[j].id,
            f"{jobs[j].gpus:,}",
            *map(amount, [timeline.submits[j], jobs[j].duration, waits[j]]),
        ]
        for j in np.argsort(-waits, kind="stable")[:MOST_ROWS]
    ]
    caption = "In simulated seconds, the longest wait first. The first submission is at 0."
    columns = ["job", "GPUs", "submitted", "duration", "wait"]
    return Table("Jobs", caption + first_of(len(rows), len(jobs), "jobs"), columns, rows)
