"""The commands for collectives. Each is a thin shell around the function of the same name."""

import os
from typing import Annotated

import typer
from typer import Argument, Option

import tightcut
from tightcut.cli.options import AsJson, Scenario, Solver, with_scenario
from tightcut.cli.terminal import EXIT_NO_ANSWER, command, note
from tightcut.instances.errors import InputError

commands = typer.Typer()

SolutionFile = Annotated[str, Argument(metavar="FILE", help="A file from `tightcut solve -o`.")]
TimeLimit = Annotated[float | None, Option(metavar="S", help="Stop after this many seconds.")]

_METHODS = "auto, polynomial, flow-lp, cut-lp, column-generation or milp"


@commands.command()
@with_scenario
def solve(
    scenario: Scenario,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Save the solution here.")
    ] = None,
    method: Annotated[str, Option(metavar="M", help=f"{_METHODS}.")] = "auto",
    solver: Solver = "highs",
    time_limit: TimeLimit = None,
    write_model: Annotated[
        str | None, Option(metavar="FILE", help="Write the method's model, as .lp or .mps.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find the schedule with the greatest throughput, and prove it."""
    with command(as_json) as terminal:
        _check_outputs(
            [output, write_model], [scenario.topology, scenario.demands, scenario.groups]
        )
        result = terminal.work(
            lambda: tightcut.solve(
                scenario.fabric(),
                scenario.collective,
                method=method,
                solver=solver,
                time_limit=time_limit,
                write_model=write_model,
                progress=terminal.progress,
                **scenario.options(),
            )
        )
        if output is not None and result.algbw:
            result.save(output)
            note(f"saved {output}")
        terminal.show(result.summary, result.to_dict)
    if not result.algbw:
        raise typer.Exit(EXIT_NO_ANSWER)


@commands.command()
@with_scenario
def bound(scenario: Scenario, time_limit: TimeLimit = None, as_json: AsJson = False) -> None:
    """Prove the bound and name the bottleneck, without a schedule."""
    with command(as_json) as terminal:
        result = terminal.work(
            lambda: tightcut.bound(
                scenario.fabric(),
                scenario.collective,
                time_limit=time_limit,
                progress=terminal.progress,
                **scenario.options(),
            )
        )
        keys = ("bound", "ranks", "collective", "covers", "stop", "bottleneck", "assumptions")
        terminal.show(
            result.summary, lambda: {k: v for k, v in result.to_dict().items() if k in keys}
        )


@commands.command()
def verify(file: SolutionFile, as_json: AsJson = False) -> None:
    """Prove a saved solution again, from the file alone."""
    with command(as_json, valid=False, status="unknown") as terminal:
        terminal.progress("checking", None)
        result = terminal.work(lambda: tightcut.verify(file))
        terminal.show(lambda: f"valid: {result}", lambda: {"valid": True, **result.to_dict()})


@commands.command()
def run(
    file: SolutionFile,
    backend: Annotated[str, Option(metavar="B", help="local: all ranks in one process.")] = "local",
    length: Annotated[int | None, Option(metavar="N", help="Elements in the message.")] = None,
    dtype: Annotated[str, Option(metavar="TYPE", help="A NumPy integer or float type.")] = "int64",
    chunks: Annotated[int | None, Option(metavar="N", help="Pipeline in N chunks.")] = None,
    seed: Annotated[int, Option(metavar="N", help="For the random inputs.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Execute a saved schedule on real arrays, and compare with NumPy."""
    with command(as_json, correct=False) as terminal:
        execution = terminal.work(
            lambda: tightcut.run(
                file,
                backend=backend,
                length=length,
                dtype=dtype,
                chunks=chunks,
                seed=seed,
                progress=terminal.progress,
            )
        )
        terminal.show(execution.summary, execution.to_dict)
    if not execution.correct:
        raise typer.Exit(EXIT_NO_ANSWER)


@commands.command()
@with_scenario
def compare(
    scenario: Scenario,
    method: Annotated[
        list[str] | None, Option(metavar="M", help=f"Only this method; repeatable. {_METHODS}.")
    ] = None,
    solver: Solver = "highs",
    time_limit: Annotated[float, Option(metavar="S", help="Seconds for each method.")] = 60,
    as_json: AsJson = False,
) -> None:
    """Run every method that applies beside the usual baselines."""
    with command(as_json) as terminal:
        comparison = terminal.work(
            lambda: tightcut.compare(
                scenario.fabric(),
                scenario.collective,
                methods=method,
                solver=solver,
                time_limit=time_limit,
                progress=terminal.progress,
                **scenario.options(),
            )
        )
        terminal.show(comparison.summary, comparison.to_dict)


def _check_outputs(outputs: list[str | None], inputs: list[str | None]) -> None:
    from tightcut.instances.files import check_writable

    taken = {
        os.path.realpath(path) for path in inputs if path is not None and os.path.lexists(path)
    }
    for output in outputs:
        if output is not None:
            check_writable(output)
            if os.path.realpath(output) in taken:
                raise InputError(f"{output}: this command also uses that file; choose another name")
            taken.add(os.path.realpath(output))
