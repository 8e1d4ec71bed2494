"""Checks that the parts' plans together do one mini-batch's work, and none of it twice.

The checker follows the rows through the plans, each row standing for the vertex that it holds.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, pairwise

from tightcut.instances.errors import CheckError
from tightcut.schedules.gnn.plan import NOT_CACHED, Block, IndexArray, Plan, ShuffleIndex


def check_plans(
    parts: Sequence[int],
    sample: Sequence[Block],
    plans: Sequence[Plan],
    caches: Sequence[IndexArray],
) -> None:
    """`sample` is the mini-batch as one device would run it. `caches` lists cached vertices."""
    if any(len(plan.layers) != len(sample) for plan in plans):
        raise CheckError("a plan does not have the layers of the sample")
    held = [plan.inputs.tolist() for plan in plans]
    _check_once(parts, held, sample[0].mixed.tolist(), "feature row is not loaded")
    for part, (plan, cache) in enumerate(zip(plans, caches, strict=True)):
        _check_cache(parts, part, plan, cache.tolist())
    for depth, whole in enumerate(sample):
        shuffles, blocks = zip(*(plan.layers[depth] for plan in plans), strict=True)
        for block, arrived in zip(blocks, _shuffled(held, shuffles), strict=True):
            if arrived != block.mixed.tolist():
                raise CheckError(f"layer {depth}: the rows that arrive are not the mixed frontier")
        held = [block.local.tolist() for block in blocks]
        _check_once(parts, held, whole.local.tolist(), f"vertex of layer {depth} is not computed")
        # Each vertex is computed once, so it is enough that it has the right sources.
        if dict(chain.from_iterable(map(_sources, blocks))) != dict(_sources(whole)):
            raise CheckError(f"layer {depth}: a sampled edge is not computed exactly once")


def _check_once(parts: Sequence[int], held: list[list[int]], wanted: list[int], what: str) -> None:
    if sorted(vertex for vertices in held for vertex in vertices) != sorted(wanted):
        raise CheckError(f"a {what} exactly once")
    if any(parts[vertex] != part for part, vertices in enumerate(held) for vertex in vertices):
        raise CheckError(f"a {what} by its owner")


def _check_cache(parts: Sequence[int], part: int, plan: Plan, cache: list[int]) -> None:
    if any(owner != part for owner in _picked(parts, cache)):
        raise CheckError(f"part {part} caches a vertex of another, so the caches may overlap")
    slots = {vertex: slot for slot, vertex in enumerate(cache)}
    expected = [slots.get(vertex, NOT_CACHED) for vertex in plan.inputs.tolist()]
    if plan.cache_slots.tolist() != expected:
        raise CheckError(f"part {part} looks for a row in the wrong place of its cache")


def _shuffled(held: list[list[int]], shuffles: Sequence[ShuffleIndex]) -> Iterator[list[int]]:
    """What each part holds after the exchange."""
    messages = [
        _pieces(_picked(rows, index.send.tolist()), [0, *accumulate(index.send_counts.tolist())])
        for rows, index in zip(held, shuffles, strict=True)
    ]
    if any(len(sent) != len(shuffles) for sent in messages):
        raise CheckError("a part does not have one message for each part")
    for part, index in enumerate(shuffles):
        if [len(sent[part]) for sent in messages] != index.receive_counts.tolist():
            raise CheckError(f"part {part} expects other messages than it is sent")
        rows, places = [row for sent in messages for row in sent[part]], index.receive.tolist()
        if sorted(places) != list(range(len(rows))):
            raise CheckError(f"part {part} does not give each row that arrives a place of its own")
        yield [row for _, row in sorted(zip(places, rows, strict=True))]


def _sources(block: Block) -> Iterator[tuple[int, list[int]]]:
    mixed = block.mixed.tolist()
    drawn = _pieces(_picked(mixed, block.sources.tolist()), block.offsets.tolist())
    if len(drawn) > len(mixed):
        raise CheckError("a block computes more vertices than it holds")
    return zip(mixed, map(sorted, drawn), strict=False)


def _picked(items: Sequence[int], positions: list[int]) -> list[int]:
    if positions and not 0 <= min(positions) <= max(positions) < len(items):
        raise CheckError("an index of a plan is out of range")
    return [items[position] for position in positions]


def _pieces(items: list[int], offsets: list[int]) -> list[list[int]]:
    if offsets[:1] != [0] or offsets[-1] != len(items) or offsets != sorted(offsets):
        raise CheckError("the counts of a plan do not add up to its indices")
    return [items[start:end] for start, end in pairwise(offsets)]
