"""A claim is no wider than its proof, and a stored figure is never believed."""

import networkx as nx
import pytest

import tightcut
from tightcut import gnn, jobs

from harness import REPOSITORY, saved, written

FIELD = REPOSITORY / "tests" / "instances" / "field"


def test_a_groups_optimum_leaves_out_trees_that_branch_outside_it():
    result = tightcut.solve(FIELD / "relay.json", groups=FIELD / "relay-groups.json")
    assert (result.status, result.algbw) == ("optimal", 5)  # Branching at x would give 10.
    assert result.covers == "tree schedules that branch at no rank outside their group"


def test_a_least_height_with_counted_trees_is_for_equal_shards():
    counted = tightcut.solve(FIELD / "line.json", "allreduce", trees_per_root=1, shallow=True)
    free = tightcut.solve(FIELD / "line.json", "allreduce", shallow=True)
    assert (counted.algbw, counted.height, free.height) == (free.algbw, 2, 1)
    assert "least at this algbw, if all ranks have equal shards" in counted.summary()


@pytest.mark.parametrize(
    ("solve", "true", "false"),
    [
        (
            lambda: tightcut.solve("ring:3"),
            {"covers": "all schedules", "gap": 0, "busbw": "100", "value": 150.0, "peers": 2},
            {"covers": "all coding", "gap": "1/2", "busbw": 150, "value": "1", "peers": 1},
        ),
        (lambda: gnn.partition(nx.path_graph(4), 2, weights="unit"), {"gap": "0"}, {"gap": "1"}),
        (lambda: jobs.simulate([("a", 0, 1, 1)], nodes=1), {"value": 0}, {"value": 1}),
    ],
)
def test_any_figure_in_a_file_is_recomputed(solve, true, false, tmp_path):
    document = saved(solve(), tmp_path)
    tightcut.verify(written(tmp_path, document | true | {"comment": "mine"}))
    for name, claim in false.items():
        with pytest.raises(tightcut.CheckError, match=f"claims {name}"):
            tightcut.verify(written(tmp_path, document | {name: claim}))
