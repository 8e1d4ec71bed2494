"""Routing on FRED switches: large phases, random flow sets, the remedies and the survey."""

import json
import os
import statistics
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path
from typing import Any

from tightcut import wafer
from tightcut.instances.wafer import generator

from measure import Report, command


def random_flows(ports: int, middles: int, size: int, shape: str, seed: int) -> dict[str, Any]:
    return generator.random_flows(ports, size, shape, seed) | {"middles": middles}


def nearly_a_permutation(seed: int) -> dict[str, Any]:
    """With m = 2, the hardest kind of set that we know: its clash is large and lies deep."""
    stated = random_flows(64, 2, 1, "separate", seed)
    first, second, *others = stated["flows"]
    merged = {key: first[key] + second[key] for key in first}
    return stated | {"flows": [merged, *others]}


def large_phases(report: Report, folder: Path) -> None:
    report.table("1,024 ports, whole command", "status", "method", "s", "colouring alone", "target")
    dp = wafer.strategy_flows((3, 31, 11), ports=1024)
    cases = {
        "permutation, m = 2": random_flows(1024, 2, 1, "separate", 0),
        "permutation, m = 3": random_flows(1024, 3, 1, "separate", 0),
        "DP phase of 3,31,11, m = 3": dp | {"phases": dp["phases"][1:2]},
        "all-reduces of 4, m = 3": random_flows(1024, 3, 4, "allreduce", 0),
        "2 inputs to 2 outputs, m = 3": random_flows(1024, 3, 2, "separate", 0),
        "2 inputs to 2 outputs, m = 2": random_flows(1024, 2, 2, "separate", 0),
    }
    for name, flows in cases.items():
        (folder / "flows.json").write_text(json.dumps(flows))
        seconds, _, answer = command("wafer", "route", folder / "flows.json", "--json")
        alone = "routes" if wafer.route(flows, method="polynomial").rounds else "conflict"
        target = report.target("2 s", seconds <= 2)
        report.row(name, answer["status"], answer["method"], seconds, alone, target)


def largest_cases(report: Report, folder: Path) -> None:
    report.table("10,240 ports, whole command", "status", "method", "s", "CPU s", "target")
    dp = wafer.strategy_flows((5, 64, 32))
    cases = {
        "2 inputs to 2 outputs, m = 3": random_flows(10_240, 3, 2, "separate", 0),
        "all-reduces of 4, m = 3": random_flows(10_240, 3, 4, "allreduce", 0),
        "permutation, m = 2": random_flows(10_240, 2, 1, "separate", 0),
        "DP phase of 5,64,32, m = 3": dp | {"phases": dp["phases"][1:2]},
    }
    for name, flows in cases.items():
        (folder / "flows.json").write_text(json.dumps(flows))
        seconds, cpu, answer = timed("wafer", "route", folder / "flows.json")
        target = report.target("15 s", seconds <= 15 and answer["status"] == "feasible")
        report.row(name, answer["status"], answer["method"], seconds, cpu, target)
    titles = ("phases", "unroutable", "undecided", "s", "CPU s", "target")
    report.table("every strategy of 64 NPUs, 4 to a switch", *titles)
    for middles in (3, 2):
        seconds, cpu, answer = timed("wafer", "survey", "--npus", 64, "--middles", middles)
        counts = [answer["totals"][0][key] for key in titles[:3]]
        report.row(f"m = {middles}", *counts, seconds, cpu, report.target("60 s", seconds <= 60))


def timed(*words: object) -> tuple[float, float, dict[str, Any]]:
    """The seconds of a command by the clock and on the CPU, and its answer."""
    before = sum(os.times()[2:4])
    seconds, _, answer = command(*words, "--json")
    return seconds, sum(os.times()[2:4]) - before, answer


def random_sets(report: Report) -> None:
    titles = ("sets", "routed", "missed by colouring", "refuted", "median s", "worst s", "target")
    report.table("64 ports, random, with proof and check", *titles)
    shapes = list(product((2, 3, 4, 5, 6, 8), ("allreduce", "separate", "mixed"), range(10)))
    kinds = {f"m = {m}": [random_flows(64, m, *shape) for shape in shapes] for m in range(2, 7)}
    kinds["m = 2, nearly a permutation"] = [nearly_a_permutation(seed) for seed in range(60)]
    for name, sets in kinds.items():
        tally, times = Counter[str](), []
        for flows in sets:
            start = time.perf_counter()
            result = wafer.route(flows)
            times.append(time.perf_counter() - start)
            is_routed = result.status == "feasible"
            tally["routed"] += is_routed
            tally["missed"] += is_routed and result.method != "polynomial"
            tally["refuted"] += bool(result.clash and result.clash["minimal"])
        is_met = max(times) <= 10 and tally["routed"] + tally["refuted"] == len(times)
        counts = (len(times), tally["routed"], tally["missed"], tally["refuted"])
        spread = (statistics.median(times), max(times))
        report.row(name, *counts, *spread, report.target("10 s", is_met))


def exact_methods(report: Report) -> None:
    report.table("2 inputs to 2 outputs, m = 3", "status", "sat s", "milp s")
    wafer.route(random_flows(8, 3, 2, "separate", 0), method="milp")  # Loads Pyomo.
    for ports in (16, 32, 64):
        flows, times = random_flows(ports, 3, 2, "separate", 0), []
        for method in ("sat", "milp"):
            start = time.perf_counter()
            result = wafer.route(flows, method=method, time_limit=15)
            times.append(time.perf_counter() - start if result.status != "unknown" else "over 15")
        report.row(f"{ports} ports", wafer.route(flows).status, *times)


def remedies(report: Report) -> None:
    report.table("all-reduces of 4, m = 2", "remedy", "greedy", "value", "bound", "status", "s")
    for ports in (32, 64):
        flows = random_flows(ports, 2, 4, "allreduce", 0)
        for by in ("rounds", "middles", "unicast", "placement"):
            greedy, start = wafer.remedy(flows, by, method="polynomial"), time.perf_counter()
            result = wafer.remedy(flows, by, time_limit=15)
            figures = (greedy.value, result.value, result.bound, result.status)
            report.row(f"{ports} ports", by, *figures, time.perf_counter() - start)


def studies(report: Report) -> None:
    report.table("command", "s")
    for words in ("survey", "train", "train transformer-17b --search", "paper", "explore"):
        report.row(f"`wafer {words}`", command("wafer", *words.split()).seconds)


if __name__ == "__main__":
    report = Report()
    with tempfile.TemporaryDirectory() as scratch:
        large_phases(report, Path(scratch))
        largest_cases(report, Path(scratch))
    random_sets(report)
    exact_methods(report)
    remedies(report)
    studies(report)
    report.finish()
