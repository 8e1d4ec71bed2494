"""What every command shares: progress, notes, errors, exit statuses and Ctrl-C."""

from __future__ import annotations

import errno
import inspect
import io
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Protocol, TypeVar

import typer

from tightcut.instances.errors import InputError, TightcutError, naming_flags

if TYPE_CHECKING:
    from rich.progress import Progress

    from tightcut.reports.answer import Answer, Printable

Outcome = TypeVar("Outcome")

EXIT_NO_ANSWER = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130

_QUIET_SECONDS = 1.0  # Work that ends sooner shows no progress.
_LOG_EVERY_SECONDS = 5.0  # Between lines of progress, where standard error is no terminal.


def note(message: str) -> None:
    from tightcut.reports.text import plain

    if sys.stderr is not None:
        with suppress(OSError):  # There is nowhere left to say so.
            print(plain(message), file=sys.stderr, flush=True)


def fail(message: str, exit_status: int, *, as_json: bool, **keys: object) -> int:
    note(f"error: {message}")
    if as_json:
        print(json.dumps({**keys, "error": message}))
    return exit_status


class _Savable(Protocol):
    def save(self, path: str) -> None: ...

    def summary(self) -> str: ...

    def to_dict(self) -> Mapping[str, object]: ...


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


class Terminal:
    """One command's line to its user. `keywords` are the options that `call` hands on."""

    def __init__(self, as_json: bool, keywords: Mapping[str, object]) -> None:
        self._as_json, self._keywords = as_json, keywords
        self._stage: tuple[str, float | None] = ("reading", None)
        self._assumed: set[str] = set()

    def progress(self, stage: str, done: float | None) -> None:
        self._stage = stage, done

    def assume(self, assumptions: Iterable[str]) -> None:
        """Note those that have not been noted yet."""
        for assumption in assumptions:
            if assumption not in self._assumed:
                self._assumed.add(assumption)
                note(f"assuming {assumption}")

    def write(self, text: Callable[[], str], keys: Callable[[], Mapping[str, object]]) -> None:
        print(json.dumps(keys()) if self._as_json else text(), flush=True)

    def show(self, result: Printable) -> None:
        self.write(result.summary, result.to_dict)

    def finish(self, result: _Savable, output: str | None) -> None:
        """Save a result where the user has asked, and show it."""
        if output is not None:
            result.save(output)
            note(f"saved {output}")
        self.write(result.summary, result.to_dict)

    def answer(self, result: Answer, output: str | None) -> None:
        """As `finish`, but with no answer there is nothing to save, and the exit status is 1."""
        if result.status != "unknown":
            self.finish(result, output)
            return
        if output is not None:
            note(f"{output} is not written, as there is no answer")
        self.finish(result, None)
        raise typer.Exit(EXIT_NO_ANSWER)

    def call(self, function: Callable[..., Outcome], /, *given: object, **named: object) -> Outcome:
        """Work on a public function, with the command's options and its progress as keywords."""
        if "progress" in inspect.signature(function).parameters:
            named["progress"] = self.progress
        return self.work(lambda: function(*given, **self._keywords, **named))

    def work(self, task: Callable[[], Outcome]) -> Outcome:
        """Run `task` in a thread, so that progress is drawn and Ctrl-C heard during a solver."""
        outcomes: list[Outcome] = []
        errors: list[BaseException] = []

        def attempt() -> None:
            try:
                outcomes.append(task())
            except BaseException as error:
                errors.append(error)

        worker = threading.Thread(target=copy_context().run, args=[attempt], daemon=True)
        worker.start()
        worker.join(_QUIET_SECONDS)
        if worker.is_alive():
            (self._draw_bar if sys.stderr and sys.stderr.isatty() else self._log_stages)(worker)
        if errors:
            raise errors[0]
        return outcomes[0]

    def _draw_bar(self, worker: threading.Thread) -> None:
        with _progress_bar() as bar:
            task = bar.add_task("", total=None)
            while worker.is_alive():
                stage, done = self._stage
                bar.tasks[0].total = None if done is None else 1  # `update` cannot unset it.
                bar.update(task, description=stage, completed=min(done or 0, 0.999), refresh=True)
                worker.join(0.1)

    def _log_stages(self, worker: threading.Thread) -> None:
        start = time.monotonic() - _QUIET_SECONDS
        worker.join(_QUIET_SECONDS)
        while worker.is_alive():
            stage, done = self._stage
            part = "" if done is None else f" {done:.0%}"
            note(f"[{time.monotonic() - start:.0f} s] {stage}{part}")
            worker.join(_LOG_EVERY_SECONDS)


def _progress_bar() -> Progress:
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        *columns,
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )


@contextmanager
def reporting_errors(as_json: bool, failure_keys: Mapping[str, object]) -> Iterator[None]:
    """Turn errors into messages and exit statuses. `failure_keys` go into the JSON of a failure."""
    logger, handler = logging.getLogger("tightcut"), _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with naming_flags():
            yield
    except (TightcutError, MemoryError) as error:
        status = EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_NO_ANSWER
        message = "out of memory" if isinstance(error, MemoryError) else str(error)
        raise typer.Exit(fail(message, status, as_json=as_json, **failure_keys)) from None
    except KeyboardInterrupt:
        fail("interrupted", EXIT_INTERRUPTED, as_json=as_json)
        sys.stdout.flush()
        os._exit(EXIT_INTERRUPTED)  # The worker may be inside a solver, where it cannot be stopped.
    finally:
        logger.removeHandler(handler)


@contextmanager
def guarding_output() -> Iterator[None]:
    """Turn a full or closed standard output into a message and an exit status."""
    if sys.stdout is None:
        sys.exit(fail("standard output is closed", EXIT_NO_ANSWER, as_json=False))
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.filename or error.errno not in (errno.ENOSPC, errno.EPIPE, errno.EBADF, errno.EIO):
            raise
        # Python flushes it again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno != errno.EPIPE:  # A reader such as `head` may stop when it likes.
            note(f"error: standard output cannot be written: {error.strerror}")
        sys.exit(EXIT_NO_ANSWER)


def check_outputs(outputs: list[str | None], inputs: list[str | None]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    from tightcut.instances.files import check_writable

    taken = {
        os.path.realpath(path) for path in inputs if path is not None and os.path.lexists(path)
    }
    for output in outputs:
        if output is not None:
            check_writable(output)
            if os.path.realpath(output) in taken:
                raise InputError(f"{output}: this command also uses that file; choose another name")
            taken.add(os.path.realpath(output))
