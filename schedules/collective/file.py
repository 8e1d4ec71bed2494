"""The solution file of a collective. docs/formats.md describes it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import msgspec

from tightcut.instances.collective.problem import CONCURRENT, Phase, Problem, make_problem
from tightcut.instances.collective.readers.graphs.node_link import from_node_link, to_node_link
from tightcut.instances.collective.readers.groups import group_from_json, operation_to_json
from tightcut.instances.collective.topology import Name, Topology
from tightcut.instances.errors import located
from tightcut.instances.exact import exact_text, positive
from tightcut.instances.files import parse_json
from tightcut.schedules.collective.certificate_file import (
    NodeIndex,
    StoredCertificate,
    StoredExact,
    restore_certificate,
    store_certificate,
    stored_fraction,
)
from tightcut.schedules.collective.compact import compact_or_listed, stored_form
from tightcut.schedules.collective.rounds import StoredRounds, restore_rounds, store_rounds
from tightcut.schedules.collective.schedule import Schedule, Transfer, Tree
from tightcut.schedules.collective.solution import MAX_CHUNKS, Claims, Solution
from tightcut.schedules.collective.step_file import (
    StoredSend,
    StoredSet,
    restore_sends,
    store_steps,
)
from tightcut.schedules.collective.time_file import (
    StoredTimeProof,
    restore_time_proof,
    store_time_proof,
)
from tightcut.schedules.document import encode_document
from tightcut.schedules.envelope import decode
from tightcut.schedules.status import Status, Stop

KIND = "collective"
_NULL = msgspec.Raw(b"null")


class _Tree(msgspec.Struct):
    root: Name
    phase: Phase
    share: StoredExact
    routes: list[int]
    group: int = 0


class _Transfer(msgspec.Struct):
    route: int
    share: StoredExact
    group: int = 0


class _File(msgspec.Struct):
    collective: str
    topology: msgspec.Raw
    routes: list[tuple[Name, ...]]
    trees: list[_Tree] = []
    transfers: list[_Transfer] = []
    shifts: list[list[int]] = []
    pieces: list[StoredExact] = []
    sets: list[StoredSet] = []
    steps: list[list[StoredSend]] = []
    certificate: StoredCertificate = msgspec.field(default_factory=StoredCertificate)
    root: int | None = None
    shards: msgspec.Raw = _NULL
    demands: msgspec.Raw = _NULL
    groups: list[msgspec.Raw] = []
    relay: bool = True
    trees_per_root: int | None = None
    max_height: int | None = None
    max_peers: int | None = None
    native_routes: bool = False
    chunks: Annotated[int, msgspec.Meta(ge=1, le=MAX_CHUNKS)] | None = None
    pace: StoredExact | None = None
    time_proof: StoredTimeProof | None = None
    rounds: StoredRounds | None = None
    assumptions: list[str] = []
    method: str = ""
    stop: Stop = Stop.FINISHED
    status: str | None = None
    algbw: StoredExact | None = None
    bound: StoredExact | None = None
    height: int | None = None
    height_bound: int | None = None


def encode_solution(solution: Solution, claims: Claims) -> bytes:
    """The file's bytes: one line for each top-level key, the short ones first."""
    problem, (schedule, shifts) = solution.problem, stored_form(solution.schedule or Schedule([]))
    names = problem.topology.names

    def tagged(group: int) -> dict[str, int]:
        return {} if problem.whole_fabric else {"group": group}

    document = {
        **_problem_to_json(problem),
        **({} if problem.relay else {"relay": False}),
        **({"native_routes": True} if problem.native_routes else {}),
        **claims,
        "method": solution.method,
        "stop": solution.stop,
        **({"chunks": solution.chunks} if solution.chunks else {}),
        **({"pace": str(solution.pace)} if solution.pace else {}),
        "assumptions": problem.topology.assumptions,
        "certificate": store_certificate(solution.certificate, problem.topology),
        # A proof tree numbers its variables and rows by the order of the links.
        "topology": to_node_link(problem.topology, in_order=bool(solution.certificate.counting)),
        "routes": [tuple([names[node] for node in route]) for route in schedule.routes],
        "trees": [
            {"root": names[root], "phase": phase, "share": exact_text(share), "routes": routes}
            | tagged(group)
            for root, phase, share, routes, group in schedule.trees
        ],
    }
    if schedule.transfers:
        document["transfers"] = [
            {"route": route, "share": exact_text(share)} | tagged(group)
            for route, share, group in schedule.transfers
        ]
    if schedule.sends:
        document |= store_steps(schedule)
    if solution.rounds:
        document["rounds"] = store_rounds(solution.rounds)
    if solution.time_proof:
        document["time_proof"] = store_time_proof(solution.time_proof, problem.topology)
    if shifts:
        document["shifts"] = shifts
    return encode_document(KIND, document)


def _problem_to_json(problem: Problem) -> dict[str, Any]:
    groups = [operation_to_json(problem.topology, operation) for operation in problem.operations]
    stated: dict[str, Any] = {"collective": CONCURRENT, "groups": groups}
    if problem.whole_fabric:
        stated = {key: value for key, value in groups[0].items() if key not in ("ranks", "size")}
    limits = {key: getattr(problem, key) for key in ("trees_per_root", "max_height", "max_peers")}
    return stated | {key: value for key, value in limits.items() if value is not None}


def decode_solution(text: str, topology: Topology | None = None) -> tuple[Solution, Claims]:
    """The solution in a file, and the figures claimed for it. Neither is checked yet.

    Give the file's `topology` if that has been read already.
    """
    file = decode(text, _File)
    if topology is None:
        with located("topology"):
            topology = from_node_link(_parse(file.topology))
        topology = replace(topology, assumptions=(*file.assumptions,))
    index = NodeIndex({name: position for position, name in enumerate(topology.names)})
    schedule = Schedule(
        [tuple([index[name] for name in route]) for route in file.routes],
        [
            Tree(index[tree.root], tree.phase, stored_fraction(tree.share), tree.routes, tree.group)
            for tree in file.trees
        ],
        [Transfer(item.route, stored_fraction(item.share), item.group) for item in file.transfers],
        [stored_fraction(share) for share in file.pieces],
        restore_sends(file.steps, file.sets, max(len(file.pieces), len(topology.ranks))),
    )
    claims = {
        "status": file.status,
        "algbw": None if file.algbw is None else stored_fraction(file.algbw),
        "bound": None if file.bound is None else stored_fraction(file.bound),
        "height": file.height,
        "height_bound": file.height_bound,
    }
    certificate = restore_certificate(file.certificate, topology, index)
    has_none = file.status in (Status.INFEASIBLE, Status.UNKNOWN) and not file.routes
    problem = replace(_problem(file, topology), native_routes=file.native_routes)
    problem = problem if file.relay else problem.without_relays()
    held = None if has_none else compact_or_listed(problem, schedule, file.shifts)
    pace = None if file.pace is None else positive(file.pace, "pace")
    solution = Solution(problem, held, certificate, file.method, file.stop, file.chunks, pace)
    if file.rounds:
        solution = replace(solution, rounds=restore_rounds(file.rounds))
    if file.time_proof:
        proof = restore_time_proof(file.time_proof, topology, index)
        solution = replace(solution, time_proof=proof)
    return solution, {key: value for key, value in claims.items() if value is not None}


def _parse(raw: msgspec.Raw) -> Any:
    return parse_json(bytes(raw).decode())


def _problem(file: _File, topology: Topology) -> Problem:
    groups: Sequence[object] = [_parse(group) for group in file.groups]
    if file.collective != CONCURRENT:
        amounts = {"shards": _parse(file.shards), "demands": _parse(file.demands)}
        groups = [{"collective": file.collective, "root": file.root, **amounts}]
    limits = file.trees_per_root, file.max_height, file.max_peers
    return make_problem(topology, [group_from_json(group) for group in groups], *limits)
