"""From an answer of any family to its page."""

from importlib import import_module

from tightcut.reports.answer import Answer
from tightcut.reports.pages.kit.content import Page
from tightcut.reports.pages.kit.document import image_address
from tightcut.reports.pages.kit.drawing import house_style

_MODULES = {
    "collective": "collective.page",
    "wafer": "wafer.page",
    "gnn": "gnn",
    "jobs": "jobs",
    "plan": "collective.plan",
}


def page_of(answer: Answer, **options: object) -> Page:
    """Each family's module has a function `page`, and is imported only when it is needed."""
    module = import_module(f"tightcut.reports.pages.{_MODULES[answer.kind]}")
    page: Page = module.page(answer, **options)
    return page


def lead_image(answer: Answer) -> str:
    """The first figure of an answer's page as HTML, for a notebook."""
    for draw in page_of(answer).figures.values():
        with house_style():
            picture = draw()
        return f'<img src="{image_address(picture)}" alt="{picture.title}" style="max-width:100%">'
    return ""
