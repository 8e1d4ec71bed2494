"""Slurm's host lists, such as "rack[0-1]_n[08-10,12],login"."""

import math
import re
from itertools import product

from tightcut.instances.collective.topology import MAX_NODES
from tightcut.instances.errors import InputError, quoted

MAX_NAME_LENGTH = 255  # As for a host name in DNS.


def expand_hostlist(text: str) -> list[str]:
    """The names in order. Leading zeros fix the width, and several brackets multiply out.

    >>> expand_hostlist("n[08-10],login")
    ['n08', 'n09', 'n10', 'login']
    """
    if re.search(r"[\[\]]", re.sub(r"\[[^\[\]]*\]", "", text)):
        raise InputError(f"the brackets of {quoted(text)} do not match")
    names: list[str] = []
    for expression in re.findall(r"(?:\[[^\]]*\]|[^\[,\s])+", text):
        pieces = re.split(r"\[([^\]]*)\]", expression)
        brackets = [[_span(part) for part in piece.split(",")] for piece in pieces[1::2]]
        widest = sum(max(max(w, len(str(span[-1]))) for span, w in spans) for spans in brackets)
        if widest + sum(map(len, pieces[::2])) > MAX_NAME_LENGTH:
            raise InputError(f"{quoted(expression)} is longer than {MAX_NAME_LENGTH} characters")
        count = math.prod(sum(len(span) for span, _ in spans) for spans in brackets)
        if len(names) + count > MAX_NODES:
            raise InputError(f"{quoted(text)} lists more than the limit of {MAX_NODES:,} names")
        choices = [[piece] for piece in pieces]
        choices[1::2] = [
            [str(number).zfill(width) for span, width in spans for number in span]
            for spans in brackets
        ]
        names += map("".join, product(*choices))
    return names


def _span(text: str) -> tuple[range, int]:
    match = re.fullmatch(r"\s*([0-9]{1,18})\s*(?:[-\u2013]\s*([0-9]{1,18})\s*)?", text)
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise InputError(f"{quoted(text)} is no number or rising range; write them as [1-3,7]")
    return range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])
