"""The fit is given times from a closed form, and must find the constants that made them."""

import json

import pytest

import tightcut
from tightcut import InputError
from tightcut.instances.collective.problem import Collective
from tightcut.reports.collective.benchmark import Benchmark, Row

from harness import command, shared_file, written

PAIR = "source,target,bandwidth\ngpu0,gpu1,100\n"
SIZES = [1 << k for k in range(10, 31, 4)]
HOP = 1.5e-6  # The default overhead and delay.


def seconds(size, launch=20e-6, efficiency=0.8):
    """Each of two ranks sends its half of an allgather over its own link."""
    return launch + HOP + size / 2 / (100e9 * efficiency)


def log_of(sizes=SIZES, ranks=2, **constants):
    lines = ["# Collective test starting: all_gather_perf"]
    lines += [f"#  Rank {r} Group 0 Pid 1 on a device {r} [0x1{r}] GPU" for r in range(ranks)]
    lines += ["# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"]
    for size in sizes:
        time = seconds(size, **constants)
        algbw = size / time / 1e9
        half = f"{time * 1e6:.2f} {algbw:.2f} {algbw * (ranks - 1) / ranks:.2f} 0"
        lines.append(f"{size} {size // 4 // ranks} float none -1 {half} {half}")
    return "\n".join(lines) + "\n"


@pytest.fixture
def pair(tmp_path):
    return written(tmp_path, PAIR, "pair.csv")


@pytest.fixture
def profile(tmp_path, pair):
    tightcut.calibrate(pair, written(tmp_path, log_of(), "log")).save(tmp_path / "profile.json")
    return tmp_path / "profile.json"


def test_the_constants_are_found_and_latency_is_not_claimed(tmp_path, pair):
    fit = tightcut.calibrate(pair, written(tmp_path, log_of()))
    assert fit.profile.launch == pytest.approx(20e-6, rel=0.02)
    assert fit.profile.links["gpu-gpu"].efficiency == pytest.approx(0.8, rel=0.01)
    assert [*fit.unfitted] == ["the latency of gpu-gpu links"]
    assert fit.error < 0.01
    assert "80" in str(fit)
    assert json.loads(json.dumps(fit.to_dict()))["error"] == fit.error


def test_rows_that_are_held_out_do_not_move_the_fit(tmp_path, pair):
    good, bad = log_of().splitlines(), log_of(efficiency=0.4, launch=40e-6).splitlines()
    mixed = good[:4] + [(bad if i % 2 == 0 else good)[4 + i] for i in range(len(SIZES))]
    fit = tightcut.calibrate(pair, written(tmp_path, "\n".join(mixed)))
    assert fit.profile.links["gpu-gpu"].efficiency == pytest.approx(0.8, rel=0.01)
    assert fit.error == pytest.approx(0.5, abs=0.03)


def test_small_messages_show_no_efficiency(tmp_path, pair):
    fit = tightcut.calibrate(pair, written(tmp_path, log_of([64, 128, 256, 512])))
    assert "large messages" in fit.unfitted["the efficiency of gpu-gpu links"]
    assert not fit.profile.links


def test_a_profile_times_solve_and_simulate_alike(tmp_path, pair, profile):
    size = 1 << 24
    result = tightcut.solve(pair, size=size, profile=profile)
    result.save(tmp_path / "sized.json")
    assert tightcut.verify(tmp_path / "sized.json").algbw == pytest.approx(160, rel=0.01)
    for schedule in (result, tightcut.solve(pair)):
        simulated = tightcut.simulate(schedule, size, profile=profile).seconds
        assert simulated == pytest.approx(seconds(size), rel=0.01)
    nominal = seconds(size, launch=0, efficiency=1)
    assert tightcut.simulate(tightcut.solve(pair), size).seconds == pytest.approx(nominal)


def test_a_sweep_claims_no_gain_where_the_library_is_as_good(tmp_path, pair, profile):
    sizes = {"min_size": SIZES[3], "max_size": SIZES[3]}
    sweep = tightcut.sweep(pair, profile=profile, **sizes)
    measured = sweep.measured[SIZES[3]]
    assert measured.seconds == pytest.approx(seconds(SIZES[3]), rel=1e-3)
    assert measured.ours_least <= measured.ours_most < 1.1 * measured.seconds
    assert measured.verdict in str(sweep)
    slow = written(tmp_path, log_of(efficiency=0.2), "slow")
    assert tightcut.sweep(pair, profile=profile, log=slow, **sizes).measured[SIZES[3]].verdict == (
        "faster"
    )
    assert tightcut.sweep(pair, log=slow, **sizes).measured[SIZES[3]].verdict == "uncalibrated"
    with pytest.raises(InputError, match="the log has no allreduce"):
        tightcut.sweep(pair, "allreduce", log=slow, **sizes)


def test_a_bench_file_is_fitted_too(tmp_path, pair):
    rows = [
        {
            "collective": Collective.ALLGATHER,
            "root": None,
            "size": size,
            "chunks": 1,
            "correct": True,
        }
        | dict.fromkeys(("seconds", "library_seconds", "simulated_seconds"), seconds(size))
        | {"certified": "200"}
        for size in SIZES
    ]

    def saved(network):
        Benchmark([Row(**row) for row in rows], 2, "gloo", network, 1, "float32", 1).save(
            tmp_path / "bench.json"
        )
        return tmp_path / "bench.json"

    fit = tightcut.calibrate(pair, saved("emulated"))
    assert fit.profile.links["gpu-gpu"].efficiency == pytest.approx(0.8, rel=0.01)
    with pytest.raises(InputError, match="not measured on the fabric"):
        tightcut.calibrate(pair, saved("loopback"))


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ({"sizes": SIZES[:3]}, "4 message sizes"),
        ({"efficiency": 1.5}, "faster than its algorithm"),
        ({"ranks": 4}, "ranks"),
    ],
)
def test_what_a_log_cannot_show_is_refused(tmp_path, pair, log, message):
    with pytest.raises(InputError, match=message):
        tightcut.calibrate(pair, written(tmp_path, log_of(**log)))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format": "other"}, "not a profile"),
        ({"launch": -1}, "not a valid profile"),
        ({"links": {"nic-switch": {"efficiency": 0.5}}}, "is for the links"),
    ],
)
def test_a_bad_profile_is_refused(tmp_path, pair, keys, message):
    path = written(tmp_path, json.dumps({"format": "tightcut-profile/1"} | keys))
    with pytest.raises(InputError, match=message):
        tightcut.simulate(tightcut.solve(pair), "1MB", profile=path)


def test_the_command_saves_a_profile(tmp_path, pair):
    log, output = written(tmp_path, log_of(), "log"), tmp_path / "out.json"
    command("calibrate", pair, "--log", log, "-o", output)
    assert json.loads(output.read_text())["launch"] == pytest.approx(20e-6, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["allreduce", "allgather"])
def test_public_logs_are_predicted_within_a_tenth(kind):
    log = shared_file(f"topologies/nccl-tests/{kind}_8xa100_old_columns.log")
    assert tightcut.calibrate("dgx-a100", log, kind).error < 0.1


def test_a_profile_is_applied_once_and_never_over_another(tmp_path, pair, profile):
    saved = tmp_path / "sized.json"
    first = tightcut.solve(pair, size=1 << 24, profile=profile)
    first.save(saved)
    assert tightcut.solve(saved, size=1 << 24, profile=profile).bound == first.bound
    other = {"format": "tightcut-profile/1", "links": {"gpu-gpu": {"efficiency": 0.5}}}
    with pytest.raises(InputError, match="another profile"):
        tightcut.simulate(saved, "1MB", profile=written(tmp_path, json.dumps(other), "other"))
    with pytest.raises(InputError, match="nominal one"):
        tightcut.calibrate(saved, written(tmp_path, log_of()))


def test_rows_are_not_shown_as_measured_on_another_fabric(tmp_path, profile):
    faster = written(tmp_path, PAIR.replace("100", "200"), "faster.csv")
    sizes = {"min_size": SIZES[3], "max_size": SIZES[3]}
    assert not tightcut.sweep(faster, profile=profile, **sizes).measured


def test_an_impossible_error_in_a_profile_is_refused(tmp_path, pair, profile):
    document = json.loads(profile.read_text())
    document["rows"][0]["error"] = -1
    with pytest.raises(InputError, match="not a valid profile"):
        tightcut.sweep(pair, profile=written(tmp_path, json.dumps(document), "bad"))
