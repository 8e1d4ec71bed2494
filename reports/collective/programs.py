"""What `export` and `audit` return."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from tightcut.reports.answer import Printable, as_json
from tightcut.reports.text import counted, first_few, labelled, percent, plain, rate

INTERPRETED = "right result, no deadlock, no race (interpreted, not run on GPUs)"
TREES_CHECKED = "every rank gets every chunk once"


def _gap(algbw: Fraction | None, bound: Fraction | None) -> Fraction | None:
    return max(Fraction(0), 1 - algbw / bound) if algbw and bound else None


def _under(label: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    return [(label * (not position), plain(text)) for position, text in enumerate(texts)]


@dataclass(frozen=True)
class Export(Printable):
    """The files at `paths` hold a schedule of `algbw`, in the steady-state model.

    `figures` are what the program needs of its runtime, at most on any one GPU. `sizes` say which
    calls it is used for, and `environment` has the variables that activate it.
    """

    target: str
    paths: Sequence[str]
    algbw: Fraction
    bound: Fraction | None
    height: int
    solved_again: bool
    figures: Mapping[str, int] = field(default_factory=dict)
    sizes: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    checked: str = ""

    @property
    def gap(self) -> Fraction | None:
        return _gap(self.algbw, self.bound)

    def summary(self) -> str:
        cost = ""
        if self.bound:
            cost = (
                f", {percent(self.gap)} below the bound of {rate(self.bound)}"
                if self.gap
                else ", which is the bound"
            )
        needs = [
            f"{name} {count:,}" for name, count in {"height": self.height, **self.figures}.items()
        ]
        rows = [("algbw", f"{rate(self.algbw)} modelled{cost}")]
        if self.solved_again:
            rows.append(("", "solved again, in equal chunks that suit the target"))
        rows += [
            ("program", ", ".join(needs)),
            *_under("checked", [self.checked] * bool(self.checked)),
        ]
        variables = [
            f"export {name}={shlex.quote(value)}" for name, value in self.environment.items()
        ]
        rows += _under("used for", self.sizes) + _under("activate", [*variables, *self.notes])
        return "\n".join(
            [f"{self.target}: wrote {', '.join(first_few(self.paths, 2))}", *labelled(rows)]
        )

    def to_dict(self) -> dict[str, Any]:
        return dict(as_json(vars(self) | {"gap": self.gap}))


@dataclass(frozen=True)
class Audit(Printable):
    """A program judged. If it is not `correct`, `fault` says where, and `fault_kind` how.

    `runtimes` has, for each runtime of the format, why it would not run the file, or None.
    `algbw` is the program's on the fabric under the best routing, in the steady-state model.
    """

    format: str
    collective: str
    ranks: int
    chunks: int
    root: int | None
    correct: bool
    fault_kind: str | None
    fault: str | None
    runtimes: Mapping[str, str | None]
    algbw: Fraction | None = None
    bound: Fraction | None = None
    covers: str | None = None
    assumptions: Sequence[str] = ()

    @property
    def gap(self) -> Fraction | None:
        return _gap(self.algbw, self.bound)

    def summary(self) -> str:
        root = "" if self.root is None else f" at rank {self.root}"
        what = f"{self.collective}{root} on {self.ranks:,} ranks in {counted(self.chunks, 'chunk')}"
        rows = [("checked", INTERPRETED if self.runtimes else TREES_CHECKED)]
        if self.fault:
            rows = _under(str(self.fault_kind), self.fault.split("; "))
        loading = [
            f"{name}: {f'no, {why}' if why else 'yes'}" for name, why in self.runtimes.items()
        ]
        rows += _under("would load", loading or ["no runtime reads this format"])
        if self.algbw:
            rows.append(("algbw", f"{rate(self.algbw)} modelled, under the best routing"))
        if self.bound:
            rows.append(("bound", f"{rate(self.bound)}, proved for {self.covers}"))
        if self.gap is not None:
            rows.append(("gap", f"{percent(self.gap)} of the bound"))
        return "\n".join(
            [f"{self.format}, {what}: {'correct' if self.correct else 'WRONG'}", *labelled(rows)]
        )

    def to_dict(self) -> dict[str, Any]:
        return dict(as_json(vars(self) | {"gap": self.gap}))
