"""The arguments and options that commands of any family share."""

from typing import Annotated, Any

from typer import Argument, Option


def flag(metavar: str, description: str) -> Any:
    """An option that takes a value, and is named after its parameter."""
    return Option(metavar=metavar, help=description)


def output_flag(metavar: str, description: str) -> Any:
    return Option("--output", "-o", metavar=metavar, help=description)


Output = Annotated[str | None, output_flag("FILE", "Save the result here.")]
SolutionFile = Annotated[str, Argument(metavar="FILE", help="A solution saved with -o.")]
TimeLimit = Annotated[float | None, flag("S", "Stop after this many seconds.")]
Solver = Annotated[str, flag("S", "For flow-lp and milp, any solver that Pyomo or CVXPY finds.")]
MilpSolver = Annotated[str, flag("S", "For milp, any solver that Pyomo finds.")]
WriteMilp = Annotated[str | None, flag("FILE", "For milp, write the model as .lp or .mps.")]
Latency = Annotated[str | None, flag("T", "Delay of each link that has none given, such as 2us.")]
Overhead = Annotated[str | None, flag("T", "Time to send a message, such as 500ns.")]
ProfileFile = Annotated[str | None, flag("FILE", "The time model that calibrate has fitted.")]
