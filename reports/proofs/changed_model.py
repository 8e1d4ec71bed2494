"""A model as its user has changed it, which is a program with a point and a proof already."""

from tightcut.reports.proofs.statement import Statement, UnwritableError
from tightcut.schedules.changed_model import MINIMISE, ChangedModel, spell


def as_statement(model: ChangedModel) -> Statement:
    if model.proof is None:
        raise UnwritableError("the search for its proof did not finish")
    return Statement(
        "your changed model",
        # VIPR has no constant in an objective.
        f"its objective less the constant {model.offset}" if model.offset else "its objective",
        model.program,
        model.proof,
        None if model.point is None else {j: x for j, x in enumerate(model.point) if x},
        model.sense != MINIMISE,
        [spell(key) for key in model.variables],
        [spell(key) for key in model.rows],
    )
