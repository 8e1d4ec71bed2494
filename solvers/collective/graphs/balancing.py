"""Capacities for switches that could send more than they receive.

A switch that only forwards cannot use its excess, and trees are sure to exist only once the
excess is gone. The best choice of what to give up is a linear program; this is a quick one.
"""

from collections.abc import Sequence

from tightcut.solvers.collective.graphs.graph import Graph

_TRIMMING_ROUNDS = 20  # Trimming one switch can overdraw the next, and round a cycle without end.


def balanced(graph: Graph, capacity: Sequence[int]) -> list[int]:
    """Capacities with no overdrawn switch, and with every useful arc still present.

    The arcs out of each overdrawn switch are trimmed in proportion. What rounding or a cycle of
    switches leaves over is added to a path into the switch. That path may end up overloaded,
    which the checker sees as a lower algbw.
    """
    tails, heads = graph.tail.tolist(), graph.head.tolist()
    arcs_in: list[list[int]] = [[] for _ in range(graph.size)]
    arcs_out: list[list[int]] = [[] for _ in range(graph.size)]
    for arc, amount in enumerate(capacity):
        if amount:
            arcs_out[tails[arc]].append(arc)
            arcs_in[heads[arc]].append(arc)
    feeder: dict[int, int] = {}
    reached = graph.terminals.tolist()
    for node in reached:
        for arc in sorted(arcs_out[node], key=lambda arc: -capacity[arc]):
            if not graph.is_terminal[heads[arc]] and heads[arc] not in feeder:
                feeder[heads[arc]] = arc
                reached.append(heads[arc])
    is_reached = set(reached)
    kept = [
        amount if tail in is_reached else 0 for tail, amount in zip(tails, capacity, strict=True)
    ]

    def through(switch: int) -> tuple[int, int]:
        return sum(kept[a] for a in arcs_in[switch]), sum(kept[a] for a in arcs_out[switch])

    for _ in range(_TRIMMING_ROUNDS):
        for switch in graph.overdrawn_switches(kept):
            inflow, outflow = through(switch)
            for arc in arcs_out[switch]:
                kept[arc] = -(-kept[arc] * inflow // outflow)
    for switch in reversed(feeder):
        inflow, outflow = through(switch)
        kept[feeder[switch]] += max(0, outflow - inflow)
    return kept
