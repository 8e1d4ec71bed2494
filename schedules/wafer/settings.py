"""From the path of each flow to the setting of each micro-switch."""

from collections import defaultdict
from collections.abc import Sequence

from tightcut.instances.wafer.flows import Flow
from tightcut.instances.wafer.switch import Part, Path, Switch
from tightcut.schedules.wafer.solution import Settings


def settings_for(switch: Switch, flows: Sequence[Flow], paths: Sequence[Path]) -> Settings:
    """Adding and copying arise where both outer pins of a micro-switch belong to one flow."""
    settings: dict[Part, list[tuple[int, int]]] = defaultdict(list)
    for flow, path in zip(flows, paths, strict=True):
        inputs, outputs = set(flow.inputs), set(flow.outputs)
        for level, middle in enumerate(path):
            within = path[:level]
            for port in inputs:
                settings[switch.at_port(within, "in", port)].append((port % 2, middle))
            for port in outputs:
                settings[switch.at_port(within, "out", port)].append((middle, port % 2))
            inputs, outputs = {port // 2 for port in inputs}, {port // 2 for port in outputs}
        settings[Part(path, "rd")] += [(a, b) for a in inputs for b in outputs]
    return dict(settings)
