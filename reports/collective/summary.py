"""A result in a few lines of text."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING

from tightcut.certificates.collective.native import foreign_hops, route_text
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import option
from tightcut.reports.collective import fabric_text as words
from tightcut.reports.collective.bottleneck import Bottleneck
from tightcut.reports.collective.gains import gain_text
from tightcut.reports.collective.metrics import Metrics
from tightcut.reports.collective.rounds import rounds_rows
from tightcut.reports.collective.time_bound import time_bound_rows
from tightcut.reports.text import counted, decimal, first_few, labelled, percent, plain, rate
from tightcut.schedules.collective.compact import part_counts
from tightcut.schedules.collective.solution import Solution
from tightcut.schedules.status import Status, Stop

if TYPE_CHECKING:
    from tightcut.solvers.collective.baselines.schedules import Standing

_Rows = Iterator[tuple[str, str]]


def summarise(result: Metrics, standing: Standing | None) -> str:
    solution = result.solution
    title = words.title(solution.problem)
    if result.status is not Status.UNKNOWN or solution.stop is not Stop.FINISHED:
        title += f": {result.status}"
    rows = [*_times(result), *_rates(result, standing)]
    if result.bottleneck:
        rows += _limit(result.bottleneck, solution.problem.topology)
    if solution.problem.native_routes:
        rows.append(("routes", f"only those that a runtime takes{_cost_of_native_routes(result)}"))
    rows += _schedule(result)
    return "\n".join([title, *labelled(rows)])


def _times(result: Metrics) -> _Rows:
    simulation = result.simulation
    rows = simulation.rows() if simulation else []
    yield from (row for row in rows if row[0] != "gain")
    yield from rounds_rows(result.verdict.rounds) if result.verdict.rounds else ()
    if proof := result.solution.time_proof:
        yield from time_bound_rows(proof, *result.simulated_time)
    yield from (row for row in rows if row[0] == "gain")


def _rates(result: Metrics, standing: Standing | None) -> _Rows:
    solution, verdict, effort = result.solution, result.verdict, result.effort
    if result.algbw:
        busbw = f", busbw {decimal(result.busbw)} GB/s" if result.busbw else ""
        yield "algbw", rate(result.algbw) + busbw
        operations = [] if solution.problem.whole_fabric else solution.problem.operations
        groups = [
            f"{op.name} on {len(op.members)} ranks at {decimal(result.algbw * op.size)} GB/s"
            for op in operations
        ]
        alike = [f"{groups.count(text)} x {text}" for text in dict.fromkeys(groups)]
        yield from (("", text) for text in first_few(alike, 6))
        if standing and not result.simulation:
            yield from _gain(result.algbw, standing)
    if verdict.bound is None:
        yield "bound", "none: there is no certificate"
    else:
        value, covers, evidence, _ = verdict.bound
        proof = f"for {covers}, by {'' if evidence.endswith('s') else 'a '}{evidence}"
        if result.status is Status.OPTIMAL:
            yield "proved", f"optimal {proof} checked in exact arithmetic"
        elif result.status is Status.INFEASIBLE:
            yield "proved", f"there are no {covers}, by a {evidence}"
        else:
            yield "bound", f"{rate(value)}, proved {proof}"
    if result.gap and result.method == "simulation":
        yield "gap", f"{percent(result.gap)} of the bound, given up for a shorter simulated time"
    elif result.gap and solution.pace:
        yield (
            "gap",
            f"{percent(result.gap)} of the bound; your model holds the schedule to this pace",
        )
    elif result.gap:
        yield "gap", f"{percent(result.gap)} of the bound; the optimum lies in between"
    if effort.solver_bound and result.status is not Status.OPTIMAL:
        yield "unproved", f"the solver's own bound is {decimal(effort.solver_bound)} GB/s"
    is_settled = result.model is not None and result.model.status is Status.INFEASIBLE
    if (
        solution.stop is not Stop.FINISHED
        and result.status is not Status.OPTIMAL
        and not is_settled
    ):
        yield "stopped", why_stopped(solution)


def route_warning(solution: Solution) -> str | None:
    """What to tell whoever hands a runtime a schedule with routes that it would not take."""
    topology, schedule = solution.problem.topology, solution.schedule
    if not schedule or not (hop := next(foreign_hops(topology, schedule), None)):
        return None
    return (
        f"the {solution.problem.name} schedule has routes that no runtime takes, such as "
        f"{route_text(topology, hop)}, so it may miss its algbw; solve it with "
        f"{option('native_routes', True)}"
    )


def why_stopped(solution: Solution) -> str:
    if solution.problem.max_peers and solution.stop is Stop.GAVE_UP and not solution.schedule:
        return f"no way was found to join the ranks with so few peers; raise {option('max_peers')}"
    return {
        Stop.TIME_LIMIT: f"the time ran out; {option('time_limit')} sets how much there is",
        Stop.INFEASIBLE: "the solver calls the model infeasible, which is not proved",
        Stop.GAVE_UP: "the solver gave up",
    }.get(solution.stop, "none was found")


def _cost_of_native_routes(result: Metrics) -> str:
    free, bound, algbw = result.free_bound, result.bound, result.algbw
    if not free or not bound:
        return ""
    if algbw == free:
        return ", which costs nothing"
    if bound == free:
        return "; the bound is the same with any routes"
    return f"; with any, the bound is {rate(free)}, and this is {percent(1 - bound / free)} less"


def _limit(limit: Bottleneck, topology: Topology) -> _Rows:
    yield "limited by", words.bottleneck_text(limit, topology)
    yield from (("", text) for text in words.link_lines(limit.links, 8))


def _gain(algbw: Fraction, best: Standing) -> _Rows:
    yield "gain", gain_text(algbw / best.algbw, best.name, f"{decimal(best.algbw)} GB/s")
    if best.untried_rings:
        yield (
            "",
            f"rings were not packed at this size, and may reach {decimal(best.untried_rings)} GB/s",
        )


def _schedule(result: Metrics) -> _Rows:
    solution = result.solution
    if (schedule := solution.schedule) is not None:
        trees, transfers = part_counts(schedule)
        parts = [counted(trees, "tree")] if trees else []
        parts += [counted(transfers, "route")] if transfers else []
        if schedule.sends:
            parts = [
                f"{counted(len(schedule.sends), 'message')} in {counted(schedule.steps, 'step')}"
            ]
        method = f", by {plain(result.method)}" if result.method else ""
        peers = counted(result.peers or 0, "peer")
        yield "schedule", f"{' and '.join(parts)}, up to {peers} a rank{method}"
        proved = f"; this algbw is proved to need at least {result.height_bound}"
        if schedule.sends:
            proved = ""
        elif result.height == result.height_bound:
            proved = ", proved the least at this algbw"
        elif result.height_bound == 1:
            proved = ""
        problem = solution.problem
        if proved and problem.trees_per_root and problem.operations[0].shards is None:
            proved += ", if all ranks have equal shards"  # Without K trees, an allreduce is free.
        yield "height", f"{result.height}{proved}"
    if result.traffic_saved:
        yield (
            "in switches",
            f"copying and adding save {percent(result.traffic_saved)} of the traffic",
        )
    switches = "only forward"
    if solution.problem.has_branching_switches:
        switches = "copy or add where so marked"
    yield "model", f"steady-state bandwidth, no latency; switches {switches}"
