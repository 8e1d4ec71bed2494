"""`plan`: every phase of a training step, solved and proved."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypedDict

from tightcut.certificates.collective.orbits import check_symmetry
from tightcut.certificates.collective.verdict import check
from tightcut.collective.plans.stating import (
    ModelSource,
    Overlaps,
    state_job,
    state_layout,
    state_strategy,
)
from tightcut.collective.solving import checked
from tightcut.collective.stating import state_problem
from tightcut.instances.collective.faults import Texts, with_spares_last
from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, choose, located, option
from tightcut.instances.exact import Number
from tightcut.instances.training.layout import Layout
from tightcut.instances.training.step import MIRRORS, Sharding
from tightcut.instances.training.traffic import Together, groups_of, phase_name
from tightcut.reports.collective.design.plan import Plan
from tightcut.reports.collective.result import Result
from tightcut.schedules.status import Status, Stop
from tightcut.solvers.clock import Clock, OutOfTimeError, Progress, now
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.baselines.rank_order import RANK_ORDER, in_rank_order
from tightcut.solvers.collective.baselines.routing import NoRouteError
from tightcut.solvers.collective.graphs.quick_cut import quick_cut
from tightcut.solvers.collective.graphs.reversal import reversed_solution
from tightcut.solvers.collective.repair.mending import DETOURS, relieved
from tightcut.solvers.collective.search import MethodName, Options, Search
from tightcut.solvers.collective.symmetry.finder import find_symmetry

_MOST_PLAIN_RANKS = 2048  # Beyond, listing a plain schedule takes longer than solving by symmetry.
_MANY_SENDS, _MOST_SENDS = 100, 4096


class Routing(TypedDict):
    """The options of a problem that say which ways its data may take."""

    relay: bool
    native_routes: bool


def plan(
    topology: TopologySource,
    model: ModelSource | None = None,
    *,
    tp: int = 1,
    dp: int | None = None,
    pp: int = 1,
    ep: int = 1,
    order: str | Sequence[str] = "tp-ep-dp-pp",
    sharding: str = "ddp",
    global_batch: int | None = None,
    microbatch_size: int | None = None,
    sequence: int | None = None,
    memory: Number | None = None,
    together: Overlaps = None,
    spare: Texts = None,
    relay: bool = False,
    native_routes: bool = True,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Plan:
    """The best schedule for each phase of a training step, with all its groups sharing the links.

    >>> [phase.name for phase in plan("dgx-a100:2", tp=8).phases]
    ['tp-allreduce', 'dp-allreduce']

    Args:
        topology: A `Topology`, or anything that `load_topology` takes.
        model: A Hugging Face config.json or its folder, a shape as the wafer family reads it, the
            contents of either, or a name such as "gpt-3". Without one, each group moves 1 GB.
        tp, dp, pp, ep: The degrees. DP takes the ranks that are left, and EP divides DP.
        order: The axes from the one that varies fastest with the rank; Megatron's by default.
        sharding: "ddp", "zero1", "zero2" or "fsdp".
        global_batch: Samples in a step, over all replicas; by default one microbatch a GPU.
        microbatch_size: The samples that a replica takes at a time; 1 by default.
        sequence: The tokens in a sample, for a config.json.
        memory: One GPU's GB; 80 by default.
        together: Phases that run together, such as "dp+pp", or a list of such sets.
        spare: GPUs or hosts that stay idle until `repair` needs them, such as "dgx-[07-08]".
        relay: Let a group's data pass through GPUs outside it, which no runtime does.
        native_routes: False allows any route between two ranks, which no runtime does either.
        time_limit: Seconds, after which the best that has been found is returned.
        progress: Called now and then with the stage and the part of it done, or None.
    """
    clock = Clock.start(time_limit, progress)
    fabric, ranks = with_spares_last(load_topology(topology), spare)
    layout = state_layout(ranks, tp, dp, pp, ep, order)
    job, assumed = None, [f"each group moves 1 GB in each phase ({option('model')})"]
    of_model = {
        "global_batch": global_batch,
        "microbatch_size": microbatch_size,
        "sequence": sequence,
        "memory": memory,
    }
    if model is not None:
        job, assumed = state_job(
            model, layout.ranks, global_batch, microbatch_size, sequence, memory
        )
    elif given := [name for name, value in of_model.items() if value is not None]:
        raise InputError(f"{option(given[0])} applies to a model; give {option('model')} too")
    strategy = state_strategy(job, layout, choose(Sharding, sharding, "sharding"), together)
    routing = Routing(relay=relay, native_routes=native_routes)
    began = now()
    problems = [phase_problem(fabric, layout, phase, routing) for phase in strategy.phases]
    reserve = now() - began  # Checking and saving take about as long again.
    results = solve_phases(strategy.phases, problems, clock, reserve)
    assumptions = *fabric.assumptions, *assumed
    return Plan(strategy, results, assumptions, spare_seconds=clock.overtime().seconds_left)


def phase_problem(fabric: Topology, layout: Layout, phase: Together, routing: Routing) -> Problem:
    with located(phase_name(phase)):
        return state_problem(fabric, None, groups=groups_of(layout, phase), **routing)


def solve_phase(
    problem: Problem, clock: Clock, *, shallow: bool | None = None, known: Result | None = None
) -> Result:
    """A result that is `known` is kept, with any better bound, unless a faster one is found."""
    if _has_many_unlike_sends(problem, clock):
        known = _plain_result(problem, clock.share(1 / 2), known, relieves=True)
        if known.status is Status.OPTIMAL:
            return replace(known, solution=replace(known.solution, stop=Stop.FINISHED))
    search = methods.start(problem, clock, Options(MethodName.AUTO, compact=True))
    methods.solve(search, shallow)
    if known:
        search.add_cut(known.solution.certificate.cut)
    if known and known.algbw and known.algbw > search.algbw:
        schedule = known.solution.schedule
        return checked(search, replace(search.solution, schedule=schedule, method=known.method))
    return checked(search)


def _has_many_unlike_sends(problem: Problem, clock: Clock) -> bool:
    """Then the linear program is slow, since it prices each on the whole fabric in every round."""
    operations = problem.operations
    if not _MANY_SENDS < len(operations) <= _MOST_SENDS or problem.has_branching_switches:
        return False
    if not all(operation.collective.is_rooted for operation in operations):
        return False
    with suppress(OutOfTimeError):
        return len({*check_symmetry(problem, find_symmetry(problem, clock)).groups}) > _MANY_SENDS
    return False


def solve_phases(
    phases: Sequence[Together], problems: Sequence[Problem], clock: Clock, reserve: float = 0
) -> tuple[Result, ...]:
    """Under a time limit each phase first gets a plain schedule, so that there is a whole plan.

    The solvers stop `reserve` seconds early, since a check cannot be cut short.
    """
    kinds = [tuple((t.among, MIRRORS.get(t.exchange, t.exchange)) for t in p) for p in phases]
    is_wanted = clock.is_limited and len(problems[0].topology.ranks) <= _MOST_PLAIN_RANKS
    plain = [_plain_result(problem, clock) if is_wanted else None for problem in problems]
    clock = clock.within(clock.seconds_left - reserve)
    solved, results = dict[Hashable, Result](), []
    for done, (kind, problem, result) in enumerate(zip(kinds, problems, plain, strict=True)):
        if kind in solved and (turned := reversed_solution(solved[kind].solution, problem)):
            result = Result(turned, check(turned))
        elif clock.seconds_left > reserve / len(problems):
            # More than an equal part of the time, since most phases end well before theirs does.
            share = clock.share(min(1, 2 / (1 + len({*kinds[done:]} - {*solved}))))
            result = solved[kind] = solve_phase(problem, share, known=result)
        results.append(result or _no_result(problem, clock))
    return tuple(results)


def _no_result(problem: Problem, clock: Clock) -> Result:
    search = Search(problem, clock, Options(MethodName.AUTO))
    search.note_time_limit()
    return checked(search)


def _plain_result(
    problem: Problem, clock: Clock, known: Result | None = None, *, relieves: bool = False
) -> Result:
    """Chains in rank order and a quick cut. If it `relieves`, overloaded links are then avoided."""
    search = Search(problem, clock, Options(MethodName.AUTO))
    schedule, method = known.solution.schedule if known else None, RANK_ORDER
    with suppress(OutOfTimeError, NoRouteError):
        schedule = schedule or in_rank_order(problem, clock.overtime())
        search.add_cut(quick_cut(problem))
        if relieves:
            schedule, method = relieved(search, schedule), DETOURS
    search.stop, method = Stop.TIME_LIMIT, method if schedule else search.method
    return checked(search, replace(search.solution, schedule=schedule, method=method))
