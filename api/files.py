"""`verify` and `run`, for the solution files of every family. Neither loads a solver.

Each family has a module `checking` with `verify_text(text)` and `run(answer, **options)`.
"""

from __future__ import annotations

import inspect
import os
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from tightcut.certificates.changed_model import check_model
from tightcut.certificates.claims import check_claims
from tightcut.instances.errors import InputError, located, option, quoted
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.answer import Answer
from tightcut.reports.changed_model import ModelResult
from tightcut.reports.checked import Checked
from tightcut.schedules.changed_model import restore_model
from tightcut.schedules.envelope import Kind, kind_of, plain_values
from tightcut.solvers.clock import Progress

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from tightcut.collective.plans.checking import PlanExecution
    from tightcut.reports.collective.design.plan import Plan
    from tightcut.reports.collective.result import Result as CollectiveResult
    from tightcut.reports.gnn.execution import Execution as GnnExecution
    from tightcut.reports.gnn.result import Result as GnnResult
    from tightcut.reports.jobs.execution import Execution as JobsExecution
    from tightcut.reports.jobs.result import Result as JobsResult
    from tightcut.reports.wafer.execution import Execution as WaferExecution
    from tightcut.reports.wafer.result import Result as SwitchResult
    from tightcut.reports.wafer.result import WaferResult
    from tightcut.runtimes.collective.execution.trial import Execution as CollectiveExecution

    AnyResult = CollectiveResult | SwitchResult | WaferResult | GnnResult | JobsResult | Plan
    AnyExecution = (
        CollectiveExecution | WaferExecution | GnnExecution | JobsExecution | PlanExecution
    )

_PACKAGES = {str(kind): f"tightcut.{kind}" for kind in Kind} | {"plan": "tightcut.collective.plans"}


def verify(path: FilePath) -> AnyResult:
    """Open a solution file and prove it again from its contents alone.

    Returns the result of the file's family. Raises `CheckError` if the solution, the certificate
    or a stored figure is wrong, and `InputError` if the file cannot be read as a solution.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a solution file, not {type(path).__name__}")
    with located(path):
        text = read_text(path)
        if (kind := kind_of(text)) not in _PACKAGES:
            raise InputError(f"the kind {quoted(kind)} is unknown to this version of tightcut")
        result: AnyResult = import_module(f"{_PACKAGES[kind]}.checking").verify_text(text)
        check_claims(*_further_claims(text, result))
        if isinstance(result, Checked) and '"model"' in text and (restored := restore_model(text)):
            model, claims = restored
            verdict = check_model(model, result.readings() if model.is_tied else {})
            check_claims(claims, verdict._asdict())
            result = replace(result, model=ModelResult(model, verdict))
    return result


def _further_claims(text: str, result: Answer) -> tuple[dict[str, object], dict[str, object]]:
    """Whatever else a file says under the name of a figure, such as "gap", and those figures."""
    claims, figures = {}, {}
    for name, claim in plain_values(text).items():
        is_figure = isinstance(getattr(type(result), name, None), property | cached_property)
        figure = getattr(result, name) if is_figure else ""
        if name == "covers" or figure is None or isinstance(figure, int | Fraction):
            claims[name], figures[name] = claim, figure
    return claims, figures


def run(
    schedule: Answer | FilePath,
    inputs: Sequence[ArrayLike] | None = None,
    *,
    backend: str | None = None,
    length: int | None = None,
    dtype: str | None = None,
    chunks: int | None = None,
    seed: int | None = None,
    progress: Progress | None = None,
) -> AnyExecution:
    """Execute a solution on real arrays, and say whether the outputs are `correct`.

    Args:
        schedule: A result, or a solution file, which is verified first. An option that its
            family has no use for is refused.
        inputs: One array for each rank. By default they are random, from `seed`.
        backend: "local" (the default) runs every rank's program in this process; "mpi" and
            "torch" give each a process of its own.
        length: The elements in the message; by default enough for every tree to carry some.
        dtype: The name of a NumPy integer or float type; "int64" by default.
        chunks: How many pieces each tree's data is pipelined in.
    """
    if not isinstance(schedule, Answer | str | os.PathLike):
        raise InputError(f"expected a result or its file, not {type(schedule).__name__}")
    answer = schedule if isinstance(schedule, Answer) else verify(schedule)
    execute = import_module(f"{_PACKAGES[answer.kind]}.checking").run
    options = {"inputs": inputs, "length": length, "dtype": dtype, "chunks": chunks, "seed": seed}
    given = {name: value for name, value in options.items() if value is not None}
    if backend is not None and str(backend).strip().lower() != "local":
        given["backend"] = backend
    for name in given:
        if name not in inspect.signature(execute).parameters:
            raise InputError(f"{option(name)} does not apply to a {answer.kind} solution")
    execution: AnyExecution = execute(answer, progress=progress, **given)
    return execution
