"""Rates with all the digits of a float, and how closely commands keep to a time limit."""

import random
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import tightcut
from tightcut.instances.collective.topology import Topology
from tightcut.instances.collective.writing import write_topology

from measure import Report, command, compile_kernels

LIMIT = 3
DATA = Path(__file__).parents[2] / "shared" / "data"
LIMITED = (
    "solve mi250:64 --collective allreduce",
    "solve rail-optimised:512 --collective broadcast",
    "solve rail-optimised:4096 --collective broadcast",
    "solve dgx-a100:128 --max-peers 8",
    "solve dgx-a100:128 --size 1MB",
    "solve dgx-a100:8 --method flow-lp",
    "sweep dgx-a100:16",
    "pareto dgx1",
    "explain mi250:64 --collective allreduce",
    "failures rail-optimised:256",
    "upgrade rail-optimised:32 --budget 40",
    "plan rail-optimised:512 --tp 8 --pp 16 --model gpt-3",
    "wafer explore",
    "wafer strategy 3,31,11 --ports 1024 --middles 2",
    "wafer strategy 5,64,32 --ports 10240",
    "gnn partition graphs/pubmed.edges --parts 4",
    "jobs solve traces/philly.csv.gz --nodes 64",
    "jobs capacity traces/philly.csv.gz --target mean=1h",
)


def measured_rates(name: str, decimals: int) -> Topology:
    """Each cable at its own rate, up to a tenth below the nominal one."""
    topology, rng = tightcut.load_topology(name), random.Random(1)
    rates = {
        frozenset(link[:2]): round(float(link.bandwidth) * rng.uniform(0.9, 1), decimals)
        for link in topology.links
    }
    links = (k._replace(bandwidth=Fraction(repr(rates[frozenset(k[:2])]))) for k in topology.links)
    return replace(topology, links=tuple(links))


def main() -> None:
    compile_kernels()
    report, folder = Report(), tempfile.TemporaryDirectory()
    report.table("Fabric", "Two decimals, s", "16 digits, s", "Target")
    for name in ("dgx-a100:16", "dgx-a100:32"):
        runs = []
        for decimals in (2, 16):
            write_topology(measured_rates(name, decimals), path := Path(folder.name, "rates.json"))
            runs.append(command("solve", path, "--json"))
        short, long = runs
        is_met = long.answer["status"] == "optimal" and long.seconds <= 3 * short.seconds
        report.row(f"`{name}`", short.seconds, long.seconds, report.target("3 times", is_met))

    report.table(f"With `--time-limit {LIMIT}`", "Seconds", "Target")
    for words in LIMITED:
        line = [sys.executable, "-m", "tightcut", *words.split(), "--time-limit", str(LIMIT)]
        start, most = time.perf_counter(), 1.2 * LIMIT + 2
        status = subprocess.run(line, capture_output=True, check=False, cwd=DATA).returncode
        seconds = time.perf_counter() - start
        is_met = seconds <= most and status in (0, 1)  # 1 is a bound without a schedule.
        report.row(f"`{words}`", seconds, report.target(f"{most:g}", is_met))
    report.finish()


if __name__ == "__main__":
    main()
