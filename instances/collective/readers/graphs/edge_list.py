"""A table of cables: source, target and bandwidth, with units in the cells or in the titles."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.hardware.hints import Hints, natural_order
from tightcut.instances.collective.readers.graphs.node_kinds import mark_switches
from tightcut.instances.collective.readers.graphs.node_link import node_from_fields
from tightcut.instances.collective.topology import MAX_CABLES, Topology, TopologyBuilder, check_size
from tightcut.instances.collective.units import delay_unit, parse_latency, parse_rate, rate_unit
from tightcut.instances.errors import InputError, located, option, quoted, some
from tightcut.instances.exact import exact, whole
from tightcut.instances.tables import Table, column_key, find_table, is_total

_SOURCE = "source|src|from|nodea|node1|a|u"
_TARGET = "target|dst|dest|destination|to|nodeb|node2|b|v"
_RATE = "(?:link)?(?:bandwidth|bw|capacity|speed|rate)"
_DELAY = "latency|delay"
_COLUMNS = {
    "source": f"({_SOURCE})(node|name|device)?",
    "target": f"({_TARGET})(node|name|device)?",
    "bandwidth": rf"{_RATE}(in)?([kmgt]?i?(b|bits?|bytes?)(p?s|sec)?)?|[kmgt](b|bit)p?s",
    "latency": f"({_DELAY})(in)?([mun\u00b5\u03bc]?s|sec)?",
    "source_kind": f"({_SOURCE})(kind|type)",
    "target_kind": f"({_TARGET})(kind|type)",
    "cables": "cables|count",
    "duplex": "duplex|fullduplex|bidirectional",
    "cost": "cost|price",
    "most": "most|max|limit",
}
_BARE_ROW = re.compile(
    r'[^\s,;|]+"?\s*([,;|\s])\s*[^\s,;|]+\s*\1\s*"?[\d.][\d.,]*(\s?[a-z/]+)?"?\s*', re.IGNORECASE
)
_BARE_HEADERS = (["src", "dst"], ["from", "to"])
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class EdgeRow(NamedTuple):
    """`cells` holds the known columns that are filled in. `rate` is absent if its cell is."""

    line: int
    source: str
    target: str
    rate: Fraction | None
    latency: Fraction | None
    cells: dict[str, str]
    delimiter: str


def has_header(text: str) -> bool:
    return find_table(text, _is_header) is not None


def looks_like_edge_list(text: str) -> bool:
    return _table(text) is not None


def read_edge_list(text: str, hints: Hints) -> Topology:
    rows, assumptions = edge_rows(text)
    stated: dict[str, str | None] = {}
    for row in rows:
        for name, column in ((row.source, "source_kind"), (row.target, "target_kind")):
            kind, known = row.cells.get(column, "").lower(), stated.get(name)
            if kind and known and kind != known:
                raise InputError(f"line {row.line}: {quoted(name)} was a {known} before")
            stated[name] = known or kind
    kinds, guesses = mark_switches(stated, hints)
    builder, default = TopologyBuilder(), hints.given_rate("link")
    for name in sorted(kinds, key=natural_order):
        builder.add_node(node_from_fields({"id": name, "kind": kinds[name]}))
    spellings = Counter(name.casefold() for name in kinds)
    if twins := [name for name in kinds if spellings[name.casefold()] > 1]:
        assumptions.append(f"{some(twins)} are different nodes (spell them alike if not)")
    pairs = Counter((row.source, row.target) for row in rows)
    is_listed_twice = all(pairs[b, a] == count for (a, b), count in pairs.items())
    if not all("duplex" in row.cells for row in rows):
        reading = "one direction, since each has its opposite" if is_listed_twice else "both ways"
        assumptions.append(f"a row's rate holds for {reading} (a column duplex, true or false)")
    for row in rows:
        with located(f"line {row.line}"):
            if (rate := row.rate or default) is None:
                raise InputError(
                    "the bandwidth is missing; fill it in, or give "
                    f"{option('load_topology.link_rate')}"
                )
            word = row.cells.get("duplex", str(not is_listed_twice))
            if (is_duplex := _TRUTH.get(word.lower())) is None:
                raise InputError(f"duplex must be true or false, not {quoted(word)}")
            cables = whole(
                str(exact(row.cells.get("cables", 1), "cables")), "cables", 1, MAX_CABLES
            )
            builder.add_link(
                row.source, row.target, rate, row.latency, one_way=not is_duplex, cables=cables
            )
    return builder.build(assumptions + guesses)


def edge_rows(text: str) -> tuple[list[EdgeRow], list[str]]:
    """The rows of a table of links, and what was assumed of their units."""
    if (table := _table(text)) is None:
        raise InputError("found no table with the columns source, target and bandwidth")
    positions = _positions(table.columns)
    keys = {column: table.columns[position] for column, position in positions.items()}
    rate_size = _title_unit(text, keys.get("bandwidth"), _RATE, rate_unit)
    delay_size = _title_unit(text, keys.get("latency"), _DELAY, delay_unit)
    rows, assumptions, uncounted = list[EdgeRow](), list[str](), list[int]()
    for line, row in table.rows:
        check_size(0, len(rows))
        cells = {column: row[position] for column, position in positions.items() if row[position]}
        if all(re.fullmatch(":?-+:?", cell) for cell in cells.values()) and len(cells) > 1:
            continue  # The rule under a Markdown header.
        ends = [cells[end] for end in ("source", "target") if end in cells]
        if any(map(is_total, row)) and all(map(is_total, ends)):
            assumptions.append(f"line {line} is a row of totals, and no cable")
            continue
        uncounted += [line] * ("cables" in positions and "cables" not in cells)
        with located(f"line {line}"):
            if not {"source", "target"} <= cells.keys():
                raise InputError("the row needs both a source and a target")
            rate = None
            if "bandwidth" in cells:
                bare = rate_size or Fraction(1)
                rate = parse_rate(cells["bandwidth"], "bandwidth", bare, table.delimiter)
            delay = parse_latency(cells.get("latency"), delay_size or Fraction(1), table.delimiter)
        for column, size, unit in (("bandwidth", rate_size, "GB/s"), ("latency", delay_size, "s")):
            if size is None and cells.get(column, "-")[-1].isdigit():
                assumptions.append(f"a bare {column} is in {unit} (write the unit if not)")
        rows.append(
            EdgeRow(line, cells["source"], cells["target"], rate, delay, cells, table.delimiter)
        )
    if not rows:
        raise InputError("the table has no rows")
    if uncounted:
        assumptions.append(f"a row with no count is one cable (line {some(uncounted)})")
    return rows, list(dict.fromkeys(assumptions))


def _positions(keys: Collection[str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, key in enumerate(keys):
        for column, pattern in _COLUMNS.items():
            if re.fullmatch(pattern, key) and positions.setdefault(column, position) != position:
                raise InputError(f"two columns give the {column}; rename one")
    return positions


def _is_header(keys: Collection[str]) -> bool:
    ends = (_COLUMNS["source"], _COLUMNS["target"])
    if not all(any(re.fullmatch(end, key) for key in keys) for end in ends):
        return False
    # A row such as "a,b,50" is no header, nor is a title such as "Links from leaf to spine".
    has_rate = any(re.fullmatch(_COLUMNS["bandwidth"], key) for key in keys)
    return has_rate or {"source", "target"} <= set(keys) or [*keys] in _BARE_HEADERS


def _table(text: str) -> Table | None:
    if table := find_table(text, _is_header):
        return table
    lines = (line for line in text[:10_000].splitlines() if line.strip() and line[0] != "#")
    if bare := _BARE_ROW.fullmatch(next(lines, "")[:1000].strip()):
        header = bare[1].join(["source", "target", "bandwidth"])
        if table := find_table(f"{header}\n{text}", _is_header):
            return table._replace(rows=_one_line_up(table.rows))
    return None


def _one_line_up(rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[int, list[str]]]:
    return ((line - 1, cells) for line, cells in rows)


def _title_unit(
    text: str, key: str | None, word: str, size_of: Callable[[str], Fraction | None]
) -> Fraction | None:
    """The unit in a column's title. Its key has lost the letter case that tells Gb from GB."""
    unit = re.sub(f"^({word})(in)?", "", key or "")
    if not key or not unit:
        return None
    for title in re.finditer(r"[\W_]{0,3}".join(key), text[:100_000], re.IGNORECASE):
        written = re.search(r"[\W_]{0,3}".join(unit) + "$", title[0], re.IGNORECASE)
        spelling = re.sub(r"(?i)(?<=[bet])[\W_]*s$", "/s", written[0]) if written else ""
        if column_key(title[0]) == key and (size := size_of(spelling)):
            return size
    raise InputError(f"the unit in the title {quoted(key)} is unknown; write Gbps, GB/s or us")
