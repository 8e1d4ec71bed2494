"""A few balanced trees in place of many lopsided ones.

Pricing finds extremes, such as a torus's trees that each favour one direction, and the program
mixes many of them. Here each rank instead takes its hop from whichever of those trees has the
least loaded links. Ranks keep the levels of the heaviest tree, so the result is a tree, no higher.
"""

from collections.abc import Iterator, Sequence

from tightcut.certificates.collective.orbits import Seat
from tightcut.formulations.collective.orbit_lp import Column, Path, Quotient
from tightcut.instances.collective.problem import Phase


class Blend:
    """The hops that one root's trees offer each rank. `used` has their rates, heaviest first."""

    def __init__(self, quotient: Quotient, used: Sequence[tuple[float, Column]]) -> None:
        heaviest, topology = used[0][1], quotient.problem.topology
        self.seat: Seat = heaviest.seat
        self.rate, self.phase = sum(rate for rate, _ in used), list(heaviest.paths)[-1]
        ends = [link.source for link in topology.links], [link.target for link in topology.links]
        near, far = ends[::-1] if self.phase is Phase.REDUCE else ends

        def described(path: Path) -> tuple[int, int, int]:
            hops = sum(topology.nodes[far[link]].is_compute for link in path)
            return near[path[0]], far[path[-1]], hops

        levels = {self.seat[1]: 0}
        for start, end, hops in map(described, heaviest.paths[self.phase]):
            levels[end] = levels[start] + hops
        self.height = max(levels.values())
        self.choices: dict[int, list[Path]] = {
            node: [] for node in sorted(levels, key=levels.__getitem__)[1:]
        }
        for path in dict.fromkeys(path for _, column in used for path in column.paths[self.phase]):
            start, end, hops = described(path)
            if levels[start] + hops <= levels[end]:
                self.choices[end].append(path)


def blended(
    quotient: Quotient, blends: Sequence[Blend], count: int
) -> Iterator[tuple[Blend, list[Path]]]:
    """`count` trees for each root. Ranks with the fewest choices choose first."""
    row_of, fullness = quotient.row_of, [0.0] * len(quotient.row_sizes)
    room = [
        float(rate) * size
        for rate, size in zip(quotient.bandwidths, quotient.row_sizes, strict=True)
    ]
    trees = [
        (blend, dict.fromkeys(blend.choices, Path())) for blend in blends for _ in range(count)
    ]
    turns = [(blend, tree, node) for blend, tree in trees for node in tree]
    turns.sort(key=lambda turn: len(turn[0].choices[turn[2]]))
    for blend, tree, node in turns:
        fullest = [
            max(fullness[row_of[link]] + blend.rate / room[row_of[link]] for link in path)
            for path in blend.choices[node]
        ]
        tree[node] = blend.choices[node][fullest.index(min(fullest))]
        for link in tree[node]:
            fullness[row_of[link]] += blend.rate / room[row_of[link]]
    return ((blend, list(tree.values())) for blend, tree in trees)
