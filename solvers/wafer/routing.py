"""Routes every phase, or proves that one cannot be and finds a minimal set of clashing flows."""

from tightcut.formulations.wafer.plan import Found
from tightcut.instances.wafer.switch import Path
from tightcut.schedules.wafer.solution import Claim, Refutation, Routing, Solution
from tightcut.solvers.wafer.colouring import colour, conflict_graph
from tightcut.solvers.wafer.deciding import by_colouring, by_sat, decide
from tightcut.solvers.wafer.job import Job

# The proof of minimality has a routing for each flow of the set, so it grows as the square.
MAX_MINIMAL_FLOWS = 200


def route(job: Job) -> Solution:
    problem, switch, phases = job.problem, job.problem.switch, []
    for index in range(len(problem.phases)):
        job.monitor.unlimited().step("routing", index / len(problem.phases))
        decision = decide(job, job.claim(index), job.monitor)
        if isinstance(decision, Refutation):
            refutation, without = _minimise(job, decision) if job.wants_minimal else (decision, {})
            return Solution(problem, job.goal, None, [refutation], without, job.used, job.stop)
        if decision:
            phases.append(decision.plans[0].rounds(switch))
    routing = Routing(switch.middles, phases) if len(phases) == len(problem.phases) else None
    return Solution(problem, job.goal, routing, method=job.used, stop=job.stop)


def _minimise(job: Job, refutation: Refutation) -> tuple[Refutation, dict[int, list[Path]]]:
    """Drop ever smaller runs of flows while the rest still clash.

    A flow is needed once the others have been routed without it, and that routing is the evidence.
    If the time runs out, the smallest set so far is returned with none.
    """
    untried = _nearest_first(job, refutation.claim)
    needed: dict[int, dict[int, Path]] = {}
    run = len(untried)
    while untried:
        run = max(1, min(run, len(untried) // 2))
        claim = refutation.claim._replace(flows=(*needed, *untried[:-run]))
        decision = by_colouring(job, claim) or by_sat(job, claim, job.monitor)
        if decision is None or len(needed) >= MAX_MINIMAL_FLOWS:
            return refutation, {}
        if not isinstance(decision, Found):
            refutation, kept = decision, set(decision.claim.flows)
            untried = [number for number in untried if number in kept]
            run *= 2
        elif run > 1:
            run //= 2
        else:
            (plan,) = decision.plans
            paths = (word[1:] for word in plan.words)
            needed[untried.pop()] = dict(zip(plan.numbers, paths, strict=True))
    order = refutation.claim.flows
    return refutation, {f: [paths[g] for g in order if g != f] for f, paths in needed.items()}


def _nearest_first(job: Job, claim: Claim) -> list[int]:
    """Breadth first from where colouring gets stuck, since a small clash is likely to be near."""
    flows = job.problem.phases[claim.phase].flows
    routed = colour(job.problem.switch, [flows[number] for number in claim.flows])
    order = [number for i, number in enumerate(claim.flows) if i not in routed][:1]
    graph, seen = conflict_graph(flows, claim.flows, 1), set(order)
    for number in order:
        order += sorted(graph[number] - seen)
        seen |= graph[number]
    return order + [number for number in claim.flows if number not in seen]
