"""The commands that write and judge programs for GPU runtimes."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.fabric_options import FabricOptions
from tightcut.cli.options import (
    Latency,
    Overhead,
    ProfileFile,
    SolutionFile,
    TimeLimit,
    flag,
    output_flag,
)
from tightcut.cli.terminal import EXIT_NO_ANSWER, Terminal, check_outputs
from tightcut.instances.errors import InputError

commands = Commands()

_TARGETS = "msccl, msccl-azure, rccl, mscclpp, chakra or forestcoll."

InPlace = Annotated[
    bool | None,
    Option("--in-place/--out-of-place", help="By default as PyTorch calls it.", show_default=False),
]
Instances = Annotated[int | None, flag("N", "Copies of each connection.")]
Protocol = Annotated[str | None, flag("P", "XML: Simple, LL or LL128.")]
RanksPerHost = Annotated[int | None, flag("N", "Who shares memory.")]
MaxBlocks = Annotated[int | None, flag("N", "Thread blocks on a GPU, at most.")]


@commands.add()
def export(
    terminal: Terminal,
    file: SolutionFile,
    to: Annotated[str, flag("TARGET", _TARGETS)],
    output: Annotated[str, output_flag("PATH", "The file; for chakra, a prefix.")],
    *,
    in_place: InPlace = None,
    keep_schedule: Annotated[
        bool, Option("--keep-schedule", help="Write these very trees.")
    ] = False,
    instances: Instances = None,
    protocol: Protocol = None,
    min_size: Annotated[str | None, flag("BYTES", "Use it from this size.")] = None,
    max_size: Annotated[str | None, flag("BYTES", "And up to this.")] = None,
    ranks_per_host: RanksPerHost = None,
    size: Annotated[str | None, flag("BYTES", "The message to tune it for.")] = None,
    chunks: Annotated[int | None, flag("N", "chakra: pipeline in N.")] = None,
    max_blocks: MaxBlocks = None,
    latency: Latency = None,
    overhead: Overhead = None,
    profile: ProfileFile = None,
    time_limit: TimeLimit = None,
) -> None:
    """Write a saved schedule for a GPU runtime or a simulator, and check it."""
    if to.strip().lower() != "chakra" and not Path(output).is_dir():  # Groups take a folder.
        check_outputs([output], [file])
    terminal.show(terminal.call(tightcut.export, file, to, output))


@commands.add()
def tune(
    terminal: Terminal,
    fabric: FabricOptions,
    to: Annotated[str, flag("TARGET", "msccl, msccl-azure, rccl, mscclpp or torch.")],
    output: Annotated[str, output_flag("FOLDER", "For the files, a script and a table.")],
    *,
    collective: Annotated[
        list[str] | None, flag("C,...", "By default allgather, reduce-scatter and allreduce.")
    ] = None,
    root: Annotated[int | None, flag("RANK", "Of a broadcast or reduce (default 0).")] = None,
    min_size: Annotated[str | None, flag("BYTES", "The first message size (default 1KB).")] = None,
    max_size: Annotated[str | None, flag("BYTES", "The last (default 1GB).")] = None,
    factor: Annotated[int | None, flag("N", "From one size to the next (default 2).")] = None,
    in_place: InPlace = None,
    max_blocks: MaxBlocks = None,
    instances: Instances = None,
    protocol: Protocol = None,
    ranks_per_host: RanksPerHost = None,
    latency: Latency = None,
    overhead: Overhead = None,
    profile: ProfileFile = None,
    time_limit: TimeLimit = None,
) -> None:
    """Write a runtime's programs for all sizes at which they gain, for a fabric or a saved plan."""
    from tightcut.collective.deploying.tasks import is_plan_file

    is_plan = is_plan_file(fabric.topology)
    if is_plan and fabric != FabricOptions(fabric.topology):
        raise InputError("a plan has its own fabric; to change that, use `tightcut repair`")
    source = fabric.topology if is_plan else fabric.load(terminal)
    terminal.show(terminal.call(tightcut.tune, source, to, output))


@commands.add(correct=False)
def audit(
    terminal: Terminal,
    program: Annotated[
        str, Argument(metavar="PROGRAM", help="MSCCL XML, an MSCCL++ plan or ForestColl's trees.")
    ],
    topology: Annotated[str | None, flag("T", "A preset or a file to rate it on.")] = None,
    ranks: Annotated[str | None, flag("LIST", "Keep only these of its ranks.")] = None,
    *,
    collective: Annotated[str | None, flag("C", "What a tree file is for.")] = None,
    root: Annotated[int | None, flag("RANK", "By default it is found.")] = None,
    size: Annotated[str | None, flag("BYTES", "The message to time it at.")] = None,
    latency: Latency = None,
    overhead: Overhead = None,
) -> None:
    """Check anyone's program, and compare it with the proved optimum."""
    if topology is None and ranks is not None:
        raise InputError("--ranks needs a --topology to choose from")
    fabric = None if topology is None else FabricOptions(topology, ranks=ranks).load(terminal)
    judged = terminal.call(tightcut.audit, program, fabric)
    terminal.show(judged)
    if not judged.correct:
        raise typer.Exit(EXIT_NO_ANSWER)
