"""When kernels are compiled, where they are kept, and that it never shows in an answer."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

import tightcut
from tightcut.solvers import clock
from tightcut.solvers.kernel import Kernel, always_compiling, kernel

from fabrics import random_fabric
from harness import REPOSITORY


def outcome(source, collective, options):
    result = tightcut.solve(source, collective, **options)
    return result.solution, tightcut.simulate(result, "1MB").seconds


@pytest.mark.parametrize(
    ("source", "collective", "options"),
    [
        ("dgx1", "allgather", {}),
        ("dgx-h100:2", "broadcast", {}),
        ("torus:3x3", "allreduce", {"trees_per_root": 2}),
        ("dgx1", "reduce-scatter", {"method": "polynomial"}),
        ("mesh:2x3", "allgather", {"max_height": 3, "method": "column-generation"}),
        # Integers that fit 64 bits but no float.
        (
            random_fabric(3, rate=lambda rng: Fraction(rng.randrange(1 << 53, 1 << 54), 1 << 50)),
            "broadcast",
            {},
        ),
    ],
)
def test_interpreted_and_compiled_agree(source, collective, options, monkeypatch):
    with always_compiling():
        compiled = outcome(source, collective, options)
    monkeypatch.setattr(Kernel, "is_disabled", True)
    assert outcome(source, collective, options) == compiled


@pytest.mark.parametrize(
    "setting", [{}, {"NUMBA_DISABLE_JIT": "1", "TIGHTCUT_ALWAYS_COMPILE": "1"}]
)
def test_a_small_host_needs_no_numba(setting, tmp_path):
    program = (
        "import sys, tightcut; print(tightcut.solve(sys.argv[1]).height, 'numba' in sys.modules)"
    )
    environment = {"NUMBA_CACHE_DIR": str(tmp_path), "TIGHTCUT_ALWAYS_COMPILE": "0"} | setting
    words = [sys.executable, "-c", program, REPOSITORY / "examples" / "topo.txt"]
    assert subprocess.check_output(words, env=os.environ | environment, text=True) == "2 False\n"


def triangular(count):
    total = 0
    for number in range(count % 100):
        total += number
    return total


@pytest.fixture
def fresh(tmp_path, monkeypatch, real_clock):
    """A new kernel with an empty cache, on a clock that the test can move."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(Kernel, "is_eager", False)
    monkeypatch.setattr(Kernel, "is_disabled", False)
    monkeypatch.setattr(clock, "discount", (discounts := []).append)
    return kernel(compile_seconds=1000, steps=lambda count: count)(triangular), discounts


def test_only_a_large_call_compiles_and_that_is_off_the_clock(fresh, tmp_path):
    function, discounts = fresh
    assert function(10) == 45
    assert (discounts, [*tmp_path.rglob("*.nbc")]) == ([], [])
    assert function(10**12 + 10) == 45
    assert len(discounts) == len([*tmp_path.rglob("*.nbc")]) == 1


def test_without_a_place_for_the_cache_nothing_is_written(fresh, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert fresh[0](10**12 + 10) == 45
    assert not [*tmp_path.rglob("*.nb?"), *(REPOSITORY / "tests").rglob("*.nb?")]


def test_without_a_home_folder_kernels_still_run(fresh, monkeypatch):
    def homeless(_):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setattr("platformdirs.user_cache_dir", homeless)
    assert (fresh[0](10), fresh[0](10**12 + 10)) == (45, 45)


def test_a_cache_that_cannot_be_written_to_is_compiled_again_off_the_clock(fresh, monkeypatch):
    function, discounts = fresh
    function(10**12)
    kernel(compile_seconds=1000, steps=lambda count: count)(triangular)(10**12)
    assert len(discounts) == 1
    monkeypatch.setattr(os, "access", lambda *_: False)
    again = kernel(compile_seconds=1000, steps=lambda count: count)(triangular)
    assert (again(10**7 + 10), len(discounts)) == (45, 1)
    assert (again(10**12 + 10), len(discounts)) == (45, 2)


def test_threads_compile_a_kernel_once(fresh):
    function, discounts = fresh
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(function, [10**12 + 10] * 4)) == [45] * 4
    assert len(discounts) == 1
