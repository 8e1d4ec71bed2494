"""The metrics of a collective's result, each read from the checker's verdict."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import ClassVar

from tightcut.certificates.collective.peers import peers_by_rank
from tightcut.certificates.collective.verdict import Verdict
from tightcut.instances.collective.topology import Topology
from tightcut.reports.checked import Checked
from tightcut.reports.collective.bottleneck import Bottleneck, find_bottleneck
from tightcut.reports.collective.timings import Simulation
from tightcut.schedules.collective.compact import CompactSchedule, part_counts
from tightcut.schedules.collective.hops import traffic_spared
from tightcut.schedules.collective.solution import Solution


@dataclass(frozen=True, repr=False, eq=False)
class Metrics(Checked[Solution, Verdict]):
    kind: ClassVar[str] = "collective"
    simulation: Simulation | None = None

    def __repr__(self) -> str:
        return f"<Result: {self.collective}, {self.status}, algbw {self.algbw}, bound {self.bound}>"

    @property
    def assumptions(self) -> tuple[str, ...]:
        return tuple(self.topology.assumptions)

    @property
    def simulated_time(self) -> tuple[float | None, float]:
        """The simulation's seconds, if there is one, and the launch cost among them."""
        return (self.simulation.seconds, self.simulation.launch) if self.simulation else (None, 0.0)

    @property
    def topology(self) -> Topology:
        return self.solution.problem.topology

    @property
    def collective(self) -> str:
        """The collective's name, or "concurrent" for collectives on groups of ranks."""
        return self.solution.problem.name

    @property
    def ranks(self) -> int:
        return len(self.topology.ranks)

    @property
    def algbw(self) -> Fraction | None:
        """Message size over time. For groups, the sum of their sizes over their common time."""
        return self.verdict.algbw

    @property
    def value(self) -> Fraction | None:
        return self.algbw

    @property
    def busbw(self) -> Fraction | None:
        operation = self.solution.problem.whole_fabric
        if operation is None or self.algbw is None:
            return None
        return self.algbw * operation.bus_factor

    @property
    def bound(self) -> Fraction | None:
        """The proved upper bound on algbw."""
        return self.verdict.bound.value if self.verdict.bound else None

    @property
    def free_bound(self) -> Fraction | None:
        """With native routes, the bound that was proved for any routes. A file does not keep it."""
        return self.solution.free_bound

    @property
    def covers(self) -> str | None:
        """The class of schedules that the bound holds for."""
        return self.verdict.bound.covers if self.verdict.bound else None

    @property
    def height(self) -> int | None:
        """The most hops between compute nodes in any tree or all-to-all route."""
        return self.verdict.usage.height if self.verdict.usage else None

    @property
    def height_bound(self) -> int | None:
        """It is proved that no tree schedule or routing is as fast with a height below this."""
        return self.verdict.height_bound

    @property
    def time_bound(self) -> Fraction | None:
        """With a message size, the proved least seconds in the time model."""
        return self.solution.time_proof.seconds if self.solution.time_proof else None

    @cached_property
    def peers(self) -> int | None:
        """The most other ranks that any one sends to or receives from."""
        schedule = self.solution.schedule
        if isinstance(schedule, CompactSchedule):
            return schedule.most_peers
        return max(map(len, peers_by_rank(self.topology, schedule).values())) if schedule else None

    @property
    def trees(self) -> int | None:
        """The number of distinct trees. Around a fault, a compact schedule may count one twice."""
        return part_counts(self.solution.schedule)[0] if self.solution.schedule else None

    @property
    def steps(self) -> int | None:
        """The number of steps of a step schedule, and 0 for trees and routes."""
        return self.solution.schedule.steps if self.solution.schedule else None

    @cached_property
    def bottleneck(self) -> Bottleneck | None:
        return find_bottleneck(self.solution, self.verdict)

    @cached_property
    def traffic_saved(self) -> Fraction:
        """The part of the link traffic that switches save by copying and adding."""
        if self.solution.schedule is None or self.verdict.usage is None:
            return Fraction(0)
        spared = traffic_spared(self.solution.problem, self.solution.schedule)
        return spared and spared / (spared + sum(self.verdict.usage.loads))
