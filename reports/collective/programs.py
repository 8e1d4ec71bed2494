"""What `export` and `audit` return."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

from tightcut.instances.collective.timing import size_text
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.collective.timings import Simulation
from tightcut.reports.text import counted, decimal, first_few, labelled, percent, plain, rate

INTERPRETED = "right result, no deadlock, no race (interpreted, not run on GPUs)"
TREES_CHECKED = "every rank gets every chunk once"


def _gap(algbw: Fraction | None, bound: Fraction | None) -> Fraction | None:
    return max(Fraction(0), 1 - algbw / bound) if algbw and bound else None


def _under(label: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    return [(label * (not position), plain(text)) for position, text in enumerate(texts)]


@dataclass(frozen=True)
class SizeTiming:
    """A program's simulated `seconds` for `size` bytes, and so its `algbw` in GB/s."""

    size: int
    seconds: float
    algbw: float

    @classmethod
    def of(cls, size: int, seconds: float) -> "SizeTiming":
        return cls(size, seconds, size / seconds / 1e9)

    def after(self, launch: float) -> "SizeTiming":
        return self.of(self.size, launch + self.seconds)

    def text(self, bound: Fraction | None) -> str:
        part = f", {self.algbw / bound:.0%} of the bound" if bound else ""
        time = f"{decimal(self.seconds * 1e6)} us"
        return f"{size_text(self.size)} in {time}: {decimal(self.algbw)} GB/s{part}"


def _timing_rows(timings: Sequence[SizeTiming], bound: Fraction | None) -> list[tuple[str, str]]:
    return _under("simulated", [timing.text(bound) for timing in timings])


def _timing_keys(timings: Sequence[SizeTiming]) -> dict[str, Any]:
    return {
        "timings": [dict(vars(timing)) for timing in timings],
        "simulated_algbw": timings[-1].algbw if timings else None,
    }


@dataclass(frozen=True)
class ProgramSimulation(Simulation):
    """What `simulate` returns for a program, which has no `height` or `trees`; both are 0."""

    format: str = ""

    def rows(self) -> list[tuple[str, str]]:
        return super().rows()[:2]

    def summary(self) -> str:
        title = f"{self.format} in {counted(self.chunks, 'chunk')}, under its runtime's rules"
        return "\n".join([title, *labelled(self.rows())])


@dataclass(frozen=True)
class Export(Printable):
    """The files at `paths` hold a schedule of `algbw`, in the steady-state model.

    `figures` are what the program needs of its runtime, at most on any one GPU. `sizes` say which
    calls it is used for, and `environment` has the variables that activate it. `timings` are of
    the written program under its runtime's rules, and `simulated_algbw` is that at the last size.
    It is right only under its `conditions`. Concurrent `groups` each have an export of their own.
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
    protocol: str | None = None
    timings: Sequence[SizeTiming] = ()
    remarks: Sequence[str] = ()
    conditions: Sequence[str] = ()
    groups: Sequence["Export"] = ()

    @property
    def gap(self) -> Fraction | None:
        return _gap(self.algbw, self.bound)

    @property
    def simulated_algbw(self) -> float | None:
        return self.timings[-1].algbw if self.timings else None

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
        needs += [f"protocol {self.protocol}"] * bool(self.protocol)
        rows = _timing_rows(self.timings, self.bound)
        rows.append(("algbw", f"{rate(self.algbw)} modelled in steady state{cost}"))
        if self.solved_again:
            rows.append(("", "solved again, in equal chunks that suit the target"))
        rows += [
            ("program", ", ".join(needs)),
            *_under("", self.remarks),
            *_under("checked", [self.checked] * bool(self.checked)),
        ]
        variables = [
            f"export {name}={shlex.quote(value)}" for name, value in self.environment.items()
        ]
        rows += _under("used for", self.sizes) + _under("only if", self.conditions)
        rows += _under("activate", [*variables, *self.notes])
        title = f"{self.target}: wrote {', '.join(first_few(self.paths, 2))}"
        return "\n".join([title, *labelled(rows), *(f"\n{own.summary()}" for own in self.groups)])

    def to_dict(self) -> dict[str, Any]:
        groups = [own.to_dict() for own in self.groups]
        others = {"gap": self.gap, "groups": groups, **_timing_keys(self.timings)}
        return dict(as_json(vars(self) | others))


@dataclass(frozen=True)
class Audit(Printable):
    """A program judged. If it is not `correct`, `fault` says where, and `fault_kind` how.

    `runtimes` has, for each runtime of the format, why it would not run the file, or None.
    `algbw` is the program's on the fabric under the best routing, in the steady-state model.
    `timings` are under its runtime's rules, and `simulated_algbw` is that at the last size.
    `deadlocks_from` is the least size, in bytes, at which it does.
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
    blocks: int | None = None
    timings: Sequence[SizeTiming] = ()
    deadlocks_from: int | None = None
    conditions: Sequence[str] = ()

    @property
    def gap(self) -> Fraction | None:
        return _gap(self.algbw, self.bound)

    @property
    def simulated_algbw(self) -> float | None:
        return self.timings[-1].algbw if self.timings else None

    def summary(self) -> str:
        root = "" if self.root is None else f" at rank {self.root}"
        what = f"{self.collective}{root} on {self.ranks:,} ranks in {counted(self.chunks, 'chunk')}"
        rows = [("checked", INTERPRETED if self.runtimes else TREES_CHECKED)]
        if self.fault:
            rows = _under(str(self.fault_kind), self.fault.split("; "))
        if (size := self.deadlocks_from) is not None:
            when = f"from {size:,} bytes ({size_text(size)}) on" if size else "at every size"
            rows.append(("hangs", when))
        loading = [
            f"{name}: {f'no, {why}' if why else 'yes'}" for name, why in self.runtimes.items()
        ]
        rows += _under("would load", loading or ["no runtime reads this format"])
        rows += _under("only if", self.conditions)
        if self.blocks:
            rows.append(("blocks", f"{self.blocks} on a GPU"))
        rows += _timing_rows(self.timings, self.bound)
        if self.algbw:
            rows.append(("algbw", f"{rate(self.algbw)} modelled in steady state, best routing"))
        if self.bound:
            rows.append(("bound", f"{rate(self.bound)}, proved for {self.covers}"))
        if self.gap is not None:
            rows.append(("gap", f"{percent(self.gap)} of the bound"))
        return "\n".join(
            [f"{self.format}, {what}: {'correct' if self.correct else 'WRONG'}", *labelled(rows)]
        )

    def to_dict(self) -> dict[str, Any]:
        return dict(as_json(vars(self) | {"gap": self.gap, **_timing_keys(self.timings)}))
