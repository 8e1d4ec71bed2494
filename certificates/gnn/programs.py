"""The integer programs that proof trees refer to. They are part of what the checker trusts."""

import math
from collections import Counter
from itertools import accumulate

from tightcut.instances.errors import CheckError
from tightcut.instances.gnn.problem import Problem
from tightcut.schedules.linear_program import LinearProgram

MAX_PROGRAM_VARIABLES = 200_000


def splitting_size(problem: Problem) -> int:
    return (len(problem.ids) + len(problem.tails)) * problem.part_count


def oversized_program(problem: Problem | None) -> str | None:
    if problem is None or (size := splitting_size(problem)) <= MAX_PROGRAM_VARIABLES:
        return None
    return f"it would have {size:,} variables, above the limit of {MAX_PROGRAM_VARIABLES:,}"


def leading_vertices(problem: Problem) -> list[int]:
    """All vertices, those with the most weight on their edges first."""
    strength = [0] * len(problem.ids)
    for u, v, weight in zip(problem.tails, problem.heads, problem.edge_weights, strict=True):
        strength[u] += weight
        strength[v] += weight
    return sorted(range(len(strength)), key=lambda vertex: -strength[vertex])


def ordered_vertices(problem: Problem) -> list[int]:
    """The vertices that name the parts: each may open only the next part that is still unused.

    Any partition can be renumbered so, which spares a search all its other numberings.
    """
    return leading_vertices(problem)[: 1 if problem.part_count == 2 else 3 * problem.part_count]


def splitting_program(problem: Problem) -> LinearProgram:
    """Variable v K + p is 1 if vertex v is in part p. Then come z[e, p] >= x[tail, p] - x[head, p].

    A cut edge has its tail in just one part that its head is not in, so the cut is the sum of
    weight(e) z[e, p].
    """
    _check_size(splitting_size(problem))
    program, parts = LinearProgram(), range(problem.part_count)
    x = [[program.add_variable(0, 1, integer=True) for _ in parts] for _ in problem.ids]
    for choices in x:
        program.add_row(dict.fromkeys(choices, 1), lower=1, upper=1)
    for p in parts:
        loads = {x[v][p]: weight for v, weight in enumerate(problem.vertex_weights) if weight}
        program.add_row(loads, upper=problem.limit)
    for u, v, weight in zip(problem.tails, problem.heads, problem.edge_weights, strict=True):
        for p in parts if weight else ():
            z = program.add_variable(0, 1, cost=weight, integer=True)
            program.add_row({z: 1, x[u][p]: -1, x[v][p]: 1}, lower=0)
    ordered = ordered_vertices(problem)
    for i, v in enumerate(ordered):
        for p in parts[1:]:
            program.add_row({x[v][p]: 1} | {x[u][p - 1]: -1 for u in ordered[:i]}, upper=0)
    return program


def weight_classes(problem: Problem) -> list[tuple[int, int]]:
    """Each vertex weight above zero, heaviest first, and how many vertices have it."""
    return sorted(Counter(filter(None, problem.vertex_weights)).items(), reverse=True)


def packing_program(problem: Problem) -> LinearProgram:
    """Balance alone. Variable c K + p counts the vertices of weight class c in part p."""
    classes, parts = weight_classes(problem), range(problem.part_count)
    _check_size(len(classes) * len(parts))
    program = LinearProgram()
    taken = [
        [program.add_variable(0, min(count, problem.limit // weight), integer=True) for _ in parts]
        for weight, count in classes
    ]
    for (_, count), row in zip(classes, taken, strict=True):
        program.add_row(dict.fromkeys(row, 1), lower=count, upper=count)
    for p in parts:
        loads = {row[p]: weight for (weight, _), row in zip(classes, taken, strict=True)}
        program.add_row(loads, upper=problem.limit)
    return program


def obstacle_to_balance(problem: Problem) -> str | None:
    """Why no partition is balanced, if counting shows it."""
    weights, limit = sorted(problem.vertex_weights, reverse=True), problem.limit
    if weights[0] > limit:
        return f"one vertex weighs {weights[0]:,}, and a part may weigh {limit:,}"
    sums = [0, *accumulate(weights)]
    for together, heaviest in enumerate(range(1, len(weights) + 1, problem.part_count), 1):
        if sums[heaviest] - sums[heaviest - together] > limit:
            return (
                f"some part gets {together:,} of the {heaviest:,} heaviest vertices, "
                f"and so weighs more than {limit:,}"
            )
    step = math.gcd(*weights) or 1
    if limit // step * step * problem.part_count < problem.total_weight:
        return f"all weights are multiples of {step:,}, so parts of {limit:,} cannot hold them"
    return None


def _check_size(variables: int) -> None:
    if variables > MAX_PROGRAM_VARIABLES:
        raise CheckError(f"a proof tree may cover {MAX_PROGRAM_VARIABLES:,} variables at most")
