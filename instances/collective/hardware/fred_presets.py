"""The wafers of the FRED paper as fabrics. Rates are nominal GB/s."""

from tightcut.instances.collective.topology import Topology, TopologyBuilder
from tightcut.instances.errors import InputError

ROWS, COLUMNS = 5, 4  # The paper's mesh.
NPUS = ROWS * COLUMNS
NPUS_PER_SWITCH = 4
IO_RATE = 128  # Of one I/O controller.

# The NPU of each I/O controller of the mesh and the step that leads inwards from it: one for each
# outward side, so a corner has two. The trees have as many, dealt out to the first-level switches.
MESH_CONTROLLERS = (
    *((row * COLUMNS, 1) for row in range(ROWS)),
    *((row * COLUMNS + COLUMNS - 1, -1) for row in range(ROWS)),
    *((column, COLUMNS) for column in range(COLUMNS)),
    *((NPUS - COLUMNS + column, -COLUMNS) for column in range(COLUMNS)),
)

# The bandwidth from each first-level switch to the second level, and whether switches copy and add.
_TREES = {
    "fred-a": (1500, False),
    "fred-b": (1500, True),
    "fred-c": (12000, False),
    "fred-d": (12000, True),
}
FRED_PRESETS = ("fred-mesh", *_TREES)


def fred_preset(name: str, argument: str | None) -> Topology:
    """`argument` is what follows the colon. "io" adds the I/O controllers, as ranks 20 to 37."""
    if argument not in (None, "io"):
        raise InputError(
            f"{name} takes no size; write {name}, or {name}:io for its I/O controllers"
        )
    builder = TopologyBuilder()
    gpus = [builder.add_compute(f"gpu{rank}") for rank in range(NPUS)]
    controllers = [builder.add_compute(f"io{i}") for i in range(len(MESH_CONTROLLERS)) if argument]
    if name == "fred-mesh":
        for rank, gpu in enumerate(gpus):
            if rank + COLUMNS < NPUS:
                builder.add_link(gpu, gpus[rank + COLUMNS], 750)
            if (rank + 1) % COLUMNS:
                builder.add_link(gpu, gpus[rank + 1], 750)
        hosts = [gpus[rank] for rank, _ in MESH_CONTROLLERS]
    else:
        uplink, smart = _TREES[name]
        top = builder.add_switch("l2", smart=smart)
        hosts = [builder.add_switch(f"l1-{i}", smart=smart) for i in range(NPUS // NPUS_PER_SWITCH)]
        for index, switch in enumerate(hosts):
            builder.add_link(switch, top, uplink)
            for gpu in gpus[NPUS_PER_SWITCH * index : NPUS_PER_SWITCH * (index + 1)]:
                builder.add_link(gpu, switch, 3000)
    for index, controller in enumerate(controllers):
        builder.add_link(controller, hosts[index % len(hosts)], IO_RATE)
    return builder.build()
