"""From an answer of any family to its page."""

from importlib import import_module

from tightcut.reports.answer import Answer
from tightcut.reports.pages.content import Page
from tightcut.reports.pages.document import image_address
from tightcut.reports.pages.drawing import house_style


def page_of(answer: Answer, **options: object) -> Page:
    """Each family has a module of its name here, with a function `page`."""
    page: Page = import_module(f"tightcut.reports.pages.{answer.kind}").page(answer, **options)
    return page


def lead_image(answer: Answer) -> str:
    """The first figure of an answer's page as HTML, for a notebook."""
    for draw in page_of(answer).figures.values():
        with house_style():
            picture = draw()
        return f'<img src="{image_address(picture)}" alt="{picture.title}" style="max-width:100%">'
    return ""
