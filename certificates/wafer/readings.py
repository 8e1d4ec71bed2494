"""What a checked routing of one phase makes of the variables of the link MILP."""

from collections.abc import Sequence

from tightcut.certificates.changed_model import Readings
from tightcut.certificates.wafer.verdict import Verdict
from tightcut.schedules.changed_model import Key
from tightcut.schedules.wafer.solution import Goal, Solution


def network_name(word: Sequence[int]) -> str:
    """A network is named by its round, and then by the middle taken at each level."""
    return "_".join(map(str, word))


def readings(solution: Solution, _: Verdict) -> Readings:
    """Each flow is followed from its first input, through the settings."""
    problem, routing = solution.problem, solution.routing
    if (
        routing is None
        or len(problem.phases) != 1
        or solution.goal not in (Goal.ROUTE, Goal.ROUNDS)
    ):
        return {}
    use: dict[Key, int] = {}
    for number, one in enumerate(routing.phases[0]):
        for f in one.flows:
            port, word = problem.phases[0].flows[f].inputs[0], [number]
            use[f, network_name(word)] = 1
            for _level in range(problem.switch.depth):
                entered = problem.switch.at_port(tuple(word[1:]), "in", port)
                word.append(dict(one.settings[entered])[port % 2])
                use[f, network_name(word)] = 1
                port //= 2
    return {"use": use, "rounds": {(): len(routing.phases[0])}}
