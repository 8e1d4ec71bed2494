"""From the arguments of the public functions to a problem."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict, Unpack

from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.collective.problem import Group, Problem, make_problem
from tightcut.instances.collective.reachability import check_reachable
from tightcut.instances.collective.readers.demands import read_demands
from tightcut.instances.collective.readers.groups import group_from_json, read_groups
from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath


class ProblemOptions(TypedDict, total=False):
    """The keywords that say what is to be scheduled. `solve` describes them."""

    root: int | None
    shards: Sequence[Number] | None
    demands: Sequence[Sequence[Number]] | FilePath | None
    groups: Sequence[Group] | FilePath | None
    relay: bool
    trees_per_root: int | None
    max_height: int | None
    max_peers: int | None
    native_routes: bool | None


def state_problem(
    source: TopologySource, collective: str | None, **options: Unpack[ProblemOptions]
) -> Problem:
    for keyword in options:
        if keyword not in ProblemOptions.__annotations__:
            raise TypeError(f"got an unexpected keyword argument {keyword!r}")
    topology = load_topology(source)
    root, shards = options.get("root"), options.get("shards")
    demands, groups = options.get("demands"), options.get("groups")
    if groups is None:
        if isinstance(demands, str | os.PathLike):
            demands = read_demands(demands)
        if collective is None:
            collective = "allgather" if demands is None else "alltoall"
        groups = [Group(collective, root=root, shards=shards, demands=demands)]
    elif any(value is not None for value in (collective, root, shards, demands)):
        raise InputError(
            f"with {option('groups')}, each group gives its own collective, root and amounts"
        )
    elif isinstance(groups, str | os.PathLike):
        groups = read_groups(groups)
    stated = [group if isinstance(group, Group) else group_from_json(group) for group in groups]
    limits = options.get("trees_per_root"), options.get("max_height"), options.get("max_peers")
    problem = make_problem(topology, stated, *limits)
    if options.get("relay") is False:
        problem = problem.without_relays()
    check_reachable(problem)
    if (is_native := options.get("native_routes")) not in (None, False, True):
        raise InputError(
            f"{option('native_routes')} must be True or False, not {quoted(is_native)}"
        )
    return replace(problem, native_routes=bool(is_native))
