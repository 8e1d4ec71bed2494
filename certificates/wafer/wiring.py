"""Values pushed through the wired network, and the check that every flow gets its sum.

Nothing here knows of colours or paths: only micro-switches, their settings and their links.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tightcut.instances.errors import CheckError
from tightcut.instances.wafer.flows import Flow, shared_ports
from tightcut.instances.wafer.switch import SIDES, Part, Switch
from tightcut.instances.wafer.tree import Node, Tree
from tightcut.schedules.wafer.solution import Settings

Value = TypeVar("Value")
Add = Callable[[Value, Value], Value]

# Each connection that a switch makes, as the link before it and the link after, in stage order.
Circuit = Sequence[tuple[Part, Part]]

_ADDERS, _COPIERS = ("r", "rd"), ("d", "rd")


class Symbol(NamedTuple):
    """The sum of some inputs of one flow. Bit i of `terms` stands for the flow's input i."""

    flow: int
    terms: int

    def plus(self, other: "Symbol") -> "Symbol":
        if self.flow != other.flow:
            raise CheckError(f"a link carries both flow {self.flow} and flow {other.flow}")
        if self.terms & other.terms:
            raise CheckError(f"an input of flow {self.flow} is added twice")
        return Symbol(self.flow, self.terms | other.terms)


def wire(switch: Switch, settings: Settings) -> Circuit:
    """The circuit that `settings` make, if the hardware can make it."""
    for part in settings:
        if part.kind in SIDES or not switch.has(part):
            raise CheckError(f"{switch} has no micro-switch {part}")
    circuit = []
    for part in sorted(settings, key=switch.stage):
        pairs = settings[part]
        if part.kind not in _COPIERS and len({a for a, _ in pairs}) < len(pairs):
            raise CheckError(f"{part} is set to copy, which it cannot do")
        if part.kind not in _ADDERS and len({b for _, b in pairs}) < len(pairs):
            raise CheckError(f"{part} is set to add, which it cannot do")
        for a, b in pairs:
            before, after = switch.link(part, "in", a), switch.link(part, "out", b)
            if before is None or after is None:
                raise CheckError(f"{part} has no way from pin {a} to pin {b}")
            if switch.dead and (dead := switch.dead & {part, before, after}):
                raise CheckError(f"the routing uses {min(dead)}, which is dead")
            circuit.append((before, after))
    return circuit


def push(circuit: Circuit, inputs: Mapping[int, Value], add: Add[Value]) -> dict[int, Value]:
    """What arrives at each output port, given what enters at each input port."""
    on_link = {Part((), "in", port): value for port, value in inputs.items()}
    for before, after in circuit:
        if (value := on_link.get(before)) is not None:
            on_link[after] = add(on_link[after], value) if after in on_link else value
    return {
        link.number: value
        for link, value in on_link.items()
        if not link.within and link.kind == "out"
    }


def push_wafer(
    tree: Tree, circuits: Sequence[Circuit], inputs: Mapping[int, Value], add: Add[Value]
) -> dict[int, Value]:
    """What arrives at each NPU: up through the levels, and down again."""
    circuit_of = dict(zip(tree.children, circuits, strict=True))
    rising = {(Node(0, npu), 0): value for npu, value in inputs.items()}
    falling: dict[tuple[Node, int], Value] = {}
    for switch in (*circuit_of, *[*reversed(circuit_of)][1:]):
        ends = tree.ends[switch]
        heard = {
            port: (falling if end[0] == switch else rising).get(end) for port, end in ends.items()
        }
        entering = {port: value for port, value in heard.items() if value is not None}
        for port, value in push(circuit_of[switch], entering, add).items():
            if end := ends.get(port):
                (rising if end[0] == switch else falling)[end] = value
    return {node.number: value for (node, _), value in falling.items() if node.level == 0}


def check_sums(
    flows: Sequence[Flow], carry: Callable[[dict[int, Symbol], Add[Symbol]], dict[int, Symbol]]
) -> None:
    """Each output of a flow gets each of its inputs once, and no other output gets anything."""
    for first, second, side, port in shared_ports(flows):
        raise CheckError(f"flows {first} and {second} share {side}put port {port}")
    inputs, expected = dict[int, Symbol](), dict[int, Symbol]()
    for number, flow in enumerate(flows):
        inputs |= {port: Symbol(number, 1 << i) for i, port in enumerate(flow.inputs)}
        expected |= dict.fromkeys(flow.outputs, Symbol(number, (1 << len(flow.inputs)) - 1))
    arrived = carry(inputs, Symbol.plus)
    for port in sorted(expected.keys() | arrived.keys()):
        if port not in expected:
            raise CheckError(f"output {port} belongs to no flow, but gets data")
        if arrived.get(port) != expected[port]:
            raise CheckError(f"output {port} does not get the sum of flow {expected[port].flow}")


def check_settings(switch: Switch, flows: Sequence[Flow], settings: Settings) -> Circuit:
    """The circuit, if it carries these flows and nothing else."""
    circuit = wire(switch, settings)
    check_sums(flows, lambda inputs, add: push(circuit, inputs, add))
    # An idle port may hold anything, so nothing may listen to one. Nor may data go nowhere.
    fed = {Part((), "in", port) for flow in flows for port in flow.inputs}
    read = {Part((), "out", port) for flow in flows for port in flow.outputs}
    fed.update(after for _, after in circuit)
    read.update(before for before, _ in circuit)
    if loose := fed ^ read:
        raise CheckError(f"the link {min(loose)} is connected at one end only")
    return circuit
