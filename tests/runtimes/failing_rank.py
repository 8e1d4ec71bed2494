"""Work for `run_ranks` in which rank 1 fails while the others wait for it."""

import os
import signal

from tightcut.runtimes.processes import Backend
from tightcut.runtimes.transports import open_transport


def work(request, arrays):
    transport = open_transport(Backend(request["backend"]))
    if transport.rank == 1 and request["how"] == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if transport.rank == 1:
        raise ValueError("a bad batch")
    transport.gather_all(b"waiting")
    return arrays
