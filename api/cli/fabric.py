"""The commands that describe and explain fabrics. Each is a thin shell around one function."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import tightcut
from tightcut.cli.options import (
    AsJson,
    Fabric,
    FabricOrNone,
    TimeLimit,
    Workload,
    text_option,
    with_scenario,
)
from tightcut.cli.terminal import check_outputs, command, note
from tightcut.instances.errors import InputError

if TYPE_CHECKING:
    from tightcut.reports.answer import Printable

commands = typer.Typer()

FabricFile = Annotated[
    str | None,
    Option("--output", "-o", metavar="FILE", help="Write the fabric, as .json, .graphml or .dot."),
]


def _check_fabric_file(output: str | None) -> None:
    from tightcut.instances.collective.writing import topology_format

    if output is not None:
        topology_format(output)


def _note_assumptions(assumptions: Iterable[str], shown: Iterable[str] = ()) -> None:
    known = set(shown)
    for assumption in assumptions:
        if assumption not in known:
            note(f"assuming {assumption}")


@commands.command()
@with_scenario
def topology(scenario: FabricOrNone, output: FabricFile = None, as_json: AsJson = False) -> None:
    """Show what was understood of a fabric, or without one list the presets."""
    with command(as_json) as terminal:
        if not scenario.topology:
            if output is not None or scenario != FabricOrNone():
                raise InputError("the options need a TOPOLOGY to apply to")
            catalogue = tightcut.describe()
            terminal.show(catalogue.summary, catalogue.to_dict)
            return
        _check_fabric_file(output)
        check_outputs([output], scenario.inputs())
        description = terminal.work(lambda: tightcut.describe(scenario.fabric()))
        if output is not None:
            description.save(output)
            note(f"saved {output}")
        terminal.show(description.summary, description.to_dict)


@commands.command()
@with_scenario
def explain(scenario: Workload, time_limit: TimeLimit = None, as_json: AsJson = False) -> None:
    """Name the limiting cut, and say what widening it gains."""
    _analyse(tightcut.explain, scenario, time_limit, as_json)


@commands.command()
@with_scenario
def failures(scenario: Workload, time_limit: TimeLimit = None, as_json: AsJson = False) -> None:
    """Rank every single failure of a cable or a switch by its loss."""
    _analyse(tightcut.failures, scenario, time_limit, as_json)


def _analyse(
    function: "Callable[..., Printable]",
    scenario: Workload,
    time_limit: float | None,
    as_json: bool,
) -> None:
    with command(as_json) as terminal:
        answer = terminal.work(
            lambda: function(
                scenario.fabric(),
                scenario.collective,
                time_limit=time_limit,
                progress=terminal.progress,
                **scenario.options(),
            )
        )
        terminal.show(answer.summary, answer.to_dict)


@commands.command()
@with_scenario
def upgrade(
    scenario: Workload,
    budget: Annotated[str, text_option("B", "The most to spend; by default a cable costs 1.")],
    candidates: Annotated[
        str | None, text_option("FILE", "Cables on offer: source, target, bandwidth, cost, most.")
    ] = None,
    output: FabricFile = None,
    time_limit: Annotated[float, Option(metavar="S", help="Stop after this many seconds.")] = 60,
    write_model: Annotated[
        str | None, text_option("FILE", "Write the MILP, as .lp or .mps.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Pick the cables within a budget that raise throughput most, and prove it."""
    with command(as_json) as terminal:
        _check_fabric_file(output)
        check_outputs([output, write_model], [*scenario.inputs(), candidates])
        fabric = terminal.work(scenario.fabric)
        plan = terminal.work(
            lambda: tightcut.upgrade(
                fabric,
                scenario.collective,
                budget=budget,
                candidates=candidates,
                time_limit=time_limit,
                write_model=write_model,
                progress=terminal.progress,
                **scenario.options(),
            )
        )
        _note_assumptions(plan.topology.assumptions, fabric.assumptions)
        if output is not None:
            plan.save(output)
            note(f"saved {output}")
        terminal.show(plan.summary, plan.to_dict)


@commands.command()
@with_scenario
def efficiency(
    scenario: Fabric,
    log: Annotated[str, text_option("FILE", "The output of nccl-tests on this fabric.")],
    collective: Annotated[
        str | None, text_option("C", "The collective, if the log does not show which it was.")
    ] = None,
    time_limit: TimeLimit = None,
    as_json: AsJson = False,
) -> None:
    """Give the bandwidth in an nccl-tests log as a share of the proved optimum."""
    with command(as_json) as terminal:
        fabric = terminal.work(scenario.fabric)
        answer = terminal.work(
            lambda: tightcut.efficiency(
                fabric, log, collective, time_limit=time_limit, progress=terminal.progress
            )
        )
        _note_assumptions(answer.assumptions, fabric.assumptions)
        terminal.show(answer.summary, answer.to_dict)


@commands.command()
def rails(
    gpus: Annotated[int, text_option("N", "How many GPUs there are.")],
    domain: Annotated[int, text_option("K", "How many share one NVLink domain.")],
    radix: Annotated[int, text_option("PORTS", "The ports of a switch.")],
    domain_rate: Annotated[str | None, text_option("GB/S", "A GPU's rate in its domain.")] = None,
    link_rate: Annotated[str | None, text_option("GB/S", "A GPU's rate to the network.")] = None,
    port_price: Annotated[str | None, text_option("$", "The price of a switch port.")] = None,
    transceiver_price: Annotated[str | None, text_option("$", "That of a transceiver.")] = None,
    port_watts: Annotated[str | None, text_option("W", "The power of a switch port.")] = None,
    transceiver_watts: Annotated[str | None, text_option("W", "That of a transceiver.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare a rail-optimised network with a rail-only one, in cost and proved throughput."""
    with command(as_json) as terminal:
        comparison = terminal.work(
            lambda: tightcut.rails(
                gpus,
                domain,
                radix,
                domain_rate=domain_rate,
                link_rate=link_rate,
                port_price=port_price,
                transceiver_price=transceiver_price,
                port_watts=port_watts,
                transceiver_watts=transceiver_watts,
            )
        )
        _note_assumptions(comparison.assumptions)
        terminal.show(comparison.summary, comparison.to_dict)
