"""A table as Markdown or LaTeX. Every cell stays text."""

import math
import re
from collections.abc import Iterable, Sequence

from tightcut.reports.pages.kit.content import Table
from tightcut.reports.text import plain

# What the text of LaTeX's article class holds at \footnotesize. Longer cells are wrapped.
_PAGE_CHARACTERS, _PAGE_LINES, _COLUMN_GAP = 80, 45, 3
_LONGEST_LABEL, _LONGEST_FIGURE = 28, 22

_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.")
_LATEX_SPECIALS = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*`"}  # After \\ these would be options.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def as_markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", plain(cell))

    rule = ["---" if i < table.labels else "---:" for i in range(len(table.columns))]
    rows = [map(text, table.columns), rule, *(map(text, row) for row in table.rows)]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"**{text(table.title)}.** {text(table.caption)}".rstrip(), "", *lines, ""])


def as_latex(table: Table) -> str:
    """Floating tables that need no package. One too wide or too long for a page is cut up."""
    columns = [*zip(table.columns, *table.rows, strict=True)]
    lengths = [max(map(len, cells)) for cells in columns]
    longest = [_LONGEST_LABEL] * table.labels + [_LONGEST_FIGURE] * (len(columns) - table.labels)
    widths = list(map(min, lengths, longest))
    floats: list[str] = []
    for shown in _column_groups(widths, table.labels):
        alignment = "".join(
            f"p{{{widths[c] / 2}em}}" if lengths[c] > widths[c] else "lr"[c >= table.labels]
            for c in shown
        )
        head, *body = ([row[c] for c in shown] for row in [table.columns, *table.rows])
        height = max([1, *(math.ceil(lengths[c] / (widths[c] or 1)) for c in shown)])
        each = max(1, _PAGE_LINES // height)
        for start in range(0, len(body) or 1, each):
            caption = f"{table.title}, continued." if floats else f"{table.title}. {table.caption}"
            floats.append(_floating(caption.rstrip(), alignment, head, body[start : start + each]))
    return "\n".join(floats)


def _column_groups(widths: Sequence[int], labels: int) -> list[list[int]]:
    """Columns that fit a line together. Each group repeats the labels that leave it room."""

    def width(columns: Iterable[int]) -> int:
        return sum(widths[c] + _COLUMN_GAP for c in columns)

    room = _PAGE_CHARACTERS - _LONGEST_FIGURE - _COLUMN_GAP
    repeated = [c for c in range(len(widths))[:labels] if width(range(c + 1)) <= room]
    groups = [repeated.copy()]
    for column in range(len(repeated), len(widths)):
        if width([*groups[-1], column]) > _PAGE_CHARACTERS and groups[-1] != repeated:
            groups.append(repeated.copy())
        groups[-1].append(column)
    return groups


def _floating(caption: str, alignment: str, head: list[str], body: list[list[str]]) -> str:
    def text(cell: str) -> str:
        return plain(cell).translate(_LATEX_SPECIALS).replace("--", "-{}-")

    first, *rows = (" & ".join(map(text, row)) + r" \\" for row in [head, *body])
    lines = [
        *(r"\begin{table}[htbp]", r"\centering", rf"\caption{{{text(caption)}}}", r"\footnotesize"),
        *(rf"\begin{{tabular}}{{{alignment}}}", r"\hline", first, r"\hline", *rows, r"\hline"),
        *(r"\end{tabular}", r"\end{table}", ""),
    ]
    return "\n".join(lines)
