"""A lower bound on the cut from a sum of squares: the dual of the semidefinite program.

Let X[u][v] be 1 if u and v share a part and 0 if not. With K parts, every partition satisfies

    squares     K b'Xb - (sum of b)^2 >= 0 for any vector b, by Cauchy-Schwarz over the parts,
    balance     total - (K - 1) limit <= sum over v of X[u][v] w(v) <= limit,
    triangles   X[u][a] + X[u][b] - X[a][b] <= 1.

The cut is linear in X. Less any such terms that are not negative, it is still linear in X, and
its least value over 0 <= X <= 1 is a bound. The vectors b are the columns of the factor.
"""

from fractions import Fraction
from itertools import zip_longest
from operator import mul

from tightcut.instances.errors import CheckError
from tightcut.instances.exact import common_scale
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.gnn.solution import SquaresProof

MAX_SDP_VERTICES = 600


def least_part(problem: Problem) -> int:
    """What a part weighs at least, when all others are full."""
    return max(0, problem.total_weight - (problem.part_count - 1) * problem.limit)


def squares_bound(problem: Problem, proof: SquaresProof) -> Fraction:
    count, parts, factor = len(problem.ids), problem.part_count, proof.factor
    if count > MAX_SDP_VERTICES:
        raise CheckError(f"a semidefinite proof may cover {MAX_SDP_VERTICES} vertices at most")
    if not len(factor) == len(proof.balance) == count or max(map(len, factor)) > count:
        raise CheckError("the semidefinite proof does not have the size of the graph")

    # scale * cut >= constant + the sum of cost[u][v] X[u][v], over v <= u.
    cost = [
        [-2 * parts * sum(map(mul, factor[u], b)) for b in factor[: u + 1]] for u in range(count)
    ]
    for u in range(count):
        cost[u][u] //= 2
    constant = sum(sum(column) ** 2 for column in zip_longest(*factor, fillvalue=0))

    def charge(u: int, v: int, amount: int) -> None:
        cost[max(u, v)][min(u, v)] += amount

    for u, v, weight in zip(problem.tails, problem.heads, problem.edge_weights, strict=True):
        constant += proof.scale * weight
        charge(u, v, -proof.scale * weight)
    for apex, a, b, multiplier in proof.triangles:
        if multiplier < 0 or not all(0 <= vertex < count for vertex in (apex, a, b)):
            raise CheckError("a triangle needs three vertices and a multiplier from 0 up")
        constant -= multiplier
        charge(apex, a, multiplier)
        charge(apex, b, multiplier)
        charge(a, b, -multiplier)

    multipliers, unit = common_scale(proof.balance)
    constant, cost = constant * unit, [[entry * unit for entry in row] for row in cost]
    for u, multiplier in enumerate(multipliers):
        constant -= multiplier * (problem.limit if multiplier > 0 else least_part(problem))
        for v, weight in enumerate(problem.vertex_weights):
            charge(u, v, multiplier * weight)
    least = sum(row[-1] + sum(entry for entry in row[:-1] if entry < 0) for row in cost)
    return Fraction(constant + least, proof.scale * unit)
