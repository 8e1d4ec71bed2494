"""`export`: a partition for other systems."""

import numpy as np

from tightcut.gnn.opening import opened
from tightcut.instances.errors import InputError, choose, option, quoted
from tightcut.instances.files import FilePath
from tightcut.instances.gnn.numbering import rows_by_id, usual_rows
from tightcut.instances.gnn.problem import MAX_VERTICES
from tightcut.reports.gnn.execution import Export
from tightcut.reports.gnn.result import Result
from tightcut.runtimes.gnn.export import RowOrder, Target, in_rows, write_partition


def export(partition: Result | FilePath, to: str, path: FilePath, *, rows: str = "auto") -> Export:
    """Write the part of each vertex as "npy", "metis", "distdgl" (a folder) or "csv".

    Args:
        rows: Only "csv" holds the ids. In the others, row i is the vertex with the "id" i, or the
            i-th in ascending "order". "auto" goes by id, unless the ids are names, are 1 to n,
            or leave half of the rows unused.
    """
    target, order = choose(Target, to, "format"), choose(RowOrder, rows, "order of rows")
    result = opened(partition)
    ids, parts, count = result.ids, result.parts or [], result.part_count
    if target is Target.CSV:
        write_partition(target, path, ids, parts, count)
        return Export(str(target), str(path), len(ids), count, RowOrder.ID, len(ids))
    by_id, in_order = rows_by_id(ids), np.arange(len(ids))
    choices = {RowOrder.AUTO: usual_rows(ids), RowOrder.ID: by_id, RowOrder.ORDER: in_order}
    if (chosen := choices[order]) is None:
        raise InputError(
            f"{option('rows', order)} needs ids from 0 to below {MAX_VERTICES:,}, not "
            f"{quoted(ids[0])} to {quoted(ids[-1])}; {option('to', Target.CSV)} keeps any ids"
        )
    write_partition(target, path, ids, table := in_rows(parts, chosen, count), count)
    if by_id is not None and np.array_equal(chosen, by_id):
        return Export(str(target), str(path), len(ids), count, RowOrder.ID, len(table))
    remedy = option("to", Target.CSV) if by_id is None else option("rows", RowOrder.ID)
    caution = f"Rows are NOT ids: the first is vertex {quoted(ids[0])}, and the others follow in "
    caution += f"ascending order. To look a vertex up by its id, use {remedy}."
    return Export(str(target), str(path), len(ids), count, RowOrder.ORDER, len(table), caution)
