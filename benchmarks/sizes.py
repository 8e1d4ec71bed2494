"""`sweep` against the best textbook algorithm and the baselines, and how long it takes."""

from tightcut import load_topology

from measure import Report, command, compile_kernels

SIZES = (1 << 10, 1 << 15, 1 << 20)
# Simulated microseconds at those sizes: the best textbook algorithm in one chunk, or plain trees.
TO_BEAT = {
    ("dgx-a100:1", "allgather"): (5.5, 5.51, 5.94),
    ("dgx-a100:1", "allreduce"): (5.5, 5.61, 11.87),
    ("dgx-a100:8", "allgather"): (11.0, 11.03, 13.02),
    ("dgx-a100:8", "allreduce"): (11.04, 15.85, 26.05),
    ("dgx-a100:8", "alltoall"): (11.01, 11.18, 43.79),
    ("dgx-a100:32", "allgather"): (14.5, 14.54, 16.69),
    ("dgx-a100:32", "allreduce"): (14.59, 20.35, 36.07),
    ("dgx-a100:32", "alltoall"): (14.52, 15.01, 49.07),
    ("torus:8x8", "allgather"): (12.01, 12.32, 18.1),
    ("torus:8x8", "allreduce"): (12.16, 17.24, 36.4),
    **{("dgx-a100:128", name): () for name in ("allgather", "allreduce", "alltoall")},
}
MOST_SECONDS = {64: 10, 1024: 60}  # By ranks, from 1 KB to 16 GB.


def main() -> None:
    report = Report()
    compile_kernels()
    report.table(
        "Fabric", "Collective", "1 KB, 32 KB, 1 MB", "To beat", "Baselines", "Seconds", "Target"
    )
    for (fabric, collective), goals in TO_BEAT.items():
        seconds, _, answer = command("sweep", fabric, "--collective", collective, "--json")
        ours = answer["simulations"].pop("tightcut")
        times = [round(run["seconds"] * 1e6, 2) for run in ours if run["size"] in SIZES]
        is_unbeaten = all(
            own["seconds"] <= rival["seconds"]
            for runs in answer["simulations"].values()
            for own, rival in zip(ours, runs, strict=True)
        )
        is_level = all(own <= goal for own, goal in zip(times, goals, strict=False))
        limit = MOST_SECONDS.get(len(load_topology(fabric).ranks))
        report.row(
            f"`{fabric}`",
            collective,
            ", ".join(map(str, times)),
            report.target(", ".join(map(str, goals)), is_level),
            report.target("none faster", is_unbeaten) if answer["simulations"] else "not run",
            seconds,
            report.target(f"{limit} s", seconds <= limit) if limit else "",
        )
    report.finish()


if __name__ == "__main__":
    main()
