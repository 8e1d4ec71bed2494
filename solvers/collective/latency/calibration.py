"""Fits the time model to measured times, by robust least squares on their logarithms.

The unknowns are a launch cost, and an efficiency and a delay for each kind of link. Measurements
may be blind to one of them, or unable to tell it from another. So an unknown is fitted only if a
plausible step in it changes some row's time in a way that those already taken cannot.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.optimize import least_squares

from tightcut.instances.collective.problem import Problem
from tightcut.instances.collective.profile import LinkFit, Profile, link_kinds
from tightcut.instances.collective.timing import TimeModel
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.latency.simulation import Simulator, fastest_among
from tightcut.solvers.kernel import Floats

LAUNCH, EFFICIENCY, LATENCY = "launch", "efficiency", "latency"
# For each sort of unknown: a plausible step, which is also its unit in the fit, and its range.
_STEPS = {LAUNCH: 5e-6, EFFICIENCY: 0.1, LATENCY: 0.5e-6}
_RANGES = {LAUNCH: (0, 1), EFFICIENCY: (0.001, 1), LATENCY: (0, 1)}
_NOTICEABLE = 0.02  # A change in time that stands out from the noise of a benchmark.
_OUTLIER = 0.05  # Errors beyond this count less, as where a library changes protocol.
_ROUNDS = 3  # Of choosing each row's schedule and chunks, and then fitting with those held.
_EVENTS = 5000  # A short run, as there are hundreds.


class Unknown(NamedTuple):
    sort: str
    kind: str = ""

    def __str__(self) -> str:
        return f"the {self.sort} of {self.kind} links" if self.kind else "the launch cost"


@dataclass(frozen=True, eq=False)
class Subject:
    """What was run: the fastest of these schedules at each size."""

    problem: Problem
    schedules: Sequence[Schedule]


class Row(NamedTuple):
    """`chunks` is given if it is known."""

    subject: Subject
    size: int
    seconds: float
    chunks: int | None = None


class Fit(NamedTuple):
    """`unseen` are the unknowns that keep their defaults, each with the reason."""

    profile: Profile
    unseen: Mapping[Unknown, str]


_Values = Mapping[Unknown, float]
_Choice = tuple[int, int]  # A schedule of the row's subject, and its chunks.


def fit_profile(rows: Sequence[Row], model: TimeModel, clock: Clock) -> Fit:
    kinds = sorted({kind for row in rows for kind in link_kinds(row.subject.problem.topology)})
    measured, choices = np.log([row.seconds for row in rows]), _choices(rows, model, Profile())
    defaults = {Unknown(EFFICIENCY, kind): 1.0 for kind in kinds} | {Unknown(LAUNCH): 0.0}
    latencies = {Unknown(LATENCY, kind): float(model.latency) for kind in kinds}

    def times(values: _Values) -> Floats:
        return np.log(_seconds(rows, choices, model, _profile(values)))

    # If the default delays alone already take too long, it is they that must give way.
    shortest = int(measured.argmin())
    is_too_slow = times({})[shortest] > measured[shortest]
    defaults = latencies | defaults if is_too_slow else defaults | latencies
    base, effects = times({}), {}
    for unknown, value in defaults.items():
        step = _STEPS[unknown.sort] * (-1 if unknown.sort == EFFICIENCY else 1)
        # As a part of the measured time, so that a model that starts far too low misleads nothing.
        effects[unknown] = (np.exp(times({unknown: value + step})) - np.exp(base)) / np.exp(
            measured
        )
    seen, unseen = _distinguishable(effects)
    units = np.array([_STEPS[unknown.sort] for unknown in seen])
    limits = np.array([_RANGES[unknown.sort] for unknown in seen]).reshape(-1, 2).T / units
    point = np.array([defaults[unknown] for unknown in seen]) / units

    def errors(point: Floats) -> Floats:
        return np.subtract(times(dict(zip(seen, point * units, strict=True))), measured)

    for done in range(_ROUNDS if seen else 0):
        clock.report("fitting", done / _ROUNDS)
        point = least_squares(
            errors,
            np.clip(point, limits[0] + 0.01, limits[1] - 0.01),
            bounds=tuple(limits),
            loss="soft_l1",
            f_scale=_OUTLIER,
            diff_step=[1e-3] * len(seen),
            max_nfev=20,
        ).x
        choices = _choices(rows, model, _profile(dict(zip(seen, point * units, strict=True))))
    profile = _profile({u: float(f"{x:.4g}") for u, x in zip(seen, point * units, strict=True)})
    if Unknown(LAUNCH) in unseen or not any(unknown.sort == LATENCY for unknown in seen):
        empty = [rows[shortest]._replace(size=1, chunks=1)]
        delays = predicted(empty, model, profile)[0] - profile.launch
        profile = msgspec.structs.replace(profile, hidden_launch=float(f"{delays:.4g}"))
    return Fit(profile, unseen)


def predicted(rows: Sequence[Row], model: TimeModel, profile: Profile) -> Floats:
    return _seconds(rows, _choices(rows, model, profile), model, profile)


def _distinguishable(effects: Mapping[Unknown, Floats]) -> tuple[list[Unknown], dict[Unknown, str]]:
    """Of each sort, those with the greatest effect are taken first."""
    sorts, seen, unseen = [unknown.sort for unknown in effects], list[Unknown](), {}
    for unknown in sorted(effects, key=lambda u: (sorts.index(u.sort), -np.abs(effects[u]).max())):
        own = left = effects[unknown]
        if seen:
            others = np.column_stack([effects[other] for other in seen])
            left = own - others @ np.linalg.lstsq(others, own)[0]
        if np.abs(own).max() < _NOTICEABLE:
            needs = "large" if unknown.sort == EFFICIENCY else "small"
            unseen[unknown] = (
                f"no row's time depends on it; that needs {needs} messages that it limits"
            )
        elif np.abs(left).max() < max(_NOTICEABLE, 0.2 * np.abs(own).max()):
            unseen[unknown] = (
                "these rows cannot tell it from the rest; that needs other numbers of hops"
            )
        else:
            seen.append(unknown)
    return seen, unseen


def _profile(values: _Values) -> Profile:
    links = {
        kind: LinkFit(values.get(Unknown(EFFICIENCY, kind)), values.get(Unknown(LATENCY, kind)))
        for kind in dict.fromkeys(unknown.kind for unknown in values if unknown.kind)
    }
    return Profile(values.get(Unknown(LAUNCH), 0.0), links)


def _simulators(
    rows: Sequence[Row], model: TimeModel, profile: Profile
) -> dict[Subject, list[Simulator]]:
    simulators = {}
    for subject in dict.fromkeys(row.subject for row in rows):
        problem = replace(subject.problem, topology=profile.applied_to(subject.problem.topology))
        simulators[subject] = [Simulator(problem, one, model) for one in subject.schedules]
    return simulators


def _choices(rows: Sequence[Row], model: TimeModel, profile: Profile) -> list[_Choice]:
    simulators, choices = _simulators(rows, model, profile), []
    for subject, size, _, chunks in rows:
        index, timing = fastest_among(simulators[subject], size)
        choices.append((index, chunks or timing.chunks))
    return choices


def _seconds(
    rows: Sequence[Row], choices: Sequence[_Choice], model: TimeModel, profile: Profile
) -> Floats:
    simulators, pairs = _simulators(rows, model, profile), zip(rows, choices, strict=True)
    runs = (simulators[row.subject][i].run(row.size, chunks, _EVENTS) for row, (i, chunks) in pairs)
    return np.array([profile.launch + run.seconds for run in runs])
