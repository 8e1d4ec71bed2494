"""What `tune` returns."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tightcut.instances.collective.timing import size_text
from tightcut.reports.answer import Printable
from tightcut.reports.collective.time_bound import microseconds
from tightcut.reports.text import counted, plain, table

SCRIPT_HEADER = "# Source this on every host before the job starts."


class SizeGain(NamedTuple):
    """Simulated times at one size. `seconds` is None where the library keeps it."""

    size: int
    seconds: float | None
    baseline: str
    baseline_seconds: float

    @property
    def gain(self) -> float:
        return self.baseline_seconds / self.seconds if self.seconds else 1.0


@dataclass(frozen=True)
class SizeRange:
    """Messages of `min_size` to `max_size` bytes, inclusive. With no `path` they go to the library.

    A program takes `blocks` on a GPU, is `used_for` certain calls, and is right on `conditions`.
    """

    collective: str
    min_size: int
    max_size: int
    path: str | None
    timings: Sequence[SizeGain]
    protocol: str | None = None
    blocks: int | None = None
    used_for: Sequence[str] = ()
    conditions: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        timings = [timing._asdict() | {"gain": timing.gain} for timing in self.timings]
        lists = {"used_for": list(self.used_for), "conditions": list(self.conditions)}
        return vars(self) | lists | {"timings": timings}


@dataclass(frozen=True)
class Deployment(Printable):
    """The `ranges` of the target's programs, and the `torch_ranges` of the PyTorch back end.

    The shell `script` sets the `environment`. `cut_short` names each limit that kept the search
    from trying something.
    """

    target: str
    folder: str
    script: str
    torch_folder: str
    ranges: Sequence[SizeRange]
    torch_ranges: Sequence[SizeRange]
    environment: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    assumptions: Sequence[str] = ()
    cut_short: Sequence[str] = ()

    @property
    def paths(self) -> list[str]:
        return [own.path for own in self.ranges if own.path]

    def summary(self) -> str:
        lines = [
            f"{self.target}: wrote {counted(len(self.paths), 'file')} in {plain(self.folder)}",
            "Simulated, not measured. Times are in microseconds.",
            *(f"Cut short: {limit}." for limit in self.cut_short),
        ]
        if self.ranges is not self.torch_ranges:
            lines += ["", f"# {self.target}, under its rules", *_table(self.ranges)]
            lines += ["", *(plain(line) for line in self._advice())]
            lines += [f"activate: source {plain(shlex.quote(self.script))}"] * bool(self.paths)
        lines += ["", "# PyTorch, as schedules", *_table(self.torch_ranges), ""]
        return "\n".join([*lines, f"activate: tightcut.torch_backend({self.torch_folder!r})"])

    def script_text(self) -> str:
        lines = [SCRIPT_HEADER]
        lines += [f"# {plain(line)}" for line in self._advice()]
        lines += [f"export {name}={shlex.quote(text)}" for name, text in self.environment.items()]
        return "\n".join([*lines, ""])

    def _advice(self) -> list[str]:
        if not self.paths:
            return ["no program beats the best baseline, so every size is left to the library"]
        used = [
            f"{Path(own.path).name}: {text}"
            for own in self.ranges
            if own.path
            for text in own.used_for
        ]
        conditions = dict.fromkeys(
            f"{own.collective} is right only if {text}"
            for own in self.ranges
            for text in own.conditions
        )
        return [*used, *conditions, *self.notes]

    def to_dict(self) -> dict[str, Any]:
        return {
            "simulated": True,
            **vars(self),
            "paths": self.paths,
            "ranges": [own.to_dict() for own in self.ranges],
            "torch_ranges": [own.to_dict() for own in self.torch_ranges],
            **{name: list(vars(self)[name]) for name in ("notes", "assumptions", "cut_short")},
        }


def _table(ranges: Sequence[SizeRange]) -> list[str]:
    rows = []
    for own in ranges:
        served = Path(own.path).name if own.path else f"{own.collective}: the library"
        if own.blocks:
            served += f" ({own.protocol}, {counted(own.blocks, 'block')})"
        for timing in own.timings:
            ours = microseconds(timing.seconds) if timing.seconds else ""
            gain = f"{timing.gain:.2f}x" if timing.seconds else "none"
            theirs = timing.baseline, microseconds(timing.baseline_seconds)
            rows.append([served, size_text(timing.size), ours, *theirs, gain])
            served = ""
    return table(["served by", "size", "time", "best baseline", "its time", "gain"], rows)
