"""What each kind of traffic costs on the mesh when the collective solver schedules it."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache

from tightcut.instances.collective.hardware.fred_presets import NPUS, fred_preset
from tightcut.instances.collective.problem import Group
from tightcut.instances.collective.topology import Topology, TopologyBuilder
from tightcut.instances.wafer.strategy import Strategy
from tightcut.schedules.wafer.iteration import Traffic
from tightcut.solvers.clock import Clock

# The certified algbw of groups that run at once (0 without a schedule), and whether it is optimal.
SolveGroups = Callable[[Topology, Sequence[Group], Clock], tuple[Fraction, bool]]


class OptimalMesh:
    """`is_proved` stays true while the checker has proved each schedule optimal."""

    def __init__(self, solve: SolveGroups) -> None:
        self._solve, self.is_proved = solve, True
        self._known: dict[tuple[Group, ...], Fraction] = {}

    def cost(self, traffic: Traffic, strategy: Strategy) -> Fraction:
        if not (groups := _groups(traffic, strategy)):
            return Fraction(0)
        if groups not in self._known:
            is_stream = traffic is Traffic.STREAM
            algbw, is_optimal = self._solve(_mesh(is_stream), groups, Clock().budget(1 / 6))
            self.is_proved &= is_optimal
            # The algbw of groups counts all their messages. Streamed shards are one message.
            times = [(1 if is_stream else len(groups)) / algbw] if algbw else []
            if not is_optimal:
                times.append(traffic.loads(strategy, "fred-mesh").time)
            self._known[groups] = min(times)
        return self._known[groups]


def least_cost(traffic: Traffic, strategy: Strategy) -> Fraction:
    """A lower bound without a solver: a receiver gets all of its message over its own links."""
    mesh = _mesh(traffic is Traffic.STREAM)
    if traffic is Traffic.STREAM:
        return 1 / _intake(mesh, NPUS)  # Duplex links: the storage sends as fast as it can take in.
    receivers = (npu for flow in traffic.flows(strategy) for npu in flow.outputs)
    return max((1 / _intake(mesh, npu) for npu in receivers), default=Fraction(0))


def _intake(mesh: Topology, node: int) -> Fraction:
    return sum((link.bandwidth for link in mesh.links if link.target == node), Fraction(0))


def _groups(traffic: Traffic, strategy: Strategy) -> tuple[Group, ...]:
    if traffic is Traffic.STREAM:
        return tuple(Group("broadcast", (NPUS, *holders)) for holders in strategy.holders())
    return tuple(
        Group("allreduce", flow.inputs)
        if flow.inputs == flow.outputs
        else Group("broadcast", flow.inputs + flow.outputs)
        for flow in traffic.flows(strategy)
    )


@cache
def _mesh(with_storage: bool) -> Topology:
    """The storage is all the I/O controllers as one rank, so any of them may bring any weight."""
    mesh = fred_preset("fred-mesh", "io" if with_storage else None)
    builder = TopologyBuilder()
    names = [builder.add_compute(name) for name in mesh.names[: NPUS + 1]]
    for source, target, rate, _ in mesh.links:
        builder.add_link(names[min(source, NPUS)], names[min(target, NPUS)], rate, one_way=True)
    return builder.build()
