"""A square table of the rate from each rank, in its row, to each other."""

import re

from tightcut.instances.collective.readers.squares import Square, parse_square
from tightcut.instances.collective.topology import Topology, TopologyBuilder, check_size
from tightcut.instances.errors import InputError, located
from tightcut.instances.exact import exact

_NO_LINK = re.compile(r"(?<![^\s,;|])(x|-|n/a|nan|self)(?![^\s,;|])", re.IGNORECASE)
_MOST_OTHER_LINES = 20  # Titles, a header and totals.


def find_rate_matrix(text: str) -> Square | None:
    """The table, if the text is one. A long list of edges is passed over unread."""
    cells = re.split(r"[\s,;|]+", text.rstrip().rpartition("\n")[2].strip())
    if (lines := text.strip().count("\n") + 1) > len(cells) + _MOST_OTHER_LINES:
        return None
    try:
        square = parse_square(_NO_LINK.sub("0", text), "a rate")
    except InputError as error:
        if 3 < sum(cell.replace(".", "").isdecimal() for cell in cells) <= lines:
            raise InputError(f"this looks like a square table of rates, but {error}") from None
        return None
    return square if len(square.rows) > 1 else None


def has_empty_diagonal(square: Square) -> bool:
    """Three edges can look like a square, but then the last has a rate in the corner."""
    return not any(exact(row[rank], "a rate") for rank, row in enumerate(square.rows))


def read_rate_matrix(square: Square) -> Topology:
    check_size(len(square.rows), 0)
    builder = TopologyBuilder()
    names = square.labels or [f"gpu{rank}" for rank in range(len(square.rows))]
    for name in names:
        builder.add_compute(name)
    for source, row in zip(names, square.rows, strict=True):
        for target, cell in zip(names, row, strict=True):
            with located(f"from {source} to {target}"):
                if source != target and exact(cell, "a rate"):
                    builder.add_link(source, target, cell, one_way=True)
    assumptions = [
        "each entry is a link of its own, in GB/s, from its row to its column (list the cables if "
        "pairs share a switch)"
    ]
    if not has_empty_diagonal(square):
        assumptions.append("the entries on the diagonal are no links")
    return builder.build(assumptions)
