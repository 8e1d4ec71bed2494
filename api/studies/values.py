"""The values in a study file: their types, and their lists, ranges and templates."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from enum import StrEnum
from itertools import product
from typing import Any

from tightcut.instances.errors import InputError, choose, located, quoted, suggestion

# Returns the value in its one spelling, or raises an `InputError`.
Check = Callable[[Any], Any]

MAX_RUNS = 100_000  # Each is a file of its own, and all are planned in memory.

_PLACEHOLDER = re.compile(r"\{(\w+)\}")


def _typed(wanted: str, *types: type) -> Check:
    def check(value: object) -> object:
        if type(value) not in types or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"expected {wanted}, not {quoted(value)}")
        return value

    return check


text = _typed("text in quotes", str)
flag = _typed("true or false, without quotes", bool)
integer = _typed("a whole number, without quotes", int)
amount = _typed("a number", int, float, str)


def several(value: object) -> list[Any]:
    """For a key whose one value is a list. A list of lists gives it several."""
    if not isinstance(value, list):
        raise InputError(f"expected a list in [brackets], not {quoted(value)}")
    return [amount(item) for item in value]


def one_of(options: type[StrEnum], what: str) -> Check:
    def check(word: object) -> str:
        try:
            return str(choose(options, text(word), what))
        except InputError as error:
            raise InputError(f"{error}{suggestion(word, map(str, options))}") from None

    return check


def accepted_by(parse: Callable[[Any], object]) -> Check:
    """A number or text that `parse` takes. It is kept as it was written."""

    def check(value: object) -> object:
        parse(amount(value))
        return value

    return check


def check_keys(
    table: object, known: Collection[str], elsewhere: Mapping[str, str] | None = None
) -> dict[str, Any]:
    """A table with only these keys. `elsewhere` says where other keys belong."""
    if not isinstance(table, dict):
        raise InputError(f"expected a table of keys, not {quoted(table)}")
    for key in table:
        if key in known:
            continue
        if elsewhere and key in elsewhere:
            raise InputError(f"the key {quoted(key)} belongs {elsewhere[key]}")
        hint = suggestion(key, known)
        raise InputError(f"unknown key {quoted(key)}{hint}; the keys are {', '.join(known)}")
    return table


def check_count(count: int) -> None:
    if count > MAX_RUNS:
        raise InputError(f"this makes more than the limit of {MAX_RUNS:,} runs; split the study")


def alternatives(value: object, is_list: bool = False) -> list[Any]:
    """The values that a list or a range stands for, or the one value.

    >>> alternatives({"from": 2, "to": 20, "times": 3}), alternatives([0, 1], is_list=True)
    ([2, 6, 18], [[0, 1]])
    """
    if isinstance(value, dict):
        return _range(value)
    if value == []:
        raise InputError("the list is empty; give a value, or leave the key out")
    if isinstance(value, list) and (not is_list or isinstance(value[0], list)):
        return value
    return [value]


def _range(table: dict[str, Any]) -> list[int]:
    check_keys(table, ("from", "to", "step", "times"))
    if not {"from", "to"} <= table.keys() or {"step", "times"} <= table.keys():
        raise InputError("a range has from, to, and perhaps either step or times")
    first, last, step, factor = (integer(table.get(k, 1)) for k in ("from", "to", "step", "times"))
    if first > last or step < 1:
        raise InputError("a range runs upwards, with a step of at least 1")
    if "times" not in table:
        check_count((last - first) // step + 1)
        return list(range(first, last + 1, step))
    if first < 1 or factor < 2:
        raise InputError("a range with times starts from at least 1, and times is at least 2")
    values = [first]
    while values[-1] * factor <= last:
        values.append(values[-1] * factor)
    return values


def combinations(
    table: object, checks: Mapping[str, Check], elsewhere: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    """Every choice of one value for each key, with each {name} in a text filled in.

    A key that is not among the `checks` is allowed if some text names it.
    """
    variables = list(_placeholders(table))
    given, choices = check_keys(table, [*checks, *variables], elsewhere), {}
    for name in variables:
        if name not in given:
            raise InputError(f"{{{name}}} has no values; add a key such as {name} = [2, 4]")
    for key, value in given.items():
        with located(key):
            choices[key] = alternatives(value, checks.get(key) is several)
    check_count(math.prod(map(len, choices.values())))
    for chosen in product(*choices.values()):
        values, filled = dict(zip(choices, chosen, strict=True)), {}
        for key, value in values.items():
            with located(key):
                filled[key] = checks.get(key, amount)(_fill(value, values))
        yield filled


def _placeholders(table: object) -> Iterator[str]:
    for value in table.values() if isinstance(table, dict) else ():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str):
                yield from _PLACEHOLDER.findall(item)


def _fill(value: object, values: Mapping[str, object]) -> object:
    if not isinstance(value, str):
        return value
    return _PLACEHOLDER.sub(lambda match: str(values[match[1]]), value)
