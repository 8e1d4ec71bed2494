"""The runs of a study, and the folder that stores them.

    study.json             the format, the study's name, and the ids of its runs in order
    runs/ID.json           a `Run`, written as soon as it has ended
    solutions/ID.json.gz   its solution file
    results.csv            all runs as a table; never read again

Every release opens what earlier ones have stored, so a new field needs a default.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import msgspec

from tightcut.instances.errors import InputError, located, quoted, spelt
from tightcut.instances.files import FilePath, read_text, write_whole
from tightcut.reports.answer import Printable
from tightcut.reports.studies import tables
from tightcut.reports.studies.disagreements import Disagreement, find_disagreements
from tightcut.reports.studies.run import RUN_ID, Outcome, Run

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Disagreement", "Outcome", "Run", "StudyResults", "is_study", "load_study"]

FORMAT = "tightcut-study/1"
INDEX_FILE = "study.json"
TABLE_FILE = "results.csv"

_MAX_STORED_BYTES = 64 << 20  # Far above the index of the largest study.

Stored = TypeVar("Stored")


class _Format(msgspec.Struct):
    format: str = ""


class Index(msgspec.Struct):
    """The contents of study.json."""

    format: str
    name: str
    runs: list[Annotated[str, msgspec.Meta(pattern=RUN_ID)]]


@dataclass(frozen=True, repr=False, eq=False)
class StudyResults(Printable):
    """The `runs` that have ended, in the study file's order, of `planned` in all."""

    name: str
    folder: Path
    runs: Sequence[Run]
    planned: int

    def __repr__(self) -> str:
        return f"<StudyResults: {quoted(self.name)}, {len(self.runs)} of {self.planned} runs>"

    @cached_property
    def disagreements(self) -> list[Disagreement]:
        """The pairs of runs of one problem that cannot both be right."""
        return find_disagreements(self.runs)

    def solution_path(self, run: Run) -> Path | None:
        """The file to give to `tightcut.verify`, if the run has left one."""
        return None if run.solution is None else self.folder / run.solution

    def to_frame(self) -> pd.DataFrame:
        """A pandas data frame with a row for each run, and the columns of the CSV."""
        return tables.frame(self.runs)

    def save_table(self, path: FilePath) -> None:
        """Write the runs as CSV."""
        write_whole(path, tables.as_csv(self.runs))

    def summary(self) -> str:
        from tightcut.reports.studies.summary import summarise

        lines = summarise(self.name, self.runs, self.planned, self.disagreements)
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "folder": str(self.folder),
            "planned": self.planned,
            "runs": [tables.row(run) for run in self.runs],
            "disagreements": [
                {"runs": [first.id, second.id], "reason": reason}
                for first, second, reason in self.disagreements
            ],
        }


def is_study(path: FilePath) -> bool:
    """Whether `path` is a study's folder, or the study.json or results.csv in one."""
    return (_folder_of(path) / INDEX_FILE).is_file()


def load_study(path: FilePath) -> StudyResults:
    """Open the folder of a study, finished or not. Nothing is run, and nothing is checked again."""
    folder = _folder_of(path)
    index = read_index(folder)
    files = (run_path(folder, run_id) for run_id in index.runs)
    runs = [read_run(file) for file in files if file.exists()]
    return StudyResults(index.name, folder, runs, len(index.runs))


def run_path(folder: Path, run_id: str) -> Path:
    return folder / "runs" / f"{run_id}.json"


def read_index(folder: Path) -> Index:
    path = folder / INDEX_FILE
    if not path.is_file():
        study = spelt("tightcut study", "tightcut.study()")
        raise InputError(
            f"{folder}: no study is stored here; give the folder that `{study}` has written"
        )
    with located(path):
        text = read_text(path, _MAX_STORED_BYTES)
        if (found := _decode(text, _Format).format) != FORMAT:
            raise InputError(
                f"the format {quoted(found)} is unknown or newer than {FORMAT}, "
                "which this version reads; upgrade tightcut"
            )
        return _decode(text, Index)


def read_run(path: Path) -> Run:
    try:
        return _decode(read_text(path, _MAX_STORED_BYTES), Run)
    except InputError as error:
        raise InputError(f"{path}: {error}; delete it, and the study repeats that run") from None


def _folder_of(path: FilePath) -> Path:
    given = Path(path)
    return given.parent if given.name in (INDEX_FILE, TABLE_FILE) and given.is_file() else given


def _decode(text: str, shape: type[Stored]) -> Stored:
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"not as a study stores it: {error}") from None
