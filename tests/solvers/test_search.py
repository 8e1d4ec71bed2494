"""The scaffolding that all four families search with."""

from dataclasses import FrozenInstanceError

import pytest

import tightcut
from tightcut.instances.errors import naming_flags
from tightcut.solvers import clock
from tightcut.solvers.clock import Clock
from tightcut.solvers.search import Search


class Shortest(Search):
    def cost_of(self, candidate):
        return len(candidate) or None


def test_the_incumbent_only_improves_and_keeps_its_credit():
    search = Shortest("problem", Clock())
    assert (search.best, search.method) == (None, "auto")
    offers = [
        ("three", "a"),
        ("", "b"),
        ("longer", "c"),
        ("seven", "d"),
        (None, "e"),
        ("two", None),
    ]
    assert [search.offer(*offer) for offer in offers] == [True, False, False, False, False, True]
    assert (search.best, search.method) == ("two", "a")
    assert search.offer("six", "f", wins_ties=True)
    with pytest.raises(AttributeError):
        search.best = "a much longer one"
    with pytest.raises(FrozenInstanceError):
        search.options.method = "milp"


def test_running_out_of_time_is_a_reason_and_no_error(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: 0.0)
    search = Shortest("problem", Clock.start(10))
    stage = search.clock.share(0.5)
    monkeypatch.setattr(clock, "now", lambda: 6.0)
    with search.until_out_of_time():
        search.clock.step("there is time")
        search.offer("kept")
        stage.step("the stage has none")
        search.offer("no")
    assert (search.best, search.stop) == ("kept", "time-limit")


def test_a_refusal_names_the_methods_that_would_do_in_the_users_own_terms():
    def refusal():
        with pytest.raises(tightcut.InputError) as caught:
            tightcut.solve("mesh:2", method="cut-lp", max_height=1)
        return str(caught.value)

    reason = "does not apply: it knows nothing of height or peers"
    assert refusal() == f"method='cut-lp' {reason}; use auto or column-generation"
    with naming_flags():
        assert refusal() == f"--method cut-lp {reason}; use auto or column-generation"
