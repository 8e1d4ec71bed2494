"""Which row of an array stands for which vertex, in files that hold no ids."""

from collections.abc import Hashable, Sequence

import numpy as np

from tightcut.instances.gnn.graph import Integers, integers
from tightcut.instances.gnn.problem import MAX_VERTICES


def are_row_numbers(count: int, lowest: int, highest: int) -> bool:
    """Whether so many distinct ids count rows. Those that leave half unused are taken for names."""
    return lowest >= 0 and 2 * count > highest + 1


def rows_by_id(ids: Sequence[Hashable]) -> Integers | None:
    """The ids, if each can be the number of a row."""
    if all(type(name) is int and 0 <= name < MAX_VERTICES for name in ids):
        return integers(np.array(ids))
    return None


def usual_rows(ids: Sequence[Hashable]) -> Integers:
    """Row i is vertex i if the ids count rows. Names, and the ids 1 to n, stand in their order."""
    rows = rows_by_id(ids)
    if rows is None or (rows[0], rows[-1]) == (1, len(ids)):
        return np.arange(len(ids))
    return rows if are_row_numbers(len(ids), rows[0], rows[-1]) else np.arange(len(ids))
