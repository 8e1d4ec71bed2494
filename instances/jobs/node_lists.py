"""From whatever describes a cluster's nodes and quotas to a `Cluster`."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from tightcut.instances.collective.hardware.hostlist import expand_hostlist
from tightcut.instances.errors import InputError, located, option, quoted
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath, read_text
from tightcut.instances.jobs.cluster import MAX_GPUS, Cluster, NodeGroup, cluster_of
from tightcut.instances.jobs.trace import TOTALS
from tightcut.instances.tables import Table, column_key, find_table, number_text, unguarded

ClusterSource: TypeAlias = FilePath | Iterable[Sequence[Any]]
QuotaSource: TypeAlias = FilePath | Iterable[FilePath] | Mapping[str, int]

_GROUP = re.compile(r"(\d+)x(\d+)(?::([^@+]+))?(?:@([^+]+))?")
_GRES = re.compile(r"(?:^|,)(?:gres[/:])?gpu(?::([^,]*?))??(?:[:=](\d{1,9}))?(?=,|$)", re.I)
_SETTING = re.compile(r'(\w+)[ \t]*=(?:[ \t]+(?!\w+=))?("[^"]*"|\S*)')
# scontrol's OS has a "#" that starts no comment, and with --oneliner the partitions follow it.
_OS = re.compile(r"(?m)(?<=[ \t])OS=.*?(?=[ \t]\w+=|$)")
_NO_NAME = ("", "(null)", "n/a")
_TITLES = {
    "names": ("nodelist", "hostnames", "nodename", "sn", "name", "node"),
    "count": ("nodes",),
    "gres": ("gres",),
    "gpus": ("gpuspernode", "gpus", "gpu"),
    "type": ("gputype", "model", "type"),
    "partitions": ("partition", "partitions"),
}


class _Node(NamedTuple):
    gpus: int
    gpu_type: str
    partitions: dict[str, None]


def load_cluster(source: ClusterSource) -> Cluster:
    """From a file, from groups such as "4x8:a100@train+2x4:v100", or from rows of `NodeGroup`."""
    if not isinstance(source, str | os.PathLike):
        try:
            return cluster_of([NodeGroup(*row) for row in source])
        except TypeError:
            fields = ", ".join(NodeGroup._fields)
            raise InputError(f"a cluster is a file, or rows of {fields}") from None
    with located(source):
        if str(source) == "-" or os.path.lexists(source):
            return _read(re.sub(r"\r\n?", "\n", read_text(source)))
        matches = [_GROUP.fullmatch(part.strip()) for part in str(source).split("+")]
        if not all(matches):
            raise InputError("no such file, and no list of nodes such as 4x8:a100+2x4:v100")
        rows: list[Any] = [match.groups("") for match in matches if match]
        return cluster_of(rows)


def load_quotas(source: QuotaSource) -> dict[str, int]:
    """From "NAME=GPUS,...", files of `sacctmgr -P`, or a mapping. A bare name is a tenant's."""
    pairs: list[tuple[object, object]] = []
    if isinstance(source, Mapping):
        pairs += source.items()
    elif isinstance(source, str | os.PathLike | Iterable):
        for item in [source] if isinstance(source, str | os.PathLike) else source:
            with located(item):
                if os.path.lexists(str(item)) or "=" not in str(item):
                    pairs += _read_associations(item)
                else:
                    pairs += [part.rpartition("=")[::2] for part in str(item).split(",")]
    else:
        raise InputError(f"{option('quota')} takes names with their GPUs, not {quoted(source)}")
    quotas: dict[str, int] = {}
    for given, gpus in pairs:
        name = str(given).strip()
        holder = name if name.startswith(("tenant:", "user:")) else f"tenant:{name}"
        number = whole(gpus, f"the quota of {quoted(name)}", 0, 10**9)
        if quotas.setdefault(holder, number) != number:
            raise InputError(f"{quoted(name)} has two quotas; give it one")
    return quotas


def is_inline(source: str) -> bool:
    """Whether this spells out nodes or quotas, and names no file."""
    return "=" in source or all(_GROUP.fullmatch(part.strip()) for part in source.split("+"))


def gpus_in(resources: str) -> tuple[int, list[str]]:
    """The count and the types of the GPUs in a list of Slurm's GRES or TRES.

    >>> gpus_in("gpu:a100:4(S:0-1),mps:400"), gpus_in("cpu=8,gres/gpu:t4=2,gres/gpu=2")
    ((4, ['a100']), (2, ['t4']))
    """
    found = _GRES.findall(re.sub(r"\([^()]*\)|:no_consume", "", resources))
    counts = [(kind.strip(":"), int(count or 1)) for kind, count in found]
    # The untyped count, where there is one, already includes the typed ones.
    untyped = [count for kind, count in counts if not kind]
    return sum(untyped or [count for _, count in counts]), [k for k, n in counts if k and n]


def _read(text: str) -> Cluster:
    nodes: dict[object, _Node] = {}
    assumed: dict[str, None] = {}
    if re.search(r"(?im)^\s*NodeName\s*=", text):
        _read_slurm_conf(text, nodes, assumed)
    elif table := find_table(text, lambda columns: bool({"gres", "gpus"} & {*_fields(columns)})):
        _read_table(table, nodes, assumed)
    else:
        raise InputError(
            "not a list of nodes: expected slurm.conf, the output of scontrol show nodes or of "
            "sinfo with NODELIST and GRES, Alibaba's node list, or a table with nodes,gpus_per_node"
        )
    kinds = [(n.gpus, n.gpu_type, tuple(n.partitions)) for n in nodes.values() if n.gpus]
    if len(kinds) < len(nodes):
        assumed[f"that the {len(nodes) - len(kinds):,} nodes without a GPU play no part"] = None
    order = {kind: place for place, kind in enumerate(dict.fromkeys(kinds))}
    runs = groupby(sorted(kinds, key=order.__getitem__))
    cluster = cluster_of(NodeGroup(len(list(run)), *kind) for kind, run in runs)
    return replace(cluster, assumptions=tuple(assumed))


def _fields(columns: Collection[str]) -> dict[str, str]:
    found = {field: [t for t in titles if t in columns] for field, titles in _TITLES.items()}
    return {field: titles[0] for field, titles in found.items() if titles}


def _from_gres(gres: str, assumed: dict[str, None]) -> _Node:
    gpus, types = gpus_in(gres)
    if len(set(types)) > 1:
        assumed["that a node with GPUs of several types takes a job of any type"] = None
    return _Node(gpus, types[0] if len(set(types)) == 1 else "", {})


def _read_table(table: Table, nodes: dict[object, _Node], assumed: dict[str, None]) -> None:
    """A node may have a row for each of its partitions."""
    places = {field: table.columns.index(title) for field, title in _fields(table.columns).items()}
    if not places.keys() & {"names", "count"}:
        raise InputError("the table needs a column of the nodes' names, or of their count")
    rows = list(table.rows)
    if rows and column_key(rows[-1][1][places.get("names", 0)]) in TOTALS:
        assumed["that the last row of the list of nodes holds totals"] = None
        rows.pop()
    for line, cells in rows:
        row = {field: unguarded(cells[place]) for field, place in places.items()}
        with located(f"line {line}"):
            if "gres" in row:
                gpus, gpu_type, _ = _from_gres(row["gres"], assumed)
            else:
                gpus = whole(number_text(row["gpus"], table.delimiter), "GPUs", 0, MAX_GPUS)
                gpu_type = row.get("type", "")
            names: Sequence[object] = expand_hostlist(row.get("names", ""))
            if "count" in row:
                count = whole(number_text(row["count"], table.delimiter), "nodes", 0, MAX_GPUS)
                names = names if len(names) == count else [(line, k) for k in range(count)]
            if len(nodes) + len(names) > MAX_GPUS:
                raise InputError(f"there are more than the limit of {MAX_GPUS:,} nodes")
            for name in names:
                node = nodes.setdefault(name, _Node(gpus, gpu_type, {}))
                if node[:2] != (gpus, gpu_type):
                    raise InputError(f"node {quoted(name)} is listed before, with other GPUs")
                node.partitions.update(_partitions(row.get("partitions", "")))


def _partitions(cell: str) -> dict[str, None]:
    names = (name.strip().rstrip("*") for name in cell.split(","))
    return {name: None for name in names if name.lower() not in _NO_NAME}


def _records(text: str) -> Iterator[dict[str, str]]:
    """The settings of each line of slurm.conf, or of each node's lines as scontrol shows them."""
    text = re.sub(r"\\[ \t]*\n", " ", re.sub(r"#.*", "", _OS.sub("", text)))
    for record in re.split(r"(?im)^\s*(?=(?:NodeName|PartitionName|NodeSet|DownNodes)\s*=)", text):
        yield {key.lower(): value.strip('"') for key, value in _SETTING.findall(record)}


def _read_slurm_conf(text: str, nodes: dict[object, _Node], assumed: dict[str, None]) -> None:
    defaults: dict[str, dict[str, str]] = {"nodename": {}, "partitionname": {}}
    sets: dict[str, list[str]] = {}
    features: dict[str, list[str]] = {}
    partitions, set_records = [], []
    if re.search(r"(?im)^\s*include\s", text):
        assumed["that the files which slurm.conf includes define no nodes or partitions"] = None
    for record in _records(text):
        kind = next(iter(record), "")
        if kind in defaults and record[kind].upper() == "DEFAULT":
            defaults[kind] |= record
        elif kind == "nodename":
            own = defaults[kind] | record
            for name in expand_hostlist(own[kind]):
                nodes[name] = _from_gres(own.get("gres", ""), assumed)
                nodes[name].partitions.update(_partitions(own.get("partitions", "")))
                features[name] = own.get("features", own.get("feature", "")).split(",")
            if len(nodes) > MAX_GPUS:
                raise InputError(f"there are more than the limit of {MAX_GPUS:,} nodes")
        elif kind == "partitionname":
            partitions.append(defaults[kind] | record)
        elif kind == "nodeset":
            set_records.append(record)
    for record in set_records:
        having = [name for name, own in features.items() if record.get("feature") in own]
        sets[record["nodeset"]] = having + expand_hostlist(record.get("nodes", ""))
    sets["ALL"] = list(features)
    for record in partitions:
        partition = record["partitionname"]
        for listed in expand_hostlist(record.get("nodes", "")):
            for name in sets.get(listed, [listed]):
                if name not in nodes:
                    raise InputError(f"no NodeName defines {quoted(name)}, of {quoted(partition)}")
                nodes[name].partitions[partition] = None
    if any(node.partitions for node in nodes.values()):
        unused = [name for name, node in nodes.items() if not node.partitions]
        if count := sum(nodes.pop(name).gpus > 0 for name in unused):
            assumed[f"that the {count:,} GPU nodes in no partition run no jobs"] = None


def _read_associations(path: FilePath) -> Iterator[tuple[str, int]]:
    if not os.path.lexists(path):
        raise InputError("no such file; a quota is NAME=GPUS or user:NAME=GPUS")
    table = find_table(read_text(path), lambda columns: {"account", "grptres"} <= {*columns})
    if table is None:
        raise InputError(
            "expected the output of sacctmgr -P show assoc format=Account,User,GrpTRES"
        )
    for _, cells in table.rows:
        row = dict(zip(table.columns, cells, strict=True))
        if limit := re.search(r"gres/gpu=(\d{1,9})\b", row["grptres"]):
            yield f"user:{row['user']}" if row.get("user") else row["account"], int(limit[1])
        elif "gres/gpu:" in row["grptres"]:
            raise InputError(f"a quota on one GPU type is not modelled: {quoted(row['grptres'])}")
