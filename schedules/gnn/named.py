"""The certificate of a partition as users see and build it: in the ids of their vertices."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.exact import Number, common_scale, exact
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.given import GIVEN, as_in_a_file, expect, items_of, listed
from tightcut.schedules.gnn import solution
from tightcut.schedules.gnn.file import decode_solution, encode_solution
from tightcut.schedules.gnn.solution import FlowProof, RootedFlow, SpectralProof, SquaresProof
from tightcut.schedules.proof_tree import ProofTree
from tightcut.schedules.status import Stop

Edge = tuple[Hashable, Hashable]


class Flow(NamedTuple):
    """A flow out of `root`, with an amount from u to v for each edge (u, v) that it uses.

    A vertex counts as taking in at most `price` for each unit of its weight. What the root's part
    cannot take in at that price has crossed the cut.
    """

    root: Hashable
    amounts: Mapping[Edge, Number]
    price: Number


class Certificate(NamedTuple):
    """Evidence for a bound on the cut. `flows` must fit within the edge weights together.

    The other parts are as a result hands them out, with vertices by position in its `ids`: a sum
    of squares, a proof tree for the cut, one that no partition is balanced, and a factor.
    """

    flows: Sequence[Flow] = ()
    sdp: SquaresProof | None = None
    tree: ProofTree | None = None
    packing: ProofTree | None = None
    spectral: SpectralProof | None = None


def name_certificate(certificate: solution.Certificate, problem: Problem) -> Certificate:
    ids, (scale, flows) = problem.ids, certificate.flow or (1, ())

    def ends(flow: RootedFlow) -> list[tuple[int, int]]:
        return [(problem.tails[edge], problem.heads[edge]) for edge in flow.edges]

    def named(flow: RootedFlow) -> Flow:
        amounts = {
            (ids[u], ids[v]) if amount > 0 else (ids[v], ids[u]): Fraction(abs(amount), scale)
            for (u, v), amount in zip(ends(flow), flow.amounts, strict=True)
            if amount
        }
        return Flow(ids[flow.root], amounts, flow.price / scale)

    others = certificate.sdp, certificate.tree, certificate.packing, certificate.spectral
    return Certificate(tuple(map(named, flows)), *others)


def number_certificate(
    given: object, problem: Problem, position: Callable[[object], int]
) -> solution.Certificate:
    """The inverse of `name_certificate`, for what a user gives. It checks names, not proofs."""
    certificate = expect(given, Certificate, "tightcut.gnn.Certificate")
    flows = [expect(f, Flow, "tightcut.gnn.Flow") for f in listed(certificate.flows, "the flows")]
    proof = _flow_proof(flows, problem, position) if flows else None
    numbered = solution.Certificate(proof, *certificate[1:])
    with as_in_a_file():
        text = encode_solution(solution.Solution(problem, None, numbered, GIVEN, Stop.FINISHED), {})
        return decode_solution(text.decode())[0].certificate


def _flow_proof(
    flows: Sequence[Flow], problem: Problem, position: Callable[[object], int]
) -> FlowProof:
    edges = {ends: i for i, ends in enumerate(zip(problem.tails, problem.heads, strict=True))}

    def along_edge(ends: object, amount: object) -> tuple[int, Fraction]:
        pair = tuple(map(position, listed(ends, "an edge")))
        if len(pair) != 2 or (edge := edges.get((min(pair), max(pair)))) is None:
            raise CheckError(f"the graph has no edge {quoted(ends)}")
        return edge, exact(amount, "an amount") * (1 if pair[0] < pair[1] else -1)

    sent = [[along_edge(*item) for item in items_of(f.amounts, "the amounts")] for f in flows]
    _, scale = common_scale(amount for own in sent for _, amount in own)
    rooted = []
    for flow, own in zip(flows, sent, strict=True):
        amounts = [0] * len(edges)
        for edge, amount in own:
            amounts[edge] += int(amount * scale)
        price = exact(flow.price, "the price") * scale
        rooted.append(RootedFlow(position(flow.root), price, amounts))
    for (u, v), edge in edges.items():  # The checker would refuse this too, but name no edge.
        total, weight = sum(abs(flow.amounts[edge]) for flow in rooted), problem.edge_weights[edge]
        if total > weight * scale:
            ends, carried = quoted((problem.ids[u], problem.ids[v])), quoted(Fraction(total, scale))
            raise CheckError(f"the flows put {carried} on the edge {ends}, which weighs {weight}")
    return FlowProof(scale, rooted)
