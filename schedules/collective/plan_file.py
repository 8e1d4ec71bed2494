"""A plan, and its file. docs/plans.md describes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated

import msgspec

from tightcut.instances.errors import InputError, located
from tightcut.instances.exact import positive
from tightcut.instances.training.job import Workload
from tightcut.instances.training.layout import Among, Layout, make_layout
from tightcut.instances.training.step import (
    BYTES_PER_NUMBER,
    STATE_BYTES,
    Exchange,
    Sharding,
    Transfer,
)
from tightcut.instances.training.traffic import Together
from tightcut.schedules.collective.file import KIND, decode_solution, encode_solution
from tightcut.schedules.collective.solution import Claims, Solution
from tightcut.schedules.document import encode_document, line_by_line
from tightcut.schedules.envelope import decode

PLAN = "plan"

_Keys = dict[str, msgspec.Raw]


@dataclass(frozen=True)
class Strategy:
    """How a job is laid out, and what it then sends. Without a model there is no `workload`."""

    layout: Layout
    sharding: Sharding
    phases: tuple[Together, ...]
    workload: Workload | None = None

    def with_replicas(self, layout: Layout) -> "Strategy":
        """The same job with another DP. Each replica keeps its samples, and so its bytes."""
        phases = (tuple(t for t in phase if layout.size(t.among) > 1) for phase in self.phases)
        workload, old = self.workload, self.layout
        if workload:
            sizes = {t.among: t.size for phase in self.phases for t in phase}
            more = sum(
                sizes.get(among, 0)
                * (Fraction(1, layout.size(among)) - Fraction(1, old.size(among)))
                for among in (Among.DP, Among.EXPERT_DP)
            )
            memory = workload.memory + more * STATE_BYTES[self.sharding][1] / BYTES_PER_NUMBER / 1e9
            workload = workload._replace(batch=workload.batch * layout.dp // old.dp, memory=memory)
        return Strategy(layout, self.sharding, tuple(filter(None, phases)), workload)


class _Transfer(msgspec.Struct):
    among: Among
    exchange: Exchange
    size: str | int
    times: Annotated[int, msgspec.Meta(ge=1)]


class _Phase(msgspec.Struct):
    transfers: Annotated[list[_Transfer], msgspec.Meta(min_length=1)]
    solution: _Keys


class _Workload(msgspec.Struct):
    name: str
    parameters: int
    batch: int
    microbatch: int
    memory: float
    bubble: float


class _File(msgspec.Struct):
    tp: int
    dp: int
    pp: int
    ep: int
    order: str
    sharding: Sharding
    topology: msgspec.Raw
    phases: Annotated[list[_Phase], msgspec.Meta(min_length=1)]
    workload: _Workload | None = None
    assumptions: list[str] = []
    status: str | None = None


def layout_keys(layout: Layout) -> dict[str, object]:
    degrees = {"tp": layout.tp, "dp": layout.dp, "pp": layout.pp, "ep": layout.ep}
    return {**degrees, "order": "-".join(layout.order)}


def encode_plan(
    strategy: Strategy,
    solutions: Sequence[tuple[Solution, Claims]],
    assumptions: Sequence[str],
    claims: Mapping[str, object],
) -> bytes:
    """Each phase holds a collective's solution file, less the fabric, which is stored once."""
    phases, topology = [], None
    for transfers, solved in zip(strategy.phases, solutions, strict=True):
        keys = msgspec.json.decode(encode_solution(*solved), type=_Keys)
        topology = keys.pop("topology")
        del keys["format"], keys["kind"], keys["assumptions"]
        stored = [_Transfer(t.among, t.exchange, str(t.size), t.times) for t in transfers]
        phases.append(_Phase(stored, keys))
    document = {
        **layout_keys(strategy.layout),
        "sharding": strategy.sharding,
        **claims,
        "workload": strategy.workload and strategy.workload._asdict(),
        "assumptions": assumptions,
        "topology": topology,
        "phases": line_by_line(phases),
    }
    return encode_document(PLAN, document)


def decode_plan(text: str) -> tuple[Strategy, list[tuple[Solution, Claims]], list[str], Claims]:
    """What `encode_plan` was given. Nothing is checked yet."""
    file = decode(text, _File)
    phases, solutions = [], list[tuple[Solution, Claims]]()
    for position, phase in enumerate(file.phases):
        with located(f"phases[{position}]"):
            phases.append(tuple(map(_transfer, phase.transfers)))
            whole = encode_document(KIND, {**phase.solution, "topology": file.topology})
            fabric = solutions[0][0].problem.topology if solutions else None
            solutions.append(decode_solution(whole.decode(), fabric))
    layout = make_layout(file.tp, file.dp, file.pp, file.ep, file.order)
    workload = Workload(*msgspec.structs.astuple(file.workload)) if file.workload else None
    strategy = Strategy(layout, file.sharding, tuple(phases), workload)
    return strategy, solutions, file.assumptions, {"status": file.status}


def _transfer(stored: _Transfer) -> Transfer:
    if (stored.among is Among.PP) != (stored.exchange in (Exchange.FORWARD, Exchange.BACKWARD)):
        raise InputError(f"{stored.among} groups have no {stored.exchange}")
    return Transfer(stored.among, stored.exchange, positive(stored.size, "size"), stored.times)
