"""The page of a wafer switch, or of a whole wafer."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_rgb

from tightcut.certificates.wafer.wiring import wire
from tightcut.instances.errors import spelt
from tightcut.instances.wafer.flows import Phase
from tightcut.instances.wafer.switch import SIDES
from tightcut.reports.pages.kit import drawing
from tightcut.reports.pages.kit.content import MOST_ROWS, Fact, Page, Picture, Table, first_of
from tightcut.reports.pages.wafer.switch import MOST_PORTS, Floorplan, switch_figure
from tightcut.reports.text import counted, first_few
from tightcut.reports.wafer.result import Result, WaferResult
from tightcut.reports.wafer.summary import wafer_title
from tightcut.schedules.wafer.solution import Goal, Round

MOST_VIEWS = 36  # Drawings of a switch, each of one setting.
MOST_PORTS_IN_ALL_VIEWS = 1024  # So a larger switch gets fewer of them.
MOST_IN_CLASH = 32  # Flows that fit round the circle of the conflict graph.


class _View(NamedTuple):
    """One setting of one switch, or without a round, the flows that it has no setting for."""

    label: str
    result: Result
    phase: int
    round: Round | None


def page(result: Result | WaferResult) -> Page:
    if isinstance(result, WaferResult):
        wafer = result.solution.wafer
        switches, phases, ports = result.switches, wafer.phases, wafer.npus
        title = f"A{wafer_title(wafer.tree)[1:]}"
        facts = [Fact("switches", f"{len(switches):,}"), Fact("middles", f"{result.middles:,}")]
    else:
        problem = result.solution.problem
        switches, phases, ports = {"": result}, problem.phases, problem.switch.ports
        title = f"Flows on {problem.switch}"
        facts = [Fact("ports", f"{ports:,}"), Fact("middles", f"{result.middles:,}")]
    facts += _remedy_facts(result)
    facts[2:2] = [
        Fact("phases", f"{len(phases):,}"),
        Fact("flows", f"{sum(len(phase.flows) for phase in phases):,}"),
    ]
    views = [view for name, one in switches.items() for view in _views(name, one)]
    views.sort(key=lambda view: (view.round is not None, view.phase))
    most = min(MOST_VIEWS, max(2, MOST_PORTS_IN_ALL_VIEWS // ports))
    shown = [v for v in views if v.result.solution.problem.switch.ports <= MOST_PORTS][:most]
    note = first_of(len(shown), len(views), "settings")
    if len(switches) > 1:
        note = f" Each switch numbers its own share of the flows.{note}"
    figures: dict[str, Callable[[], Picture]] = {
        "switch" + (f"-{i + 1}" if i else ""): partial(_switch, view, note)
        for i, view in enumerate(shown)
    }
    clashing = next((one for one in switches.values() if one.clash), None)
    if clashing and 1 < len(clashing.solution.refutations[0].claim.flows) <= MOST_IN_CLASH:
        figures["clash"] = partial(_clash, clashing)
    if len(phases) > 1 or (phases and not shown):
        figures["ports"] = partial(_ports, phases, ports)
    tables = {"flows": partial(_flows, phases)}
    if result.status in ("optimal", "feasible"):
        tables["settings"] = partial(_settings, result)
    warnings = [f"A switch of more than {MOST_PORTS:,} ports is not drawn."] * (ports > MOST_PORTS)
    status = str(result.status)
    return Page("wafer", title, status, facts, result.summary, figures, tables, None, warnings)


def _remedy_facts(result: Result | WaferResult) -> list[Fact]:
    if result.clash:
        return [Fact("flows that clash", f"{len(result.clash['flows']):,}")]
    if result.goal == Goal.ROUTE:
        return []
    name = {"unicast": "extra messages", "placement": "workers moved"}.get(result.goal, result.goal)
    figures = {f"{name} needed": result.value, "proved bound": result.bound}
    return [Fact(label, f"{count:,}") for label, count in figures.items() if count is not None]


def _views(name: str, result: Result) -> Iterator[_View]:
    solution = result.solution
    for index, phase in enumerate(solution.problem.phases):
        label = f"{name}, " * bool(name) + _phase_label(index, phase)
        if solution.routing and (phase.flows or not name):
            rounds = solution.routing.phases[index]
            for turn, one in enumerate(rounds):
                yield _View(label + f", round {turn}" * (len(rounds) > 1), result, index, one)
        elif not solution.routing and (not result.clash or result.clash["phase"] == index):
            yield _View(label, result, index, None)


def _phase_label(index: int, phase: Phase) -> str:
    return f"phase {index}" + (f" ({drawing.short(phase.name, 32)})" if phase.name else "")


def _switch(view: _View, note: str) -> Picture:
    solution, one = view.result.solution, view.round
    switch, moves = solution.problem.switch.with_middles(view.result.middles), view.result.moves
    flows = [flow.placed(moves or {}) for flow in solution.problem.phases[view.phase].flows]
    if one:
        numbered = [(n, f) for n in one.flows for f in one._replace(flows=(n,)).carried(flows)]
        caption = "Data runs from left to right. Lines that meet are added, and those that part"
        caption += " are copies."
        if one.unicast:
            caption += f" Sent as unicasts: flows {', '.join(first_few(sorted(one.unicast), 12))}."
    elif clash := view.result.clash:
        numbered = [(n, flows[n]) for n in clash["flows"]]
        caption = "The ports of the flows that cannot be routed together."
    else:
        numbered, caption = [*enumerate(flows)], "There is no routing, so only ports are coloured."
    circuit = wire(switch, one.settings) if one else []
    plan = Floorplan.of(switch, circuit)
    remarks = {
        " Dead micro-switches are red, and dead links dotted.": bool(switch.dead),
        " Inner networks are drawn as closed boxes.": plan.depth < switch.depth,
        " Idle middles are left out.": len(plan.middles) < switch.middles,
        " A name is the middles that lead to a micro-switch, and then its own.": plan.is_named,
        " Only the outer micro-switches have room for names.": not plan.is_named,
        " Colours repeat.": len(dict(numbered)) > len(drawing.COLOURS),
    }
    caption += "".join(remark for remark, applies in remarks.items() if applies)
    figure = switch_figure(plan, numbered, circuit)
    figure.axes[0].set_title(f"{switch}, {view.label}", fontweight="bold", pad=22)
    return Picture("The switch and its flows", caption + note, figure, view.label)


def _clash(result: Result) -> Picture:
    """The conflict graph of the outer level."""
    claim = result.solution.refutations[0].claim
    flows, numbers = result.solution.problem.phases[claim.phase].flows, sorted(claim.flows)
    users = defaultdict(list)
    for number in numbers:
        for _, side, pair in flows[number].positions(1):
            users[f"{'r' if side == 'in' else 'd'}{pair}"].append(number)
    shared = defaultdict(list)
    for micro_switch, own in users.items():
        for ends in combinations(own, 2):
            shared[ends].append(micro_switch)
    angles = np.linspace(0, 2 * np.pi, len(numbers), endpoint=False)
    places = dict(zip(numbers, np.transpose([np.sin(angles), np.cos(angles)]), strict=True))
    figure, (axes,) = drawing.canvas(min(6, 2.4 + 0.15 * len(numbers)))
    for (a, b), names in shared.items():
        axes.plot(*np.transpose([places[a], places[b]]), color=drawing.MUTED, linewidth=1.2)
        if len(shared) <= 12:
            x, y = 0.58 * places[a] + 0.42 * places[b]
            backing = {"fc": "white", "ec": "none", "pad": 2}
            axes.text(x, y, " ".join(first_few(names, 3)), ha="center", va="center", bbox=backing)
    for i, (number, (x, y)) in enumerate(places.items()):
        box = {"boxstyle": "round,pad=0.5", "fc": "white", "ec": drawing.colour(i), "lw": 2.5}
        axes.text(x, y, f"flow {number}", ha="center", va="center", bbox=box)
    axes.set(xlim=(-2.4, 2.4), ylim=(min(y for _, y in places.values()) - 0.25, 1.25))
    axes.set_axis_off()
    caption = (
        "Flows are joined where they share an outer micro-switch, and then need different middles."
        f" There {'is' if result.middles == 1 else 'are'} {counted(result.middles, 'middle')}."
    )
    if claim.levels > 1 or result.solution.problem.switch.dead:
        caption += " The proof also rests on inner levels or dead parts, which are not drawn."
    return Picture("Why they clash", caption, figure)


def _ports(phases: Sequence[Phase], ports: int) -> Picture:
    shown = phases[:MOST_ROWS]
    figure, panels = drawing.canvas(1 + 0.22 * len(shown), 2, sharey=True)
    for axes, side in zip(panels, SIDES, strict=True):
        cells = np.full((len(shown), ports, 3), to_rgb(drawing.FAINT))
        for row, phase in enumerate(shown):
            for number, flow in enumerate(phase.flows):
                cells[row, list(flow.ports(side))] = to_rgb(drawing.colour(number))
        axes.imshow(cells, aspect="auto", interpolation="none")
        axes.grid(visible=False)
        axes.hlines(np.arange(len(shown) + 1) - 0.5, -0.5, ports - 0.5, "white", linewidth=3)
        axes.set(title=f"{side}puts", xlabel="port")
        axes.set_yticks(range(len(shown)), [_phase_label(*pair) for pair in enumerate(shown)])
        drawing.whole_ticks(axes.xaxis)
    caption = "The flows as they were asked for. The ports of one flow share a colour, and colours"
    caption += f" repeat after {len(drawing.COLOURS)}.{first_of(len(shown), len(phases), 'phases')}"
    return Picture("Flows by phase", caption, figure)


def _flows(phases: Sequence[Phase]) -> Table:
    rows = (
        [_phase_label(i, phase), str(n), *(" ".join(first_few(flow.ports(s), 16)) for s in SIDES)]
        for i, phase in enumerate(phases)
        for n, flow in enumerate(phase.flows)
    )
    shown, total = [*islice(rows, 5 * MOST_ROWS)], sum(len(phase.flows) for phase in phases)
    caption = f"Each output gets the sum of the inputs.{first_of(len(shown), total, 'flows')}"
    return Table("Flows", caption, ["phase", "flow", "inputs", "outputs"], shown, 4)


def _settings(result: Result | WaferResult) -> Table:
    settings = result.settings()
    rows = [
        [
            *map(str, row[:4]),
            " ".join(f"{a}>{b}" for a, b in row.connections),
            " and ".join(["adds"] * row.adds + ["copies"] * row.copies),
        ]
        for row in settings[: 5 * MOST_ROWS]
    ]
    caption = "From input pin to output pin. Micro-switches that are not listed are off."
    if left_out := first_of(len(rows), len(settings), "settings"):
        writer = spelt("The option --table of tightcut wafer route", "The result's save_table()")
        caption += f"{left_out} {writer} writes them all."
    columns = ["switch", "phase", "round", "micro-switch", "connections", "work"]
    return Table("Settings", caption, columns, rows, len(columns))
