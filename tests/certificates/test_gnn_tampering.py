"""The checker refuses altered partitions, proofs, placements and plans."""

import copy
import json
import random
from fractions import Fraction
from itertools import islice
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import tightcut
from tightcut import CheckError, InputError, gnn
from tightcut.certificates.gnn.flow import flow_bound
from tightcut.certificates.gnn.plan import check_plans
from tightcut.certificates.gnn.squares import squares_bound
from tightcut.gnn.planning import parts_of, sampler_of, splitter_of
from tightcut.solvers.gnn.sampling.sampler import Stream

from harness import written

# Files as each format version wrote them. They are never written again.
STORED = Path(__file__).parent.parent / "schedules" / "stored" / "gnn"


def stored(name):
    return json.loads((STORED / f"v1-{name}.json").read_text())


@pytest.mark.parametrize("name", ["flow", "sdp", "tree", "packing", "placement"])
def test_stored_files_still_open_and_save(name, tmp_path):
    result = tightcut.verify(STORED / f"v1-{name}.json")
    assert result.status == {"packing": "infeasible", "placement": "feasible"}.get(name, "optimal")
    result.save(tmp_path / "again.json.gz")
    assert tightcut.verify(tmp_path / "again.json.gz").to_dict() == result.to_dict()


@pytest.mark.parametrize(
    ("name", "path", "value", "cause"),
    [
        ("flow", ["cut"], "0", "claims cut"),
        ("flow", ["certificate"], {}, "claims status"),
        ("flow", ["parts"], [0] * 8, "above the limit"),
        ("flow", ["parts"], [0, 1] * 4, "claims status"),
        ("flow", ["parts", 0], -1, "outside 0 to 1"),
        ("flow", ["parts"], [0, 1], "2 part numbers"),
        ("flow", ["imbalance"], "1", "claims status"),
        ("flow", ["certificate", "flow", "scale"], 1, "exceed"),
        ("flow", ["certificate", "flow", "flows", 0, "price"], "-1", "negative"),
        ("flow", ["certificate", "flow", "flows", 0, "root"], -1, "root"),
        ("flow", ["certificate", "flow", "flows", 0, "amounts"], [], "each edge"),
        ("sdp", ["certificate", "sdp", "scale"], 1, "claims status"),
        ("sdp", ["certificate", "sdp", "factor"], [[1]], "size"),
        ("sdp", ["certificate", "sdp", "triangles"], [[0, 1, 2, -1]], "triangle"),
        ("sdp", ["certificate", "sdp", "triangles"], [[0, 1, -2, 1]], "triangle"),
        ("tree", ["certificate", "tree"], [], "open"),
        ("tree", ["certificate", "tree"], [{"multipliers": {}}], "claims status"),
        ("packing", ["imbalance"], "1", "empty|range"),
        ("packing", ["certificate"], {}, "claims status"),
        ("placement", ["placement", "ranks"], [0, 0, 1], "of its own"),
        ("placement", ["placement", "traffic", 0, 1], 10**6, "not for the traffic"),
        ("placement", ["placement", "traffic"], [[0]], "for each part"),
        ("placement", ["placement", "shuffle", "max_height"], 9, "limit on its routes"),
        ("placement", ["parts"], None, "no partition"),
        ("flow", ["weights"], "degree", 'not those that "degree" gives'),
        ("flow", ["graph", "vertex_weights", 0], 2, 'not those that "unit" gives'),
        ("flow", ["graph", "edge_weights", 0], 2, 'not those that "unit" gives'),
    ],
)
def test_an_altered_file_is_refused(name, path, value, cause, tmp_path):
    with pytest.raises(CheckError, match=cause):
        tightcut.verify(written(tmp_path, altered(stored(name), path, value)))


def altered(document, path, value):
    holder = document
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    return document


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["graph", "heads", 0], 8),
        (["graph", "heads", 1], 1),
        (["graph", "tails"], [0]),
        (["graph", "edge_weights", 0], -1),
        (["graph", "ids", 0], 1),
        (["sampling", "train"], [8]),
        (["sampling", "fanouts"], []),
        (["part_count"], 9),
    ],
)
def test_a_damaged_problem_is_bad_input(path, value, tmp_path):
    with pytest.raises(InputError):
        tightcut.verify(written(tmp_path, altered(stored("flow"), path, value)))


def test_no_change_to_a_tight_proof_proves_too_much():
    rng = random.Random(0)
    by_flow, by_sdp = (tightcut.verify(STORED / f"v1-{name}.json") for name in ("flow", "sdp"))
    problem = by_flow.solution.problem
    flows, squares = by_flow.solution.certificate.flow, by_sdp.solution.certificate.sdp
    for _ in range(200):
        changed = [
            f._replace(
                root=rng.choice([f.root, rng.randrange(8)]), price=f.price * rng.randint(0, 4) / 2
            )
            for f in flows.flows
        ]
        assert flow_bound(problem, flows._replace(flows=changed)) <= by_flow.cut
        size = 10 ** rng.randrange(12)
        factor = [[x + rng.randint(-size, size) // 10**6 for x in row] for row in squares.factor]
        balance = [y + Fraction(rng.randint(-size, size), 3) for y in squares.balance]
        triangles = [(*rng.choices(range(8), k=3), size)]
        proof = squares._replace(factor=factor, balance=balance, triangles=triangles)
        assert squares_bound(problem, proof) <= by_sdp.cut


@pytest.fixture(scope="module")
def planned():
    graph = nx.karate_club_graph()
    result = gnn.partition(graph, 3, method="random", bound="none", fanouts=[3, 3], batch_size=9)
    splitter = splitter_of(sampler_of(result, 0), parts_of(result), 3, "0.1")
    (batch,) = islice(splitter.sampler.batches(Stream.FRESH), 1)
    return result.parts, splitter.sampler.sample(batch), splitter.plans(batch), splitter.caches


def test_any_single_change_to_a_plan_is_refused(planned):
    parts, sample, plans, caches = copy.deepcopy(planned)
    check_plans(parts, sample, plans, caches)
    arrays = [array for plan in plans for array in plan[:2]]
    arrays += [a for plan in plans for layer in plan.layers for half in layer for a in half]
    for array in arrays:
        for position in range(len(array)):
            for step in (1, -1):
                array[position] += step
                with pytest.raises(CheckError):
                    check_plans(parts, sample, plans, caches)
                array[position] -= step


def test_overlapping_caches_are_refused(planned):
    parts, sample, plans, caches = planned
    with pytest.raises(CheckError, match="overlap"):
        check_plans(parts, sample, plans, [np.append(caches[0], caches[1][0]), *caches[1:]])


def test_a_stored_method_cannot_reach_the_terminal(tmp_path):
    assert "\x1b" not in str(
        tightcut.verify(written(tmp_path, stored("flow") | {"method": "\x1b"}))
    )
