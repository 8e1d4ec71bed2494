"""Any model written as an LP or MPS file."""

import tempfile
from pathlib import Path
from typing import Any

from tightcut.instances.errors import InputError
from tightcut.instances.files import FilePath, check_writable, write_whole
from tightcut.schedules.linear_program import LinearProgram
from tightcut.solvers.backends.modellers import is_cvxpy


def check_model_path(path: FilePath) -> None:
    if Path(path).suffix.lower() not in (".lp", ".mps"):
        raise InputError(f"{path}: a model file must end in .lp or .mps")
    check_writable(path)


def write_model(model: Any, path: FilePath) -> None:
    """Write a Pyomo model, a CVXPY problem or a `LinearProgram`, as the suffix of `path` says."""
    check_model_path(path)
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, f"model{Path(path).suffix.lower()}")
        if isinstance(model, LinearProgram) or is_cvxpy(model):
            _write_program(_from_cvxpy(model) if is_cvxpy(model) else model, draft)
        else:
            try:
                model.write(str(draft), io_options={"symbolic_solver_labels": True})
            except (RuntimeError, ValueError):  # Node names that the format cannot tell apart.
                model.write(str(draft))
        write_whole(path, draft.read_bytes())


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


def _from_cvxpy(problem: Any) -> LinearProgram:
    """The problem in CVXPY's standard form: minimise c.x with A x = b and G x <= h."""
    import cvxpy as cp

    try:
        data, _, _ = problem.get_problem_data(cp.SCIPY)
    except cp.SolverError:
        raise InputError("only a linear model can be written as LP or MPS") from None

    def bound(key: str, index: int) -> Any:
        return None if data.get(key) is None or abs(data[key][index]) > 1e30 else data[key][index]

    program, binary = LinearProgram(), set(data["bool_vars_idx"])
    integer = binary | set(data["int_vars_idx"])
    for j, cost in enumerate(data["c"]):
        limits = (0, 1) if j in binary else (bound("lower_bounds", j), bound("upper_bounds", j))
        program.add_variable(*limits, cost=cost, integer=j in integer)
    for matrix_key, side_key in (("A", "b"), ("G", "h")):
        if data[matrix_key] is not None:
            matrix = data[matrix_key].tocsr()
            for i, side in enumerate(data[side_key]):
                entries = slice(matrix.indptr[i], matrix.indptr[i + 1])
                terms = dict(zip(matrix.indices[entries], matrix.data[entries], strict=True))
                program.add_row(terms, lower=side if matrix_key == "A" else None, upper=side)
    return program
