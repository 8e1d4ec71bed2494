"""The options that commands share, and for collectives which fabric and what to run on it."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import tightcut
from tightcut.cli.terminal import note
from tightcut.instances.errors import InputError, located, quoted

if TYPE_CHECKING:
    from tightcut.collective.stating import ProblemOptions

_MAX_LISTED_RANKS = 1_000_000
_LEADING = ("topology", "collective", "trace", "nodes", "gpus_per_node")

AsJson = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Output = Annotated[
    str | None, Option("--output", "-o", metavar="FILE", help="Save the result here.")
]
SolutionFile = Annotated[str, Argument(metavar="FILE", help="A solution saved with -o.")]
TimeLimit = Annotated[float | None, Option(metavar="S", help="Stop after this many seconds.")]
Solver = Annotated[
    str, Option(metavar="S", help="For flow-lp and milp, any solver that Pyomo or CVXPY finds.")
]
MilpSolver = Annotated[str, Option(metavar="S", help="For milp, any solver that Pyomo finds.")]
WriteMilp = Annotated[
    str | None, Option(metavar="FILE", help="For milp, write the model as .lp or .mps.")
]


def option(metavar: str, description: str) -> Any:
    return Option(metavar=metavar, help=description)


def text_option(metavar: str, description: str) -> Any:
    return Option(metavar=metavar, help=description, show_default=False)


_TOPOLOGY = Argument(
    metavar="TOPOLOGY",
    show_default=False,
    help="A preset such as dgx-h100:4, torus:8x8 or fat-tree:128 (`tightcut topology` lists them), "
    "or a file, which is recognised by its content. - is standard input.",
)


@dataclass(frozen=True)
class Fabric:
    """Which fabric."""

    topology: Annotated[str, _TOPOLOGY]
    host: Annotated[
        str | None,
        text_option("HOST", "Make each host of the network this machine: a preset or a file."),
    ] = None
    keep_hosts: Annotated[
        str | None, text_option("NAMES", "Keep only these, such as 'dgx-[01-16]'.")
    ] = None
    ranks: Annotated[str | None, text_option("LIST", "Keep only these ranks, such as 0-3,6.")] = (
        None
    )
    set_link: Annotated[
        list[str] | None,
        text_option(
            "A,B=RATE", "Slow down or speed up a link, to GB/s or 50%. 'A>B' is one direction."
        ),
    ] = None
    remove_link: Annotated[list[str] | None, text_option("A,B", "Remove a link.")] = None
    in_network: Annotated[
        bool, Option("--in-network", help="Let switches copy and add where the hardware can.")
    ] = False
    smart_switch: Annotated[
        list[str] | None, text_option("NAME", "Let switches copy and add; NAME may be 'nvswitch*'.")
    ] = None
    gpu: Annotated[
        str | None, text_option("MODEL", "Host files: the GPU, such as h100 or mi300x.")
    ] = None
    nvlink: Annotated[
        str | None, text_option("WIRING", "Host files: switch, direct, pairs or none.")
    ] = None
    nvlink_rate: Annotated[
        str | None, text_option("GB/S", "Host files: one NVLink or xGMI link.")
    ] = None
    pcie_rate: Annotated[str | None, text_option("GB/S", "Host files: 16 PCIe lanes.")] = None
    cpu_rate: Annotated[str | None, text_option("GB/S", "Host files: the link between CPUs.")] = (
        None
    )
    nics: Annotated[
        str | None, text_option("NAMES", "The NICs of --host that are on the network.")
    ] = None
    link_rate: Annotated[
        str | None,
        text_option("RATE", "A network cable whose rate is not given: GB/s, or 400Gbps."),
    ] = None
    oversubscription: Annotated[
        str | None,
        text_option("R", "Slurm and Clos presets: a leaf's bandwidth down over that up."),
    ] = None
    add_root: Annotated[
        bool, Option("--add-root", help="Slurm: put one switch above the top switches.")
    ] = False
    switches: Annotated[
        str | None,
        text_option("NAMES", "Edge lists, GraphML and GML: the nodes that are switches."),
    ] = None

    def inputs(self) -> list[str | None]:
        """The files that may be read, which no output must replace."""
        return [self.topology, self.host]

    def fabric(self) -> "tightcut.Topology":
        from tightcut.instances.collective.units import parse_rate

        topology = tightcut.load_topology(
            self.topology,
            host=self.host,
            keep_hosts=self.keep_hosts,
            ranks=None if self.ranks is None else parse_ranks(self.ranks),
            in_network=self.in_network,
            gpu=self.gpu,
            nvlink=self.nvlink,
            nvlink_rate=self.nvlink_rate,
            pcie_rate=self.pcie_rate,
            cpu_rate=self.cpu_rate,
            nics=self.nics,
            link_rate=self.link_rate,
            oversubscription=self.oversubscription,
            add_root=self.add_root,
            switches=self.switches,
        )
        for assumption in topology.assumptions:
            note(f"assuming {assumption}")
        for text in self.set_link or ():
            with located(f"--set-link {quoted(text)}"):
                ends, equals, rate = text.rpartition("=")
                if not equals:
                    raise InputError("write the two nodes and the rate, as in gpu0,nvswitch0=150")
                a, b, one_way = _link_ends(topology, ends)
                speed = rate if rate.strip().endswith("%") else parse_rate(rate)
                topology = topology.with_bandwidth(a, b, speed, one_way=one_way)
        for text in self.remove_link or ():
            with located(f"--remove-link {quoted(text)}"):
                a, b, one_way = _link_ends(topology, text)
                topology = topology.without_link(a, b, one_way=one_way)
        with located("--smart-switch"):
            return topology.with_smart_switches(self.smart_switch or ())


@dataclass(frozen=True)
class FabricOrNone(Fabric):
    topology: Annotated[str, _TOPOLOGY] = ""


@dataclass(frozen=True)
class Workload(Fabric):
    """Which fabric, and what is to run on it."""

    collective: Annotated[
        str | None,
        text_option(
            "C", "allgather (default), reduce-scatter, allreduce, broadcast, reduce, alltoall."
        ),
    ] = None
    root: Annotated[
        int | None, text_option("RANK", "The root of a broadcast or reduce (default 0).")
    ] = None
    shards: Annotated[
        str | None, text_option("A,B,...", "Each rank's relative share of the data.")
    ] = None
    demands: Annotated[str | None, text_option("FILE", "An uneven all-to-all, as CSV or JSON.")] = (
        None
    )
    groups: Annotated[str | None, text_option("FILE", "Collectives that run at once, as JSON.")] = (
        None
    )

    def inputs(self) -> list[str | None]:
        return [*super().inputs(), self.demands, self.groups]

    def options(self) -> "ProblemOptions":
        shards = None if self.shards is None else re.split(r"\s*,\s*|\s+", self.shards.strip())
        return {"root": self.root, "shards": shards, "demands": self.demands, "groups": self.groups}


@dataclass(frozen=True)
class Scenario(Workload):
    """The same, with limits on the shape of the schedule."""

    trees_per_root: Annotated[int | None, text_option("K", "Use K equal trees at each root.")] = (
        None
    )
    max_height: Annotated[int | None, text_option("H", "Reach every rank within H hops.")] = None
    max_peers: Annotated[
        int | None, text_option("P", "Let no rank talk to more than P others.")
    ] = None

    def options(self) -> "ProblemOptions":
        return {
            **super().options(),
            "trees_per_root": self.trees_per_root,
            "max_height": self.max_height,
            "max_peers": self.max_peers,
        }


def with_scenario(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of the class that a command's first parameter has, in its place."""
    first, *own = inspect.signature(command).parameters.values()
    shared = dict(inspect.signature(first.annotation).parameters)

    @wraps(command)
    def expanded(**values: Any) -> None:
        command(first.annotation(**{name: values.pop(name) for name in shared}), **values)

    # The help lists what leads, the command's own options, the workload's, then the fabric's.
    leading = [shared[name] for name in _LEADING if name in shared]
    others = [parameter for parameter in shared.values() if parameter not in leading]
    others.sort(key=lambda parameter: hasattr(Fabric, parameter.name))
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*leading, *own, *others)]
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def parse_ranks(text: str) -> list[int]:
    ranks: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
        listed = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not listed or len(ranks) + len(listed) > _MAX_LISTED_RANKS:
            raise InputError(f"--ranks: {quoted(part)} is no rank or range; write them as 0-3,6")
        ranks += listed
    return ranks


def _link_ends(topology: "tightcut.Topology", text: str) -> tuple[str, str, bool]:
    """Names may hold commas themselves, so prefer a split that gives two known nodes."""
    splits = [
        (text[: mark.start()].strip(), text[mark.end() :].strip(), mark[0] != ",")
        for mark in re.finditer(",|-?>", text)
    ]
    if not splits:
        raise InputError("write the two nodes with a comma between them, as in gpu0,gpu1")
    return max(splits, key=lambda split: sum(name in topology.node_index for name in split[:2]))
