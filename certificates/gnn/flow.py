"""A lower bound on the cut from flows, for a graph of any size.

Take any flow f, and let d(v) be what it leaves at vertex v. What ends outside the part S of its
root has crossed cut edges, so these carry at least the sum of d(v) over v outside S. As S weighs
at most the limit, for any price p >= 0 that sum is at least

    sum over v other than the root of min(d(v), p w(v))  -  p (limit - w(root)).

If the flows together fit within the edge weights, their bounds add up.
"""

from fractions import Fraction
from operator import add, gt

from tightcut.instances.errors import CheckError
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.gnn.solution import FlowProof, RootedFlow


def flow_bound(problem: Problem, proof: FlowProof) -> Fraction:
    used = [0] * len(problem.tails)
    for flow in proof.flows:
        if len(flow.amounts) != len(used) or not 0 <= flow.root < len(problem.ids):
            raise CheckError("a flow needs a vertex as its root, and an amount for each edge")
        if flow.price < 0:
            raise CheckError("a flow has a negative price")
        used = list(map(add, used, map(abs, flow.amounts)))
    if any(map(gt, used, (proof.scale * weight for weight in problem.edge_weights))):
        raise CheckError("the flows exceed the weight of an edge")
    return sum((_separated(problem, flow) for flow in proof.flows), Fraction(0)) / proof.scale


def _separated(problem: Problem, flow: RootedFlow) -> Fraction:
    """The least of the flow that any balanced partition cuts."""
    left = [0] * len(problem.ids)
    for tail, head, amount in zip(problem.tails, problem.heads, flow.amounts, strict=True):
        if amount:
            left[tail] -= amount
            left[head] += amount
    price, unit = flow.price.as_integer_ratio()
    left[flow.root] = 0  # So that it adds nothing to the sum.
    weights = problem.vertex_weights
    pairs = zip(left, weights, strict=True)
    worth = sum([unit * d if unit * d < price * w else price * w for d, w in pairs])
    return Fraction(worth - price * (problem.limit - weights[flow.root]), unit)
