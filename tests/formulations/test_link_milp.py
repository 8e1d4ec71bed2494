"""The wafer's link MILP alone, against exhaustive search."""

import random

import pytest

from tightcut.certificates.wafer.wiring import check_settings
from tightcut.formulations.wafer.link_milp import LinkMilp, OnePhase
from tightcut.instances.wafer.loading import load_problem
from tightcut.schedules.wafer.settings import settings_for
from tightcut.solvers.backends.modellers import solve_model
from tightcut.solvers.clock import Clock

import wafer_oracles as oracle


def is_routed(instance, rounds=1):
    """Whether the model has a solution. Each round of that must deliver its flows' sums."""
    problem = load_problem(instance)
    switch, flows = problem.switch, problem.phases[0].flows
    milp = LinkMilp(OnePhase(switch, flows, rounds, may_change=False))
    outcome = solve_model(milp.model, "highs", Clock())
    if not outcome.has_solution:
        assert outcome.stop == "infeasible"
        return False
    words = milp.decode()
    assert {word[0] for word in words} <= set(range(rounds))
    for turn in range(rounds):
        own = [flow for flow, word in zip(flows, words, strict=True) if word[0] == turn]
        paths = [word[1:] for word in words if word[0] == turn]
        check_settings(switch, own, settings_for(switch, own, paths))
    return True


@pytest.mark.parametrize("dead", [[], ["0/r0"], ["1/in1", "0/out0"]])
def test_it_is_feasible_just_when_the_flows_can_be_routed(dead):
    answers = set()
    for seed in range(20):
        rng = random.Random(seed)
        ports, middles = rng.randint(5, 9), rng.choice([2, 2, 3])
        flows = oracle.random_flows(rng, ports, 3)
        answers.add(expected := oracle.routable(ports, middles, flows, dead))
        assert is_routed(oracle.instance(ports, middles, flows, dead=dead)) == expected
    assert answers == {False, True}


@pytest.mark.parametrize("middles", [1, 2])
@pytest.mark.parametrize("instance", [oracle.TRIANGLE, oracle.PENTAGON, oracle.FOUR_CLIQUE])
def test_it_needs_the_fewest_rounds(instance, middles):
    fewest = oracle.fewest_rounds(instance["ports"], middles, instance["flows"])
    assert is_routed(instance | {"middles": middles}, fewest)
    assert not is_routed(instance | {"middles": middles}, fewest - 1)
