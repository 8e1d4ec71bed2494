"""The commands under `tightcut wafer`. Each is a thin shell around one function."""

import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tightcut import wafer
from tightcut.cli.options import AsJson, MilpSolver, Output, TimeLimit, WriteMilp, option
from tightcut.cli.terminal import EXIT_NO_ANSWER, Terminal, check_outputs, command, note
from tightcut.instances.errors import InputError

if TYPE_CHECKING:
    from tightcut.reports.answer import Printable

commands = typer.Typer(help="In-switch reduction routing on wafers.", no_args_is_help=True)


Flows = Annotated[
    str, Argument(metavar="FLOWS", help="A switch and its flows, as JSON. - is standard input.")
]
Method = Annotated[str, option("M", "auto, polynomial (the paper's colouring), sat or milp.")]
Middles = Annotated[int, option("M", "The middle networks at each level.")]
OtherMiddles = Annotated[int | None, option("M", "Use this m in place of the file's.")]
Dead = Annotated[
    list[str] | None, option("PART", "Avoid a micro-switch or link, such as 1/r0; repeatable.")
]
Table = Annotated[str | None, option("FILE", "Write the configuration table as CSV.")]
PerSwitch = Annotated[
    int | None, option("K", "Use two levels, with K NPUs under each first-level switch.")
]
Degrees = Annotated[str | None, option("MP,DP,PP", "The degrees of parallelism.")]


def _show(terminal: Terminal, task: Callable[[], "Printable"]) -> None:
    result = terminal.work(task)
    terminal.show(result.summary, result.to_dict)


def _answer(
    terminal: Terminal,
    task: Callable[[], "wafer.Result | wafer.WaferResult"],
    output: str | None,
    table: str | None,
) -> None:
    result = terminal.work(task)
    if table is not None:
        if result.status in ("optimal", "feasible"):
            result.save_table(table)
            note(f"saved {table}")
        else:
            note(f"{table} is not written, as there is no routing")
    terminal.answer(result, output)


@commands.command()
def route(
    flows: Flows,
    output: Output = None,
    table: Table = None,
    middles: OtherMiddles = None,
    dead: Dead = None,
    method: Method = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    write_model: WriteMilp = None,
    as_json: AsJson = False,
) -> None:
    """Set every micro-switch for the flows, or prove it impossible."""
    with command(as_json) as terminal:
        check_outputs([output, table, write_model], [flows])
        task = partial(
            wafer.route,
            flows,
            middles=middles,
            dead=dead or (),
            method=method,
            solver=solver,
            time_limit=time_limit,
            write_model=write_model,
            progress=terminal.progress,
        )
        _answer(terminal, task, output, table)


@commands.command()
def remedy(
    flows: Flows,
    by: Annotated[str, option("REMEDY", "rounds, middles, unicast or placement.")],
    output: Output = None,
    table: Table = None,
    middles: OtherMiddles = None,
    dead: Dead = None,
    method: Method = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    seed: Annotated[int, option("N", "For the search among placements.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Route clashing flows with the least of one remedy."""
    with command(as_json) as terminal:
        check_outputs([output, table], [flows])
        task = partial(
            wafer.remedy,
            flows,
            by,
            middles=middles,
            dead=dead or (),
            method=method,
            solver=solver,
            time_limit=time_limit,
            seed=seed,
            progress=terminal.progress,
        )
        _answer(terminal, task, output, table)


@commands.command()
def strategy(
    degrees: Annotated[str, Argument(metavar="MP,DP,PP", help="The degrees, such as 2,5,2.")],
    output: Output = None,
    table: Table = None,
    ports: Annotated[int | None, option("P", "Ports, or NPUs; by default MP x DP x PP.")] = None,
    per_switch: PerSwitch = None,
    middles: Middles = 3,
    write_flows: Annotated[str | None, option("FILE", "Write the phases as a flows file.")] = None,
    method: Method = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    as_json: AsJson = False,
) -> None:
    """Place a 3D-parallel strategy, and route each of its phases."""
    from tightcut.instances.files import write_whole

    with command(as_json) as terminal:
        check_outputs([output, table, write_flows], [])
        if write_flows is not None:
            if per_switch is not None:
                raise InputError("a flows file describes one switch; leave out --per-switch")
            flows = wafer.strategy_flows(degrees, ports=ports, middles=middles)
            write_whole(write_flows, f"{json.dumps(flows)}\n".encode())
            note(f"saved {write_flows}")
        task = partial(
            wafer.route_strategy,
            degrees,
            ports=ports,
            per_switch=per_switch,
            middles=middles,
            method=method,
            solver=solver,
            time_limit=time_limit,
            progress=terminal.progress,
        )
        _answer(terminal, task, output, table)


@commands.command()
def survey(
    ports: Annotated[int, option("P", "The most workers in a strategy.")] = 64,
    middles: Annotated[list[int] | None, option("M", "Repeatable; by default 2 and 3.")] = None,
    per_switch: PerSwitch = None,
    time_limit: Annotated[float | None, option("S", "Seconds for each phase.")] = None,
    as_json: AsJson = False,
) -> None:
    """Decide every phase of every 3D-parallel strategy."""
    with command(as_json) as terminal:
        result = terminal.work(
            lambda: wafer.survey(
                ports,
                middles=middles or (2, 3),
                per_switch=per_switch,
                time_limit=time_limit,
                progress=terminal.progress,
            )
        )
        terminal.show(result.summary, result.to_dict)
    if result.undecided:
        raise typer.Exit(EXIT_NO_ANSWER)


@commands.command()
def switch(
    ports: Annotated[int, Argument(metavar="PORTS", help="The number of ports.")],
    middles: Middles = 3,
    as_json: AsJson = False,
) -> None:
    """List the micro-switches and links of a switch."""
    with command(as_json) as terminal:
        _show(terminal, lambda: wafer.switch(ports, middles))


@commands.command()
def bandwidth(strategy: Degrees = None, as_json: AsJson = False) -> None:
    """Derive each wafer's bandwidth and hotspot from link loads."""
    with command(as_json) as terminal:
        _show(terminal, lambda: wafer.bandwidth(strategy))


@commands.command()
def train(
    model: Annotated[
        str | None,
        Argument(
            metavar="[MODEL]",
            help="resnet-152, transformer-17b, gpt-3, transformer-1t (by default all four), "
            "or a JSON file.",
        ),
    ] = None,
    strategy: Degrees = None,
    search: Annotated[bool, Option("--search", help="Find each fabric's best strategy.")] = False,
    mode: Annotated[str | None, option("M", "stationary or streaming weights.")] = None,
    batch: Annotated[int | None, option("N", "Samples of one replica in an iteration.")] = None,
    global_batch: Annotated[int | None, option("N", "Or the samples of all replicas.")] = None,
    microbatches: Annotated[int | None, option("N", "Parts of a batch in the pipeline.")] = None,
    tflops: Annotated[str, option("T", "TFLOP/s that an NPU sustains.")] = "1000",
    memory: Annotated[str, option("GB", "The memory of an NPU.")] = "80",
    overlap: Annotated[str, option("PART", "The DP or streaming time that may hide.")] = "0",
    as_json: AsJson = False,
) -> None:
    """Model a training iteration on each wafer and on the mesh."""
    with command(as_json) as terminal:
        _show(
            terminal,
            lambda: wafer.train(
                model,
                strategy=strategy,
                search=search,
                mode=mode,
                batch=batch,
                global_batch=global_batch,
                microbatches=microbatches,
                tflops=tflops,
                memory=memory,
                overlap=overlap,
                progress=terminal.progress,
            ),
        )
