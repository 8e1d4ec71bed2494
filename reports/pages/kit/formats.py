"""What can be written, and with which libraries. Both are checked before any work."""

from importlib.util import find_spec
from pathlib import Path

from tightcut.instances.errors import InputError, option
from tightcut.instances.files import FilePath

FIGURE_FORMATS = ("svg", "png")
TABLE_FORMATS = ("md", "tex")


def has_extra() -> bool:
    return all(find_spec(name) for name in ("matplotlib", "jinja2"))


def output_format(path: FilePath, figure: str | None, table: str | None) -> str:
    """The format that a file's name asks for, if it can hold the figure or table that is named."""
    kind = Path(str(path).lower().removesuffix(".gz")).suffix[1:]
    kind = "html" if kind == "htm" else kind
    if kind not in ("html", *FIGURE_FORMATS, *TABLE_FORMATS):
        raise InputError(
            f"{path}: end the name in .html for the page, .svg or .png for a figure, "
            "or .md or .tex for tables"
        )
    if figure is not None and kind not in FIGURE_FORMATS:
        raise InputError(f"{path}: {option('figure')} needs a name that ends in .svg or .png")
    if table is not None and kind not in TABLE_FORMATS:
        raise InputError(f"{path}: {option('table')} needs a name that ends in .md or .tex")
    return kind
