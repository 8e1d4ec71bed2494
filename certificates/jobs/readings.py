"""What a checked schedule makes of the variables of the offline MILP."""

from collections import Counter
from fractions import Fraction

from tightcut.certificates.changed_model import Readings
from tightcut.certificates.jobs.verdict import Verdict
from tightcut.instances.jobs.problem import Objective
from tightcut.schedules.changed_model import Key
from tightcut.schedules.jobs.solution import Solution


def readings(solution: Solution, verdict: Verdict) -> Readings:
    """Times are seconds since the first submission."""
    problem, schedule = solution.problem, solution.schedule
    per_node, ticks = problem.cluster.gpus_per_node, problem.ticks_per_second
    taken = Counter[Key]((j, gpu // per_node) for j, own in enumerate(schedule.gpus) for gpu in own)
    read: Readings = {
        "start": {(j,): Fraction(start, ticks) for j, start in enumerate(schedule.starts)},
        "fills": {key: int(count == per_node) for key, count in taken.items()},
        "shares": {key: int(count < per_node) for key, count in taken.items()},
    }
    if solution.objective is Objective.MAKESPAN:
        return {**read, "makespan": {(): verdict.metrics.makespan}}
    return read
