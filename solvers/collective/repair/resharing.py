"""Lets an allreduce sum less at the roots that a fault has made dear, which changes no route.

With x[r] the factor on all trees of root r, and n[e, r] the part of link e that those fill:

    minimise    sum of over[e] + slip + a little for each |x[r] - 1|
    subject to  sum over r of n[e, r] * x[r] + what other trees fill <= 1 - margin + slip + over[e]
                each allreduce keeps its size,  0 <= slip <= margin

So the links are filled only to 1 - margin if that can be done, and to 1 if it must be.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from tightcut.instances.collective.problem import Collective, Phase
from tightcut.solvers.collective.repair.patchwork import Part, Patchwork

_MOST_GROWTH = 2  # Of one root's share. Links that are emptier than 1 over this need no row.
_SLIP_COST, _CHANGE_COST = 0.5, 1e-4  # Against 1 for overload.
_ROUNDING = 1e-6  # Of each link is left free, since the shares are rounded afterwards.
_STEPS = 2**40  # Factors are made whole at this scale.


def reshare(work: Patchwork, rooms: Sequence[int], margin: float) -> None:
    by_root: dict[tuple[int, int], list[Part]] = defaultdict(list)
    for part in work.parts:
        if work.problem.operations[part.group].collective is Collective.ALLREDUCE:
            by_root[part.group, part.root].append(part)
    roots = list(by_root.values())
    fullness = np.array([load / room for load, room in zip(work.loads, rooms, strict=True)])
    rows = np.flatnonzero(fullness * _MOST_GROWTH > 1 - margin)
    scarcity = sparse.diags_array([work.scale / rooms[link] for link in rows.tolist()])
    filled = scarcity @ _link_loads(work, roots)[rows]
    totals = [sum(part.weight for part in own if part.phase is Phase.REDUCE) for own in roots]
    groups = [group for group, _ in by_root]
    sizes = sparse.csr_array(([t / max(totals) for t in totals], (groups, range(len(roots)))))

    # The variables are the rise of each x, its fall, the slip, and each link's overload.
    count, slip = len(roots), sparse.csr_array(np.ones((len(rows), 1)))
    limits = [(0.0, _MOST_GROWTH - 1.0)] * count + [(0.0, 1.0)] * count
    program: dict[str, Any] = {
        "c": [_CHANGE_COST] * 2 * count + [_SLIP_COST] + [1] * len(rows),
        "A_ub": sparse.hstack([filled, -filled, -slip, -sparse.eye_array(len(rows))]),
        "b_ub": 1 - margin - _ROUNDING - fullness[rows],
        "A_eq": sparse.hstack([sizes, -sizes, sparse.csr_array((sizes.shape[0], 1 + len(rows)))]),
        "b_eq": np.zeros(sizes.shape[0]),
        "bounds": [*limits, (0, margin), *[(0, None)] * len(rows)],
    }
    solved = linprog(**program)
    if not solved.success:
        return
    factors = np.rint((1 + solved.x[:count] - solved.x[count : 2 * count]).clip(0) * _STEPS)
    for group in set(groups):
        own = [r for r in range(count) if groups[r] == group]
        wanted = [totals[r] * int(factors[r]) for r in own]
        for r, total in zip(own, _divided(sum(totals[r] for r in own), wanted), strict=True):
            for phase in Phase:
                parts = [part for part in roots[r] if part.phase is phase]
                weights = _divided(total, [part.weight for part in parts])
                for part, weight in zip(parts, weights, strict=True):
                    part.weight = weight
    work.recount()


def _link_loads(work: Patchwork, roots: Sequence[Sequence[Part]]) -> sparse.csr_array:
    """The part of the message that each root's trees put on each link."""
    links = np.fromiter(chain.from_iterable(way.links for way in work.ways), np.int64)
    ways = np.repeat(np.arange(len(work.ways)), [len(way.links) for way in work.ways])
    on_links = sparse.csr_array(
        (np.ones(len(links)), (links, ways)), (len(work.loads), len(work.ways))
    )
    parts = list(chain(*roots))
    used = np.fromiter(chain.from_iterable(part.into.values() for part in parts), np.int64)
    counts = [len(part.into) for part in parts]
    columns = np.repeat([r for r, own in enumerate(roots) for _ in own], counts)
    weights = np.repeat([part.weight / work.scale for part in parts], counts)
    carried = sparse.csr_array((weights, (used, columns)), (len(work.ways), len(roots)))
    return sparse.csr_array(on_links @ carried)


def _divided(total: int, weights: Sequence[int]) -> list[int]:
    """Whole numbers in about this proportion. The largest takes what rounding leaves.

    >>> _divided(10, [1, 0, 2])
    [3, 0, 7]
    """
    whole = sum(weights)
    amounts = [total * weight // whole for weight in weights]
    amounts[weights.index(max(weights))] += total - sum(amounts)
    return amounts
