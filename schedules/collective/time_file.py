"""The `time_proof` within a collective's solution file. docs/time-bounds.md describes it."""

from typing import Annotated, Any

import msgspec

from tightcut.instances.collective.timing import MAX_BYTES
from tightcut.instances.collective.topology import Name, Topology
from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.certificate_file import (
    NodeIndex,
    StoredCertificate,
    StoredExact,
    restore_certificate,
    store_certificate,
    stored_fraction,
)
from tightcut.schedules.collective.solution import Certificate
from tightcut.schedules.collective.time_proof import (
    Argument,
    Spreading,
    TimedCut,
    TimedPrices,
    TimeProof,
)


class StoredTimeProof(msgspec.Struct):
    size: Annotated[int, msgspec.Meta(ge=1, le=MAX_BYTES)]
    latency: StoredExact
    overhead: StoredExact
    seconds: StoredExact
    spreading: Name | None = None
    cut: list[Name] | None = None
    sources: list[Name] = []
    sinks: list[Name] = []
    prices: list[tuple[Name, Name, StoredExact]] | None = None
    ranks: list[Name] = []


def store_time_proof(proof: TimeProof, topology: Topology) -> dict[str, Any]:
    def names(nodes: frozenset[int]) -> list[Name]:
        return [topology.names[node] for node in sorted(nodes)]

    stored: dict[str, Any] = {"size": proof.size}
    stored |= {key: str(getattr(proof, key)) for key in ("latency", "overhead", "seconds")}
    match proof.argument:
        case Spreading(source):
            stored["spreading"] = topology.names[source]
        case TimedCut(side, sources, sinks):
            stored |= {"cut": names(side), "sources": names(sources), "sinks": names(sinks)}
        case TimedPrices(prices, ranks):
            stored |= store_certificate(Certificate(prices=prices), topology)
            stored["ranks"] = names(ranks)
    return stored


def restore_time_proof(stored: StoredTimeProof, topology: Topology, index: NodeIndex) -> TimeProof:
    arguments: list[Argument] = []
    if stored.spreading is not None:
        arguments.append(Spreading(index[stored.spreading]))
    if stored.cut is not None:
        arguments.append(TimedCut(*map(index.set_of, (stored.cut, stored.sources, stored.sinks))))
    if stored.prices is not None:
        priced = restore_certificate(StoredCertificate(prices=stored.prices), topology, index)
        arguments.append(TimedPrices(priced.prices or {}, index.set_of(stored.ranks)))
    if len(arguments) != 1:
        raise CheckError("a time proof needs exactly one of spreading, cut and prices")
    times = map(stored_fraction, (stored.latency, stored.overhead, stored.seconds))
    latency, overhead, seconds = times
    return TimeProof(stored.size, latency, overhead, seconds, arguments[0])
