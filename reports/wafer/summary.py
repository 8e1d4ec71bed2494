"""A routing or a refutation, as text."""

from collections.abc import Iterator, Sequence

from tightcut.certificates.wafer.refutation import overloaded
from tightcut.certificates.wafer.verdict import Verdict
from tightcut.instances.errors import option, spelt
from tightcut.instances.wafer.design import tree_to_json
from tightcut.instances.wafer.flows import Flow, Problem
from tightcut.instances.wafer.tree import Tree, Wafer
from tightcut.reports.text import counted, first_few, labelled, plain
from tightcut.schedules.status import Status, Stop
from tightcut.schedules.wafer.solution import Goal, Refutation, Routing, Solution

_MOST_SHOWN = 12
_UNITS = {
    Goal.ROUNDS: ("round", "rounds"),
    Goal.MIDDLES: ("middle", "middles"),
    Goal.UNICAST: ("extra message", "extra messages"),
    Goal.PLACEMENT: ("worker moved", "workers moved"),
}
_COVERS = {
    Goal.ROUTE: "every setting of the micro-switches",
    Goal.ROUNDS: "every division of whole flows into rounds",
    Goal.MIDDLES: "every number of middles, the same at each level",
    Goal.UNICAST: "every choice of flows to turn into rings or chains",
    Goal.PLACEMENT: "every placement of the workers, the same in each phase",
}

EVERY_UPLINK = "every choice of one uplink each way for a flow at each switch"
FIRST_UPLINKS = "only routings with each flow on the uplinks of its first NPU"

Rows = Iterator[tuple[str, str]]


def summarise(solution: Solution, verdict: Verdict, wafer: Wafer | None = None) -> str:
    """Of one switch, or of a `wafer` seen from outside."""
    problem, goal, routing = solution.problem, solution.goal, solution.routing
    flows = sum(len(phase.flows) for phase in problem.phases)
    phases = f" in {len(problem.phases):,} phases" if len(problem.phases) != 1 else ""
    outcome = {Status.INFEASIBLE: "unroutable", Status.UNKNOWN: "undecided"}.get(verdict.status)
    if outcome is None:
        outcome = "routed"
        if verdict.value is not None:
            outcome += f" with {counted(verdict.value, *_UNITS[goal])}"
    rows = []
    if dead := tree_to_json(wafer.tree).get("dead") if wafer else sorted(problem.switch.dead):
        rows.append(("dead", _few(dead)))
    if routing:
        rows += [] if wafer else [_settings_row(routing)]
        rows += _routing_rows(problem, routing)
    if verdict.bound is not None:
        rows.append(("bound", f"at least {counted(verdict.bound, *_UNITS[goal])}, proved"))
    if verdict.status is Status.INFEASIBLE and goal is Goal.ROUTE:
        rows += _clash_rows(solution)
    if solution.refutations:
        rows.append(
            ("proof", _few([_proof(one, goal, wafer) for one in solution.refutations], "; "))
        )
        rows.append(("covers", _COVERS[goal] + (f", and {EVERY_UPLINK}" if wafer else "")))
    rows.append(("method", f"{plain(solution.method)}, {solution.stop}"))
    rows += _advice(solution, verdict)
    place = wafer_title(wafer.tree) if wafer else problem.switch
    title = f"{counted(flows, 'flow')}{phases} on {place}: {outcome} ({verdict.status})"
    return "\n".join([title, *labelled(rows)])


def wafer_title(tree: Tree) -> str:
    levels = {1: "one", 2: "two", 3: "three"}.get(tree.top.level, tree.top.level)
    return f"a {levels}-level wafer of {counted(tree.npus, 'NPU')}"


def _few(items: Sequence[object], separator: str = ", ") -> str:
    return separator.join(first_few(items, _MOST_SHOWN))


def _phase(problem: Problem, index: int) -> str:
    name = plain(problem.phases[index].name)
    return f"phase {index}" + (f" ({name})" if name else "")


def _flow(flow: Flow) -> str:
    return f"{{{_few(flow.inputs)}}} -> {{{_few(flow.outputs)}}}"


def _proof(refutation: Refutation, goal: Goal, wafer: Wafer | None) -> str:
    claim, lemmas = refutation
    if lemmas is None and wafer and (found := overloaded(wafer, goal, claim)):
        (node, way), flows, room = found
        needed = counted(len(flows), "flow")
        return (
            f"{needed} for the uplinks of {wafer.tree.name(node)}, {way}wards, which carry {room}"
        )
    if lemmas is None:
        return f"{len(claim.flows)} flows that clash pairwise"
    return f"unit propagation on {counted(claim.levels, 'level')}, {counted(len(lemmas), 'lemma')}"


def _settings_row(routing: Routing) -> tuple[str, str]:
    settings = [s for rounds in routing.phases for one in rounds for s in one.settings.values()]
    adding = sum(len({b for _, b in pairs}) < len(pairs) for pairs in settings)
    copying = sum(len({a for a, _ in pairs}) < len(pairs) for pairs in settings)
    return "settings", f"{len(settings):,}, of which {adding:,} add and {copying:,} copy"


def _routing_rows(problem: Problem, routing: Routing) -> Rows:
    remedied = [(i, own) for i, own in enumerate(routing.phases) if len(own) > 1 or own[0].unicast]
    for index, rounds in remedied[:_MOST_SHOWN]:
        if len(rounds) > 1:
            turns = _few([_few(sorted(one.flows)) for one in rounds], "; then ")
            yield "rounds", f"{_phase(problem, index)}: flows {turns}"
        else:
            yield "unicast", f"{_phase(problem, index)}: flows {_few(sorted(rounds[0].unicast))}"
    if len(remedied) > _MOST_SHOWN:
        yield "", f"and {counted(len(remedied) - _MOST_SHOWN, 'phase')} more"
    if routing.moves:
        yield "moves", _few([f"{old} -> {new}" for old, new in sorted(routing.moves.items())])


def _clash_rows(solution: Solution) -> Rows:
    problem, claim = solution.problem, solution.refutations[0].claim
    minimal = "without any one the rest can be routed" if solution.without else "not proved minimal"
    yield (
        "clash",
        f"{counted(len(claim.flows), 'flow')} of {_phase(problem, claim.phase)}; {minimal}",
    )
    flows = problem.phases[claim.phase].flows
    lines = [f"flow {number}: {_flow(flows[number])}" for number in sorted(claim.flows)]
    yield from (("", line) for line in first_few(lines, _MOST_SHOWN))


def _advice(solution: Solution, verdict: Verdict) -> Rows:
    if verdict.status is Status.INFEASIBLE and solution.goal is Goal.ROUTE:
        remedy = spelt("tightcut wafer remedy --by", "tightcut.wafer.remedy(), by")
        yield "next", f"{remedy} rounds, middles, unicast or placement"
    elif solution.stop is Stop.TIME_LIMIT:
        yield "next", f"a longer {option('time_limit')} may settle it"
    elif solution.stop is Stop.GAVE_UP and solution.method == "polynomial":
        auto = option("method", "auto")
        yield "next", f"a conflict in the colouring proves nothing; {auto} decides"
    elif solution.stop is Stop.GAVE_UP:
        yield "next", "the exact search is too large or has failed; try fewer flows at a time"
