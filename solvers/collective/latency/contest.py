"""The search behind `--size` and `sweep`: step schedules, trees and baselines, side by side."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.errors import option
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.status import Stop
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.baselines.schedules import baselines
from tightcut.solvers.collective.latency.frontier import Frontier
from tightcut.solvers.collective.latency.portfolio import Choice, Portfolio
from tightcut.solvers.collective.latency.simulation import Simulator, fastest_among
from tightcut.solvers.collective.search import Search

MOST_RANKS_WITH_BASELINES = 256  # Beyond this a ring has millions of messages.
TREE_SHARE = 0.5  # Of a time limit. The rest is for baselines, step schedules and simulations.


class Contest:
    """Trees of lower heights get `seconds`. Nothing new is tried once `clock` has run out.

    `rivals` holds the variants of each baseline.
    """

    def __init__(
        self,
        search: Search,
        model: TimeModel,
        sizes: Sequence[int],
        seconds: float,
        clock: Clock | None = None,
    ) -> None:
        problem, self._search = search.problem, search
        self.frontier = Frontier(search, seconds)
        self._clock, self._is_late = clock or Clock(), False
        self._launch = model.launch
        self.rivals: dict[str, list[tuple[Schedule, Simulator]]] = {}
        self._has_rivals = len(problem.topology.ranks) <= MOST_RANKS_WITH_BASELINES
        with search.effort.timing("solve"):
            search.clock.report("planning steps")
            self.portfolio = portfolio = Portfolio(problem, model, sizes)
            if search.bound:
                portfolio.add_own(self.frontier.schedules, float(search.bound))
            if self._has_rivals:
                self._add_rivals(self._clock.share(1 / 2))

    def _add_rivals(self, clock: Clock) -> None:
        """All or none, since a gain over only some of the baselines would mislead."""
        try:
            for baseline in baselines(self._search.problem, clock):
                clock.step("routing the baselines")
                if own := baseline.variants:
                    self.rivals[baseline.name] = [(v, self.portfolio.add_rival(v)) for v in own]
        except OutOfTimeError:
            self.rivals, self._is_late = {}, True

    def fastest(self, size: int) -> Choice | None:
        with self._search.effort.timing("solve"):
            choice = self.portfolio.fastest(size, self._clock)
        if self._is_late or not self._clock.seconds_left:
            self._search.stop = Stop.TIME_LIMIT
        return choice

    def fastest_beside_rivals(self, size: int) -> tuple[Choice | None, dict[str, float]]:
        """Also the simulated time of each baseline's fastest variant, found on a second core."""
        with ThreadPoolExecutor(1) as pool:
            rivals = pool.submit(self._rival_seconds, size)
            return self.fastest(size), rivals.result()

    def _rival_seconds(self, size: int) -> dict[str, float]:
        simulators = {name: [own for _, own in ways] for name, ways in self.rivals.items()}
        return {
            name: self._launch + fastest_among(own, size)[1].seconds
            for name, own in simulators.items()
        }

    @property
    def cut_short(self) -> tuple[str, ...]:
        """Each limit that has kept the search from trying something."""
        notes = list(self.portfolio.cut_short)
        if self.frontier.is_cut_short:
            notes.append(f"the search for trees ran out of time ({option('time_limit')})")
        if self.frontier.is_outsized:
            notes.append("trees of lower heights are not sought, as they have too many messages")
        if self._is_late:
            notes.append(f"there was no time for the baselines ({option('time_limit')})")
        if not self._has_rivals:
            notes.append(f"baselines are simulated on up to {MOST_RANKS_WITH_BASELINES} ranks")
        return tuple(notes)
