"""Designs of a wafer: what each needs to route every strategy, its cost and its speed."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from tightcut.instances.files import FilePath, make_folder, write_whole
from tightcut.instances.tables import csv_bytes
from tightcut.instances.wafer.design import Design
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.text import counted, decimal, table
from tightcut.reports.wafer.result import WaferResult
from tightcut.schedules.status import Status
from tightcut.schedules.wafer.link_loads import Fabric


class Candidate(NamedTuple):
    """`speedups` are over the optimal mesh, by phase.

    With `matching` GB/s, the uplinks of a first-level switch are in no phase slower than that mesh.
    """

    design: Design
    result: WaferResult
    speedups: Sequence[Fraction]
    matching: Fraction

    def figures(self) -> dict[str, Any]:
        tree, result = self.design.tree, self.result
        switches = tree.with_middles(result.middles).switches.values()
        is_routed = result.value is not None
        return {
            "per_switch": tree.per_switch[0],
            "uplinks": tree.uplinks[0],
            "uplink_bandwidth": tree.uplinks[0] * self.design.uplink_rate,
            "status": result.status,
            "middles": result.value,
            "bound": result.bound,
            "micro_switches": sum(sum(s.census().values()) for s in switches)
            if is_routed
            else None,
            "wires": sum(tree.wires.values()),
            "least_speedup": min(self.speedups),
            "mean_speedup": geometric_mean(map(float, self.speedups)),
            "matching_bandwidth": self.matching,
        }


@dataclass(frozen=True, repr=False)
class Exploration(Printable):
    """What `explore` returns. `left_out` counts the designs for which no time was left."""

    _candidates: Sequence[Candidate]
    _mesh: Fabric
    _is_proved: bool
    left_out: int

    def __repr__(self) -> str:
        return f"<Exploration: {counted(len(self._candidates), 'design')}>"

    @property
    def designs(self) -> list[dict[str, Any]]:
        """The figures of each design, as in the JSON."""
        return [candidate.figures() for candidate in self._candidates]

    @property
    def results(self) -> list[WaferResult]:
        """For each design, a routing of every phase, and the proof that nothing less would do."""
        return [candidate.result for candidate in self._candidates]

    @property
    def least(self) -> list[dict[str, Any]]:
        """For each size of switch, the design with the fewest uplinks that routes everything.

        It is `proved` if all with fewer are infeasible, and its number of middles is optimal.
        """
        least, is_open = dict[int, dict[str, Any]](), set[int]()
        for row in self.designs:
            if row["middles"] is not None:
                is_proved = row["status"] is Status.OPTIMAL and row["per_switch"] not in is_open
                least.setdefault(row["per_switch"], row | {"proved": is_proved})
            elif row["status"] is Status.UNKNOWN:
                is_open.add(row["per_switch"])
        return list(least.values())

    def save(self, path: FilePath) -> None:
        """Write designs.csv, and a solution file for each decided design, into a folder."""
        make_folder(path)
        rows = as_json(self.designs)
        for row, result in zip(rows, self.results, strict=True):
            if result.status is not Status.UNKNOWN:
                result.save(Path(path) / f"k{row['per_switch']}-u{row['uplinks']}.json.gz")
        write_whole(
            Path(path) / "designs.csv", csv_bytes([[*rows[0]], *([*r.values()] for r in rows)])
        )

    def summary(self) -> str:
        titles = ["NPUs a switch", "uplinks", "GB/s up", "status", "middles", "micro-switches"]
        titles += ["wires", "least speed-up", "mean"]
        keys = ["per_switch", "uplinks", "uplink_bandwidth", "status", "middles", "micro_switches"]
        keys += ["wires", "least_speedup", "mean_speedup"]
        rows = [[_cell(row[key]) for key in keys] for row in self.designs]
        mesh = self.to_dict()["mesh"]
        rows.append(
            [f"mesh {mesh['rows']}x{mesh['columns']}", *"-----", str(mesh["wires"]), "1", "1"]
        )
        wafer = self.results[0].solution.wafer
        lines = [
            f"every strategy on {counted(len(self._mesh.seats), 'NPU')}: "
            f"{counted(len(wafer.phases), 'distinct phase')}, each to be routed in one round",
            *table(titles, rows, labels=0),
            "",
        ]
        verdicts = {True: "are the least, proved", False: "suffice"}
        lines += [
            f"{row['per_switch']} NPUs a switch: {counted(row['uplinks'], 'uplink')} and "
            f"{counted(row['middles'], 'middle')} {verdicts[row['proved']]}; "
            f"uplinks of {decimal(row['matching_bandwidth'])} GB/s in all keep up with the mesh"
            for row in self.least
        ]
        schedules = (
            "proved optimal among tree schedules" if self._is_proved else "the best found in time"
        )
        lines.append(
            "speed-ups are modelled from link loads, over the phases of the strategies that fill "
            f"the wafer; the mesh's schedules are {schedules}"
        )
        if self.left_out:
            lines.append(f"the time limit left out {counted(self.left_out, 'design')}")
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        design = self._mesh.design
        mesh = {"rows": design.rows, "columns": design.columns, "wires": len(design.mesh_links())}
        mesh["proved_optimal"] = self._is_proved
        found = {"designs": as_json(self.designs), "least": as_json(self.least)}
        return found | {"mesh": mesh, "left_out": self.left_out}


def _cell(value: object) -> str:
    if isinstance(value, Fraction | float):
        return decimal(value)
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
