"""The logs of nccl-tests and rccl-tests, in their old and current layouts."""

import re
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, choose, located, quoted
from tightcut.instances.exact import exact, whole
from tightcut.instances.tables import column_key, number_text

# What mpirun, srun, pdsh and torchrun put in front of each line. mpirun tags each write, so its
# tags stand inside rows too.
_PREFIX = re.compile(r"\s*(\[[\w,:-]+\]:|[\w.-]+:(?=\s|#)|>)")
_TAG = re.compile(r"\[[\w,:.@-]{1,80}\]<std(?:out|err)>:", re.IGNORECASE)
# NCCL's own output, after its host's name. It can start in the middle of a row.
_DEBUG = re.compile(r":\d+:\d+ \[-?\d+\] |(?<![A-Za-z])[NR]CCL (?:version|INFO|WARN)", re.I)
_GLUED_CELL = re.compile(r"-?\d+(\.\d+)?(e[+-]\d\d)?|N/A|sum|prod|max|min|avg|none|float", re.I)
_HEADER = re.compile(r"size\W+count\W+type\b.*\balgbw", re.IGNORECASE)
_RANK = re.compile(r"#\s*Rank\s+(\d{1,9})\b(?:.*?\bon\s+(\S+).*?\]\s*(.*))?", re.I | re.ASCII)
_ELLIPSIS = re.compile(r"\.\.\.|\u2026|\bsnip|\bomitted|\btruncated", re.IGNORECASE)
_NAME = re.compile(r"Collective test starting:\s*(\w+)", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)
_HALVES = ("out-of-place", "in-place")
_TIME_ROUNDING = Fraction(1, 200)  # Times are printed to three digits or more.


class Sample(NamedTuple):
    """One half of a row: bytes, GB/s and microseconds, as the log prints them."""

    size: int
    placement: str
    algbw: Fraction
    busbw: Fraction
    is_wrong: bool
    microseconds: Fraction

    @property
    def timed_algbw(self) -> Fraction:
        return self.size / self.microseconds / 1000 if self.microseconds else self.algbw


@dataclass
class LoggedRun:
    """One table. `ranks` is absent if the log has no Rank lines; `redop` if it has no column.

    `gpu` is as the Rank lines name it. If they are `abridged`, there may be more `ranks`.
    `notes` tell of the rows that hold no measurement.
    """

    line: int
    name: str | None = None
    ranks: int | None = None
    gpu: str | None = None
    abridged: bool = False
    redop: str | None = None
    root: int = -1
    samples: list[Sample] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def largest(self) -> Sample:
        """The faster half of the row with the largest message."""
        return max(self.samples, key=lambda sample: (sample.size, sample.algbw))

    @property
    def prints_busbw_twice(self) -> bool:
        """Old versions do for allgather and reduce-scatter, and then only the time shows algbw."""
        sample = self.largest
        excess = sample.timed_algbw / sample.algbw - 1
        return sample.algbw == sample.busbw and _TIME_ROUNDING < excess <= 1 + 2 * _TIME_ROUNDING

    def fits(self, collective: Collective, ranks: int) -> bool:
        """Whether busbw over algbw is this collective's factor, to the digits printed."""
        factor, sample = collective.bus_factor(ranks), self.largest
        algbw, error = sample.algbw, (1 + factor) * Fraction(6, 1000)  # Each has two decimals.
        if self.prints_busbw_twice:
            algbw, error = sample.timed_algbw, error + _TIME_ROUNDING * sample.busbw
        return abs(sample.busbw - factor * algbw) <= error

    def with_true_algbw(self, collective: Collective, ranks: int) -> "LoggedRun":
        if not self.prints_busbw_twice:
            return self
        factor = collective.bus_factor(ranks)
        note = "this old log prints busbw as algbw, which is therefore worked out from it"
        samples = [sample._replace(algbw=sample.busbw / factor) for sample in self.samples]
        return replace(self, samples=samples, notes=[*self.notes, note])

    def named_collective(self) -> Collective | None:
        if self.name is None:
            return None
        return choose(Collective, self.name.lower().partition("_perf")[0], "collective")

    def possible_collectives(self) -> list[Collective]:
        """Those that the columns allow, the likeliest first."""
        adds = self.redop not in (None, "none", "n/a")
        if self.root >= 0:
            return [Collective.REDUCE if adds else Collective.BROADCAST]
        if not adds:
            return [Collective.ALLGATHER, Collective.ALLTOALL]
        is_whole = self.largest.busbw >= self.largest.algbw and not self.prints_busbw_twice
        return [Collective.ALLREDUCE if is_whole else Collective.REDUCE_SCATTER]


def looks_like_log(text: str) -> bool:
    lines = text.splitlines() if "algbw" in text.lower() else []
    return any(_HEADER.search(line[:500]) for line in lines if "lgbw" in line.lower())


def parse_log(text: str) -> list[LoggedRun]:
    """Every table that has a row of some size. Rows that debug lines have broken are joined."""
    log = _Log()
    for number, line in enumerate(text.splitlines() if "algbw" in text.lower() else (), start=1):
        log.read(number, line)
    log.end_row()
    if not log.runs:
        raise InputError("found no nccl-tests table with its header (size count type ... algbw)")
    measured = [run for run in log.runs if run.samples and run.largest.algbw]
    if not measured:
        raise InputError(f"line {log.runs[0].line}: the table has no measured row; was it cut off?")
    empty = (run.line for run in log.runs if run not in measured)
    measured[0].notes += [f"the table on line {line} has no measured row" for line in empty]
    return measured


class _Log:
    """Reads line by line. `coming` collects what is said of the next table before its header."""

    def __init__(self) -> None:
        self.runs: list[LoggedRun] = []
        self.coming, self.columns, self.hosts = LoggedRun(0), list[str](), set[str]()
        self.row, self.row_line, self.is_interrupted = list[str](), 0, False

    def read(self, number: int, raw: str) -> None:
        line = _TAG.sub(" ", raw)
        line, has_debug = self._without_debug(
            line[p.end() :] if (p := _PREFIX.match(line)) else line
        )
        words = [word for word in re.split(r"[\s;|]+", line) if word]
        if found := _NAME.search(line):
            self.coming.name = found[1]
        elif found := _RANK.search(line[:500]):
            self.coming.ranks = max(self.coming.ranks or 0, int(found[1]) + 1)
            self.coming.gpu, self.coming.abridged = self.coming.gpu or found[3], False
            self.hosts.add(found[2] or "")
        elif _HEADER.search(line[:500]):
            self.end_row()
            keys = [key for word in words if (key := column_key(word))]
            self.columns = keys[keys.index("size") :] if "size" in keys else []
            self.runs.append(replace(self.coming, line=number))
            self.coming = LoggedRun(0)
        elif self.columns and _starts_row(words):
            self.end_row()
            self.row, self.row_line, self.is_interrupted = words, number, False
        elif self.row and words and _NUMBER.fullmatch(words[0]) and self._missing():
            self.row += words
        elif _ELLIPSIS.search(line):
            self.coming.abridged = True
        self.is_interrupted |= has_debug

    def end_row(self) -> None:
        if not self.row:
            return
        if self._missing() and self.is_interrupted:
            note = f"the row on line {self.row_line} is cut short by NCCL's output, and not used"
            self.runs[-1].notes.append(note)
        else:
            with located(f"line {self.row_line}"):
                self._add_row(self.runs[-1])
        self.row = []

    def _without_debug(self, line: str) -> tuple[str, bool]:
        if not (found := _DEBUG.search(line)):
            return line, False
        before = line[: found.start()]
        if not found[0].startswith(":"):
            return before, True
        # The host's name follows the last cell with no space between them.
        rest, _, glued = re.sub(r"\[\d{4}-[^]]*\] ", "", before).rpartition(" ")
        if not rest.strip():
            self.hosts.add(glued)
            return "", True
        host = max((host for host in self.hosts if glued.endswith(host)), key=len, default="")
        cell = _GLUED_CELL.match(glued.removesuffix(host))
        return f"{rest} {cell[0] if cell else ''}", True

    def _cells(self) -> list[str]:
        """The row's words, with one for a blank redop."""
        words = self.row
        is_blank = "redop" in self.columns and len(words) > 3 and _NUMBER.fullmatch(words[3])
        return [*words[:3], "none", *words[3:]] if is_blank else words

    def _missing(self) -> bool:
        return len(self._cells()) < len(self.columns) - (self.columns[-1] == "timestamp")

    def _add_row(self, run: LoggedRun) -> None:
        words = self._cells()
        if self._missing():
            raise InputError(
                f"{quoted(' '.join(words))} has {len(words)} values under {len(self.columns)} "
                "columns; the row is cut off or damaged, so remove it"
            )
        cells = list(zip(self.columns, words, strict=False))

        def under(*keys: str) -> list[str]:
            return [word for key, word in cells if key in keys]

        run.redop = next((word.lower() for word in under("redop")), None)
        run.root = next((whole(word, "root", -1, 10**9) for word in under("root")), -1)
        size, wrong = whole(words[0], "size", 0, 10**18), under("wrong") or ["0"] * 2
        times = under("time", "cputime") or ["0"] * 2
        halves = zip(_HALVES, wrong, times, under("algbw"), under("busbw"), strict=False)
        samples = [_sample(size, *half) for half in halves if "n/a" not in map(str.lower, half[2:])]
        if size and not samples:
            run.notes.append(f"the row on line {self.row_line} holds no measurement")
        run.samples += samples if size else ()


def _starts_row(words: list[str]) -> bool:
    return len(words) > 2 and words[0].isdigit() and words[1].isdigit() and words[2][0].isalpha()


def _sample(size: int, half: str, errors: str, time: str, algbw: str, busbw: str) -> Sample:
    rates = [exact(number_text(word, ";"), "a bandwidth") for word in (algbw, busbw)]
    if not 0 <= min(rates) <= max(rates) <= 10**9:
        raise InputError(f"{quoted(algbw)} and {quoted(busbw)} are no bandwidths in GB/s")
    microseconds = abs(exact(number_text(time, ";"), "a time"))
    return Sample(size, half, rates[0], rates[1], errors.lower() not in ("0", "n/a"), microseconds)
