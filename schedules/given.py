"""What the readers of solutions that users build in Python share."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from tightcut.instances.errors import CheckError, InputError, quoted

GIVEN = "given"  # The method of a solution that its user has made.

Kind = TypeVar("Kind")


@contextmanager
def faults_of(place: str) -> Iterator[None]:
    """Whatever is wrong inside, in form or in substance, fails the check at `place`."""
    try:
        yield
    except (InputError, CheckError) as error:
        raise CheckError(f"{place}: {error}") from None


@contextmanager
def as_in_a_file() -> Iterator[None]:
    """For writing a certificate as a file would hold it, and reading it back.

    The checker relies on the types and signs that a file's reader enforces, so a certificate
    that never was in a file takes the same way in.
    """
    try:
        yield
    except (TypeError, AttributeError, ValueError, LookupError, msgspec.MsgspecError) as error:
        raise CheckError(str(error)) from None


def listed(values: object, what: str) -> list[Any]:
    """The items of any collection or iterator, but not the letters of a name."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise CheckError(f"{what} must be a list, not {quoted(values)}")
    return list(values)


def items_of(values: object, what: str) -> list[tuple[Any, Any]]:
    if not isinstance(values, Mapping):
        raise CheckError(f"{what} must be a dictionary, not {quoted(values)}")
    return list(values.items())


def expect(value: object, kind: type[Kind], public_name: str) -> Kind:
    if not isinstance(value, kind):
        raise CheckError(f"expected a {public_name}, not {quoted(value)}")
    return value
