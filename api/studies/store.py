"""Writing a study's folder, so that whenever the process dies it holds only whole runs."""

import fcntl
import gzip
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from tightcut.instances.errors import InputError, spelt
from tightcut.instances.files import write_whole
from tightcut.reports.studies import results
from tightcut.reports.studies.results import FORMAT, INDEX_FILE, TABLE_FILE, Index, StudyResults
from tightcut.reports.studies.run import Run
from tightcut.reports.text import counted
from tightcut.studies.plan import Plan

_LOCK_FILE = ".lock"
_DRAFTS = ".tightcut-*.part"
_TABLE_TIME_SHARE = 0.05  # The most of the time that rewriting the table may take.

log = logging.getLogger("tightcut")


class Store:
    """The runs of `plan` that `folder` holds. Those of other plans are left as they are."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan, self._table_due = folder, plan, 0.0
        self._earlier = results.read_index(folder).runs if results.is_study(folder) else []
        self.runs: dict[str, Run] = {}
        for run_id in plan.specs:
            if (path := results.run_path(folder, run_id)).exists():
                run = results.read_run(path)
                if run.solution is None or (folder / run.solution).exists():
                    self.runs[run_id] = run

    def begin(self) -> None:
        """Write the plan's index into the folder, and clear away half-written files."""
        if dropped := len(set(self._earlier) - self._plan.specs.keys()):
            log.info(
                "the study or an input file has changed: %s dropped from the results",
                counted(dropped, "earlier run"),
            )
        index = Index(FORMAT, self._plan.name, list(self._plan.specs))
        write_whole(self._folder / INDEX_FILE, msgspec.json.encode(index))
        for name in ("runs", "solutions"):
            (self._folder / name).mkdir(exist_ok=True)
        for draft in self._folder.rglob(_DRAFTS):
            draft.unlink()
        self.write_table()

    def add(self, run: Run, solution: bytes | None) -> None:
        """The record goes last: a run without one has not happened."""
        if run.solution and solution:
            write_whole(self._folder / run.solution, gzip.decompress(solution))
        record = msgspec.json.format(msgspec.json.encode(run), indent=1)
        write_whole(results.run_path(self._folder, run.id), record + b"\n")
        self.runs[run.id] = run
        if time.monotonic() >= self._table_due:
            self.write_table()

    def write_table(self) -> None:
        start = time.monotonic()
        self.results().save_table(self._folder / TABLE_FILE)
        self._table_due = start + (time.monotonic() - start) / _TABLE_TIME_SHARE

    def results(self) -> StudyResults:
        runs = [self.runs[run_id] for run_id in self._plan.specs if run_id in self.runs]
        return StudyResults(self._plan.name, self._folder, runs, len(self._plan.specs))


def check_study_folder(folder: Path) -> None:
    """Refuse a place that holds other files than a study's."""
    remedy = f"choose another with {spelt('-o', 'output=')}"
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file, but a study needs a folder; {remedy}")
    is_foreign = folder.is_dir() and not results.is_study(folder)
    if is_foreign and any(not path.name.startswith(".") for path in folder.iterdir()):
        raise InputError(f"{folder}: holds files that are not a study's; {remedy}")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other studies out. The system unlocks it if the process dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / _LOCK_FILE).open("a")
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{folder}: another study is running in this folder") from None
        except OSError:
            log.info("%s cannot be locked; run only one study in it at a time", folder)
        yield
