"""Gloo's transport on a stand-in for Gloo, and ranks that are forks. Neither needs PyTorch."""

import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from queue import Empty, SimpleQueue
from types import SimpleNamespace

import numpy as np
import pytest

import tightcut
from tightcut.collective.running.communicating import Communicator
from tightcut.collective.running.repertoire import Repertoire
from tightcut.runtimes import transports
from tightcut.runtimes.transports import GlooTransport, PeerError

from harness import HANG_SECONDS


class Bytes(np.ndarray):
    def cpu(self):
        return self


class Group:
    """As Gloo's: a message can only be waited for by itself, and a timeout closes everything."""

    def __init__(self, queues, rank):
        self.queues, self.rank, self.size = queues, lambda: rank, lambda: 2

    def send(self, arrays, peer, tag):
        self.queues[peer, tag].put(arrays[0].copy())
        return SimpleNamespace(wait=lambda timeout: None)

    def recv(self, arrays, peer, tag):
        queue = self.queues[self.rank(), tag]

        def wait(timeout):
            try:
                data = queue.get(timeout=timeout.total_seconds())
            except Empty:
                data = None
                for other in list(self.queues.values()):
                    other.put(None)
            if data is None:
                raise RuntimeError("Connection closed by peer\nand a long story")
            arrays[0][:] = data

        return SimpleNamespace(wait=wait)


@pytest.fixture
def groups(monkeypatch):
    monkeypatch.setattr(transports, "_tensor_bytes", lambda a: a.view(np.uint8).view(Bytes))
    queues = defaultdict(SimpleQueue)
    return [Group(queues, rank) for rank in range(2)]


def test_two_transports_share_a_group(groups):
    result = tightcut.solve("mesh:2", "allreduce")

    def run(rank):
        both = [
            Communicator(Repertoire.load(result), GlooTransport(groups[rank], HANG_SECONDS, n), 3)
            for n in range(2)
        ]
        order = [rank, 1 - rank]  # Only the tags keep the two apart.
        handles = {n: both[n].allreduce(np.full(7, 10 * n + rank), wait=False) for n in order}
        return [set(handles[n].wait()) for n in range(2)]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run, range(2))) == [[{1}, {21}]] * 2


def test_a_stall_is_an_error_that_reaches_the_other_ranks(groups):
    patient = GlooTransport(groups[1], HANG_SECONDS, number=1)
    patient.post(False, np.zeros(1), 0, 5, 0)
    with pytest.raises(PeerError, match=r"rank 0 has waited 0\.01 s for rank 1"):
        GlooTransport(groups[0], 0.01).gather_all(b"anyone?")
    with pytest.raises(PeerError, match=r"rank 1 has lost rank 0, .*: Connection closed by peer$"):
        patient.completed()


FORKS = """
import os, signal
from tightcut.runtimes.forking import fork_ranks
print(fork_ranks(3, lambda rank: None), flush=True)
print(fork_ranks(3, lambda rank: signal.pause() if rank else 1 / 0), flush=True)
print(fork_ranks(3, lambda rank: signal.pause() if rank != 2 else os.kill(os.getpid(), 9)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ranks are forks on Linux only")
def test_a_fork_that_fails_ends_the_others():
    words = [sys.executable, "-c", FORKS]
    done = subprocess.run(words, capture_output=True, text=True, timeout=HANG_SECONDS)
    assert done.stdout.splitlines() == ["None", "(0, 1)", "(2, -9)"]
