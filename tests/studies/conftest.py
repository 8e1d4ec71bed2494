import pytest

from tightcut.schedules.status import Stop
from tightcut.solvers.backends import modellers


@pytest.fixture
def stalled(monkeypatch):
    """Every solver runs out of time with nothing."""
    report = modellers._Report(modellers.Outcome(Stop.TIME_LIMIT, False))
    monkeypatch.setattr(modellers, "_run", lambda *_: report)
