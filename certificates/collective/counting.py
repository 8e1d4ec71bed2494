"""The bound on K trees per root that a proof tree gives.

The proof is checked against an integer program that is rebuilt here from the problem, so
`counting_program` is part of what is trusted.
"""

import math
from collections import defaultdict
from fractions import Fraction

from tightcut.certificates.collective.schedule import tree_unit
from tightcut.certificates.proof_tree import proved_bound
from tightcut.instances.collective.problem import Phase, Problem
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.solution import CountingProof
from tightcut.schedules.linear_program import LinearProgram

MAX_COUNTING_VARIABLES = 200_000  # The checker rebuilds the program, as Python objects.


def counting_bound(problem: Problem, proof: CountingProof) -> Fraction:
    if problem.trees_per_root is None or proof.cutoff <= 0:
        raise CheckError("a counting proof needs a number of trees per root, and a ceiling above 0")
    if counting_size(problem) > MAX_COUNTING_VARIABLES:
        raise CheckError(f"a counting proof is limited to {MAX_COUNTING_VARIABLES:,} variables")
    if proved_bound(counting_program(problem, proof.cutoff), proof.tree) is not None:
        raise CheckError("the proof tree does not rule out a schedule above its ceiling")
    return proof.cutoff


def counting_size(problem: Problem) -> int:
    (operation,) = problem.operations
    blocks = len(operation.collective.phases) * (len(operation.members) + 1)
    return blocks * len(problem.topology.links)


def counting_program(problem: Problem, cutoff: Fraction) -> LinearProgram:
    """Conditions that every K-tree schedule with an algbw above `cutoff` meets.

    The first variables are n[p, e], the number of times that the trees of phase p use link e.

    - Each tree then runs faster than y = cutoff * unit, so the n[p, e] of a link add up to less
      than bandwidth_e / y.
    - A node that only forwards is left as often as it is entered.
    - Each tree holds a path from its root to a member t. These add up to a flow within n[p, e]
      that brings t the trees of all the other roots.
    """
    (operation,), links = problem.operations, problem.topology.links
    unit = tree_unit(operation, problem.trees_per_root or 1)
    shards = zip(operation.members, operation.shards_or_equal, strict=True)
    trees_of = {member: int(shard / unit) for member, shard in shards}
    room = [math.ceil(link.bandwidth / (cutoff * unit)) - 1 for link in links]

    program = LinearProgram()
    phases = operation.collective.phases
    uses = {p: [program.add_variable(0, most, integer=True) for most in room] for p in phases}
    for link, most in enumerate(room):
        program.add_row({uses[phase][link]: 1 for phase in phases}, upper=most)

    def net_outflow(phase: Phase, variables: list[int]) -> dict[int, dict[int, int]]:
        terms: dict[int, dict[int, int]] = defaultdict(dict)
        sign = -1 if phase is Phase.REDUCE else 1
        for link, variable in zip(links, variables, strict=True):
            terms[link.source][variable], terms[link.target][variable] = sign, -sign
        return terms

    nodes = range(len(problem.topology.nodes))
    for phase in phases:
        junctions = {*operation.members, *problem.branching_switches(phase)}
        surplus = net_outflow(phase, uses[phase])
        for node in nodes:
            if node not in junctions:
                program.add_row(surplus[node], lower=0, upper=0)
        for sink in operation.members:
            flow = [program.add_variable(0, most) for most in room]
            for carried, used in zip(flow, uses[phase], strict=True):
                program.add_row({carried: 1, used: -1}, upper=0)
            surplus = net_outflow(phase, flow)
            for node in nodes:
                if node != sink:
                    supply = trees_of.get(node, 0)
                    program.add_row(surplus[node], lower=supply, upper=supply)
    return program
