"""Plans and their executor, on transports that follow MPI's and NCCL's rules at their harshest."""

from functools import cache

import numpy as np
import pytest

import tightcut
from tightcut.collective.running.communicating import Communicator
from tightcut.collective.running.repertoire import Repertoire
from tightcut.runtimes.collective.execution import local, plan
from tightcut.runtimes.collective.execution.executor import Call, Executor
from tightcut.runtimes.collective.execution.lowering import rank_program
from tightcut.runtimes.collective.execution.program import Action, Program, Span
from tightcut.runtimes.transports import PeerError

from fabrics import fabric
from harness import cases
from mock_transports import InOrder, Tagged, on_threads

KITE = fabric(
    "abcd", "s", [("a", "b", 7), ("b", "c", 3), ("c", "d", 4), *((g, "s", 2) for g in "abd")]
)
KINDS = pytest.mark.parametrize("kind", [Tagged, InOrder])
COLLECTIVES = ("allreduce", "allgather", "reduce-scatter", "broadcast", "reduce", "alltoall")


@cache
def solved(collective):
    return tightcut.solve(KITE, collective)


@cache
def solved_for_size(collective):
    return tightcut.solve("torus:4", collective, size=48)


def on_ranks(kind, body, collectives=COLLECTIVES, chunks=3):
    results = [solved(collective) for collective in collectives]
    return on_threads(kind, 4, lambda t: body(Communicator(Repertoire.load(results), t, chunks)))


def random_programs(random, ranks, memory):
    """Any sends and receives at all, on overlapping spans. Rank r's input is its whole memory."""
    rows = [[] for _ in range(ranks)]
    for step in range(14):
        sends, receives = [[] for _ in rows], [[] for _ in rows]
        free = [list(random.permutation(3)) for _ in rows]  # A step's receives are independent.
        for _ in range(5):
            sender, receiver = random.permutation(ranks)[:2]
            if free[receiver]:
                third, length = memory // 3, random.integers(1, memory // 3 + 1)
                target = free[receiver].pop() * third + random.integers(third - length + 1)
                source = random.integers(memory - length + 1)
                sends[sender].append((step, Action.SEND, receiver, source, length))
                receives[receiver].append((step, random.integers(1, 3), sender, target, length))
        for own, first, second in zip(rows, sends, receives, strict=True):
            own += first + second
    whole, kept = {0: Span(0, memory)}, {0: [Span(4, memory - 9)]}
    return [Program(memory, np.array(own), whole, kept) for own in rows]


@KINDS
@pytest.mark.parametrize("seed", cases(range(60), quick=8))
def test_any_program_gives_what_lock_step_gives(kind, seed):
    random, in_place = np.random.default_rng(seed), bool(seed % 2)
    programs = random_programs(random, 3, 24)
    inputs = {(0, rank): random.integers(1000, size=24) for rank in range(3)}
    expected = local.execute(dict(enumerate(programs)), inputs)

    def body(transport):
        call, source = Call("any", programs[transport.rank]), inputs[0, transport.rank].copy()
        # Some messages are packed, and staging goes round its circle.
        limits = {"pack_bytes": 8 * (seed % 9), "staging_bytes": 0}
        call.plans[in_place] = plan.make_plan(call.program, 8, in_place=in_place, **limits)
        target = source[4:19] if in_place else np.empty(15, source.dtype)
        Executor(transport).start(call, source, target).wait()
        assert in_place or np.array_equal(source, inputs[0, transport.rank])
        return target.tolist()

    assert on_threads(kind, 3, body, seed) == [expected[0, rank].tolist() for rank in range(3)]


@KINDS
@pytest.mark.parametrize("length", cases([0, 3, 1003, 200_000], quick=3))
def test_collectives_equal_numpy(kind, length):
    data = np.random.default_rng(length).integers(100, size=(4, length)).astype(np.float64)
    parts = [slice(r * length // 4, (r + 1) * length // 4) for r in range(4)]

    def body(ours):
        x, own = data[ours.rank].copy(), parts[ours.rank]
        np.testing.assert_array_equal(ours.allgather(x), data.ravel())
        np.testing.assert_array_equal(ours.reduce_scatter(x, op="max"), data.max(0)[own])
        np.testing.assert_array_equal(ours.allreduce(x, op="avg"), data.mean(0))
        np.testing.assert_array_equal(ours.broadcast(x), data[0])
        np.testing.assert_array_equal(ours.alltoall(x), data[:, own].ravel())
        least = ours.reduce(x, op="min")
        assert least is None if ours.rank else np.array_equal(least, data.min(0))
        return np.array_equal(x, data[ours.rank])

    assert on_ranks(kind, body, chunks=2) == [True] * 4


@KINDS
def test_in_place_and_overlapping_buffers(kind):
    data = np.arange(48).reshape(4, 12)

    def body(ours):
        rank, found = ours.rank, []
        for call in (ours.allreduce, ours.broadcast, ours.alltoall):
            x = data[rank].copy()
            assert call(x, out=x) is x
            found.append(x)
        for slot in (rank, 0):  # Where NCCL has it, and elsewhere.
            x = data[rank].copy()
            found.append(ours.reduce_scatter(x, out=x[3 * slot : 3 * slot + 3]))
            whole = np.zeros_like(data)
            whole[slot] = data[rank]
            found.append(ours.allgather(whole[slot], out=whole))
        own = slice(3 * rank, 3 * rank + 3)
        expected = [data.sum(0), data[0], data[:, own].ravel(), *[data.sum(0)[own], data] * 2]
        return all(map(np.array_equal, found, expected))

    assert on_ranks(kind, body) == [True] * 4


@KINDS
@pytest.mark.parametrize("collective", cases(COLLECTIVES, quick=1))
def test_schedules_for_small_messages(kind, collective):
    """These are step schedules, in which a rank may send and receive one span at once."""
    result, data = solved_for_size(collective), np.arange(48).reshape(4, 12) ** 2 % 31

    def body(transport):
        ours, x = Communicator(Repertoire.load(result), transport, 2), data[transport.rank].copy()
        reduces = "reduce" in collective
        options = {"op": "min"} if reduces else {}
        options |= {} if collective in ("allgather", "reduce-scatter") else {"out": x}
        ours.prepare(collective, x, op=options.get("op", "sum"))
        return getattr(ours, collective.replace("-", "_"))(x, **options)

    expected = {
        "allgather": [data.ravel()] * 4,
        "reduce-scatter": data.min(0).reshape(4, 3),
        "allreduce": [data.min(0)] * 4,
        "broadcast": [data[0]] * 4,
        "reduce": [data.min(0), None, None, None],
        "alltoall": data.reshape(4, 4, 3).swapaxes(0, 1).reshape(4, 12),
    }
    assert all(map(np.array_equal, on_threads(kind, 4, body), expected[collective]))


def plan_of(collective, in_place, length=1 << 22):
    solution = solved(collective).solution
    program = rank_program(solution.problem, solution.schedule, length, 2, rank=1)
    return plan.make_plan(program, 4, in_place=in_place, pack_bytes=0)


def test_a_sender_is_held_to_a_window_of_open_receives():
    class Counting(Tagged):
        most = 0

        def post(self, is_send, array, peer, tag, token):
            super().post(is_send, array, peer, tag, token)
            receives, _ = self.wires.posted[peer, self.rank, tag]
            Counting.most = max(Counting.most, len(receives))

    on_ranks(Counting, lambda ranks: ranks.allgather(np.arange(64)), ["allgather"], chunks=16)
    assert Counting.most == plan.RECEIVE_WINDOW


def test_large_messages_are_not_copied():
    for collective in ("allgather", "broadcast"):
        made = plan_of(collective, in_place=True)
        assert (made.scratch, made.staging, any(task.moves for task in made.tasks)) == (0, 0, False)
    (copy,) = [move for task in plan_of("allgather", False).tasks for move in task.moves]
    assert copy == plan.Move((plan.OUTPUT, 1 << 20, 2 << 20), (plan.INPUT, 0, 1 << 20))
    assert all(move.operand for task in plan_of("allreduce", True).tasks for move in task.moves)


def test_a_program_may_not_send_what_it_never_had():
    program = Program(4, np.array([[0, Action.SEND, 1, 2, 2]]), {0: Span(0, 2)}, {0: [Span(0, 2)]})
    with pytest.raises(tightcut.CheckError, match="nothing has written"):
        plan.make_plan(program, 4)


@KINDS
def test_handles_end_in_the_order_of_the_calls(kind):
    def body(ours):
        x = np.full(5, ours.rank + 1)
        first, second = (ours.allreduce(x, out=x, wait=False) for _ in range(2))
        gathered = ours.allgather(x[:1])
        return first.done(), second.wait() is x, gathered.tolist()

    assert on_ranks(kind, body) == [(True, True, [40] * 4)] * 4


def test_an_average_of_halves_does_not_overflow():
    found = on_ranks(Tagged, lambda ours: ours.allreduce(np.full(3, 60_000, "f2"), op="avg"))
    assert np.allclose(found, 60_000, rtol=2e-3)


@KINDS
@pytest.mark.parametrize(
    "odd",
    [
        lambda ours: ours.allreduce(np.ones(9, "f4")),
        lambda ours: ours.allreduce(np.ones(8, "i4")),
        lambda ours: ours.allreduce(np.ones(8, "f4"), op="max"),
        lambda ours: ours.allgather(np.ones(2, "f4")),
    ],
)
def test_a_mismatched_call_fails_on_all_ranks(kind, odd):
    def body(ours):
        return odd(ours) if ours.rank == 2 else ours.allreduce(np.ones(8, "f4"))

    errors = on_ranks(kind, body)
    assert all(isinstance(error, PeerError) for error in errors)
    assert any("has called" in str(error) for error in errors)


def test_no_call_follows_a_failure():
    def body(ours):
        if ours.rank:  # Rank 0 is gone.
            with pytest.raises(PeerError):
                ours.allreduce(np.ones(8), wait=False).wait()
            ours.allreduce(np.ones(8))

    assert "an earlier call has failed" in str(on_ranks(Tagged, body)[1])


@pytest.mark.parametrize(
    ("array", "options", "words"),
    [
        (np.ones(4, int), {"op": "avg"}, "an average needs floats"),
        (np.ones(4, complex), {"op": "min"}, "complex numbers have no min"),
        (np.ones(4), {"op": "product"}, "choose from sum, avg, min, max"),
        (np.ones(4), {"out": np.ones(5)}, "has 5 float64, but the result is 4 float64"),
        (np.ones(4), {"out": np.ones(8)[::2]}, "contiguous"),
        (np.array(["a"]), {}, "takes numbers"),
    ],
)
def test_bad_arguments(array, options, words):
    errors = on_ranks(Tagged, lambda ours: ours.allreduce(array, **options), ["allreduce"])
    assert all(words in str(error) for error in errors)


@KINDS
def test_unequal_shards_and_a_collective_that_was_not_loaded(kind):
    uneven = tightcut.solve(KITE, "allgather", shards=[2, 0, 1, 1])

    def body(transport):
        ours = Communicator(Repertoire.load(uneven), transport)
        gathered = ours.allgather(np.full([2, 0, 1, 1][ours.rank], ours.rank))
        return gathered.tolist(), ours.broadcast(np.full((1, 2), ours.rank), root=3).tolist()

    assert on_threads(kind, 4, body) == [([0, 0, 2, 3], [[3, 3]])] * 4
