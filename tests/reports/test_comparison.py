from fractions import Fraction

import pytest

import tightcut
from tightcut.reports.collective.comparison import Row, compared

from fabrics import fabric, star


def rows_of(*arguments, **options):
    return {row.name: row for row in tightcut.compare(*arguments, **options).rows}


def test_every_method_beside_the_baselines():
    rows = rows_of("dgx1")
    for name in ("auto", "polynomial", "flow-lp", "cut-lp", "column-generation", "milp"):
        assert (rows[name].status, rows[name].algbw, rows[name].gap) == (
            "optimal",
            Fraction(1200, 7),
            0,
        )
    assert rows["flow-lp"].variables > rows["cut-lp"].variables
    for name in ("ring", "double binary tree"):
        assert rows[name].gap == 1 - rows[name].algbw / Fraction(1200, 7)


@pytest.mark.parametrize(("collective", "algbw"), [("allgather", 80), ("allreduce", 40)])
def test_a_ring_is_optimal_on_one_switch(collective, algbw):
    ring = rows_of(star(70, 70, gpus=8), collective, methods=["auto"])["ring"]
    assert (ring.algbw, ring.gap, ring.height) == (algbw, 0, 7)


def test_rings_across_boxes_use_every_network_link():
    rows = rows_of("dgx-a100:2", methods=["auto"])
    assert rows["ring"].algbw == Fraction(8 * 25 * 16, 15)
    assert rows["hierarchical ring"].algbw == Fraction(300 * 16, 14)


@pytest.mark.slow
def test_a_method_too_large_becomes_a_row():
    row = rows_of("dgx-a100:32", methods=["flow-lp"])["flow-lp"]
    assert row.status == "skipped"
    assert "use cut-lp" in row.note


def test_methods_that_disagree_are_an_error():
    rows = [Row("one", "optimal", Fraction(10)), Row("other", "optimal", Fraction(11))]
    with pytest.raises(tightcut.CheckError, match="disagree"):
        compared(rows, [Fraction(10), Fraction(11)], is_restricted=False)


def test_traffic_saved_by_a_switch_that_copies():
    result = tightcut.solve(star(10, 100, smart=True))
    assert result.traffic_saved == Fraction(1, 3)  # One link up and three down, not three of each.
    assert "save 33.3% of the traffic" in result.summary()


def test_the_bottleneck_is_in_the_users_names():
    limit = tightcut.solve("dgx-a100:4").bottleneck
    assert limit.bandwidth == 8 * 25
    assert {link.source for link in limit.links} == {"network"}


def test_names_cannot_drive_the_terminal():
    summary = tightcut.solve(fabric(["\x1b[2J", "[red]"], [], [("\x1b[2J", "[red]", 1)])).summary()
    assert "\x1b" not in summary
    assert "[red]" in summary
