"""The errors that tightcut raises on purpose, and the words that its messages share."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from enum import StrEnum
from importlib.util import find_spec
from typing import TypeVar

Choice = TypeVar("Choice", bound=StrEnum)
Value = TypeVar("Value")

_names_flags = ContextVar("names_flags", default=False)
_study_keys = ContextVar[Collection[str]]("study_keys", default=())

# The flags that Python has as methods.
_METHODS = {
    "set_link": "Topology.with_bandwidth()",
    "remove_link": "Topology.without_link()",
    "smart_switch": "Topology.with_smart_switches()",
    "json": "to_dict()",
}
# Every command takes these, but `solve` and its like do not: they take the loaded topology.
_OF_LOAD_TOPOLOGY = (
    *("host", "keep_hosts", "ranks", "in_network", "gpu", "nvlink", "nvlink_rate", "pcie_rate"),
    *("cpu_rate", "nics", "oversubscription", "add_root", "switches"),
)


class TightcutError(Exception):
    """Base of every error that tightcut raises on purpose."""


class InputError(TightcutError, ValueError):
    """A file, graph or option cannot be used. The message gives the place and the cause."""


class CheckError(TightcutError):
    """The checker refused a solution, a certificate or a claim."""


def option(keyword: str, value: object = None) -> str:
    """An option as its user types it: a keyword in Python, a flag, or a key of a study file.

    That depends on who is calling, so build a message when it is needed and not at import. Put
    the function in front of a keyword that several take, as in "load_topology.link_rate".

    >>> def examples():
    ...     print(option("max_peers"), option("method", "milp"), option("in_network", True))
    >>> examples()
    max_peers= method='milp' load_topology(in_network=True)
    >>> with naming_flags():
    ...     examples()
    --max-peers --method milp --in-network
    >>> with naming_keys(["max_peers", "method", "in_network"]):
    ...     examples()
    max_peers method = "milp" in_network = true
    """
    function, _, keyword = keyword.rpartition(".")
    if keyword in _study_keys.get():
        written = f'"{value}"' if isinstance(value, str) else str(value).lower()
        return keyword if value is None else f"{keyword} = {written}"
    if _names_flags.get():
        flag = f"--{keyword.replace('_', '-')}"
        return flag if value is None or value is True else f"{flag} {value}"
    if keyword in _METHODS:
        return _METHODS[keyword]
    if keyword in _OF_LOAD_TOPOLOGY:
        function = "load_topology"
    if value is None:
        return f"{function}({keyword}=...)" if function else f"{keyword}="
    argument = f"{keyword}={repr(str(value)) if isinstance(value, str) else value}"
    return f"{function}({argument})" if function else argument


def spelt(on_command_line: str, in_python: str) -> str:
    """What `option` cannot spell, such as a command and its function."""
    return on_command_line if _names_flags.get() else in_python


def naming_flags() -> AbstractContextManager[None]:
    """Have the messages made inside name flags and commands."""
    return _setting(_names_flags, True)


def naming_keys(keys: Collection[str]) -> AbstractContextManager[None]:
    """Have the messages made inside name these options as a study file does."""
    return _setting(_study_keys, keys)


@contextmanager
def _setting(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place` in front of any input error raised inside. Its class and fields stay."""
    try:
        yield
    except InputError as error:
        error.args = (f"{place}: {error}",)
        raise


def quoted(value: object) -> str:
    """A user's value as it appears in a message: escaped, and cut short if long."""
    try:
        text = repr(value) if isinstance(value, str) else str(value)
    except ValueError:  # Python refuses to write out thousands of digits.
        return "a very long number"
    return text if len(text) <= 60 else text[:57] + "..."


def some(names: Sequence[object], most: int = 3) -> str:
    """The first few of a list, for a message."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest if names else "none"


def suggestion(word: object, known: Iterable[object], question: str = "did you mean") -> str:
    """A ' (did you mean ...?)' for the nearest known word, or nothing."""
    spellings = {str(name).lower(): name for name in known}
    nearest = get_close_matches(str(word).lower()[:100], spellings, n=1)
    return f" ({question} {quoted(spellings[nearest[0]])}?)" if nearest else ""


def choose(options: Iterable[Choice], word: object, what: str) -> Choice:
    """The member that `word` names, whatever its letter case, hyphens and underscores."""

    def plain(text: object) -> str:
        return str(text).strip().lower().replace("-", "").replace("_", "")

    for member in options:
        if plain(member.value) == plain(word):
            return member
    raise InputError(f"unknown {what} {quoted(word)}; choose from {', '.join(options)}")


def require_extra(library: str, extra: str) -> None:
    if find_spec(library) is None:
        raise InputError(f'this needs {library}; in the clone, run: pip install ".[{extra}]"')
