"""Forged settings and proofs are refused."""

import copy
import random
from itertools import product

import pytest

import tightcut
from tightcut import CheckError, InputError, wafer
from tightcut.certificates.cnf import Formula
from tightcut.certificates.unit_propagation import check_unsatisfiable

from harness import REPOSITORY, saved, written
from wafer_oracles import FOUR_CLIQUE, PENTAGON, TRIANGLE, allreduces, instance


def refuses(document, folder, words=None):
    with pytest.raises(CheckError, match=words):
        tightcut.verify(written(folder, document))


def settings_of(document):
    return document["routing"]["phases"][0][0]["settings"]


def test_no_connection_can_be_added_or_removed(tmp_path):
    document = saved(wafer.route(instance(5, 2, allreduces([0, 2], [1, 4]))), tmp_path)
    for part in wafer.switch(5, 2).wiring():
        for pair in map(list, product(range(3), repeat=2)):
            forged = copy.deepcopy(document)
            pairs = settings_of(forged).setdefault(part["name"], [])
            pairs.remove(pair) if pair in pairs else pairs.append(pair)
            refuses(forged, tmp_path)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"r0": [[0, 0], [1, 0]]}, "carries both flow"),
        ({"r0": [[0, 0], [0, 1]]}, "set to copy"),
        ({"d0": [[0, 0], [1, 0]]}, "set to add"),
        ({"7/r0": [[0, 0]]}, "has no micro-switch"),
        ({"in0": [[0, 0]]}, "has no micro-switch"),
        ({"r0": [[0, -1]]}, "no way from pin"),
    ],
)
def test_settings_beyond_the_hardware(settings, words, tmp_path):
    document = saved(wafer.route(TRIANGLE, middles=3), tmp_path)
    settings_of(document).update(settings)
    refuses(document, tmp_path, words)


@pytest.mark.parametrize("dead", ["r0", "in0", "0/in0", "0/0/rd"])
def test_a_routing_through_a_dead_part(dead, tmp_path):
    document = saved(wafer.route(instance(8, 2, allreduces([0, 7]))), tmp_path)
    document["instance"]["dead"] = [dead]
    refuses(document, tmp_path, "dead")


@pytest.mark.parametrize("stated", [TRIANGLE, PENTAGON], ids=["clique", "lemmas"])
def test_forged_refutations(stated, tmp_path):
    document = saved(wafer.route(stated), tmp_path)
    forged = copy.deepcopy(document)
    forged["instance"]["middles"] = 3
    refuses(forged, tmp_path)
    (proof,) = document["certificate"]["proofs"]
    flows = proof["flows"]
    changes = [{"flows": other} for other in (flows[1:], [*flows[1:], flows[1]], [*flows[1:], -1])]
    changes += [{"levels": 0}, {"levels": 9}, {"phase": 1}, {"phase": -1}, {"limit": 1}]
    changes += [
        {"flows": flows[1:], "lemmas": lemmas} for lemmas in ([[]], [[1], [-1]], [[0]], None)
    ]
    for change in changes:
        refuses(document | {"certificate": {"proofs": [proof | change]}}, tmp_path)


def test_a_set_that_is_not_minimal_cannot_be_shown_to_be(tmp_path):
    document = saved(wafer.route(TRIANGLE), tmp_path)
    without = document["certificate"]["without"]
    without["0"][1] = without["0"][0]
    refuses(document, tmp_path)
    del without["0"]
    refuses(document, tmp_path, "each clashing flow")
    del document["certificate"]["without"]
    assert not tightcut.verify(written(tmp_path, document)).clash["minimal"]


@pytest.mark.parametrize("by", ["rounds", "middles", "unicast", "placement"])
def test_forged_remedies(by, tmp_path):
    document = saved(wafer.remedy(FOUR_CLIQUE, by), tmp_path)
    assert tightcut.verify(written(tmp_path, document)).status == "optimal"
    refuses(document | {"value": int(document["value"]) - 1}, tmp_path, "claims value")
    refuses(document | {"certificate": {}}, tmp_path, "claims status")
    refuses(document | {"goal": "route", "certificate": {}}, tmp_path, "uses the remedy")
    (proof,) = document["certificate"]["proofs"]
    for limit in (proof["limit"] + 1, None):
        overreach = {"certificate": {"proofs": [proof | {"limit": limit}]}, "routing": None}
        refuses(document | overreach | {"status": None, "value": None, "bound": None}, tmp_path)


def test_a_lost_round_and_a_shared_port(tmp_path):
    document = saved(wafer.remedy(TRIANGLE, "rounds"), tmp_path)
    document["routing"]["phases"][0].pop()
    refuses(document, tmp_path, "each of its flows once")
    document = saved(wafer.remedy(TRIANGLE, "placement"), tmp_path)
    document["routing"]["moves"] = {"0": 1}
    refuses(document, tmp_path, "port of its own")


def test_a_unicast_cannot_fall_back_to_nothing(tmp_path):
    document = saved(wafer.remedy(instance(4, 2, allreduces([0])), "unicast"), tmp_path)
    document["routing"]["phases"] = [[{"flows": [0], "unicast": [0], "settings": {}}]]
    refuses(document, tmp_path, "a unicast already")


def test_forged_wafers(tmp_path):
    document = saved(wafer.route_strategy("2,3,2", per_switch=4), tmp_path)
    with pytest.raises(InputError, match="an entry for each"):
        tightcut.verify(written(tmp_path, document | {"switches": document["switches"][1:]}))
    document["switches"][-1]["routing"]["phases"][1][0]["settings"].popitem()
    refuses(document, tmp_path, "does not get the sum")


def satisfiable(variables, clauses):
    points = product(*((v, -v) for v in range(1, variables + 1)))
    return any(all(set(clause) & set(point) for clause in clauses) for point in points)


def test_unit_propagation_accepts_no_proof_against_a_satisfiable_formula():
    chance, accepted = random.Random(0), 0

    def clause(length):
        return [chance.choice([-1, 1]) * chance.randint(1, 4) for _ in range(length)]

    for _ in range(3000):
        clauses = [clause(chance.randint(2, 3)) for _ in range(14)]
        try:
            check_unsatisfiable(4, clauses, [clause(chance.randint(1, 2)) for _ in range(4)])
        except CheckError:
            continue
        accepted += 1
        assert not satisfiable(4, clauses)
    assert accepted > 200


def test_the_counter_allows_just_the_sums_within_its_limit():
    weights = [2, 0, 3, 1]
    for limit, chosen in product(range(4), product([1, -1], repeat=4)):
        formula = Formula()
        literals = [formula.variable(i) for i in range(4)]
        formula.at_most("sum", limit, list(zip(literals, weights, strict=True)))
        fixed = [[sign * literal] for sign, literal in zip(chosen, literals, strict=True)]
        total = sum(weight for sign, weight in zip(chosen, weights, strict=True) if sign > 0)
        assert satisfiable(len(formula.variables), fixed + formula.clauses) == (total <= limit)


@pytest.mark.parametrize(
    ("name", "status", "value"),
    [
        ("routed", "feasible", None),
        ("unroutable", "infeasible", None),
        ("rounds", "optimal", 2),
        ("middles", "optimal", 4),
        ("unicast", "optimal", 1),
        ("placement", "optimal", 2),
        ("two-level", "feasible", None),
    ],
)
def test_files_of_the_first_format_still_open(name, status, value):
    result = tightcut.verify(
        REPOSITORY / "tests" / "certificates" / "stored" / f"wafer-{name}.json"
    )
    assert (result.status, result.value) == (status, value)
