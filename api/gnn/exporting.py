"""`export`: a partition for other systems."""

import logging

from tightcut.gnn.opening import opened
from tightcut.instances.errors import choose, option
from tightcut.instances.files import FilePath
from tightcut.reports.gnn.execution import Export
from tightcut.reports.gnn.result import Result
from tightcut.runtimes.gnn.export import Target, write_partition

log = logging.getLogger("tightcut")


def export(partition: Result | FilePath, to: str, path: FilePath) -> Export:
    """Write the part of each vertex as "npy", "metis", "distdgl" (a folder) or "csv".

    Only "csv" holds the ids. In the others, row i is the i-th vertex by ascending id.
    """
    target, result = choose(Target, to, "format"), opened(partition)
    ids, first = result.ids, int(target is Target.METIS and result.ids[0] == 1)
    if target is not Target.CSV and list(ids) != list(range(first, first + len(ids))):
        as_csv = option("to", Target.CSV)
        log.info("the ids are not 0, 1, 2..., so rows follow their order; %s keeps the ids", as_csv)
    write_partition(target, path, ids, result.parts or [], result.part_count)
    return Export(str(target), str(path), len(ids), result.part_count)
