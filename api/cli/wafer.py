"""The commands under `tightcut wafer`. Each is a thin shell around one function."""

import json
from typing import Annotated, Any

import typer
from typer import Argument, Option

from tightcut import wafer as family
from tightcut.cli.commands import Commands
from tightcut.cli.options import MilpSolver, Output, TimeLimit, WriteMilp, flag, output_flag
from tightcut.cli.terminal import EXIT_NO_ANSWER, Terminal, check_outputs, note
from tightcut.instances.files import check_folder, write_whole

commands = Commands("In-switch reduction routing on wafers.")


Flows = Annotated[
    str, Argument(metavar="FLOWS", help="A switch and its flows, as JSON. - is standard input.")
]
Method = Annotated[str, flag("M", "auto, polynomial (the paper's colouring), sat or milp.")]
Middles = Annotated[int, flag("M", "The middle networks at each level.")]
OtherMiddles = Annotated[int | None, flag("M", "Use this m in place of the file's.")]
Dead = Annotated[
    list[str] | None,
    flag("PART", "A dead part, such as 1/r0, or on a wafer npu3 or l1-0/up2; repeatable."),
]
Wafer = Annotated[str | None, flag("WAFER", "fred-mesh, fred-a to fred-d, or a JSON file.")]
Npus = Annotated[int | None, flag("N", "The NPUs of the wafer.")]
Uplinks = Annotated[int | None, flag("U", "The uplinks of each first-level switch.")]
Experts = Annotated[int, flag("E", "Also try each EP that divides E.")]
Tflops = Annotated[str, flag("T", "TFLOP/s that an NPU sustains.")]
Table = Annotated[str | None, flag("FILE", "Write the configuration table as CSV.")]
PerSwitch = Annotated[int | None, flag("K", "The NPUs under each first-level switch of a wafer.")]
Degrees = Annotated[str | None, flag("MP,DP,PP[,EP]", "The degrees of parallelism.")]


def _unless_default(context: typer.Context, value: int) -> int | None:
    """So that a wafer's own m stands unless the flag is typed."""
    source = context.get_parameter_source("middles")
    return None if source and source.name == "DEFAULT" else value


WaferMiddles = Annotated[
    int, Option(metavar="M", help="The middle networks at each level.", callback=_unless_default)
]


def _answer(
    terminal: Terminal,
    result: "family.Result | family.WaferResult",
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
    *,
    wafer: Wafer = None,
    npus: Npus = None,
    per_switch: PerSwitch = None,
    uplinks: Uplinks = None,
    middles: OtherMiddles = None,
    dead: Dead = None,
    method: Method = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    write_model: WriteMilp = None,
) -> None:
    """Set every micro-switch for the flows, or prove it impossible."""
    check_outputs([output, table, write_model], [flows, wafer])
    result = terminal.call(family.route, flows)
    _answer(terminal, result, output, table)


@commands.add()
def remedy(
    terminal: Terminal,
    flows: Flows,
    by: Annotated[str, flag("REMEDY", "rounds, middles, unicast or placement.")],
    output: Output = None,
    table: Table = None,
    *,
    wafer: Wafer = None,
    npus: Npus = None,
    per_switch: PerSwitch = None,
    uplinks: Uplinks = None,
    middles: OtherMiddles = None,
    dead: Dead = None,
    method: Method = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    seed: Annotated[int, flag("N", "For the search among placements.")] = 0,
) -> None:
    """Route clashing flows with the least of one remedy."""
    check_outputs([output, table], [flows, wafer])
    result = terminal.call(family.remedy, flows, by)
    _answer(terminal, result, output, table)


@commands.add()
def strategy(
    terminal: Terminal,
    degrees: Annotated[
        str, Argument(metavar="MP,DP,PP[,EP]", help="The degrees, such as 2,5,2, or all.")
    ],
    output: Output = None,
    table: Table = None,
    write_flows: Annotated[str | None, flag("FILE", "Write the phases as a flows file.")] = None,
    *,
    ports: Annotated[int | None, flag("P", "Ports, or NPUs; by default MP x DP x PP.")] = None,
    wafer: Wafer = None,
    npus: Npus = None,
    per_switch: PerSwitch = None,
    uplinks: Uplinks = None,
    middles: WaferMiddles = 3,
    dead: Dead = None,
    method: Method = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
) -> None:
    """Place a parallel strategy, and route each of its phases."""
    check_outputs([output, table, write_flows], [wafer])
    if write_flows is not None:
        shape: Any = {"wafer": wafer, "npus": npus, "per_switch": per_switch, "uplinks": uplinks}
        flows = family.strategy_flows(degrees, ports=ports, middles=middles, dead=dead, **shape)
        write_whole(write_flows, f"{json.dumps(flows)}\n".encode())
        note(f"saved {write_flows}")
    _answer(terminal, terminal.call(family.route_strategy, degrees), output, table)


@commands.add()
def survey(
    terminal: Terminal,
    ports: Annotated[int, flag("P", "The most workers in a strategy.")] = 64,
    middles: Annotated[list[int] | None, flag("M", "Repeatable; by default 2 and 3.")] = None,
    *,
    wafer: Wafer = None,
    npus: Npus = None,
    per_switch: PerSwitch = None,
    uplinks: Uplinks = None,
    dead: Dead = None,
    experts: Experts = 1,
    time_limit: Annotated[float | None, flag("S", "Seconds for each phase.")] = None,
) -> None:
    """Decide every phase of every parallel strategy."""
    result = terminal.call(family.survey, ports, middles=middles or (2, 3))
    terminal.show(result)
    if result.undecided:
        raise typer.Exit(EXIT_NO_ANSWER)


@commands.add()
def explore(
    terminal: Terminal,
    output: Annotated[str | None, output_flag("FOLDER", "Save each design's proofs here.")] = None,
    *,
    wafer: Wafer = None,
    npus: Npus = None,
    per_switch: Annotated[list[int] | None, flag("K", "NPUs a switch to try; repeatable.")] = None,
    dead: Dead = None,
    experts: Experts = 1,
    time_limit: TimeLimit = None,
) -> None:
    """Find the fewest uplinks and middles that route every strategy."""
    if output is not None:
        check_folder(output)
    terminal.finish(terminal.call(family.explore), output)


@commands.add()
def switch(
    terminal: Terminal,
    ports: Annotated[int, Argument(metavar="PORTS", help="The number of ports.")],
    middles: Middles = 3,
) -> None:
    """List the micro-switches and links of a switch."""
    terminal.show(terminal.call(family.switch, ports, middles))


@commands.add()
def bandwidth(
    terminal: Terminal,
    strategy: Degrees = None,
    *,
    wafer: Wafer = None,
    npus: Npus = None,
    per_switch: PerSwitch = None,
    uplinks: Uplinks = None,
    dead: Dead = None,
) -> None:
    """Derive each wafer's bandwidth and hotspot from link loads."""
    terminal.show(terminal.call(family.bandwidth, strategy))


@commands.add()
def train(
    terminal: Terminal,
    model: Annotated[
        str | None,
        Argument(
            metavar="[MODEL]",
            help="resnet-152, transformer-17b, gpt-3, transformer-1t (by default all four), "
            "a JSON file, or a workload of ASTRA-sim.",
        ),
    ] = None,
    *,
    strategy: Degrees = None,
    search: Annotated[bool, Option("--search", help="Find each fabric's best strategy.")] = False,
    mode: Annotated[str | None, flag("M", "stationary or streaming weights.")] = None,
    batch: Annotated[int | None, flag("N", "Samples of one replica in an iteration.")] = None,
    global_batch: Annotated[int | None, flag("N", "Or the samples of all replicas.")] = None,
    microbatches: Annotated[int | None, flag("N", "Parts of a batch in the pipeline.")] = None,
    tflops: Tflops = "1000",
    memory: Annotated[str, flag("GB", "The memory of an NPU.")] = "80",
    overlap: Annotated[str, flag("PART", "The DP time that may hide behind compute.")] = "0",
    compute_time: Annotated[str | None, flag("S", "Seconds of compute in an iteration.")] = None,
    wafer: Wafer = None,
    npus: Npus = None,
    per_switch: PerSwitch = None,
    uplinks: Uplinks = None,
    dead: Dead = None,
) -> None:
    """Model a training iteration on each wafer and on the mesh."""
    terminal.show(terminal.call(family.train, model))


@commands.add()
def paper(terminal: Terminal, *, tflops: Tflops = "1000") -> None:
    """Set the model's figures beside those of the FRED paper."""
    terminal.show(terminal.call(family.paper))
