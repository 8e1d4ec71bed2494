"""Fits the allreduce by switch channels to a fabric and to the sizes that it serves."""

import math
from itertools import permutations
from typing import NamedTuple

from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.errors import InputError
from tightcut.runtimes.collective.chunks import LimitError
from tightcut.runtimes.collective.drafts import Draft, Settings, switched_draft, usual_blocks
from tightcut.runtimes.collective.mscclpp.switched import MAX_BOXES, Boxes
from tightcut.runtimes.collective.network import Fabric
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.exporting.grids import ranks_by_host
from tightcut.solvers.collective.exporting.scripts import SEARCH_MESSAGES, Passes
from tightcut.solvers.collective.exporting.styles import passes_of

_SLICES = 1 << 18, 1 << 16, 1 << 20  # Bytes of a chunk in one turn, the likeliest first.


class SwitchedPlan(NamedTuple):
    draft: Draft
    passes: Passes
    seconds: dict[int, float]


def switched_plan(
    problem: Problem, settings: Settings, fabric: Fabric, clock: Clock
) -> SwitchedPlan | None:
    """With the most blocks that fit, and the best slices that the clock lets it try."""
    if (boxes := _boxes(problem, settings, fabric)) is None:
        return None
    part, rest = divmod(settings.sizes[0], len(settings.hosts) * settings.unit)
    lanes = 1 << max(1, min(usual_blocks(settings), part)).bit_length() - 1
    lanes = lanes if rest else math.gcd(lanes, part)  # Chunks must divide a size that ranks do.
    plans, slices = list[SwitchedPlan](), list(_SLICES[: len(_SLICES) if len(boxes) > 1 else 1])
    while slices and lanes and (clock.seconds_left or not plans):
        try:
            draft = switched_draft(boxes, lanes, slices[0], settings)
        except LimitError:
            lanes //= 2
            continue
        passes, slices = passes_of(draft.program, fabric), slices[1:]
        seconds = {size: passes.seconds(size, SEARCH_MESSAGES) for size in settings.sizes}
        plans.append(SwitchedPlan(draft, passes, seconds))
    return min(plans, key=lambda plan: math.prod(plan.seconds.values()), default=None)


def _boxes(problem: Problem, settings: Settings, fabric: Fabric) -> Boxes | None:
    """The hosts, if they are alike, each has a switch that adds and copies, and rails join them."""
    if problem.operations[0].collective is not Collective.ALLREDUCE or problem.has_limits:
        return None
    boxes, topology = ranks_by_host(settings.hosts), problem.topology
    if len(boxes) > 1 and (len(boxes) > MAX_BOXES or len(boxes[0]) % 2):
        return None
    for box in boxes:
        try:
            uplink, _ = fabric.switch_links(box)[box[0]]
        except InputError:
            return None
        hub = topology.nodes[topology.links[uplink].target]
        if len(box) != len(boxes[0]) or not (hub.reduce and hub.multicast):
            return None
    rails = (pair for rail in zip(*boxes, strict=True) for pair in permutations(rail, 2))
    return boxes if all(fabric.joins(*pair) for pair in rails) else None
