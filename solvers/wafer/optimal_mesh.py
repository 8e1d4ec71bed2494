"""What each kind of traffic costs on the mesh when the collective solver schedules it."""

from collections import Counter
from collections.abc import Callable, Sequence
from fractions import Fraction

from tightcut.instances.collective.problem import Group
from tightcut.instances.collective.topology import Topology, TopologyBuilder
from tightcut.instances.training.layout import Among
from tightcut.instances.training.step import Exchange
from tightcut.instances.wafer.strategy import Strategy
from tightcut.schedules.wafer.link_loads import Cost, Fabric
from tightcut.schedules.wafer.traffic import STREAM, Traffic
from tightcut.solvers.clock import DEFAULT_BUDGET_SECONDS, Clock

OPTIMAL_MESH = "fred-mesh, optimal"
_SECONDS_FOR_A_PHASE = DEFAULT_BUDGET_SECONDS / 6

# The certified algbw of groups that run at once (0 without a schedule), and whether it is optimal.
SolveGroups = Callable[[Topology, Sequence[Group], Clock], tuple[Fraction, bool]]


class OptimalMesh:
    """`is_proved` stays true while the checker has proved each schedule optimal.

    The ranks are the live NPUs. To stream there is one more, the storage, which is all the I/O
    controllers as one, so that any of them may bring any weight.
    """

    def __init__(self, mesh: Fabric, solve: SolveGroups, clock: Clock) -> None:
        self.mesh, self._solve, self._clock, self.is_proved = mesh, solve, clock, True
        self._known: dict[tuple[Group, ...], Fraction] = {}

    def cost(self, traffic: Traffic, strategy: Strategy) -> Cost:
        """The latency is the least that any schedule could have, which favours this mesh."""
        usual = traffic.loads(strategy, self.mesh).cost  # This also refuses a mesh that is cut.
        if (groups := self._groups(traffic, strategy)) not in self._known:
            is_stream, clock = traffic == STREAM, self._clock.within(_SECONDS_FOR_A_PHASE)
            algbw, is_optimal = self._solve(self._topology(is_stream), groups, clock)
            self.is_proved &= is_optimal
            # The algbw of groups counts all their messages. Streamed shards are one message.
            times = [(1 if is_stream else len(groups)) / algbw] if algbw else []
            self._known[groups] = min(times if is_optimal else [*times, usual.per_gigabyte])
        return Cost(self._known[groups], self._least_latency(traffic, strategy))

    def least_cost(self, traffic: Traffic, strategy: Strategy) -> Cost:
        """A lower bound without a solver: a receiver gets what it lacks over its own links."""
        mesh = self.mesh
        if traffic == STREAM:
            return Cost(1 / (max(1, len(mesh.controllers)) * mesh.design.io_rate))
        groups = traffic.groups(strategy)
        is_whole = traffic.among is Among.PP or traffic.exchange is Exchange.ALLREDUCE
        lacks = 1 if is_whole else 1 - Fraction(1, len(groups[0]))
        receivers = {mesh.seats[w] for group in groups for w in group[traffic.among is Among.PP :]}
        links = Counter(b for a, b in mesh.rates if a < mesh.npus)
        return Cost(lacks / (max(1, min(links[npu] for npu in receivers)) * mesh.design.mesh_rate))

    def _least_latency(self, traffic: Traffic, strategy: Strategy) -> Fraction:
        mesh, seats = self.mesh, self.mesh.seats
        pairs = ((group[0], other) for group in traffic.groups(strategy) for other in group)
        return mesh.design.latency * max(len(mesh.route(seats[a], seats[b])) for a, b in pairs)

    def _groups(self, traffic: Traffic, strategy: Strategy) -> tuple[Group, ...]:
        groups = traffic.groups(strategy)
        if traffic == STREAM:
            return tuple(Group("broadcast", (len(self.mesh.seats), *group)) for group in groups)
        collective = "broadcast" if traffic.among is Among.PP else str(traffic.exchange)
        return tuple(Group(collective, group) for group in groups)

    def _topology(self, with_storage: bool) -> Topology:
        mesh, builder = self.mesh, TopologyBuilder()
        names = {npu: builder.add_compute(mesh.names[npu]) for npu in mesh.seats}
        if with_storage:
            names |= dict.fromkeys(mesh.controllers, builder.add_compute("storage"))
        for (a, b), rate in mesh.rates.items():
            if a in names and b in names:
                builder.add_link(names[a], names[b], rate, one_way=True)
        return builder.build()
