"""Eigenvalue bounds on the cut, with an optimised diagonal, and their proofs.

Let L be the Laplacian, w the vertex weights and Q the greatest sum of squared part weights. If
L - diag(y) + b w w' is positive semidefinite, with b >= 0, the cut is at least (sum(y) - b Q) / 2.
Any y and b can be made to qualify: lower y by the least eigenvalue, relative to the degrees. With
y = 0 that is the plain spectral bound. The best y and b are the multipliers of

    minimise the sum of weight(u, v) |x_u - x_v|^2  over unit vectors with |sum of w x|^2 <= Q,

which is solved in a few dimensions (Burer and Monteiro), one vertex at a time (the mixing method).
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse import csgraph, linalg

from tightcut.certificates.gnn.spectral import MAX_SPECTRAL_VERTICES, most_squared_weight
from tightcut.instances.gnn.graph import integers, packed
from tightcut.schedules.gnn.solution import SpectralProof
from tightcut.solvers.clock import Clock
from tightcut.solvers.gnn.partitioning.weighted import WeightedGraph
from tightcut.solvers.kernel import Floats, Indices, kernel

# The vectors' dimension. The passes read so many numbers in all, which takes a second or two.
_RANK, _WORK, _LEAST_PASSES, _MOST_PASSES = 12, 1_500_000_000, 60, 400
_MOST_GAIN = 4  # The optimised bound is seldom more times the plain one.
_STIFFNESS = 1.25  # The penalty must exceed b, and more than that only slows the passes.
_OVERSHOOT = 0.6  # Successive over-relaxation, which moves smooth errors faster.
_LANCZOS_WORK, _LEAST_STEPS, _MOST_STEPS, _STEPS_PER_LOOK = 300_000_000, 30, 300, 10
_LEAST_ENTRIES_FOR_THREADS = 2_000_000
# Lanczos may not have converged, so the diagonal is lowered by these shares of the bound in turn,
# until the factor shows that it is enough.
_MARGINS = (0.001, 0.01, 0.05, 0.25)
_ROUNDING_LOSS = 0.002  # The share of the bound that the factor's last digits may cost.
_MOST_ENTRIES = 3_000_000  # Of a factor: some 15 MB of file.
_MOST_EDGES_FOR_A_FACTOR = 500_000  # Beyond this even finding the order takes too long.
# The checker handles a digit of a packed column in about 5 ns, and an entry of a row in 60.
_DIGIT_SECONDS, _ENTRY_SECONDS = 5e-9, 6e-8


class Estimate(NamedTuple):
    """A bound in floating point, which nothing has proved, and the diagonal y that gives it."""

    bound: float
    diagonal: Floats


def estimate_bound(weighted: WeightedGraph, cut: int, clock: Clock, to_beat: float = 0) -> Estimate:
    """The plain bound, or the optimised one if the graph is small enough and it is better.

    Nothing is optimised where that could hardly raise the bound above `to_beat`.
    """
    problem, links = weighted.problem, weighted.links
    shares = weighted.loads / (problem.total_weight or 1)
    room = most_squared_weight(problem) / (problem.total_weight or 1) ** 2
    if not 0 < room < 1:
        return Estimate(0.0, shares)
    degrees, most_b = weighted.strengths, 2 * cut / (1 - room)  # This b would prove the cut.
    norms = _norms(weighted)

    def qualified(diagonal: Floats, b: float, least_sum: float = -math.inf) -> Estimate:
        clock.report("bounding by eigenvalues")
        matrix = links, degrees - diagonal, b, shares, norms
        futile = (least_sum - diagonal.sum()) / norms.sum()
        least = _least_eigenvalue(*matrix, futile, clock.overtime())
        lowered = diagonal + norms * least
        return Estimate(float(lowered.sum() - b * room) / 2, lowered)

    # Each small component would give an eigenvalue of 0, so it is lifted above all the others.
    components = csgraph.connected_components(links, directed=False)[1]
    lifted = -2 * norms * (components != np.bincount(components, degrees).argmax())
    # If the weights were the degrees, the best b would be sum(y), and give sum(y) (1 - Q) / 2.
    least_sum = 2 * to_beat / _MOST_GAIN / (1 - room) if to_beat else -math.inf
    estimates = [qualified(lifted, most_b, least_sum)]
    if estimates[0].diagonal.sum() < least_sum:
        return estimates[0]
    if clock.seconds_left:
        estimates.append(qualified(lifted, max(float(estimates[0].diagonal.sum()), most_b / 100)))
    passes = min(_WORK // (_RANK * (links.nnz + len(shares))), _MOST_PASSES)
    may_win = _MOST_GAIN * max(0, *(estimate.bound for estimate in estimates)) >= to_beat
    if passes >= _LEAST_PASSES and may_win and clock.seconds_left:
        diagonal, b = _multipliers(links, shares, room, _STIFFNESS * most_b, passes, clock)
        estimates.append(qualified(diagonal - 2 * norms * (degrees + shares == 0), b))
    return max(estimates, key=lambda estimate: estimate.bound)


def _norms(weighted: WeightedGraph) -> Floats:
    """The degrees, but positive. A vertex without edges counts by its weight, if it has any."""
    degrees, shares = weighted.strengths, weighted.loads / weighted.problem.total_weight
    return np.where(degrees > 0, degrees, shares * degrees.sum() / 10 + 1e-6)


def _multipliers(
    links: Any, shares: Floats, room: float, stiffness: float, passes: int, clock: Clock
) -> tuple[Floats, float]:
    """y and b. The weighted sum is held at a length of sqrt(Q), by an augmented Lagrangian."""
    vectors = np.random.default_rng(0).standard_normal((len(shares), _RANK))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    wanted, force = math.sqrt(room) * np.eye(_RANK)[0], np.zeros(_RANK)
    rows = integers(links.indptr), integers(links.indices), links.data
    for done in range(passes):
        if not clock.seconds_left:
            break
        clock.report("optimising the diagonal", done / passes)
        pull = force + stiffness * (shares @ vectors - wanted)
        _mix(*rows, shares, stiffness, pull, vectors, np.zeros(_RANK))
        force += stiffness * (shares @ vectors - wanted) / 2
    b = max(float(force @ wanted) / room, 0.0)
    slopes = np.outer(shares, b * wanted) - links @ vectors
    return links.sum(axis=1) + np.sum(slopes * vectors, axis=1), b


@kernel(compile_seconds=1, steps=lambda costs: _RANK * len(costs) * _MOST_PASSES)
def _mix(
    offsets: Indices,
    neighbours: Indices,
    costs: Floats,
    shares: Floats,
    stiffness: float,
    pull: Floats,
    vectors: Floats,
    best: Floats,
) -> None:
    """Each vector in turn takes its best direction. `pull` is the slope in the weighted sum."""
    for v in range(len(shares)):
        for r in range(len(pull)):
            best[r] = shares[v] * (stiffness * shares[v] * vectors[v, r] - pull[r])
        for slot in range(offsets[v], offsets[v + 1]):
            u, cost = neighbours[slot], costs[slot]
            for r in range(len(pull)):
                best[r] += cost * vectors[u, r]
        before, after = 0.0, 0.0
        for r in range(len(pull)):
            before += best[r] * best[r]
        if before > 0:
            for r in range(len(pull)):
                aim = (1 + _OVERSHOOT) * best[r] / math.sqrt(before)
                best[r] = aim - _OVERSHOOT * vectors[v, r]
                after += best[r] * best[r]
            for r in range(len(pull)):
                turned = best[r] / math.sqrt(after)
                pull[r] += stiffness * shares[v] * (turned - vectors[v, r])
                vectors[v, r] = turned


def _least_eigenvalue(
    links: Any,
    diagonal: Floats,
    b: float,
    shares: Floats,
    norms: Floats,
    futile: float,
    clock: Clock,
) -> float:
    """Of diag(diagonal) - links + b w w', relative to `norms`: by Lanczos, less its residual.

    If the time runs out, or the eigenvalue is seen to be below `futile`, the value is one that no
    eigenvalue is below (Gershgorin).
    """
    from scipy.linalg import eigh_tridiagonal, eigvalsh_tridiagonal

    scaling, count, blocks = norms**-0.5, len(norms), _in_blocks(links)
    steps = min(max(_LANCZOS_WORK // (links.nnz + 30 * count), _LEAST_STEPS), _MOST_STEPS)
    vector, previous = np.random.default_rng(0).standard_normal(count), np.zeros(count)
    vector /= np.linalg.norm(vector)
    alphas: list[float] = []
    betas = [0.0]
    while len(alphas) < steps and (not alphas or betas[-1] > 1e-9):
        is_due = len(alphas) % _STEPS_PER_LOOK == _STEPS_PER_LOOK - 1
        is_futile = is_due and eigvalsh_tridiagonal(alphas, betas[1:-1])[0] < futile
        if is_futile or not clock.seconds_left:
            return float(np.min((diagonal - links.sum(axis=1)) / norms))
        x = scaling * vector
        image = scaling * (diagonal * x - _times(blocks, x) + b * (shares @ x) * shares)
        alphas.append(float(image @ vector))
        image -= alphas[-1] * vector + betas[-1] * previous
        betas.append(float(np.linalg.norm(image)))
        vector, previous = image / max(betas[-1], 1e-300), vector
    values, vectors = eigh_tridiagonal(alphas, betas[1:-1])
    copies = values <= values[0] + 1e-9  # Rounding repeats a value that has converged.
    return float(values[0] - betas[-1] * np.abs(vectors[-1, copies]).min())


def _in_blocks(links: Any) -> list[Any]:
    """The rows, in a block for each thread. A large product waits on memory, so it gets two."""
    if links.nnz < _LEAST_ENTRIES_FOR_THREADS:
        return [links]
    blocks, count = [], links.shape[0]
    middle = int(np.searchsorted(links.indptr, links.nnz // 2))
    for first, last in ((0, middle), (middle, count)):
        starts, rows = links.indptr[first : last + 1], sparse.csr_array((last - first, count))
        own = slice(starts[0], starts[-1])  # Views, where the constructor would copy.
        rows.data, rows.indices = links.data[own], links.indices[own]
        rows.indptr = starts - starts[0]
        blocks.append(rows)
    return blocks


def _times(blocks: list[Any], vector: Floats) -> Floats:
    if len(blocks) == 1:
        return np.asarray(blocks[0] @ vector)
    with ThreadPoolExecutor(len(blocks)) as pool:
        return np.concatenate([*pool.map(lambda rows: rows @ vector, blocks)])


def prove_estimate(
    weighted: WeightedGraph, estimate: Estimate, checking_seconds: float
) -> SpectralProof | None:
    """None if the factor would be too large, or would take longer than that to check."""
    count, links, degrees = len(weighted.loads), weighted.links, weighted.strengths
    if (
        estimate.bound <= 0
        or count > MAX_SPECTRAL_VERTICES
        or links.nnz > 2 * _MOST_EDGES_FOR_A_FACTOR
    ):
        return None
    symmetric: Any = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    dominant = sparse.csc_array(sparse.diags_array(degrees + 1) - links)
    # An incomplete factor that drops everything is SciPy's one way to a minimum-degree order.
    rough = linalg.spilu(dominant, 1.0, 1.0, permc_spec="MMD_AT_PLUS_A", **symmetric)
    order = np.argsort(rough.perm_c)
    links = links[order][:, order]
    scratch = np.full((2, count), -1)
    digits = _count_digits(integers(links.indptr), integers(links.indices), *scratch)
    if digits * _DIGIT_SECONDS + count**2 / 2 * _ENTRY_SECONDS > checking_seconds:
        return None
    for margin in _MARGINS:
        y = estimate.diagonal - 2 * margin * estimate.bound * _norms(weighted) / degrees.sum()
        matrix = sparse.csc_array(sparse.diags_array((degrees - y)[order]) - links)
        try:
            factors = linalg.splu(matrix, permc_spec="NATURAL", **symmetric)
        except RuntimeError:  # It is singular.
            continue
        is_symmetric = np.array_equal(factors.perm_r, factors.perm_c)
        if is_symmetric and np.sum(factors.U.diagonal() < 0) == 1:
            direction = -factors.solve(weighted.loads[order].astype(float))
            if direction @ weighted.loads[order] > 0:
                return _rounded(factors, order, direction, estimate.bound)
    return None


@kernel(compile_seconds=0.2, steps=lambda neighbours: 30 * len(neighbours), indexes_only=True)
def _count_digits(offsets: Indices, neighbours: Indices, parents: Indices, marks: Indices) -> float:
    """The checker's work on the factor: a column's length, for each of its entries.

    Row i has an entry in each column on the way from its neighbours up the elimination tree.
    """
    entries, digits = 0, 0.0
    for i in range(len(parents)):
        marks[i] = i
        for slot in range(offsets[i], offsets[i + 1]):
            j = neighbours[slot]
            while j < i and marks[j] != i:
                marks[j], entries, digits = i, entries + 1, digits + len(parents) - j
                if parents[j] < 0:
                    parents[j] = i
                j = parents[j]
        if entries > _MOST_ENTRIES:
            return math.inf
    return digits


def _rounded(factors: Any, order: Indices, direction: Floats, bound: float) -> SpectralProof | None:
    """The factor in integers and in reverse order, so that its dense columns pack short."""
    pivots: NDArray[np.float64] = factors.U.diagonal()
    factor = sparse.csc_array((factors.L @ sparse.diags_array(np.sqrt(np.abs(pivots))))[::-1, ::-1])
    norms = np.sqrt(factor.power(2).sum(axis=1))
    # Rounding errs by about a row's norm in each of its entries of the product.
    noise = float(norms @ np.bincount(factor.indices, minlength=len(norms))) + norms.sum()
    unit = int(min(noise / (_ROUNDING_LOSS * bound) + 2**12, 2**31 / norms.max()))
    if not unit:
        return None
    factor.data = np.rint(factor.data * unit)
    factor.eliminate_zeros()
    factor.sort_indices()
    back = np.argsort(factors.perm_c)[::-1]
    whole = np.rint(direction[back] * (2**40 / np.abs(direction).max()))
    negative = len(pivots) - 1 - int(np.argmin(pivots))
    lists = order[back], np.diff(factor.indptr), factor.indices, factor.data, whole
    vertices, sizes, rows, entries, pointing = map(packed, lists)
    return SpectralProof(unit**2, vertices, sizes, rows, entries, negative, pointing)
