"""The options that say which fabric is meant, and what is to run on it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any

from typer import Argument, Option

import tightcut
from tightcut.cli.options import flag
from tightcut.cli.terminal import Outcome, Terminal
from tightcut.instances.errors import InputError, located, quoted

_MAX_LISTED_RANKS = 1_000_000  # Above any fabric's ranks; it stops 0-999999999 from filling memory.

_TOPOLOGY = Argument(
    metavar="TOPOLOGY",
    show_default=False,
    help="A preset such as dgx-h100:4, torus:8x8 or fat-tree:128 (`tightcut topology` lists them), "
    "or a file, which is recognised by its content. - is standard input.",
)

Remove = Annotated[
    list[str] | None, flag("NAMES", "Remove GPUs, hosts or switches, such as 'gpu3,leaf[1-2]'.")
]
SetLink = Annotated[
    list[str] | None,
    flag("A,B=RATE", "Set links to GB/s or 50%. A and B may be 'gpu*'; 'A>B' is one direction."),
]
RemoveLink = Annotated[list[str] | None, flag("A,B", "Remove links.")]


@dataclass(frozen=True)
class FabricOptions:
    """Which fabric: the keywords of `load_topology`, and changes to what it returns."""

    topology: Annotated[str, _TOPOLOGY]
    host: Annotated[
        str | None, flag("HOST", "Make each host of the network this machine: a preset or a file.")
    ] = None
    keep_hosts: Annotated[str | None, flag("NAMES", "Keep only these, such as 'dgx-[01-16]'.")] = (
        None
    )
    ranks: Annotated[str | None, flag("LIST", "Keep only these ranks, such as 0-3,6.")] = None
    remove: Remove = None
    set_link: SetLink = None
    remove_link: RemoveLink = None
    in_network: Annotated[
        bool, Option("--in-network", help="Let switches copy and add where the hardware can.")
    ] = False
    smart_switch: Annotated[
        list[str] | None, flag("NAME", "Let switches copy and add; NAME may be 'nvswitch*'.")
    ] = None
    gpu: Annotated[str | None, flag("MODEL", "Host files: the GPU, such as h100 or mi300x.")] = None
    nvlink: Annotated[str | None, flag("WIRING", "Host files: switch, direct, pairs or none.")] = (
        None
    )
    nvlink_rate: Annotated[str | None, flag("GB/S", "Host files: one NVLink or xGMI link.")] = None
    pcie_rate: Annotated[str | None, flag("GB/S", "Host files: 16 PCIe lanes.")] = None
    cpu_rate: Annotated[str | None, flag("GB/S", "Host files: the link between CPUs.")] = None
    nics: Annotated[str | None, flag("NAMES", "The NICs of --host that are on the network.")] = None
    link_rate: Annotated[
        str | None, flag("RATE", "A network cable whose rate is not given: GB/s, or 400Gbps.")
    ] = None
    oversubscription: Annotated[
        str | None, flag("R", "Slurm and Clos presets: a leaf's bandwidth down over that up.")
    ] = None
    add_root: Annotated[
        bool, Option("--add-root", help="Slurm: put one switch above the top switches.")
    ] = False
    switches: Annotated[
        str | None, flag("NAMES", "Edge lists, GraphML and GML: the nodes that are switches.")
    ] = None

    def inputs(self) -> list[str | None]:
        """The files that may be read, which no output must replace."""
        return [self.topology, self.host]

    def load(self, terminal: Terminal) -> "tightcut.Topology":
        """The fabric with its links and switches changed. What was assumed is noted."""
        loaded = terminal.work(self._loaded)
        terminal.assume(loaded.assumptions)
        return terminal.work(lambda: self._changed(loaded))

    def loader(self) -> Callable[..., "tightcut.Topology"]:
        """Loads the fabric with some options replaced, and notes nothing. A given GPU stays."""

        def load(**options: Any) -> "tightcut.Topology":
            if options and "-" in self.inputs():
                raise InputError("standard input cannot be read twice")
            options["gpu"] = self.gpu or options.get("gpu")
            return self._changed(FabricOptions._loaded(replace(self, **options)))

        return load

    def _loaded(self) -> "tightcut.Topology":
        own = ("topology", "ranks", "remove", "set_link", "remove_link", "smart_switch")
        keywords = {f.name: vars(self)[f.name] for f in fields(FabricOptions) if f.name not in own}
        return tightcut.load_topology(self.topology, ranks=parse_ranks(self.ranks), **keywords)

    def _changed(self, topology: "tightcut.Topology") -> "tightcut.Topology":
        from tightcut.instances.collective.faults import with_faults

        topology = with_faults(topology, self.remove, self.set_link, self.remove_link)
        with located("--smart-switch"):
            return topology.with_smart_switches(self.smart_switch or ())


@dataclass(frozen=True)
class OptionalFabric(FabricOptions):
    topology: Annotated[str, _TOPOLOGY] = ""


@dataclass(frozen=True)
class CollectiveOptions(FabricOptions):
    """Which fabric, and what is to run on it."""

    collective: Annotated[
        str | None,
        flag(
            "C",
            "allgather (default), reduce-scatter, allreduce, broadcast, reduce, alltoall, "
            "gather, scatter, send-receive.",
        ),
    ] = None
    root: Annotated[
        int | None, flag("RANK", "The root, if the collective has one (default 0).")
    ] = None
    shards: Annotated[str | None, flag("A,B,...", "Each rank's relative share of the data.")] = None
    demands: Annotated[str | None, flag("FILE", "An uneven all-to-all, as CSV or JSON.")] = None
    groups: Annotated[str | None, flag("FILE", "Collectives that run at once, as JSON.")] = None

    def inputs(self) -> list[str | None]:
        return [*super().inputs(), self.demands, self.groups]

    def call(
        self, terminal: Terminal, function: Callable[..., Outcome], **named: object
    ) -> Outcome:
        """Work on a public function that takes a fabric, and the other options as keywords."""
        of_fabric = {field.name for field in fields(FabricOptions)}
        keywords = {name: value for name, value in vars(self).items() if name not in of_fabric}
        if self.shards is not None:
            keywords["shards"] = re.split(r"\s*,\s*|\s+", self.shards.strip())
        return terminal.call(function, self.load(terminal), **keywords, **named)


@dataclass(frozen=True)
class ScheduleOptions(CollectiveOptions):
    """The same, with limits on the shape of the schedule."""

    relay: Annotated[bool, Option(help="Let ranks outside a group pass on its data.")] = True
    trees_per_root: Annotated[int | None, flag("K", "Use K equal trees at each root.")] = None
    max_height: Annotated[int | None, flag("H", "Reach every rank within H hops.")] = None
    max_peers: Annotated[int | None, flag("P", "Let no rank talk to more than P others.")] = None


def parse_ranks(text: str | None) -> list[int] | None:
    """Ranks and ranges of them, in the order given.

    >>> parse_ranks("0-3,6")
    [0, 1, 2, 3, 6]
    """
    if text is None:
        return None
    ranks: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
        listed = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not listed or len(ranks) + len(listed) > _MAX_LISTED_RANKS:
            raise InputError(f"--ranks: {quoted(part)} is no rank or range; write them as 0-3,6")
        ranks += listed
    return ranks
