"""The certificate within a collective's solution file."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import msgspec

from tightcut.instances.collective.problem import Phase
from tightcut.instances.collective.topology import Name, Topology
from tightcut.instances.errors import CheckError, quoted
from tightcut.instances.exact import exact_text, from_exact_text
from tightcut.schedules.collective.solution import (
    Certificate,
    CountingProof,
    HeightProof,
    HopMoat,
    Moat,
)
from tightcut.schedules.collective.symmetry import Symmetry
from tightcut.schedules.proof_tree import StoredStep, restore_proof, store_proof

StoredExact = int | str
_Prices = list[tuple[Name, Name, StoredExact]]


class _Moat(msgspec.Struct):
    nodes: list[Name]
    toll: StoredExact
    phase: Phase
    group: int = 0


class _Counting(msgspec.Struct, rename={"cutoff": "ceiling"}):
    cutoff: StoredExact
    tree: list[StoredStep]


class _HopMoat(msgspec.Struct):
    deadlines: list[tuple[Name, int]]
    toll: StoredExact
    phase: Phase
    root: Name | None = None


class _Height(msgspec.Struct):
    height: int
    prices: _Prices = []
    moats: list[_HopMoat] = []


class StoredCertificate(msgspec.Struct):
    cut: list[Name] | None = None
    prices: _Prices | None = None
    moats: list[_Moat] = []
    counting: _Counting | None = None
    heights: list[_Height] = []
    shifts: list[list[int]] = []


class NodeIndex(dict[Name, int]):
    def __missing__(self, name: Name) -> int:
        raise CheckError(f"the solution uses {quoted(name)}, which is not a node of its topology")

    def set_of(self, names: Iterable[Name]) -> frozenset[int]:
        return frozenset(self[name] for name in names)


def stored_fraction(value: StoredExact) -> Fraction:
    return from_exact_text(value, "a share, price or rate")


def store_certificate(certificate: Certificate, topology: Topology) -> dict[str, Any]:
    names, links = topology.names, topology.links

    def store_prices(prices: Mapping[int, Fraction]) -> _Prices:
        return [
            (names[links[link].source], names[links[link].target], exact_text(price))
            for link, price in sorted(prices.items())
        ]

    def store_moat(moat: HopMoat) -> dict[str, Any]:
        deadlines = [(names[node], hops) for node, hops in sorted(moat.deadlines.items())]
        root = {} if moat.root is None else {"root": names[moat.root]}
        return {"deadlines": deadlines, "toll": exact_text(moat.toll), "phase": moat.phase, **root}

    stored: dict[str, Any] = {}
    if certificate.cut is not None:
        stored["cut"] = [names[node] for node in sorted(certificate.cut)]
    if certificate.prices is not None:
        stored["prices"] = store_prices(certificate.prices)
    if certificate.moats:
        stored["moats"] = [
            {"nodes": [names[node] for node in sorted(nodes)], "toll": exact_text(toll)}
            | {"phase": phase, "group": group}
            for nodes, toll, phase, group in certificate.moats
        ]
    if certificate.counting is not None:
        cutoff, tree = certificate.counting
        stored["counting"] = {"ceiling": exact_text(cutoff), "tree": store_proof(tree)}
    if certificate.heights:
        stored["heights"] = [
            {"height": height, "prices": store_prices(prices), "moats": [*map(store_moat, moats)]}
            for height, prices, moats in certificate.heights
        ]
    if certificate.symmetry is not None:
        stored["shifts"] = certificate.symmetry.shifts
    return stored


def restore_certificate(
    stored: StoredCertificate, topology: Topology, index: NodeIndex
) -> Certificate:
    def restore_prices(listed: _Prices) -> dict[int, Fraction]:
        prices = {}
        for source, target, price in listed:
            link = topology.link_index.get((index[source], index[target]))
            if link is None or link in prices:
                ends = f"{quoted(source)} to {quoted(target)}"
                raise CheckError(f"the price from {ends} is repeated, or is for no link")
            prices[link] = stored_fraction(price)
        return prices

    def restore_moat(moat: _HopMoat) -> HopMoat:
        deadlines = {index[name]: hops for name, hops in moat.deadlines}
        root = None if moat.root is None else index[moat.root]
        return HopMoat(deadlines, stored_fraction(moat.toll), moat.phase, root)

    counting = None
    if stored.counting is not None:
        cutoff = stored_fraction(stored.counting.cutoff)
        counting = CountingProof(cutoff, restore_proof(stored.counting.tree))
    return Certificate(
        None if stored.cut is None else index.set_of(stored.cut),
        None if stored.prices is None else restore_prices(stored.prices),
        [
            Moat(index.set_of(m.nodes), stored_fraction(m.toll), m.phase, m.group)
            for m in stored.moats
        ],
        counting,
        [
            HeightProof(h.height, restore_prices(h.prices), [*map(restore_moat, h.moats)])
            for h in stored.heights
        ],
        symmetry=Symmetry(stored.shifts) if stored.shifts else None,
    )
