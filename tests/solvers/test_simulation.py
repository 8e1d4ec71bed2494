"""The time model against closed forms, and the choice of a schedule by size."""

import json
from fractions import Fraction

import pytest

import tightcut
from tightcut.instances.collective.timing import parse_delay, parse_size

from fabrics import fabric
from harness import command

LATENCY, OVERHEAD, RATE = 2e-6, 3e-6, 10e9
DELAYS = {"latency": "2us", "overhead": "3us"}


def ring(count):
    names = [f"g{i}" for i in range(count)]
    return fabric(names, [], [(names[i - 1], names[i], 10) for i in range(count)], directed=True)


@pytest.mark.parametrize("collective", ["broadcast", "reduce"])
@pytest.mark.parametrize(("size", "chunks"), [(1000, 1), (1000, 7), (10**7, 5), (10**9, 10_000)])
def test_a_chain(collective, size, chunks):
    result, transfer = tightcut.solve("mesh:6@10", collective), size / chunks / RATE
    expected = 5 * (OVERHEAD + LATENCY + transfer) + (chunks - 1) * max(OVERHEAD, transfer)
    assert tightcut.simulate(result, size, chunks=chunks, **DELAYS).seconds == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("collective", "rounds"), [("allgather", 1), ("allreduce", 2)])
@pytest.mark.parametrize("count", [3, 8])
def test_a_ring(collective, rounds, count):
    result = tightcut.solve(ring(count), collective, method="polynomial")
    expected = rounds * (count - 1) * (OVERHEAD + LATENCY + 10**6 / count / RATE)
    assert tightcut.simulate(result, 10**6, chunks=1, **DELAYS).seconds == pytest.approx(expected)


def test_switches_cut_through_and_own_latencies_count():
    data = fabric("ab", ["s", "t"], [("a", "s", 40), ("s", "t", 10), ("t", "b", 40)])
    data["edges"][1]["latency"], data["nodes"][2]["latency"] = "0.00005", "0.000007"
    seconds = tightcut.simulate(
        tightcut.solve(data, "broadcast"), 10**6, chunks=1, **DELAYS
    ).seconds
    assert seconds == pytest.approx(OVERHEAD + 2 * LATENCY + 57e-6 + 10**6 / RATE)


def test_messages_queue_for_a_shared_link():
    edges = [("a", "s", 1000), ("b", "s", 1000), ("s", "c", 10)]
    demands = [[0, 0, 1], [0, 0, 1], [0, 0, 0]]
    result = tightcut.solve(fabric("abc", "s", edges), demands=demands)
    seconds = tightcut.simulate(result, 10**6, chunks=1, **DELAYS).seconds
    assert seconds == pytest.approx(OVERHEAD + 2 * LATENCY + 2 * 10**6 / RATE)


@pytest.mark.parametrize(
    ("preset", "collective"),
    [
        ("dgx-a100:2", "allgather"),
        ("mi250:1", "allreduce"),
        ("dgx1", "alltoall"),
        ("fred-b", "allreduce"),
    ],
)
def test_large_messages_approach_the_certified_algbw(preset, collective):
    result = tightcut.solve(preset, collective)
    parts = [tightcut.simulate(result, 1 << bits).algbw / result.algbw for bits in (10, 20, 30, 40)]
    assert parts == sorted(parts)
    assert 0.995 < parts[-1] <= 1


@pytest.mark.slow
def test_the_size_picks_the_schedule(tmp_path):
    small, large = (tightcut.solve("dgx-a100:2", size=size) for size in ("1KB", "4GB"))
    assert (small.trees, small.status, large.height, large.status) == (0, "feasible", 2, "optimal")
    assert small.simulation.seconds < tightcut.simulate(large, "1KB").seconds
    assert large.simulation.seconds < tightcut.simulate(small, "4GB").seconds
    assert "simulated" in small.summary()
    large.save(tmp_path / "large.json")
    assert tightcut.run(tmp_path / "large.json").chunks == large.simulation.chunks > 1


def test_a_sweep():
    done = command("sweep", "dgx1", "--collective", "allreduce", "--factor", 256, "--json")
    answer = json.loads(done.stdout)
    assert "assuming 1 us" in done.stderr
    assert answer["simulated"]
    ours, rings = answer["simulations"]["tightcut"], answer["simulations"]["ring"]
    assert [run["size"] for run in ours] == [1 << 10, 1 << 18, 1 << 26, 1 << 34]
    assert all(own["seconds"] <= 1.001 * r["seconds"] for own, r in zip(ours, rings, strict=True))
    assert ours[0]["busbw"] == pytest.approx(ours[0]["algbw"] * 14 / 8)
    assert [(p["height"], p["algbw"]) for p in answer["frontier"]] == [(2, "600/7")]


def test_the_frontier_rises_with_height():
    swept = tightcut.sweep("dgx-a100:2", min_size="1M", max_size="1M")
    assert [point[:3] for point in swept.frontier] == [
        (1, "optimal", 50),
        (2, "optimal", Fraction(1040, 3)),
    ]
    assert swept.summary().startswith("Simulated")


@pytest.mark.parametrize("text", ["64MB", "64 MiB", "64m", "67108864", 64 << 20, "0.0625G"])
def test_sizes(text):
    assert parse_size(text) == 64 << 20


@pytest.mark.parametrize("text", ["1.5us", "1500 ns", "1.5e-6", 1.5e-6, "0.0015ms", "1.5µs"])
def test_delays(text):
    assert parse_delay(text, "it") == Fraction(3, 2_000_000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": "lots"}, "such as 4096"),
        ({"size": 0}, "from 1 byte"),
        ({"size": "1K", "latency": 2}, "such as 2us"),
        ({"size": "1K", "overhead": "-1us"}, "such as 2us"),
        ({"latency": "1us"}, "give size= too"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.solve("dgx1", **options)
