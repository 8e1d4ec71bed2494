"""Describes the public surface of whichever tightcut is installed, as plain data."""

import inspect
import json
import re
import shlex
import shutil
import typing
from collections.abc import Mapping
from contextlib import chdir, contextmanager
from enum import Enum
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

import tightcut
from tightcut.cli import app

from harness import command, saved

MODULES = ("tightcut", "tightcut.gnn", "tightcut.jobs", "tightcut.wafer")
# Only tightcut makes these, so what their constructors take is its own affair.
MADE_BY_TIGHTCUT = ("Result", "WaferResult", "Formulation")
# A key of an `**options` dictionary shows no default. `DEFAULTS` in scenarios.py observes those.
UNSTATED = "unstated"
_DESCRIBED_ELSEWHERE = (tightcut.Result, tightcut.Topology, tightcut.jobs.Result)


@contextmanager
def in_a_copy_of(folder):
    with TemporaryDirectory() as copy, chdir(copy):
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        yield


def evaluate(expression):
    return eval(expression, {"tightcut": tightcut, "saved": lambda result: saved(result, Path())})


def answer(line):
    """The exit status of a command line, and what it prints with `--json`."""
    done = command(*shlex.split(line), "--json")
    return done.returncode, json.loads(done.stdout)


def parameters(function):
    """Each parameter's kind, and its position and its default if it has them."""
    described = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if keys := _unpacked_keys(function, parameter):
            described |= {key: {"kind": "keyword-only", "default": UNSTATED} for key in keys}
            continue
        facts = described[parameter.name] = {"kind": parameter.kind.description}
        if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD:
            facts["position"] = position
        if parameter.default is not parameter.empty:
            facts["default"] = _spelt(parameter.default)
    return described


def _unpacked_keys(function, parameter):
    """The keywords behind `**options: Unpack[SomeTypedDict]`."""
    annotation = parameter.annotation
    if isinstance(annotation, str) and annotation.startswith("Unpack["):
        annotation = eval(annotation, inspect.unwrap(function).__globals__)
    if typing.get_origin(annotation) is typing.Unpack:
        return list(typing.get_args(annotation)[0].__annotations__)
    return []


def _spelt(value):
    """The same for equal values, such as 60 and 60.0, or a word and its member of a StrEnum."""
    if isinstance(value, Enum):
        value = value.value
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def definition(name):
    """What a public name stands for: its parameters and, for a class, its bases and members."""
    value = evaluate(name)
    if inspect.ismodule(value):
        return {}
    if not inspect.isclass(value):
        return {"parameters": parameters(value)}
    if issubclass(value, Enum):
        return {"values": {member.name: member.value for member in value}}
    if issubclass(value, Exception):
        is_public = {*tightcut.__all__, "Exception", "ValueError"}.__contains__
        return {
            "bases": {base.__name__: True for base in value.__mro__ if is_public(base.__name__)}
        }
    own = [base for base in value.__mro__ if _is_ours(base)]
    names = {name for base in own for name in (*vars(base), *inspect.get_annotations(base))}
    facts = {"members": {name: _member(value, name) for name in sorted(names) if name[0] != "_"}}
    if value.__name__ not in MADE_BY_TIGHTCUT:
        facts["parameters"] = parameters(value)
    return facts


def _is_ours(kind):
    return kind.__module__.partition(".")[0] == "tightcut"


def _member(owner, name):
    value = getattr(owner, name, None)
    is_method = inspect.isfunction(value) or inspect.ismethod(value)
    return {"parameters": parameters(value)} if is_method else {"attribute": True}


def members(value, names, path=""):
    """Those of `names` that an object has, and that the objects within it have, by their paths."""
    if not _is_ours(type(value)):
        items = value.values() if isinstance(value, Mapping) else value
        is_filled = isinstance(value, Mapping | list | tuple) and value
        return members(next(iter(items)), names, f"{path}[]") if is_filled else {}
    found = {}
    for name in sorted(set(names).intersection(dir(value))):
        is_constructor = isinstance(inspect.getattr_static(value, name), classmethod | staticmethod)
        if isinstance(value, Enum) or is_constructor or hasattr(tuple, name) or f".{name}" in path:
            continue
        found[f"{path}.{name}"] = _member(value, name)
        if not isinstance(inner := getattr(value, name), _DESCRIBED_ELSEWHERE):
            found |= members(inner, names, f"{path}.{name}")
    return found


def commands(group=None, words="tightcut"):
    """For each command, its flags by every spelling and its arguments by position."""
    group = group or typer.main.get_command(app)
    described, arguments = {}, 0
    for parameter in group.params:
        annotation = inspect.signature(group.callback).parameters[parameter.name].annotation
        facts = {"type": re.search(r"\b(bool|int|float|str)\b|$", str(annotation))[0] or "str"}
        if not parameter.required:
            facts["default"] = _spelt(parameter.default)
        if parameter.multiple:
            facts["repeats"] = True
        if parameter.param_type_name == "argument":
            described[f"argument {(arguments := arguments + 1)}"] = facts
        else:
            long_name = max(parameter.opts, key=len)
            for spelling in (*parameter.opts, *parameter.secondary_opts):
                # A short flag must go on meaning what it did.
                described[spelling] = facts | ({"is": long_name} if len(spelling) == 2 else {})
    found = {words: described}
    for name, subcommand in getattr(group, "commands", {}).items():
        found |= commands(subcommand, f"{words} {name}")
    return found


def offered_choices(line):
    """The choices that a command lists when it is given a wrong one in place of `{}`."""
    status, keys = answer(line.format("no-such-choice"))
    listed = re.search(r"choose from ([^\s,]+(, [^\s,]+(?=,|$))*)", keys.get("error", ""))
    return listed[1].split(", ") if status == 2 and listed else []


def presets():
    return [preset["form"] for preset in answer("topology")[1]["presets"]]


def json_types(value, path=""):
    """The types that are found at each path of keys. All items of a list share the path `[]`."""
    types = {path: {_json_type(value)}}
    children = []
    if isinstance(value, dict):
        children = [(f"{path}.{key}", child) for key, child in value.items()]
    elif isinstance(value, list):
        children = [(f"{path}[]", child) for child in value]
    for child_path, child in children:
        for where, found in json_types(child, child_path).items():
            types.setdefault(where, set()).update(found)
    return types


def _json_type(value):
    if isinstance(value, str):
        return "exact" if re.fullmatch(r"-?[0-9]+(/[0-9]+)?", value) else "text"
    names = {bool: "boolean", int: "integer", float: "number", list: "list", dict: "object"}
    return names.get(type(value), "null")
