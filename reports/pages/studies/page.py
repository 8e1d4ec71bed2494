"""The page of a study."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial

from tightcut.reports.pages.kit.content import Fact, Page, Picture, Table, first_of
from tightcut.reports.pages.kit.drawing import number
from tightcut.reports.pages.studies.profiles import (
    gap_picture,
    profile_picture,
    scaling_picture,
    solver_picture,
)
from tightcut.reports.studies.results import Outcome, Run, StudyResults
from tightcut.reports.studies.summary import approach_table
from tightcut.reports.text import counted, decimal, percent
from tightcut.schedules.envelope import Kind

MOST_RUNS = 1000  # Rows in a table. The results.csv has them all.


def page(study: StudyResults) -> Page:
    runs, clashes = study.runs, study.disagreements
    failed = [run for run in runs if run.outcome is not Outcome.ANSWERED]
    is_finished = len(runs) == study.planned
    facts = [
        Fact("runs", f"{len(runs):,}", "" if is_finished else f"of {study.planned:,}"),
        Fact("problems", f"{len({run.problem for run in runs}):,}"),
        Fact("proved", f"{sum(run.proved for run in runs):,}"),
        Fact("failed", f"{len(failed):,}"),
        Fact("disagreements", f"{len(clashes):,}"),
    ]
    tables: dict[str, Callable[[], Table]] = {}
    warnings = []
    if clashes:
        tables["disagreements"] = partial(_disagreements, study)
        warnings.append(
            f"{counted(len(clashes), 'pair')} of runs cannot both be right, and the table of"
            f" disagreements lists each. On {clashes[0].first.instance}: {clashes[0].reason}."
        )
    tables["approaches"] = partial(_approaches, runs)
    if failed:
        tables["failures"] = partial(_failures, failed)
    tables |= {"runs": partial(_runs, runs), "machines": partial(_machines, runs)}
    status = "disagreement" if clashes else "finished" if is_finished else "unfinished"
    figures = _figures(runs)
    return Page("study", study.name, status, facts, study.summary, figures, tables, None, warnings)


def _figures(runs: Sequence[Run]) -> dict[str, Callable[[], Picture]]:
    """Each family has its own, since their times and sizes do not compare."""
    families = {name: own for name in Kind if (own := [r for r in runs if r.family == name])}
    kinds: dict[str, tuple[Callable[[Sequence[Run]], Picture], Callable[[Run], object]]] = {
        "profile": (profile_picture, lambda run: True),
        "solvers": (solver_picture, lambda run: run.solved is not None),
        "scaling": (scaling_picture, lambda run: run.size and run.seconds),
        "gaps": (gap_picture, lambda run: run.gap is not None),
    }
    return {
        f"{kind}-{family}": partial(draw, own)
        for kind, (draw, has_point) in kinds.items()
        for family, own in families.items()
        if any(map(has_point, own))
    }


def _disagreements(study: StudyResults) -> Table:
    rows = [
        [first.instance, str(first.seed), reason, f"{first.id} {second.id}"]
        for first, second, reason in study.disagreements[:MOST_RUNS]
    ]
    caption = "A heuristic that falls short of the optimum disagrees with nothing."
    caption += first_of(len(rows), len(study.disagreements), "pairs")
    return Table("Disagreements", caption, ["instance", "seed", "contradiction", "runs"], rows, 4)


def _approaches(runs: Sequence[Run]) -> Table:
    caption = (
        "Solved is a solver's own word that it has finished. Proved is the checker's: optimal or"
        " infeasible, or routed where that is all that was asked. Best counts the runs that no"
        " other has beaten. Times are measured."
    )
    return Table("Approaches", caption, *approach_table(runs), 2)


def _failures(failed: Sequence[Run]) -> Table:
    rows = [
        [run.instance, str(run.seed), run.approach, str(run.outcome), (run.error or "")[:300]]
        for run in failed[:MOST_RUNS]
    ]
    caption = f"The runs that gave no answer.{first_of(len(rows), len(failed), 'failures')}"
    return Table("Failures", caption, ["instance", "seed", "approach", "outcome", "error"], rows, 5)


def _runs(runs: Sequence[Run]) -> Table:
    def exact(value: Fraction | None) -> str:
        return "" if value is None else decimal(value)

    rows = [
        [
            *(run.instance, run.approach),
            str(run.status if run.outcome is Outcome.ANSWERED else run.outcome),
            *(run.objective, str(run.seed), exact(run.value), exact(run.bound)),
            "" if run.gap is None else percent(run.gap),
            *("" if cost is None else number(cost) for cost in (run.seconds, run.peak_megabytes)),
        ]
        for run in runs[:MOST_RUNS]
    ]
    columns = ["instance", "approach", "status", "objective", "seed", "value", "bound", "gap"]
    columns += ["seconds", "MB"]
    caption = f"The study's results.csv has every column.{first_of(len(rows), len(runs), 'runs')}"
    return Table("Runs", caption, columns, rows, 4)


def _machines(runs: Sequence[Run]) -> Table:
    counts: dict[tuple[str, str], int] = defaultdict(int)
    for run in runs:
        versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
        machine = ", ".join(f"{key} {value}" for key, value in run.machine.items())
        counts[machine, versions] += 1
    rows = [[*where, f"{count:,}"] for where, count in counts.items()][:MOST_RUNS]
    caption = f"Where the times were measured.{first_of(len(rows), len(counts), 'machines')}"
    return Table("Machines", caption, ["machine", "versions", "runs"], rows, 2)
