"""Helpers for driving the product from tests."""

import gc
import io
import json
import logging
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

REPOSITORY = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "tightcut"]

# Whatever a test waits for takes seconds, so only a hang lasts this long, however busy the machine.
HANG_SECONDS = 600


def shared_file(name):
    path = REPOSITORY.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip("the public sample files are not in ../shared/data")
    return path


def command(*arguments, cwd="."):
    """Run a command line in this process, which spares the imports of a new one."""
    from tightcut.cli import main

    words, output, messages = ["tightcut", *map(str, arguments)], io.StringIO(), io.StringIO()
    logger = logging.getLogger("tightcut")
    level, thresholds = logger.level, gc.get_threshold()
    with patch.object(sys, "argv", words), redirect_stdout(output), redirect_stderr(messages):
        try:
            with chdir(cwd), pytest.raises(SystemExit) as stop:
                main()
        finally:  # A command takes the process for its own.
            logger.setLevel(level)
            gc.set_threshold(*thresholds)
    status = stop.value.code or 0
    return subprocess.CompletedProcess(words, status, output.getvalue(), messages.getvalue())


def command_in_a_process(*arguments, **options):
    """For tests of what only a real process has: its streams, its imports, its children."""
    words = [*COMMAND, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=HANG_SECONDS, **options)


def cases(values, quick):
    """Parameters of which the first `quick` always run, and the others are slow tests."""
    return [
        value if number < quick else pytest.param(value, marks=pytest.mark.slow)
        for number, value in enumerate(values)
    ]


def slow(*values):
    """One row of parameters that is a slow test."""
    return pytest.param(*values, marks=pytest.mark.slow)


def saved(result, folder):
    """A result's solution file, parsed."""
    result.save(folder / "saved.json")
    return json.loads((folder / "saved.json").read_text())


def written(folder, content, name="input"):
    path = folder / name
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path
