"""Results whose names would do harm wherever they were taken for markup."""

import networkx as nx
import pytest

import tightcut
from tightcut.reports.studies.results import Outcome, Run, StudyResults

NAMES = [
    "</script><img src=x>",
    "$\\bad{$ 100%",
    "_a|b & *c* ~^#",
    "\"><b>'\x1b[31m",
    "{{ 7*7 }} <!--",
    "節点 \u2028",
]


@pytest.fixture(scope="session")
def names():
    return NAMES


@pytest.fixture(scope="session")
def make_run():
    def make(problem, method, seconds, **fields):
        usual = {"family": "collective", "instance": problem, "outcome": Outcome.ANSWERED}
        usual |= {"status": tightcut.Status.OPTIMAL, "objective": "algbw", "is_maximised": True}
        usual |= {"exact_value": "10", "exact_bound": "10", "size": 8, "size_unit": "ranks"}
        return Run(id="0" * 16, problem=problem, method=method, seconds=seconds, **usual | fields)

    return make


@pytest.fixture(scope="session")
def awkward(make_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    ring = nx.cycle_graph(NAMES)
    nx.set_edge_attributes(ring, 10, "bandwidth")
    nx.set_node_attributes(ring, "compute", "kind")
    heavy = nx.path_graph(NAMES)
    nx.set_node_attributes(heavy, dict.fromkeys(NAMES, 1) | {NAMES[0]: 50}, "weight")
    phases = [{"name": name, "flows": [{"inputs": [0, 1], "outputs": [2]}]} for name in NAMES]
    trace = folder / "jobs.csv"
    ids = [name.replace('"', '""') for name in NAMES[:5]]
    trace.write_text("job_id,submit,duration,gpus\n" + "".join(f'"{i}",0,10,4\n' for i in ids))
    runs = [make_run(name, name, 1 + i, machine={name: name}) for i, name in enumerate(NAMES)]
    runs.append(make_run(NAMES[0], NAMES[1], 2, exact_value="11", exact_bound="11"))
    runs.append(make_run(NAMES[1], "x", None, outcome=Outcome.CRASHED, error=NAMES[0]))
    return {
        "collective": tightcut.solve(ring, "allreduce"),
        "wafer": tightcut.wafer.route({"ports": 4, "middles": 2, "phases": phases}),
        "gnn": tightcut.gnn.partition(heavy, 2, weights="given"),
        "jobs": tightcut.jobs.simulate(trace, nodes=1, gpus_per_node=8),
        "study": StudyResults(NAMES[0], folder, runs, len(runs)),
    }
