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
    titles = ("family", "approach", "runs", "solved", "best", "failed", "worst gap", "median s")
    lines += ["", *table(titles, approach_rows(runs), labels=2), ""]
    outcomes = Counter(run.outcome for run in runs)
    rows = [("outcomes", ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items()))]
    failures = [f"{r.instance}, {r.approach}: {r.outcome}: {r.error}" for r in runs if r.error]
    rows += [("failed", text) for text in first_few(failures, _MAX_LISTED)]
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


def approach_rows(runs: Sequence[Run]) -> list[list[str]]:
    groups, best = defaultdict(list), dict[str, Fraction]()
    for run in runs:
        groups[run.family, run.approach].append(run)
        if (merit := _merit(run)) is not None:
            best[run.problem] = max(merit, best.get(run.problem, merit))
    rows = []
    for labels, own in groups.items():
        gaps = [run.gap for run in own if run.gap is not None]
        times = [run.seconds for run in own if run.seconds is not None]
        counts = (
            len(own),
            sum(run.is_solved for run in own),
            sum(r.is_solved if r.value is None else _merit(r) == best[r.problem] for r in own),
            sum(run.outcome is not Outcome.ANSWERED for run in own),
        )
        figures = percent(max(gaps)) if gaps else "", f"{median(times):.3g}" if times else ""
        rows.append([*labels, *(f"{count:,}" for count in counts), *figures])
    return rows


def _merit(run: Run) -> Fraction | None:
    """The value, with the sign that makes more better."""
    return run.value if run.value is None or run.is_maximised else -run.value
