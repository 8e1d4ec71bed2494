"""What was understood of a fabric, and which presets there are."""

from dataclasses import dataclass
from typing import Any

from tightcut.instances.collective.hardware.catalogue import CATALOGUE, provenance
from tightcut.instances.collective.hardware.presets import listings
from tightcut.instances.collective.reachability import components
from tightcut.instances.collective.topology import Topology
from tightcut.instances.collective.writing import write_topology
from tightcut.instances.errors import option
from tightcut.instances.files import FilePath
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.collective.bottleneck import NamedLink
from tightcut.reports.collective.fabric_text import link_census
from tightcut.reports.text import counted, decimal, first_few, labelled, plain, table


@dataclass(frozen=True, repr=False)
class Description(Printable):
    topology: Topology

    def save(self, path: FilePath) -> None:
        """Write the fabric as .json, .graphml or .dot, whole or not at all."""
        write_topology(self.topology, path)

    def summary(self) -> str:
        topology, keys = self.topology, self.to_dict()
        ranks = [topology.names[node] for node in topology.ranks]
        switches = [node.name for node in topology.nodes if not node.is_compute]
        rows = [("ranks", ", ".join(first_few(ranks, 6)))]
        rows += [("switches", ", ".join(first_few(switches, 6)))] if switches else []
        joint = "-" if topology.is_duplex else "->"
        kinds = [
            f"{count:,} x {decimal(speed)} GB/s, such as {a} {joint} {b}"
            for count, (a, b, speed) in link_census(self._cables())
        ]
        rows += [("" if i else "cables", text) for i, text in enumerate(first_few(kinds, 12))]
        if keys["smart_switches"]:
            rows.append(("in switches", f"{keys['smart_switches']:,} copy or add"))
        elif topology.capable_switches:
            count = len(topology.capable_switches)
            rows.append(
                ("in switches", f"{count:,} could copy and add ({option('in_network', True)})")
            )
        if keys["parts"] > 1:
            apart = f"the ranks form {keys['parts']} parts that no cable joins"
            rows.append(
                ("warning", f"{apart}; choose one with {option('keep_hosts')} or {option('ranks')}")
            )
        sizes = [counted(len(ranks), "rank"), counted(len(switches), "switch", "switches")]
        head = f"{plain(topology.origin)}: {', '.join(sizes)}, {counted(keys['cables'], 'cable')}"
        return "\n".join([head, *labelled(rows)])

    def to_dict(self) -> dict[str, Any]:
        topology = self.topology
        return {
            "source": topology.origin,
            "ranks": len(topology.ranks),
            "switches": len(topology.nodes) - len(topology.ranks),
            "cables": len(self._cables()),
            "duplex": topology.is_duplex,
            "smart_switches": sum(node.multicast or node.reduce for node in topology.nodes),
            "parts": len(components(topology.ranks, (link[:2] for link in topology.links))),
            "assumptions": list(topology.assumptions),
        }

    def _cables(self) -> list[NamedLink]:
        topology, names = self.topology, self.topology.names
        return [
            NamedLink(names[link.source], names[link.target], speed)
            for link in topology.links
            if link.source < link.target or not topology.is_duplex
            for speed in topology.cables_of(link)
        ]


class Catalogue(Printable):
    def summary(self) -> str:
        presets = [(entry.form, entry.description) for entry in listings()]
        gpus = [
            (" ".join(gpu["names"]), gpu["link"], gpu["pcie"], str(gpu["links"]))
            for gpu in CATALOGUE["gpus"]
        ]
        links = [(name, entry["rate"]) for name, entry in CATALOGUE["links"].items()]
        return "\n".join(
            [
                *table(["preset", "fabric"], presets, labels=2),
                "",
                *table([option("gpu"), "link", "PCIe", "links"], gpus, labels=3),
                "",
                *table(["link (PCIe: 16 lanes)", "GB/s each way"], links),
                "",
                f"Rates are nominal. {option('json')} gives the source of each figure.",
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        def sourced(entry: dict[str, Any], *keys: str) -> dict[str, Any]:
            return {key: entry[key] for key in keys} | {"source": provenance(entry)}

        return {
            "presets": as_json([entry._asdict() for entry in listings()]),
            "gpus": [sourced(gpu, "names", "link", "links", "pcie") for gpu in CATALOGUE["gpus"]],
            "links": {name: sourced(entry, "rate") for name, entry in CATALOGUE["links"].items()},
        }
