"""A good cut in a few passes over the links and the groups, for when there is no time for more."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from tightcut.certificates.collective.cut import cut_bound
from tightcut.instances.collective.problem import Operation, Phase, Problem
from tightcut.instances.collective.reachability import components
from tightcut.instances.collective.topology import Link
from tightcut.instances.exact import common_scale

_Side = tuple[int, bool]  # A part of the fabric, and whether the cut leads into it.


def quick_cut(problem: Problem) -> frozenset[int]:
    """The tightest of the cuts around one rank, or around all that its widest link leads to."""
    nodes = range(len(problem.topology.nodes))
    widest: dict[int, Link] = {}
    for link in problem.topology.links:
        known = widest.setdefault(link.source, link)
        if link.bandwidth is not known.bandwidth and link.bandwidth > known.bandwidth:
            widest[link.source] = link
    boxes = components(nodes, (widest[v][:2] for v in problem.topology.ranks if v in widest))
    sides = (_tightest(problem, parts) for parts in ([[node] for node in nodes], boxes))
    return min(filter(None, sides), key=partial(cut_bound, problem))


def _tightest(problem: Problem, parts: Sequence[Sequence[int]]) -> frozenset[int] | None:
    """The cut out of a part or into it with the least rate for its data, in floating point."""
    part_of = {node: number for number, part in enumerate(parts) for node in part}
    needs, rates = defaultdict[_Side, float](float), defaultdict[_Side, float](float)
    for operation in problem.operations:
        for side, share in _crossing_shares(operation, part_of):
            needs[side] += share * float(operation.size)
    for source, target, rate, _ in problem.topology.links:
        if part_of[source] != part_of[target]:
            rates[part_of[source], False] += (rough := rate.numerator / rate.denominator)
            rates[part_of[target], True] += rough
    crossed = (side for side, need in needs.items() if need > 0)
    if (best := min(crossed, key=lambda side: rates[side] / needs[side], default=None)) is None:
        return None
    return frozenset(node for node, part in part_of.items() if (part == best[0]) != best[1])


def _crossing_shares(
    operation: Operation, part_of: Mapping[int, int]
) -> Iterator[tuple[_Side, float]]:
    parts, count = [part_of[node] for node in operation.members], len(operation.members)
    if len(inside := Counter(parts)) == 1:
        return
    if operation.demands:
        for sender, row in zip(parts, operation.demands, strict=True):
            for receiver, amount in zip(parts, row, strict=True):
                if amount and sender != receiver:
                    yield from (((sender, False), float(amount)), ((receiver, True), float(amount)))
    elif operation.shards is None:
        for part, own in inside.items():
            share = 1 if operation.collective.phases else own * (count - own) / count
            yield from (((part, False), share), ((part, True), share))
    else:
        (shards, whole), held = common_scale(operation.shards), Counter[int]()
        for part, shard in zip(parts, shards, strict=True):
            held[part] += shard
        is_summed = operation.collective.phases == (Phase.REDUCE,)
        for part, own in held.items():
            yield from (((part, is_summed), own / whole), ((part, not is_summed), 1 - own / whole))
