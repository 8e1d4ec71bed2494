"""Work for `run_ranks`: an allreduce in which rank 1 stalls, or makes another call."""

import time
from pathlib import Path

import numpy as np

import tightcut


def work(request, arrays):
    ours = tightcut.connect(request["file"], backend=request["backend"])
    length, folder = 5000, Path(request["file"]).parent
    if request["how"] == "stalls":
        ours._transport.timeout = 0.05  # Only now, since connecting may take any time.
        time.sleep(600 * (ours.rank == 1))
    try:
        ours.allreduce(np.ones(length + 9000 * (ours.rank == 1)), wait=False).wait()
    except tightcut.TightcutError as error:
        (folder / f"failed{ours.rank}").write_text(str(error))
        # Every rank that has called must fail by itself, and not by being ended.
        while request["how"] == "differs" and len(list(folder.glob("failed*"))) < ours.ranks:
            time.sleep(0.05)
        raise
    return arrays
