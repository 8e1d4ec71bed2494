"""What `tightcut study` prints."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from statistics import median

from tightcut.reports.studies.disagreements import Disagreement
from tightcut.reports.studies.run import Outcome, Run
from tightcut.reports.text import counted, first_few, labelled, percent, plain, table
from tightcut.schedules.status import Status

_MAX_LISTED = 10  # Failures or disagreements. The results.csv has them all.


def summarise(
    name: str, runs: Sequence[Run], planned: int, disagreements: Sequence[Disagreement]
) -> list[str]:
    done = counted(planned, "run")
    lines = [f"{plain(name)}: {done if len(runs) == planned else f'{len(runs):,} of {done}'}"]
    if not runs:
        return lines
    lines += ["", *table(*approach_table(runs), labels=2), ""]
    outcomes = Counter(run.outcome for run in runs)
    rows = [("outcomes", ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items()))]
    failures = [f"{r.instance}, {r.approach}: {r.outcome}: {r.error}" for r in runs if r.error]
    rows += [("failed", text) for text in first_few(failures, _MAX_LISTED)]
    if helped := sum(run.fallback is not None for run in runs):
        text = f"another method did better in {counted(helped, 'run')}, and that is not counted"
        rows.append(("fallback", f"{text}; see the column fallback"))
    clashes = [f"{first.instance}: {reason}" for first, _, reason in disagreements]
    rows += [("DISAGREE", text) for text in first_few(clashes, _MAX_LISTED)]
    if not disagreements:
        rows.append(("agreement", "no run contradicts another"))
    variants = {(run.problem, run.variant) for run in runs if run.status is not Status.UNKNOWN}
    if split := sum(count > 1 for count in Counter(problem for problem, _ in variants).values()):
        text = f"the methods have solved different variants of {counted(split, 'problem')}"
        rows.append(("variants", f"{text}; see the column variant"))
    for what, found in {
        "releases of tightcut": {run.versions.get("tightcut") for run in runs},
        "kinds of processor": {run.machine.get("processor") for run in runs},
    }.items():
        if (count := len(found - {None})) > 1:
            rows.append(("mixed", f"the runs come from {count} {what}"))
    return lines + labelled(rows)


def approach_table(runs: Sequence[Run]) -> tuple[list[str], list[list[str]]]:
    """The titles, and a row for each approach. A solver's columns are there if one was tested."""
    groups, best = defaultdict(list), dict[str, Fraction]()
    for run in runs:
        groups[run.family, run.approach].append(run)
        if (merit := _merit(run)) is not None:
            best[run.problem] = max(merit, best.get(run.problem, merit))
    rows = []
    for (family, approach), own in groups.items():
        gaps = [run.gap for run in own if run.gap is not None]
        has_solver = any(run.solved is not None for run in own)
        are_best = (r.proved if r.value is None else _merit(r) == best[r.problem] for r in own)
        rows.append(
            {
                "family": family,
                "approach": approach,
                "runs": f"{len(own):,}",
                "solved": f"{sum(bool(run.solved) for run in own):,}" if has_solver else "",
                "proved": f"{sum(run.proved for run in own):,}",
                "best": f"{sum(are_best):,}",
                "failed": f"{sum(run.outcome is not Outcome.ANSWERED for run in own):,}",
                "worst gap": percent(max(gaps)) if gaps else "",
                "median s": _median([run.seconds for run in own]),
                "solver s": _median([run.solver_seconds for run in own]),
            }
        )
    unused = () if any(row["solved"] for row in rows) else ("solved", "solver s")
    titles = [title for row in rows[:1] for title in row if title not in unused]
    return titles, [[row[title] for title in titles] for row in rows]


def _median(seconds: Sequence[float | None]) -> str:
    known = [each for each in seconds if each is not None]
    return f"{median(known):.3g}" if known else ""


def _merit(run: Run) -> Fraction | None:
    """The value, with the sign that makes more better."""
    return run.value if run.value is None or run.is_maximised else -run.value
