"""Wafer routings and refutations that users build, and those that results hand out."""

import random
import re
from itertools import product

import pytest

import tightcut
from tightcut import CheckError, InputError, wafer
from tightcut.wafer import Certificate, Refutation, Route, Routing

from harness import cases
from wafer_oracles import PENTAGON, TRIANGLE, fewest_rounds, instance, random_flows, routable

PATHS = {0: [0, 0], 1: [1, 0], 2: [2, 0], 3: [0, 1]}
ROUTES = [Route(*item) for item in PATHS.items()]


def is_accepted(flows, routing):
    try:
        return wafer.check(flows, routing).status == "feasible"
    except CheckError:
        return False


@pytest.mark.parametrize("seed", cases(range(30), quick=4))
def test_some_paths_are_accepted_just_if_the_flows_are_routable(seed):
    flows = random_flows(random.Random(seed), 6, 2, same=seed % 2)[:4]
    choices = product(product(range(2), repeat=2), repeat=len(flows))
    found = any(is_accepted(instance(6, 2, flows), dict(enumerate(paths))) for paths in choices)
    assert found == routable(6, 2, flows)


@pytest.mark.parametrize("by", [None, "rounds", "middles", "unicast", "placement"])
@pytest.mark.parametrize("flows", cases([TRIANGLE, PENTAGON], quick=1))
def test_a_result_goes_back_in_unchanged(flows, by, tmp_path):
    result = wafer.remedy(flows, by) if by else wafer.route(flows)
    again = wafer.check(flows, result.routing, by, certificate=result.certificate, prove=False)
    for name in ("status", "value", "bound", "routing", "clash", "unicast", "moves"):
        assert getattr(again, name) == getattr(result, name)
    again.save(tmp_path / "routing.json")
    assert tightcut.verify(tmp_path / "routing.json").routing == result.routing
    if by:
        assert again.settings() == result.settings()
        assert tightcut.run(again).correct
        assert wafer.check(flows, result.routing, by).status == "optimal"


def test_a_wasteful_routing_is_kept_and_bounded():
    result = wafer.check(TRIANGLE, [Route(f, [0, 0], round=f) for f in range(4)], "rounds")
    least = fewest_rounds(8, 2, TRIANGLE["flows"])
    assert (result.value, result.bound, result.method) == (4, least, "given")


def test_a_clique_of_ones_own():
    clique = Certificate([Refutation([0, 1, 2], levels=1)])
    assert wafer.check(TRIANGLE, None, certificate=clique).status == "infeasible"
    with pytest.raises(CheckError, match="flows 0 and 3 of the clique do not clash"):
        wafer.check(TRIANGLE, None, certificate=Certificate([Refutation([0, 1, 3], 1)]))
    with pytest.raises(CheckError, match="Expected `int`"):
        wafer.check(TRIANGLE, None, certificate=Certificate([Refutation([0], 1, lemmas=[[0.5]])]))


def test_two_levels():
    result, flows = wafer.route_strategy("2,2,1", per_switch=2), wafer.strategy_flows("2,2,1")
    again = wafer.check(flows, result.routing, per_switch=2, certificate=result.certificate)
    assert (again.status, again.settings()) == ("feasible", result.settings())
    with pytest.raises(CheckError, match=r"l1-0: phase 0.*flow 0 has no route"):
        wafer.check(flows, {"l2": result.routing["l2"]}, per_switch=2)
    with pytest.raises(CheckError, match="no switch 'l3'"):
        wafer.check(flows, {"l3": []}, per_switch=2)
    with pytest.raises(InputError, match="no remedy"):
        wafer.check(flows, result.routing, "rounds", per_switch=2)


@pytest.mark.parametrize(
    ("routing", "fault"),
    [
        (PATHS | {2: [1, 1]}, "flow 1 and flow 2 share the link 1/in2"),
        (PATHS | {2: [3, 0]}, "a middle of flow 2 must be from 0 to 2, not 3"),
        (PATHS | {2: [2]}, "flow 2 needs a middle for each of 2 levels"),
        (PATHS | {4: [0, 0]}, "the flow must be from 0 to 3"),
        (PATHS | {2: [2, 1]}, "2/1/rd, which is dead"),
        (ROUTES[1:], "flow 0 has no route"),
        ([*ROUTES, ROUTES[0]], "flow 0 must have one route"),
        ([Route(0, [0, 0], hop=(0, 2)), *ROUTES[1:]], "each of the hops [(0, 2), (2, 0)]"),
        ([Route(0, [0, 0], round=1), *ROUTES[1:]], "uses the remedy rounds"),
        (Routing(ROUTES, {0: 1}), "workers 0 and 1 are both on port 1"),
        ([[0, 0]], "expected a tightcut.wafer.Route"),
        (None, "neither"),
    ],
)
def test_a_wrong_routing_is_named(routing, fault):
    with pytest.raises(CheckError, match=re.escape(fault)):
        wafer.check(TRIANGLE, routing, middles=3, dead=["2/1/rd"])
