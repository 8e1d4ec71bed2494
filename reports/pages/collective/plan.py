"""The page of a plan."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tightcut.reports.collective.design.plan import COLUMNS, Plan, PlannedPhase, time_text
from tightcut.reports.pages.collective.loads import LinkLoads, load_picture
from tightcut.reports.pages.kit.content import Fact, Page, Picture, Table
from tightcut.reports.pages.kit.drawing import BLUE, RULE, canvas, legend, short
from tightcut.reports.text import counted, percent


def page(plan: Plan) -> Page:
    plan = replace(plan, has_baselines=True)
    figures: dict[str, Callable[[], Picture]] = {"phases": partial(_times, plan)}
    figures |= {f"loads-{phase.name}": partial(_loads, phase) for phase in plan.phases}
    facts = [Fact("communication in a step", time_text(plan.value))]
    if plan.baseline_seconds:
        facts.append(Fact("with the best baselines", time_text(plan.baseline_seconds)))
    if plan.gap is not None:
        facts.append(Fact("gap", percent(plan.gap)))
    caption = "All the groups of a phase share the links. GB/s is one group's algbw."
    limits = [[p.name, p.limit or "", p.result.covers or ""] for p in plan.phases]
    tables: dict[str, Callable[[], Table]] = {
        "phases": lambda: Table("Phases", caption, COLUMNS, plan.rows(), 2),
        "limits": lambda: Table("Limits", "", ("phase", "limited by", "proved for"), limits, 3),
    }
    claims = [f"{label.capitalize()}: {text}." for label, text in plan.facts()]
    claims.append("Times are modelled from bandwidth alone, with the phases one after another.")
    title = f"a training step on {counted(plan.layout.ranks, 'GPU')}"
    return Page(
        "plan", title, str(plan.status), facts, plan.summary, figures, tables, claims=claims
    )


def _times(plan: Plan) -> Picture:
    figure, (axes,) = canvas(1.2 + 0.5 * len(plan.phases))
    rows = range(len(plan.phases))
    ours = [1000 * float(phase.seconds or 0) for phase in plan.phases]
    theirs = [1000 * float(phase.baseline_seconds or 0) for phase in plan.phases]
    planned = axes.barh([row - 0.2 for row in rows], ours, 0.38, color=BLUE)
    usual = axes.barh([row + 0.2 for row in rows], theirs, 0.38, color=RULE)
    axes.set_yticks(rows, [short(phase.name, 40) for phase in plan.phases])
    axes.set_xlabel("milliseconds in a step")
    axes.invert_yaxis()
    legend(figure, [(planned[0], "this plan"), (usual[0], "the best baseline")])
    return Picture("Time by phase", "Modelled in steady state.", figure)


def _loads(phase: PlannedPhase) -> Picture:
    return load_picture(LinkLoads(phase.result))._replace(label=phase.name)
