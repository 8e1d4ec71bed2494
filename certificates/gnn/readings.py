"""What a checked partition makes of the variables of the splitting MILP."""

from tightcut.certificates.changed_model import Readings
from tightcut.certificates.gnn.verdict import Verdict
from tightcut.schedules.gnn.solution import Solution


def readings(solution: Solution, _: Verdict) -> Readings:
    if (parts := solution.parts) is None:
        return {}
    edges = zip(solution.problem.tails, solution.problem.heads, strict=True)
    return {
        "owns": dict.fromkeys(enumerate(parts), 1),
        "leaves": {(u, v, parts[u]): 1 for u, v in edges if parts[u] != parts[v]},
    }
