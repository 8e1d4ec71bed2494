"""Helpers for driving the product from tests."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "tightcut"]


def shared_file(name):
    path = REPOSITORY.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip("the public sample files are not in ../shared/data")
    return path


def command(*arguments, **options):
    """Run the real command in a process of its own."""
    words = [*COMMAND, *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=300, **options)


def saved(result, folder):
    """A result's solution file, parsed."""
    result.save(folder / "saved.json")
    return json.loads((folder / "saved.json").read_text())


def written(folder, content, name="input"):
    path = folder / name
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path
