"""What all tests share: the choice of quick or slow ones, and a clock that ignores the load."""

import gc
import os
import time
from importlib.util import find_spec
from unittest.mock import Mock

import pytest

# Many tests start a process, and each would otherwise compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The workers fill the cores already, and a sum's rounding depends on how it is split up.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the slow tests too")


def pytest_configure():
    found = find_spec("tightcut")
    if found and found.origin is None:
        folder = found.submodule_search_locations[0]
        raise pytest.UsageError(
            f"an earlier install left {folder}, which hides tightcut; delete it"
        )
    gc.set_threshold(50_000)  # The thousands of collected tests need not be looked at so often.


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        slow = [item for item in items if item.get_closest_marker("slow")]
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
        config.hook.pytest_deselected(items=slow)


class CountingClock:
    """Stands in for `time` in the solvers' clock. It moves only when it is read or advanced.

    Every time limit and default budget is then a number of readings, so a search stops at the same
    step on any machine, under any load, whether its kernels are compiled or not.

    An LP or MILP solver takes the time left for real seconds. So a test that needs an answer within
    a limit sets `tick` to a whole second, and the limit to hundreds.
    """

    def __init__(self):
        self.reset()

    def reset(self):
        self.seconds = 0.0
        self.tick = 2**-10  # About what a small step of a search takes, and exact in binary.

    def monotonic(self):
        self.seconds += self.tick
        return self.seconds

    def advance(self, seconds):
        self.seconds += seconds


@pytest.fixture(scope="session", autouse=True)
def _counting_clock():
    """For the whole session, since shared fixtures solve problems too."""
    from tightcut.solvers import clock, kernel

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(clock, "time", counting := CountingClock())
        patch.setattr(kernel, "clock", Mock(wraps=clock, discount=Mock()))  # Compiling is free.
        yield counting


@pytest.fixture(autouse=True)
def clock(_counting_clock, monkeypatch):
    """The solvers' clock, at zero. To end a search at some step, `advance` it in `progress`."""
    monkeypatch.setattr("tightcut.solvers.clock._uncounted_seconds", 0.0)
    _counting_clock.reset()
    return _counting_clock


@pytest.fixture
def real_clock(monkeypatch):
    """For tests of the clock itself, and of other people's solvers, which keep their own time."""
    from tightcut.solvers import clock, kernel

    monkeypatch.setattr(clock, "time", time)
    monkeypatch.setattr(kernel, "clock", clock)


@pytest.fixture
def without_symmetry(monkeypatch):
    """The default method as it runs on a fabric that has no symmetry."""
    monkeypatch.setattr(
        "tightcut.solvers.collective.methods.solve_on_orbits", lambda *_, **__: None
    )
