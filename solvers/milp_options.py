"""The options that only `--method milp` has a use for."""

from tightcut.instances.errors import InputError
from tightcut.instances.files import FilePath
from tightcut.solvers.backends.model_files import check_model_path
from tightcut.solvers.backends.modellers import DEFAULT_SOLVER


def check_milp_options(method: str, solver: str, write_model: FilePath | None = None) -> None:
    """Refuse, before any work, an option that would be passed over or a path that cannot work."""
    if write_model is not None:
        check_model_path(write_model)
    if method != "milp":
        if write_model is not None:
            raise InputError("--write-model needs --method milp")
        if str(solver).strip().lower() != DEFAULT_SOLVER:
            raise InputError("--solver needs --method milp")
