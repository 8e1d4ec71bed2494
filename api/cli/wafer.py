"""The commands under `tightcut wafer`. Each is a thin shell around one function."""

import json
from typing import Annotated

import typer
from typer import Argument, Option

from tightcut import wafer
from tightcut.cli.commands import Commands
from tightcut.cli.options import MilpSolver, Output, TimeLimit, WriteMilp, flag
from tightcut.cli.terminal import EXIT_NO_ANSWER, Terminal, check_outputs, note
from tightcut.instances.errors import InputError
from tightcut.instances.files import write_whole

commands = Commands("In-switch reduction routing on wafers.")


Flows = Annotated[
    str, Argument(metavar="FLOWS", help="A switch and its flows, as JSON. - is standard input.")
]
Method = Annotated[str, flag("M", "auto, polynomial (the paper's colouring), sat or milp.")]
Middles = Annotated[int, flag("M", "The middle networks at each level.")]
OtherMiddles = Annotated[int | None, flag("M", "Use this m in place of the file's.")]
Dead = Annotated[
    list[str] | None, flag("PART", "Avoid a micro-switch or link, such as 1/r0; repeatable.")
]
Table = Annotated[str | None, flag("FILE", "Write the configuration table as CSV.")]
PerSwitch = Annotated[
    int | None, flag("K", "Use two levels, with K NPUs under each first-level switch.")
]
Degrees = Annotated[str | None, flag("MP,DP,PP", "The degrees of parallelism.")]


def _answer(
    terminal: Terminal,
    result: "wafer.Result | wafer.WaferResult",
    output: str | None,
    table: str | None,
) -> None:
    if table is not None:
        if result.status in ("optimal", "feasible"):
            result.save_table(table)
            note(f"saved {table}")
        else:
            note(f"{table} is not written, as there is no routing")
    terminal.answer(result, output)


@commands.add()
def route(
    terminal: Terminal,
    flows: Flows,
    output: Output = None,
    table: Table = None,
    middles: OtherMiddles = None,
    dead: Dead = None,
    *,
    method: Method = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    write_model: WriteMilp = None,
) -> None:
    """Set every micro-switch for the flows, or prove it impossible."""
    check_outputs([output, table, write_model], [flows])
    result = terminal.call(wafer.route, flows, middles=middles, dead=dead or ())
    _answer(terminal, result, output, table)


@commands.add()
def remedy(
    terminal: Terminal,
    flows: Flows,
    by: Annotated[str, flag("REMEDY", "rounds, middles, unicast or placement.")],
    output: Output = None,
    table: Table = None,
    middles: OtherMiddles = None,
    dead: Dead = None,
    *,
    method: Method = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    seed: Annotated[int, flag("N", "For the search among placements.")] = 0,
) -> None:
    """Route clashing flows with the least of one remedy."""
    check_outputs([output, table], [flows])
    result = terminal.call(wafer.remedy, flows, by, middles=middles, dead=dead or ())
    _answer(terminal, result, output, table)


@commands.add()
def strategy(
    terminal: Terminal,
    degrees: Annotated[str, Argument(metavar="MP,DP,PP", help="The degrees, such as 2,5,2.")],
    output: Output = None,
    table: Table = None,
    ports: Annotated[int | None, flag("P", "Ports, or NPUs; by default MP x DP x PP.")] = None,
    per_switch: PerSwitch = None,
    middles: Middles = 3,
    write_flows: Annotated[str | None, flag("FILE", "Write the phases as a flows file.")] = None,
    *,
    method: Method = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
) -> None:
    """Place a 3D-parallel strategy, and route each of its phases."""
    check_outputs([output, table, write_flows], [])
    if write_flows is not None:
        if per_switch is not None:
            raise InputError("a flows file describes one switch; leave out --per-switch")
        flows = wafer.strategy_flows(degrees, ports=ports, middles=middles)
        write_whole(write_flows, f"{json.dumps(flows)}\n".encode())
        note(f"saved {write_flows}")
    switch = {"ports": ports, "per_switch": per_switch, "middles": middles}
    _answer(terminal, terminal.call(wafer.route_strategy, degrees, **switch), output, table)


@commands.add()
def survey(
    terminal: Terminal,
    ports: Annotated[int, flag("P", "The most workers in a strategy.")] = 64,
    middles: Annotated[list[int] | None, flag("M", "Repeatable; by default 2 and 3.")] = None,
    *,
    per_switch: PerSwitch = None,
    time_limit: Annotated[float | None, flag("S", "Seconds for each phase.")] = None,
) -> None:
    """Decide every phase of every 3D-parallel strategy."""
    result = terminal.call(wafer.survey, ports, middles=middles or (2, 3))
    terminal.show(result)
    if result.undecided:
        raise typer.Exit(EXIT_NO_ANSWER)


@commands.add()
def switch(
    terminal: Terminal,
    ports: Annotated[int, Argument(metavar="PORTS", help="The number of ports.")],
    middles: Middles = 3,
) -> None:
    """List the micro-switches and links of a switch."""
    terminal.show(terminal.call(wafer.switch, ports, middles))


@commands.add()
def bandwidth(terminal: Terminal, strategy: Degrees = None) -> None:
    """Derive each wafer's bandwidth and hotspot from link loads."""
    terminal.show(terminal.call(wafer.bandwidth, strategy))


@commands.add()
def train(
    terminal: Terminal,
    model: Annotated[
        str | None,
        Argument(
            metavar="[MODEL]",
            help="resnet-152, transformer-17b, gpt-3, transformer-1t (by default all four), "
            "or a JSON file.",
        ),
    ] = None,
    *,
    strategy: Degrees = None,
    search: Annotated[bool, Option("--search", help="Find each fabric's best strategy.")] = False,
    mode: Annotated[str | None, flag("M", "stationary or streaming weights.")] = None,
    batch: Annotated[int | None, flag("N", "Samples of one replica in an iteration.")] = None,
    global_batch: Annotated[int | None, flag("N", "Or the samples of all replicas.")] = None,
    microbatches: Annotated[int | None, flag("N", "Parts of a batch in the pipeline.")] = None,
    tflops: Annotated[str, flag("T", "TFLOP/s that an NPU sustains.")] = "1000",
    memory: Annotated[str, flag("GB", "The memory of an NPU.")] = "80",
    overlap: Annotated[str, flag("PART", "The DP or streaming time that may hide.")] = "0",
) -> None:
    """Model a training iteration on each wafer and on the mesh."""
    terminal.show(terminal.call(wafer.train, model))
