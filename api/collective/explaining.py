"""`explain`, `failures` and `upgrade`: how the optimum depends on the links."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from tightcut.collective.stating import ProblemOptions, state_problem
from tightcut.instances.collective import changes
from tightcut.instances.collective.loading import TopologySource
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, located, option, quoted
from tightcut.instances.exact import Number, exact
from tightcut.instances.files import FilePath
from tightcut.reports.collective.design.explanation import Explanation
from tightcut.reports.collective.design.failures import Failure, FailureRanking
from tightcut.reports.collective.design.upgrade import Upgrade
from tightcut.schedules.status import Stop
from tightcut.solvers.backends.model_files import check_model_path
from tightcut.solvers.backends.model_files import write_model as write_program
from tightcut.solvers.clock import Clock, OutOfTimeError, Progress
from tightcut.solvers.collective.design.what_if import MAX_FLOW_RANKS, what_if
from tightcut.solvers.collective.design.widening import Widening, kinds_to_widen, widen

MAX_BUDGET = 10**12
_ANY_SCHEDULE = ("root", "shards", "demands", "groups")


def explain(
    topology: TopologySource,
    collective: str | None = None,
    *,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Explanation:
    """The limiting cut, and what widening it gains before the next one binds.

    Arguments are as for `solve`, without its limits on the shape of a schedule.
    """
    clock = Clock.start(time_limit, progress)
    fabric = what_if(_problem(topology, collective, options), clock)
    found, stop = list[Widening](), Stop.FINISHED
    try:
        for kind in kinds_to_widen(fabric):
            widening = widen(fabric, kind)
            is_gain = widening and widening.throughput.bound > fabric.base.bound
            if widening and is_gain and all(widening.changes != w.changes for w in found):
                found.append(widening)
    except OutOfTimeError:
        stop = Stop.TIME_LIMIT
    return Explanation(fabric.problem, fabric.base, found, stop)


def failures(
    topology: TopologySource,
    collective: str | None = None,
    *,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> FailureRanking:
    """Every single failure of a cable or a switch, by its loss. Arguments are as for `explain`.

    After `time_limit`, the remaining losses are only bounded.
    """
    clock = Clock.start(time_limit, progress)
    fabric = what_if(_within_size(_problem(topology, collective, options)), clock)
    outages, found = list(changes.single_outages(fabric.problem.topology)), list[Failure]()
    for outage in outages:
        clock.report("trying failures", len(found) / len(outages))
        found.append(Failure.of(outage, fabric.base, fabric.throughput(outage.changes)))
    found.sort(key=lambda failure: (-failure.loss, failure.is_exact))
    return FailureRanking(fabric.problem, fabric.base, found)


def upgrade(
    topology: TopologySource,
    collective: str | None = None,
    *,
    budget: Number,
    candidates: Sequence[Sequence[Number]] | FilePath | None = None,
    time_limit: float | None = 60,
    write_model: FilePath | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Upgrade:
    """The cables within `budget` that raise throughput most. Other arguments are as for `explain`.

    Args:
        candidates: The cables on offer, as (source, target, bandwidth, cost, most) with the last
            two optional, or as a table with those columns. By default, one more beside any cable,
            at a cost of 1.
        write_model: A .lp or .mps file for the MILP whose solution is the plan.
    """
    from tightcut.solvers.collective.design.upgrading import best_plan

    clock, limit = Clock.start(time_limit, progress), exact(budget, option("budget"))
    if not 0 <= limit <= MAX_BUDGET:
        raise InputError(
            f"{option('budget')} must be from 0 to {MAX_BUDGET:,}, not {quoted(budget)}"
        )
    if write_model is not None:
        check_model_path(write_model)
    problem = _within_size(_problem(topology, collective, options))
    offers, assumed = _candidates(problem.topology, candidates)
    noted = replace(problem.topology, assumptions=(*problem.topology.assumptions, *assumed))
    fabric = what_if(changes.with_room_for(problem, offers), clock)
    plan = best_plan(fabric, offers, limit)
    if write_model is not None:
        write_program(plan.program, write_model)
    return Upgrade(replace(problem, topology=noted), fabric.base, offers, plan, limit)


def _problem(topology: TopologySource, collective: str | None, options: ProblemOptions) -> Problem:
    for name, value in options.items():
        if value is not None and name not in _ANY_SCHEDULE:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
    return state_problem(topology, collective, **options)


def _within_size(problem: Problem) -> Problem:
    if len(problem.topology.ranks) > MAX_FLOW_RANKS:
        raise InputError(
            f"the fabric has more than the limit of {MAX_FLOW_RANKS:,} ranks for this; "
            f"choose a part with {option('keep_hosts')} or {option('ranks')}"
        )
    return problem


def _candidates(
    topology: Topology, given: Sequence[Sequence[Number]] | FilePath | None
) -> tuple[list[changes.Candidate], list[str]]:
    if given is None:
        assumed = (
            f"any cable can get another like it beside it, at a cost of 1 ({option('candidates')})"
        )
        return changes.parallel_candidates(topology), [assumed]
    if isinstance(given, str | os.PathLike):
        return changes.read_candidates(given, topology)
    if not given:
        raise InputError("there are no candidates")
    found = []
    for position, entry in enumerate(given):
        with located(f"candidates[{position}]"):
            found.append(changes.candidate(topology, entry))
    return found, []
