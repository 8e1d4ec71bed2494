"""Any model written as an LP or MPS file."""

import tempfile
from pathlib import Path
from typing import Any

from tightcut.formulations.model import is_cvxpy
from tightcut.instances.errors import InputError
from tightcut.instances.files import FilePath, check_writable, write_whole
from tightcut.schedules.changed_model import MAXIMISE, ChangedModel
from tightcut.schedules.linear_program import LinearProgram


def check_model_path(path: FilePath) -> None:
    if Path(path).suffix.lower() not in (".lp", ".mps"):
        raise InputError(f"{path}: a model file must end in .lp or .mps")
    check_writable(path)


def write_model(model: Any, path: FilePath, objective_means: str = "") -> None:
    """Write a Pyomo model, a CVXPY problem or a `LinearProgram`, as the suffix of `path` says.

    A comment at the top says what the objective stands for, and how it is scaled.
    """
    check_model_path(path)
    notes = [f"The objective is {objective_means}."] if objective_means else []
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, f"model{Path(path).suffix.lower()}")
        if is_cvxpy(model):
            stated = _linear_form(model)
            notes += _scaling_notes(stated)
            _write_program(stated.program, draft)
        elif isinstance(model, LinearProgram):
            _write_program(model, draft)
        else:
            try:
                model.write(str(draft), io_options={"symbolic_solver_labels": True})
            except (RuntimeError, ValueError):  # Node names that the format cannot tell apart.
                model.write(str(draft))
        mark = "\\" if draft.suffix == ".lp" else "*"
        heading = "".join(f"{mark} {note}\n" for note in notes)
        write_whole(path, heading.encode() + draft.read_bytes())


def _write_program(program: LinearProgram, path: Path) -> None:
    import highspy

    from tightcut.solvers.backends.highs import WarmLp

    lp = WarmLp(program)
    lp.load_additions()
    for index, variable in enumerate(program.variables):
        if variable.integer:
            lp.highs.changeColIntegrality(index, highspy.HighsVarType.kInteger)
    if lp.highs.writeModel(str(path)) == highspy.HighsStatus.kError:
        raise InputError("HiGHS could not write the model")


def _linear_form(problem: Any) -> ChangedModel:
    from tightcut.formulations.reading.from_cvxpy import CvxpyReading
    from tightcut.formulations.reading.numbers import ExactNumbers

    reading = CvxpyReading(problem, ExactNumbers())
    if reading.left_out:
        raise InputError("only a linear model can be written as LP or MPS")
    return reading.stated


def _scaling_notes(stated: ChangedModel) -> list[str]:
    notes = [f"Its constant term, {stated.offset}, is left out."] if stated.offset else []
    return notes + ["It is written negated, to be minimised."] * (stated.sense == MAXIMISE)
