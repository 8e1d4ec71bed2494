"""Checked answers: for one switch, and for a two-level wafer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from tightcut.certificates.changed_model import Readings
from tightcut.certificates.wafer.readings import readings
from tightcut.certificates.wafer.verdict import Verdict, WaferVerdict
from tightcut.instances.files import FilePath, write_whole
from tightcut.reports.checked import Checked
from tightcut.reports.text import counted, labelled
from tightcut.reports.wafer.configuration import Setting, settings_csv, settings_of
from tightcut.reports.wafer.summary import summarise
from tightcut.schedules.status import Status
from tightcut.schedules.wafer import named
from tightcut.schedules.wafer.file import KIND, encode_solution
from tightcut.schedules.wafer.solution import Goal, Solution, WaferSolution

_NOTHING = "neither a routing nor a proof"


@dataclass(frozen=True, repr=False, eq=False)
class Result(Checked[Solution, Verdict]):
    """What `route`, `remedy` and `check` return. `value` and `bound` count the remedy, if any.

    `method` is the one that the hardest phase needed.
    """

    kind: ClassVar[str] = KIND
    _nothing: ClassVar[str] = _NOTHING

    def __repr__(self) -> str:
        return f"<Result: {self.solution.problem.switch}, {self.goal}, {self.status}>"

    @property
    def goal(self) -> str:
        return str(self.solution.goal)

    @property
    def value(self) -> int | None:
        return self.verdict.value

    @property
    def bound(self) -> int | None:
        return self.verdict.bound

    @property
    def middles(self) -> int:
        return (self.solution.routing or self.solution.problem.switch).middles

    @property
    def clash(self) -> dict[str, Any] | None:
        """The `phase` and the `flows` proved unroutable, and whether they are proved `minimal`."""
        solution = self.solution
        if self.status is not Status.INFEASIBLE or solution.goal is not Goal.ROUTE:
            return None
        claim = solution.refutations[0].claim
        return {
            "phase": claim.phase,
            "flows": sorted(claim.flows),
            "minimal": bool(solution.without),
        }

    @property
    def rounds(self) -> list[list[list[int]]] | None:
        """For each phase, the flows of each of its rounds."""
        routing = self.solution.routing
        return routing and [[sorted(one.flows) for one in phase] for phase in routing.phases]

    @property
    def unicast(self) -> list[list[int]] | None:
        """For each phase, the flows that fall back to unicast."""
        routing = self.solution.routing
        return routing and [sorted(f for one in own for f in one.unicast) for own in routing.phases]

    @property
    def moves(self) -> dict[int, int] | None:
        """The new port of each worker that leaves its own."""
        routing = self.solution.routing
        return routing and dict(sorted(routing.moves.items()))

    @property
    def routing(self) -> named.Routing | None:
        """The path of each flow, and the workers that move."""
        routing = self.solution.routing
        return routing and named.name_routing(routing, self.solution.problem)

    @property
    def certificate(self) -> named.Certificate:
        """The evidence that there is no routing, or none with less of the remedy."""
        return named.name_certificate(self.solution)

    def settings(self) -> list[Setting]:
        """The configuration table: each micro-switch that is not off, in each phase and round."""
        return settings_of(
            self.solution, str(self.solution.problem.switch.with_middles(self.middles))
        )

    def save_table(self, path: FilePath) -> None:
        """Write the configuration table as CSV."""
        write_whole(path, settings_csv(self.settings()))

    def readings(self) -> Readings:
        return readings(self.solution, self.verdict)

    def _encoded(self) -> bytes:
        return _encoded(self, self.solution)

    def _own_summary(self) -> str:
        return summarise(self.solution, self.verdict)

    def to_dict(self) -> dict[str, Any]:
        names = ("goal", "middles", "clash", "rounds", "unicast", "moves")
        problem = self.solution.problem
        sizes = {"ports": problem.switch.ports, "phases": [phase.name for phase in problem.phases]}
        return self._with_shared_keys({name: getattr(self, name) for name in names} | sizes)


@dataclass(frozen=True, repr=False, eq=False)
class WaferResult(Checked[WaferSolution, WaferVerdict]):
    """A routing of each switch of a two-level wafer, checked from NPU to NPU."""

    kind: ClassVar[str] = KIND
    _nothing: ClassVar[str] = _NOTHING

    def __repr__(self) -> str:
        return f"<WaferResult: {self.solution.wafer.npus} NPUs, {self.status}>"

    @property
    def switches(self) -> dict[str, Result]:
        """The result of each switch, by name."""
        results = map(Result, self.solution.switches, self.verdict.switches)
        return dict(zip(self.solution.wafer.names, results, strict=True))

    @property
    def value(self) -> None:
        return None

    @property
    def bound(self) -> None:
        return None

    @property
    def routing(self) -> dict[str, named.Routing | None]:
        return {name: one.routing for name, one in self.switches.items()}

    @property
    def certificate(self) -> dict[str, named.Certificate]:
        return {name: one.certificate for name, one in self.switches.items()}

    def settings(self) -> list[Setting]:
        pairs = zip(self.solution.switches, self.solution.wafer.names, strict=True)
        return [row for solution, name in pairs for row in settings_of(solution, name)]

    def save_table(self, path: FilePath) -> None:
        write_whole(path, settings_csv(self.settings()))

    def _encoded(self) -> bytes:
        return _encoded(self, self.solution)

    def _own_summary(self) -> str:
        wafer, switches = self.solution.wafer, self.switches
        meaning = {
            Status.FEASIBLE: "every NPU gets the sum of its flow's inputs",
            Status.INFEASIBLE: "no routing has each flow on the uplink of its first NPU",
        }.get(self.status, "a switch was left undecided")
        lines = [
            f"{counted(len(wafer.phases), 'phase')} on a two-level wafer of "
            f"{counted(wafer.npus, 'NPU')}: {self.status}; {meaning}",
            *labelled((name, one.summary().splitlines()[0]) for name, one in switches.items()),
        ]
        failures = [(name, one) for name, one in switches.items() if one.clash]
        return "\n".join(lines + [f"{name}: {one}" for name, one in failures[:1]])

    def to_dict(self) -> dict[str, Any]:
        wafer = self.solution.wafer
        own = {
            "npus": wafer.npus,
            "middles": wafer.middles,
            "phases": [phase.name for phase in wafer.phases],
            "switches": {name: one.to_dict() for name, one in self.switches.items()},
        }
        return self._with_shared_keys(own)


def _encoded(answer: Result | WaferResult, solution: Solution | WaferSolution) -> bytes:
    keys = answer.to_dict()
    figures = {name: keys[name] for name in ("status", "value", "bound")}
    return encode_solution(solution, figures)
