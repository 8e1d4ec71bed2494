"""The page of a partition: its balance, its traffic and its gap."""

import heapq
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from tightcut.reports.gnn.result import PROOFS, Result
from tightcut.reports.pages.kit import drawing
from tightcut.reports.pages.kit.content import MOST_ROWS, Fact, Page, Picture, Table, first_of
from tightcut.reports.text import counted, decimal, percent

MOST_CELLS_ACROSS = 256  # More would be thinner than a pixel or two.


def page(result: Result) -> Page:
    problem = result.solution.problem
    vertices = counted(len(problem.ids), "vertex", "vertices")
    title = f"{vertices} in {counted(problem.part_count, 'part')}"
    figures: dict[str, Callable[[], Picture]]
    if result.cut is None:
        facts = [Fact("total weight", f"{problem.total_weight:,}")]
        facts.append(Fact("limit of a part", f"{result.limit:,}"))
        figures = {"weights": partial(_weights, result)}
        tables = {"vertices": partial(_vertices, result)}
    else:
        facts = [
            Fact("cut", f"{result.cut:,}"),
            Fact("proved bound", f"{result.bound:,}"),
            Fact("gap", percent(float(result.gap or 0))),
            Fact("heaviest part", f"{max(result.loads):,}", f"limit {result.limit:,}"),
            Fact("weights", str(problem.weights)),
        ]
        if result.shuffle_seconds:
            facts.append(Fact("shuffle, modelled", decimal(result.shuffle_seconds * 10**6), "us"))
        drawn = {"balance": _balance, "traffic": _traffic, "gap": _gap}
        figures = {name: partial(draw, result) for name, draw in drawn.items()}
        tables = {"parts": partial(_parts, result)}
    warnings = [f"No partition exists: {why}." for why in [result.verdict.obstacle] if why]
    status = str(result.status)
    return Page("gnn", title, status, facts, result.summary, figures, tables, None, warnings)


def cut_between(result: Result) -> NDArray[np.int64]:
    """The weight of the edges between each two parts. The diagonal is zero."""
    problem, parts = result.solution.problem, np.asarray(result.solution.parts)
    ends = parts[np.asarray(problem.tails, int)], parts[np.asarray(problem.heads, int)]
    weights = np.zeros((result.part_count, result.part_count), np.int64)
    np.add.at(weights, ends, np.asarray(problem.edge_weights, np.int64))
    np.fill_diagonal(weights, 0)
    return weights + weights.T


def _balance(result: Result) -> Picture:
    figure, (axes,) = drawing.canvas(3.0)
    count, mean = result.part_count, sum(result.loads) / result.part_count
    if count <= 64:
        bars = axes.bar(range(count), result.loads, 0.66, color=drawing.FILL)
        if count <= 12:
            labels = [f"{load:,}" for load in result.loads]
            axes.bar_label(bars, labels, label_type="center", color="white")
    else:
        axes.stairs(result.loads, np.arange(count + 1) - 0.5, fill=True, color=drawing.FILL)
    limit = axes.axhline(result.limit, color=drawing.ALERT, linestyle="--", linewidth=1.2)
    even = axes.axhline(mean, color=drawing.INK, linestyle=":", linewidth=1)
    axes.set(xlabel="part", ylabel="vertex weight", xlim=(-0.6, count - 0.4))
    axes.grid(visible=False, axis="x")
    drawing.whole_ticks(axes.xaxis)
    drawing.whole_ticks(axes.yaxis)
    key = [(limit, f"limit, {result.limit:,}"), (even, f"even share, {drawing.number(mean)}")]
    drawing.legend(figure, key)
    excess = percent(max(result.loads) / mean - 1 if mean else 0)
    return Picture("Balance", f"The heaviest part is {excess} above an even share.", figure)


def _traffic(result: Result) -> Picture:
    between, placement = cut_between(result), result.solution.placement
    figure, (left, right) = drawing.canvas(4.2, 2)
    _matrix(left, between, "Cut between two parts", "part", "part")
    caption = (
        "The weight of the edges between parts, which stands for the features that they exchange."
    )
    if placement:
        rows = np.array(placement.traffic) / placement.batches
        np.fill_diagonal(rows, 0)
        _matrix(right, rows, "Rows shuffled in a mini-batch", "from part", "to part")
        batches = counted(placement.batches, "sampled mini-batch", "sampled mini-batches")
        caption += f" The rows are means over {batches}."
    else:
        totals, count = between.sum(axis=1), len(between)
        if count <= 64:
            right.barh(range(count), totals, 0.66, color=drawing.FILL)
        else:
            edges = np.arange(count + 1) - 0.5
            right.stairs(totals, edges, fill=True, orientation="horizontal", color=drawing.FILL)
        right.set(title="Cut at each part", ylim=(count - 0.5, -0.5), xlim=(0, None), ylabel="part")
        right.grid(visible=False, axis="y")
        drawing.whole_ticks(right.xaxis)
        drawing.whole_ticks(right.yaxis)
    if len(between) > MOST_CELLS_ACROSS:
        caption += " Each cell is the sum over a block of neighbouring parts."
    return Picture("Traffic", caption, figure)


def _matrix(axes: Axes, amounts: NDArray[np.generic], title: str, rows: str, columns: str) -> None:
    count = len(amounts)
    starts = np.arange(0, count, -(-count // MOST_CELLS_ACROSS))
    cells = np.add.reduceat(np.add.reduceat(amounts.astype(float), starts, 0), starts, 1)
    top, edge = cells.max() or 1, count - 0.5
    image = axes.imshow(
        np.ma.masked_equal(cells, 0),
        drawing.SCALE,
        vmin=0,
        vmax=top,
        aspect="auto",
        interpolation="none",
        extent=(-0.5, edge, edge, -0.5),
    )
    if count <= 8 and top < 10**5:
        for (row, column), amount in np.ndenumerate(cells):
            ink = "white" if amount > 0.55 * top else drawing.INK
            text = drawing.number(amount) if row != column else ""
            axes.text(column, row, text, ha="center", va="center", size=8.5, color=ink)
    else:
        drawing.label_ticks(drawing.colour_bar(axes, image, ""))
    axes.set(title=title, ylabel=rows, xlabel=columns)
    axes.grid(visible=False)
    drawing.whole_ticks(axes.xaxis)
    drawing.whole_ticks(axes.yaxis)


def _gap(result: Result) -> Picture:
    cut, bound = result.cut or 0, result.bound or 0
    bars = {"this partition": cut} | {f"bound by {PROOFS[k]}": v for k, v in result.bounds.items()}
    figure, (axes,) = drawing.canvas(1.1 + 0.42 * len(bars))
    colours = [drawing.BLUE] + [drawing.PALE] * len(result.bounds)
    drawn = axes.barh(list(bars), list(bars.values()), 0.6, color=colours)
    axes.bar_label(drawn, [f"{value:,}" for value in bars.values()], padding=4)
    caption = "The cut equals a proved bound, so no partition within the limit cuts less."
    if result.gap:
        band = axes.axvspan(bound, cut, color=drawing.WASH, zorder=0.6, linewidth=0)
        drawing.legend(figure, [(band, f"the least cut lies in here: gap {percent(result.gap)}")])
        caption = f"It is proved that every partition within the limit cuts at least {bound:,}."
    axes.set(xlabel="weight of the cut edges", xlim=(0, 1.1 * cut or 1))
    axes.invert_yaxis()
    axes.grid(visible=False, axis="y")
    drawing.whole_ticks(axes.xaxis)
    return Picture("Gap", caption, figure)


def _parts(result: Result) -> Table:
    sizes = np.bincount(np.asarray(result.solution.parts), minlength=result.part_count)
    columns = {
        "part": range(result.part_count),
        "vertices": sizes.tolist(),
        "weight": result.loads,
        "cut": cut_between(result).sum(axis=1).tolist(),
    } | ({"rank": result.ranks} if result.ranks else {})
    rows = [[f"{n:,}" for n in row] for row in zip(*columns.values(), strict=True)][
        :MOST_CELLS_ACROSS
    ]
    caption = (
        f"A cut edge counts at both its ends.{first_of(len(rows), result.part_count, 'parts')}"
    )
    return Table("Parts", caption, list(columns), rows)


def _heaviest(result: Result, count: int) -> list[tuple[str, int]]:
    weights = result.solution.problem.vertex_weights
    chosen = heapq.nlargest(count, range(len(weights)), key=weights.__getitem__)
    return [(str(result.ids[vertex]), weights[vertex]) for vertex in chosen]


def _weights(result: Result) -> Picture:
    names, weights = zip(*_heaviest(result, 12), strict=True)
    figure, (axes,) = drawing.canvas(1.2 + 0.28 * len(names))
    axes.barh(range(len(names)), weights, 0.66, color=drawing.FILL)
    axes.set_yticks(range(len(names)), map(drawing.short, names))
    axes.set(xlabel="weight", ylabel="vertex")
    axes.invert_yaxis()
    axes.grid(visible=False, axis="y")
    drawing.whole_ticks(axes.xaxis)
    limit = axes.axvline(result.limit, color=drawing.ALERT, linestyle="--", linewidth=1.2)
    drawing.legend(figure, [(limit, f"limit of a part, {result.limit:,}")])
    return Picture("The heaviest vertices", "There is no partition to show.", figure)


def _vertices(result: Result) -> Table:
    rows = [[name, f"{weight:,}"] for name, weight in _heaviest(result, MOST_ROWS)]
    caption = f"The heaviest first.{first_of(len(rows), len(result.ids), 'vertices')}"
    return Table("Vertices", caption, ["vertex", "weight"], rows)
