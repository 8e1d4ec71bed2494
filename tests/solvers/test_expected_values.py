"""Optima that were computed independently of this project."""

from fractions import Fraction

import pytest

import tightcut

from fabrics import star, triangle_with_tail
from harness import slow

COLUMNS = ("allgather", "allreduce", "alltoall", "broadcast")
TABLE = {
    "dgx1": "1200/7 600/7 75 150",
    "dgx-a100:1": "2400/7 1200/7 2400/7 300",
    "dgx-a100:2": "1040/3 520/3 50 200",
    "dgx-a100:4": "800/3 400/3 100/3 200",
    "dgx-a100:128": "25600/127 - - -",
    "dgx-h100:2": "1600/3 800/3 100 400",
    "dgx-h100:8": "- - 400/7 -",
    "mi250:1": "2400/7 1200/7 75 300",
    "mi250:2": "5312/15 2656/15 32 256",
    "mi250:4": "1024/3 - - -",
    "mi250:64": "16384/63 - - -",
    "torus:4x4": "640/3 320/3 100 200",
    "torus:8x8x8": "153600/511 - - -",
    "fred-mesh": "30000/19 23250/19 625 1500",
    "fred-a": "1875 1875/2 1875/4 1500",
    "fred-b": "- 1500 - -",
    "fred-c": "60000/19 30000/19 60000/19 3000",
    "fred-d": "- 3000 - -",
}
LARGE = {"dgx-a100:128", "mi250:64", "torus:8x8x8"}
ENTRIES = [
    (preset, collective, Fraction(value))
    for preset, row in TABLE.items()
    for collective, value in zip(COLUMNS, row.split(), strict=True)
    if value != "-"
]
MIRRORS = {"allgather": "reduce-scatter", "broadcast": "reduce"}
MIRRORED = [(p, MIRRORS[c], v) for p, c, v in ENTRIES if c in MIRRORS and p not in LARGE]
SMALL = [entry for entry in ENTRIES + MIRRORED if entry[0] not in LARGE]


def by_size(entries):
    return [
        slow(*e) if e[0] in (*LARGE, "mi250:2", "mi250:4", "dgx-h100:8") else e for e in entries
    ]


@pytest.mark.parametrize(("preset", "collective", "algbw"), by_size(ENTRIES + MIRRORED), ids=str)
def test_default_method_proves_the_optimum(preset, collective, algbw):
    result = tightcut.solve(preset, collective)
    assert (result.status, result.algbw, result.bound) == ("optimal", algbw, algbw)


@pytest.mark.parametrize(("preset", "collective", "algbw"), ENTRIES, ids=str)
def test_bound_alone(preset, collective, algbw):
    result = tightcut.bound(preset, collective)
    assert (result.bound, result.algbw, result.status) == (algbw, None, "unknown")


@pytest.mark.parametrize(
    ("preset", "collective", "algbw"),
    by_size(e for e in SMALL if e[1] not in COLUMNS[1:3]),
    ids=str,
)
def test_polynomial_method(preset, collective, algbw):
    result = tightcut.solve(preset, collective, method="polynomial")
    assert (result.status, result.algbw) == ("optimal", algbw)


@pytest.mark.parametrize(
    ("method", "preset", "collective", "algbw"),
    [
        (method, *entry) if entry[0] in ("dgx1", "fred-b") else slow(method, *entry)
        for method in ("flow-lp", "cut-lp", "column-generation")
        for entry in ENTRIES
        if entry[0] in ("dgx1", "dgx-a100:2", "mi250:1", "fred-mesh", "fred-a", "fred-b")
        and (method, entry[1]) != ("cut-lp", "alltoall")
    ],
    ids=str,
)
def test_linear_programs(method, preset, collective, algbw):
    result = tightcut.solve(preset, collective, method=method)
    assert (result.status, result.algbw) == ("optimal", algbw)


@pytest.mark.parametrize("method", ["auto", slow("polynomial")])
@pytest.mark.parametrize(
    ("count", "algbw"), list(enumerate(["320", "1024/3", "2400/7", "1024/3", "8000/23"], 1))
)
def test_trees_per_root_on_two_mi250_boxes(method, count, algbw):
    result = tightcut.solve("mi250:2", trees_per_root=count, method=method)
    assert (result.status, result.algbw) == ("optimal", Fraction(algbw))
    assert result.trees <= 32 * count
    assert f"{count} tree" in result.covers


@pytest.mark.parametrize("method", ["auto", "polynomial", "milp"])
def test_one_tree_per_root_on_two_a100_boxes(method):
    result = tightcut.solve("dgx-a100:2", trees_per_root=1, method=method)
    assert (result.status, result.algbw, result.trees) == ("optimal", Fraction(2400, 7), 16)


def test_one_slow_nvlink():
    fabric = tightcut.load_topology("dgx-a100:2").with_bandwidth("gpu3", "nvswitch0", 150)
    assert tightcut.solve(fabric).algbw == Fraction(560, 3)
    in_turn = tightcut.solve(fabric, "allreduce", method="polynomial")
    assert (in_turn.status, in_turn.algbw) == ("feasible", Fraction(280, 3))
    best = tightcut.solve(fabric, "allreduce")
    assert (best.status, best.algbw, best.covers) == (
        "optimal",
        Fraction(1325, 8),
        "tree schedules",
    )


def test_allreduce_is_limited_by_a_single_thin_link():
    result = tightcut.solve(triangle_with_tail(), "allreduce")
    assert (result.status, result.algbw) == ("optimal", 1)
    assert {link[:2] for link in result.bottleneck.links} <= {("c", "d"), ("d", "c")}


def test_switch_with_more_bandwidth_down_than_up():
    published = tightcut.solve(star(10, 100), method="polynomial")
    assert (published.status, published.algbw, published.bound) == ("feasible", Fraction(40, 3), 40)
    assert published.gap == Fraction(2, 3)
    best = tightcut.solve(star(10, 100))
    assert (best.status, best.algbw) == ("optimal", Fraction(40, 3))
    copying = tightcut.solve(star(10, 100, smart=True))
    assert (copying.status, copying.algbw) == ("optimal", 40)


def test_a_broadcast_over_rails_needs_no_switch_split_off(monkeypatch):
    monkeypatch.delattr("tightcut.solvers.collective.packing.peeling.pack_by_forestcoll")
    result = tightcut.solve("rail-optimised:32", "broadcast")
    assert (result.status, result.algbw) == ("optimal", 8 * 50)
