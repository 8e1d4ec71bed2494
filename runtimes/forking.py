"""Ranks as forks of one process, which has done the slow imports for all of them. Linux only."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

_CLONE_NEWNET = 0x40000000  # From <sched.h>.


def fork_ranks(ranks: int, serve: Callable[[int], None]) -> tuple[int, int] | None:
    """Call `serve(rank)` in a child for each rank.

    If one fails, all are ended, and its rank and status are returned: minus the signal, if it was
    killed. A killed child is preferred to those that failed because of it.
    """
    running: dict[int, int] = {}
    try:
        for rank in range(ranks):
            if not (child := os.fork()):
                _serve_and_exit(serve, rank)
            running[child] = rank
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        failed: list[tuple[int, int]] = []
        while running:
            child, status = os.waitpid(-1, os.WNOHANG if failed else 0)
            if not child:
                break
            rank = running.pop(child)
            failed += [(rank, os.waitstatus_to_exitcode(status))] if status else []
        return min(failed, key=lambda failure: failure[1], default=None)
    finally:
        for child in running:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _serve_and_exit(serve: Callable[[int], None], rank: int) -> None:
    status = 1
    try:
        serve(rank)
        status = 0
    finally:
        os._exit(status)  # A child must never return into its parent's code.


def enter_network(name: str) -> None:
    """Move this thread, and those that it starts, into a namespace that `ip netns` has made."""
    with Path("/run/netns", name).open("rb") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter the network namespace {name}")
