"""The releases' records, and what it takes to keep to one."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from promises.surface import UNSTATED

RELEASES = Path(__file__).parent / "releases"
RECORDS = {
    path.parent.name: json.loads(path.read_text())
    for path in sorted(RELEASES.glob("*/record.json"))
}

_NEEDS_TORCH = re.compile(r"gnn train|gnn\.(SplitLoader|shuffle|sum_gradients)")
_TAKES_SECONDS = re.compile(r"wafer train .* --strategy|^report (study|allgather)|report\(")
# What may stand where a release had another type: a flag may take more, and an answer say less.
_WIDER_FLAGS = {"int": ("float", "str"), "float": ("str",)}
_NARROWER_KEYS = {"number": {"integer"}, "text": {"exact"}}


def promised(section):
    """Run a test on each entry of this section of each record, in the folder of its `files`."""

    def marks(subject):
        if _NEEDS_TORCH.search(subject):
            return [pytest.mark.slow, pytest.mark.skipif(not find_spec("torch"), reason="no torch")]
        return [pytest.mark.slow] if _TAKES_SECONDS.search(subject) else []

    rows = [
        pytest.param(version, subject, promise, id=f"{version}:{subject}", marks=marks(subject))
        for version, record in RECORDS.items()
        for subject, promise in record[section].items()
    ]
    return pytest.mark.parametrize(("files", "subject", "promise"), rows, indirect=["files"])


def breaches(old, new, path=""):
    """The places where `new` has lost or changed something of `old`. Objects may gain keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        found = [f"{path}/{key} is gone" for key in old if key not in new]
        for key in old:
            found += breaches(old[key], new[key], f"{path}/{key}") if key in new else []
        return found
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = enumerate(zip(old, new, strict=True))
        return [found for number, pair in pairs for found in breaches(*pair, f"{path}/{number}")]
    return [] if old == new else [f"{path} was {old!r}, and is {new!r}"]


def parameter_breaches(old, new, path=""):
    """The same for parameters or flags. These may accept more, but no new one may be required."""
    found = [
        f"{path}/{name} is new and required"
        for name, facts in new.items()
        if name not in old and "default" not in facts and "variadic" not in facts.get("kind", "")
    ]
    accepted = {name: dict(facts) for name, facts in new.items()}
    for name in old.keys() & new.keys():
        was, now = old[name], accepted[name]
        if "default" in was and "default" in now and UNSTATED in (was["default"], now["default"]):
            now["default"] = was["default"]
        change = name.lstrip("-"), was.get("default"), now.get("default")
        if change == ("objective", "'cut'", "None"):
            now["default"] = was["default"]  # Changed on purpose: `gnn partition` now seeks time.
        if now.get("kind") == "positional or keyword" and "only" in was["kind"]:
            now["kind"] = was["kind"]
        if now.get("type") in _WIDER_FLAGS.get(was.get("type"), ()):
            now["type"] = was["type"]
    return found + breaches(old, accepted, path)


def definition_breaches(old, new, path=""):
    """The same for a function, a class or a table of members, with parameters at any depth."""
    found = []
    for key, was in old.items():
        if key in new and isinstance(was, dict):
            compare = parameter_breaches if key == "parameters" else definition_breaches
            found += compare(was, new[key], f"{path}/{key}")
        else:
            found += breaches({key: was}, new, path)
    return found


def key_breaches(old, new):
    """The same for the types at each path of an answer. What was only ever null may be anything."""
    found = [f"{path} is gone" for path in old if path not in new]
    for path in sorted(old.keys() & new.keys()):
        types = set(old[path].split())
        allowed = types.union(*(_NARROWER_KEYS.get(name, ()) for name in types))
        if types != {"null"} and not new[path] <= allowed:
            found.append(f"{path} was {old[path]}, and is {' '.join(sorted(new[path]))}")
    return found
