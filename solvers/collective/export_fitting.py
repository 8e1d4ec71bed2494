"""Finds the schedule that `export` writes: the fastest one that suits its target."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from fractions import Fraction

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.instances.errors import option
from tightcut.runtimes.collective.chunks import LimitError, least_chunks, parts_of
from tightcut.runtimes.collective.targets import Settings, Target, Written, write_program
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.limits.chunking import in_turn, in_whole_chunks, made_shallow

# So many chunks still divide every power-of-two message of 2 KiB or more in 4-byte elements.
_USUAL_CHUNKS = 512


def fitted_program(
    problem: Problem, original: Schedule, target: Target, settings: Settings, clock: Clock
) -> tuple[Schedule, Written]:
    """The fastest schedule in usual chunks that fits a GPU runtime, and its program."""
    refusals = []
    for schedule in _candidates(problem, original, settings.instances, clock):
        try:
            return schedule, write_program(problem, schedule, target, settings)
        except LimitError as error:
            refusals.append(error)
    remedy = f"; a schedule with fewer peers may fit ({option('max_peers')})"
    raise LimitError(f"{refusals[0]}{remedy * refusals[0].fewer_peers_help}")


def kept_program(
    problem: Problem, schedule: Schedule, target: Target, settings: Settings
) -> Written:
    try:
        return write_program(problem, schedule, target, settings)
    except LimitError as error:
        raise LimitError(f"{error}; it may fit without {option('keep_schedule')}") from None


def allgather_trees(problem: Problem, schedule: Schedule, clock: Clock, *, keep: bool) -> Schedule:
    """For ForestColl's format, whose allreduce has equal shards and the same trees both ways."""
    is_allreduce = problem.operations[0].collective is Collective.ALLREDUCE
    if not is_allreduce or _is_mirrored_evenly(schedule, len(problem.topology.ranks)):
        return schedule
    if keep or problem.has_limits or not problem.topology.is_duplex:
        raise LimitError("trees: its allreduce has equal shards and the same trees both ways")
    return in_turn(problem, clock)


def _is_mirrored_evenly(schedule: Schedule, ranks: int) -> bool:
    trees: dict[Phase, Counter[object]] = {phase: Counter() for phase in Phase}
    shards: dict[int, Fraction] = defaultdict(Fraction)
    for tree in schedule.trees:
        trees[tree.phase][tree.root, tree.share, tuple(tree.routes)] += 1
        if tree.phase is Phase.REDUCE:
            shards[tree.root] += tree.share
    is_even = set(shards.values()) == {Fraction(1, ranks)}
    return is_even and trees[Phase.REDUCE] == trees[Phase.BROADCAST]


def _usual_chunk_counts(problem: Problem, instances: int) -> Iterator[int]:
    """Powers of two; for each rank, where the message has a part for each.

    Each of the `instances` takes a part of every chunk, so with more there is room for fewer.
    """
    count = parts_of(problem)
    most = max(_USUAL_CHUNKS // instances, 4 * len(problem.topology.ranks))
    while count <= most:
        yield count
        count *= 2


def _candidates(
    problem: Problem, original: Schedule, instances: int, clock: Clock
) -> Iterator[Schedule]:
    """From the fastest down, and among equals from the fewest chunks up."""

    def algbw_of(schedule: Schedule) -> Fraction:
        return check_schedule(problem.with_any_trees, schedule).algbw(problem.topology)

    counts, goal = [*_usual_chunk_counts(problem, instances)], algbw_of(original)
    if least_chunks(problem, original) in counts:
        yield original
    start = made_shallow(problem, original, clock) if original.transfers else original
    found: list[tuple[Fraction, Schedule]] = []
    for count in counts:
        clock.step(f"solving again in {count} chunks")
        schedule = in_whole_chunks(problem, start, count, clock)
        found.append((algbw := algbw_of(schedule), schedule))
        if algbw >= goal:
            break
    found.sort(key=lambda pair: -pair[0])
    fastest = found[0][0]
    for algbw, schedule in found:
        if algbw < fastest / 2:
            return  # A refusal serves better than a crawl.
        if schedule.trees and (lower := made_shallow(problem, schedule, clock)) is not schedule:
            yield lower
        yield schedule
