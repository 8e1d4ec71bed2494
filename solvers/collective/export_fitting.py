"""Finds the schedule that `export` writes: the fastest one that suits its target."""

import math
from collections import Counter, defaultdict
from fractions import Fraction
from typing import NamedTuple

from tightcut.certificates.collective.schedule import check_schedule
from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.instances.errors import option
from tightcut.runtimes.collective.chunks import LimitError, least_chunks
from tightcut.runtimes.collective.drafts import (
    Draft,
    Settings,
)
from tightcut.runtimes.collective.network import Fabric
from tightcut.runtimes.collective.step_chunks import coarsened
from tightcut.runtimes.collective.targets import branching_switch
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.exporting.families import families
from tightcut.solvers.collective.exporting.scripts import Passes
from tightcut.solvers.collective.exporting.search import SEARCH_SHARE, ProgramSearch
from tightcut.solvers.collective.exporting.styles import Candidate
from tightcut.solvers.collective.exporting.switches import switched_plan
from tightcut.solvers.collective.limits.chunking import in_turn
from tightcut.solvers.collective.search import Options

_FINER_STEPS = 3  # Numbers of chunks in which a step schedule is tried.


class Fitted(NamedTuple):
    """A program, with its `seconds` at the sizes it is tuned for."""

    draft: Draft
    passes: Passes
    height: int
    is_solved_again: bool
    seconds: dict[int, float]
    notes: tuple[str, ...] = ()
    is_cut_short: bool = False


def fitted_program(
    problem: Problem,
    original: Schedule,
    settings: Settings,
    fabric: Fabric,
    clock: Clock,
    *,
    keep: bool,
    effort: float = 1,
) -> Fitted:
    """The fastest program that is found to fit a GPU runtime; of this very schedule, if `keep`."""
    if switch := branching_switch(problem, original):
        return _with_switches(problem, switch, settings, fabric, clock, effort, keep=keep)
    problem, original = problem.without_branching, coarsened(problem, original)
    goal = check_schedule(problem.with_any_trees, original).algbw(problem.topology)
    search = ProgramSearch(problem, float(goal), settings, fabric, clock, effort)
    least = least_chunks(problem, original)
    if keep:
        search.offer(Candidate(original, least * settings.instances))
    elif original.sends:  # Its pieces may be cut finer, if they suit the runtime at all.
        for count in [own for own in search.counts() if not own % least][:_FINER_STEPS]:
            search.offer(Candidate(original, count))
    if not keep and search.best is None:
        for_trees = clock.share(SEARCH_SHARE)
        start = solved_afresh(problem, for_trees) if original.sends else original
        search.explore(families(problem, start, settings, fabric, for_trees))
    search.restyle()
    return _best_of(search, original, keep=keep)


def as_it_is(
    problem: Problem, candidate: Candidate, fabric: Fabric, clock: Clock, settings: Settings
) -> Fitted:
    """The plainest program of a schedule, with no search."""
    search = ProgramSearch(problem.without_branching, 0, settings, fabric, clock)
    search.offer(candidate)
    return _best_of(search, candidate.schedule, keep=True)


def _best_of(search: ProgramSearch, original: Schedule, *, keep: bool) -> Fitted:
    if (best := search.best) is None:
        if search.is_cut_short:
            raise OutOfTimeError
        raise _refusal(search.refusals, keep=keep)
    return Fitted(
        best.draft,
        best.passes,
        best.usage.height,
        best.candidate.schedule is not original,
        dict(zip(search.settings.sizes, best.seconds, strict=True)),
        is_cut_short=search.is_cut_short,
    )


def solved_afresh(problem: Problem, clock: Clock) -> Schedule:
    methods.solve(search := methods.start(problem, clock, Options()))
    if search.best is None and not clock.seconds_left:
        raise OutOfTimeError
    if search.best is None:
        raise LimitError("schedules: none was found that the runtime can run")
    return search.best


def _refusal(refusals: list[LimitError], *, keep: bool) -> LimitError:
    if not refusals:
        return LimitError("schedules: none was found in chunks that divide the sizes")
    if keep:
        return LimitError(f"{refusals[-1]}; it may fit without {option('keep_schedule')}")
    return min(refusals, key=lambda refusal: refusal.needed)


def _with_switches(
    problem: Problem,
    switch: str,
    settings: Settings,
    fabric: Fabric,
    clock: Clock,
    effort: float,
    *,
    keep: bool,
) -> Fitted:
    """A plan with switch channels where they serve, and otherwise one without."""
    switched, for_switches = None, clock.share(SEARCH_SHARE)
    if found := switched_plan(problem, settings, fabric, for_switches):
        height = 1 if len(set(settings.hosts)) == 1 else 2
        note = "the switches add and copy; a rank's own part crosses its link too"
        switched = Fitted(found.draft, found.passes, height, True, found.seconds, (note,))
    if keep and switched is None:
        raise LimitError(
            f"in-switch operations: the schedule copies or adds in {switch}, but switch channels "
            f"serve only an allreduce in equal boxes; it may fit without {option('keep_schedule')}"
        )
    fits = [switched] if switched else []
    if not keep:
        plain = problem.without_branching
        try:
            start = solved_afresh(plain, clock.share(SEARCH_SHARE / 2))
            other = fitted_program(plain, start, settings, fabric, clock, keep=False, effort=effort)
        except (LimitError, OutOfTimeError):
            if not switched:
                raise
        else:
            why = "is faster" if switched else "is all that a plan can do here"
            note = f"the switches only forward, which {why}"
            fits.append(other._replace(is_solved_again=True, notes=(note,)))
    return min(fits, key=lambda fitted: math.prod(fitted.seconds.values()))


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
