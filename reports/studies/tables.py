"""Runs as flat rows: for JSON, CSV and pandas."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from tightcut.instances.errors import require_extra
from tightcut.instances.tables import csv_bytes
from tightcut.reports.studies.run import Run, setting_text
from tightcut.reports.text import plain

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = (
    *("family", "instance", "size", "size_unit", "seed", "approach", "method", "solver"),
    *("outcome", "status", "stop", "objective", "is_maximised", "value", "bound", "gap"),
    *("exact_value", "exact_bound", "solver_bound", "variant", "seconds", "peak_megabytes"),
    *("variables", "constraints", "time_limit", "solution", "error", "id", "problem", "started"),
    *("solved", "proved", "found_by", "fallback", "fallback_value", "solver_status"),
    *("solver_incumbent", "solver_seconds", "solver_nodes", "solver_iterations"),
    "search_seconds",
)
# The column "instance.parts" holds `run.parameters["parts"]`.
_PREFIXES = {
    "seconds": "stages",
    "instance": "parameters",
    "option": "options",
    "result": "figures",
    "machine": "machine",
    "version": "versions",
}


def row(run: Run) -> dict[str, Any]:
    cells = {name: getattr(run, name) for name in _COLUMNS}
    for prefix, name in _PREFIXES.items():
        cells |= {f"{prefix}.{key}": value for key, value in getattr(run, name).items()}
    return {name: _flat(value) for name, value in cells.items()}


def frame(runs: Sequence[Run]) -> pd.DataFrame:
    require_extra("pandas", "study")
    import pandas as pd

    rows = [row(run) for run in runs]
    return pd.DataFrame(rows, columns=_columns(rows))


def as_csv(runs: Sequence[Run]) -> bytes:
    rows = [row(run) for run in runs]
    columns = _columns(rows)
    lines: list[list[Any]] = [columns, *([cells.get(name) for name in columns] for cells in rows)]
    return csv_bytes([plain(c) if isinstance(c, str) else c for c in line] for line in lines)


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    found = dict.fromkeys(name for cells in rows for name in cells)
    return [*_COLUMNS, *(n for prefix in _PREFIXES for n in found if n.startswith(f"{prefix}."))]


def _flat(value: object) -> object:
    if isinstance(value, Fraction):
        return float(value)
    return setting_text(value) if isinstance(value, Enum | list | dict) else value
