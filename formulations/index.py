"""Every model in the package: what it accepts, where it is built, and what decodes it.

Models are named by where they are, so that reading this index loads no modelling library.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import Any, NamedTuple

from tightcut.instances.errors import InputError, option, quoted
from tightcut.schedules.envelope import Kind


class Entry(NamedTuple):
    """`builder` and `decoder` are "module:name", within the package.

    `formulate` hands out those that have a `method`. The checker builds those that lie in
    `certificates`, since stored proofs refer to them.
    """

    family: Kind
    form: str
    accepts: str
    builder: str
    decoder: str = ""
    method: str = ""


def _class(family: Kind, form: str, accepts: str, place: str, method: str = "") -> Entry:
    builder = f"formulations.{family}.{place}"
    return Entry(family, form, accepts, builder, f"{builder}.decode", method)


INDEX = (
    _class(
        Kind.COLLECTIVE,
        "LP, Pyomo",
        "Any collectives and groups, with no limit on trees, height or peers",
        "flow_lp:FlowLp",
        "flow-lp",
    ),
    _class(
        Kind.COLLECTIVE,
        "LP, CVXPY",
        "One all-to-all, for which it takes the place of the flow LP",
        "concurrent_flow:ConcurrentFlow",
        "flow-lp",
    ),
    _class(
        Kind.COLLECTIVE,
        "MILP, Pyomo",
        "One collective of trees, K for each root",
        "tree_milp:TreeMilp",
        "milp",
    ),
    _class(
        Kind.COLLECTIVE,
        "LP, rows generated",
        "Any groups of which one has trees, with no limit on trees, height or peers",
        "cut_lp:CutLp",
    ),
    _class(
        Kind.COLLECTIVE,
        "LP, columns generated",
        "Any collectives and groups, with no limit on trees",
        "tree_lp:TreeLp",
    ),
    _class(
        Kind.COLLECTIVE,
        "LP, columns generated",
        "Collectives and groups on the orbits of a symmetry, where switches only forward",
        "orbit_lp:OrbitLp",
    ),
    Entry(
        Kind.COLLECTIVE,
        "LP, rows generated",
        "The cheapest tree of one root within a height",
        "formulations.collective.layered_lp:LayeredLp",
        "formulations.collective.layered_lp:LayeredLp.decode_depths",
    ),
    Entry(
        Kind.COLLECTIVE,
        "Integer program",
        "K trees for each root that beat a given algbw",
        "certificates.collective.counting:counting_program",
        "solvers.collective.lp.whole_model:decode_counts",
    ),
    Entry(
        Kind.COLLECTIVE,
        "Integer program",
        "Cables within a budget that beat a given algbw",
        "certificates.collective.upgrades:UpgradeBounds.program",
    ),
    Entry(
        Kind.COLLECTIVE,
        "Integer program",
        "The fewest rounds in a number of steps, for any collective but allreduce",
        "certificates.collective.latency.round_models:rounds_program",
    ),
    Entry(
        Kind.COLLECTIVE,
        "Clauses",
        "The same, chunk by chunk",
        "certificates.collective.latency.round_models:chunk_clauses",
        "formulations.collective.steps_and_rounds:decode_sends",
    ),
    _class(
        Kind.COLLECTIVE,
        "LP for each step",
        "The fewest steps, for any collective but allreduce and all-to-all",
        "breadth_first:BreadthFirstLp",
    ),
    _class(
        Kind.WAFER,
        "MILP, Pyomo",
        "One phase on one switch, in a given number of rounds",
        "link_milp:LinkMilp",
        "milp",
    ),
    Entry(
        Kind.WAFER,
        "Clauses",
        "Routing with a given amount of any remedy",
        "certificates.wafer.clauses:formula_of",
        "formulations.wafer.plan:decode_assignment",
    ),
    Entry(
        Kind.WAFER,
        "Clauses",
        "The same on a whole wafer, with the choice of uplinks",
        "certificates.wafer.tree_clauses:tree_formula",
        "formulations.wafer.tree_plan:TreeAssignment",
    ),
    _class(
        Kind.GNN,
        "MILP, Pyomo",
        "Up to 200,000 variables: vertices and edges, times parts",
        "splitting_milp:SplittingMilp",
        "milp",
    ),
    Entry(
        Kind.GNN,
        "SDP, CVXPY",
        "A few hundred vertices",
        "formulations.gnn.semidefinite:SplittingSdp",
        "formulations.gnn.semidefinite:SplittingSdp.proofs",
    ),
    Entry(
        Kind.GNN,
        "Integer program",
        "The same as the MILP",
        "certificates.gnn.programs:splitting_program",
    ),
    Entry(
        Kind.GNN,
        "Integer program",
        "Balance alone, as bin packing",
        "certificates.gnn.programs:packing_program",
        "solvers.gnn.partitioning.balancing:from_packing",
    ),
    _class(Kind.JOBS, "MILP, Pyomo", "Up to 40 jobs", "milp:OfflineMilp", "milp"),
)


def load(place: str) -> Any:
    module, _, path = place.partition(":")
    found = import_module(f"tightcut.{module}")
    for name in path.split("."):
        found = getattr(found, name)
    return found


def find_model(family: Kind, method: object, problem: object) -> Any:
    """The class that `method` names or is, if it accepts the problem."""
    from tightcut.formulations.model import Model

    if isinstance(method, type) and issubclass(method, Model):
        name = method.name or method.__name__
        classes: Iterable[Any] = [method]
    else:
        name = str(method).strip().lower().replace("_", "-").replace("flowlp", "flow-lp")
        entries = [entry for entry in INDEX if entry.family is family and entry.method]
        classes = (load(entry.builder) for entry in entries if entry.method == name)
        if all(entry.method != name for entry in entries):
            known = " or ".join(dict.fromkeys(entry.method for entry in entries))
            raise InputError(
                f"{quoted(method)} has no model to hand out; use {known}, or a subclass of Model"
            )
    for model in classes:
        if reason := model.obstacle(problem):
            raise InputError(f"{option('method', name)} does not apply: {reason}")
        if model is method or not model.gives_way(problem):
            break
    return model
