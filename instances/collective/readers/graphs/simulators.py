"""The network files of two simulators: ASTRA-sim's YAML and SimAI's link list."""

import math
import re
from fractions import Fraction
from itertools import combinations, pairwise

from tightcut.instances.collective.topology import (
    MAX_LINKS,
    MAX_NODES,
    Topology,
    TopologyBuilder,
    check_size,
)
from tightcut.instances.collective.units import parse_latency, parse_rate
from tightcut.instances.errors import InputError, located, option, quoted
from tightcut.instances.exact import whole
from tightcut.instances.markup import parse_yaml
from tightcut.instances.tables import column_key

_ASTRA_KINDS = ("ring", "switch", "fullyconnected")
_GIBIBYTE = Fraction(2**30, 10**9)  # ASTRA-sim's unit, though its files say GB/s.
_NANOSECOND = Fraction(1, 10**9)
_SIMAI_HEAD = re.compile(r"^[ \t]*(?:\d+[ \t,;]+){5}[A-Za-z]\w*[ \t,;]*$", re.M | re.ASCII)


def looks_like_astra(text: str) -> bool:
    return bool(re.search(r"^[ \t]*[\"']?npus[_-]count[\"']?\s*:", text, re.I | re.M))


def read_astra(text: str) -> Topology:
    """Each dimension joins the NPUs that differ only in it. The first counts fastest."""
    fields = _yaml_lists(text)
    counts = [whole(count, "npus_count", 1, MAX_NODES) for count in fields["npus_count"]]
    check_size(total := math.prod(counts), 0)
    builder, stride = TopologyBuilder(), 1
    assumptions = ["bandwidths are GiB/s, as ASTRA-sim reads them"]
    npus = [builder.add_compute(f"npu{rank}") for rank in range(total)]
    for axis, count in enumerate(counts):
        kind = column_key(fields["topology"][axis])
        if kind not in _ASTRA_KINDS:
            found = quoted(fields["topology"][axis])
            raise InputError(f"unknown topology {found}; choose from Ring, Switch, FullyConnected")
        rate = parse_rate(fields["bandwidth"][axis], default=_GIBIBYTE)
        delay = parse_latency(fields["latency"][axis], _NANOSECOND) if "latency" in fields else None
        check_size(0, total * (count - 1) if kind == "fullyconnected" else 0)
        if kind == "ring" and count == 2:
            assumptions.append(f"a ring of two NPUs is one link ({option('set_link')})")
        starts = [rank for rank in range(total) if rank // stride % count == 0 and count > 1]
        for number, start in enumerate(starts):
            group = npus[start : start + stride * count : stride]
            if kind == "switch":
                switch = builder.add_switch(f"switch{axis}-{number}")
                pairs = [(npu, switch) for npu in group]
            elif kind == "ring" and count > 2:
                pairs = list(pairwise([*group, group[0]]))
            else:
                pairs = list(combinations(group, 2))
            for a, b in pairs:
                builder.add_link(a, b, rate, delay)
        stride *= count
    return builder.build(assumptions)


def _yaml_lists(text: str) -> dict[str, list[str]]:
    document = parse_yaml(text)
    fields: dict[str, list[str]] = {}
    for key, value in document.value if document and document.id == "mapping" else ():
        name = key.value.lower().replace("-", "_") if isinstance(key.value, str) else ""
        if name in ("topology", "npus_count", "bandwidth", "latency"):
            entries = value.value if value.id == "sequence" else [value]
            if name in fields or not all(isinstance(entry.value, str) for entry in entries):
                raise InputError(f"line {key.start_mark.line + 1}: {name} must be one plain list")
            fields[name] = [entry.value for entry in entries]
    for name in ("topology", "npus_count", "bandwidth", *fields):
        if not fields.get(name):
            raise InputError(f"{name} is missing; give it an entry for each dimension")
        if len(fields[name]) != (dimensions := len(fields["topology"])):
            raise InputError(f"{name} has {len(fields[name])} entries for {dimensions} dimensions")
    return fields


def looks_like_simai(text: str) -> bool:
    return bool(_SIMAI_HEAD.search(text[:10_000]))


def read_simai(text: str) -> Topology:
    """A line of counts, a line of switch ids with the NVSwitches first, then a line a link."""
    rows = [
        (number, words)
        for number, line in enumerate(text.splitlines(), start=1)
        if (words := _simai_words(line))
    ]
    while rows and not _SIMAI_HEAD.match(" ".join(rows[0][1])):
        del rows[0]
    if not rows:
        raise InputError("the first line must give SimAI's five counts and the GPU type")
    (number, head), *rows = rows
    with located(f"line {number}"):
        nodes, _, nvswitches, others = (whole(n, "a count", 0, MAX_NODES) for n in head[:4])
        links = whole(head[4], "the number of links", 0, MAX_LINKS // 2)
    switches: list[int] = []
    while rows and len(switches) < nvswitches + others:
        number, words = rows.pop(0)
        with located(f"line {number}"):
            switches += [whole(word, "a switch id", 0, nodes - 1) for word in words]
    if not len(switches) == len(set(switches)) == nvswitches + others:
        raise InputError(f"line {number}: expected the ids of {nvswitches + others} switches")
    if len(rows) != links:
        cause = "was the file cut off?" if len(rows) < links else "correct the count"
        raise InputError(f"the first line promises {links} links, but {len(rows)} follow; {cause}")
    kinds = {node: "nvswitch" if i < nvswitches else "switch" for i, node in enumerate(switches)}
    builder = TopologyBuilder()
    names = [
        builder.add_switch(f"{kinds[n]}{n}") if n in kinds else builder.add_compute(f"gpu{n}")
        for n in range(nodes)
    ]
    for number, words in rows:
        with located(f"line {number}"):
            if len(words) < 4 or not words[2][-1].isalpha():
                raise InputError("a link is two ids, a rate and a delay: 0 8 400Gbps 0.0005ms 0")
            a, b = (names[whole(word, "a node id", 0, nodes - 1)] for word in words[:2])
            builder.add_link(a, b, parse_rate(words[2]), parse_latency(words[3], delimiter=";"))
    return builder.build()


def _simai_words(line: str) -> list[str]:
    line = line.partition("#")[0].strip()
    line = re.sub(r"(?i)(?<=\d)\s+(?=[kmgt]?b(ps|/s)|[mun]?s\b)", "", line)
    # Where something else separates the words, a comma is a decimal one.
    return [
        word
        for word in re.split(r"[\s;]+" if re.search(r"[^,][\s;]", line) else r",\s*", line)
        if word
    ]
