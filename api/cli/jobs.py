"""The commands under `tightcut jobs`. Each is a thin shell around a function of `tightcut.jobs`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tightcut
from tightcut.cli.options import AsJson, Output, TimeLimit
from tightcut.cli.terminal import Terminal, check_outputs, command, note

commands = typer.Typer(
    help="GPU job scheduling: queue policies on traces, against proved bounds.",
    no_args_is_help=True,
)

_POLICIES = (
    "fifo, sjf, shortest, shortest-gpu, hps, pbs, sbs, easy or deadline, with any parameters as "
    "in hps:boost=3,max-wait=900; or your own, as FILE.py:NAME."
)

TraceName = Annotated[
    str,
    Argument(
        metavar="TRACE",
        help="A file: CSV with job_id,submit,duration,gpus, sacct -P, SWF, Philly, Helios, Acme "
        "or Alibaba 2023. Or a workload, mixed:JOBS or uniform:JOBS, with @N for N jobs an hour.",
    ),
]
Seed = Annotated[int, Option(metavar="N", help="For a generated workload, and for --noise.")]
DateOrder = Annotated[
    str | None, Option(metavar="ORDER", help="day-first or month-first, for 01/02/2024.")
]
RequestedTimes = Annotated[
    bool, Option("--requested-times", help="Take the time limits in sacct or SWF as estimates.")
]
Policy = Annotated[str, Option(metavar="P", help=_POLICIES)]
Placement = Annotated[str, Option(metavar="RULE", help="best-fit or first-fit.")]
Noise = Annotated[
    float, Option(metavar="SIGMA", help="Log-normal error of the durations that policies see.")
]


@dataclass(frozen=True)
class Workload:
    """The arguments that say which jobs run on which cluster."""

    trace: TraceName
    nodes: Annotated[int | None, Option(metavar="N", help="Nodes in the cluster.")] = None
    gpus_per_node: Annotated[int | None, Option(metavar="G", help="8 by default.")] = None
    first: Annotated[int | None, Option(metavar="N", help="Take only the first N jobs.")] = None
    starved_after: Annotated[str, Option(metavar="S", help="A longer wait is starving.")] = "1800"
    seed: Seed = 0
    date_order: DateOrder = None
    requested_times: RequestedTimes = False

    def call(self, terminal: Terminal, function: str, **options: Any) -> Any:
        """Run a function of `tightcut.jobs` on these jobs."""
        shared = dict(vars(self))
        trace = shared.pop("trace")
        reading = {name: shared.pop(name) for name in ("date_order", "requested_times")}

        def task() -> Any:
            # A workload stays a name, since `compare` draws it again for each seed.
            jobs = tightcut.jobs.load_trace(trace, **reading) if any(reading.values()) else trace
            run = getattr(tightcut.jobs, function)
            return run(jobs, progress=terminal.progress, **shared, **options)

        return terminal.work(task)


def _with_workload(function: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Workload` in place of a command's first parameter."""
    shared = inspect.signature(Workload).parameters

    @wraps(function)
    def expanded(**values: Any) -> None:
        function(Workload(**{name: values.pop(name) for name in shared}), **values)

    trace, nodes, per_node, *others = shared.values()
    own = list(inspect.signature(function).parameters.values())[1:]
    listed = [p.replace(kind=p.KEYWORD_ONLY) for p in (trace, nodes, per_node, *own, *others)]
    expanded.__dict__["__signature__"] = inspect.Signature(listed)
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in listed}
    return commands.command()(expanded)


def _finish(terminal: Terminal, shown: Any, output: str | None, saved: Any = None) -> None:
    if output is not None:
        (saved or shown).save(output)
        note(f"saved {output}")
    terminal.show(shown.summary, shown.to_dict)


@_with_workload
def simulate(
    jobs: Workload,
    policy: Policy = "fifo",
    placement: Placement = "best-fit",
    noise: Noise = 0,
    bound: Annotated[bool, Option("--bound", help="Also prove a bound on the mean wait.")] = False,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Run one policy on a trace, and check and measure its schedule."""
    with command(as_json) as terminal:
        check_outputs([output], [jobs.trace, policy.rpartition(":")[0]])
        options = {"policy": policy, "placement": placement, "noise": noise, "bound": bound}
        _finish(terminal, jobs.call(terminal, "simulate", **options), output)


@_with_workload
def compare(
    jobs: Workload,
    policy: Annotated[
        list[str] | None, Option(metavar="P", help=f"Only this policy; repeatable. {_POLICIES}")
    ] = None,
    placement: Placement = "best-fit",
    noise: Noise = 0,
    seeds: Annotated[
        int | None, Option(metavar="N", help="Runs; 5 with a generated workload or --noise.")
    ] = None,
    time_limit: Annotated[float | None, Option(metavar="S", help="For each bound.")] = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FOLDER", help="Save every schedule here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run every policy over several seeds, and show each one's gap to the proved bounds."""
    with command(as_json) as terminal:
        if output is not None:
            from tightcut.reports.jobs.comparison import make_folder

            make_folder(output)
        options = {"placement": placement, "noise": noise, "seeds": seeds, "time_limit": time_limit}
        _finish(terminal, jobs.call(terminal, "compare", policies=policy, **options), output)


@_with_workload
def solve(
    jobs: Workload,
    objective: Annotated[str, Option(metavar="O", help="mean-wait or makespan.")] = "mean-wait",
    method: Annotated[str, Option(metavar="M", help="auto or milp.")] = "auto",
    solver: Annotated[str, Option(metavar="S", help="For milp, any that Pyomo finds.")] = "highs",
    time_limit: TimeLimit = None,
    write_model: Annotated[
        str | None, Option(metavar="FILE", help="Write the MILP, as .lp or .mps.")
    ] = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Find the best schedule knowing every job in advance, and prove it or bound it."""
    with command(as_json) as terminal:
        check_outputs([output, write_model], [jobs.trace])
        options = {"method": method, "solver": solver, "write_model": write_model}
        result = jobs.call(terminal, "solve", objective=objective, time_limit=time_limit, **options)
        _finish(terminal, result, output)


@_with_workload
def place(
    jobs: Workload,
    topology: Annotated[
        str,
        Option("--topology", metavar="TOPOLOGY", help="The whole cluster, or one of its nodes."),
    ],
    policy: Policy = "fifo",
    noise: Noise = 0,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Place jobs by certified allreduce bandwidth, and show the gain over best fit."""
    with command(as_json) as terminal:
        check_outputs([output], [jobs.trace, topology, policy.rpartition(":")[0]])
        placing = jobs.call(terminal, "place", topology=topology, policy=policy, noise=noise)
        _finish(terminal, placing, output, placing.result)


@commands.command()
def trace(
    source: TraceName,
    seed: Seed = 0,
    date_order: DateOrder = None,
    requested_times: RequestedTimes = False,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Save it as the plain CSV.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Read or generate a trace, and say what it holds and how many GPUs it needs."""
    with command(as_json) as terminal:
        from tightcut.reports.jobs.description import Description

        check_outputs([output], [source])
        jobs = terminal.work(
            lambda: tightcut.jobs.load_trace(
                source, seed=seed, date_order=date_order, requested_times=requested_times
            )
        )
        for assumption in jobs.assumptions:
            note(f"assuming {assumption}")
        _finish(terminal, Description(jobs), output)
