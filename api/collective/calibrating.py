"""`calibrate`: the time model, fitted to nccl-tests logs or to what `bench` has measured."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction

import msgspec

from tightcut.collective.solving import solve
from tightcut.collective.stating import state_problem
from tightcut.instances.collective.loading import MAX_TOPOLOGY_BYTES, TopologySource, load_topology
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.profile import Timed, is_calibrated, link_counts
from tightcut.instances.collective.readers.logged_runs import identify, seconds_by_size
from tightcut.instances.collective.readers.nccl_tests import parse_log
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, choose, located, option, spelt
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.collective.benchmark import load_benchmark
from tightcut.reports.collective.calibration import Calibration
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective.baselines.schedules import baselines
from tightcut.solvers.collective.latency.calibration import Row, Subject, fit_profile, predicted
from tightcut.solvers.collective.latency.simulation import Simulator

# What NCCL and RCCL choose among. A log does not say which was used, so the fastest is taken.
_OF_LIBRARIES = ("ring", "double binary tree", "NVLS", "shortest paths")
_LEAST_SIZES, _MOST_RANKS = 4, 256


def calibrate(
    topology: TopologySource,
    log: FilePath | Sequence[FilePath],
    collective: str | None = None,
    *,
    overhead: Number | None = None,
    progress: Progress | None = None,
) -> Calibration:
    """Fit a launch cost, and each kind of link's delay and efficiency, as far as logs show them.

    Every other size is held out of the fit, and gives its error.

    Args:
        log: One or more outputs of nccl-tests on this fabric, or files that `bench` has saved.
        collective: Which was run, for logs that do not name it.
        overhead: The time to send a message, which is not fitted.
    """
    fabric, clock, notes = load_topology(topology), Clock(progress=progress), list[str]()
    if is_calibrated(fabric):
        raise InputError("this fabric has the rates of a profile already; give the nominal one")
    if len(fabric.ranks) > _MOST_RANKS:
        raise InputError(f"the fit takes up to {_MOST_RANKS} ranks; measure a part of the cluster")
    stated = None if collective is None else choose(Collective, collective, "collective")
    tables: list[list[Row]] = []
    for path in [log] if isinstance(log, str | os.PathLike) else log:
        with located(path):
            text = read_text(path, MAX_TOPOLOGY_BYTES, varied=True)
        is_ours = text.lstrip().startswith("{")
        tables += _benched(path, fabric) if is_ours else _logged(path, text, fabric, stated, notes)
    if max(map(len, tables), default=0) < _LEAST_SIZES:
        raise InputError(f"a fit and its test need a log with {_LEAST_SIZES} message sizes or more")
    model = TimeModel.of(fabric, None, overhead)
    rows = [row for table in tables for row in table]
    # The largest size shows most of the efficiency, so it is always fitted.
    held_out = [(len(table) - at) % 2 == 0 for table in tables for at in range(len(table))]
    fitted = [row for row, is_out in zip(rows, held_out, strict=True) if not is_out]
    _refuse_what_beats_the_model(rows, model)
    profile, unseen = fit_profile(fitted, model, clock)
    if not (profile.launch or profile.links):
        raise InputError("these rows show neither the launch cost nor any link; measure more sizes")
    timed = [
        Timed(
            _kind(row),
            len(fabric.ranks),
            row.size,
            row.seconds,
            max(round(ours / row.seconds - 1, 4), -0.9999),
            out,
        )
        for row, ours, out in zip(
            rows, predicted(rows, model, profile).tolist(), held_out, strict=True
        )
    ]
    unfitted = {str(unknown): reason for unknown, reason in unseen.items()}
    profile = msgspec.structs.replace(profile, rows=timed, fabric=link_counts(fabric))
    return Calibration(profile, unfitted, tuple(dict.fromkeys([*fabric.assumptions, *notes])))


def _kind(row: Row) -> Collective:
    return row.subject.problem.operations[0].collective


def _logged(
    path: FilePath, text: str, fabric: Topology, stated: Collective | None, notes: list[str]
) -> Iterator[list[Row]]:
    with located(path):
        for logged in parse_log(text):
            with located(f"line {logged.line}"):
                run, kind = identify(logged, stated, len(fabric.ranks))
                if wrong := [sample.size for sample in run.samples if sample.is_wrong]:
                    notes.append(f"the times hold, though results were wrong at {wrong[0]:,} bytes")
            problem = state_problem(fabric, kind, root=max(run.root, 0) if kind.is_rooted else None)
            known = (one for one in baselines(problem) if one.name in _OF_LIBRARIES)
            subject = Subject(problem, [schedule for one in known for schedule in one.variants])
            notes += [
                *run.notes,
                "the library ran the fastest of its usual algorithms at each size",
            ]
            yield [Row(subject, *item) for item in seconds_by_size(run).items()]


def _benched(path: FilePath, fabric: Topology) -> Iterator[list[Row]]:
    """Such a file names no schedule, so the optimal one is found again, and must be as fast."""
    benchmark, by_operation = load_benchmark(path), defaultdict(list)
    with located(path):
        if (
            benchmark is None
            or benchmark.network == "loopback"
            or benchmark.ranks != len(fabric.ranks)
        ):
            raise InputError(
                "this was not measured on the fabric, so it shows nothing of its links"
            )
        for row in sorted(benchmark.rows, key=lambda row: row.size):
            by_operation[row.collective, row.root].append(row)
        for (kind, root), rows in by_operation.items():
            result = solve(fabric, kind, root=root)
            if result.solution.schedule is None or {Fraction(r.certified) for r in rows} != {
                result.algbw
            }:
                raise InputError(f"the {kind} that was measured is not this fabric's optimal one")
            subject = Subject(result.solution.problem, [result.solution.schedule])
            yield [Row(subject, row.size, row.seconds, row.chunks) for row in rows]


def _refuse_what_beats_the_model(rows: Sequence[Row], model: TimeModel) -> None:
    for subject, row in {row.subject: row for row in rows}.items():  # The largest of each.
        simulators = (Simulator(subject.problem, one, model) for one in subject.schedules)
        if row.seconds < min(simulator.floor(row.size, 0) for simulator in simulators):
            tool = spelt("tightcut efficiency", "tightcut.efficiency()")
            raise InputError(
                f"the measured {_kind(row)} is faster than its algorithm at the nominal rates; "
                f"`{tool}` names the likely cause, such as {option('in_network', True)}"
            )
