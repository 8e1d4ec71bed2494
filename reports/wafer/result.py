"""Checked answers: for one switch, and for a whole wafer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

from tightcut.certificates.changed_model import Readings
from tightcut.certificates.wafer.readings import readings
from tightcut.certificates.wafer.verdict import Verdict, WaferVerdict
from tightcut.instances.files import FilePath, write_whole
from tightcut.reports.checked import Checked
from tightcut.reports.text import counted, labelled
from tightcut.reports.wafer.configuration import Setting, settings_csv, settings_of
from tightcut.reports.wafer.summary import EVERY_UPLINK, FIRST_UPLINKS, summarise, wafer_title
from tightcut.schedules.status import Status
from tightcut.schedules.wafer import named
from tightcut.schedules.wafer.file import KIND, encode_solution
from tightcut.schedules.wafer.solution import Goal, Solution, WaferSolution

_NOTHING = "neither a routing nor a proof"
_MOST_SWITCHES = 12  # That a summary lists.


class _Remedied(ABC):
    """What a switch, and a wafer seen from outside, have in common."""

    @property
    @abstractmethod
    def _outside(self) -> tuple[Solution, Verdict]: ...

    @property
    def goal(self) -> str:
        return str(self._outside[0].goal)

    @property
    def value(self) -> int | None:
        return self._outside[1].value

    @property
    def bound(self) -> int | None:
        return self._outside[1].bound

    @property
    def middles(self) -> int:
        solution, _ = self._outside
        return (solution.routing or solution.problem.switch).middles

    @property
    def clash(self) -> dict[str, Any] | None:
        """The `phase` and the `flows` proved unroutable, and whether they are proved `minimal`."""
        solution, _ = self._outside
        if not solution.refutations or solution.goal is not Goal.ROUTE:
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
        routing = self._outside[0].routing
        return routing and [[sorted(one.flows) for one in phase] for phase in routing.phases]

    @property
    def unicast(self) -> list[list[int]] | None:
        """For each phase, the flows that fall back to unicast."""
        routing = self._outside[0].routing
        return routing and [sorted(f for one in own for f in one.unicast) for own in routing.phases]

    @property
    def moves(self) -> dict[int, int] | None:
        """The new port of each worker that leaves its own."""
        routing = self._outside[0].routing
        return routing and dict(sorted(routing.moves.items()))

    def _remedy_keys(self) -> dict[str, Any]:
        names = ("goal", "middles", "clash", "rounds", "unicast", "moves")
        phases = [phase.name for phase in self._outside[0].problem.phases]
        return {name: getattr(self, name) for name in names} | {"phases": phases}


@dataclass(frozen=True, repr=False, eq=False)
class Result(_Remedied, Checked[Solution, Verdict]):
    """What `route`, `remedy` and `check` return. `value` and `bound` count the remedy, if any.

    `method` is the one that the hardest phase needed.
    """

    kind: ClassVar[str] = KIND
    _nothing: ClassVar[str] = _NOTHING

    def __repr__(self) -> str:
        return f"<Result: {self.solution.problem.switch}, {self.goal}, {self.status}>"

    @property
    def _outside(self) -> tuple[Solution, Verdict]:
        return self.solution, self.verdict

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
        return self._with_shared_keys(
            self._remedy_keys() | {"ports": self.solution.problem.switch.ports}
        )


@dataclass(frozen=True, repr=False, eq=False)
class WaferResult(_Remedied, Checked[WaferSolution, WaferVerdict]):
    """A routing of each switch of a wafer, checked from NPU to NPU."""

    kind: ClassVar[str] = KIND
    _nothing: ClassVar[str] = _NOTHING

    def __repr__(self) -> str:
        return f"<WaferResult: {self.solution.wafer.npus} NPUs, {self.status}>"

    @property
    def switches(self) -> dict[str, Result]:
        """The result of each switch, by name."""
        results = map(Result, self.solution.switches, self.verdict.switches)
        return dict(zip(self.solution.wafer.names, results, strict=True))

    @cached_property
    def _outside(self) -> tuple[Solution, Verdict]:
        solution = self.solution.outside
        if self.status is Status.INFEASIBLE:
            solution = replace(solution, routing=None)
        return solution, self.verdict.whole

    @property
    def covers(self) -> str:
        """The choices of uplinks for which a proof or a bound holds."""
        return FIRST_UPLINKS if self.solution.whole is None else EVERY_UPLINK

    @property
    def routing(self) -> named.WaferRouting:
        """Each switch numbers its own shares of the flows, and has a phase for each round."""
        routing = named.WaferRouting({name: one.routing for name, one in self.switches.items()})
        if outside := self._outside[0].routing:
            tree, rounds = self.solution.wafer.tree, chain.from_iterable(outside.phases)
            routing.uplinks = [[*named.name_uplinks(tree, one.uplinks)] for one in rounds]
        return routing

    @property
    def certificate(self) -> named.WaferCertificate:
        certificate = named.WaferCertificate(
            {name: one.certificate for name, one in self.switches.items()}
        )
        certificate.whole = named.name_certificate(self._outside[0])
        return certificate

    def settings(self) -> list[Setting]:
        pairs = zip(self.solution.switches, self.solution.wafer.names, strict=True)
        return [row for solution, name in pairs for row in settings_of(solution, name)]

    def save_table(self, path: FilePath) -> None:
        write_whole(path, settings_csv(self.settings()))

    def _encoded(self) -> bytes:
        return _encoded(self, self.solution)

    def _own_summary(self) -> str:
        wafer, switches = self.solution.wafer, self.switches
        rows = [(name, one.summary().splitlines()[0]) for name, one in switches.items()]
        rows = (
            rows
            if len(rows) <= _MOST_SWITCHES
            else [*rows[: _MOST_SWITCHES - 1], ("", "..."), rows[-1]]
        )
        if whole := self.solution.whole:
            text = summarise(whole, self.verdict.whole, wafer)
            return "\n".join([text, *labelled(rows if whole.routing else [])])
        meaning = {
            Status.FEASIBLE: "every NPU gets the sum of its flow's inputs",
            Status.INFEASIBLE: "no routing has each flow on the uplink of its first NPU",
        }.get(self.status, "a switch was left undecided")
        title = f"{counted(len(wafer.phases), 'phase')} on {wafer_title(wafer.tree)}"
        failures = [f"{name}: {one}" for name, one in switches.items() if one.clash]
        return "\n".join([f"{title}: {self.status}; {meaning}", *labelled(rows), *failures[:1]])

    def to_dict(self) -> dict[str, Any]:
        switches = {name: one.to_dict() for name, one in self.switches.items()}
        own = {"npus": self.solution.wafer.npus, "covers": self.covers, "switches": switches}
        return self._with_shared_keys(self._remedy_keys() | own)


def _encoded(answer: Result | WaferResult, solution: Solution | WaferSolution) -> bytes:
    figures = {name: getattr(answer, name) for name in ("status", "value", "bound")}
    figures = {name: None if figure is None else str(figure) for name, figure in figures.items()}
    return encode_solution(solution, figures)
