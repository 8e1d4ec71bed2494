"""A changed model is honoured by the solution, proved in its own terms, and survives a file."""

import json
import logging
from fractions import Fraction
from itertools import permutations, product

import cvxpy as cp
import highspy
import networkx as nx
import pyomo.environ as pyo
import pytest

import tightcut
from tightcut import gnn, jobs, wafer

import oracles
import wafer_oracles
from harness import saved, slow

JOBS = [("a", 0, 100, 8), ("b", 0, 10, 8), ("c", 5, 30.5, 8)]


def reopened(result, tmp_path):
    """The result, once its file has been found to hold all of it."""
    result.save(tmp_path / "changed.json")
    again = tightcut.verify(tmp_path / "changed.json")
    assert again.model.to_dict() == result.model.to_dict()
    assert again.model.values == result.model.values
    assert (again.status, again.value, again.bound) == (result.status, result.value, result.bound)
    return again


def proved(result):
    assert (result.model.status, result.model.bound) == ("optimal", result.model.value)
    return result.model.value


def capped(topology="torus:4", collective="allgather", **options):
    formulation = tightcut.formulate(topology, collective, **options)
    formulation.model.cap = pyo.Constraint(expr=formulation.model.algbw <= 60)
    return formulation


@pytest.mark.parametrize("collective", ["allgather", "allreduce", "reduce", "reduce-scatter"])
def test_a_cap_on_algbw_paces_the_schedule(collective, tmp_path):
    result = reopened(capped(collective=collective).solve(), tmp_path)
    assert proved(result) == result.algbw == 60
    assert (result.status, result.bound) == (
        "feasible",
        tightcut.bound("torus:4", collective).bound,
    )
    assert result.model.prices["cap"] == 1
    assert "your model (flow-lp): optimal" in result.summary()
    assert result.to_dict()["model"]["value"] == "60"
    assert tightcut.run(result).correct


def test_groups_and_switches_that_copy_are_tied_too(tmp_path):
    fabric = tightcut.load_topology("dgx-h100", ranks=range(3), in_network=True)
    groups = [tightcut.Group("allreduce", [0, 1, 2]), tightcut.Group("alltoall", [0, 2])]
    assert proved(reopened(capped(fabric, None, groups=groups).solve(), tmp_path)) == 60


def test_an_unchanged_model_has_nothing_apart():
    result = tightcut.formulate("torus:4").solve()
    assert (result.status, result.algbw, result.model) == ("optimal", Fraction(400, 3), None)


@pytest.mark.slow
def test_a_limit_on_a_link_reaches_the_schedule(tmp_path):
    formulation = tightcut.formulate("dgx-a100:2")
    model = formulation.model
    model.reserved = pyo.Constraint(expr=model.traffic["nvswitch0", "gpu0"] <= 150)
    result = formulation.solve()
    assert (result.status, result.algbw) == ("feasible", Fraction(560, 3))
    assert (result.bound, proved(result)) == (Fraction(1040, 3), Fraction(560, 3))
    assert oracles.link_loads(saved(result, tmp_path))["nvswitch0", "gpu0"] * result.algbw <= 150


@pytest.mark.parametrize("method", ["flow-lp", "milp"])
def test_a_parameter_changes_the_fabric_and_changes_it_back(method, tmp_path):
    trees = {"trees_per_root": 1} if method == "milp" else {}
    formulation = tightcut.formulate("torus:4", method=method, **trees)
    fabric = tightcut.load_topology("torus:4").without_link("gpu0", "gpu1", one_way=True)
    fabric = fabric.with_bandwidth("gpu3", "gpu2", "100/3", one_way=True)
    formulation.model.bandwidth["gpu0", "gpu1"] = 0
    formulation.model.bandwidth["gpu3", "gpu2"] = 100 / 3
    result = formulation.solve()
    assert result.topology == fabric
    assert (result.status, result.algbw) == ("optimal", tightcut.solve(fabric, **trees).algbw)
    reopened(result, tmp_path)
    formulation.model.bandwidth.store_values(50)
    assert formulation.solve().topology == tightcut.load_topology("torus:4")


@pytest.mark.parametrize("domain", [pyo.NonNegativeReals, pyo.NonNegativeIntegers])
def test_capacity_that_is_bought_becomes_the_fabric(domain, tmp_path):
    formulation = tightcut.formulate("torus:3")
    m = formulation.model
    m.cables = pyo.Var(m.links, domain=domain, bounds=(0, 9))
    m.capacity.deactivate()
    m.wider = pyo.Constraint(
        m.links, rule=lambda m, a, b: m.traffic[a, b] <= m.bandwidth[a, b] + 25 * m.cables[a, b]
    )
    m.budget = pyo.Constraint(expr=sum(m.cables.values()) <= 4)
    result = reopened(formulation.solve(), tmp_path)
    # Each rank takes in two thirds of the message, so the cables are shared among three.
    each = Fraction(4, 3) if domain is pyo.NonNegativeReals else 1
    assert proved(result) == result.algbw == (100 + 25 * each) * Fraction(3, 2)
    names, bought = result.topology.names, result.model.values["cables"]
    for link in result.topology.links:
        assert link.bandwidth == 50 + 25 * bought[names[link.source], names[link.target]]


def test_a_link_without_a_capacity_is_as_fast_as_it_needs():
    formulation = capped("torus:3", "broadcast")
    formulation.model.capacity.deactivate()
    formulation.model.cap.set_value(formulation.model.algbw <= 1000)
    result = formulation.solve()
    assert proved(result) == result.algbw == 1000
    assert min(link.bandwidth for link in result.topology.links) == 50


def test_decoding_keeps_the_point_that_it_is_given(tmp_path):
    formulation = tightcut.formulate("torus:4", "allreduce")
    with pytest.raises(tightcut.InputError, match="solve it first"):
        formulation.decode()
    model = formulation.model
    model.one_root = pyo.Constraint(expr=model.root_rate[0, "gpu2"] == model.algbw)
    model.slow = pyo.Constraint(expr=model.algbw <= 10)
    pyo.SolverFactory("highs").solve(model)
    model.slow.deactivate()
    result = formulation.decode()
    assert {tree["root"] for tree in saved(result, tmp_path)["trees"]} == {"gpu2"}
    assert (result.model.status, result.model.value) == ("feasible", 10)
    assert result.model.bound == formulation.solve().algbw > 10


def test_a_changed_milp(tmp_path):
    formulation = tightcut.formulate("torus:4", method="milp", trees_per_root=1)
    formulation.model.count[0, "broadcast", "gpu0", "gpu1"].fix(0)
    result = reopened(formulation.solve(), tmp_path)
    assert ("gpu0", "gpu1") not in oracles.link_loads(saved(result, tmp_path))
    assert result.algbw == Fraction(200, 3)  # Three shards reach gpu1 over one link.
    assert proved(result) == Fraction(3, 50)


def test_cvxpy_constraints_and_parameters(tmp_path):
    formulation = tightcut.formulate("torus:4", "alltoall")
    model = formulation.model
    lighter = cp.max(cp.sum(model.var_dict["flow"], axis=1)) <= 20
    formulation.model = cp.Problem(model.objective, [*model.constraints, lighter])
    result = reopened(formulation.solve(), tmp_path)
    assert (proved(result), result.algbw, result.bound) == (40, 40, 100)
    formulation.model = model
    model.param_dict["bandwidth"].value = [75] * 8
    result = formulation.solve()
    assert (proved(result), result.algbw, result.status) == (150, 150, "optimal")


def test_what_is_not_linear_is_decoded_but_not_proved(caplog):
    formulation = tightcut.formulate("torus:3", "alltoall")
    model = formulation.model
    small = cp.square(model.var_dict["algbw"]) <= 400
    formulation.model = cp.Problem(model.objective, [*model.constraints, small])
    with caplog.at_level(logging.WARNING, "tightcut"):
        result = formulation.solve("clarabel")
    assert (result.model, float(result.algbw)) == (None, pytest.approx(20, rel=1e-5))
    assert "not linear" in caplog.text


def test_expressions_are_read_exactly():
    formulation = tightcut.formulate("torus:3")
    m = formulation.model
    m.share, m.held = pyo.Param(initialize=0.1, mutable=True), pyo.Var()
    m.held.fix(0.7)
    m.cap = pyo.Constraint(
        expr=-(m.held * m.algbw) / (3 * m.share) >= -(m.share + 0.2) - 2**m.share**0
    )
    assert proved(formulation.solve()) == Fraction(23, 10) * Fraction(3, 7)


def test_a_contradiction_is_proved(tmp_path):
    formulation = tightcut.formulate("torus:4")
    formulation.model.too_fast = pyo.Constraint(expr=formulation.model.algbw >= 1000)
    result = reopened(formulation.solve(), tmp_path)
    assert (result.status, result.stop, result.algbw) == ("unknown", "infeasible", None)
    assert result.model.status == "infeasible"
    assert "not proved" not in result.summary()


def test_what_cannot_be_decoded_says_why():
    formulation = tightcut.formulate("torus:3", "broadcast")
    m = formulation.model
    m.busy = pyo.Constraint(expr=m.traffic["gpu1", "gpu0"] >= 10)  # No tree enters its root.
    with pytest.raises(tightcut.InputError, match=r"cannot be decoded.*'busy'"):
        formulation.solve()
    m.busy.deactivate()
    m.capacity.deactivate()
    with pytest.raises(tightcut.InputError, match="unbounded"):
        formulation.solve()
    m.second = pyo.Objective(expr=m.algbw)
    with pytest.raises(tightcut.InputError, match="one active objective"):
        formulation.solve()


def test_the_users_variables_follow_the_decoded_solution():
    formulation = tightcut.formulate("torus:3", "broadcast")
    m = formulation.model
    m.idle = pyo.Var()
    m.counts_idle = pyo.Constraint(expr=m.idle == 50 - m.traffic["gpu1", "gpu0"])
    m.objective.set_value(m.algbw - m.idle / 100)
    result = formulation.solve()
    assert result.model.values["idle"] == m.idle.value == 50
    assert (result.model.status, result.model.value, result.model.bound) == ("feasible", 99.5, 100)


def _raise_algbw(model):
    next(v for v in model["variables"] if v["name"] == ["algbw"])["value"] = "61"


def _zero_the_point(model):
    model["value"] = "0"
    model["status"] = "feasible"
    for variable in model["variables"]:
        variable.pop("value", None)


@pytest.mark.parametrize(
    ("forge", "message"),
    [
        (lambda file: file["model"].update(bound="59"), "claims bound"),
        (lambda file: file["model"]["rows"][-1].update(upper="59"), "does not meet .*cap"),
        (lambda file: file["model"]["rows"][-1].update(upper="61"), "claims bound"),
        (lambda file: file["model"].update(proof=None), "claims bound"),
        (lambda file: _raise_algbw(file["model"]), "does not meet"),
        (lambda file: _zero_the_point(file["model"]), "but the solution makes it"),
        (lambda file: file.update(pace="61", algbw="61"), "but the solution makes it"),
        (lambda file: file["model"]["rows"][0].update(terms={"999999": 1}), "not listed"),
        (lambda file: file["model"]["rows"][0].update(name=[]), "no name"),
    ],
)
def test_a_forged_model_is_refused(forge, message, tmp_path):
    document = saved(capped("torus:3").solve(), tmp_path)
    forge(document)
    (tmp_path / "forged.json").write_text(json.dumps(document))
    with pytest.raises(tightcut.TightcutError, match=message):
        tightcut.verify(tmp_path / "forged.json")


def _least_cut(graph, parts, limit, allowed):
    return min(
        sum(own[u] != own[v] for u, v in graph.edges)
        for own in product(range(parts), repeat=len(graph))
        if max(map(own.count, own)) <= limit and allowed(own)
    )


@pytest.mark.parametrize("part", [0, 2])
def test_a_vertex_may_be_pinned_to_any_part(part, tmp_path):
    graph = nx.lollipop_graph(4, 2)
    formulation = gnn.formulate(graph, 3, weights="unit", imbalance=0)
    formulation.model.owns[3, part].fix(1)
    formulation.model.owns[5, part].fix(1)
    result = reopened(formulation.solve(), tmp_path)
    assert result.parts[3] == result.parts[5] == part
    assert proved(result) == result.cut == _least_cut(graph, 3, 2, lambda own: own[3] == own[5])
    assert result.bound == _least_cut(graph, 3, 2, lambda _: True)


@pytest.mark.slow
def test_the_karate_clubs_president_may_be_in_the_last_part():
    formulation = gnn.formulate(nx.karate_club_graph(), 3, weights="unit")
    formulation.model.owns[33, 2].fix(1)
    result = formulation.solve()
    assert (result.status, result.parts[33], proved(result)) == ("optimal", 2, result.cut)


def test_changed_weights_and_limit_change_the_splitting_problem(tmp_path):
    formulation = gnn.formulate(nx.path_graph(4), 2, weights="unit", imbalance=0)
    formulation.model.edge_weight[1, 2] = 9
    assert reopened(formulation.solve(), tmp_path).cut == 2
    formulation.model.limit = 3
    result = formulation.solve()
    assert (result.status, result.cut, result.limit) == ("optimal", 1, 3)
    formulation.model.vertex_weight[0] = 0.5
    with pytest.raises(tightcut.InputError, match="whole number"):
        formulation.solve()


@pytest.mark.parametrize("objective", ["mean-wait", "makespan"])
def test_a_job_may_be_held_back_for_any_time(objective, tmp_path):
    formulation = jobs.formulate(JOBS, objective, nodes=1)
    best = formulation.solve()
    assert (best.status, best.model) == ("optimal", None)
    formulation.model.embargo = pyo.Constraint(expr=formulation.model.start[1] >= 9000.25)
    result = reopened(formulation.solve(), tmp_path)
    assert result.bound == best.value
    # Job c waits for a or a for c, whichever costs less.
    waits = Fraction("9000.25") + Fraction("35.5")
    expected = waits / 3 if objective == "mean-wait" else Fraction("9010.25")
    assert proved(result) == result.value == expected


def test_changed_durations_change_the_trace(tmp_path):
    formulation = jobs.formulate(JOBS, nodes=1)
    formulation.model.duration[0] = 0.125
    result = reopened(formulation.solve(), tmp_path)
    assert result.status == "optimal"
    assert proved(result) == jobs.solve([("a", 0, 0.125, 8), *JOBS[1:]], nodes=1).value
    formulation.model.submit[1] = 6
    with pytest.raises(tightcut.InputError, match="order of submission"):
        formulation.solve()


def test_deadlines_that_cannot_be_met_are_proved_so():
    formulation = jobs.formulate(JOBS, nodes=1)
    for j in (0, 1):
        formulation.model.start[j].setub(5)
    with pytest.raises(tightcut.InputError, match="proved that no schedule"):
        formulation.solve()


TWO_FLOWS = {
    "ports": 8,
    "middles": 3,
    "flows": [{"inputs": [0, 3], "outputs": [2]}, {"inputs": [1], "outputs": [3, 7]}],
}


@pytest.mark.parametrize(("first", "second"), [*permutations(range(3), 2)][::2])
def test_a_flow_may_be_pinned_to_any_middle(first, second, tmp_path):
    formulation = wafer.formulate(TWO_FLOWS)
    formulation.model.use[0, f"0_{first}_2"].fix(1)
    formulation.model.use[1, f"0_{second}"].fix(1)
    result = reopened(formulation.solve(), tmp_path)
    settings = saved(result, tmp_path)["routing"]["phases"][0][0]["settings"]
    assert (result.status, settings["r0"]) == ("feasible", [[0, first], [1, second]])
    assert tightcut.run(result).correct


def test_flows_in_one_middle_need_two_rounds(tmp_path):
    for rounds, status in ((1, "infeasible"), (3, "optimal")):
        formulation = wafer.formulate(TWO_FLOWS, rounds=rounds)
        m = formulation.model
        m.same = pyo.Constraint(
            m.flows, rule=lambda m, f, n=rounds: sum(m.use[f, f"{r}_1"] for r in range(n)) == 1
        )
        result = reopened(formulation.solve(), tmp_path)
        assert result.model.status == status
    assert (result.value, result.bound, proved(result)) == (2, 1, 2)


def test_a_link_without_room_is_dead(tmp_path):
    formulation = wafer.formulate(TWO_FLOWS)
    for middle in (0, 1):
        formulation.model.room[f"{middle}/in0"] = 0
    result = reopened(formulation.solve(), tmp_path)
    assert result.status == result.model.status == "infeasible"
    assert saved(result, tmp_path)["instance"]["dead"] == ["0/in0", "1/in0"]


def test_an_unchanged_wafer_model_is_proved_as_usual():
    triangle = wafer_oracles.TRIANGLE | {"middles": 2}
    assert wafer.formulate(triangle).solve().status == "infeasible"
    result = wafer.formulate(triangle, rounds=3).solve()
    assert (result.status, result.value) == ("optimal", 2)


def test_one_phase_must_be_chosen():
    phases = [{"name": name, "flows": TWO_FLOWS["flows"]} for name in ("up", "down")]
    both = {"ports": 8, "middles": 3, "phases": phases}
    for phase, message in ((None, "give phase="), ("side", "no phase"), (2, "from 0 to 1")):
        with pytest.raises(tightcut.InputError, match=message):
            wafer.formulate(both, phase=phase)
    assert wafer.formulate(both, phase="down").solve().to_dict()["phases"] == ["down"]


class Bisection(tightcut.Model):
    """One variable for each vertex, where ours has one for each part too."""

    @staticmethod
    def obstacle(problem):
        return None if problem.part_count == 2 else "it makes two parts"

    def __init__(self, problem):
        self.side = cp.Variable(len(problem.ids), "side", boolean=True)
        cut = cp.norm1(self.side[list(problem.tails)] - self.side[list(problem.heads)])
        self.model = cp.Problem(cp.Minimize(cut), [2 * cp.sum(self.side) == len(problem.ids)])

    def decode(self):
        return [round(side) for side in self.side.value]


def test_a_model_of_ones_own_is_proved_apart_from_its_solution(tmp_path):
    graph = nx.barbell_graph(3, 0)
    result = gnn.formulate(graph, 2, method=Bisection, weights="unit", imbalance=0).solve()
    assert (result.status, result.method, result.cut, proved(result)) == (
        "optimal",
        "Bisection",
        1,
        1,
    )
    assert not reopened(result, tmp_path).model.to_dict()["tied"]
    with pytest.raises(tightcut.InputError, match="makes two parts"):
        gnn.formulate(graph, 3, method=Bisection, weights="unit")
    with pytest.raises(tightcut.InputError, match="use flow-lp or milp"):
        tightcut.formulate("torus:3", method="cut-lp")


@pytest.mark.parametrize("suffix", [".lp", slow(".mps")])
@pytest.mark.parametrize(
    ("method", "collective", "objective", "stated"),
    [
        ("flow-lp", "allgather", 400 / 3, "is algbw in GB/s"),
        ("flow-lp", "alltoall", -100, "written negated"),
        ("milp", "broadcast", 2 / 100, "algbw in GB/s is 2 over it"),
        ("cut-lp", "allgather", -400 / 3 / 50, "minus algbw, in units of 50 GB/s"),
        ("column-generation", "alltoall", -100 / 50, "minus algbw, in units of 50 GB/s"),
    ],
)
def test_written_models_state_their_objective(
    method, collective, objective, stated, suffix, tmp_path
):
    path = tmp_path / f"model{suffix}"
    tightcut.solve("torus:4", collective, method=method, write_model=path)
    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(path))
    highs.run()
    assert highs.getObjectiveValue() == pytest.approx(objective)
    assert stated in path.read_text()[:200]
