"""The solution file of the wafer family. It holds the configuration table and the proofs."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tightcut.instances.errors import CheckError, InputError, located
from tightcut.instances.exact import whole
from tightcut.instances.wafer.design import load_design, tree_to_json
from tightcut.instances.wafer.documents import keyed
from tightcut.instances.wafer.flows import Problem
from tightcut.instances.wafer.loading import phases_from_json, phases_to_json, problem_from_json
from tightcut.instances.wafer.switch import MAX_MIDDLES, parse_part
from tightcut.instances.wafer.tree import Tree, Wafer
from tightcut.schedules.document import encode_document
from tightcut.schedules.envelope import decode
from tightcut.schedules.status import Stop
from tightcut.schedules.wafer.named import name_uplinks, number_uplinks
from tightcut.schedules.wafer.solution import (
    Claim,
    Goal,
    Refutation,
    Round,
    Routing,
    Solution,
    WaferSolution,
    on_first_uplinks,
    switch_problems,
)

KIND = "wafer"


class _Round(msgspec.Struct, omit_defaults=True):
    flows: tuple[int, ...]
    settings: dict[str, list[tuple[int, int]]]
    unicast: tuple[int, ...] = ()
    uplinks: tuple[tuple[int, str, str, int], ...] = ()


class _Routing(msgspec.Struct, omit_defaults=True):
    middles: int
    phases: list[list[_Round]]
    moves: dict[int, int] = {}


class _Proof(msgspec.Struct, omit_defaults=True):
    phase: int
    flows: tuple[int, ...]
    levels: int
    limit: int | None = None
    lemmas: list[list[int]] | None = None


class _Certificate(msgspec.Struct, omit_defaults=True):
    proofs: list[_Proof] = []
    without: dict[int, list[tuple[int, ...]]] = {}


class _Switch(msgspec.Struct):
    method: str = ""
    stop: Stop = Stop.FINISHED
    routing: _Routing | None = None
    certificate: _Certificate = msgspec.field(default_factory=_Certificate)


class _File(_Switch):
    goal: Goal = Goal.ROUTE
    status: str | None = None
    value: int | str | None = None
    bound: int | str | None = None
    instance: dict[str, Any] | None = None
    wafer: dict[str, Any] | None = None
    switches: list[_Switch] = []
    whole: _Switch | None = None


def encode_solution(solution: Solution | WaferSolution, figures: Mapping[str, object]) -> bytes:
    document = dict(figures)
    if isinstance(solution, WaferSolution):
        wafer, outside = solution.wafer, solution.whole
        document["wafer"] = tree_to_json(wafer.tree) | {"phases": phases_to_json(wafer.phases)}
        if outside:
            document |= {"goal": outside.goal, "whole": _store(outside, wafer.tree)}
        document["switches"] = [_store(switch) for switch in solution.switches]
    else:
        document |= {"goal": solution.goal, "instance": problem_to_json(solution.problem)}
        document |= msgspec.structs.asdict(_store(solution))
    return encode_document(KIND, document)


def problem_to_json(problem: Problem) -> dict[str, Any]:
    switch = problem.switch
    dead = {"dead": [str(part) for part in sorted(switch.dead)]} if switch.dead else {}
    phases = phases_to_json(problem.phases)
    return {"ports": switch.ports, "middles": switch.middles, **dead, "phases": phases}


def wafer_to_json(wafer: Wafer) -> dict[str, Any]:
    """As a flows file."""
    return {"wafer": tree_to_json(wafer.tree), "phases": phases_to_json(wafer.phases)}


def decode_solution(text: str) -> tuple[Solution | WaferSolution, dict[str, object]]:
    """The solution, and the figures that the file claims for it."""
    file = decode(text, _File)
    figures: dict[str, object] = {"status": file.status, "value": file.value, "bound": file.bound}
    if (file.instance is None) == (file.wafer is None):
        raise InputError('a solution file of this kind has either "instance" or "wafer"')
    if file.wafer is None:
        with located("instance"):
            problem = problem_from_json(file.instance)
        return _restore(file, problem, file.goal), figures
    with located("wafer"):
        given = keyed(file.wafer, ["npus", "per_switch", "middles", "phases"], ["uplinks", "dead"])
        phases = given.pop("phases")
        tree = load_design({"wafer": given}).tree
        wafer = Wafer(tree, phases_from_json(phases, tree.npus))
    if len(file.switches) != (count := len(tree.switches)):
        raise InputError(f'"switches" must have an entry for each of {count} switches')
    outside = _restore(file.whole, wafer.from_outside, file.goal, tree) if file.whole else None
    if routing := (outside or on_first_uplinks(wafer)).routing:
        _check_shape(wafer, routing)
    pairs = zip(file.switches, switch_problems(wafer, routing), strict=True)
    goal = Goal.ROUTE if outside else file.goal
    return WaferSolution(wafer, [_restore(*pair, goal) for pair in pairs], outside), figures


def _check_shape(wafer: Wafer, routing: Routing) -> None:
    """As much as it takes to split the flows among the switches. The checker judges the rest."""
    if len(routing.phases) != len(wafer.phases):
        raise CheckError("the routing needs an entry for each phase")
    if not all(0 <= npu < wafer.npus for npu in routing.moves.values()):
        raise CheckError("the placement moves a worker to an NPU that does not exist")
    for (_, flows), rounds in zip(wafer.phases, routing.phases, strict=True):
        if sorted(number for one in rounds for number in one.flows) != [*range(len(flows))]:
            raise CheckError("the rounds of a phase do not carry each of its flows once")


def _store(solution: Solution, tree: Tree | None = None) -> _Switch:
    def stored(one: Round) -> _Round:
        settings = {str(part): sorted(pairs) for part, pairs in sorted(one.settings.items())}
        uplinks = tuple(name_uplinks(tree, one.uplinks)) if tree else ()
        return _Round(one.flows, settings, tuple(sorted(one.unicast)), uplinks)

    proofs = [
        _Proof(*claim, None if lemmas is None else [*map(list, lemmas)])
        for claim, lemmas in solution.refutations
    ]
    without = {flow: list(paths) for flow, paths in solution.without.items()}
    switch = _Switch(solution.method, solution.stop, None, _Certificate(proofs, without))
    if routing := solution.routing:
        phases = [[*map(stored, rounds)] for rounds in routing.phases]
        switch.routing = _Routing(routing.middles, phases, dict(routing.moves))
    return switch


def _restore(stored: _Switch, problem: Problem, goal: Goal, tree: Tree | None = None) -> Solution:
    def restored(one: _Round) -> Round:
        settings = {parse_part(name): pairs for name, pairs in one.settings.items()}
        if len(settings) < len(one.settings):
            raise InputError("a micro-switch has two settings in one round")
        uplinks = number_uplinks(tree, one.uplinks) if tree else {}
        return Round(one.flows, settings, frozenset(one.unicast), uplinks)

    routing = None
    if stored.routing:
        with located("routing"):
            middles = whole(stored.routing.middles, "middles", 1, MAX_MIDDLES)
            phases = [[*map(restored, rounds)] for rounds in stored.routing.phases]
        routing = Routing(middles, phases, stored.routing.moves)
    refutations = [
        Refutation(Claim(proof.phase, proof.flows, proof.levels, proof.limit), proof.lemmas)
        for proof in stored.certificate.proofs
    ]
    without = stored.certificate.without
    return Solution(problem, goal, routing, refutations, without, stored.method, stored.stop)
