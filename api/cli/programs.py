"""The commands that write and judge programs for GPU runtimes."""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import tightcut
from tightcut.cli.options import AsJson, SolutionFile, parse_ranks
from tightcut.cli.terminal import EXIT_NO_ANSWER, check_outputs, command, note
from tightcut.instances.errors import InputError

if TYPE_CHECKING:
    from tightcut.reports.collective.programs import Audit

commands = typer.Typer()

_TARGETS = "msccl, msccl-azure, rccl, mscclpp, chakra or forestcoll."


@commands.command()
def export(
    file: SolutionFile,
    to: Annotated[str, Option(metavar="TARGET", help=_TARGETS)],
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="The file; for chakra, a prefix.")
    ],
    in_place: Annotated[
        bool | None,
        Option(
            "--in-place/--out-of-place", help="By default as PyTorch calls it.", show_default=False
        ),
    ] = None,
    keep_schedule: Annotated[
        bool, Option("--keep-schedule", help="Do not solve again for power-of-two sizes.")
    ] = False,
    instances: Annotated[int | None, Option(metavar="N", help="Copies of each connection.")] = None,
    protocol: Annotated[str | None, Option(metavar="P", help="XML: Simple, LL or LL128.")] = None,
    min_size: Annotated[str | None, Option(metavar="BYTES", help="Use it from this size.")] = None,
    max_size: Annotated[str | None, Option(metavar="BYTES", help="And up to this.")] = None,
    ranks_per_host: Annotated[
        int | None, Option(metavar="N", help="mscclpp: who shares memory.")
    ] = None,
    size: Annotated[str | None, Option(metavar="BYTES", help="chakra: the message.")] = None,
    chunks: Annotated[int | None, Option(metavar="N", help="chakra: pipeline in N.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a saved schedule for a GPU runtime or a simulator, and check it."""
    with command(as_json) as terminal:
        if to.strip().lower() != "chakra":
            check_outputs([output], [file])
        exported = terminal.work(
            lambda: tightcut.export(
                file,
                to,
                output,
                in_place=in_place,
                keep_schedule=keep_schedule,
                instances=instances,
                protocol=protocol,
                min_size=min_size,
                max_size=max_size,
                ranks_per_host=ranks_per_host,
                size=size,
                chunks=chunks,
                progress=terminal.progress,
            )
        )
        terminal.show(exported.summary, exported.to_dict)


@commands.command()
def audit(
    program: Annotated[
        str, Argument(metavar="PROGRAM", help="MSCCL XML, an MSCCL++ plan or ForestColl's trees.")
    ],
    topology: Annotated[
        str | None, Option(metavar="T", help="A preset or a file to rate it on.")
    ] = None,
    ranks: Annotated[
        str | None, Option(metavar="LIST", help="Keep only these of its ranks.")
    ] = None,
    collective: Annotated[str | None, Option(metavar="C", help="What a tree file is for.")] = None,
    root: Annotated[int | None, Option(metavar="RANK", help="By default it is found.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check anyone's program, and compare it with the proved optimum."""

    def judge() -> "Audit":
        fabric = None
        if topology is None and ranks is not None:
            raise InputError("--ranks needs a --topology to choose from")
        if topology is not None:
            fabric = tightcut.load_topology(
                topology, ranks=None if ranks is None else parse_ranks(ranks)
            )
            for assumption in fabric.assumptions:
                note(f"assuming {assumption}")
        return tightcut.audit(
            program, fabric, collective=collective, root=root, progress=terminal.progress
        )

    with command(as_json, correct=False) as terminal:
        judged = terminal.work(judge)
        terminal.show(judged.summary, judged.to_dict)
    if not judged.correct:
        raise typer.Exit(EXIT_NO_ANSWER)
