"""What a worker does for a run: start its process, hold it to its limits, and say how it ended."""

import os
import platform
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
import psutil
from msgspec.structs import replace

from tightcut.instances.collective.timing import size_text
from tightcut.reports.studies.run import Outcome, Run
from tightcut.studies.workers import process
from tightcut.studies.workers.specification import RunSpec

_POLL_SECONDS = 0.05  # Between readings of a run's memory and time.
_POLLS_PER_LISTING = 10  # Finding a solver's own processes means reading all the machine's.
_MAX_START_SECONDS = 600  # For imports, and for compiling kernels on a busy machine.
_LOG_TAIL_BYTES = 1 << 16  # Enough to hold the traceback of a crash.
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
_LIBRARIES = (
    *("tightcut", "highspy", "pyomo", "cvxpy", "numpy", "scipy", "numba", "networkx"),
    *("pymetis", "python-sat", "pyscipopt", "kahip", "gurobipy", "cplex", "mosek", "xpress"),
)


class AbandonedError(Exception):
    """Nobody waits for the run any more."""


class _Watch(NamedTuple):
    """`breach` is the outcome and the message, if the process went over a limit."""

    seconds: float | None
    peak_bytes: int
    breach: tuple[Outcome, str] | None


def supervise(
    spec: RunSpec, contents: Sequence[bytes], is_wanted: Callable[[], bool]
) -> tuple[Run, bytes | None]:
    """The record of the run, and its solution file. `contents` are those of `spec.files`."""
    started = datetime.now(UTC).isoformat(timespec="seconds")
    with TemporaryDirectory(prefix="tightcut-run-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / process.SPEC).write_bytes(msgspec.json.encode(spec))
        for file, data in zip(spec.files, contents, strict=True):
            (path := folder / process.input_path(file)).parent.mkdir(exist_ok=True)
            path.write_bytes(data)
        watch, exit_status = _run_process(spec, folder, is_wanted)
        if (folder / process.RECORD).exists():
            run = msgspec.json.decode((folder / process.RECORD).read_bytes(), type=Run)
        else:
            outcome, error = watch.breach or _cause(exit_status, folder / "log")
            run = replace(spec.run, outcome=outcome, error=error, seconds=watch.seconds)
        solution = (folder / process.SOLUTION).read_bytes() if run.solution else None
    peak = round(max(watch.peak_bytes / 1e6, run.peak_megabytes or 0), 1)
    origin = {"started": started, "machine": _machine(), "versions": _versions()}
    return replace(run, peak_megabytes=peak, **origin), solution


def _run_process(spec: RunSpec, folder: Path, is_wanted: Callable[[], bool]) -> tuple[_Watch, int]:
    # In a session of its own, the run does not take Ctrl-C for a crash, and can be ended whole.
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", process.__name__],
            cwd=folder,
            env=os.environ | _ONE_THREAD | {"TMPDIR": str(folder)},
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as child,
    ):
        try:
            watch = _watch(child, spec, folder / process.STARTS, is_wanted)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
        return watch, child.wait()


def _watch(
    child: subprocess.Popen[bytes], spec: RunSpec, marks_file: Path, is_wanted: Callable[[], bool]
) -> _Watch:
    launch, start, seconds = time.monotonic(), None, None
    peak = polls = starts = 0
    members = [psutil.Process(child.pid)]
    while child.poll() is None:
        if not is_wanted():
            raise AbandonedError
        if (polls := polls + 1) % _POLLS_PER_LISTING == 0:
            with suppress(psutil.Error):
                members[1:] = members[0].children(recursive=True)
        now, peak = time.monotonic(), max(peak, sum(map(_resident_bytes, members)))
        if marks_file.exists() and (marks := marks_file.stat().st_size) > starts:
            start, starts = now, marks
        seconds = None if start is None else now - start
        if peak > spec.memory_limit:
            error = f"killed above {size_text(spec.memory_limit)} (memory_limit)"
            return _Watch(seconds, peak, (Outcome.OUT_OF_MEMORY, error))
        if seconds is None and now - launch > _MAX_START_SECONDS:
            return _Watch(None, peak, (Outcome.TIMED_OUT, "the process never got ready"))
        if seconds is not None and seconds > spec.kill_after:
            error = f"killed after {spec.kill_after:g} s (kill_after)"
            return _Watch(seconds, peak, (Outcome.TIMED_OUT, error))
        time.sleep(_POLL_SECONDS)
    return _Watch(seconds, peak, None)


def _resident_bytes(member: psutil.Process) -> int:
    try:
        return int(member.memory_info().rss)
    except psutil.Error:
        return 0


def _cause(exit_status: int, log: Path) -> tuple[Outcome, str]:
    """Why a process has left no record, with the most telling of its last lines."""
    if exit_status == -signal.SIGALRM:
        return Outcome.TIMED_OUT, "ended by its own alarm (kill_after)"
    with log.open("rb") as stream:
        stream.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        text = stream.read().decode(errors="replace").strip()
    if exit_status < 0:
        frame = re.search(r"Current thread.*\n +File (.+)", text)
        place = f", at {frame[1]}" if frame else ""
        return Outcome.CRASHED, f"signal {-exit_status} ({signal.strsignal(-exit_status)}){place}"
    return Outcome.CRASHED, ": ".join([f"exit status {exit_status}", *text.splitlines()[-1:]])


@cache
def _machine() -> dict[str, str]:
    processor = platform.machine()
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = match[1]
    system, cores = platform.platform(), str(os.cpu_count())
    return {"host": platform.node(), "system": system, "processor": processor, "cores": cores}


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
