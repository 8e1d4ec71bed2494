"""The figures that a file stores for its readers. None is believed, and a wrong one is refused."""

from collections.abc import Mapping
from fractions import Fraction

from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.exact import exact_text, from_exact_text


def check_claims(claims: Mapping[str, object], figures: Mapping[str, object]) -> None:
    """Each claim must equal the checker's figure of that name. None claims nothing."""
    for name, claimed in claims.items():
        if claimed is None:
            continue
        found = figures[name]
        if found != (
            from_exact_text(claimed, name) if isinstance(found, int | Fraction) else claimed
        ):
            text = exact_text(found) if isinstance(found, Fraction) else str(found)
            shown = "none" if found is None else text[:60]
            raise CheckError(f"the file claims {name} {quoted(claimed)}, but it is {shown}")
