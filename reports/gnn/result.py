"""A checked answer to a splitting problem."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any, ClassVar

from tightcut.certificates.changed_model import Readings
from tightcut.certificates.gnn.readings import readings
from tightcut.certificates.gnn.verdict import Verdict
from tightcut.instances.errors import option
from tightcut.reports.checked import Checked
from tightcut.reports.text import counted, decimal, first_few, labelled, percent, plain
from tightcut.schedules.gnn.file import KIND, encode_solution
from tightcut.schedules.gnn.named import Certificate, Edge, name_certificate
from tightcut.schedules.gnn.solution import Solution
from tightcut.schedules.status import Status, Stop

if TYPE_CHECKING:
    import networkx as nx

PROOFS = {
    "flow": "flows",
    "sdp": "the semidefinite program",
    "tree": "a proof tree",
    "spectral": "eigenvalues",
}


@dataclass(frozen=True)
class Findings:
    """What the search has learnt but the checker cannot confirm. A file does not keep it."""

    # Modelled rows shuffled for each mini-batch, before and after refining for them.
    shuffled_rows: tuple[float, float] | None = None
    is_for_time: bool = False
    estimate: float | None = None  # An eigenvalue bound in floating point.
    seconds_in_order: Fraction | None = None
    is_best_placement: bool | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Result(Checked[Solution, Verdict]):
    """What `partition`, `place`, `check` and `verify` return. The figures come from the checker."""

    kind: ClassVar[str] = KIND
    _nothing: ClassVar[str] = "no partition"
    findings: Findings = field(default_factory=Findings)

    def __repr__(self) -> str:
        return f"<Result: {self.status}, cut {self.cut}, bound {self.bound}>"

    @property
    def assumptions(self) -> tuple[str, ...]:
        return self.solution.problem.assumptions

    @property
    def cut(self) -> int | None:
        """The weight of the edges between parts."""
        return self.verdict.cut

    @property
    def value(self) -> int | None:
        return self.cut

    @property
    def bound(self) -> int | None:
        """No partition within the limit, for these weights, cuts less."""
        return self.verdict.bound

    @property
    def bounds(self) -> Mapping[str, int]:
        """The bound that each proof shows: "flow", "spectral", "sdp" or "tree"."""
        return self.verdict.bounds

    @property
    def ids(self) -> Sequence[Hashable]:
        """The user's vertex ids, ascending."""
        return self.solution.problem.ids

    @property
    def parts(self) -> list[int] | None:
        """The part of each vertex, in the order of `ids`."""
        return None if self.solution.parts is None else list(self.solution.parts)

    @property
    def assignment(self) -> dict[Hashable, int] | None:
        """The part of each vertex, by its id."""
        parts = self.solution.parts
        return None if parts is None else dict(zip(self.ids, parts, strict=True))

    @property
    def part_count(self) -> int:
        return self.solution.problem.part_count

    @property
    def loads(self) -> tuple[int, ...]:
        """The weight of each part."""
        return self.verdict.loads

    @property
    def limit(self) -> int:
        """The most that a part may weigh."""
        return self.solution.problem.limit

    @property
    def ranks(self) -> list[int] | None:
        """The rank that runs each part, after `place`."""
        return list(self.solution.placement.ranks) if self.solution.placement else None

    @property
    def shuffle_seconds(self) -> Fraction | None:
        """The modelled time of a mini-batch's forward shuffles, after `place`."""
        return self.verdict.shuffle.seconds if self.verdict.shuffle else None

    @property
    def cut_edges(self) -> dict[Edge, int] | None:
        """The weight of each edge between parts, by the ids of its ends."""
        problem, ids, parts = self.solution.problem, self.ids, self.solution.parts
        if parts is None:
            return None
        edges = zip(problem.tails, problem.heads, problem.edge_weights, strict=True)
        return {(ids[u], ids[v]): weight for u, v, weight in edges if parts[u] != parts[v]}

    @property
    def certificate(self) -> Certificate:
        """The evidence for the bound."""
        return name_certificate(self.solution.certificate, self.solution.problem)

    def to_networkx(self) -> nx.Graph[Hashable]:
        """The graph with the `weight` of each vertex and edge, and the `part` of each vertex."""
        import networkx as nx

        problem, ids, parts = self.solution.problem, self.ids, self.assignment or {}
        graph: nx.Graph[Hashable] = nx.Graph()
        for vertex, weight in zip(ids, problem.vertex_weights, strict=True):
            graph.add_node(vertex, weight=weight, part=parts.get(vertex))
        edges = zip(problem.tails, problem.heads, problem.edge_weights, strict=True)
        graph.add_weighted_edges_from((ids[u], ids[v], weight) for u, v, weight in edges)
        return graph

    def readings(self) -> Readings:
        return readings(self.solution, self.verdict)

    def _encoded(self) -> bytes:
        figures = {name: _as_text(figure) for name, figure in self.verdict.figures.items()}
        return encode_solution(self.solution, figures)

    def to_dict(self) -> dict[str, Any]:
        problem, findings = self.solution.problem, self.findings
        figures = {
            "cut": _as_text(self.cut),
            "bounds": {kind: str(bound) for kind, bound in self.bounds.items()},
            "cut_share": self._cut_share,
            "vertices": len(problem.ids),
            "edges": len(problem.tails),
            "part_count": self.part_count,
            "loads": self.loads,
            "limit": self.limit,
            "weights": problem.weights,
            "batches": problem.batches,
            "obstacle": self.verdict.obstacle,
            "shuffled_rows": findings.shuffled_rows and findings.shuffled_rows[1],
            "ranks": self.ranks,
            "shuffle_seconds": self.shuffle_seconds,
            "seconds_in_order": findings.seconds_in_order,
        }
        if (unproved := self._unproved_bound) is not None:
            figures["solver_bound"] = unproved
        return self._with_shared_keys(figures)

    def _own_summary(self) -> str:
        problem = self.solution.problem
        size = f"{counted(len(problem.ids), 'vertex', 'vertices')} and "
        size += f"{counted(len(problem.tails), 'edge')} in {counted(self.part_count, 'part')}"
        weights = str(problem.weights)
        if problem.batches:
            weights += f", counted over {counted(problem.batches, 'mini-batch', 'mini-batches')}"
        rows = [("weights", weights)]
        if self.verdict.obstacle:
            remedy = f"raise {option('imbalance')} or lower {option('parts')}"
            rows.append(("cause", f"{self.verdict.obstacle}; {remedy}"))
        if self.status is Status.UNKNOWN and self.stop is not Stop.INFEASIBLE:
            remedy = f"raise {option('imbalance')} or {option('time_limit')}"
            rows.append(("cause", f"no partition was found in time; {remedy}"))
        rows += self._cut_rows() + self._shuffle_rows()
        rows.append(("method", f"{plain(self.method)}, {self.stop}"))
        return "\n".join([f"{self.status}: {size}", *labelled(rows)])

    @property
    def _unproved_bound(self) -> float | None:
        """The eigenvalue bound, where it has no proof and is above all other bounds."""
        estimate, others = self.findings.estimate, (self.bound, self.effort.solver_bound)
        if estimate is None or "spectral" in self.bounds or estimate <= max(b or 0 for b in others):
            return None
        return estimate

    @property
    def _cut_share(self) -> Fraction | None:
        total = sum(self.solution.problem.edge_weights)
        return None if self.cut is None else Fraction(self.cut, total or 1)

    def _cut_rows(self) -> list[tuple[str, str]]:
        if self.cut is None:
            return []
        problem = self.solution.problem
        cut = f"{self.cut:,}, {percent(self._cut_share or Fraction(0))} of the edges' weight"
        if problem.batches and problem.weights == "gsplit":
            cut += f", or {decimal(Fraction(self.cut, problem.batches))} edges a mini-batch"
        bound = f"{self.bound:,} for any partition within the limit"
        if self.bound:
            bound += f", by {PROOFS[max(self.bounds, key=self.bounds.__getitem__)]}"
        loads = " ".join(first_few([f"{load:,}" for load in self.loads], 8))
        unproved = []
        if (estimate := self._unproved_bound) is not None and self.gap:
            gap = percent(1 - Fraction(estimate) / self.cut)
            text = f"eigenvalues in floating point give {estimate:,.0f}, a gap of {gap}"
            unproved.append(("unproved", text))
        return [
            ("cut", cut),
            ("bound", bound),
            ("gap", percent(self.gap or Fraction(0))),
            *unproved,
            ("loads", f"{loads} (limit {self.limit:,})"),
        ]

    def _shuffle_rows(self) -> list[tuple[str, str]]:
        findings, rows = self.findings, []
        if findings.is_for_time and self.gap:
            least = option("objective", "cut")
            rows.append(("objective", f"modelled time, for which the cut may rise; see {least}"))
        if findings.shuffled_rows:
            before, after = map(decimal, findings.shuffled_rows)
            rows.append(("shuffled", f"{after} rows a mini-batch, from {before} (modelled)"))
        if shuffle := self.verdict.shuffle:
            ranks = " ".join(first_few(self.ranks or [], 64))
            if findings.is_best_placement is not None:
                among = "of all" if findings.is_best_placement else "found"
                ranks += f" (the best placement {among}, by an unproved search)"
            time = f"{decimal(shuffle.seconds * 10**6)} us a forward pass (modelled), "
            time += f"{shuffle.status} on these ranks"
            if findings.seconds_in_order:
                time += f"; {decimal(findings.seconds_in_order * 10**6)} us with the ranks in order"
            rows += [("ranks", ranks), ("shuffle", time)]
        return rows


def _as_text(figure: object) -> str | None:
    return None if figure is None else str(figure)
