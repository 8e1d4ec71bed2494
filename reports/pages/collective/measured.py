"""The page of a benchmark: measured, simulated and certified bandwidth, side by side."""

from collections.abc import Sequence
from functools import partial

from matplotlib.artist import Artist

from tightcut.instances.collective.timing import size_text
from tightcut.reports.collective.benchmark import Benchmark, Row
from tightcut.reports.pages.kit import drawing
from tightcut.reports.pages.kit.content import Fact, Page, Picture, Table
from tightcut.reports.text import counted, decimal, percent

_MOST_TICKS = 8


def page(benchmark: Benchmark) -> Page:
    groups = benchmark.by_collective()
    largest = max(next(iter(groups.values())), key=lambda row: row.size)
    facts = [
        Fact(f"{largest.name} of {size_text(largest.size)}", decimal(largest.algbw), "GB/s"),
        Fact("the library's", decimal(largest.library_algbw), "GB/s"),
        Fact("certified", decimal(largest.certified_algbw), "GB/s"),
        Fact("of certified", percent(largest.algbw / largest.certified_algbw)),
    ]
    names = {name: name.replace(", root ", "-") for name in groups}
    emulated = "emulated " * (benchmark.network == "emulated")
    return Page(
        "bench",
        f"Measured on {counted(benchmark.ranks, emulated + 'rank')}",
        "correct" if benchmark.correct else "wrong",
        facts,
        benchmark.summary,
        {names[name]: partial(_picture, benchmark, rows) for name, rows in groups.items()},
        {names[name]: partial(_table, benchmark, rows) for name, rows in groups.items()},
        warnings=benchmark.notes,
    )


def _picture(benchmark: Benchmark, rows: Sequence[Row]) -> Picture:
    figure, (axes,) = drawing.canvas(3.9)
    sizes = [row.size for row in rows]
    certified = {"color": drawing.ALERT, "linestyle": "--", "marker": "_", "markersize": 14}
    curves = [
        ("tightcut, measured", "algbw", drawing.line_style(0) | {"linewidth": 2.4, "zorder": 3}),
        (f"{drawing.short(benchmark.library)}, measured", "library_algbw", drawing.line_style(1)),
        ("tightcut, simulated", "simulated_algbw", drawing.line_style(2) | {"linestyle": ":"}),
        ("certified", "certified_algbw", certified),
    ]
    entries: list[tuple[Artist, str]] = [
        (axes.plot(sizes, [getattr(row, rate) for row in rows], **look)[0], label)
        for label, rate, look in curves
    ]
    axes.set_xscale("log", base=2)
    axes.set_xticks(sizes[:: -(-len(sizes) // _MOST_TICKS)])
    drawing.label_ticks(axes.xaxis, lambda size: size_text(max(1, int(size))))
    axes.set(xlabel="message size", ylim=(0, 1.04 * axes.get_ylim()[1]))
    axes.set_title(f"algbw of {rows[0].name}, GB/s")
    drawing.legend(figure, entries)
    return Picture("Bandwidth against message size", benchmark.method, figure, rows[0].name)


def _table(benchmark: Benchmark, rows: Sequence[Row]) -> Table:
    caption = f"{benchmark.method} Times are in microseconds, rates in GB/s."
    return Table(f"Measured {rows[0].name}", caption, *benchmark.cells(rows), 0)
