"""The switch's wiring, collectives as flows, and the flows file."""

import gzip
import json
from collections import Counter

import numpy as np
import pytest

import tightcut
from tightcut import InputError, wafer

from harness import written
from wafer_oracles import TRIANGLE, allreduces, instance


def elements(ports, middles):
    return 1 if ports <= 2 else 2 * (ports // 2) + middles * elements((ports + 1) // 2, middles)


@pytest.mark.parametrize("middles", [1, 2, 3])
@pytest.mark.parametrize("ports", [1, 2, 3, 8, 11, 12])
def test_each_link_has_one_start_and_one_end(ports, middles):
    network = wafer.switch(ports, middles)
    wiring = network.wiring()
    assert Counter(part["kind"] for part in wiring) == +Counter(network.counts)
    assert sum(network.counts[kind] for kind in ("r", "d", "rd")) == elements(ports, middles)
    starts = [f"in{p}" for p in range(ports)] + [x for part in wiring for x in part["outputs"]]
    ends = [f"out{p}" for p in range(ports)] + [x for part in wiring for x in part["inputs"]]
    assert sorted(starts) == sorted(ends) == sorted(set(ends))


def test_the_sizes_of_two_small_switches():
    assert [len(wafer.switch(8, middles).wiring()) for middles in (2, 3)] == [20, 29]


@pytest.mark.parametrize(
    ("collective", "root", "steps"),
    [
        ("multicast", 0, [{1: 1, 2: 1, 4: 1}]),
        ("reduce", 0, [{0: 22}]),
        ("all-reduce", None, [{1: 22, 2: 22, 4: 22}]),
        ("reduce-scatter", None, [{1: 22}, {2: 22}, {4: 22}]),
        ("allgather", None, [dict.fromkeys([1, 2, 4], value) for value in (2, 4, 16)]),
        ("scatter", 3, [{1: 8}, {2: 8}, {4: 8}]),
        ("gather", 3, [{3: 2}, {3: 4}, {3: 16}]),
        ("alltoall", None, [{2: 2, 4: 4, 1: 16}, {4: 2, 1: 4, 2: 16}, {1: 2, 2: 4, 4: 16}]),
    ],
)
def test_collectives_deliver_beside_a_lasting_unicast(collective, root, steps):
    flows = [
        {"collective": collective, "ports": [1, 2, 4], "root": root},
        {"collective": "unicast", "root": 5, "ports": [6]},
    ]
    run = tightcut.run(wafer.route(instance(7, 2, flows)), [[2**port] for port in range(7)])
    assert run.correct
    delivered = [{port: array.item() for port, array in step.items()} for step in run.outputs]
    assert delivered == [step | {6: 32} for step in steps]


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "float64"])
def test_any_numeric_type_runs(dtype):
    result = wafer.route(instance(9, 2, allreduces(range(8))))
    run = tightcut.run(result, dtype=dtype, length=50)
    assert run.correct
    assert run.outputs[0][7].dtype == np.dtype(dtype)


def test_data_follows_a_worker_that_moves():
    run = tightcut.run(wafer.remedy(TRIANGLE, "placement"), [[2**port] for port in range(8)])
    assert [run.outputs[0][worker].item() for worker in range(6)] == [5, 34, 5, 24, 24, 34]


def test_a_run_notices_wrong_settings():
    result = wafer.route(TRIANGLE, middles=3)
    settings = result.solution.routing.phases[0][0].settings
    last = next(part for part in settings if str(part) == "d0")
    settings[last] = [(a, 1 - b) for a, b in settings[last]]
    assert not tightcut.run(result).correct


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"flows": allreduces([0, 1], [1, 2])}, r"flows\[0\] and flows\[1\] share input port 1"),
        ({"flows": [{"inputs": [p], "outputs": [3]} for p in (0, 1)]}, "share output port 3"),
        ({"flows": allreduces([0], [8])}, r"flows\[1\]: a port .* from 0 to 7, not 8"),
        ({"flows": allreduces([-1])}, "from 0 to 7"),
        ({"flows": allreduces([1, 1])}, "twice"),
        ({"flows": allreduces([])}, "empty"),
        ({"flows": allreduces([True])}, "whole number"),
        ({"flows": [{"input": [0], "outputs": [1]}]}, "did you mean 'inputs'"),
        ({"flows": [{"collective": "reduce", "ports": [1]}]}, 'needs a "root"'),
        ({"flows": [{"collective": "unicast", "root": 0, "ports": [1, 2]}]}, "use multicast"),
        ({"flows": "none"}, "must be a list"),
        ({"phases": []}, "either"),
        ({"middles": None}, "middles="),
        ({"ports": 10**9}, "ports must be from"),
        ({"dead": ["2/r0"]}, "has no 2/r0"),
        ({"dead": ["router"]}, "names no micro-switch"),
        ({"ports": 999, "flows": [{"collective": "allgather", "ports": range(999)}]}, "more than"),
    ],
)
def test_bad_flows(change, words):
    with pytest.raises(InputError, match=words):
        wafer.route(TRIANGLE | change)


def test_a_file_gives_the_same_however_it_was_saved(tmp_path):
    text, clean = json.dumps(TRIANGLE, indent=1), wafer.route(TRIANGLE).to_dict()
    forms = [text.replace("\n", "\r\n").encode("utf-16"), gzip.compress(text.encode(), mtime=0)]
    for form in [*forms, text.replace("8", "8.0"), f"```json\n{text}\n```"]:
        assert wafer.route(written(tmp_path, form)).to_dict() == clean
