"""Routes every phase, or proves that one cannot be and finds a minimal set of clashing flows."""

from tightcut.schedules.wafer.solution import Refutation, Routing, Solution
from tightcut.solvers.wafer.deciding import decide
from tightcut.solvers.wafer.minimal_clash import minimise
from tightcut.solvers.wafer.search import Job


def route(job: Job) -> Solution:
    problem, switch, phases = job.problem, job.problem.switch, []
    for index in range(len(problem.phases)):
        job.clock.report("routing", index / len(problem.phases))
        decision = decide(job, job.claim(index), job.clock)
        if isinstance(decision, Refutation):
            refutation, without = minimise(job, decision) if job.wants_minimal else (decision, {})
            return Solution(problem, job.goal, None, [refutation], without, job.used, job.stop)
        if decision:
            phases.append(decision.plans[0].rounds(switch))
    routing = Routing(switch.middles, phases) if len(phases) == len(problem.phases) else None
    return Solution(problem, job.goal, routing, method=job.used, stop=job.stop)
