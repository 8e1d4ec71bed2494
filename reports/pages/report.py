"""What `tightcut.report` returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from tightcut.instances.errors import InputError, quoted, suggestion
from tightcut.instances.files import FilePath, check_writable, write_whole
from tightcut.reports.answer import Printable
from tightcut.reports.pages.kit.content import Page, Picture, Table
from tightcut.reports.pages.kit.document import as_html
from tightcut.reports.pages.kit.drawing import encoded, house_style
from tightcut.reports.pages.kit.formats import FIGURE_FORMATS, output_format
from tightcut.reports.pages.kit.tables import as_latex, as_markdown
from tightcut.reports.text import labelled, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report(Printable):
    """The page of a solution or a study, with its `figures` and `tables` by name."""

    def __init__(self, page: Page) -> None:
        self._page = page

    def __repr__(self) -> str:
        return f"<Report: {len(self.figures)} figures, {len(self.tables)} tables>"

    @property
    def figures(self) -> tuple[str, ...]:
        return tuple(self._page.figures)

    @property
    def tables(self) -> tuple[str, ...]:
        return tuple(self._page.tables)

    def figure(self, name: str | None = None) -> Figure:
        """A new matplotlib figure, by default the first, which is yours to change."""
        return self._picture(_chosen(self._page.figures, name, "figure")[0]).figure

    def markdown(self, name: str | None = None) -> str:
        """A table, or all of them."""
        return self._tables_as(as_markdown, name)

    def latex(self, name: str | None = None) -> str:
        """A table, or all of them."""
        return self._tables_as(as_latex, name)

    def html(self) -> str:
        pictures = [(name, self._picture(name)) for name in self.figures]
        return as_html(self._page, pictures, [(n, make()) for n, make in self._page.tables.items()])

    def save(self, path: FilePath, *, figure: str | None = None, table: str | None = None) -> None:
        """Write the page (.html), a figure (.svg, .png) or tables (.md, .tex)."""
        kind = output_format(path, figure, table)
        check_writable(path)
        if kind in FIGURE_FORMATS:
            write_whole(path, encoded(self.figure(figure), kind))
        elif kind == "html":
            write_whole(path, self.html().encode())
        else:
            write_whole(path, (self.markdown if kind == "md" else self.latex)(table).encode())

    def summary(self) -> str:
        rows = [("figures", ", ".join(self.figures) or "none"), ("tables", ", ".join(self.tables))]
        rows += [("warning", plain(warning)) for warning in self._page.warnings]
        return "\n".join([f"{plain(self._page.title)}: {self._page.status}", *labelled(rows)])

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self._page.family, "figures": [*self.figures], "tables": [*self.tables]}

    def _repr_html_(self) -> str:
        """The page in a frame of its own, so that it and the notebook leave each other alone."""
        return (
            f'<iframe srcdoc="{escape(self.html())}" sandbox="allow-scripts allow-downloads" '
            'title="tightcut report" style="width:100%;height:50rem;border:0"></iframe>'
        )

    def _picture(self, name: str) -> Picture:
        with house_style():
            return self._page.figures[name]()

    def _tables_as(self, convert: Callable[[Table], str], name: str | None) -> str:
        tables = self._page.tables
        return "\n".join(convert(tables[one]()) for one in _chosen(tables, name, "table"))


def _chosen(known: Mapping[str, object], name: str | None, noun: str) -> Sequence[str]:
    if not known:
        raise InputError(f"this report has no {noun}s")
    if name is not None and name not in known:
        raise InputError(
            f"this report has no {noun} {quoted(name)}{suggestion(name, known)}; "
            f"choose from {', '.join(known)}"
        )
    return list(known) if name is None else [name]
