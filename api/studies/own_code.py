"""A user's function or class, as a study file names it: "mine.py:greedy:passes=3,order=random"."""

import inspect
import re
import runpy
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from tightcut.instances.errors import InputError, TightcutError, quoted, suggestion
from tightcut.solvers.backends.solver_options import Options, parse_options

_REFERENCE = re.compile(r"(?P<path>.+?\.py)(:(?P<name>[^:]*)(:(?P<arguments>.*))?)?", re.DOTALL)


class OwnCodeError(TightcutError):
    """A user's code has raised an exception. The message names its line."""


class Reference(NamedTuple):
    """`name` in the file at `path`, and the keyword arguments that the study file gives it."""

    path: str
    name: str
    arguments: Options

    def load(self) -> Any:
        """Run the file, and take the function or class from it."""
        with self.blamed():
            names = runpy.run_path(self.path)
        if self.name not in names:
            own = (name for name in names if not name.startswith("__"))
            hint = suggestion(self.name, own)
            raise InputError(f"{Path(self.path).name} defines no {quoted(self.name)}{hint}")
        return names[self.name]

    def keywords(self, function: Any, offered: Mapping[str, Any], leading: int) -> dict[str, Any]:
        """The arguments, and those of the `offered` keywords that the function asks for by name.

        It is called with `leading` arguments before them. None yields to its own default.
        """
        if not callable(function):
            raise InputError(f"{self.name} is no function, but {quoted(function)}")
        signature = inspect.signature(function)
        asked = list(signature.parameters.values())[leading:]
        defaults = {each.name for each in asked if each.default is not each.empty}
        takes_all = any(each.kind is each.VAR_KEYWORD for each in asked)
        keywords = {
            key: value
            for key, value in offered.items()
            if (takes_all or any(each.name == key for each in asked))
            and not (value is None and key in defaults)
        } | self.arguments
        try:
            signature.bind(*[None] * leading, **keywords)
        except TypeError as error:
            on_offer = f"; the study can pass {', '.join(offered)}" if offered else ""
            raise InputError(
                f"{self.name}{signature} cannot be called: {error}{on_offer}. "
                f"Give others as in {Path(self.path).name}:{self.name}:key=value"
            ) from None
        return keywords

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn an unexpected exception into a message with the last of the file's lines to run."""
        try:
            yield
        except (TightcutError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self.path]
            place = Path(self.path).name + (f", line {lines[-1]}" if lines else "")
            raise OwnCodeError(f"{place}: {type(error).__name__}: {error}") from error


def reference(text: object) -> Reference | None:
    """What a value of the study file names, if that is in a Python file.

    >>> reference("lab/mine.py:ring:n=8,name=Big"), reference("torus:4x4")
    (Reference(path='lab/mine.py', name='ring', arguments={'n': 8, 'name': 'Big'}), None)
    """
    if not isinstance(text, str) or not (match := _REFERENCE.fullmatch(text)):
        return None
    path, name = match["path"], (match["name"] or "").strip()
    if not name.isidentifier():
        raise InputError(f"name the function or class as well, as in {path}:my_function")
    return Reference(path, name, parse_options(match["arguments"] or "", text, f"{name}:n=8"))
