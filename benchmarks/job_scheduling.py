"""Job scheduling: the simulator, the search and its bounds, capacity, and placing by bandwidth."""

import math
import time
from fractions import Fraction
from pathlib import Path

import tightcut
from tightcut.solvers.jobs.online.policies import PolicyName, built_in_policies
from tightcut.solvers.kernel import always_compiling

from measure import Report, command

PHILLY = Path(__file__).parents[2] / "shared" / "data" / "traces" / "philly.csv.gz"
HELIOS = PHILLY.with_name("helios_venus_2vc_sept.csv")


def policies(report: Report) -> None:
    """Philly is timed as a whole command, and 1,000 jobs as a call. Both include the checker."""
    titles = ("1,000 jobs, s", "Philly on 64 x 8, s", "Mean wait, s", "Over fifo's", "Target")
    report.table("Policy", *titles)
    waits = {}
    for policy in PolicyName:
        start = time.perf_counter()
        tightcut.jobs.simulate("mixed:1000", policy)
        small = time.perf_counter() - start
        if not PHILLY.exists():
            report.row(policy, small, "no file", "", "", report.target("0.2 s", small <= 0.2))
            continue
        run = command("jobs", "simulate", PHILLY, "--nodes", 64, "--policy", policy, "--json")
        waits[policy] = wait = float(Fraction(run.answer["mean_wait"]))
        target = report.target("0.2 s, 20 s", small <= 0.2 and run.seconds <= 20)
        ratio = wait / waits[PolicyName.FIFO]
        report.row(policy, small, run.seconds, f"{wait:,.0f}", ratio, target)


def search(report: Report) -> None:
    """Each search has 60 s. The targets: 400 s on Helios's own 22 nodes, and twice the bound."""
    titles = ("Nodes", "Best policy, s", "Search, s", "Proved bound, s", "Over the bound", "Target")
    report.table("Trace", *titles)
    for name, path, nodes in [
        *(("Helios", HELIOS, nodes) for nodes in (20, 22, 26)),
        *(("Philly", PHILLY, nodes) for nodes in (64, 80)),
    ]:
        if not path.exists():
            report.row(name, nodes, "no file", "", "", "", "")
            continue
        trace = tightcut.jobs.load_trace(path)
        policies = built_in_policies(may_preempt=False)
        online = min(tightcut.jobs.simulate(trace, p, nodes=nodes).mean_wait for p in policies)
        result = tightcut.jobs.solve(trace, nodes=nodes, time_limit=60)
        ratio = float(result.value / result.bound) if result.bound else math.inf
        target = report.target("2 x", ratio <= 2)
        if nodes == 22:
            target = report.target("400 s, 2 x", result.value <= 400 and ratio <= 2)
        waits = (f"{float(wait):,.0f}" for wait in (online, result.value, result.bound))
        report.row(name, nodes, *waits, ratio, target)


def capacity(report: Report) -> None:
    policies = ["fifo", "slurm", "shortest-gpu", "deadline"]
    report.table("Nodes of 8 for Helios", *policies, "Proved least")
    for target in ("mean=10m", "p95=1h", "max=6h") if HELIOS.exists() else ():
        answer = tightcut.jobs.capacity(HELIOS, target, policies)
        report.row(target, *(need.nodes for need in answer.needs.values()), answer.least_nodes)


def proofs(report: Report) -> None:
    """With 1,000 arrivals an hour the jobs come almost at once, which is the hard case."""
    report.table(
        "12 jobs", "Nodes", "Objective", "Method", "Status", "Value, s", "Seconds", "Target"
    )
    for workload, nodes, objective, method in [
        ("mixed:12", 1, "mean-wait", "auto"),
        ("mixed:12@1000", 2, "mean-wait", "auto"),
        ("uniform:12@1000", 4, "mean-wait", "auto"),
        ("uniform:12@1000", 2, "makespan", "auto"),
        ("uniform:12@10", 2, "mean-wait", "auto"),
        ("uniform:12@10", 2, "mean-wait", "milp"),
    ]:
        options = ("--nodes", nodes, "--objective", objective, "--method", method, "--seed", 1)
        run = command("jobs", "solve", workload, *options, "--json")
        status, value = run.answer["status"], Fraction(run.answer[objective.replace("-", "_")])
        target = report.target("60 s", status == "optimal" and run.seconds <= 60)
        cells = (objective, method, status, f"{float(value):,.0f}", run.seconds, target)
        report.row(f"`{workload}`", nodes, *cells)


def placing(report: Report) -> None:
    report.table("Node", "Nodes", "Mean algbw", "With best fit", "Searches cut short", "Seconds")
    for topology, nodes, per_node in [("dgx1", 8, 8), ("mi250:1", 4, 16)]:
        cluster = ("--topology", topology, "--nodes", nodes, "--gpus-per-node", per_node)
        run = command("jobs", "place", "mixed:1000", *cluster, "--policy", "easy", "--json")
        rates = (float(Fraction(run.answer[key])) for key in ("algbw", "best_fit_algbw"))
        report.row(f"`{topology}`", nodes, *rates, run.answer["cut_short"], run.seconds)


if __name__ == "__main__":
    report = Report()
    with always_compiling():
        tightcut.jobs.simulate("mixed:50@99", bound=True)  # Imports, and compiles the kernel.
    for benchmark in (policies, search, capacity, proofs, placing):
        benchmark(report)
    report.finish()
