"""The commands that simulate collectives with latency."""

from typing import Annotated

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.fabric_options import FabricOptions, ScheduleOptions
from tightcut.cli.options import (
    Latency,
    Output,
    Overhead,
    ProfileFile,
    SolutionFile,
    flag,
    output_flag,
)
from tightcut.cli.terminal import Terminal, check_outputs

commands = Commands()


@commands.add()
def simulate(
    terminal: Terminal,
    file: SolutionFile,
    *,
    size: Annotated[str, flag("BYTES", "The message, such as 64MB.")],
    chunks: Annotated[int | None, flag("N", "By default the fastest.")] = None,
    topology: Annotated[str | None, flag("T", "For MSCCL XML or an MSCCL++ plan.")] = None,
    latency: Latency = None,
    overhead: Overhead = None,
    profile: ProfileFile = None,
) -> None:
    """Simulate a saved schedule, or a runtime's program, at one message size, with latency."""
    terminal.progress("simulating", None)
    terminal.show(terminal.call(tightcut.simulate, file))


@commands.add()
def sweep(
    terminal: Terminal,
    problem: ScheduleOptions,
    *,
    min_size: Annotated[str, flag("BYTES", "The first message size.")] = "1KB",
    max_size: Annotated[str, flag("BYTES", "The last.")] = "16GB",
    factor: Annotated[int, flag("N", "From one size to the next.")] = 2,
    latency: Latency = None,
    overhead: Overhead = None,
    profile: ProfileFile = None,
    log: Annotated[str | None, flag("FILE", "Show these nccl-tests times beside ours.")] = None,
    time_limit: Annotated[float | None, flag("S", "Stop after this many seconds.")] = None,
    output: Annotated[str | None, output_flag("FOLDER", "Save each size's schedule here.")] = None,
) -> None:
    """Simulate our schedules and the baselines over message sizes."""
    terminal.show(problem.call(terminal, tightcut.sweep, output=output))


@commands.add()
def calibrate(
    terminal: Terminal,
    fabric: FabricOptions,
    output: Output = None,
    *,
    log: Annotated[list[str], flag("FILE", "The output of nccl-tests or bench. Repeat for more.")],
    collective: Annotated[str | None, flag("C", "Which was run, if a log does not show.")] = None,
    overhead: Overhead = None,
) -> None:
    """Fit the time model to measurements, and save it as a profile."""
    check_outputs([output], [*fabric.inputs(), *log])
    calibration = terminal.call(tightcut.calibrate, fabric.load(terminal))
    terminal.assume(calibration.assumptions)
    terminal.finish(calibration, output)
