"""A page as one HTML file, which loads nothing."""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from itertools import groupby

from jinja2 import Environment, StrictUndefined

from tightcut.reports.pages.kit.content import Page, Picture, Table
from tightcut.reports.pages.kit.drawing import encoded
from tightcut.reports.pages.kit.tables import as_latex, as_markdown
from tightcut.reports.text import plain


def image_address(picture: Picture) -> str:
    """The figure as an address that holds it. An SVG shown as an image can run no script."""
    return "data:image/svg+xml;base64," + b64encode(encoded(picture.figure, "svg")).decode()


def as_html(
    page: Page, pictures: Sequence[tuple[str, Picture]], tables: Sequence[tuple[str, Table]]
) -> str:
    script = _resource("page.js") + (_resource("trees.js") if page.trees else "")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "plain": plain,
        "address": image_address,
        "markdown": as_markdown,
        "latex": as_latex,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(_resource("page.html")).render(
        page=page,
        frames=[list(same) for _, same in groupby(pictures, lambda named: named[1].title)],
        tables=tables,
        trees=page.trees and page.trees(),
        style=_resource("page.css"),
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _resource(name: str) -> str:
    return files("tightcut.reports.pages.kit").joinpath(name).read_text("utf-8")
