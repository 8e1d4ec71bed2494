"""A fitted profile with its error, and a measured time beside a simulated one."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

import msgspec

from tightcut.instances.collective.profile import Profile, Timed
from tightcut.instances.files import FilePath
from tightcut.reports.answer import Printable
from tightcut.reports.collective.time_bound import microseconds
from tightcut.reports.text import counted, labelled, percent, plain


@dataclass(frozen=True, repr=False, eq=False)
class Calibration(Printable):
    """What `calibrate` returns. `unfitted` says why each other unknown has kept its default."""

    profile: Profile
    unfitted: Mapping[str, str]
    assumptions: tuple[str, ...]

    @property
    def error(self) -> float:
        """The median error in time on the rows that were held out of the fit."""
        return held_out_error(self.profile)

    def save(self, path: FilePath) -> None:
        self.profile.save(path)

    def summary(self) -> str:
        profile, tested = self.profile, [row for row in self.profile.rows if row.held_out]
        worst = max(tested, key=lambda row: abs(row.error))
        rows = [("launch", f"{microseconds(profile.launch)} us")] * bool(profile.launch)
        for kind, fit in profile.links.items():
            parts = [f"{percent(fit.efficiency)} of their rate"] if fit.efficiency else []
            parts += [] if fit.latency is None else [f"{microseconds(fit.latency)} us of delay"]
            rows.append(("links", f"{plain(kind)}: {', '.join(parts)}"))
        rows += [("not fitted", f"{plain(name)}: {why}") for name, why in self.unfitted.items()]
        rows.append(
            ("error", f"median {percent(self.error)} on {counted(len(tested), 'row')} held out")
        )
        rows.append(("", f"at worst {percent(abs(worst.error))}, at {worst.size:,} bytes"))
        title = (
            f"the time model, fitted to {counted(len(profile.rows) - len(tested), 'measured row')}"
        )
        return "\n".join([title, *labelled(rows)])

    def to_dict(self) -> dict[str, Any]:
        own = {
            "error": self.error,
            "unfitted": dict(self.unfitted),
            "assumptions": [*self.assumptions],
        }
        return {**msgspec.to_builtins(self.profile), **own}


def held_out_error(profile: Profile) -> float:
    return median([abs(row.error) for row in profile.rows if row.held_out] or [0.0])


class Measured(NamedTuple):
    """The library's measured `seconds` at one size, and the range in which ours is expected.

    There is no range without a profile, since nothing then ties the model to this cluster.
    """

    seconds: float
    ours_least: float | None = None
    ours_most: float | None = None

    @classmethod
    def beside(cls, row: Timed, ours: float, profile: Profile | None) -> "Measured":
        """Ours is as uncertain as the model was wrong about the library, here or overall."""
        if profile is None:
            return cls(row.seconds)
        alike = (
            own for own in profile.rows if (own.collective, own.size) == (row.collective, row.size)
        )
        errors = [abs(1 / (1 + own.error) - 1) for own in alike]
        error = max([held_out_error(profile), *errors])
        return cls(row.seconds, ours / (1 + error), ours * (1 + error) + profile.hidden_launch)

    @property
    def verdict(self) -> str:
        if self.ours_least is None or self.ours_most is None:
            return "uncalibrated"
        if self.ours_most < self.seconds:
            return "faster"
        return "slower" if self.ours_least > self.seconds else "unclear"
