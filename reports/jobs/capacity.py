"""The fewest nodes that meet a target."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from tightcut.instances.files import FilePath, make_folder
from tightcut.instances.jobs.problem import Problem
from tightcut.instances.jobs.target import Target
from tightcut.reports.answer import Printable, as_json
from tightcut.reports.jobs.result import Result
from tightcut.reports.jobs.text import amount, covered_schedules, file_stems, left_out_rows, seconds
from tightcut.reports.text import counted, labelled, percent, plain, table


class Need(NamedTuple):
    """A policy's `nodes`, with the `wait` and the `result` there. None if no count is enough.

    One node fewer misses the target. With `is_fewest`, every lower count was tried and does.
    With `is_cut_short` the time ran out, and all that is known is that `nodes` are enough.
    """

    nodes: int | None
    wait: Fraction | None
    result: Result | None
    is_fewest: bool
    is_cut_short: bool


@dataclass(frozen=True, repr=False, eq=False)
class Capacity(Printable):
    """What `capacity` returns. No schedule meets the target on fewer than `least_nodes`.

    `proof` is a result on one node fewer, whose bound shows that. Without it, some job does not
    fit on fewer.
    """

    _target: Target
    _problem: Problem
    needs: Mapping[str, Need]
    least_nodes: int
    proof: Result | None
    _grow: str | None

    def __repr__(self) -> str:
        return f"<Capacity: {len(self.needs)} policies, at least {self.least_nodes} nodes>"

    def save(self, folder: FilePath) -> None:
        """Write each schedule into `folder` as POLICY-NODES.json, and the proof as proof.json."""
        make_folder(folder)
        for stem, need in zip(file_stems(self.needs), self.needs.values(), strict=True):
            if need.result:
                need.result.save(Path(folder, f"{stem}-{need.nodes}.json"))
        if self.proof:
            self.proof.save(Path(folder, "proof.json"))

    def summary(self) -> str:
        problem, target = self._problem, self._target
        size = counted(problem.cluster.sizes[-1], "GPU")
        kind = f"{plain(self._grow)} nodes" if self._grow else "nodes"
        title = (
            f"{counted(len(problem.jobs), 'job')}, simulated: the fewest {kind} of {size} "
            f"for a {target.name} wait of at most {seconds(target.seconds)}"
        )
        rows = []
        for policy, (nodes, wait, result, _, is_cut_short) in self.needs.items():
            cells = ["out of time" if is_cut_short else "no count", "", ""]
            if result and wait is not None:
                count = f"at most {nodes:,}" if is_cut_short else f"{nodes:,}"
                cells = [count, amount(wait), percent(result.utilization)]
            rows.append([plain(policy), *cells])
        reason = (
            "a job does not fit" if self.proof is None else "a checked bound rules the target out"
        )
        notes = [
            ("least", f"{self.least_nodes:,} for any schedule: on fewer, {reason}"),
            ("that covers", f"{covered_schedules(problem)}, even clairvoyant"),
        ]
        if any(n.nodes and not (n.is_fewest or n.is_cut_short) for n in self.needs.values()):
            notes.append(("search", "one node fewer misses; not every lower count was tried"))
        titles = ["policy", "nodes", f"{target.name} wait s", "utilization"]
        lines = [title, "", *table(titles, rows), "", *labelled(notes + left_out_rows(problem))]
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        figures = ("nodes", "wait", "is_fewest", "is_cut_short")
        rows = [
            {"policy": policy} | {name: getattr(need, name) for name in figures}
            for policy, need in self.needs.items()
        ]
        keys = {
            "target": {"figure": self._target.name, "seconds": str(self._target.seconds)},
            "jobs": len(self._problem.jobs),
            "least_nodes": self.least_nodes,
            "rows": rows,
            "left_out": self._problem.left_out,
            "assumptions": self._problem.assumptions,
        }
        return dict(as_json(keys))
