"""How far the fastest schedule that is found lies above the proved bound on time."""

import time

from tightcut.collective.stating import state_problem
from tightcut.instances.collective.timing import TimeModel, size_text
from tightcut.schedules.collective.solution import Certificate
from tightcut.solvers.collective.time_bounds import TimeBounds

from measure import Report, command, compile_kernels

FABRICS = ("dgx-a100:1", "dgx-a100:8", "dgx-a100:32", "torus:8x8")
FACTORS = {"allgather": 2, "allreduce": 3, "alltoall": 3}  # The most, at any size.
SHOWN = (1 << 10, 1 << 15, 1 << 20, 1 << 25, 1 << 30)
AT_1GB = 1.02


def factors(report: Report) -> None:
    report.table("Fabric", "Collective", *map(size_text, SHOWN), "Worst", "Target")
    for fabric in FABRICS:
        for collective, most in FACTORS.items():
            words = "sweep", fabric, "--collective", collective, "--max-size", "1GB", "--json"
            answer = command(*words).answer
            runs = zip(answer["simulations"]["tightcut"], answer["time_bounds"], strict=True)
            ratios = {run["size"]: run["seconds"] / bound for run, bound in runs}
            worst = max(ratios, key=ratios.__getitem__)
            is_met = ratios[worst] <= most and ratios[1 << 30] <= AT_1GB
            report.row(
                *(f"`{fabric}`", collective, *(f"{ratios[size]:.2f}" for size in SHOWN)),
                f"{ratios[worst]:.2f} at {size_text(worst)}",
                report.target(f"{most}, and {AT_1GB} at 1 GiB", is_met),
            )


def cost(report: Report) -> None:
    report.table("Fabric", "Collective", "CPU seconds for the bounds of 25 sizes", "Target")
    for fabric, most in (("dgx-a100:8", 0.5), ("dgx-a100:128", 3), ("torus:16x8x8", 3)):
        for collective in FACTORS:
            problem, start = state_problem(fabric, collective), time.process_time()
            bounds = TimeBounds(problem, TimeModel.of(problem.topology, None, None), Certificate())
            for power in range(10, 35):
                bounds.at(1 << power)
            seconds = time.process_time() - start
            report.row(
                f"`{fabric}`", collective, seconds, report.target(f"{most} s", seconds <= most)
            )


if __name__ == "__main__":
    compile_kernels()
    report = Report()
    cost(report)
    factors(report)
    report.finish()
