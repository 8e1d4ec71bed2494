"""The commands that describe and explain fabrics. Each is a thin shell around one function."""

from typing import Annotated

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.fabric_options import CollectiveOptions, FabricOptions, OptionalFabric
from tightcut.cli.options import TimeLimit, flag, output_flag
from tightcut.cli.terminal import Terminal, check_outputs
from tightcut.instances.errors import InputError

commands = Commands()

FabricFile = Annotated[
    str | None,
    output_flag("FILE", "Write the fabric, as .json, .graphml or .dot."),
]


def _check_fabric_file(output: str | None) -> None:
    from tightcut.instances.collective.writing import topology_format

    if output is not None:
        topology_format(output)


@commands.add()
def topology(terminal: Terminal, fabric: OptionalFabric, output: FabricFile = None) -> None:
    """Show what was understood of a fabric, or without one list the presets."""
    if not fabric.topology:
        if output is not None or fabric != OptionalFabric():
            raise InputError("the options need a TOPOLOGY to apply to")
        terminal.show(tightcut.describe())
        return
    _check_fabric_file(output)
    check_outputs([output], fabric.inputs())
    terminal.finish(tightcut.describe(fabric.load(terminal)), output)


@commands.add()
def explain(
    terminal: Terminal, problem: CollectiveOptions, *, time_limit: TimeLimit = None
) -> None:
    """Name the limiting cut, and say what widening it gains."""
    terminal.show(problem.call(terminal, tightcut.explain))


@commands.add()
def failures(
    terminal: Terminal, problem: CollectiveOptions, *, time_limit: TimeLimit = None
) -> None:
    """Rank every single failure of a cable or a switch by its loss."""
    terminal.show(problem.call(terminal, tightcut.failures))


@commands.add()
def upgrade(
    terminal: Terminal,
    problem: CollectiveOptions,
    *,
    budget: Annotated[str, flag("B", "The most to spend; by default a cable costs 1.")],
    candidates: Annotated[
        str | None, flag("FILE", "Cables on offer: source, target, bandwidth, cost, most.")
    ] = None,
    output: FabricFile = None,
    time_limit: Annotated[float, flag("S", "Stop after this many seconds.")] = 60,
    write_model: Annotated[str | None, flag("FILE", "Write the MILP, as .lp or .mps.")] = None,
) -> None:
    """Pick the cables within a budget that raise throughput most, and prove it."""
    _check_fabric_file(output)
    check_outputs([output, write_model], [*problem.inputs(), candidates])
    plan = problem.call(terminal, tightcut.upgrade)
    terminal.assume(plan.topology.assumptions)
    terminal.finish(plan, output)


@commands.add()
def efficiency(
    terminal: Terminal,
    fabric: FabricOptions,
    *,
    log: Annotated[str, flag("FILE", "The output of nccl-tests on this fabric.")],
    collective: Annotated[
        str | None, flag("C", "The collective, if the log does not show which it was.")
    ] = None,
    time_limit: TimeLimit = None,
) -> None:
    """Give the bandwidth in an nccl-tests log as a share of the proved optimum."""
    from tightcut.collective.measuring import measure

    shares = terminal.call(measure, fabric.loader())
    terminal.assume(shares.assumptions)
    terminal.show(shares)


@commands.add()
def rails(
    terminal: Terminal,
    *,
    gpus: Annotated[int, flag("N", "How many GPUs there are.")],
    domain: Annotated[int, flag("K", "How many share one NVLink domain.")],
    radix: Annotated[int, flag("PORTS", "The ports of a switch.")],
    domain_rate: Annotated[str | None, flag("GB/S", "A GPU's rate in its domain.")] = None,
    link_rate: Annotated[str | None, flag("GB/S", "A GPU's rate to the network.")] = None,
    port_price: Annotated[str | None, flag("$", "The price of a switch port.")] = None,
    transceiver_price: Annotated[str | None, flag("$", "That of a transceiver.")] = None,
    port_watts: Annotated[str | None, flag("W", "The power of a switch port.")] = None,
    transceiver_watts: Annotated[str | None, flag("W", "That of a transceiver.")] = None,
) -> None:
    """Compare a rail-optimised network with a rail-only one, in cost and proved throughput."""
    comparison = terminal.call(tightcut.rails)
    terminal.assume(comparison.assumptions)
    terminal.show(comparison)
