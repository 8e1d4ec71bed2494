"""A partition from its file, checked on the way."""

import os

from tightcut.certificates.gnn.verdict import check
from tightcut.instances.errors import InputError, located, quoted, spelt
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.answer import Answer
from tightcut.reports.gnn.result import Result
from tightcut.schedules.envelope import kind_of
from tightcut.schedules.gnn.file import KIND, decode_solution


def verify_text(text: str) -> Result:
    solution, claims = decode_solution(text)
    return Result(solution, check(solution, claims))


def opened(source: Result | FilePath) -> Result:
    """A result that has a partition. A file is verified first."""
    if isinstance(source, str | os.PathLike):
        with located(source):
            text = read_text(source)
            if not text.lstrip().startswith("{"):
                writer = spelt("`tightcut gnn partition -o`", "`Result.save`")
                raise InputError(f"not a solution file; {writer} writes one")
            if (kind := kind_of(text)) != KIND:
                raise InputError(f"this solution is of the kind {quoted(kind)}, and no partition")
            source = verify_text(text)
    if isinstance(source, Answer) and source.kind != KIND:
        raise InputError(f"this solution is of the kind {quoted(source.kind)}, and no partition")
    if not isinstance(source, Result):
        raise InputError(f"expected a partition or its file, not {type(source).__name__}")
    if source.cut is None:
        raise InputError(f"this result is {source.status}, and has no partition")
    return source
