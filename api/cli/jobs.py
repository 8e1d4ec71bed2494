"""The commands under `tightcut jobs`. Each is a thin shell around a function of `tightcut.jobs`."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tightcut
from tightcut.cli.options import AsJson, MilpSolver, Output, TimeLimit, WriteMilp, with_scenario
from tightcut.cli.terminal import Terminal, check_outputs, command

commands = typer.Typer(help="GPU job scheduling, against proved bounds.", no_args_is_help=True)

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
        run = getattr(tightcut.jobs, function)
        return terminal.work(lambda: run(**vars(self), **options, progress=terminal.progress))


@commands.command()
@with_scenario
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
        terminal.finish(jobs.call(terminal, "simulate", **options), output)


@commands.command()
@with_scenario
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
    """Run every policy, and show its gap to the proved bounds."""
    with command(as_json) as terminal:
        if output is not None:
            from tightcut.instances.files import check_folder

            check_folder(output)
        options = {"placement": placement, "noise": noise, "seeds": seeds, "time_limit": time_limit}
        terminal.finish(jobs.call(terminal, "compare", policies=policy, **options), output)


@commands.command()
@with_scenario
def solve(
    jobs: Workload,
    objective: Annotated[str, Option(metavar="O", help="mean-wait or makespan.")] = "mean-wait",
    method: Annotated[str, Option(metavar="M", help="auto or milp.")] = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    write_model: WriteMilp = None,
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Find and prove the best schedule, knowing all jobs in advance."""
    with command(as_json) as terminal:
        check_outputs([output, write_model], [jobs.trace])
        options = {"method": method, "solver": solver, "write_model": write_model}
        result = jobs.call(terminal, "solve", objective=objective, time_limit=time_limit, **options)
        terminal.finish(result, output)


@commands.command()
@with_scenario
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
    """Place jobs by certified allreduce bandwidth, beside best fit."""
    with command(as_json) as terminal:
        check_outputs([output], [jobs.trace, topology, policy.rpartition(":")[0]])
        placing = jobs.call(terminal, "place", topology=topology, policy=policy, noise=noise)
        terminal.finish(placing, output)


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
    """Say what a trace holds, and how many GPUs it needs."""
    with command(as_json) as terminal:
        check_outputs([output], [source])
        description = terminal.work(
            lambda: tightcut.jobs.describe(
                source, seed=seed, date_order=date_order, requested_times=requested_times
            )
        )
        terminal.finish(description, output)
