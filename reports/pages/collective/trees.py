"""The data from which trees.js draws a schedule's trees, routes or steps."""

import math
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.collective.topology import Topology
from tightcut.reports.pages.collective.layout import WIDTH, Layout, Point
from tightcut.reports.pages.collective.steps import traced
from tightcut.reports.pages.kit.content import first_of
from tightcut.reports.pages.kit.drawing import short
from tightcut.reports.text import counted, percent
from tightcut.schedules.collective.hops import HopFinder, Hops
from tightcut.schedules.collective.schedule import Route, Schedule, Transfer, Tree

MOST_TREES = 256  # In the menu, taken evenly from all.
MOST_HOPS = 33_000  # Over all the trees shown, which keeps the file small.

_PIXELS = 1000  # Across the drawing.

# A label, the tree, whether its data runs inward, and any further keys.
_Drawn = tuple[str, Hops, bool, dict[str, list[str]]]


def tree_data(problem: Problem, schedule: Schedule, layout: Layout) -> dict[str, Any]:
    topology = problem.topology
    drawn, note = (_of_steps if schedule.sends else _of_trees)(problem, schedule)
    paths: dict[Route, int] = {}
    trees = []
    for label, hops, inward, shares in drawn:
        shown = [] if layout.is_folded else hops.paths[1:]
        trees.append(
            {
                "label": label,
                "inward": inward,
                "nodes": hops.nodes,
                "parents": hops.parents[1:],
                "paths": [paths.setdefault(path, len(paths)) for path in shown],
                **shares,
            }
        )
    caption = (
        f"Above, on the {'ranks in order, row by row' if layout.is_folded else 'fabric'}; below,"
        " by distance from the root. Move the slider to follow the data: the latest hop is amber."
        f"{note}"
    )
    return {
        "title": "Steps" if schedule.sends else "Trees" if schedule.trees else "Routes",
        "caption": caption,
        "names": [short(name) for name in topology.names],
        "switches": [i for i, node in enumerate(topology.nodes) if not node.is_compute],
        "paths": list(paths),
        "trees": trees,
        **(_ranks_on_grid(topology) if layout.is_folded else _as_laid_out(topology, layout)),
    }


def _of_steps(problem: Problem, schedule: Schedule) -> tuple[list[_Drawn], str]:
    most = min(MOST_TREES, max(2, MOST_HOPS // len(problem.topology.ranks)))
    drawn: list[_Drawn] = [(*own, {}) for own in traced(problem, schedule, most)]
    size = f"{counted(len(schedule.sends), 'message')} in {counted(schedule.steps, 'step')}"
    return drawn, f" Of the schedule's {size}, each choice shows those that carry that data."


def _of_trees(problem: Problem, schedule: Schedule) -> tuple[list[_Drawn], str]:
    topology, finder = problem.topology, HopFinder(problem.topology, schedule)
    by_sender = defaultdict(list)
    for transfer in schedule.transfers:
        by_sender[transfer.group, schedule.routes[transfer.route][0]].append(transfer)
    parts: list[Tree | list[Transfer]] = [*schedule.trees, *by_sender.values()]
    largest = max(len(part.routes if isinstance(part, Tree) else part) for part in parts)
    count = min(len(parts), MOST_TREES, max(2, MOST_HOPS // largest))
    drawn: list[_Drawn] = []
    for position in (i * len(parts) // count for i in range(count)):
        part, shares = parts[position], dict[str, list[str]]()
        if isinstance(part, Tree):
            hops, group, inward = finder.hops(part), part.group, part.phase is Phase.REDUCE
            action = "reduce to" if inward else "broadcast from"
            amount = f"{percent(part.share)} of the message"
        else:
            (hops, shares), group, inward = _merged(finder, part), part[0].group, False
            action, amount = "all-to-all from", f"{len(part):,} routes"
        label = f"{position + 1:,}: {action} {short(topology.names[hops.nodes[0]])}, {amount}"
        label += f", group {group}" if len(problem.operations) > 1 else ""
        drawn.append((label, hops, inward, shares))
    note = " A destination shows the part of the message that it keeps." * bool(by_sender)
    return drawn, note + first_of(count, len(parts), "trees" if schedule.trees else "senders")


def _merged(finder: HopFinder, transfers: Sequence[Transfer]) -> tuple[Hops, dict[str, list[str]]]:
    """One sender's routes as a tree, in which those that begin alike share their first hops.

    Each stop `carries` a part of the message, and `keeps` what is meant for it.
    """
    merged = Hops(finder.hops(transfers[0]).nodes[:1], [0], [0], [()])
    stops: dict[tuple[int, Route], int] = {}
    carries, keeps = (defaultdict[int, Fraction](Fraction) for _ in range(2))
    for transfer in transfers:
        parent = 0
        for path in finder.hops(transfer).paths[1:]:
            if (parent, path) not in stops:
                stops[parent, path] = len(merged.nodes)
                merged.nodes.append(path[-1])
                merged.parents.append(parent)
                merged.depths.append(merged.depths[parent] + 1)
                merged.paths.append(path)
            parent = stops[parent, path]
            carries[parent] += transfer.share
        keeps[parent] += transfer.share

    def texts(shares: dict[int, Fraction]) -> list[str]:
        return [percent(shares[i]) if i in shares else "" for i in range(len(merged.nodes))]

    return merged, {"carries": texts(carries), "keeps": texts(keeps)}


def _as_laid_out(topology: Topology, layout: Layout) -> dict[str, Any]:
    scale = _PIXELS / WIDTH
    flat = 0.75  # Two pictures must fit one screen.

    def pixels(point: Point) -> list[float]:
        return [round(scale * point[0], 1), round(flat * scale * (layout.height - point[1]), 1)]

    longest = max(len(short(topology.names[rank])) for rank in topology.ranks)
    return {
        "places": [pixels(place) for place in layout.places],
        "cables": list(layout.cables),
        "bends": {f"{a},{b}": pixels(bend) for (a, b), bend in layout.cables.items() if bend},
        "height": round(flat * scale * layout.height),
        "radius": min(8, round(scale * layout.spacing / 4, 1)),
        "labelled": scale * layout.spacing > max(30, 7 * longest),
    }


def _ranks_on_grid(topology: Topology) -> dict[str, Any]:
    """Rows are a power of two long, so that the GPUs of one machine mostly stay in one row."""
    ranks = len(topology.ranks)
    columns = 1 << math.ceil(math.log2(2 * math.sqrt(ranks)))
    step = _PIXELS / columns
    places: list[list[float] | None] = [None] * len(topology.nodes)
    for rank, node in enumerate(topology.ranks):
        places[node] = [round(step * (i + 0.5), 1) for i in (rank % columns, rank // columns)]
    return {
        "places": places,
        "cables": [],
        "bends": {},
        "height": round(step * math.ceil(ranks / columns)),
        "radius": min(8, round(step / 2.8, 1)),
        "labelled": False,
    }
