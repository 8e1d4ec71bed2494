"""Builds the manual as a site that loads nothing from the network: `sphinx-build -W docs SITE`."""

from docutils import nodes
from latex2mathml.converter import convert

project = "tightcut"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = "tightcut"
html_show_copyright = False
html_math_renderer = "mathml"
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = False  # So that prices in dollars stay text.
myst_dmath_allow_space = True
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_preserve_defaults = True
default_role = "code"
highlight_language = "text"


def _write_math(translator, node):
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    translator.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (_write_math, None), (_write_math, None))
