"""Job scheduling: the speed of the simulator, of the proofs and of placing by bandwidth."""

import time
from fractions import Fraction
from pathlib import Path

import tightcut
from tightcut.solvers.jobs.online.policies import PolicyName
from tightcut.solvers.kernel import always_compiling

from measure import Report, command

PHILLY = Path(__file__).parents[2] / "shared" / "data" / "traces" / "philly.csv.gz"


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
    for benchmark in (policies, proofs, placing):
        benchmark(report)
    report.finish()
