"""Completes a partial colouring by tabu search (PartialCol, of Bloechliger and Zufferey).

An uncoloured vertex takes the colour that the fewest of its neighbours have, and those lose theirs.
For a while they may not take it back.
"""

import random
from collections import defaultdict
from collections.abc import Mapping

_TENURE = 10  # The most moves for which a colour stays barred, as is usual for this search.
_MOVES_PER_VERTEX = 20  # A sparse graph needs far fewer, so one that fails is soon given up.


def complete(
    graph: Mapping[int, set[int]],
    colours: int,
    barred: Mapping[int, set[int]],
    partial: Mapping[int, int],
    chance: random.Random,
) -> Mapping[int, int]:
    """A colour for each vertex, none of them `barred` to it; or failing that, `partial` again.

    >>> path = {0: {1}, 1: {0, 2}, 2: {1}}
    >>> found = complete(path, 2, dict.fromkeys(path, set()), {0: 0, 2: 1}, random.Random(0))
    >>> found[0] == found[2] != found[1]
    True
    """
    chosen, waiting = dict(partial), [vertex for vertex in graph if vertex not in partial]
    tabu_until: dict[tuple[int, int], int] = {}
    for move in range(_MOVES_PER_VERTEX * len(graph)):
        if not waiting:
            break
        vertex = waiting[position := chance.randrange(len(waiting))]
        holders = defaultdict(list)
        for other in graph[vertex]:
            holders[chosen.get(other)].append(other)
        allowed = [
            colour
            for colour in range(colours)
            if colour not in barred[vertex]
            and not (holders[colour] and tabu_until.get((vertex, colour), 0) > move)
        ]
        if allowed:
            colour = min(allowed, key=lambda one: (len(holders[one]), chance.random()))
            chosen[vertex], waiting[position : position + 1] = colour, holders[colour]
            for other in holders[colour]:
                del chosen[other]
                tabu_until[other, colour] = move + 1 + chance.randint(1, _TENURE)
    return partial if waiting else chosen
