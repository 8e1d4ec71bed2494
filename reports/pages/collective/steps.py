"""The ways that the data takes in a step schedule, as trees that its page can draw."""

from collections.abc import Iterator

from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.reports.pages.kit.drawing import short
from tightcut.schedules.collective.hops import Hops
from tightcut.schedules.collective.schedule import Schedule, Send
from tightcut.schedules.collective.steps import Pieces, buffers_in, by_step, legs_of, members_of


def traced(problem: Problem, schedule: Schedule, most: int) -> Iterator[tuple[str, Hops, bool]]:
    """For up to `most` ranks or pieces: a label, the data's tree, and whether it runs inward."""
    (operation,), names = problem.operations, problem.topology.names
    pieces, collective = Pieces(operation, schedule.pieces), operation.collective
    sums, ranks = Phase.REDUCE in collective.phases, range(len(operation.members))
    if collective is Collective.ALLTOALL:
        starts = [(rank, pieces.all) for rank in ranks]
    elif collective is Collective.ALLREDUCE:
        starts = [(rank, 1 << rank * len(schedule.pieces) // len(ranks)) for rank in ranks]
    else:
        starts = [
            (rank, 1 << piece) for rank in ranks for piece in members_of(pieces.of_rank[rank])
        ]
    steps, count = list(by_step(schedule.sends)), min(most, len(starts))
    for rank, followed in (starts[i * len(starts) // count] for i in range(count)):
        what = f"piece {followed.bit_length() - 1} {'summed at' if sums else 'from'}"
        what = what if collective.phases else "all-to-all from"
        hops = _follow(problem, schedule, steps[::-1] if sums else steps, rank, followed)
        yield f"{what} {short(names[operation.members[rank]])}", hops, sums


def _follow(
    problem: Problem, schedule: Schedule, steps: list[list[Send]], rank: int, followed: int
) -> Hops:
    """The messages that take a rank's pieces onward or, against time, that make up its sum."""
    (operation,) = problem.operations
    inward, root = Phase.REDUCE in operation.collective.phases, operation.members[rank]
    hops, stops = Hops([root], [0], [0], [()]), {(root, 0): 0}
    for step in steps:
        before, reached = stops, {}
        for send in step:
            if not send.pieces & followed or (send.origins and not send.origins >> rank & 1):
                continue
            route = schedule.routes[send.route][:: -1 if inward else 1]
            near, far = (send.writes, send.reads) if inward else (send.reads, send.writes)
            for key in ((route[0], buffer) for buffer in buffers_in(near)):
                if (stop := before.get(key)) is None:
                    continue
                for leg in legs_of(route, problem.topology):
                    hops.nodes.append(leg[-1])
                    hops.parents.append(stop)
                    hops.depths.append(hops.depths[stop] + 1)
                    hops.paths.append(leg)
                    stop = len(hops.nodes) - 1
                reached.update({(route[-1], buffer): stop for buffer in buffers_in(far)})
                if inward and not send.adds:  # What the message replaced is no part of the sum.
                    del stops[key]
        stops = stops | reached if inward else reached | stops
    return hops
