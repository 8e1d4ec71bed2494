"""A compact schedule written out, in time that grows with the list and not with its symmetry.

Among many groups, most elements of a symmetry move only boxes or spines that a tree does not touch.
The shifts commute, so a tree's images are found by closing them under one shift after another.
"""

from collections import Counter

from tightcut.certificates.collective.orbits import check_symmetry
from tightcut.schedules.collective.compact import CompactSchedule
from tightcut.schedules.collective.schedule import Route, Schedule, Transfer, Tree
from tightcut.schedules.collective.symmetry import Permutation, group_images
from tightcut.solvers.clock import Clock

_Image = tuple[int, tuple[int, ...]]  # A group, and routes by their numbers.


def listed(compact: CompactSchedule, most_routes: int, clock: Clock) -> Schedule | None:
    """Each distinct image once. None if they have over `most_routes` between them."""
    problem, base, symmetry = compact.problem, compact.base, compact.symmetry
    seats = check_symmetry(problem, symmetry).seats
    routes, orbit_sizes = list(base.routes), Counter(seats.values())
    numbers = {route: number for number, route in enumerate(routes)}
    shifts = [
        (group_images(problem, shift), _Moved(shift, routes, numbers)) for shift in symmetry.shifts
    ]
    trees, transfers = list[Tree](), list[Transfer]()
    parts: list[Tree | Transfer] = [*base.trees, *base.transfers]
    for part in parts:
        own = part.routes if isinstance(part, Tree) else [part.route]
        images: list[_Image] = [(part.group, tuple(numbers[routes[index]] for index in own))]
        for groups, moved in shifts:
            known, newest = set(images), images
            while (groups[newest[0][0]], tuple(map(moved.__getitem__, newest[0][1]))) not in known:
                clock.step("listing the old schedule")
                if (len(images) + len(newest)) * len(own) > most_routes:
                    return None
                newest = [(groups[g], tuple(map(moved.__getitem__, r))) for g, r in newest]
                images += newest
        most_routes -= len(images) * len(own)
        share = part.share * orbit_sizes[seats[part.group, routes[own[0]][0]]] / len(images)
        if isinstance(part, Tree):
            trees += [Tree(routes[r[0]][0], part.phase, share, r, g) for g, r in images]
        else:
            transfers += [Transfer(r[0], share, g) for g, r in images]
    return Schedule(routes, trees, transfers)


class _Moved(dict[int, int]):
    """The number of each route's image under a shift. A new image joins the `routes`."""

    def __init__(self, shift: Permutation, routes: list[Route], numbers: dict[Route, int]) -> None:
        self._shift, self._routes, self._numbers = shift, routes, numbers

    def __missing__(self, number: int) -> int:
        image = tuple(map(self._shift.__getitem__, self._routes[number]))
        self[number] = moved = self._numbers.setdefault(image, len(self._routes))
        if moved == len(self._routes):
            self._routes.append(image)
        return moved
