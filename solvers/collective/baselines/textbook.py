"""The textbook algorithms that go in steps, as plans on the grids that a fabric has."""

from collections.abc import Iterator
from dataclasses import dataclass

from tightcut.instances.collective.problem import Collective, Operation
from tightcut.solvers.collective.steps.grids import Axis, find_grids, shaped
from tightcut.solvers.collective.steps.lines import Dissemination, Form, Message, Relay, Rounds
from tightcut.solvers.collective.steps.plans import Plan, Stage
from tightcut.solvers.collective.steps.routes import Routes


@dataclass(frozen=True)
class AggregatedTrees(Dissemination):
    """PAT: a binomial tree from each place, the far hops first, so that they carry the least."""

    def rounds(self, form: Form) -> Rounds:
        places, rounds = range(self.length), []
        for shift in (1 << power for power in reversed(range(len(self.radices)))):
            behind = range(0, self.length - shift, 2 * shift)
            origins = (tuple((at - back) % self.length for back in behind) for at in places)
            rounds.append(
                [Message(at, (at + shift) % self.length, own) for at, own in enumerate(origins)]
            )
        return rounds


def textbook_plans(operation: Operation, routes: Routes) -> Iterator[tuple[str, Plan]]:
    """Each algorithm's name and plan. One that can be laid out in two ways comes twice."""
    kind, count, grids = operation.collective, len(operation.members), find_grids(routes)
    line = next(grid[0] for grid in grids if len(grid) == 1)
    twos = (2,) * (count - 1).bit_length()
    direct, doubling = (
        Stage(line, Dissemination(count, (count,))),
        Stage(line, Dissemination(count, twos)),
    )
    if kind is Collective.ALLTOALL:
        yield "all pairs", Plan((direct,))
        yield "Bruck", Plan((doubling,))
        for grid in (grid for grid in grids[:1] if len(grid) > 1):
            stages = tuple(map(_at_once, grid))
            yield "axis by axis", Plan(stages)
            yield "axis by axis", Plan(stages, lanes=len(stages))
        return
    if kind.is_rooted:
        yield "binomial tree", Plan((Stage(line, AggregatedTrees(count, twos)),), whole=1)
        yield "scatter and gather", Plan((direct,))
        return
    if kind is Collective.ALLREDUCE:
        yield "one-shot", Plan((direct,), whole=1)
        yield "two-shot", Plan((direct,))
    else:
        yield "all pairs", Plan((direct,))
        yield "Bruck", Plan((doubling,))
    yield "PAT", Plan((Stage(line, AggregatedTrees(count, twos)),))
    pairs = tuple(map(_at_once, shaped(line.lines[0], twos))) if count == 1 << len(twos) else ()
    for stages in dict.fromkeys((pairs, pairs[::-1])) if pairs else ():
        yield "halving and doubling", Plan(stages)
    if kind is Collective.ALLREDUCE:
        yield "halving and doubling", Plan(pairs or (doubling,), whole=len(pairs) or 1)


def _at_once(axis: Axis) -> Stage:
    """From neighbour to neighbour where the axis is wired, and otherwise to all directly."""
    wired = axis.neighbours and Relay(axis.neighbours)
    return Stage(axis, wired or Dissemination(axis.length, (axis.length,)))
