"""Runs as flat rows: for JSON, CSV and pandas."""

from __future__ import annotations

import csv
import io
from collections.abc import Mapping, Sequence
from enum import Enum
from fractions import Fraction
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tightcut.instances.errors import InputError
from tightcut.reports.studies.run import Run, setting_text
from tightcut.reports.text import plain

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = (
    *("family", "instance", "size", "size_unit", "seed", "approach", "method", "solver"),
    *("outcome", "status", "stop", "objective", "is_maximised", "value", "bound", "gap"),
    *("exact_value", "exact_bound", "solver_bound", "variant", "seconds", "peak_megabytes"),
    *("variables", "constraints", "time_limit", "solution", "error", "id", "problem", "started"),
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
_FORMULA_STARTS = ("=", "+", "-", "@")


def require_extra(library: str) -> None:
    if find_spec(library) is None:
        raise InputError(f'this needs {library}; in the clone, run: pip install ".[study]"')


def row(run: Run) -> dict[str, Any]:
    cells = {name: getattr(run, name) for name in _COLUMNS}
    for prefix, name in _PREFIXES.items():
        cells |= {f"{prefix}.{key}": value for key, value in getattr(run, name).items()}
    return {name: _flat(value) for name, value in cells.items()}


def frame(runs: Sequence[Run]) -> pd.DataFrame:
    require_extra("pandas")
    import pandas as pd

    rows = [row(run) for run in runs]
    return pd.DataFrame(rows, columns=_columns(rows))


def csv_text(runs: Sequence[Run]) -> str:
    rows, text = [row(run) for run in runs], io.StringIO()
    columns, writer = _columns(rows), csv.writer(text, lineterminator="\n")
    writer.writerow(map(_inert, columns))
    writer.writerows([_inert(cells.get(name)) for name in columns] for cells in rows)
    return text.getvalue()


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    found = dict.fromkeys(name for cells in rows for name in cells)
    return [*_COLUMNS, *(n for prefix in _PREFIXES for n in found if n.startswith(f"{prefix}."))]


def _flat(value: object) -> object:
    if isinstance(value, Fraction):
        return float(value)
    return setting_text(value) if isinstance(value, Enum | list | dict) else value


def _inert(cell: object) -> object:
    """A cell that no spreadsheet takes for a formula, wherever it splits the line."""
    if not isinstance(cell, str):
        return cell
    pieces = plain(cell).split(";")
    return ";".join(f"'{p}" if p.lstrip(' "').startswith(_FORMULA_STARTS) else p for p in pieces)
