"""`export_proof`: a result's proofs, for checkers that owe nothing to this package."""

from __future__ import annotations

import os
from functools import partial
from importlib import import_module

from tightcut.files import verify
from tightcut.instances.errors import InputError
from tightcut.instances.files import FilePath, check_folder
from tightcut.reports.answer import Answer
from tightcut.reports.checked import Checked
from tightcut.reports.collective.design.upgrade import Upgrade
from tightcut.reports.proofs.changed_model import as_statement
from tightcut.reports.proofs.collective import add_upgrade
from tightcut.reports.proofs.files import Bundle, Proofs
from tightcut.solvers.clock import Clock, Progress


def export_proof(
    result: Answer | Upgrade | FilePath,
    folder: FilePath,
    *,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Proofs:
    """Write a result's bounds as VIPR, and its wafer refutations as DIMACS with DRAT and LRAT.

    Returns what each file proves, the command that checks it, and what is `left_out` and why.
    Raises `InputError`, and writes nothing, if no part of the proof has such a form.

    Args:
        result: A result of any family, its solution file, which is verified first, or an upgrade.
        folder: Where the files go. It is made if need be.
        time_limit: Seconds for finding a proof tree, where the result holds a counting argument
            instead. A minute by default.
    """
    if not isinstance(result, Checked | Upgrade | str | os.PathLike):
        raise InputError(f"expected a result or its file, not {type(result).__name__}")
    check_folder(folder)
    bundle = Bundle(clock := Clock.start(time_limit, progress))
    if isinstance(result, Upgrade):
        add_upgrade(bundle, result)
        return bundle.write(folder)
    clock.report("checking")
    checked = result if isinstance(result, Checked) else verify(result)
    if not isinstance(checked, Checked):
        raise InputError("a plan has a proof for each phase; in Python, export a phase's `result`")
    clock.report("writing the proofs")
    if checked.model is not None:
        state = partial(as_statement, checked.model.changed)
        bundle.add_first("model", [("the changed model", state)])
    family = import_module(f"tightcut.reports.proofs.{checked.kind}")
    family.add_proofs(bundle, checked.solution, checked.verdict)
    return bundle.write(folder)
