"""The solution file of a collective. docs/formats.md describes it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import msgspec

from tightcut.instances.collective.groups import group_from_json, operation_to_json
from tightcut.instances.collective.node_link import from_node_link, to_node_link
from tightcut.instances.collective.problem import Phase, Problem, make_problem
from tightcut.instances.collective.topology import Name, Topology
from tightcut.instances.errors import CheckError, located, quoted
from tightcut.instances.exact import exact
from tightcut.instances.files import parse_json
from tightcut.schedules.collective.schedule import Schedule, Transfer, Tree
from tightcut.schedules.collective.solution import Certificate, CountingProof, Moat, Solution
from tightcut.schedules.envelope import FORMAT, decode
from tightcut.schedules.proof_tree import StoredStep, restore_proof, store_proof
from tightcut.schedules.status import Stop

KIND = "collective"
CONCURRENT = "concurrent"

# Figures stored for readers. The checker recomputes them, and refuses a file that differs.
Claims = Mapping[str, object]

_Exact = int | str
_NULL = msgspec.Raw(b"null")


class _Tree(msgspec.Struct):
    root: Name
    phase: Phase
    share: _Exact
    routes: list[int]
    group: int = 0


class _Transfer(msgspec.Struct):
    route: int
    share: _Exact
    group: int = 0


class _Moat(msgspec.Struct):
    nodes: list[Name]
    toll: _Exact
    phase: Phase
    group: int = 0


class _Counting(msgspec.Struct):
    ceiling: _Exact
    tree: list[StoredStep]


class _Certificate(msgspec.Struct):
    cut: list[Name] | None = None
    prices: list[tuple[Name, Name, _Exact]] | None = None
    moats: list[_Moat] = []
    counting: _Counting | None = None


class _File(msgspec.Struct):
    collective: str
    topology: msgspec.Raw
    routes: list[tuple[Name, ...]]
    trees: list[_Tree] = []
    transfers: list[_Transfer] = []
    certificate: _Certificate = msgspec.field(default_factory=_Certificate)
    root: int | None = None
    shards: msgspec.Raw = _NULL
    demands: msgspec.Raw = _NULL
    groups: list[msgspec.Raw] = []
    trees_per_root: int | None = None
    assumptions: list[str] = []
    method: str = ""
    stop: Stop = Stop.FINISHED
    status: str | None = None
    algbw: _Exact | None = None
    bound: _Exact | None = None
    height: int | None = None


def encode_solution(solution: Solution, claims: Claims) -> bytes:
    """The file's bytes: one line for each top-level key, the short ones first."""
    problem, schedule = solution.problem, solution.schedule or Schedule([])
    names = problem.topology.names

    def tagged(group: int) -> dict[str, int]:
        return {} if problem.whole_fabric else {"group": group}

    document = {
        "format": FORMAT,
        "kind": KIND,
        **_problem_to_json(problem),
        **claims,
        "method": solution.method,
        "stop": solution.stop,
        "assumptions": problem.topology.assumptions,
        "certificate": _certificate_to_json(solution.certificate, problem.topology),
        "topology": to_node_link(problem.topology),
        "routes": [tuple([names[node] for node in route]) for route in schedule.routes],
        "trees": [
            {"root": names[root], "phase": phase, "share": str(share), "routes": routes}
            | tagged(group)
            for root, phase, share, routes, group in schedule.trees
        ],
    }
    if schedule.transfers:
        document["transfers"] = [
            {"route": route, "share": str(share)} | tagged(group)
            for route, share, group in schedule.transfers
        ]
    encode = msgspec.json.encode
    lines = (encode(key) + b": " + encode(value) for key, value in document.items())
    return b"{" + b",\n ".join(lines) + b"}\n"


def _problem_to_json(problem: Problem) -> dict[str, Any]:
    groups = [operation_to_json(problem.topology, operation) for operation in problem.operations]
    stated: dict[str, Any] = {"collective": CONCURRENT, "groups": groups}
    if problem.whole_fabric:
        stated = {key: value for key, value in groups[0].items() if key not in ("ranks", "size")}
    if problem.trees_per_root is not None:
        stated["trees_per_root"] = problem.trees_per_root
    return stated


def _certificate_to_json(certificate: Certificate, topology: Topology) -> dict[str, Any]:
    names, links = topology.names, topology.links
    stored: dict[str, Any] = {}
    if certificate.cut is not None:
        stored["cut"] = [names[node] for node in sorted(certificate.cut)]
    if certificate.prices is not None:
        stored["prices"] = [
            (names[links[link].source], names[links[link].target], str(price))
            for link, price in sorted(certificate.prices.items())
        ]
    if certificate.moats:
        stored["moats"] = [
            {"nodes": [names[node] for node in sorted(nodes)], "toll": str(toll)}
            | {"phase": phase, "group": group}
            for nodes, toll, phase, group in certificate.moats
        ]
    if certificate.counting is not None:
        ceiling, tree = certificate.counting
        stored["counting"] = {"ceiling": str(ceiling), "tree": store_proof(tree)}
    return stored


def decode_solution(text: str) -> tuple[Solution, Claims]:
    """The solution in a file, and the figures claimed for it. Neither is checked yet."""
    file = decode(text, _File)
    with located("topology"):
        topology = replace(from_node_link(_parse(file.topology)), assumptions=(*file.assumptions,))
    index = _NodeIndex({name: position for position, name in enumerate(topology.names)})
    schedule = Schedule(
        [tuple([index[name] for name in route]) for route in file.routes],
        [
            Tree(index[tree.root], tree.phase, _fraction(tree.share), tree.routes, tree.group)
            for tree in file.trees
        ],
        [Transfer(item.route, _fraction(item.share), item.group) for item in file.transfers],
    )
    claims = {
        "status": file.status,
        "algbw": None if file.algbw is None else _fraction(file.algbw),
        "bound": None if file.bound is None else _fraction(file.bound),
        "height": file.height,
    }
    certificate = _certificate(file.certificate, topology, index)
    solution = Solution(_problem(file, topology), schedule, certificate, file.method, file.stop)
    return solution, {key: value for key, value in claims.items() if value is not None}


class _NodeIndex(dict[Name, int]):
    def __missing__(self, name: Name) -> int:
        raise CheckError(f"the solution uses {quoted(name)}, which is not a node of its topology")

    def set_of(self, names: Iterable[Name]) -> frozenset[int]:
        return frozenset(self[name] for name in names)


def _parse(raw: msgspec.Raw) -> Any:
    return parse_json(bytes(raw).decode())


def _fraction(value: _Exact) -> Fraction:
    return exact(value, "a share, price or rate")


def _problem(file: _File, topology: Topology) -> Problem:
    groups: Sequence[object] = [_parse(group) for group in file.groups]
    if file.collective != CONCURRENT:
        amounts = {"shards": _parse(file.shards), "demands": _parse(file.demands)}
        groups = [{"collective": file.collective, "root": file.root, **amounts}]
    return make_problem(topology, [group_from_json(group) for group in groups], file.trees_per_root)


def _certificate(stored: _Certificate, topology: Topology, index: _NodeIndex) -> Certificate:
    prices = {}
    for source, target, price in stored.prices or ():
        link = topology.link_index.get((index[source], index[target]))
        if link is None or link in prices:
            ends = f"{quoted(source)} to {quoted(target)}"
            raise CheckError(f"the price from {ends} is repeated, or is for no link")
        prices[link] = _fraction(price)
    counting = None
    if stored.counting is not None:
        ceiling, tree = _fraction(stored.counting.ceiling), restore_proof(stored.counting.tree)
        counting = CountingProof(ceiling, tree)
    return Certificate(
        None if stored.cut is None else index.set_of(stored.cut),
        None if stored.prices is None else prices,
        [Moat(index.set_of(m.nodes), _fraction(m.toll), m.phase, m.group) for m in stored.moats],
        counting,
    )
