"""The page of a collective."""

import heapq
from collections.abc import Callable, Iterator
from functools import partial

from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.errors import spelt
from tightcut.instances.exact import Number
from tightcut.reports.collective.fabric_text import bottleneck_text
from tightcut.reports.collective.gains import gain_text
from tightcut.reports.collective.result import Result
from tightcut.reports.pages.collective import bandwidth
from tightcut.reports.pages.collective.fabric import fabric_picture
from tightcut.reports.pages.collective.loads import LinkLoads, load_picture
from tightcut.reports.pages.collective.trees import tree_data
from tightcut.reports.pages.kit.content import MOST_ROWS, Fact, Page, Picture, Table, first_of
from tightcut.reports.text import counted, decimal, first_few, percent
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective.baselines.schedules import best_baseline


def page(
    result: Result,
    *,
    latency: Number | None = None,
    overhead: Number | None = None,
    progress: Progress | None = None,
) -> Page:
    problem, schedule, fabric = result.solution.problem, result.solution.schedule, LinkLoads(result)
    model = TimeModel.of(result.topology, latency, overhead)
    figures: dict[str, Callable[[], Picture]] = {"fabric": partial(fabric_picture, fabric)}
    tables: dict[str, Callable[[], Table]] = {"links": partial(_links, fabric)}
    warnings = []
    if schedule is not None:
        figures["loads"] = partial(load_picture, fabric)
        curves = bandwidth.Curves(result, schedule, model, Clock.start(None, progress))
        if curves.messages <= bandwidth.MOST_SIMULATED:
            figures["bandwidth"] = partial(bandwidth.bandwidth_picture, curves)
            tables["bandwidth"] = partial(bandwidth.bandwidth_table, curves)
        else:
            warnings.append(
                "Bandwidth against message size is left out, as there are too many messages to "
                f"simulate for a page; {spelt('tightcut simulate', 'tightcut.simulate()')} does "
                "one size."
            )
    return Page(
        "collective",
        f"{result.collective} on {counted(result.ranks, 'rank')}",
        "bound only"
        if result.status == "unknown" and result.stop == "finished"
        else str(result.status),
        _facts(result),
        result.summary,
        figures,
        tables,
        (lambda: tree_data(problem, schedule, fabric.layout)) if schedule else None,
        warnings,
        [*_claims(fabric)],
    )


def _claims(fabric: LinkLoads) -> Iterator[str]:
    result, topology = fabric.result, fabric.result.topology
    if result.algbw and (
        best := best_baseline(result.solution.problem, result.bound or result.algbw)
    ):
        gain = gain_text(result.algbw / best.algbw, best.name, f"{decimal(best.algbw)} GB/s")
        yield f"In steady state, {gain}."
        if best.untried_rings:
            yield f"Rings were not packed, and may reach {decimal(best.untried_rings)} GB/s."
    if result.bound:
        proved = "Proved optimal" if result.status == "optimal" else "The bound is proved"
        yield f"{proved} for {result.covers}, in steady-state bandwidth."
    if result.bottleneck:
        yield f"Limited by {bottleneck_text(result.bottleneck, topology)}."
    cables: dict[frozenset[int], str] = {}
    for index, usual in fabric.slow.items():
        source, target, speed, _ = topology.links[index]
        ends = f"{topology.names[source]} to {topology.names[target]}"
        text = f"{ends} at {decimal(speed)} of {decimal(usual)} GB/s"
        cables.setdefault(frozenset((source, target)), text)
    if cables:
        yield f"Slower than their like: {'; '.join(first_few([*cables.values()], 4))}."


def _facts(result: Result) -> list[Fact]:
    if result.bound == 0:
        return [Fact("it is proved that there are no", str(result.covers))]
    rates = {"algbw": result.algbw, "busbw": result.busbw, "proved bound": result.bound}
    facts = [Fact(name, decimal(rate), "GB/s") for name, rate in rates.items() if rate]
    if result.gap is not None:
        facts.append(Fact("gap", percent(result.gap)))
    counts = {"trees": result.trees, "steps": result.steps, "height": result.height}
    return facts + [Fact(name, f"{count:,}") for name, count in counts.items() if count]


def _links(fabric: LinkLoads) -> Table:
    topology, busy = fabric.result.topology, fabric.busy
    shown = heapq.nsmallest(
        MOST_ROWS,
        range(len(busy)),
        key=lambda k: (k not in fabric.limiting, -round(busy[k], 9), fabric.rates[k]),
    )
    rows = [
        [
            *(str(topology.names[node]) for node in topology.links[k][:2]),
            "yes" if k in fabric.limiting else "",
            decimal(fabric.rates[k]),
            *([decimal(busy[k] * fabric.rates[k]), percent(busy[k])] * bool(fabric.result.algbw)),
        ]
        for k in shown
    ]
    columns = ["from", "to", "sets the bound", "bandwidth, GB/s"]
    caption = "Those that set the bound come first."
    if fabric.result.algbw:
        columns += ["carries, GB/s", "load"]
        caption = "In steady state. Those that set the bound come first, and then the busiest."
    return Table("Links", caption + first_of(len(rows), len(busy), "links"), columns, rows, 3)
