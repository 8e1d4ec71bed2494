"""Transports between threads, which keep to the rules of the real ones and to nothing kinder."""

import random
import threading
from collections import defaultdict, deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tightcut.runtimes.transports import BatchTransport, PeerError, TaggedTransport


class Wires:
    """Nothing is buffered: bytes move only once both ends have posted, and maybe much later.

    Messages move only when every rank that still runs is waiting, one at a time, on a channel
    picked at random. So a deadlock is seen at once, with no clock.
    """

    def __init__(self, ranks, seed):
        self.change, self.random = threading.Condition(), random.Random(seed)
        self.posted = defaultdict(lambda: (deque(), deque()))  # Receives and sends, by channel.
        self.ended = [[] for _ in range(ranks)]
        self.running, self.waiting, self.failure = set(range(ranks)), set(), None
        self.sizes = []

    def post(self, rank, is_send, array, peer, tag, token):
        with self.change:
            channel = (rank, peer, tag) if is_send else (peer, rank, tag)
            self.posted[channel][is_send].append((array.view(np.uint8), token))

    def wait(self, rank):
        with self.change:
            self.waiting.add(rank)
            self.move_if_all_wait()
            self.change.wait_for(lambda: self.ended[rank] or self.failure)
            if not self.ended[rank]:
                raise PeerError(self.failure)
            tokens, self.ended[rank] = self.ended[rank], []
            return tokens

    def leave(self, rank):
        with self.change:
            self.running.discard(rank)
            self.move_if_all_wait()

    def move_if_all_wait(self):
        while self.running and self.running <= self.waiting and not self.failure:
            if matched := sorted(key for key, ends in self.posted.items() if all(ends)):
                sender, receiver, _ = channel = self.random.choice(matched)
                (target, received), (source, sent) = (end.popleft() for end in self.posted[channel])
                if len(target) != len(source):
                    self.failure = "messages of different sizes have met"
                    break
                target[:] = source
                self.sizes.append(len(source))
                self.ended[sender].append(sent)
                self.ended[receiver].append(received)
                self.waiting -= {sender, receiver}
            else:
                self.failure = "deadlock"
        self.change.notify_all()


class Tagged(TaggedTransport):
    """As MPI and Gloo."""

    tags, timeout = 1 << 20, 1.0

    def __init__(self, wires, rank):
        self.wires, self.rank, self.ranks = wires, rank, len(wires.ended)

    def post(self, is_send, array, peer, tag, token):
        self.wires.post(self.rank, is_send, array, peer, tag, token)

    def completed(self, wait=True):
        return self.wires.wait(self.rank) if wait else []

    def abort(self, cause):
        with self.wires.change:
            self.wires.failure = self.wires.failure or cause
            self.wires.change.notify_all()


class InOrder(BatchTransport):
    """As NCCL: no tags, matching in order, and no batch starts before the last has ended."""

    def __init__(self, wires, rank):
        self.wires, self.rank, self.ranks = wires, rank, len(wires.ended)

    def batch(self, sends, receives):
        for is_send, messages in enumerate((receives, sends)):
            for peer, array in messages:
                self.wires.post(self.rank, is_send, array, peer, 0, 0)
        left = len(sends) + len(receives)
        while left:
            left -= len(self.wires.wait(self.rank))

    def placed(self, array):
        return array

    def require_equal(self, found, expected, message):
        if not np.array_equal(found, expected):
            raise PeerError(message)


def on_threads(kind, ranks, body, seed=0):
    """What `body(transport)` returns or raises in each rank."""
    wires = Wires(ranks, seed)

    def run(rank):
        try:
            return body(kind(wires, rank))
        except (PeerError, ValueError) as error:
            return error
        finally:
            wires.leave(rank)

    with ThreadPoolExecutor(ranks) as pool:
        return list(pool.map(run, range(ranks)))
