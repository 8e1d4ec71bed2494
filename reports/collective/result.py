"""A checked answer to a collective problem."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from tightcut.certificates.collective.peers import peers_by_rank
from tightcut.certificates.collective.verdict import Verdict
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError
from tightcut.instances.files import FilePath, write_whole
from tightcut.reports.answer import as_json
from tightcut.reports.checked import Checked
from tightcut.reports.collective.limits import Bottleneck, find_bottleneck, traffic_saved
from tightcut.reports.collective.timings import Simulation
from tightcut.schedules.collective.file import CONCURRENT, KIND, encode_solution
from tightcut.schedules.collective.solution import Solution
from tightcut.schedules.status import Status

if TYPE_CHECKING:
    from tightcut.reports.collective.rings import RingFigures


@dataclass(frozen=True, repr=False, eq=False)
class Result(Checked[Solution, Verdict]):
    """What `solve`, `bound` and `verify` return. Every figure comes from the checker.

    Rates are exact fractions of GB/s in the steady-state bandwidth model. The figures of the
    schedule are None if there is none. `simulation` is there if a message size was given.
    """

    kind: ClassVar[str] = KIND
    simulation: Simulation | None = None

    def __repr__(self) -> str:
        return f"<Result: {self.collective}, {self.status}, algbw {self.algbw}, bound {self.bound}>"

    @property
    def assumptions(self) -> tuple[str, ...]:
        return tuple(self.topology.assumptions)

    @property
    def topology(self) -> Topology:
        return self._solution.problem.topology

    @property
    def collective(self) -> str:
        """The collective's name, or "concurrent" for collectives on groups of ranks."""
        operation = self._solution.problem.whole_fabric
        return str(operation.collective) if operation else CONCURRENT

    @property
    def ranks(self) -> int:
        return len(self.topology.ranks)

    @property
    def algbw(self) -> Fraction | None:
        """Message size over time. For groups, the sum of their sizes over their common time."""
        return self._verdict.algbw

    @property
    def value(self) -> Fraction | None:
        return self.algbw

    @property
    def busbw(self) -> Fraction | None:
        operation = self._solution.problem.whole_fabric
        if operation is None or self.algbw is None:
            return None
        return self.algbw * operation.collective.bus_factor(self.ranks)

    @property
    def bound(self) -> Fraction | None:
        """The proved upper bound on algbw."""
        return self._verdict.bound.value if self._verdict.bound else None

    @property
    def covers(self) -> str | None:
        """The class of schedules that the bound holds for."""
        return self._verdict.bound.covers if self._verdict.bound else None

    @property
    def height(self) -> int | None:
        """The most hops between compute nodes in any tree or all-to-all route."""
        return self._verdict.usage.height if self._verdict.usage else None

    @property
    def height_bound(self) -> int | None:
        """It is proved that no tree schedule or routing is as fast with a height below this."""
        return self._verdict.height_bound

    @cached_property
    def peers(self) -> int | None:
        """The most other ranks that any one sends to or receives from."""
        schedule = self._solution.schedule
        return max(map(len, peers_by_rank(self.topology, schedule).values())) if schedule else None

    @property
    def trees(self) -> int | None:
        """The number of distinct trees."""
        return len(self._solution.schedule.trees) if self._solution.schedule else None

    @cached_property
    def bottleneck(self) -> Bottleneck | None:
        return find_bottleneck(self._solution, self._verdict)

    @cached_property
    def traffic_saved(self) -> Fraction:
        """The part of the link traffic that switches save by copying and adding."""
        return traffic_saved(self._solution, self._verdict)

    def save(self, path: FilePath) -> None:
        """Write the solution file, whole or not at all. A name ending in .gz is compressed."""
        if self.status is Status.UNKNOWN:
            raise InputError(f"{path}: there is no schedule to save")
        figures = {key: as_json(value) for key, value in self._verdict.figures.items()}
        write_whole(path, encode_solution(self._solution, figures))

    def summary(self) -> str:
        """What `tightcut solve` prints."""
        from tightcut.reports.collective.summary import summarise

        return summarise(self, self._solution, self._verdict, self._effort, self._rings)

    def to_dict(self) -> dict[str, Any]:
        """What `tightcut solve --json` prints. Exact numbers are strings."""
        problem, limit, rings = self._solution.problem, self.bottleneck, self._rings
        names = ("algbw", "height", "trees", "ranks", "collective", "busbw")
        names_too = ("covers", "traffic_saved", "height_bound", "peers")
        figures = {name: getattr(self, name) for name in names + names_too} | {
            "trees_per_root": problem.trees_per_root,
            "max_height": problem.max_height,
            "max_peers": problem.max_peers,
            "bottleneck": limit and limit._asdict() | {"bandwidth": limit.bandwidth},
            "ring_algbw": rings and rings.single,
            "ring_bound": rings and rings.ceiling,
        }
        if self.simulation:
            figures["simulation"] = self.simulation.to_dict()
        if self.collective == CONCURRENT:
            figures["group_algbw"] = [
                self.algbw and self.algbw * op.size for op in problem.operations
            ]
        return self._with_shared_keys(figures)

    @cached_property
    def _rings(self) -> RingFigures | None:
        if self._solution.schedule is None or not self._solution_is_fresh:
            return None
        from tightcut.reports.collective.rings import ring_figures

        return ring_figures(self._solution.problem)

    @property
    def _solution_is_fresh(self) -> bool:
        """False for a file that was only verified, which must not load the solvers."""
        return self._effort.seconds["solve"] > 0
