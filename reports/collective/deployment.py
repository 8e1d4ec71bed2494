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
_OWN_RANK = "${RANK:-${OMPI_COMM_WORLD_RANK:-${SLURM_PROCID:-}}}"  # From torchrun, mpirun or srun.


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
    In a plan, the messages are those of some `groups` of a `phase`.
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
    phase: str | None = None
    groups: Sequence[Sequence[int]] = ()

    def to_dict(self) -> dict[str, Any]:
        timings = [timing._asdict() | {"gain": timing.gain} for timing in self.timings]
        lists = {"used_for": list(self.used_for), "conditions": list(self.conditions)}
        return vars(self) | lists | {"timings": timings, "groups": [*map(list, self.groups)]}


class RankSet(NamedTuple):
    """These `ranks` of a plan need the same programs, which this `environment` activates."""

    ranks: Sequence[int]
    environment: Mapping[str, str]


@dataclass(frozen=True)
class Deployment(Printable):
    """The `ranges` of the target's programs, and the `torch_ranges` of the PyTorch back end.

    The shell `script` sets the `environment`, or that of a process's own among the `rank_sets` if
    ranks need different programs. `cut_short` names each limit that kept the search from trying
    something.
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
    rank_sets: Sequence[RankSet] = ()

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
            where = ", in each process once its rank is set" * bool(self.rank_sets)
            if self.paths:
                lines.append(f"activate: source {plain(shlex.quote(self.script))}{where}")
        else:
            lines += map(plain, self.notes)
        lines += ["", "# PyTorch, as schedules", *_table(self.torch_ranges), ""]
        return "\n".join([*lines, f"activate: tightcut.torch_backend({self.torch_folder!r})"])

    def script_text(self) -> str:
        lines = [SCRIPT_HEADER]
        lines += [f"# {plain(line)}" for line in self._advice()]
        lines += _exports(self.environment)
        if self.rank_sets:
            lines += ["# Ranks need different files, so each process must source this itself."]
            lines += [f'case "{_OWN_RANK}" in']
            for ranks, environment in self.rank_sets:
                lines += [f"{'|'.join(map(str, ranks))}) {'; '.join(_exports(environment))} ;;"]
            lines += [
                "'') echo 'tightcut: no RANK is set, so no program is activated' >&2 ;;",
                "esac",
            ]
        return "\n".join([*lines, ""])

    def _advice(self) -> list[str]:
        if not self.paths:
            left = "no program was found to beat the best baseline, so all is left to the library"
            return [left, *self.notes]
        used = [
            f"{Path(own.path).name}: {text}"
            for own in self.ranges
            if own.path
            for text in own.used_for
        ]
        conditions = dict.fromkeys(
            f"{own.phase or own.collective} is right only if {text}"
            for own in self.ranges
            for text in own.conditions
        )
        return [*used, *conditions, *self.notes]

    def to_dict(self) -> dict[str, Any]:
        return {
            "simulated": True,
            **vars(self),
            "paths": self.paths,
            "rank_sets": [own._asdict() for own in self.rank_sets],
            "ranges": [own.to_dict() for own in self.ranges],
            "torch_ranges": [own.to_dict() for own in self.torch_ranges],
            **{name: list(vars(self)[name]) for name in ("notes", "assumptions", "cut_short")},
        }


def _exports(environment: Mapping[str, str]) -> list[str]:
    return [f"export {name}={shlex.quote(text)}" for name, text in environment.items()]


def _table(ranges: Sequence[SizeRange]) -> list[str]:
    rows = []
    for own in ranges:
        served = Path(own.path).name if own.path else f"{own.phase or own.collective}: the library"
        if own.groups:
            served += f", {counted(len(own.groups), 'group')} of {len(own.groups[0])}"
        if not own.timings:
            rows.append([served, "", "", "not compared", "", "none"])
        if own.blocks:
            served += f" ({own.protocol}, {counted(own.blocks, 'block')})"
        for timing in own.timings:
            ours = microseconds(timing.seconds) if timing.seconds else ""
            gain = f"{timing.gain:.2f}x" if timing.seconds else "none"
            theirs = timing.baseline, microseconds(timing.baseline_seconds)
            rows.append([served, size_text(timing.size), ours, *theirs, gain])
            served = ""
    return table(["served by", "size", "time", "best baseline", "its time", "gain"], rows)
