"""A schedule as a program for a GPU runtime, in one of several styles."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tightcut.instances.collective.problem import Problem
from tightcut.runtimes.collective.chunks import ChunkProgram, Move, Shape, in_chunks, over_limit
from tightcut.runtimes.collective.drafts import Draft, Settings, plan_draft, usual_blocks, xml_draft
from tightcut.runtimes.collective.inspection import Program
from tightcut.runtimes.collective.msccl import program as msccl
from tightcut.runtimes.collective.msccl.writer import Wiring, wire
from tightcut.runtimes.collective.mscclpp.writer import Layout, to_gpus
from tightcut.runtimes.collective.network import Fabric
from tightcut.runtimes.collective.ordering import Precedence
from tightcut.runtimes.collective.step_chunks import steps_in_chunks
from tightcut.runtimes.collective.targets import Target
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.collective.exporting import plan_timing, xml_timing
from tightcut.solvers.collective.exporting.list_scheduling import Pass
from tightcut.solvers.collective.exporting.scripts import Passes

_TURNS = 32  # Of a plan's pipeline, at the size that it is written for.
_LEAST_SLICE, _MOST_SLICE = 1 << 16, 1 << 19
_ROUNDS = 8  # Of justification. Later ones seldom gain.
_STAGGER = 0.3  # See `Pass.urgencies`.

# The orders of steps: a candidate's own or level by level; flow by flow; the first, improved.
PLAIN, STAGGERED, JUSTIFIED = range(3)


class Candidate(NamedTuple):
    """A schedule in whole `chunks`. If it was made in time, `plan` says when each move arrives.

    If it `is_in_step`, as rings are, level by level is already a good order.
    """

    schedule: Schedule
    chunks: int
    plan: Callable[[Move], float] | None = None
    is_in_step: bool = False


class Style(NamedTuple):
    """Steps take up to `length` chunks. `order` picks one of the ways to order them.

    `width` multiplies the connections, or the lanes of a plan, and `grain` a plan's slices. A
    pair's connections may work `in_series`.
    """

    protocol: str
    length: int = 1
    order: int = PLAIN
    stages: int = 1
    width: int = 1
    grain: float = 1
    in_series: bool = False


def passes_of(program: Program, fabric: Fabric) -> Passes:
    """Its time on a fabric, under its runtime's rules."""
    if isinstance(program, msccl.Algorithm):
        return xml_timing.passes_of(program, fabric)
    return plan_timing.passes_of(program, fabric)


def draft(
    problem: Problem, candidate: Candidate, style: Style, settings: Settings, fabric: Fabric
) -> Draft:
    """Raises `LimitError` if the program does not fit its runtime."""
    if candidate.chunks > msccl.MAX_OFFSET:
        raise over_limit("chunks in a buffer", candidate.chunks, msccl.MAX_OFFSET)
    collective, ranks = problem.operations[0].collective, len(problem.topology.ranks)
    shape = Shape(collective, ranks, candidate.chunks, settings.in_place)
    if candidate.schedule.sends:
        program = steps_in_chunks(problem, candidate.schedule, shape, style.length)
    else:
        program = in_chunks(problem, candidate.schedule, shape, style.length)
    if settings.target is Target.MSCCLPP:
        return _pipelined_plan(program, style, settings)
    dialect, copies = msccl.DIALECTS[settings.target], settings.instances * style.width
    wiring = wire(
        program,
        dialect,
        settings.block_limit,
        instances=copies,
        stages=style.stages,
        in_series=style.in_series,
    )
    program = _ordered(program, candidate, wiring, style, fabric, settings.sizes[0] / shape.chunks)
    return xml_draft(program, dialect, wiring, style.protocol, settings)


def _ordered(
    program: ChunkProgram,
    candidate: Candidate,
    wiring: Wiring,
    style: Style,
    fabric: Fabric,
    chunk_bytes: float,
) -> ChunkProgram:
    if candidate.is_in_step and not style.order:
        return program
    precedence, protocol = Precedence(program), msccl.PROTOCOLS[style.protocol]
    one_pass = Pass(precedence, fabric, min(chunk_bytes, protocol.payload) * protocol.inflation)
    if candidate.plan:
        times = np.array([*map(candidate.plan, program.moves)])
    else:
        times = one_pass.urgencies(_STAGGER * (style.order == STAGGERED))
    if style.order or not candidate.plan:
        lanes = dict.fromkeys(wiring.lanes, 1) if style.in_series else wiring.lanes
        room = {key: count * protocol.slots for key, count in lanes.items()}
        rounds = _ROUNDS * (style.order == JUSTIFIED)
        times = one_pass.arrival_times(times, [*map(wiring.key, program.moves)], room, rounds)
    return precedence.listed(np.argsort(times, kind="stable").tolist())


def _pipelined_plan(program: ChunkProgram, style: Style, settings: Settings) -> Draft:
    shape, levels = program.shape, program.moves[-1].level + 2
    stages = min(levels, style.stages)
    lanes = style.width << max(
        0, min(usual_blocks(settings) // stages, shape.chunks).bit_length() - 1
    )
    wanted = max(1, settings.sizes[0] // shape.chunks // _TURNS)
    slice_bytes = min(_MOST_SLICE, max(_LEAST_SLICE, 1 << wanted.bit_length() - 1))
    layout = Layout(stages, lanes, int(slice_bytes * style.grain))
    if program.has_merged_flows:
        program = replace(program, moves=Precedence(program).in_separate_flows())
    gpus, layout = to_gpus(program, settings.hosts, layout, settings.block_limit)
    return plan_draft(gpus, shape, layout, settings)
