"""Random flows that fill a switch, from a few numbers and a seed."""

import random
from enum import StrEnum
from typing import Any

from tightcut.instances.exact import whole
from tightcut.instances.wafer.switch import MAX_PORTS


class Pattern(StrEnum):
    ALLREDUCE = "allreduce"
    SEPARATE = "separate"
    MIXED = "mixed"


def random_flows(ports: int, size: int, pattern: str, seed: int) -> dict[str, Any]:
    """Groups of `size` ports, which fill the switch. A mixed set has sizes from 1 to `size`."""
    ports, size = whole(ports, "ports", 1, MAX_PORTS), whole(size, "group", 1, MAX_PORTS)
    chance, flows = random.Random(seed), []
    inputs, outputs = chance.sample(range(ports), ports), chance.sample(range(ports), ports)
    if pattern == Pattern.ALLREDUCE:
        outputs = inputs
    while inputs and outputs:
        a, b = (chance.randint(1, size) if pattern == Pattern.MIXED else size for _ in range(2))
        flows.append({"inputs": inputs[:a], "outputs": outputs[:b]})
        inputs, outputs = inputs[a:], outputs[b:]
    return {"ports": ports, "flows": flows}
