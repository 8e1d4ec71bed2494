"""A checked answer to a collective problem."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tightcut.certificates.changed_model import Readings
from tightcut.certificates.collective.cut import crossing, usable_links
from tightcut.certificates.collective.readings import readings
from tightcut.instances.collective.topology import Name
from tightcut.reports.answer import as_json
from tightcut.reports.collective.fabric_text import bottleneck_keys
from tightcut.reports.collective.metrics import Metrics
from tightcut.reports.collective.rounds import rounds_keys
from tightcut.reports.collective.summary import summarise
from tightcut.reports.collective.time_bound import time_bound_keys
from tightcut.schedules.collective import named
from tightcut.schedules.collective.compact import is_stored_compactly
from tightcut.solvers.clock import Clock, OutOfTimeError

if TYPE_CHECKING:
    from tightcut.solvers.collective.baselines.ring_figures import RingFigures
    from tightcut.solvers.collective.baselines.schedules import Standing


@dataclass(frozen=True, repr=False, eq=False)
class Result(Metrics):
    """What `solve`, `bound`, `check` and `verify` return. Every figure comes from the checker.

    Rates are exact fractions of GB/s in the steady-state bandwidth model. The figures of the
    schedule are None if there is none. `simulation` is there if a message size was given.
    """

    @cached_property
    def schedule(self) -> tuple[named.Tree | named.Route | named.Send, ...] | None:
        """The trees, an all-to-all's routes, or a step schedule's sends, in the nodes' names."""
        schedule = self.solution.schedule
        return None if schedule is None else named.name_schedule(schedule, self.topology)

    @property
    def link_loads(self) -> dict[tuple[Name, Name], Fraction] | None:
        """The GB/s on each link, by its two ends, while the schedule runs at its algbw."""
        usage, algbw = self.verdict.usage, self.algbw
        if usage is None or algbw is None:
            return None
        return {named.link_ends(self.topology, i): x * algbw for i, x in enumerate(usage.loads)}

    @property
    def certificate(self) -> named.Certificate:
        """The evidence for the bound, in the names of the nodes."""
        return named.name_certificate(self.solution.certificate, self.topology)

    @property
    def prices(self) -> dict[tuple[Name, Name], Fraction] | None:
        """The shadow price of each link that has one: what a GB/s more adds to the bound.

        Price times bandwidth adds up to the bound, and still gives a bound when bandwidths
        change. None if the bound rests on counting trees, peers or hops.
        """
        proved, cut, links = self.verdict.bound, self.solution.certificate.cut, self.topology.links
        if proved is None or not proved.value:
            return None
        if proved.prices:
            scale = proved.value / sum(links[i].bandwidth * y for i, y in proved.prices.items())
            prices = {link: y * scale for link, y in sorted(proved.prices.items()) if y}
        elif cut is not None:
            price = 1 / crossing(self.solution.problem, cut)
            prices = dict.fromkeys(usable_links(self.solution.problem, cut), price)
        else:
            return None
        if sum(links[i].bandwidth * y for i, y in prices.items()) != proved.value:
            return None
        return {named.link_ends(self.topology, link): y for link, y in prices.items()}

    def readings(self) -> Readings:
        return readings(self.solution, self.verdict)

    def _encoded(self) -> bytes:
        from tightcut.schedules.collective.file import encode_solution

        return encode_solution(self.solution, as_json(self.verdict.figures))

    def _own_summary(self) -> str:
        return summarise(self, None if self.simulation else self.baseline)

    def to_dict(self) -> dict[str, Any]:
        """What `tightcut solve --json` prints. Exact numbers are strings."""
        problem, limit, rings = self.solution.problem, self.bottleneck, self._rings
        names = ("algbw", "height", "trees", "ranks", "collective", "busbw")
        names_too = ("covers", "traffic_saved", "height_bound", "peers", "steps")
        figures = {name: getattr(self, name) for name in names + names_too} | {
            "trees_per_root": problem.trees_per_root,
            "max_height": problem.max_height,
            "max_peers": problem.max_peers,
            "bottleneck": limit and bottleneck_keys(limit),
            "ring_algbw": rings and rings.single,
            "ring_bound": rings and rings.bound,
            "baseline": self.baseline and self.baseline._asdict(),
        }
        if self.simulation:
            figures["simulation"] = self.simulation.to_dict()
        if self.verdict.rounds:
            figures["rounds"] = rounds_keys(self.verdict.rounds)
        if proof := self.solution.time_proof:
            figures |= time_bound_keys(proof, *self.simulated_time)
        if not problem.whole_fabric:
            figures["group_algbw"] = [
                self.algbw and self.algbw * op.size for op in problem.operations
            ]
        return self._with_shared_keys(figures)

    @cached_property
    def baseline(self) -> Standing | None:
        """The `name` and `algbw` of the best baseline in steady state.

        None for a file that was only verified, for a compact schedule, or on a fabric too large
        to lay baselines out on within the time limit.
        """
        if self.algbw is None or not self._solution_is_fresh:
            return None
        if is_stored_compactly(self.solution.schedule):
            return None
        from tightcut.solvers.collective.baselines.schedules import best_baseline

        clock = Clock().within(self.effort.spare_seconds)
        try:
            clock.step("laying out the baselines")
            return best_baseline(self.solution.problem, self.bound or self.algbw, clock)
        except OutOfTimeError:  # A gain over only some of the baselines would mislead.
            return None

    @cached_property
    def _rings(self) -> RingFigures | None:
        if self.solution.schedule is None or not self._solution_is_fresh:
            return None
        if is_stored_compactly(self.solution.schedule):  # A ring would take longer to find.
            return None
        if not self.effort.spare_seconds:
            return None
        from tightcut.solvers.collective.baselines.ring_figures import ring_figures

        return ring_figures(self.solution.problem)

    @property
    def _solution_is_fresh(self) -> bool:
        """False for a file that was only verified, which must not load the solvers."""
        return self.effort.seconds["solve"] > 0
