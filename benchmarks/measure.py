"""What the benchmarks share: timing a whole command, and a table of figures against targets."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any, NamedTuple


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    answer: dict[str, Any]


def command(*arguments: object, environment: Mapping[str, str] | None = None) -> Measured:
    """Wall-clock time and peak resident memory of `tightcut`, in a process of its own."""
    words = [sys.executable, "-m", "tightcut", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(
        words,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | dict(environment or {}),
    ) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"failed: {' '.join(words[2:])}\n{output.decode()}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Measured(seconds, megabytes, json.loads(output) if "--json" in words else {})


def compile_kernels(*arguments: object) -> None:
    """Cache the kernels that a command uses, by default those of collectives."""
    words = arguments or ("solve", "dgx1", "--size", "1MB")
    command(*words, environment={"TIGHTCUT_ALWAYS_COMPILE": "1"})


class Report:
    """Markdown tables, printed as they are measured."""

    def __init__(self) -> None:
        self.misses = 0

    def table(self, *titles: str) -> None:
        print()
        self.row(*titles)
        print("|---" * len(titles) + "|")

    def row(self, *cells: object) -> None:
        texts = (f"{cell:,.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
        print("|", " | ".join(texts), "|", flush=True)

    def target(self, text: str, is_met: bool) -> str:
        self.misses += not is_met
        return text if is_met else f"{text}: MISSED"

    def finish(self) -> None:
        sys.exit(f"{self.misses} targets missed" if self.misses else 0)
