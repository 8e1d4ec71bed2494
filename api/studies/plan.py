"""From a study file to the specifications of its runs.

Each of the file's [[sweep]] tables is a grid: its instances times its seeds times its methods.
"""

import hashlib
import json
import math
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from tightcut.instances.collective.timing import parse_size
from tightcut.instances.errors import InputError, located, naming_keys, quoted, suggestion
from tightcut.instances.exact import positive, whole
from tightcut.instances.files import MAX_FILE_BYTES, FilePath, read_text
from tightcut.reports.studies.run import Outcome, Run, setting_text, settings
from tightcut.schedules.envelope import Kind
from tightcut.solvers.backends.solver_options import solver_spelling
from tightcut.studies import values
from tightcut.studies.families.family import (
    FORMULATED,
    OWN_KEYS,
    Family,
    family_named,
    only,
    require,
)
from tightcut.studies.own_code import reference
from tightcut.studies.patterns import matching_files
from tightcut.studies.workers.specification import InputFile, RunSpec

MAX_STUDY_BYTES = 1 << 20  # A study lists its files, and does not hold them.

_MAX_SEED = 2**31 - 1  # It has to fit a signed 32-bit integer.
_MAX_SECONDS = 30 * 24 * 3600  # A month; more is taken for a slip.
_LEAST_MEMORY = 64 << 20  # Less is taken for a missing unit.
_DEFAULT_MEMORY = 4 << 30  # For each run; it also sets how many go at once.
_DEFAULT_KILL_AFTER = 3600.0  # Seconds, for a run that has no time limit.
_PASTED = {
    "\xa0": "replace the no-break spaces by plain ones",
    "\u201c": "replace the curly quotes by straight ones",
}


def _seconds(value: object) -> float:
    if (seconds := positive(values.amount(value), "a number of seconds")) > _MAX_SECONDS:
        raise InputError(f"the most is {_MAX_SECONDS:,} seconds")
    return float(seconds)


def _memory(value: object) -> int:
    if (size := parse_size(values.amount(value), "the limit")) < _LEAST_MEMORY:
        raise InputError(f'{quoted(value)} is too little to start Python; write it as in "4GB"')
    return size


def _seeds(value: object) -> list[int]:
    seeds = map(values.integer, values.alternatives(value))
    return [whole(seed, "a seed", 0, _MAX_SEED) for seed in seeds]


# These stand at the top of the file, or in a grid.
_SHARED = {"seeds": _seeds, "time_limit": _seconds, "kill_after": _seconds, "memory_limit": _memory}
_GRID_KEYS = ("family", "instances", "methods", *_SHARED)


@dataclass
class Plan:
    """The specs by their ids. `contents` has the input files by digest, as they were when read."""

    name: str
    base: Path
    specs: dict[str, RunSpec] = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)

    @property
    def paths(self) -> dict[str, str]:
        """Where each input file lies on this machine."""
        return {written: str(self.path(written)) for written in self.digests}

    def path(self, written: str) -> Path:
        return (self.base / Path(written).expanduser()).absolute()


def read_plan(path: FilePath) -> Plan:
    with located(path):
        document = _parse_toml(read_text(path, MAX_STUDY_BYTES))
        in_a_grid = dict.fromkeys(_GRID_KEYS, "below a line [[sweep]]")
        values.check_keys(document, ("name", "sweep", *_SHARED), in_a_grid)
        with located("name"):
            plan = Plan(values.text(document.get("name", Path(path).stem)), Path(path).parent)
        if not document.get("sweep"):
            raise InputError("there is nothing to run; add a [[sweep]] with a family and instances")
        shared = _shared(document)
        for number, grid in enumerate(_entries(document["sweep"]), 1):
            with located(place := f"sweep {number}"):
                for spec in _specs(plan, grid, shared, place):
                    plan.specs.setdefault(spec.run.id, spec)
                    values.check_count(len(plan.specs))
    return plan


def _parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", text))
    except (ValueError, RecursionError) as error:
        hint = next((f"; {cure}" for mark, cure in _PASTED.items() if mark in text), "")
        raise InputError(f"not valid TOML: {error}{hint}") from None


def _shared(table: dict[str, Any]) -> dict[str, Any]:
    found = {}
    for key, value in only(table, _SHARED).items():
        with located(key):
            found[key] = _SHARED[key](value)
    return found


def _entries(value: Any) -> list[Any]:
    return values.alternatives(value) if isinstance(value, list) else [value]


def _specs(plan: Plan, grid: Any, outer: dict[str, Any], place: str) -> Iterator[RunSpec]:
    values.check_keys(grid, _GRID_KEYS, {"solver": "in methods", "name": "at the top"})
    require(grid, "family", "instances")
    with located("family"):
        name = values.one_of(Kind, "family")(grid["family"])
    family, shared = family_named(name), outer | _shared(grid)
    with located("instances"), naming_keys(family.keys):
        instances = [*_with_files(plan, family, _instances(family, grid))]
    with located("methods"), naming_keys(family.keys):
        methods = [*_with_files(plan, family, _methods(family, grid))]
    seeds, memory = shared.get("seeds", [0]), shared.get("memory_limit", _DEFAULT_MEMORY)
    values.check_count(len(instances) * len(seeds) * len(methods))
    for (parameters, inputs), seed, (method, own_files) in product(instances, seeds, methods):
        stated = {key: parameters[key] for key in family.instance_keys if key in parameters}
        problem = _digest(name, stated, seed, [file.digest for file in inputs])
        time_limit = method.get("time_limit", shared.get("time_limit"))
        options = only(method, {*family.method_keys, *OWN_KEYS} - {"method"})
        approach = method["method"], method.get("solver"), options, time_limit
        run = Run(
            id=_digest(problem, approach, [file.digest for file in own_files]),
            problem=problem,
            family=name,
            instance=" ".join([*map(setting_text, [*stated.values()][:1]), *settings(stated)[1:]]),
            parameters=parameters,
            size_unit=family.size_unit,
            seed=seed,
            method=method["method"],
            solver=method.get("solver"),
            options=options | only(method, ["time_limit"]),
            time_limit=time_limit,
            outcome=Outcome.CRASHED,  # Until it has ended otherwise.
            is_maximised=family.is_maximised,
        )
        # A solver may overrun its own limit, and then has to check and save its answer.
        usual = _DEFAULT_KILL_AFTER if time_limit is None else 2 * time_limit + 60
        yield RunSpec(run, place, shared.get("kill_after", usual), memory, inputs + own_files)


def _instances(family: Family, grid: dict[str, Any]) -> Iterator[dict[str, Any]]:
    elsewhere = dict.fromkeys([*family.method_keys, "solver", *OWN_KEYS], "in methods")
    elsewhere |= dict.fromkeys(_GRID_KEYS, "to the sweep, above its instances")
    return _expanded(grid["instances"], family.instance_keys, elsewhere)


def _methods(family: Family, grid: dict[str, Any]) -> Iterator[dict[str, Any]]:
    checks = {**family.method_keys, "time_limit": _seconds}
    checks["method"] = partial(_own_or, checks["method"])
    checks |= {"formulation": partial(_own_or, _no_formulation), "prove": values.flag}
    checks["solver"] = lambda name: solver_spelling(values.text(name))
    elsewhere = dict.fromkeys(family.instance_keys, "in instances")
    elsewhere |= dict.fromkeys(_GRID_KEYS, "to the sweep, above its methods")
    for method in _expanded(grid.get("methods", "auto"), checks, elsewhere):
        if "formulation" in method:
            method.setdefault("method", FORMULATED)
        require(method, "method")
        yield method


def _own_or(check: values.Check, value: object) -> Any:
    """Text that names a user's code is kept. Anything else is left to `check`."""
    text = values.text(value).strip()
    return text if reference(text) else check(value)


def _no_formulation(value: object) -> None:
    raise InputError(f'{quoted(value)} names no code; write it as in "mine.py:my_formulation"')


def _expanded(entries: Any, checks: Any, elsewhere: dict[str, str]) -> Iterator[dict[str, Any]]:
    """The combinations of all entries. An entry that is only text gives the first key."""
    count = 0
    for entry in _entries(entries):
        table = {next(iter(checks)): entry} if isinstance(entry, str) else entry
        for combination in values.combinations(table, checks, elsewhere):
            values.check_count(count := count + 1)
            yield combination


def _with_files(
    plan: Plan, family: Family, tables: Iterable[dict[str, Any]]
) -> Iterator[tuple[dict[str, Any], list[InputFile]]]:
    """Each table with its input files. One with patterns stands for all that they match."""
    count = 0
    for table in tables:
        choices = []
        for key, value in table.items():
            with located(key):
                choices.append(_matches(plan, family, key, value))
        values.check_count(count := count + math.prod(map(len, choices)))
        for chosen in product(*choices):
            each = dict(zip(table, chosen, strict=True))
            yield each, _files(plan, family, each)


def _matches(plan: Plan, family: Family, key: str, value: Any) -> list[Any]:
    written = family.file_named(key, value)
    if written is None or (names := matching_files(written, plan.base)) is None:
        return [value]
    rest = value.removeprefix(written)
    # A file may have the name of a preset, or one that would be taken for a home folder.
    return [
        ("" if family.file_named(key, name + rest) and name[0] != "~" else "./") + name + rest
        for name in names
    ]


def _files(plan: Plan, family: Family, chosen: dict[str, Any]) -> list[InputFile]:
    files = []
    for key, value in sorted(chosen.items()):
        if (written := family.file_named(key, value)) is not None:
            if written not in plan.digests:
                with located(f"{key}: {quoted(written)}"):
                    data = _read(plan, written, family.names.get(key, ()))
                plan.digests[written] = hashlib.sha256(data).hexdigest()
                plan.contents[plan.digests[written]] = data
            files.append(InputFile(key, written, plan.digests[written]))
    return files


def _read(plan: Plan, written: str, names: Collection[str]) -> bytes:
    try:
        path = plan.path(written)
        if not path.is_file():
            beside = [p.name for p in path.parent.iterdir()] if path.parent.is_dir() else []
            hint = suggestion(written.partition(":")[0], names) or suggestion(path.name, beside)
            what = "preset, nor a file" if names else "file"
            raise InputError(f"there is no such {what} at {path}{hint}")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        return path.read_bytes()
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', error)}") from None


def _digest(*parts: object) -> str:
    """Stored studies resume only while this gives the same ids."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
