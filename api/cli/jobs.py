"""The commands under `tightcut jobs`. Each is a thin shell around a function of `tightcut.jobs`."""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument, Option

import tightcut
from tightcut.cli.commands import Commands
from tightcut.cli.options import MilpSolver, Output, TimeLimit, WriteMilp, flag, output_flag
from tightcut.cli.terminal import Terminal, check_outputs
from tightcut.instances.files import check_folder

commands = Commands("GPU job scheduling, against proved bounds.")

_POLICIES = (
    "fifo, sjf, shortest, shortest-gpu, hps, pbs, sbs, easy, deadline, slurm or preempt, with any "
    "parameters as in hps:boost=3,max-wait=900; or your own, as FILE.py:NAME."
)

TraceName = Annotated[
    str,
    Argument(
        metavar="TRACE",
        help="A file: CSV with job_id,submit,duration,gpus, sacct -P, SWF, Philly, Helios, Acme "
        "or Alibaba 2023. Or a workload, mixed:JOBS or uniform:JOBS, with @N for N jobs an hour.",
    ),
]
Seed = Annotated[int, flag("N", "For a generated workload, and for --noise.")]
DateOrder = Annotated[str | None, flag("ORDER", "day-first or month-first, for 01/02/2024.")]
RequestedTimes = Annotated[
    bool, Option("--requested-times", help="Take the time limits in sacct or SWF as estimates.")
]
Policy = Annotated[str, flag("P", _POLICIES)]
Placement = Annotated[str, flag("RULE", "best-fit or first-fit.")]
Noise = Annotated[float, flag("SIGMA", "Log-normal error of the durations that policies see.")]


@dataclass(frozen=True)
class TraceOptions:
    """The arguments that say which jobs run on which cluster."""

    trace: TraceName
    nodes: Annotated[int | None, flag("N", "Nodes in the cluster.")] = None
    gpus_per_node: Annotated[int | None, flag("G", "8 by default.")] = None
    cluster: Annotated[
        str | None,
        flag("NODES", "slurm.conf, sinfo's output, a table of nodes, or 4x8:a100+2x4:v100."),
    ] = None
    quota: Annotated[
        list[str] | None,
        flag("Q", "TENANT=GPUS, user:NAME=GPUS, * for each, or sacctmgr's output; repeatable."),
    ] = None
    restart_cost: Annotated[
        str | None, flag("S", "Allow pre-emption, at this many seconds for each restart.")
    ] = None
    first: Annotated[int | None, flag("N", "Take only the first N jobs.")] = None
    starved_after: Annotated[str, flag("S", "A longer wait is starving.")] = "1800"
    seed: Seed = 0
    date_order: DateOrder = None
    requested_times: RequestedTimes = False

    @property
    def files(self) -> list[str | None]:
        return [self.trace, self.cluster, *(self.quota or ())]


@commands.add()
def simulate(
    terminal: Terminal,
    jobs: TraceOptions,
    *,
    policy: Policy = "fifo",
    placement: Placement = "best-fit",
    noise: Noise = 0,
    bound: Annotated[bool, Option("--bound", help="Also prove a bound on the mean wait.")] = False,
    output: Output = None,
) -> None:
    """Run one policy on a trace, and check and measure its schedule."""
    check_outputs([output], [*jobs.files, policy.rpartition(":")[0]])
    terminal.finish(terminal.call(tightcut.jobs.simulate, **vars(jobs)), output)


@commands.add()
def compare(
    terminal: Terminal,
    jobs: TraceOptions,
    policy: Annotated[
        list[str] | None, flag("P", f"Only this policy; repeatable. {_POLICIES}")
    ] = None,
    *,
    placement: Placement = "best-fit",
    noise: Noise = 0,
    seeds: Annotated[int | None, flag("N", "Runs; 5 with a generated workload or --noise.")] = None,
    time_limit: Annotated[float | None, flag("S", "For each bound.")] = None,
    output: Annotated[str | None, output_flag("FOLDER", "Save every schedule here.")] = None,
) -> None:
    """Run every policy, and show its gap to the proved bounds."""
    if output is not None:
        check_folder(output)
    terminal.finish(terminal.call(tightcut.jobs.compare, policies=policy, **vars(jobs)), output)


@commands.add()
def solve(
    terminal: Terminal,
    jobs: TraceOptions,
    *,
    objective: Annotated[str, flag("O", "mean-wait or makespan.")] = "mean-wait",
    method: Annotated[str, flag("M", "auto or milp.")] = "auto",
    solver: MilpSolver = "highs",
    time_limit: TimeLimit = None,
    write_model: WriteMilp = None,
    output: Output = None,
) -> None:
    """Find and prove the best schedule, knowing all jobs in advance."""
    check_outputs([output, write_model], jobs.files)
    terminal.finish(terminal.call(tightcut.jobs.solve, **vars(jobs)), output)


@commands.add()
def capacity(
    terminal: Terminal,
    jobs: TraceOptions,
    policy: Annotated[
        list[str] | None, flag("P", f"Only this policy; repeatable. {_POLICIES}")
    ] = None,
    *,
    target: Annotated[str, flag("T", "Seconds of wait: mean=S, max=S, or such as p95=S.")],
    grow: Annotated[
        str | None, flag("KIND", "With --cluster, the GPU type or partition whose nodes vary.")
    ] = None,
    placement: Placement = "best-fit",
    noise: Noise = 0,
    time_limit: TimeLimit = None,
    output: Annotated[str | None, output_flag("FOLDER", "Save the schedules and proof.")] = None,
) -> None:
    """Find the fewest nodes that meet a target for the waits."""
    if output is not None:
        check_folder(output)
    terminal.finish(terminal.call(tightcut.jobs.capacity, policies=policy, **vars(jobs)), output)


@commands.add()
def place(
    terminal: Terminal,
    jobs: TraceOptions,
    *,
    topology: Annotated[
        str,
        Option("--topology", metavar="TOPOLOGY", help="The whole cluster, or one of its nodes."),
    ],
    policy: Policy = "fifo",
    noise: Noise = 0,
    output: Output = None,
) -> None:
    """Place jobs by certified allreduce bandwidth, beside best fit."""
    check_outputs([output], [*jobs.files, topology, policy.rpartition(":")[0]])
    terminal.finish(terminal.call(tightcut.jobs.place, **vars(jobs)), output)


@commands.add()
def trace(
    terminal: Terminal,
    source: TraceName,
    *,
    seed: Seed = 0,
    date_order: DateOrder = None,
    requested_times: RequestedTimes = False,
    output: Annotated[str | None, output_flag("FILE", "Save it as the plain CSV.")] = None,
) -> None:
    """Say what a trace holds, and how many GPUs it needs."""
    check_outputs([output], [source])
    terminal.finish(terminal.call(tightcut.jobs.describe, source), output)
