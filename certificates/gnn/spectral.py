"""A lower bound on the cut from a sparse factor of the Laplacian L, less a diagonal.

With x the indicator of a part, twice the cut is the sum over the parts of x'Lx. Write

    scale L = S + E,    S = the sum of r r' over the factor's columns r, less g g' for one of them.

The checker works out E. Since 0 <= x <= 1, the x'Ex add up to at least the diagonal of E and its
negative entries. S has one negative square, so for any z with z'Sz < 0 the Cauchy-Schwarz
inequality is reversed: x'Sx >= -(u'x)^2 / |z'Sz|, with u = -Sz. The prover picks z so that u is
nearly a multiple of the vertex weights, and then the limit on a part bounds u'x.
"""

from array import array
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from operator import mul
from sys import byteorder

from tightcut.instances.errors import CheckError
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.gnn.solution import SpectralProof

MAX_SPECTRAL_VERTICES = 20_000
_BITS = 64  # A column is held as one integer, with a digit of this width for each entry.

Column = tuple[Sequence[int], Sequence[int]]  # Rows and entries.


def most_squared_weight(problem: Problem) -> int:
    """The greatest sum of squared part weights: full parts, and one with the rest."""
    full, rest = divmod(problem.total_weight, problem.limit or 1)
    return full * problem.limit**2 + rest**2


def spectral_bound(problem: Problem, proof: SpectralProof) -> Fraction:
    columns = _columns(problem, proof)
    signs = [-1 if j == proof.negative else 1 for j in range(len(columns))]
    u = [0] * len(columns)
    for sign, (rows, entries) in zip(signs, columns, strict=True):
        along = sign * sum(map(mul, entries, map(proof.direction.__getitem__, rows)))
        for row, entry in zip(rows, entries, strict=True):
            u[row] -= along * entry
    if (depth := sum(map(mul, u, proof.direction))) <= 0:
        raise CheckError("the direction of the spectral proof is not a negative one")
    # A part's |u'x| is at most slope * weight + error, and the parts' errors add up to `error`.
    slope = abs(sum(u)) // (problem.total_weight or 1)
    weights = (problem.vertex_weights[vertex] for vertex in proof.order)
    error = sum(abs(entry - slope * weight) for entry, weight in zip(u, weights, strict=True))
    squares = slope**2 * most_squared_weight(problem) + (2 * slope * problem.limit + error) * error
    least = _least_remainder(problem, proof, columns, signs) - Fraction(squares, depth)
    return least / (2 * proof.scale)


def _columns(problem: Problem, proof: SpectralProof) -> list[Column]:
    count = len(problem.ids)
    if count > MAX_SPECTRAL_VERTICES:
        raise CheckError(f"a spectral proof may cover {MAX_SPECTRAL_VERTICES:,} vertices at most")
    is_order = sorted(proof.order) == list(range(count))
    if not is_order or not len(proof.direction) == len(proof.sizes) == count:
        raise CheckError("the spectral proof does not have the size of the graph")
    if min(proof.sizes) < 0 or not sum(proof.sizes) == len(proof.rows) == len(proof.entries):
        raise CheckError("the columns of the factor do not add up to its entries")
    if proof.rows and not 0 <= min(proof.rows) <= max(proof.rows) < count:
        raise CheckError("the factor has a row that is no vertex")
    ends = pairwise([0, *accumulate(proof.sizes)])
    return [(proof.rows[a:b], proof.entries[a:b]) for a, b in ends]


def _least_remainder(
    problem: Problem, proof: SpectralProof, columns: list[Column], signs: list[int]
) -> int:
    """The diagonal of E, and its negative entries. Adding integers adds their digits at once."""
    terms: list[list[tuple[int, int]]] = [[] for _ in columns]
    for sign, (rows, entries) in zip(signs, columns, strict=True):
        if len(set(rows)) < len(rows):
            raise CheckError("a column of the factor has a row twice")
        packed = sum(entry << _BITS * row for row, entry in zip(rows, entries, strict=True))
        for row, entry in zip(rows, entries, strict=True):
            terms[row].append((sign * entry, packed))
    # By Cauchy-Schwarz no entry of S is greater than these sums, so none overflows its digit.
    if any(sum(entry * entry for entry, _ in row) >> _BITS - 1 for row in terms):
        raise CheckError("the entries of the factor are too large")
    place = {vertex: i for i, vertex in enumerate(proof.order)}
    below: list[list[tuple[int, int]]] = [[] for _ in columns]
    for tail, head, weight in zip(problem.tails, problem.heads, problem.edge_weights, strict=True):
        low, high = sorted((place[tail], place[head]))
        below[high].append((low, proof.scale * weight))
    least = 2 * proof.scale * sum(problem.edge_weights)
    for i, own in enumerate(terms):
        product = _digits(sum(entry * packed for entry, packed in own), i + 1)  # Row i of S.
        least -= product.pop()
        for j, weight in below[i]:
            product[j] += weight
        least -= sum(product) + sum(map(abs, product))  # Now -E, so twice its positive entries.
    return least


def _digits(number: int, count: int) -> list[int]:
    """The lowest digits, with their signs. Half a digit is lent to each, so that none borrows."""
    halves = int.from_bytes((1 << _BITS - 1).to_bytes(_BITS // 8) * count)
    lowest = ((number + halves) & ((1 << _BITS * count) - 1)) ^ halves
    digits = array("q", lowest.to_bytes(count * _BITS // 8, byteorder)).tolist()
    return digits if byteorder == "little" else digits[::-1]
