"""From the sends that a user gives to the step schedule that the checker reads.

Nothing here is trusted. The message is cut into pieces wherever a shard or a part begins or ends.
"""

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, pairwise

from tightcut.instances.collective.problem import Collective, Operation, Problem
from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.exact import exact, whole
from tightcut.schedules.collective import named
from tightcut.schedules.collective.schedule import MAX_BUFFERS, Schedule
from tightcut.schedules.collective.steps import StepBuilder, bits
from tightcut.schedules.given import expect, faults_of, listed

_MAX_STEP = 10**18
_Span = tuple[Fraction, Fraction]


def number_sends(given: Sequence[object], problem: Problem) -> Schedule:
    operation, topology = problem.operations[0], problem.topology
    ends = list(accumulate(operation.shards_or_equal, initial=Fraction(0)))
    sends: list[tuple[named.Send, list[_Span]]] = []
    for position, item in enumerate(given):
        with faults_of(f"schedule[{position}]"):
            send = expect(item, named.Send, "a Send, like the others")
            parts = [(0, 1)] if send.parts is None else listed(send.parts, "the parts")
            sends.append((send, [_span(part, ends) for part in parts]))
    cuts = {end for _, spans in sends for span in spans for end in span} | {ends[0], ends[-1]}
    if operation.collective is not Collective.ALLREDUCE:
        cuts.update(ends)
    at = {cut: position for position, cut in enumerate(sorted(cuts))}
    builder = StepBuilder([end - start for start, end in pairwise(at)])
    for position, (send, spans) in enumerate(sends):
        with faults_of(f"schedule[{position}]"):
            route, pieces = tuple(map(topology.find, listed(send.path, "a path"))), 0
            for start, end in spans:
                pieces |= (1 << at[end]) - (1 << at[start])
            builder.send(
                whole(send.step, "the step", 0, _MAX_STEP),
                route,
                pieces,
                adds=bool(send.adds),
                origins=_origins(send, route, operation),
                reads=_set(send.reads, "a buffer", MAX_BUFFERS),
                writes=_set(send.writes, "a buffer", MAX_BUFFERS),
            )
    return builder.build()


def _span(part: object, ends: Sequence[Fraction]) -> _Span:
    if not isinstance(part, tuple | list):
        rank = whole(part, "a part's rank", 0, len(ends) - 2)
        return ends[rank], ends[rank + 1]
    span = [exact(end, "the end of a part") for end in part]
    if len(span) != 2 or not 0 <= span[0] < span[1] <= 1:
        raise CheckError(f"a part is a rank, or a start and an end from 0 to 1, not {quoted(part)}")
    return span[0], span[1]


def _origins(send: named.Send, route: Sequence[int], operation: Operation) -> int:
    if send.origins is not None:
        return _set(send.origins, "an origin", len(operation.members))
    if operation.collective is Collective.ALLTOALL and route and route[0] in operation.members:
        return 1 << operation.members.index(route[0])
    return 0


def _set(members: object, what: str, count: int) -> int:
    return bits(
        whole(member, what, 0, count - 1) for member in listed(members, "origins, reads and writes")
    )
