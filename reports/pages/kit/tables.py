"""A table as Markdown or LaTeX. Every cell stays text."""

import re

from tightcut.reports.pages.kit.content import Table
from tightcut.reports.text import plain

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
    """A floating table that needs no package."""

    def text(cell: str) -> str:
        return plain(cell).translate(_LATEX_SPECIALS).replace("--", "-{}-")

    head, *body = (" & ".join(map(text, row)) + r" \\" for row in [table.columns, *table.rows])
    alignment = "l" * table.labels + "r" * (len(table.columns) - table.labels)
    caption = text(f"{table.title}. {table.caption}".rstrip())
    lines = [
        *(r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"),
        *(rf"\begin{{tabular}}{{{alignment}}}", r"\hline", head, r"\hline", *body, r"\hline"),
        *(r"\end{tabular}", r"\end{table}", ""),
    ]
    return "\n".join(lines)
