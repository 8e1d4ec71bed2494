"""The proofs of a partition, as programs.

A proof tree is for one of the checker's integer programs. Flows and sums of squares are the duals
of linear relaxations that are stated here, each with only the rows that its proof uses.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest

from tightcut.certificates.gnn.programs import (
    MAX_PROGRAM_VARIABLES,
    ordered_vertices,
    packing_program,
    splitting_program,
    weight_classes,
)
from tightcut.certificates.gnn.squares import least_part
from tightcut.certificates.gnn.verdict import Verdict
from tightcut.instances.errors import option
from tightcut.instances.gnn.problem import Problem
from tightcut.reports.proofs import collective
from tightcut.reports.proofs.files import Bundle
from tightcut.reports.proofs.statement import Draft, Statement, UnwritableError
from tightcut.schedules.gnn.solution import FlowProof, Solution, SquaresProof
from tightcut.schedules.proof_tree import ProofTree

_CUT = "the cut"


def add_proofs(bundle: Bundle, solution: Solution, verdict: Verdict) -> None:
    problem, parts, certificate = solution.problem, solution.parts, solution.certificate
    if verdict.obstacle:
        unbalanced = partial(_unbalanced, bundle, problem, certificate.packing)
        bundle.add_first("balance", [("that no partition is balanced", unbalanced)])
        return
    makers: dict[str, Callable[[], Statement]] = {}
    if certificate.tree is not None:
        makers["tree"] = partial(_splitting, problem, parts, certificate.tree)
    if certificate.flow is not None or verdict.cut == 0:
        makers["flow"] = partial(_separation, problem, parts, certificate.flow or FlowProof(1, ()))
    if certificate.sdp is not None:
        makers["sdp"] = partial(_togetherness, problem, parts, certificate.sdp)
    bundle.why_none = f"the result has no bound on the cut; partition again with {option('bound')}"
    if certificate.spectral is not None:
        bundle.why_none = f"eigenvalues give no linear proof; use {option('bound', 'flow')}"
    strongest = sorted(makers, key=lambda kind: -verdict.bounds.get(kind, 0))
    bundle.add_first("cut", [(f"the {kind} bound", makers[kind]) for kind in strongest])
    if solution.placement is not None:
        collective.add_bound(bundle, solution.placement.shuffle, "shuffle")


def _unbalanced(bundle: Bundle, problem: Problem, tree: ProofTree | None) -> Statement:
    classes, parts = weight_classes(problem), range(problem.part_count)
    if len(classes) * len(parts) > MAX_PROGRAM_VARIABLES:
        raise UnwritableError(f"its program has more than {MAX_PROGRAM_VARIABLES:,} variables")
    program = packing_program(problem)
    return Statement(
        f"the packing of the vertex weights into {len(parts)} parts of {problem.limit}",
        "",
        program,
        bundle.refute(program) if tree is None else tree,
        variable_names=[f"count[{weight},{p}]" for weight, _ in classes for p in parts],
    )


def _splitting(problem: Problem, parts: Sequence[int] | None, tree: ProofTree) -> Statement:
    """The program breaks symmetry, so its solution numbers the parts in order of first use."""
    numbers, vertices = range(problem.part_count), range(len(problem.ids))
    edges = [e for e, weight in enumerate(problem.edge_weights) if weight]
    names = [f"x[{v},{p}]" for v in vertices for p in numbers]
    names += [f"z[{e},{p}]" for e in edges for p in numbers]
    point = None
    if parts is not None:
        in_order = dict.fromkeys([*(parts[v] for v in ordered_vertices(problem)), *numbers])
        renumbered = {part: number for number, part in enumerate(in_order)}
        point = {v * len(numbers) + renumbered[parts[v]]: 1 for v in vertices}
        for block, e in enumerate(edges, len(vertices)):
            if (part := parts[problem.tails[e]]) != parts[problem.heads[e]]:
                point[block * len(numbers) + renumbered[part]] = 1
    model = f"the MILP of balanced partitions into {len(numbers)} parts"
    return Statement(model, _CUT, splitting_program(problem), tree, point, variable_names=names)


def _cut_edges(draft: Draft, problem: Problem, parts: Sequence[int]) -> list[int]:
    """A variable for each edge, which is 1 if it is cut."""
    edges = enumerate(zip(problem.tails, problem.heads, problem.edge_weights, strict=True))
    return [
        draft.variable(f"cut[{e}]", int(parts[u] != parts[v]), upper=1, cost=weight, integer=True)
        for e, (u, v, weight) in edges
    ]


def _separation(problem: Problem, parts: Sequence[int] | None, proof: FlowProof) -> Statement:
    """apart[k, v] is 1 if v is outside the part of flow k's root.

    It differs across an edge only if that is cut, and the vertices that are apart weigh at least
    all but the limit. Flows are the multipliers of the first rows, and prices of the last.
    """
    draft, known = Draft(), parts or [0] * len(problem.ids)
    cut = _cut_edges(draft, problem, known)
    for k, flow in enumerate(proof.flows):
        root, price = flow.root, flow.price
        apart = [
            draft.variable(f"apart[{k},{v}]", int(part != known[root]), upper=int(v != root))
            for v, part in enumerate(known)
        ]
        for e, amount in zip(flow.edges, flow.amounts, strict=True):
            if amount:
                u, v = problem.tails[e], problem.heads[e]
                near, far = (u, v) if amount > 0 else (v, u)
                terms = {cut[e]: 1, apart[near]: 1, apart[far]: -1}
                draft.row(f"crossing[{k},{e}]", terms, abs(amount), lower=0)
        weights = dict(zip(apart, problem.vertex_weights, strict=True))
        draft.row(f"balance[{k}]", weights, price, lower=problem.total_weight - problem.limit)
    model = "a relaxation of balanced partitions: which vertices are apart from each of some roots"
    return draft.finish(model, _CUT, solved=parts is not None, unit=proof.scale)


def _togetherness(problem: Problem, parts: Sequence[int] | None, proof: SquaresProof) -> Statement:
    """together[u, v] is the X of `certificates.gnn.squares`, and each square is a linear row."""
    draft, known = Draft(), parts or [0] * len(problem.ids)
    cut = _cut_edges(draft, problem, known)
    together = {}
    for u, part in enumerate(known):
        for v in range(u + 1):
            index = draft.variable(f"together[{u},{v}]", int(part == known[v]), int(u == v), 1)
            together[u, v] = together[v, u] = index
    for e, (u, v) in enumerate(zip(problem.tails, problem.heads, strict=True)):
        dual = proof.scale * problem.edge_weights[e]
        draft.row(f"crossing[{e}]", {cut[e]: 1, together[u, v]: 1}, dual, lower=1)
    for k, column in enumerate(zip_longest(*proof.factor, fillvalue=0)):
        entries = [(v, b) for v, b in enumerate(column) if b]
        terms = {
            together[u, v]: problem.part_count * a * b * (1 if u == v else 2)
            for position, (u, a) in enumerate(entries)
            for v, b in entries[: position + 1]
        }
        draft.row(f"square[{k}]", terms, 1, lower=sum(column) ** 2)
    for k, (apex, a, b, multiplier) in enumerate(proof.triangles):
        sides = Counter([together[apex, a], together[apex, b]])
        sides[together[a, b]] -= 1
        draft.row(f"triangle[{k}]", sides, -multiplier, upper=1)
    for u, price in enumerate(proof.balance):
        weights = {together[u, v]: weight for v, weight in enumerate(problem.vertex_weights)}
        draft.row(f"balance[{u}]", weights, -price, lower=least_part(problem), upper=problem.limit)
    model = "a relaxation of balanced partitions: which pairs are together, under semidefinite cuts"
    return draft.finish(model, _CUT, solved=parts is not None, unit=proof.scale)
