"""The wafers of the FRED paper as fabrics. Rates are nominal GB/s."""

from tightcut.instances.collective.topology import Topology, TopologyBuilder
from tightcut.instances.errors import InputError

# The bandwidth from each first-level switch to the second level, and whether switches copy and add.
_TREES = {
    "fred-a": (1500, False),
    "fred-b": (1500, True),
    "fred-c": (12000, False),
    "fred-d": (12000, True),
}
FRED_PRESETS = ("fred-mesh", *_TREES)


def fred_preset(name: str, argument: str | None) -> Topology:
    """`argument` is what follows the colon, if there is one."""
    if argument is not None:
        raise InputError(f"{name} takes no size; write just {name}")
    builder = TopologyBuilder()
    gpus = [builder.add_compute(f"gpu{rank}") for rank in range(20)]
    if name == "fred-mesh":
        for rank, gpu in enumerate(gpus):
            for neighbour in gpus[rank + 4 : rank + 5] + gpus[rank + 1 : rank + 2] * (rank % 4 < 3):
                builder.add_link(gpu, neighbour, 750)
        return builder.build()
    uplink, smart = _TREES[name]
    top = builder.add_switch("l2", smart=smart)
    for group in range(5):
        builder.add_link(switch := builder.add_switch(f"l1-{group}", smart=smart), top, uplink)
        for gpu in gpus[4 * group : 4 * group + 4]:
            builder.add_link(gpu, switch, 3000)
    return builder.build()
