"""The throughput LP with Edmonds' condition as cuts, which are added as they are needed.

For streams s (a phase of a group g), links e, members v and node sets X that hold a sink:

    maximise    algbw
    subject to  sum over s of use[s, e] <= bandwidth[e]
                sum over v of root_rate[g, v] = size[g] * algbw, in the shards' proportion if given
                use[s] is conserved at each node that only forwards
                sum of use[s, e] over e entering X >= sum of root_rate[g, v] over v outside X

An all-to-all among the groups has a flow for each sender, as in the flow LP.

If every link has an equal opposite and every operation is an allreduce, swapping the phases of a
solution gives another, and so does the mean of the two. Then one set of trees serves both phases,
and use[e] + use[opposite of e] = bandwidth[e] replaces the first row.
"""

from collections.abc import Sequence, Set
from fractions import Fraction

from tightcut.formulations.collective import obstacles
from tightcut.formulations.collective.streams import (
    Allocation,
    Branching,
    Stream,
    check_model_size,
    exchange_streams,
    exchange_supplies,
    positive_by_index,
    tree_streams,
)
from tightcut.instances.collective.problem import Collective, Phase, Problem
from tightcut.schedules.collective.solution import Moat
from tightcut.schedules.linear_program import Exact, LinearProgram

MAX_VARIABLES = 400_000


class CutLp:
    """Rates are in multiples of `unit`, the median bandwidth, to suit a solver's tolerances."""

    @staticmethod
    def obstacle(problem: Problem) -> str | None:
        reason = obstacles.needs_trees(problem) or obstacles.needs_no_limits(problem)
        return reason or obstacles.needs_any_trees(problem)

    def __init__(self, problem: Problem, branching: Branching = Branching.FREE) -> None:
        links = problem.topology.links
        blocks = sum(len(op.collective.phases) or len(op.members) for op in problem.operations)
        check_model_size("cut-lp", blocks * len(links), MAX_VARIABLES, "use column-generation")
        self.problem, self.program = problem, LinearProgram()
        self.unit = sorted(link.bandwidth for link in links)[len(links) // 2]
        self.is_mirrored = (
            problem.topology.is_duplex
            and all(op.collective is Collective.ALLREDUCE for op in problem.operations)
            and len({frozenset(problem.branching_switches(phase)) for phase in Phase}) == 1
        )
        streams = tree_streams(problem, branching)
        self.streams = [s for s in streams if not self.is_mirrored or s.phase is Phase.BROADCAST]
        self.algbw = self.program.add_variable(cost=-1)
        self.use = [self._link_variables(stream) for stream in self.streams]
        self.root_rate = {
            group: self._add_root_rates(group)
            for group in dict.fromkeys(stream.group for stream in self.streams)
        }
        self.flows = {
            (stream.group, sender): self._add_exchange(stream, sender)
            for stream in exchange_streams(problem)
            for sender in range(len(stream.operation.members))
        }
        self.capacity_rows = self._add_capacities()
        self.cut_rows: dict[tuple[int, frozenset[int]], int] = {}
        for index, stream in enumerate(self.streams):
            for node in stream.forwarders:
                self.program.add_row(_net_outflow(stream, node, self.use[index]), lower=0, upper=0)
            for sink in stream.sinks:
                self.add_cut(index, {sink})

    def add_cut(self, index: int, inside: Set[int]) -> bool:
        """Require stream `index` to enter a node set. Return whether the row is new."""
        stream, key = self.streams[index], (index, frozenset(inside))
        if key in self.cut_rows:
            return False
        entering = (e for n in inside for e in stream.arcs_in[n] if stream.arcs[e][0] not in inside)
        terms: dict[int, Exact] = {self.use[index][arc]: 1 for arc in entering}
        rates = dict(zip(stream.operation.members, self.root_rate[stream.group], strict=True))
        within = [rate for member, rate in rates.items() if member in inside]
        if 2 * len(within) < len(rates):  # The shorter of two ways to write the same sum.
            terms |= dict.fromkeys(within, 1) | {self.algbw: -stream.operation.size}
        else:
            terms |= {rate: -1 for member, rate in rates.items() if member not in inside}
        self.cut_rows[key] = self.program.add_row(terms, lower=0)
        return True

    def decode(self, values: Sequence[Fraction], duals: Sequence[Fraction]) -> Allocation:
        allocation = Allocation(algbw=values[self.algbw])
        for stream, use in zip(self.streams, self.use, strict=True):
            allocation.capacity[stream.group, stream.phase] = amounts = [values[j] for j in use]
            if self.is_mirrored:
                allocation.capacity[stream.group, Phase.REDUCE] = [
                    amounts[e] for e in self._opposites()
                ]
        allocation.root_rates = {
            g: [values[j] for j in rates] for g, rates in self.root_rate.items()
        }
        for key, flow in self.flows.items():
            allocation.flows[key] = positive_by_index([values[j] for j in flow])
        allocation.prices = positive_by_index([-duals[row] for row in self.capacity_rows])
        allocation.moats = [
            Moat(inside, duals[row], phase, self.streams[index].group)
            for (index, inside), row in self.cut_rows.items()
            for phase in (Phase if self.is_mirrored else [self.streams[index].phase])
            if duals[row] > 0 and self.problem.branching_switches(phase)
        ]
        return allocation

    def _link_variables(self, stream: Stream) -> list[int]:
        most = (0 if arc in stream.closed else None for arc in range(len(stream.arcs)))
        return [self.program.add_variable(0, upper) for upper in most]

    def _opposites(self) -> list[int]:
        topology = self.problem.topology
        return [topology.link_index[link.target, link.source] for link in topology.links]

    def _add_root_rates(self, group: int) -> list[int]:
        operation = self.problem.operations[group]
        rates = [self.program.add_variable() for _ in operation.members]
        sums = [(rates, Fraction(1))]
        if operation.shards is not None:
            sums = [([rate], shard) for rate, shard in zip(rates, operation.shards, strict=True)]
        for summed, part in sums:
            terms: dict[int, Exact] = {self.algbw: -part * operation.size}
            self.program.add_row(terms | dict.fromkeys(summed, 1), lower=0, upper=0)
        return rates

    def _add_exchange(self, stream: Stream, sender: int) -> list[int]:
        flow, supplies = self._link_variables(stream), exchange_supplies(stream.operation, sender)
        for node in range(stream.size):
            terms = _net_outflow(stream, node, flow) | {self.algbw: -supplies.get(node, 0)}
            self.program.add_row(terms, lower=0, upper=0)
        return flow

    def _add_capacities(self) -> list[int]:
        blocks, rows = [*self.use, *self.flows.values()], list[int]()
        opposites = self._opposites() if self.is_mirrored else []
        for index, link in enumerate(self.problem.topology.links):
            limit = link.bandwidth / self.unit
            if not self.is_mirrored:
                rows.append(
                    self.program.add_row({block[index]: 1 for block in blocks}, upper=limit)
                )
            elif opposites[index] < index:
                rows.append(rows[opposites[index]])
            else:
                terms = {block[e]: 1 for block in blocks for e in (index, opposites[index])}
                is_open = any(index not in stream.closed for stream in self.streams)
                rows.append(self.program.add_row(terms, lower=limit * is_open, upper=limit))
        return rows


def _net_outflow(stream: Stream, node: int, variables: Sequence[int]) -> dict[int, Exact]:
    leaving: dict[int, Exact] = {variables[arc]: 1 for arc in stream.arcs_out[node]}
    return leaving | {variables[arc]: -1 for arc in stream.arcs_in[node]}
