"""Collectives in a study: `load_topology` and `solve`."""

from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from tightcut.certificates.collective.verdict import check as judge
from tightcut.collective.judging import check
from tightcut.collective.modelling import formulate
from tightcut.collective.solving import solve
from tightcut.collective.stating import state_problem
from tightcut.instances.collective.changes import with_slow_links
from tightcut.instances.collective.hardware.presets import PRESET_FAMILIES, is_preset
from tightcut.instances.collective.loading import load_topology
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.timing import parse_delay, parse_size
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError
from tightcut.reports.collective.result import Result
from tightcut.reports.studies.run import Run
from tightcut.schedules.collective.named import Certificate
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.collective.search import MethodName
from tightcut.studies.families.family import (
    Family,
    Loaded,
    Parameters,
    Posed,
    method_arguments,
    only,
    require,
)
from tightcut.studies.values import accepted_by, amount, flag, integer, one_of, several, text

_FABRIC_KEYS = {
    **dict.fromkeys(("host", "keep_hosts", "gpu", "nvlink", "nics", "switches"), text),
    **dict.fromkeys(("link_rate", "nvlink_rate", "pcie_rate", "cpu_rate"), amount),
    **dict.fromkeys(("in_network", "add_root"), flag),
    "oversubscription": amount,
    "ranks": several,
}
_PROBLEM_KEYS = {
    **dict.fromkeys(("root", "trees_per_root", "max_height", "max_peers"), integer),
    **dict.fromkeys(("demands", "groups"), text),
    "shards": several,
    "native_routes": flag,
}


def _file_in(key: str, value: str) -> str | None:
    is_fabric_file = key in ("topology", "host") and not is_preset(value)
    return value if is_fabric_file or key in ("demands", "groups") else None


def _load(parameters: Parameters, seed: int) -> Loaded:
    require(parameters, "topology")
    topology = load_topology(parameters["topology"], **only(parameters, _FABRIC_KEYS))
    topology = with_slow_links(topology, parameters.get("slow_links", 0), seed)
    state_problem(topology, parameters.get("collective"), **only(parameters, _PROBLEM_KEYS))
    return Loaded(topology, len(topology.ranks), "algbw")


def _problem(run: Run) -> dict[str, Any]:
    return only(run.parameters, [*_PROBLEM_KEYS, "collective"])


def _solve(topology: Topology, run: Run) -> Any:
    return solve(topology, **_problem(run), **method_arguments(run))


def _pose(topology: Topology, run: Run) -> Posed:
    import networkx as nx

    graph: nx.DiGraph[Any] = nx.DiGraph()
    names = topology.names
    for node in topology.nodes:
        abilities = {} if node.is_compute else {"multicast": node.multicast, "reduce": node.reduce}
        graph.add_node(node.name, kind="compute" if node.is_compute else "switch", **abilities)
    for link in topology.links:
        graph.add_edge(names[link.source], names[link.target], bandwidth=link.bandwidth)
    keywords = dict.fromkeys(_PROBLEM_KEYS) | {"collective": "allgather", "root": 0}
    keywords |= {"topology": topology, "ranks": [names[node] for node in topology.ranks]}
    problem = _problem(run)
    return Posed(graph, keywords | deepcopy(problem), partial(check, topology, **problem))


def _check(run: Run) -> None:
    if "size" not in run.options and run.options.keys() & {"latency", "overhead"}:
        raise InputError("latency and overhead apply to a simulation; give size too")


def _with_decoded(result: Result, schedule: Schedule, method: str) -> Result:
    """What is proved of the height is about the faster schedule, so it is left out."""
    certificate = replace(result.solution.certificate, heights=())
    own = replace(result.solution, schedule=schedule, certificate=certificate, method=method)
    return Result(own, judge(own), result.effort)


def _variant(result: Any, run: Run) -> str:
    """The MILP chooses a number of trees if it is given none, and its bounds are for that."""
    count = result.solution.problem.trees_per_root
    return "" if count == run.parameters.get("trees_per_root") else f"trees_per_root={count}"


FAMILY = Family(
    instance_keys={
        "topology": text,
        "collective": one_of(Collective, "collective"),
        "slow_links": integer,
        **_PROBLEM_KEYS,
        **_FABRIC_KEYS,
    },
    method_keys={
        "method": one_of(MethodName, "method"),
        "shallow": flag,
        "size": accepted_by(parse_size),
        "latency": accepted_by(partial(parse_delay, what="the latency")),
        "overhead": accepted_by(partial(parse_delay, what="the overhead")),
    },
    file_in=_file_in,
    load=_load,
    solve=_solve,
    check=_check,
    warm_up=lambda run: (
        {"topology": "dgx-a100:2", "ranks": [0, 1, 8, 9]}
        | only(run.parameters, ["collective", "trees_per_root", "max_height", "max_peers"])
    ),
    size_unit="ranks",
    solver_methods=(MethodName.FLOW_LP, MethodName.MILP),
    contents=lambda topology: (topology.nodes, sorted(link[:3] for link in topology.links)),
    formulate=lambda topology, run, **method: formulate(topology, **_problem(run), **method),
    has_other_data=lambda topology, run, result: result.topology != topology,
    pose=_pose,
    posed_keys=("ranks", "topology", "collective", *_PROBLEM_KEYS),
    solution_name="schedule",
    certificate_class=Certificate,
    with_decoded=_with_decoded,
    is_maximised=True,
    names=dict.fromkeys(("topology", "host"), PRESET_FAMILIES),
    variant=_variant,
)
