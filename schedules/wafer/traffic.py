"""The kinds of communication in a training iteration, and their loads on a wafer."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from tightcut.instances.training.layout import Among, Ranks
from tightcut.instances.training.step import Exchange
from tightcut.instances.wafer.strategy import Strategy
from tightcut.schedules.wafer.link_loads import Cost, Fabric, Loads


class Traffic(NamedTuple):
    """What all the groups of a kind do at once. With no exchange, weights are streamed to them."""

    among: Among
    exchange: Exchange | None
    is_circular: bool = False

    def groups(self, strategy: Strategy) -> list[Ranks]:
        """Of workers. That of a handover is the sender, and then the stage that it sends to."""
        layout = strategy.layout
        if self.among is Among.PP:
            is_backward = self.exchange is Exchange.BACKWARD
            pairs = layout.handovers(backward=is_backward, circular=self.is_circular)
            return [sender[:1] + stage for sender, stage in pairs]
        return [group for group in layout.groups(self.among) if len(group) > 1 or not self.exchange]

    def loads(self, strategy: Strategy, fabric: Fabric) -> Loads:
        """Under the paper's algorithms, with the workers on the live NPUs in order."""
        loads = Loads(fabric)
        groups = [[fabric.seats[worker] for worker in group] for group in self.groups(strategy)]
        if self.exchange is None:
            loads.add_stream(groups)
        else:
            for group in groups:
                loads.add(self.exchange, group)
        return loads


STREAM = Traffic(Among.DP, None)
# The phases of a strategy that differ in their loads, by name.
PHASES = {
    "mp": Traffic(Among.TP, Exchange.ALLREDUCE),
    "dp": Traffic(Among.DP, Exchange.ALLREDUCE),
    "pp": Traffic(Among.PP, Exchange.FORWARD),
    "ep": Traffic(Among.EP, Exchange.ALLTOALL),
    "expert-dp": Traffic(Among.EXPERT_DP, Exchange.ALLREDUCE),
}

# The cost of one group's message, all groups running at once; or of a streamed model.
Costs = Callable[[Traffic, Strategy], Cost]


def phases_of(strategy: Strategy) -> dict[str, Traffic]:
    """Those that move data. Without experts, the replicas of the experts are those of the model."""
    names = [name for name in PHASES if name != "expert-dp" or strategy.ep > 1]
    return {name: PHASES[name] for name in names if PHASES[name].groups(strategy)}


def usual_costs(fabric: Fabric) -> Costs:
    return cache(lambda traffic, strategy: traffic.loads(strategy, fabric).cost)
