"""Groups of concurrent collectives, as JSON."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import fields
from fractions import Fraction
from typing import Any

from tightcut.instances.collective.point_to_point import Pattern, root_and_shards
from tightcut.instances.collective.problem import Group, Operation
from tightcut.instances.collective.topology import Topology
from tightcut.instances.errors import InputError, located, quoted, suggestion
from tightcut.instances.files import FilePath, parse_json, read_text

_KEYS = tuple(field.name for field in fields(Group))


def read_groups(path: FilePath) -> list[Group]:
    """The groups in a JSON file: a list of them, bare or under "groups"."""
    with located(path):
        document = parse_json(read_text(path, varied=True))
        entries = document.get("groups") if isinstance(document, Mapping) else document
        if not isinstance(entries, list):
            raise InputError(
                'expected a list such as [{"collective": "allreduce", "ranks": [0, 1]}]'
            )
        groups = []
        for position, entry in enumerate(entries):
            with located(f"groups[{position}]"):
                groups.append(group_from_json(entry))
        return groups


def group_from_json(entry: object) -> Group:
    if not isinstance(entry, Mapping):
        raise InputError(f'expected an object with "collective", not {quoted(entry)}')
    for key in entry:
        if key not in _KEYS:
            hint = suggestion(key, _KEYS)
            raise InputError(f"unknown key {quoted(key)}{hint}; the keys are {', '.join(_KEYS)}")
    if "collective" not in entry:
        raise InputError('"collective" is missing')
    return Group(**entry)


def operation_to_json(topology: Topology, operation: Operation) -> dict[str, Any]:
    """What `group_from_json` and `make_problem` turn back into the same operation."""

    def texts(numbers: Sequence[Fraction]) -> list[str]:
        return [str(number) for number in numbers]

    ranks = [bisect_left(topology.ranks, node) for node in operation.members]
    stated = {"collective": operation.name, "ranks": ranks, "size": str(operation.size)}
    if operation.pattern is Pattern.SEND_RECEIVE:
        return stated
    if operation.pattern and operation.demands:
        root, shards = root_and_shards(operation.pattern, operation.demands)
        uneven = {"shards": texts(shards)} if len(set(shards)) > 1 else {}
        return stated | {"root": ranks[root]} | uneven
    if operation.demands:
        return stated | {"demands": [texts(row) for row in operation.demands]}
    shards = operation.shards_or_equal
    if operation.collective.is_rooted:
        return stated | {"root": ranks[shards.index(Fraction(1))]}
    return stated | ({"shards": texts(shards)} if len(set(shards)) > 1 else {})
