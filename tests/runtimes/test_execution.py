import numpy as np
import pytest

import tightcut
from tightcut.runtimes.collective.execution import trial
from tightcut.runtimes.collective.execution.lowering import lower
from tightcut.runtimes.collective.execution.program import Action

from fabrics import star
from harness import slow

COLLECTIVES = ["allgather", "reduce-scatter", "allreduce", "broadcast", "reduce", "alltoall"]
INPUTS = [[1, 2, 3], [10, 20, 30], [100, 200, 300]]


@pytest.mark.parametrize("collective", COLLECTIVES)
@pytest.mark.parametrize("preset", ["mi250:1", slow("dgx-a100:2"), "fred-b"])
def test_any_length_and_chunk_count(preset, collective):
    result = tightcut.solve(preset, collective)
    for length, chunks in [(0, 1), (1, 3), (15, 1), (17, 4), (1009, 7)]:
        assert tightcut.run(result, length=length, chunks=chunks).correct
    assert tightcut.run(result).idle == 0


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "float16", "float32", "float64"])
def test_element_types(dtype):
    execution = tightcut.run(tightcut.solve("dgx1", "allreduce"), dtype=dtype)
    assert execution.correct
    assert execution.outputs[0].dtype == dtype


@pytest.mark.parametrize(
    ("collective", "options", "expected"),
    [
        ("allgather", {}, [[1, 2, 3, 10, 20, 30, 100, 200, 300]] * 3),
        ("reduce-scatter", {}, [[111], [222], [333]]),
        ("reduce-scatter", {"shards": [2, 0, 1]}, [[111, 222], [], [333]]),
        ("allreduce", {}, [[111, 222, 333]] * 3),
        ("broadcast", {"root": 1}, [[10, 20, 30]] * 3),
        ("reduce", {"root": 2}, [[], [], [111, 222, 333]]),
        ("alltoall", {}, [[1, 10, 100], [2, 20, 200], [3, 30, 300]]),
    ],
)
def test_outputs_written_out(collective, options, expected):
    execution = tightcut.run(tightcut.solve("mesh:3", collective, **options), INPUTS)
    assert [output.tolist() for output in execution.outputs] == expected


def test_links_carry_the_certified_loads():
    result = tightcut.solve("dgx1")
    solution, length = result.solution, 8 * 6 * 5 * 840
    programs, _ = lower(solution.problem, solution.schedule, length, chunks=5)
    for link in result.topology.links:
        rows = programs[link.source].instructions
        sent = rows[(rows[:, 1] == Action.SEND) & (rows[:, 2] == link.target), 4].sum()
        assert sent * result.algbw == link.bandwidth * length  # Every link of a DGX-1 is full.


def test_chunks_are_pipelined():
    solution = tightcut.solve("mesh:6", "broadcast").solution
    programs, _ = lower(solution.problem, solution.schedule, 100, chunks=10)
    assert 1 + max(program.instructions[:, 0].max() for program in programs.values()) == 5 + 9


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_a_wrong_program_is_noticed(dtype, monkeypatch):
    def forgetting_to_add(*arguments, **options):
        lowered = lower(*arguments, **options)
        rows = lowered.programs[0].instructions
        rows[np.argmax(rows[:, 1] == Action.RECEIVE_AND_ADD), 1] = Action.RECEIVE
        return lowered

    monkeypatch.setattr(trial, "lower", forgetting_to_add)
    assert not tightcut.run(tightcut.solve("dgx1", "allreduce"), dtype=dtype).correct


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"length": -1}, "length must be from 0"),
        ({"length": 10**12}, "length must be from 0"),
        ({"chunks": 0}, "chunks must be from 1"),
        ({"dtype": "object"}, "unknown type"),
        ({"backend": "pigeon"}, "choose from local, mpi, torch"),
        ({"inputs": INPUTS[:2]}, "2 inputs for 3 ranks"),
        ({"inputs": [[1], [1, 2], [1, 2]]}, "input 0 has 1 elements"),
    ],
)
def test_bad_requests(options, cause):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.run(tightcut.solve(star(1, 1, gpus=3), "allreduce"), **options)
