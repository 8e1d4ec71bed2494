from fractions import Fraction

import pytest

import tightcut

from fabrics import fabric


# The table of Wang et al., for domains of 256: switches and transceivers, then percent saved.
@pytest.mark.parametrize(
    ("gpus", "radix", "counts", "cost", "power"),
    [
        (32768, 64, (2560, 1536, 196608, 131072), 38, 37),
        (32768, 128, (1280, 256, 196608, 65536), 77, 75),
        (32768, 256, (384, 128, 131072, 65536), 62, 60),
        (65536, 64, (5120, 3072, 393216, 262144), 38, 37),
        (65536, 128, (2560, 1536, 393216, 262144), 38, 37),
        (65536, 256, (1280, 256, 393216, 131072), 77, 75),
    ],
)
def test_the_published_table(gpus, radix, counts, cost, power):
    comparison = tightcut.rails(gpus, 256, radix)
    full, only = comparison.rail_optimised, comparison.rail_only
    assert (full.switches, only.switches, full.transceivers, only.transceivers) == counts
    assert abs(100 * (1 - only.cost / full.cost) - cost) <= 0.5
    assert abs(100 * (1 - only.watts / full.watts) - power) <= 0.5
    assert full.status == only.status == "optimal"
    assert full.algbw == only.algbw


def test_dollars_watts_and_slowdowns():
    comparison = tightcut.rails(32768, 256, 64)
    assert (comparison.rail_optimised.cost, comparison.rail_only.cost) == (152829952, 94306304)
    assert round(comparison.rail_optimised.watts, -3) == 4719000
    _, *machines = comparison.slowdowns
    assert [row.published for row in machines] == [Fraction("0.082"), Fraction("0.112")]
    assert all(abs(row.two_step - row.published) < 0.01 and not row.optimal for row in machines)


@pytest.mark.parametrize(
    ("domains", "size", "inside", "outside"),
    [(2, 4, 12, 1), (3, 2, 5, 4), (2, 3, 1, 7), (4, 3, 2, 3), (1, 3, 2, 1), (3, 1, 2, 1)],
)
def test_symmetry_agrees_with_the_general_solver(domains, size, inside, outside):
    comparison = tightcut.rails(domains * size, size, 64, domain_rate=inside, link_rate=outside)
    gpus = range(domains * size)
    for design, rails in ((comparison.rail_optimised, 1), (comparison.rail_only, size)):
        edges = [(g, f"domain{g // size}", inside) for g in gpus]
        edges += [(g, f"rail{g % rails}", outside) for g in gpus]
        data = fabric(gpus, sorted({edge[1] for edge in edges}), edges)
        assert design.algbw == design.bounds
        assert design.algbw == {name: tightcut.solve(data, name).algbw for name in design.algbw}


@pytest.mark.parametrize("family", ["rail-optimised", "rail-only"])
def test_a_clos_is_as_good_as_one_switch(family):
    topology = tightcut.load_topology(f"{family}:6,radix=4", host="hypercube:1@450")
    design = getattr(tightcut.rails(12, 2, 4), family.replace("-", "_"))
    assert design.algbw == {name: tightcut.solve(topology, name).algbw for name in design.algbw}


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [((100, 8, 64), "no multiple"), ((64, 8, 63), "even"), ((10**9, 8, 64), "gpus=")],
)
def test_clusters_that_cannot_be(sizes, cause):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.rails(*sizes)
