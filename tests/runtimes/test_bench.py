"""`bench`: its sizes, its emulated fabric, its table, its file and its page."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tightcut
from tightcut.collective.running import benching
from tightcut.instances.collective.problem import Collective
from tightcut.runtimes import emulation

from fabrics import fabric
from harness import command, written

PAIR = fabric("ab", "s", [("a", "s", 10), ("b", "s", 10)])


@pytest.fixture
def namespaces():
    probe = ["unshare", "-Urnm", "true"]
    if not all(map(shutil.which, ("unshare", "nsenter"))) or subprocess.run(probe).returncode:
        pytest.skip("this system allows no user namespaces")
    if not shutil.which("tc", path=emulation._path()):
        pytest.skip("iproute2 is not installed")


@pytest.fixture
def clocks(monkeypatch):
    """In place of processes: ours takes 2 ms from the first start to the last end, theirs 6 ms."""
    pytest.importorskip("mpi4py")

    def run_ranks(backend, module, request, inputs, network):
        cases, shape = len(request["cases"]), (len(request["cases"]), 2, request["repeats"], 2)
        spans = [[[[0, 0.001]], [[0, 0.006]]], [[[0.001, 0.002]], [[0, 0.001]]]]
        correct = [np.ones(cases, bool), np.arange(cases) < 3]
        return [
            {"clock": np.broadcast_to(own, shape), "correct": is_right, "library": "<MPI>"}
            for own, is_right in zip(spans, correct, strict=True)
        ]

    monkeypatch.setattr(benching, "run_ranks", run_ranks)


@pytest.mark.usefixtures("namespaces")
@pytest.mark.parametrize("backend", ["mpi", pytest.param("torch", marks=pytest.mark.slow)])
def test_an_emulated_fabric_gives_right_results_and_holds_to_its_rates(backend, tmp_path):
    pytest.importorskip("mpi4py" if backend == "mpi" else "torch")
    for collective in Collective:
        tightcut.solve(PAIR, collective).save(tmp_path / f"{collective}.json")
    before = Path("/proc/net/dev").read_text().count(":")
    options = ["--size", "200KB", "--repeats", 1, "--scale", 2e-4, "--backend", backend]
    done = command("bench", tmp_path, "--emulate", *options, "--json")
    answer = json.loads(done.stdout)
    assert (answer["correct"], answer["network"], len(answer["rows"])) == (True, "emulated", 6)
    for row in answer["rows"]:  # Load can only slow a run. A full bucket is a fifth of a shard.
        assert max(row["algbw"], row["library_algbw"]) < 1.5 * row["certified_algbw"]
    assert Path("/proc/net/dev").read_text().count(":") == before


@pytest.mark.usefixtures("clocks")
def test_the_table_the_file_and_the_page(tmp_path):
    tightcut.solve(PAIR, "allreduce").save(file := tmp_path / "allreduce.json")
    sizes = ["--min-size", 1002, "--max-size", "1MB", "--factor", 10, "--backend", "mpi"]
    done = command("bench", file, *sizes, "-o", saved := tmp_path / "measured.json")
    assert (done.returncode, done.stdout.count("WRONG"), done.stdout.count("3.00x")) == (1, 2, 4)
    rows = json.loads(saved.read_text())["rows"]
    assert [row["size"] for row in rows] == [1000, 10_020, 100_200, 1_002_000]
    figures = [rows[0][key] for key in ("algbw", "library_algbw", "certified_algbw")]
    assert figures == pytest.approx([1000 / 0.002e9, 1000 / 0.006e9, 10])

    page = tightcut.report(saved)
    assert "3.00x" in page.markdown("allreduce")
    measured, *_, certified = page.figure().axes[0].lines
    assert list(measured.get_ydata()) == [row["algbw"] for row in rows]
    assert set(certified.get_ydata()) == {10}
    assert len(tightcut.bench(tmp_path, backend="mpi").rows) == 6  # The file is passed over.
    broken = saved.read_text().replace('"seconds": 0.002', '"seconds": 0')
    with pytest.raises(tightcut.InputError, match=r"rows\[0\].seconds"):
        tightcut.report(written(tmp_path, broken))


@pytest.mark.usefixtures("clocks")
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"scale": 0.1}, "only with emulate=True"),
        ({"size": 8, "max_size": 9}, "not both"),
        ({"min_size": 10, "max_size": 9}, "is above"),
        ({"size": "3GB"}, "2 GiB at most"),
        ({"dtype": "float16"}, "mpi cannot add float16"),
        ({"backend": "local"}, "nothing to measure"),
        ({"emulate": True, "scale": 1e-9}, "raise scale= to 2e-06"),
        ({"schedules": [("mesh:2", None), ("mesh:2@3", None)]}, "different fabrics"),
        ({"schedules": [("mesh:2", [1, 2])]}, "unequal parts"),
    ],
)
def test_bad_requests(options, words):
    given = {"backend": "mpi", "schedules": [(PAIR, None)]} | options
    results = [tightcut.solve(where, shards=shards) for where, shards in given.pop("schedules")]
    with pytest.raises(tightcut.InputError, match=words):
        tightcut.bench(results, **given)


@pytest.mark.usefixtures("clocks", "namespaces")
def test_a_system_that_refuses_is_named(tmp_path, monkeypatch):
    refusal = "#!/bin/sh\necho 'unshare: unshare failed: Operation not permitted' >&2; exit 1\n"
    written(tmp_path, refusal, "unshare").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    with pytest.raises(tightcut.InputError, match=r"cannot emulate a fabric \(.*not permitted\)"):
        tightcut.bench(tightcut.solve(PAIR), emulate=True, backend="mpi")


def test_each_pair_has_one_route():
    cables = [(gpu, switch, 5) for gpu in "ab" for switch in "st"] + [("b", "c", 1)]
    topology = tightcut.load_topology(fabric("abc", "st", cables))
    a, b, c, s, t = map(topology.find, "abcst")
    for busier, other in (s, t), (t, s):
        traffic = {(a, busier, b): 3.0, (a, other, b): 1.0}
        routes = emulation.fixed_routes(topology, traffic)
        assert (routes[a, b], routes[a, c][2:], len(routes)) == ((a, busier, b), (b, c), 6)
        assert "25% of the traffic" in benching._rerouted([traffic], routes)[0]
    one_way = topology.without_link("c", "b", one_way=True)
    with pytest.raises(tightcut.InputError, match="'c' cannot reach 'a'"):
        emulation.fixed_routes(one_way, {})
