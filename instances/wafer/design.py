"""A wafer as data: its NPUs, its tree of switches or its mesh, its rates and its faults."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, TypedDict

from tightcut.instances.collective.topology import checked_bandwidth, checked_latency
from tightcut.instances.errors import InputError, located, quoted, suggestion
from tightcut.instances.exact import whole
from tightcut.instances.wafer.documents import Source, keyed, listed, load_document
from tightcut.instances.wafer.switch import MAX_MIDDLES, MAX_PORTS, SIDES, Part, parse_part
from tightcut.instances.wafer.tree import MAX_NPUS, Node, Tree

MAX_LEVELS = 6
MESH = "fred-mesh"

# The paper's wafers, by what differs from the defaults. Its mesh is 5 by 4, with 18 controllers.
PRESETS: dict[str, dict[str, Any]] = {
    MESH: {"fabric": "mesh"},
    "fred-a": {"uplink_rate": 375, "in_network": False},
    "fred-b": {"uplink_rate": 375},
    "fred-c": {"in_network": False},
    "fred-d": {},
}
_DEFAULTS = {"fabric": "tree", "per_switch": 4, "middles": 3, "in_network": True, "latency": 0}
_DEFAULTS |= {"link_rate": 3000, "mesh_rate": 750, "io_rate": 128, "name": "wafer"}
_KEYS = [
    *_DEFAULTS,
    "base",
    "dead",
    "npus",
    "levels",
    "uplinks",
    "uplink_rate",
    "mesh",
    "io_controllers",
]
_PAPERS_NPUS = 20


class WaferOptions(TypedDict, total=False):
    """The keywords that state a wafer. The others replace its figures, and `dead` adds to its."""

    wafer: Source | None
    npus: int | None
    per_switch: int | Sequence[int] | None
    uplinks: int | Sequence[int] | None
    middles: int | None
    dead: Sequence[str] | None


@dataclass(frozen=True)
class Design:
    """The same NPUs and I/O controllers can be joined by `tree` or by a mesh; `is_mesh` says which.

    Rates are GB/s each way on one wire, and `latency` is the seconds for one link.
    """

    name: str
    is_mesh: bool
    tree: Tree
    in_network: bool
    link_rate: Fraction
    uplink_rate: Fraction
    rows: int
    columns: int
    mesh_rate: Fraction
    io_controllers: int
    io_rate: Fraction
    latency: Fraction
    dead_controllers: frozenset[int] = frozenset()
    dead_mesh_links: frozenset[tuple[int, int]] = frozenset()

    def as_mesh(self) -> "Design":
        return self if self.is_mesh else replace(self, name=MESH, is_mesh=True)

    def switched(self) -> Tree:
        if self.is_mesh:
            raise InputError(f"{self.name} is a mesh, with no switches to set; try fred-d")
        return self.tree

    def mesh_links(self) -> list[tuple[int, int]]:
        """Each pair of neighbours, dead or not. NPUs are numbered row after row."""
        npus, columns = self.tree.npus, self.columns
        pairs = ((a, b) for a in range(npus) for b in dict.fromkeys((a + columns, a + 1)))
        return [(a, b) for a, b in pairs if b < npus and (b - a == columns or b % columns)]


def is_wafer_given(options: WaferOptions) -> bool:
    return any(options.get(key) is not None for key in ("wafer", "npus", "per_switch", "uplinks"))


def check_keywords(options: WaferOptions) -> None:
    """Python does not check those that a function takes as a `TypedDict`."""
    for key in options.keys() - WaferOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {key!r}")


def dead_names(dead: object) -> list[object]:
    return [] if dead is None else [dead] if isinstance(dead, str) else listed(dead, "dead")


def load_design(options: WaferOptions) -> Design:
    """By default the paper's Fred-D."""
    changes: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    check_keywords(options)
    source = changes.pop("wafer", "fred-d")
    if isinstance(source, str) and source.strip().lower() in PRESETS:
        return _from_json({"base": source, "name": source.strip().lower()}, changes)
    if isinstance(source, str | os.PathLike) and source != "-" and not os.path.lexists(source):
        raise InputError(
            f"{quoted(str(source))} is neither a file nor a known wafer"
            f"{suggestion(Path(source).name, PRESETS)}; those are {', '.join(PRESETS)}"
        )
    return load_document(source, lambda document: _from_json(document, changes))


def tree_to_json(tree: Tree) -> dict[str, Any]:
    def by_level(counts: tuple[int, ...]) -> object:
        return counts[0] if len(counts) == 1 else list(counts)

    shape = {"npus": tree.npus, "per_switch": by_level(tree.per_switch), "middles": tree.middles}
    if tree.uplinks != _full_uplinks(tree.per_switch, ()):
        shape["uplinks"] = by_level(tree.uplinks)
    if tree.dead:
        shape["dead"] = [f"{tree.name(node)}/{part}" for node, part in sorted(tree.dead)]
    return shape


def _from_json(document: object, changes: Mapping[str, Any]) -> Design:
    if not isinstance(document, Mapping):
        raise InputError(f'a wafer is an object such as {{"npus": 64}}, not {quoted(document)}')
    stated = keyed(document, [], _KEYS)
    if (base := str(stated.get("base", "fred-d")).strip().lower()) not in PRESETS:
        raise InputError(f'unknown "base" {quoted(base)}; choose from {", ".join(PRESETS)}')
    given = _DEFAULTS | PRESETS[base] | stated | dict(changes)
    if given["fabric"] not in ("tree", "mesh"):
        raise InputError(f'"fabric" must be "tree" or "mesh", not {quoted(given["fabric"])}')
    if not isinstance(given["in_network"], bool):
        raise InputError(f'"in_network" must be true or false, not {quoted(given["in_network"])}')
    rows, columns = _mesh_shape(given)
    rates = {key: checked_bandwidth(given[key], key) for key in given if key.endswith("_rate")}
    controllers = given.get("io_controllers", 2 * (rows + columns))
    design = Design(
        name=str(given["name"]),
        is_mesh=given["fabric"] == "mesh",
        tree=_tree(rows * columns, given),
        in_network=given["in_network"],
        link_rate=rates["link_rate"],
        uplink_rate=rates.get("uplink_rate", rates["link_rate"]),
        rows=rows,
        columns=columns,
        mesh_rate=rates["mesh_rate"],
        io_controllers=whole(controllers, "the I/O controllers", 0, 4 * MAX_NPUS),
        io_rate=rates["io_rate"],
        latency=checked_latency(given["latency"]) or Fraction(0),
    )
    dead = dead_names(stated.get("dead")) + dead_names(changes.get("dead"))
    return _with_dead(design, dead)


def _counts(value: object, what: str) -> list[int]:
    """One number, a list, or text such as "4,2" or "5x4"."""
    if isinstance(value, str):
        value = re.split(r"\s*[,xX]\s*", value.strip())
    values = value if isinstance(value, list | tuple) else [value]
    return [whole(one, what, 1, MAX_NPUS) for one in values]


def _mesh_shape(given: Mapping[str, Any]) -> tuple[int, int]:
    """By default as nearly square as the NPUs allow."""
    npus = whole(given.get("npus", _PAPERS_NPUS), "the number of NPUs", 1, MAX_NPUS)
    if "mesh" not in given:
        columns = max(side for side in range(1, math.isqrt(npus) + 1) if npus % side == 0)
        return npus // columns, columns
    if len(sides := _counts(given["mesh"], 'a side of "mesh"')) != 2:
        raise InputError(f'"mesh" is rows and columns, such as [5, 4], not {quoted(given["mesh"])}')
    rows, columns = sides
    if whole(rows * columns, "the NPUs of the mesh", 1, MAX_NPUS) != npus and "npus" in given:
        raise InputError(f"a mesh of {rows} by {columns} does not have {npus:,} NPUs")
    return rows, columns


def _full_uplinks(per_switch: Sequence[int], stated: Sequence[int]) -> tuple[int, ...]:
    """Those stated, and above them as many as a switch has wires from below."""
    uplinks = [1]
    for level, children in enumerate(per_switch):
        below = children * uplinks[-1]
        count = stated[level] if level < len(stated) else below
        uplinks.append(whole(count, f"the uplinks of a switch of level {level + 1}", 1, below))
    return tuple(uplinks[1:])


def _tree(npus: int, given: Mapping[str, Any]) -> Tree:
    per_switch = _counts(given["per_switch"], "the NPUs or switches under a switch")
    levels = whole(given.get("levels", len(per_switch) + 1), "the levels", 1, MAX_LEVELS)
    if len(per_switch) == 1:
        per_switch *= levels - 1
    uplinks = _counts(given.get("uplinks", []), "the uplinks of a switch")
    if len(per_switch) != levels - 1 or len(uplinks) >= levels:
        raise InputError(
            f"with {levels} levels, per_switch and uplinks are for the {levels - 1} below the top"
        )
    middles = whole(given["middles"], "middles", 1, MAX_MIDDLES)
    tree = Tree(npus, tuple(per_switch), _full_uplinks(per_switch, uplinks), middles)
    if (ports := max(switch.ports for switch in tree.switches.values())) > MAX_PORTS:
        raise InputError(f"a switch would have {ports:,} ports; the limit is {MAX_PORTS:,}")
    return tree


def _with_dead(design: Design, names: Sequence[object]) -> Design:
    tree = design.tree
    nodes = {tree.name(node): node for node in (*tree.wires, tree.top)}
    controllers = {f"io{number}": number for number in range(design.io_controllers)}
    links = {f"npu{x}-npu{y}": (a, b) for a, b in design.mesh_links() for x, y in ((a, b), (b, a))}
    words = [str(name).strip().lower() for name in names]
    parts = set[tuple[Node, Part]]()
    for word in words:
        head, _, rest = word.partition("/")
        if head in nodes:
            with located(f"dead part {quoted(word)}"):
                parts.update(_dead_parts(tree, nodes[head], rest))
        elif word not in controllers and word not in links:
            raise InputError(
                f"the wafer has no {quoted(word)}; name an NPU (npu3), a switch (l1-0), an uplink "
                "(l1-0/up2), a part of a switch (l1-0/1/r0), a controller (io5) or a link of the "
                "mesh (npu0-npu1)"
            )
    return replace(
        design,
        tree=replace(tree, dead=frozenset(parts)),
        dead_controllers=frozenset(controllers[word] for word in words if word in controllers),
        dead_mesh_links=frozenset(links[word] for word in words if word in links),
    )


def _dead_parts(tree: Tree, node: Node, name: str) -> Iterator[tuple[Node, Part]]:
    """A whole switch takes the NPUs under it along."""
    if not name:
        ends = [Node(0, npu) for npu in tree.npus_under(node)]
        wires = [(end, 0) for end in ends]
    elif node.level == 0:
        raise InputError("an NPU has no parts")
    elif match := re.fullmatch(r"up([0-9]{1,5})", name):
        if int(match[1]) >= (count := tree.wires.get(node, 0)):
            raise InputError(f"that switch has {count} uplinks, which count from 0")
        wires = [(node, int(match[1]))]
    else:
        if not tree.switches[node].has(part := parse_part(name)):
            raise InputError(f"that switch is a {tree.switches[node]}, which has no {part}")
        wires = []
        yield node, part
    for end, wire in wires:
        parent = tree.parent(end)
        yield from ((parent, Part((), side, tree.port(parent, end, wire))) for side in SIDES)
