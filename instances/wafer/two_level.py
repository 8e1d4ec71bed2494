"""A wafer of two levels of switches, and the share of each flow that each switch carries.

A first-level switch has its k NPUs on ports 0 to k - 1 and as many uplinks on ports k to 2k - 1.
Uplink j is wired to the second-level port that has the number of the switch's NPU j.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tightcut.instances.errors import InputError
from tightcut.instances.exact import whole
from tightcut.instances.wafer.flows import Flow, Phase, Problem
from tightcut.instances.wafer.switch import MAX_MIDDLES, Switch

MAX_NPUS = 4096
MAX_SWITCH_PHASES = 1_000_000


@dataclass(frozen=True)
class Wafer:
    """The ports of the flows in `phases` are NPUs."""

    npus: int
    per_switch: int
    middles: int
    phases: tuple[Phase, ...] = ()

    @property
    def leaves(self) -> int:
        """The number of first-level switches."""
        return -(-self.npus // self.per_switch)

    @property
    def names(self) -> list[str]:
        return [*(f"l1-{leaf}" for leaf in range(self.leaves)), "l2"]

    def problems(self) -> list[Problem]:
        """What each switch has to route: the first level in order, and then the second."""
        if self.leaves * len(self.phases) > MAX_SWITCH_PHASES:
            raise InputError(f"the switches have more than {MAX_SWITCH_PHASES:,} phases in all")
        switches = [Switch(2 * self.per_switch, self.middles)] * self.leaves
        switches.append(Switch(self.npus, self.middles))
        phases: list[list[Phase]] = [[] for _ in switches]
        for name, flows in self.phases:
            shares: list[list[Flow]] = [[] for _ in switches]
            for flow in flows:
                for switch, share in self._split(flow):
                    shares[switch].append(share)
            for own, carried in zip(phases, shares, strict=True):
                own.append(Phase(name, tuple(carried)))
        return [Problem(switch, tuple(own)) for switch, own in zip(switches, phases, strict=True)]

    def _split(self, flow: Flow) -> Iterator[tuple[int, Flow]]:
        """A flow takes the uplink of its first NPU under a switch, so no two flows share one."""
        k = self.per_switch
        senders, receivers = self._by_leaf(flow.inputs), self._by_leaf(flow.outputs)
        # With all the inputs under one switch, the outputs there are served without the detour.
        near = receivers.pop(min(senders), ()) if len(senders) == 1 else ()
        for leaf, ports in senders.items():
            yield leaf, Flow(ports, (*near, k + ports[0]) if receivers else near)
        for leaf, ports in receivers.items():
            yield leaf, Flow((k + ports[0],), ports)
        if receivers:
            up, down = (
                tuple(k * leaf + ports[0] for leaf, ports in ends.items())
                for ends in (senders, receivers)
            )
            yield self.leaves, Flow(up, down)

    def _by_leaf(self, npus: Iterable[int]) -> dict[int, tuple[int, ...]]:
        ports: dict[int, tuple[int, ...]] = {}
        for leaf, port in (divmod(npu, self.per_switch) for npu in sorted(npus)):
            ports[leaf] = (*ports.get(leaf, ()), port)
        return ports


def make_wafer(npus: object, per_switch: object, middles: object) -> Wafer:
    return Wafer(
        whole(npus, "the number of NPUs", 1, MAX_NPUS),
        whole(per_switch, "the NPUs per switch", 1, MAX_NPUS),
        whole(middles, "middles", 1, MAX_MIDDLES),
    )
