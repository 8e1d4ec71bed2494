"""The strategies of a job in the order of their communication time, on each of several fabrics."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from tightcut.reports.answer import Printable, as_json
from tightcut.reports.collective.design.plan import layout_text, time_text
from tightcut.reports.collective.fabric_text import signed_percent
from tightcut.reports.text import counted, decimal, percent, plain, table
from tightcut.schedules.collective.plan_file import Strategy, layout_keys


class Ranked(NamedTuple):
    """A strategy with the seconds of each of its phases, and whether all are proved the least."""

    strategy: Strategy
    times: dict[str, Fraction]
    is_optimal: bool

    @property
    def seconds(self) -> Fraction:
        return sum(self.times.values(), Fraction(0))

    def keys(self) -> dict[str, Any]:
        workload = self.strategy.workload
        return {
            **layout_keys(self.strategy.layout),
            "sharding": self.strategy.sharding,
            "status": "optimal" if self.is_optimal else "feasible",
            "seconds": self.seconds,
            "phases": self.times,
            "workload": workload and workload._asdict(),
        }

    def cells(self) -> list[str]:
        job, longest = self.strategy.workload, max(self.times, key=self.times.__getitem__)
        assert job is not None
        return [
            layout_text(self.strategy.layout),
            str(self.strategy.sharding),
            f"{longest}, {percent(self.times[longest] / self.seconds)}",
            time_text(self.seconds) + ("" if self.is_optimal else ", not proved"),
            decimal(job.memory),
            percent(job.bubble),
        ]


class FabricRanking(NamedTuple):
    """The `best` of the strategies that fit. If `is_complete`, none of the others is faster."""

    name: str
    ranks: int
    fitting: int
    best: tuple[Ranked, ...]
    is_complete: bool


@dataclass(frozen=True, repr=False)
class Ranking(Printable):
    """What `search_plans` returns."""

    fabrics: tuple[FabricRanking, ...]
    assumptions: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<Ranking: {counted(len(self.fabrics), 'fabric')}>"

    def summary(self) -> str:
        titles = ("strategy, innermost first", "sharding", "longest phase", "time", "GB", "bubble")
        lines = []
        for fabric in self.fabrics:
            fitting = counted(fabric.fitting, "strategy that fits", "strategies that fit")
            end = "" if fabric.is_complete else "; time ran out, so better ones may be missing"
            lines.append(
                f"{plain(fabric.name)}: the best {len(fabric.best)} of {fitting}, by modelled "
                f"communication in a step{end}"
            )
            lines += [*table(titles, (one.cells() for one in fabric.best), labels=3), ""]
        if len(self.fabrics) > 1:
            titles_too = ("fabric", "best strategy", "GPUs", "time", "against the first")
            lines += table(titles_too, map(self._comparison, self.fabrics), labels=2)
        return "\n".join(lines).rstrip()

    def _comparison(self, fabric: FabricRanking) -> list[str]:
        if not fabric.best:
            return [fabric.name, "none", f"{fabric.ranks:,}", "-", "-"]
        best, first = fabric.best[0], self.fabrics[0].best
        change = signed_percent(best.seconds / first[0].seconds - 1) if first else "-"
        strategy = layout_text(best.strategy.layout)
        return [fabric.name, strategy, f"{fabric.ranks:,}", time_text(best.seconds), change]

    def to_dict(self) -> dict[str, Any]:
        fabrics = [
            {
                "name": fabric.name,
                "ranks": fabric.ranks,
                "fitting": fabric.fitting,
                "complete": fabric.is_complete,
                "best": [one.keys() for one in fabric.best],
            }
            for fabric in self.fabrics
        ]
        return dict(as_json({"fabrics": fabrics, "assumptions": self.assumptions}))
