"""What a checked schedule makes of the variables of the offline MILP."""

from fractions import Fraction

from tightcut.certificates.changed_model import Readings
from tightcut.certificates.jobs.verdict import Verdict
from tightcut.instances.jobs.problem import Objective
from tightcut.schedules.changed_model import Key
from tightcut.schedules.jobs.solution import Solution


def readings(solution: Solution, verdict: Verdict) -> Readings:
    """Times are seconds since the first submission."""
    problem, schedule = solution.problem, solution.schedule
    cluster, ticks = problem.cluster, problem.ticks_per_second
    taken: dict[Key, bool] = {
        (job, node): count == cluster.sizes[node] and not problem.request(job).spread
        for job, gpus in enumerate(schedule.gpus)
        for node, count in cluster.taken(gpus).items()
    }
    read: Readings = {
        "start": {(j,): Fraction(start, ticks) for j, start in enumerate(schedule.starts)},
        "fills": {key: int(is_whole) for key, is_whole in taken.items()},
        "shares": {key: int(not is_whole) for key, is_whole in taken.items()},
    }
    if solution.objective is Objective.MAKESPAN:
        return {**read, "makespan": {(): verdict.metrics.makespan}}
    return read
