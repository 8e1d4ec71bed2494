"""The logs of nccl-tests and rccl-tests, in their old and current layouts."""

import re
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, choose, located, quoted
from tightcut.instances.exact import exact, whole
from tightcut.instances.tables import column_key, number_text

# What mpirun, srun, pdsh and torchrun put in front of each line.
_PREFIX = re.compile(r"\s*(\[[\w,:-]+\](<std(out|err)>)?:|[\w.-]+:(?=\s|#)|>)")
_HEADER = re.compile(r"size\W+count\W+type\b.*\balgbw", re.IGNORECASE)
_RANK = re.compile(r"#\s*Rank\s+(\d{1,9})\b", re.IGNORECASE | re.ASCII)
_NAME = re.compile(r"Collective test starting:\s*(\w+)", re.IGNORECASE)
_HALVES = ("out-of-place", "in-place")


class Sample(NamedTuple):
    """One half of a row: bytes, and GB/s as the log prints them."""

    size: int
    placement: str
    algbw: Fraction
    busbw: Fraction
    is_wrong: bool


@dataclass
class LoggedRun:
    """One table. `ranks` is absent if the log has no Rank lines; `redop` if it has no column."""

    line: int
    name: str | None
    ranks: int | None
    redop: str | None = None
    root: int = -1
    samples: list[Sample] = field(default_factory=list)

    @property
    def largest(self) -> Sample:
        """The faster half of the row with the largest message."""
        return max(self.samples, key=lambda sample: (sample.size, sample.algbw))

    def fits(self, collective: Collective, ranks: int) -> bool:
        """Whether busbw over algbw is this collective's factor, to the two decimals printed."""
        factor, sample = collective.bus_factor(ranks), self.largest
        # Rounding moves each figure by up to 0.005.
        return abs(sample.busbw - factor * sample.algbw) <= (1 + factor) * Fraction(6, 1000)

    def named_collective(self) -> Collective | None:
        if self.name is None:
            return None
        return choose(Collective, self.name.lower().removesuffix("_perf"), "collective")

    def possible_collectives(self) -> list[Collective]:
        """Those that the columns allow, the likeliest first."""
        adds = self.redop not in (None, "none", "n/a")
        if self.root >= 0:
            return [Collective.REDUCE if adds else Collective.BROADCAST]
        if not adds:
            return [Collective.ALLGATHER, Collective.ALLTOALL]
        is_whole = self.largest.busbw >= self.largest.algbw
        return [Collective.ALLREDUCE if is_whole else Collective.REDUCE_SCATTER]


def looks_like_log(text: str) -> bool:
    return any(_HEADER.search(line[:500]) for line in text.splitlines() if "lgbw" in line.lower())


def parse_log(text: str) -> list[LoggedRun]:
    """Every table that has a row of some size. Debug lines and launchers' tags are passed over."""
    runs: list[LoggedRun] = []
    name, ranks, columns = None, None, list[str]()
    for number, raw in enumerate(text.splitlines(), start=1):
        line = raw[prefix.end() :] if (prefix := _PREFIX.match(raw)) else raw
        words = [word for word in re.split(r"[\s;|]+", line) if word]
        if found := _NAME.search(line):
            name = found[1]
        elif found := _RANK.search(line):
            ranks = max(ranks or 0, int(found[1]) + 1)
        elif _HEADER.search(line[:500]):
            columns = [key for word in words if (key := column_key(word))]
            columns = columns[columns.index("size") :] if "size" in columns else []
            runs.append(LoggedRun(number, name, ranks))
            name = ranks = None
        elif columns and len(words) > 2 and words[0].isdigit() and words[1].isdigit():
            with located(f"line {number}"):
                _add_row(runs[-1], columns, words)
    if not runs:
        raise InputError("found no nccl-tests table with its header (size count type ... algbw)")
    if not (measured := [run for run in runs if run.samples]):
        raise InputError(f"line {runs[0].line}: the table has no measured row; was it cut off?")
    return measured


def _add_row(run: LoggedRun, columns: list[str], words: list[str]) -> None:
    if "NCCL" in " ".join(words):
        return  # A debug line broke into the row.
    if "redop" in columns and "root" in columns and len(words) == len(columns) - 1:
        words = [*words[:3], "none", *words[3:]] if re.fullmatch(r"-?\d+", words[3]) else words
    if len(words) < len(columns) - (columns[-1] == "timestamp"):
        raise InputError(
            f"{quoted(' '.join(words))} has {len(words)} values under {len(columns)} columns; "
            "the row is cut off or damaged, so remove it"
        )
    cells = list(zip(columns, words, strict=False))

    def under(*keys: str) -> list[str]:
        return [word for key, word in cells if key in keys]

    run.redop = next((word.lower() for word in under("redop")), None)
    run.root = next((whole(word, "root", -1, 10**9) for word in under("root")), -1)
    size, wrong = whole(words[0], "size", 0, 10**18), under("wrong") or ["0"] * 2
    for half, algbw, busbw, errors in zip(
        _HALVES, under("algbw"), under("busbw"), wrong, strict=False
    ):
        if "n/a" in (algbw.lower(), busbw.lower()):
            continue
        rates = [exact(number_text(word, ";"), "a bandwidth") for word in (algbw, busbw)]
        if not 0 <= min(rates) <= max(rates) <= 10**9:
            raise InputError(f"{quoted(algbw)} and {quoted(busbw)} are no bandwidths in GB/s")
        if size and rates[0]:
            is_wrong = errors.lower() not in ("0", "n/a")
            run.samples.append(Sample(size, half, rates[0], rates[1], is_wrong))
