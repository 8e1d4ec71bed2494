"""Rail-optimised against rail-only: parts, cost, power and certified throughput."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from tightcut.certificates.collective.rails import rail_algbw, rail_bound
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.rails import RailCluster, count_parts, two_step_slowdown
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.text import counted, decimal, percent, table
from tightcut.schedules.status import Status
from tightcut.solvers.collective.design.rail_trees import rail_trees

COLLECTIVES = (Collective.ALLGATHER, Collective.ALLREDUCE, Collective.ALLTOALL)

# The all-to-all slowdowns that Wang et al. publish, by machine. They are shown beside figures for
# 16 such machines, which is this report's choice of size.
_PUBLISHED = {
    "DGX A100": (Fraction("0.082"), RailCluster(16, 8, Fraction(300), Fraction(25), False)),
    "DGX H100": (Fraction("0.112"), RailCluster(16, 8, Fraction(450), Fraction(50), False)),
}


class UnitCosts(NamedTuple):
    """Dollars or watts, for one switch port and one transceiver."""

    port: Fraction
    transceiver: Fraction


class Design(NamedTuple):
    """`algbw` is attained and `bounds` cannot be beaten, for each collective by name."""

    tiers: int
    switches: int
    transceivers: int
    cost: Fraction
    watts: Fraction
    algbw: dict[str, Fraction]
    bounds: dict[str, Fraction]
    status: Status

    @classmethod
    def of(cls, cluster: RailCluster, radix: int, prices: UnitCosts, power: UnitCosts) -> "Design":
        parts = count_parts(cluster, radix)
        cost, watts = (
            parts.switches * radix * each.port + parts.transceivers * each.transceiver
            for each in (prices, power)
        )
        algbw = {str(c): _attained(cluster, c) for c in COLLECTIVES}
        bounds = {str(c): rail_bound(cluster, c) for c in COLLECTIVES}
        status = Status.OPTIMAL if algbw == bounds else Status.FEASIBLE
        return cls(*parts, cost, watts, algbw, bounds, status)


class Slowdown(NamedTuple):
    """The extra time of an all-to-all without spines, as a part of the time with them."""

    cluster: str
    published: Fraction | None
    two_step: Fraction
    optimal: Fraction


def _attained(cluster: RailCluster, collective: Collective) -> Fraction:
    return rail_algbw(cluster, collective, rail_trees(cluster, collective))


def _published_slowdown(machine: str) -> Slowdown:
    published, cluster = _PUBLISHED[machine]
    with_spines = rail_bound(cluster._replace(has_spines=True), Collective.ALLTOALL)
    optimal = with_spines / _attained(cluster, Collective.ALLTOALL) - 1
    return Slowdown(f"{cluster.domains} {machine}", published, two_step_slowdown(cluster), optimal)


@dataclass(frozen=True, repr=False, eq=False)
class RailComparison(Printable):
    _cluster: RailCluster
    _radix: int
    rail_optimised: Design
    rail_only: Design
    assumptions: tuple[str, ...]

    @property
    def slowdowns(self) -> list[Slowdown]:
        """For this cluster, then for the machines of the paper."""
        ratio = self.rail_optimised.bounds["alltoall"] / self.rail_only.algbw["alltoall"]
        own = Slowdown("this cluster", None, two_step_slowdown(self._cluster), ratio - 1)
        return [own, *map(_published_slowdown, _PUBLISHED)]

    def summary(self) -> str:
        cluster, designs = self._cluster, (self.rail_optimised, self.rail_only)

        def row(label: str, figure: Callable[[Design], Any], spelling: str = ",.0f") -> list[str]:
            full, only = (Fraction(figure(design)) for design in designs)
            change = f"{float(100 * (only / full - 1)):+.3g}%" if only != full else "none"
            return [label, format(float(full), spelling), format(float(only), spelling), change]

        rows = [
            row("tiers", lambda design: design.tiers),
            row("switches", lambda design: design.switches),
            row("transceivers", lambda design: design.transceivers),
            row("cost, $", lambda design: design.cost),
            row("power, kW", lambda design: design.watts / 1000, ",.1f"),
        ]
        for name in map(str, COLLECTIVES):
            rows.append(row(f"{name}, GB/s", lambda design, key=name: design.algbw[key], ",.2f"))  # type: ignore[misc]
        slowdowns = [
            [name, percent(published) if published else "", percent(two_step), percent(optimal)]
            for name, published, two_step, optimal in self.slowdowns
        ]
        is_proved = all(design.status is Status.OPTIMAL for design in designs)
        proof = "proved optimal (allreduce: among tree schedules)" if is_proved else "attained"
        return "\n".join(
            [
                f"{counted(cluster.gpus, 'GPU')} in {counted(cluster.domains, 'domain')} of "
                f"{cluster.size}, {decimal(cluster.domain_rate)} GB/s inside and "
                f"{decimal(cluster.link_rate)} GB/s outside; switches of {self._radix} ports",
                "",
                *table(["", "rail-optimised", "rail-only", "change"], rows),
                f"Each algbw is {proof}, with each Clos as one non-blocking switch.",
                "",
                *table(
                    ["all-to-all slowdown", "published", "two steps", "optimal routing"], slowdowns
                ),
                "Published: Wang et al., HOTI 2024, for two steps. Two steps: modelled, changing "
                "rail first with no overlap.",
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        full, only = self.rail_optimised, self.rail_only
        keys = {
            "gpus": self._cluster.gpus,
            "domain": self._cluster.size,
            "radix": self._radix,
            "rail_optimised": full._asdict(),
            "rail_only": only._asdict(),
            "cost_saved": 1 - only.cost / full.cost,
            "power_saved": 1 - only.watts / full.watts,
            "slowdowns": [slowdown._asdict() for slowdown in self.slowdowns],
            "assumptions": self.assumptions,
        }
        return dict(as_json(keys))
