"""XML and YAML read within limits, with line numbers for messages."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.parsers import expat

from tightcut.instances.errors import InputError

MAX_DEPTH = 100  # Real files nest about ten deep, and their readers recurse.
MAX_ELEMENTS = 3_000_000  # Each takes some hundred bytes of memory.
MAX_YAML_CHARACTERS = 100_000  # Enough for a thousand switches, and the parser is slow.
_CUT_OFF = (
    expat.errors.codes[expat.errors.XML_ERROR_NO_ELEMENTS],
    expat.errors.codes[expat.errors.XML_ERROR_UNCLOSED_TOKEN],
)


class Element(NamedTuple):
    """`texts` are the pieces of text directly inside, apart from white space."""

    tag: str
    attributes: dict[str, str]
    line: int
    children: list[Element]
    texts: list[str]

    def required(self, name: str) -> str:
        if name not in self.attributes:
            raise InputError(f"line {self.line}: <{self.tag}> lacks the attribute {name}")
        return self.attributes[name]

    def tagged(self, tag: str) -> list[Element]:
        return [child for child in self.children if child.tag == tag]

    def walk(self) -> Iterator[Element]:
        waiting = [self]
        while waiting:
            yield (element := waiting.pop())
            waiting += reversed(element.children)


def parse_xml(text: str) -> Element:
    """The root element. Entity definitions are refused, since they can expand without limit."""
    if text.count("<") - text.count("</") > MAX_ELEMENTS:  # Comments count too.
        raise InputError(f"the XML has more than the limit of {MAX_ELEMENTS:,} elements")
    body = text.lstrip()
    skipped = text.count("\n", 0, len(text) - len(body))
    parser = expat.ParserCreate("utf-8")
    parser.buffer_text = True
    stack = [Element("", {}, 0, [], [])]

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = Element(tag, attributes, skipped + parser.CurrentLineNumber, [], [])
        stack[-1].children.append(element)
        stack.append(element)
        if len(stack) > MAX_DEPTH:
            raise InputError(f"line {element.line}: the XML is nested over {MAX_DEPTH} deep")

    def add_text(piece: str) -> None:
        if not piece.isspace():
            stack[-1].texts.append(piece)

    def refuse_entity(*_: object) -> None:
        raise InputError("the XML defines entities, which tightcut does not expand; remove them")

    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: stack.pop()
    parser.CharacterDataHandler, parser.EntityDeclHandler = add_text, refuse_entity
    try:
        parser.Parse(body.encode(errors="replace"), True)
    except expat.ExpatError as error:
        cause = f"not valid XML: {expat.ErrorString(error.code)}"
        if error.code in _CUT_OFF:
            cause = "the XML breaks off; was the file cut off?"
        raise InputError(f"line {skipped + error.lineno}: {cause}") from None
    return stack[0].children[0]


def parse_yaml(text: str) -> Any:
    """The graph of nodes, which keeps numbers as text, so that decimals stay exact."""
    import yaml

    if len(text) > MAX_YAML_CHARACTERS:
        raise InputError(f"the YAML is longer than the limit of {MAX_YAML_CHARACTERS:,} characters")
    try:
        return yaml.compose(text.expandtabs(), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"line {line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        raise InputError("not valid YAML: a stray character, or nested too deeply") from None
