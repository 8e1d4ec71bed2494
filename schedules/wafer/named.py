"""Routings and refutations as users see and build them: a path of middles for each flow."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.exact import whole
from tightcut.instances.wafer.fallback import can_fall_back, unicasts
from tightcut.instances.wafer.flows import Flow, Problem
from tightcut.instances.wafer.switch import MAX_MIDDLES, MAX_PORTS, Part, Path, Switch
from tightcut.instances.wafer.tree import DOWN, UP, Crossing, Tree, Uplinks
from tightcut.schedules.given import as_in_a_file, expect, faults_of, items_of, listed
from tightcut.schedules.wafer import solution
from tightcut.schedules.wafer.settings import settings_for
from tightcut.schedules.wafer.solution import Claim, Goal, Round, Settings

Hop = tuple[int, int]


class Route(NamedTuple):
    """The middle that a flow takes at each level of the switch, from the outside in.

    `flow` is its position in its `phase`. A flow that falls back to unicast has a route for each
    `hop`, which is a sender and a receiver.
    """

    flow: int
    path: Sequence[int]
    phase: int = 0
    round: int = 0
    hop: Hop | None = None


class Routing(NamedTuple):
    """A route for each flow. `moves` gives the new port of each worker that leaves its own."""

    routes: Sequence[Route]
    moves: Mapping[int, int] = {}


class Refutation(NamedTuple):
    """Even the outer `levels` cannot carry these `flows` of a phase, given `limit` of the remedy.

    No limit means any amount. Without `lemmas`, the proof is that the flows clash pairwise.
    """

    flows: Sequence[int]
    levels: int
    phase: int = 0
    limit: int | None = None
    lemmas: Sequence[Sequence[int]] | None = None


class Certificate(NamedTuple):
    """Evidence that there is no routing, or none with less of the remedy.

    `without[f]` has the paths of the other flows of the first refutation, when f is left out.
    """

    refutations: Sequence[Refutation] = ()
    without: Mapping[int, Sequence[Path]] = {}


class Uplink(NamedTuple):
    """A flow takes this `wire` between a `switch` and its parent, on its `way` "up" or "down"."""

    flow: int
    switch: str
    way: str
    wire: int


class WaferRouting(dict[str, Routing | None]):
    """The routing of each switch by its name, and for each phase the `uplinks` of its flows.

    After a remedy, `uplinks` has an entry for each round, with the flows that it carries.
    """

    uplinks: Sequence[Sequence[Uplink]] | None = None


class WaferCertificate(dict[str, Certificate]):
    """The certificate of each switch by its name, and that for the `whole` with any uplinks."""

    whole: Certificate = Certificate()


def name_uplinks(tree: Tree, uplinks: Uplinks) -> Iterator[Uplink]:
    for (flow, (node, way)), wire in sorted(uplinks.items()):
        yield Uplink(flow, tree.name(node), way, wire)


def number_uplinks(tree: Tree, given: Iterable[tuple[int, str, str, int]]) -> Uplinks:
    """A flow with no entry for a switch that it passes takes wire 0."""
    nodes, uplinks = {tree.name(node): node for node in tree.children if node != tree.top}, {}
    for flow, name, way, wire in given:
        if name not in nodes or way not in (UP, DOWN) or wire not in range(tree.wires[nodes[name]]):
            raise CheckError(f"there is no uplink {quoted(wire)} {quoted(way)} at {quoted(name)}")
        uplinks[flow, Crossing(nodes[name], way)] = wire
    return uplinks


def name_routing(routing: solution.Routing, problem: Problem) -> Routing:
    routes = []
    for phase, rounds in enumerate(routing.phases):
        flows = [flow.placed(routing.moves) for flow in problem.phases[phase].flows]
        for turn, one in enumerate(rounds):
            for number in one.flows:
                for hop, flow in _carried(flows[number], number in one.unicast).items():
                    path = _path_from(problem.switch, one.settings, flow.inputs[0])
                    routes.append(Route(number, path, phase, turn, hop))
    routes.sort(key=lambda route: (route.phase, route.flow))
    return Routing(tuple(routes), dict(routing.moves))


def name_certificate(proved: solution.Solution) -> Certificate:
    refutations = tuple(
        Refutation(claim.flows, claim.levels, claim.phase, claim.limit, lemmas)
        for claim, lemmas in proved.refutations
    )
    return Certificate(refutations, dict(proved.without))


def number_certificate(
    given: object,
) -> tuple[list[solution.Refutation], dict[int, Sequence[Path]]]:
    """The refutations and the proof of minimality. The checker judges their figures."""

    def number(value: object) -> int:
        return whole(value, "a flow, level, phase or limit", 0, 10**30)

    certificate, refutations = expect(given, Certificate, "tightcut.wafer.Certificate"), []
    for item in listed(certificate.refutations, "the refutations"):
        flows, levels, phase, limit, lemmas = expect(item, Refutation, "tightcut.wafer.Refutation")
        flows = tuple(map(number, listed(flows, "the flows")))
        limit = None if limit is None else number(limit)
        claim = Claim(number(phase), flows, number(levels), limit)
        with as_in_a_file():
            lemmas = msgspec.convert(lemmas, list[list[int]] | None)
        refutations.append(solution.Refutation(claim, lemmas))
    with as_in_a_file():
        return refutations, msgspec.convert(certificate.without, dict[int, Sequence[Path]])


def number_routing(given: object, problem: Problem, goal: Goal) -> solution.Routing:
    """The settings that a user's paths ask for. Nothing here is trusted: it only names faults."""
    if isinstance(given, Mapping):
        given = [Route(flow, path) for flow, path in given.items()]
    stated = given if isinstance(given, Routing) else Routing(listed(given, "the routing"))
    with faults_of("the moves"):
        moves = _moves(stated.moves, problem)
    most = MAX_MIDDLES if goal is Goal.MIDDLES else problem.switch.middles
    routes = [defaultdict[int, list[Route]](list) for _ in problem.phases]
    for position, item in enumerate(listed(stated.routes, "the routes")):
        with faults_of(f"routing[{position}]"):
            route = _route(expect(item, Route, "tightcut.wafer.Route"), problem, most)
        routes[route.phase][route.flow].append(route)
    switch = problem.switch
    if goal is Goal.MIDDLES:
        paths = (route.path for phase in routes for own in phase.values() for route in own)
        switch = switch.with_middles(1 + max((m for path in paths for m in path), default=0))
    phases = []
    for index, (name, flows) in enumerate(problem.phases):
        with faults_of(f"phase {index}" + (f" ({quoted(name)})" if name else "")):
            placed = [flow.placed(moves) for flow in flows]
            phases.append([*_rounds(switch, placed, routes[index])] or [Round((), {})])
    return solution.Routing(switch.middles, phases, moves)


def _carried(flow: Flow, falls_back: bool) -> dict[Hop | None, Flow]:
    """What passes through the switch for one flow, by hop."""
    if not falls_back:
        return {None: flow}
    return {(one.inputs[0], one.outputs[0]): one for one in unicasts(flow)}


def _path_from(switch: Switch, settings: Settings, port: int) -> Path:
    """Follow an input inwards. Only an RD both adds and copies, so a flow has just one path."""
    path: Path = ()
    for _ in range(switch.depth):
        path += (dict(settings[switch.at_port(path, "in", port)])[port % 2],)
        port //= 2
    return path


def _moves(given: object, problem: Problem) -> dict[int, int]:
    last = problem.switch.ports - 1
    pairs = items_of(given, "they")
    moves = {whole(a, "a worker", 0, last): whole(b, "a port", 0, last) for a, b in pairs}
    if idle := moves.keys() - set(problem.workers):
        raise CheckError(f"no flow has a worker on port {min(idle)}")
    seated: dict[int, int] = {}
    for worker in problem.workers:
        if seated.setdefault(port := moves.get(worker, worker), worker) != worker:
            raise CheckError(f"workers {seated[port]} and {worker} are both on port {port}")
    return moves


def _route(given: Route, problem: Problem, middles: int) -> Route:
    phase = whole(given.phase, "the phase", 0, len(problem.phases) - 1)
    flow = whole(given.flow, "the flow", 0, len(problem.phases[phase].flows) - 1)
    steps = listed(given.path, f"the path of flow {flow}")
    if len(steps) != (depth := problem.switch.depth):
        raise CheckError(f"flow {flow} needs a middle for each of {depth} levels, not {len(steps)}")
    path = tuple(whole(middle, f"a middle of flow {flow}", 0, middles - 1) for middle in steps)
    hop = None if given.hop is None else tuple(listed(given.hop, "the hop"))
    return Route(flow, path, phase, whole(given.round, "the round", 0, MAX_PORTS), hop)


def _rounds(
    switch: Switch, flows: Sequence[Flow], routes: Mapping[int, Sequence[Route]]
) -> Iterator[Round]:
    by_round: dict[int, list[tuple[Route, Flow]]] = defaultdict(list)
    for number, flow in enumerate(flows):
        if not (own := routes.get(number)):
            raise CheckError(f"flow {number} has no route")
        falls_back = can_fall_back(flow) and own[0].hop is not None
        carried = _carried(flow, falls_back)
        if len(own) != len(carried) or {route.hop for route in own} != carried.keys():
            needs = f"for each of the hops {quoted(list(carried))}" if falls_back else "and no hop"
            raise CheckError(f"flow {number} must have one route {needs}")
        if len({route.round for route in own}) > 1:
            raise CheckError(f"the hops of flow {number} are in different rounds")
        by_round[own[0].round] += [(route, carried[route.hop]) for route in own]
    for _, together in sorted(by_round.items()):
        _refuse_shared_links(together)
        paths = [tuple(route.path) for route, _ in together]
        yield Round(
            tuple(dict.fromkeys(route.flow for route, _ in together)),
            settings_for(switch, [flow for _, flow in together], paths),
            frozenset(route.flow for route, _ in together if route.hop is not None),
        )


def _refuse_shared_links(together: Sequence[tuple[Route, Flow]]) -> None:
    """The checker would refuse them too, but it knows micro-switches and not routes."""

    def name(route: Route) -> str:
        return ("" if route.hop is None else f"hop {route.hop} of ") + f"flow {route.flow}"

    users: dict[Part, Route] = {}
    for route, flow in together:
        for level in range(len(route.path) + 1):
            for _, side, port in flow.positions(level):
                link = Part(tuple(route.path[:level]), side, port)
                if users.setdefault(link, route) is not route:
                    raise CheckError(f"{name(users[link])} and {name(route)} share the link {link}")
