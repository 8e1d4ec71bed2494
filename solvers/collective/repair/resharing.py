"""Puts less on the trees that a fault has made dear, which changes no route.

A bundle is one tree or, in a large allreduce, all those of a root. With d[b] the change in what
bundle b carries, and n[e, b] the part of link e that a unit of it fills:

    minimise    sum of over[e] + slip + a little for each |d[b]|
    subject to  sum over b of n[e, b] * d[b] + what is filled now <= 1 - margin + slip + over[e]
                each allreduce keeps its size, and each of its roots spreads what it sums
                in any other collective, each root keeps its shard and each pair its demand
                0 <= slip <= margin

So the links are filled only to 1 - margin if that can be done, and to 1 if it must be. A link gets
its row only once it is too full.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction
from itertools import chain

import highspy
import numpy as np
from scipy import sparse

from tightcut.instances.collective.problem import Collective, Phase
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.repair.patchwork import Part, Patchwork
from tightcut.solvers.kernel import Floats

_SLIP_COST, _CHANGE_COST = 0.5, 1e-4  # Against 1 for overload.
_ROUNDING = 1e-6  # Of each link is left free, since the shares are rounded afterwards.
_NOTHING = 1e-7  # Of a root's usual share. A bundle with less is dropped, which may free a peer.


def reshare(
    work: Patchwork, rooms: Sequence[int], margin: float, clock: Clock, *, by_tree: bool
) -> None:
    by_root = defaultdict[tuple[int, int], list[Part]](list)
    by_duty = defaultdict[Hashable, list[Part]](list)
    for part in work.parts:
        if work.problem.operations[part.group].collective is Collective.ALLREDUCE:
            by_root[part.group, part.root].append(part)
        elif by_tree:
            by_duty[_duty(work, part)].append(part)
    bundles = [*by_root.values(), *by_duty.values()]
    unit = sum(part.weight for part in chain(*bundles)) / len(bundles)
    bundles = [[part] for part in chain(*bundles)] if by_tree else bundles
    sizes = np.array([sum(part.weight for part in own) / unit for own in bundles])
    scarcity = sparse.diags_array([work.scale / room for room in rooms])
    filled = sparse.csr_array(scarcity @ _link_loads(work, bundles) @ sparse.diags_array(1 / sizes))
    spare = (
        1
        - margin
        - _ROUNDING
        - np.array([x / room for x, room in zip(work.loads, rooms, strict=True)])
    )
    changes = _least_change(filled, spare, _balances(work, bundles, by_tree), sizes, margin, clock)
    if changes is None:
        return
    factors = np.where(sizes + changes < _NOTHING, 0, 1 + changes / sizes).tolist()
    pairs = zip(bundles, factors, strict=True)
    wanted = {part: round(part.weight * Fraction(factor)) for own, factor in pairs for part in own}

    def divide(total: int, own: Sequence[Part]) -> None:
        asked = [wanted[part] for part in own]
        weights = _divided(total, asked if any(asked) else [1] * len(own))
        for part, weight in zip(own, weights, strict=True):
            part.weight = weight

    groups = defaultdict[int, list[list[list[Part]]]](list)
    for (group, _), own in by_root.items():
        groups[group].append([[part for part in own if part.phase is phase] for phase in Phase])
    for roots in groups.values():
        size = sum(part.weight for summing, _ in roots for part in summing)
        amounts = [min(sum(map(wanted.__getitem__, own)) for own in root) for root in roots]
        for root, total in zip(roots, _divided(size, amounts), strict=True):
            for own in root:
                divide(total, own)
    for own in by_duty.values():
        divide(sum(part.weight for part in own), own)
    work.recount()


def _duty(work: Patchwork, part: Part) -> Hashable:
    """Equal for the parts whose weights must keep their sum."""
    if work.problem.operations[part.group].collective is Collective.ALLREDUCE:
        return part.group
    return part.group, part.root, part.members


def _balances(
    work: Patchwork, bundles: Sequence[Sequence[Part]], by_tree: bool
) -> sparse.csr_array:
    """Rows whose changes add up to 0: each duty's, and each root's sums less what it spreads."""
    rows: dict[object, int] = {}
    entries = []
    for column, (first, *_) in enumerate(bundles):
        entries.append((1, rows.setdefault(duty := _duty(work, first), len(rows)), column))
        if by_tree and duty == first.group:
            row = rows.setdefault((first.group, first.root), len(rows))
            entries.append((1 if first.phase is Phase.REDUCE else -1, row, column))
    signs, *place = np.array(entries).T
    return sparse.csr_array((signs.astype(float), place))


def _least_change(
    filled: sparse.csr_array,
    spare: Floats,
    balances: sparse.csr_array,
    sizes: Floats,
    margin: float,
    clock: Clock,
) -> Floats | None:
    """The variables are the rise of each bundle, its fall, the slip, and each link's overload."""
    highs, count, links = highspy.Highs(), len(sizes), len(spare)
    highs.silent()
    highs.setOptionValue("presolve", "off")
    costs = np.array([_CHANGE_COST] * 2 * count + [_SLIP_COST] + [1] * links)
    most = np.concatenate([np.full(count, np.inf), sizes, [margin], np.full(links, np.inf)])
    highs.addVars(len(most), np.zeros(len(most)), most)
    highs.changeColsCost(len(costs), np.arange(len(costs), dtype=np.int32), costs)

    def add_rows(blocks: list[sparse.csr_array], lower: float, upper: Floats) -> None:
        rows = sparse.csr_array(sparse.hstack(blocks))
        starts, columns = rows.indptr[:-1].astype(np.int32), rows.indices.astype(np.int32)
        highs.addRows(
            len(upper), np.full(len(upper), lower), upper, rows.nnz, starts, columns, rows.data
        )

    add_rows([balances, -balances], 0, np.zeros(balances.shape[0]))
    slack = sparse.csr_array(
        sparse.hstack([sparse.csr_array(np.ones((links, 1))), sparse.eye_array(links)])
    )
    changes, slip, has_row = np.zeros(count), 0.0, np.zeros(links, np.bool_)
    while len(new := np.flatnonzero((filled @ changes > spare + slip) & ~has_row)):
        clock.step("choosing new shares")
        has_row[new] = True
        add_rows([filled[new], -filled[new], -slack[new]], -np.inf, spare[new])
        highs.setOptionValue("time_limit", highs.getRunTime() + clock.seconds_left)
        highs.run()
        if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        values = np.array(highs.getSolution().col_value)
        changes, slip = values[:count] - values[count : 2 * count], values[2 * count]
    return changes


def _link_loads(work: Patchwork, bundles: Sequence[Sequence[Part]]) -> sparse.csr_array:
    """The part of the message that each bundle puts on each link."""
    links = np.fromiter(chain.from_iterable(way.links for way in work.ways), np.int64)
    ways = np.repeat(np.arange(len(work.ways)), [len(way.links) for way in work.ways])
    on_links = sparse.csr_array(
        (np.ones(len(links)), (links, ways)), (len(work.loads), len(work.ways))
    )
    parts = list(chain(*bundles))
    used = np.fromiter(chain.from_iterable(part.into.values() for part in parts), np.int64)
    counts = [len(part.into) for part in parts]
    columns = np.repeat([r for r, own in enumerate(bundles) for _ in own], counts)
    weights = np.repeat([part.weight / work.scale for part in parts], counts)
    carried = sparse.csr_array((weights, (used, columns)), (len(work.ways), len(bundles)))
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
