"""A lower bound on the cut from flows, for a graph of any size.

Take any flow f, and let d(v) be what it leaves at vertex v. What ends outside the part S of its
root has crossed cut edges, so these carry at least the sum of d(v) over v outside S. As S weighs
at most the limit, for any price p >= 0 that sum is at least

    sum over v other than the root of min(d(v), p w(v))  -  p (limit - w(root)).

If the flows together fit within the edge weights, their bounds add up.
"""

from fractions import Fraction
from operator import gt

from tightcut.instances.errors import CheckError
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.gnn.solution import FlowProof, RootedFlow


def flow_bound(problem: Problem, proof: FlowProof) -> Fraction:
    if not proof.flows:
        return Fraction(0)
    used, total = [0] * len(problem.tails), Fraction(0)
    tails, heads = problem.tails, problem.heads
    for flow in proof.flows:
        edges, left = flow.edges, [0] * len(problem.ids)
        count = len(used) if flow.steps is None else len(edges)
        if len(flow.amounts) != count or not 0 <= flow.root < len(left):
            raise CheckError("a flow needs a vertex as its root, and an amount for each edge")
        if flow.steps and not 0 <= min(edges) <= max(edges) < len(used):
            raise CheckError("a flow uses an edge that the graph does not have")
        if flow.price < 0:
            raise CheckError("a flow has a negative price")
        for edge, amount in zip(edges, flow.amounts, strict=True):
            used[edge] += abs(amount)
            left[tails[edge]] -= amount
            left[heads[edge]] += amount
        total += _separated(problem, flow, left)
    if any(map(gt, used, (proof.scale * weight for weight in problem.edge_weights))):
        raise CheckError("the flows exceed the weight of an edge")
    return total / proof.scale


def _separated(problem: Problem, flow: RootedFlow, left: list[int]) -> Fraction:
    """The least of the flow that any balanced partition cuts. `left` is d."""
    price, unit = flow.price.as_integer_ratio()
    left[flow.root] = 0  # So that it adds nothing to the sum.
    weights = problem.vertex_weights
    pairs = zip(left, weights, strict=True)
    worth = sum([unit * d if unit * d < price * w else price * w for d, w in pairs])
    return Fraction(worth - price * (problem.limit - weights[flow.root]), unit)
