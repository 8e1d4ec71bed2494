"""The matrix that `nvidia-smi topo -m` prints, read as people save and paste it."""

import re
from dataclasses import dataclass, replace

from tightcut.instances.errors import InputError, quoted

MAX_GPUS = 1024  # In one host. The readers look at every pair.

_CELL = r"NV\d{1,3}|PIX|PXB|PHB|NODE|SYS|SOC|X"
_CELLS = re.compile(rf"(?:{_CELL})+", re.ASCII)
_GPU = re.compile(r"GPU\d{1,6}", re.ASCII)
# Underlining, also after a paste has dropped or mangled its escape character.
_ESCAPE = re.compile(r"(?:\x1b|\ufffd|\u241b|\^\[|\\e|\\033|\\x1b)?\[[0-9;]{0,12}m")
_SEPARATORS = re.compile(r"[\s,;|\"'`*\u200b\ufeff]+")


@dataclass(frozen=True)
class GpuMatrix:
    """For each GPU, its name, its cells (the GPUs' columns, then the NICs') and its CPUs.

    `nics` names the further columns.
    """

    names: list[str]
    cells: list[list[str]]
    affinities: list[str]
    nics: list[str]


@dataclass
class _Row:
    line: int
    name: str
    cells: list[str]
    rest: list[str]

    def extend(self, words: list[str]) -> None:
        for word in words:
            if not self.rest and _CELLS.fullmatch(word):
                self.cells += re.findall(_CELL, word)  # Wrapping can fuse cells: SYSSYS.
            else:
                self.rest.append(word)


def pasted_words(line: str) -> list[str]:
    """A line's words in capitals, without colour codes, quoting marks and table borders."""
    return _SEPARATORS.sub(" ", _ESCAPE.sub("", line)).upper().lstrip(" >#").split()


def looks_like_matrix(text: str) -> bool:
    return bool(re.search(r"GPU\d+\W+(GPU\d|X\b|NIC\d|mlx|CPU)", text, re.IGNORECASE))


def parse_matrix(text: str) -> GpuMatrix:
    """The GPU rows of the matrix. Prompts, legends and the NICs' own rows are passed over."""
    tables = _tables(text)
    if not tables:
        raise InputError(
            "found no nvidia-smi matrix with its header line (GPU0 GPU1 ...); "
            "save the whole output of `nvidia-smi topo -m`"
        )
    matrices = [_checked(header, rows) for header, rows in tables]
    for matrix, (_, rows) in zip(matrices, tables, strict=True):
        if matrix != matrices[0]:
            raise InputError(f"line {rows[0].line}: a second, different matrix; keep one host")
    count = len(matrices[0].cells[0]) - len(matrices[0].names)
    return replace(matrices[0], nics=_nic_names(text, count))


def _nic_names(text: str, count: int) -> list[str]:
    """The names in the header or its legend. NICs go by number if those do not add up."""
    lines = [pasted_words(line) for line in text.splitlines()]
    legend = {words[0][:-1]: words[1] for words in lines if len(words) == 2 and words[0][-1] == ":"}
    header = next((words for words in lines if "GPU0" in words and "X" not in words), [])
    titles = [word for word in header if re.search(r"\d", word) and not _GPU.fullmatch(word)]
    names = [legend.get(title, title).lower() for title in titles]
    is_plain = not any(re.match("gpu|cpu|pcie|nvswitch", name) for name in names)
    if is_plain and len(set(names)) == len(names) == count:
        return names
    return [f"nic{number}" for number in range(count)]


def _tables(text: str) -> list[tuple[list[str], list[_Row]]]:
    tables: list[tuple[list[str], list[_Row]]] = []
    header: list[str] = []
    rows: list[_Row] = []
    open_row = None
    for number, line in enumerate(text.splitlines(), start=1):
        words = pasted_words(line)
        if not words:
            continue
        starts_with_gpu = _GPU.fullmatch(words[0])
        if starts_with_gpu and len(words) > 1 and _CELLS.fullmatch(words[1]) and header:
            if not rows:
                tables.append((header, rows))
            open_row = _Row(number, words[0], [], [])
            open_row.extend(words[1:])
            rows.append(open_row)
        elif open_row and "=" not in words and _CELLS.fullmatch(words[0]):
            open_row.extend(words)  # The terminal wrapped the row.
        else:
            open_row = None
            if starts_with_gpu and rows and words[0] in header[len(rows) :]:
                found = quoted(words[1]) if len(words) > 1 else "nothing"
                raise _damaged(number, f"{words[0]} is followed by {found}, not by a connection")
            columns = _GPU.findall(" ".join(words))
            if columns and "GPU0" in columns[:1] and not any(map(_CELLS.fullmatch, words)):
                header, rows = columns, []
            elif columns and starts_with_gpu and not rows:
                header = header + columns if header and words[0] not in header else columns
    return tables


def _damaged(line: int, cause: str) -> InputError:
    return InputError(f"line {line}: {cause}; save the output of `nvidia-smi topo -m` again")


def _checked(header: list[str], rows: list[_Row]) -> GpuMatrix:
    if len(header) > MAX_GPUS:
        raise InputError(f"the matrix has more than the limit of {MAX_GPUS} GPUs")
    by_name: dict[str, _Row] = {}
    for row in rows:
        if row.name in by_name or header.count(row.name) > 1:
            raise _damaged(row.line, f"{row.name} is listed twice")
        if row.name not in header:
            raise _damaged(row.line, f"{row.name} has a row but no column")
        by_name[row.name] = row
    for name in header:
        if name not in by_name:
            raise _damaged(rows[-1].line, f"the matrix is cut off: {name} has no row")
    rows = [by_name[name] for name in header]

    widths = [len(row.cells) for row in rows]
    width = max(len(rows), max(widths, key=widths.count))
    for position, row in enumerate(rows):
        if len(row.cells) != width:
            before = f" before {quoted(row.rest[0])}" if row.rest else ""
            count = f"{len(row.cells)} connections{before}, not {width}"
            raise _damaged(row.line, f"the matrix is ragged or cut off: {row.name} has {count}")
        if row.cells.count("X") != 1 or row.cells[position] != "X":
            raise _damaged(row.line, f"{row.name} must have X in its own column and no other")
        for column, other in enumerate(rows[:position]):
            there, back = row.cells[column], other.cells[position]
            if there != back:
                cause = f"{row.name} to {other.name} is {there}, but the way back is {back}"
                raise _damaged(row.line, cause)
            if re.fullmatch("NV0+", there):
                raise _damaged(row.line, f"{row.name} to {other.name} is {there}: no link at all")
    cells = [["SYS" if cell == "SOC" else cell for cell in row.cells] for row in rows]
    affinities = [row.rest[0] if row.rest else "" for row in rows]
    return GpuMatrix([name.lower() for name in header], cells, affinities, [])
