"""The options that `solve`, `bound` and `compare` share: which fabric, and what to run on it."""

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

AsJson = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
Output = Annotated[
    str | None, Option("--output", "-o", metavar="FILE", help="Save the result here.")
]
SolutionFile = Annotated[str, Argument(metavar="FILE", help="A solution saved with -o.")]
TimeLimit = Annotated[float | None, Option(metavar="S", help="Stop after this many seconds.")]
Solver = Annotated[
    str, Option(metavar="S", help="For flow-lp and milp, any solver that Pyomo or CVXPY finds.")
]


def _text(metavar: str, description: str) -> Any:
    return Option(metavar=metavar, help=description, show_default=False)


@dataclass(frozen=True)
class Scenario:
    topology: Annotated[
        str,
        Argument(
            metavar="TOPOLOGY",
            help="A preset (dgx1, dgx-a100:N, dgx-h100:N, mi250:N, torus:AxB, mesh:AxB...), "
            "or a file: node-link JSON or the output of `nvidia-smi topo -m`. - is standard input.",
        ),
    ]
    collective: Annotated[
        str | None,
        _text("C", "allgather (default), reduce-scatter, allreduce, broadcast, reduce, alltoall."),
    ] = None
    root: Annotated[int | None, _text("RANK", "The root of a broadcast or reduce (default 0).")] = (
        None
    )
    shards: Annotated[str | None, _text("A,B,...", "Each rank's relative share of the data.")] = (
        None
    )
    demands: Annotated[str | None, _text("FILE", "An uneven all-to-all, as CSV or JSON.")] = None
    groups: Annotated[str | None, _text("FILE", "Collectives that run at once, as JSON.")] = None
    trees_per_root: Annotated[int | None, _text("K", "Use K equal trees at each root.")] = None
    max_height: Annotated[int | None, _text("H", "Reach every rank within H hops.")] = None
    max_peers: Annotated[int | None, _text("P", "Let no rank talk to more than P others.")] = None
    ranks: Annotated[str | None, _text("LIST", "Keep only these ranks, such as 0-3,6.")] = None
    set_link: Annotated[
        list[str] | None,
        _text("A,B=RATE", "Slow down or speed up a link, to GB/s or 50%. 'A>B' is one direction."),
    ] = None
    remove_link: Annotated[list[str] | None, _text("A,B", "Remove a link.")] = None
    smart_switch: Annotated[
        list[str] | None, _text("NAME", "Let switches copy and add; NAME may be 'nvswitch*'.")
    ] = None
    gpu: Annotated[str | None, _text("MODEL", "nvidia-smi: the GPU, such as h100 or b200.")] = None
    nvlink: Annotated[str | None, _text("WIRING", "nvidia-smi: switch or direct.")] = None
    nvlink_rate: Annotated[str | None, _text("GB/S", "nvidia-smi: one NVLink, one way.")] = None
    pcie_rate: Annotated[str | None, _text("GB/S", "nvidia-smi: one PCIe link, one way.")] = None
    cpu_rate: Annotated[str | None, _text("GB/S", "nvidia-smi: the link between CPUs.")] = None

    def fabric(self) -> "tightcut.Topology":
        topology = tightcut.load_topology(
            self.topology,
            ranks=None if self.ranks is None else parse_ranks(self.ranks),
            gpu=self.gpu,
            nvlink=self.nvlink,
            nvlink_rate=self.nvlink_rate,
            pcie_rate=self.pcie_rate,
            cpu_rate=self.cpu_rate,
        )
        for assumption in topology.assumptions:
            note(f"assuming {assumption}")
        for text in self.set_link or ():
            with located(f"--set-link {quoted(text)}"):
                ends, equals, rate = text.rpartition("=")
                if not equals:
                    raise InputError("write the two nodes and the rate, as in gpu0,nvswitch0=150")
                a, b, one_way = _link_ends(topology, ends)
                topology = topology.with_bandwidth(a, b, rate, one_way=one_way)
        for text in self.remove_link or ():
            with located(f"--remove-link {quoted(text)}"):
                a, b, one_way = _link_ends(topology, text)
                topology = topology.without_link(a, b, one_way=one_way)
        with located("--smart-switch"):
            return topology.with_smart_switches(self.smart_switch or ())

    def options(self) -> "ProblemOptions":
        return {
            "root": self.root,
            "shards": None
            if self.shards is None
            else re.split(r"\s*,\s*|\s+", self.shards.strip()),
            "demands": self.demands,
            "groups": self.groups,
            "trees_per_root": self.trees_per_root,
            "max_height": self.max_height,
            "max_peers": self.max_peers,
        }


def with_scenario(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Scenario` in place of a command's first parameter."""
    shared = inspect.signature(Scenario).parameters
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def expanded(**values: Any) -> None:
        command(Scenario(**{name: values.pop(name) for name in shared}), **values)

    topology, collective, *others = shared.values()
    parameters = [topology, collective, *own, *others]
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
