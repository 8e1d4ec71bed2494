"""The solution file of a partition. docs/gnn.md describes it."""

from collections.abc import Mapping, Sequence
from itertools import islice
from operator import lt
from typing import Annotated, Any

import msgspec

from tightcut.instances.errors import InputError
from tightcut.instances.exact import exact
from tightcut.instances.gnn.problem import (
    MAX_TOTAL_WEIGHT,
    Problem,
    Weights,
    checked_imbalance,
    checked_part_count,
    checked_sampling,
)
from tightcut.schedules.collective import file as collective_file
from tightcut.schedules.document import encode_document
from tightcut.schedules.envelope import decode
from tightcut.schedules.gnn.packing import Stored, Unpacker, pack
from tightcut.schedules.gnn.solution import (
    Certificate,
    FlowProof,
    Placement,
    RootedFlow,
    Solution,
    SpectralProof,
    SquaresProof,
)
from tightcut.schedules.proof_tree import StoredStep, restore_proof, store_proof
from tightcut.schedules.status import Stop

KIND = "gnn"

_Exact = int | str
_Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_TOTAL_WEIGHT)]
_Positive = Annotated[int, msgspec.Meta(ge=1)]


class _Graph(msgspec.Struct):
    ids: list[int | str]
    tails: list[_Count]
    heads: list[_Count]
    vertex_weights: list[_Count]
    edge_weights: list[_Count]
    directions: list[Annotated[int, msgspec.Meta(ge=1, le=3)]] | None = None


class _Sampling(msgspec.Struct):
    fanouts: list[int]
    batch_size: int
    train: list[_Count] | None = None
    batches: _Positive | None = None


class _Flow(msgspec.Struct):
    root: int
    price: _Exact
    amounts: Stored
    steps: Stored | None = None


class _Flows(msgspec.Struct):
    scale: _Positive
    flows: list[_Flow]


class _Squares(msgspec.Struct):
    scale: _Positive
    factor: list[list[int]]
    balance: list[_Exact]
    triangles: list[tuple[int, int, int, int]]


class _Spectral(msgspec.Struct):
    scale: _Positive
    order: Stored
    sizes: Stored
    rows: Stored
    entries: Stored
    negative: int
    direction: Stored


class _Certificate(msgspec.Struct):
    flow: _Flows | None = None
    sdp: _Squares | None = None
    tree: list[StoredStep] | None = None
    packing: list[StoredStep] | None = None
    spectral: _Spectral | None = None


class _Placement(msgspec.Struct):
    ranks: list[int]
    traffic: list[list[_Count]]
    batches: _Positive
    row_bytes: _Positive
    shuffle: msgspec.Raw


class _File(msgspec.Struct):
    part_count: int
    imbalance: _Exact
    weights: Weights
    graph: _Graph
    sampling: _Sampling
    parts: list[int] | None
    certificate: _Certificate = msgspec.field(default_factory=_Certificate)
    placement: _Placement | None = None
    method: str = "unknown"
    stop: Stop = Stop.FINISHED
    assumptions: tuple[str, ...] = ()
    status: str | None = None
    cut: _Exact | None = None
    bound: _Exact | None = None


def encode_solution(solution: Solution, figures: Mapping[str, object]) -> bytes:
    """`figures` are stored for readers."""
    problem, placement = solution.problem, solution.placement
    columns = ("tails", "heads", "vertex_weights", "edge_weights", "directions")
    document = {
        **figures,
        "method": solution.method,
        "stop": solution.stop,
        "assumptions": problem.assumptions,
        "part_count": problem.part_count,
        "imbalance": str(problem.imbalance),
        "weights": problem.weights,
        "parts": solution.parts,
        "graph": {
            "ids": [name if type(name) is int else str(name) for name in problem.ids],
            **{column: getattr(problem, column) for column in columns},
        },
        "sampling": {**vars(problem.sampling), "batches": problem.batches},
        "certificate": _store_certificate(solution.certificate),
    }
    if placement is not None:
        shuffle = collective_file.encode_solution(placement.shuffle, {}).strip()
        document["placement"] = vars(placement) | {"shuffle": msgspec.Raw(shuffle)}
    return encode_document(KIND, document)


def _store_certificate(certificate: Certificate) -> dict[str, Any]:
    stored: dict[str, Any] = {}
    if flow := certificate.flow:
        stored["flow"] = {"scale": flow.scale, "flows": list(map(_store_flow, flow.flows))}
    if spectral := certificate.spectral:
        items = spectral._asdict().items()
        stored["spectral"] = {key: v if isinstance(v, int) else pack(v) for key, v in items}
    if sdp := certificate.sdp:
        stored["sdp"] = sdp._asdict() | {"balance": list(map(str, sdp.balance))}
    for key, proof in (("tree", certificate.tree), ("packing", certificate.packing)):
        if proof is not None:
            stored[key] = store_proof(proof)
    return stored


def _store_flow(flow: RootedFlow) -> dict[str, Any]:
    stored = {"root": flow.root, "price": str(flow.price), "amounts": pack(flow.amounts)}
    return stored if flow.steps is None else stored | {"steps": pack(flow.steps)}


def decode_solution(text: str) -> tuple[Solution, dict[str, object]]:
    """The solution, and the figures that the file claims for it."""
    file = decode(text, _File)
    placement = None
    if stored := file.placement:
        shuffle, _ = collective_file.decode_solution(bytes(stored.shuffle).decode())
        placement = Placement(
            stored.ranks, stored.traffic, stored.batches, stored.row_bytes, shuffle
        )
    certificate = _restore_certificate(file.certificate)
    solution = Solution(_problem(file), file.parts, certificate, file.method, file.stop, placement)
    return solution, {"status": file.status, "cut": file.cut, "bound": file.bound}


def _problem(file: _File) -> Problem:
    graph, sampling, count = file.graph, file.sampling, len(file.graph.ids)
    per_edge = (graph.heads, graph.edge_weights, graph.directions)
    if len(graph.vertex_weights) != count or any(
        column is not None and len(column) != len(graph.tails) for column in per_edge
    ):
        raise InputError("the lists of the graph differ in length")
    if max(graph.heads, default=0) >= max(count, 1) or not all(map(lt, graph.tails, graph.heads)):
        raise InputError("each edge needs tail < head < the number of vertices")
    pairs = [zip(graph.tails, graph.heads, strict=True) for _ in range(2)]
    if not all(map(lt, pairs[0], islice(pairs[1], 1, None))):
        raise InputError("the edges must be distinct, and ordered by tail and then head")
    if len(set(map(str, graph.ids))) < count:
        raise InputError("a vertex id stands twice")
    if max(sum(graph.vertex_weights), sum(graph.edge_weights)) > MAX_TOTAL_WEIGHT:
        raise InputError(f"the weights add up to more than {MAX_TOTAL_WEIGHT:,}")
    if sampling.train and not _ascends_below(sampling.train, count):
        raise InputError("the training set must list positions of vertices, ascending")
    return Problem(
        graph.ids,
        graph.tails,
        graph.heads,
        graph.vertex_weights,
        graph.edge_weights,
        checked_part_count(file.part_count, count),
        checked_imbalance(file.imbalance),
        file.weights,
        checked_sampling(sampling.fanouts, sampling.batch_size, sampling.train),
        sampling.batches,
        graph.directions,
        file.assumptions,
    )


def _ascends_below(numbers: Sequence[int], end: int) -> bool:
    return all(map(lt, numbers, [*numbers[1:], end]))


def _restore_certificate(stored: _Certificate) -> Certificate:
    flow = sdp = spectral = None
    unpack = Unpacker()
    if stored.flow:
        flows = [
            RootedFlow(
                f.root,
                exact(f.price, "a price"),
                unpack(f.amounts),
                None if f.steps is None else unpack(f.steps),
            )
            for f in stored.flow.flows
        ]
        flow = FlowProof(stored.flow.scale, flows)
    if squares := stored.sdp:
        balance = [exact(multiplier, "a multiplier") for multiplier in squares.balance]
        sdp = SquaresProof(squares.scale, squares.factor, balance, squares.triangles)
    if factor := stored.spectral:
        fields = msgspec.structs.astuple(factor)
        lists: list[Any] = [field if isinstance(field, int) else unpack(field) for field in fields]
        spectral = SpectralProof(*lists)
    tree, packing = (
        None if steps is None else restore_proof(steps) for steps in (stored.tree, stored.packing)
    )
    return Certificate(flow, sdp, tree, packing, spectral)
