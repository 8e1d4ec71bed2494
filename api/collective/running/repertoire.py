"""The schedules that a job may run, and which of them suits a call."""

import hashlib
import logging
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec

from tightcut.collective.checking import collective_result
from tightcut.collective.plans.checking import plan_or_result
from tightcut.instances.collective.problem import Collective, Operation
from tightcut.instances.collective.timing import MAX_BYTES, TimeModel
from tightcut.instances.errors import InputError, choose, located, quoted
from tightcut.instances.files import FilePath, read_text
from tightcut.reports.collective.design.plan import Plan
from tightcut.reports.collective.result import Result
from tightcut.reports.collective.summary import route_warning
from tightcut.schedules.collective.file import encode_solution
from tightcut.schedules.collective.solution import MAX_CHUNKS
from tightcut.schedules.envelope import decode, kind_of

Schedules = Result | FilePath | Sequence[Result | FilePath]
Key = tuple[Collective, int | None]  # A collective, and the rank at its root if it has one.

INDEX = "index.json"

_STEP_SECONDS = 500e-6  # About what the executor's Python spends on one step of a pipeline.
_LARGEST_PIECE = 4 << 20  # Bytes. One of these is added while the next arrives.
_MOST_CHUNKS = 256
_CHUNKS_PER_HOP = 16  # Filling the pipeline then costs about 3%, and more chunks cost as much.

_Size = Annotated[int, msgspec.Meta(ge=0)]


class _Line(msgspec.Struct, forbid_unknown_fields=True):
    path: str | None
    collective: str | None = None
    min_size: _Size | None = None
    max_size: _Size | None = None
    chunks: Annotated[int, msgspec.Meta(ge=1, le=MAX_CHUNKS)] | None = None
    ranks: tuple[_Size, ...] | None = None


class _Index(msgspec.Struct):
    files: list[_Line]


@dataclass(frozen=True)
class Entry:
    """A verified schedule. An index may give it `sizes`, `chunks` and a subgroup's `members`."""

    result: Result
    sizes: range | None = None
    chunks: int | None = None
    members: tuple[int, ...] | None = None

    @cached_property
    def operation(self) -> Operation:
        if (operation := self.result.solution.problem.whole_fabric) is None:
            raise InputError(
                "a schedule for groups cannot be run here; solve each collective alone"
            )
        return operation

    @cached_property
    def key(self) -> Key:
        collective = self.operation.collective
        return collective, self.operation.root if collective.is_rooted else None

    @cached_property
    def is_even(self) -> bool:
        """Whether all ranks have equal parts, as in the libraries' collectives."""
        operation = self.operation
        if not operation.collective.is_divided:
            return True
        return not operation.demands and len(set(operation.shards_or_equal)) == 1

    @property
    def rank_names(self) -> list[str]:
        topology = self.result.topology
        return [str(topology.names[node]) for node in topology.ranks]

    def chunks_for(self, size: int, scale: float = 1.0) -> int:
        """How deep to pipeline `size` bytes, on links of `scale` times the fabric's rates.

        With c chunks, h hops in a row and a transfer time T, a call takes T (c + h - 1) / c, and
        t more for each step. That is least at c = sqrt((h - 1) T / t).
        """
        if self.chunks:
            return self.chunks
        collective = self.operation.collective
        hops = (self.result.height or 1) * max(1, len(collective.phases))
        hops += collective is Collective.ALLTOALL  # Whole blocks would collide at their receivers.
        seconds = size / (float(self.result.algbw or 1) * 1e9 * scale)
        piece = size if collective.is_rooted else size / self.result.ranks
        best = min(math.sqrt((hops - 1) * seconds / _STEP_SECONDS), hops * _CHUNKS_PER_HOP)
        return min(max(1, round(best), round(piece / _LARGEST_PIECE)), _MOST_CHUNKS)


@dataclass
class Repertoire:
    """`left_to_library` has the sizes of each collective that an index gives no schedule.

    The schedules of `plans` are taken out for each group when it is made.
    """

    entries: list[Entry]
    left_to_library: list[tuple[Collective, range, tuple[int, ...] | None]]
    plans: list[Plan] = field(default_factory=list)

    @classmethod
    def load_for_job(cls, schedules: Schedules | Plan) -> "Repertoire":
        """As `load`, or of one plan."""
        if isinstance(schedules, str | os.PathLike) and not Path(schedules).is_dir():
            schedules = plan_or_result(schedules)
        return cls([], [], [schedules]) if isinstance(schedules, Plan) else cls.load(schedules)

    @classmethod
    def load(cls, schedules: Schedules) -> "Repertoire":
        listed = [schedules] if isinstance(schedules, Result | str | os.PathLike) else schedules
        repertoire = cls([], [])
        for source in listed:
            if not isinstance(source, Result | str | os.PathLike):
                raise InputError(f"expected a result, a file or a folder, not {quoted(source)}")
            if isinstance(source, Result) or not Path(source).is_dir():
                repertoire.add(Entry(collective_result(source)))
            else:
                repertoire._add_folder(Path(source))
        if not repertoire.entries:
            raise InputError("give at least one schedule")
        return repertoire

    def add(self, entry: Entry) -> None:
        for other in self.of(entry.key):  # A schedule for groups has no key, and is refused.
            if other.result.ranks == entry.result.ranks and _amounts(other) != _amounts(entry):
                raise InputError(
                    f"two schedules for {entry.key[0]} give the ranks different amounts; keep one"
                )
        self.entries.append(entry)

    def _add_folder(self, folder: Path) -> None:
        found = {path.name for path in _json_files(folder)} - {INDEX}
        if not found:
            raise InputError(f"{folder}: this folder has no solution file (.json or .json.gz)")
        lines = []
        if (folder / INDEX).exists():
            with located(folder / INDEX):
                lines = _read_index(read_text(folder / INDEX), found)
        lines += [_Line(name) for name in sorted(found - {line.path for line in lines})]
        for line in lines:
            last = MAX_BYTES if line.max_size is None else line.max_size
            sizes = range(line.min_size or 0, last + 1)
            if line.path is None:
                self.left_to_library.append((Collective(str(line.collective)), sizes, line.ranks))
            elif not _is_measurement(folder / line.path):
                is_ranged = (line.min_size, line.max_size) != (None, None)
                result = collective_result(folder / line.path)
                with located(folder / line.path):
                    self.add(Entry(result, sizes if is_ranged else None, line.chunks, line.ranks))

    @property
    def digest(self) -> str:
        """Equal on two ranks if they will choose alike."""
        digest = hashlib.sha256(repr(self.left_to_library).encode())
        for entry in self.entries:
            digest.update(encode_solution(entry.result.solution, {}))
            digest.update(repr((entry.sizes, entry.chunks, entry.members)).encode())
        return digest.hexdigest()

    @property
    def warnings(self) -> list[str]:
        """One for each collective that has routes which a runtime would not take."""
        by_key = {e.key: text for e in self.entries if (text := route_warning(e.result.solution))}
        return list(by_key.values())

    def warn(self) -> None:
        for text in self.warnings:
            logging.getLogger("tightcut").warning("%s", text)

    def for_group(self, members: Sequence[int], world: int) -> "Repertoire":
        """What serves these ranks of a job of `world`, in this order.

        A smaller fabric serves the ranks that the index lists for it, or else those that have
        its nodes' names in a fabric of the whole job.
        """
        whole = next((e.rank_names for e in self.entries if e.result.ranks == world), [])
        rank_of = {name: rank for rank, name in enumerate(whole)}
        kept = []
        for entry in self.entries:
            served = entry.members or tuple(rank_of.get(name, -1) for name in entry.rank_names)
            if entry.result.ranks == world and not entry.members:
                served = tuple(range(world))
            if len(served) != entry.result.ranks or not set(served) <= set(range(world)):
                raise InputError(
                    f"a schedule for {entry.key[0]} has {entry.result.ranks} ranks, but {world} "
                    f'processes run; if it is for a subgroup, list its "ranks" in {INDEX}'
                )
            if served == tuple(members):
                kept.append(entry)
        for plan in self.plans:
            if plan.layout.ranks != world:
                raise InputError(f"the plan is for {plan.layout.ranks} ranks, but {world} run")
            kept += map(Entry, plan.group_results(members))
        left = [line for line in self.left_to_library if line[2] in (None, tuple(members))]
        return replace(self, entries=kept, left_to_library=left, plans=[])

    def of(self, key: Key) -> list[Entry]:
        return [entry for entry in self.entries if entry.key == key]

    def serves(self, key: Key, size: int) -> bool:
        """Whether a library's call of this size has a schedule, and is not left to the library."""
        if any(kind is key[0] and size in sizes for kind, sizes, _ in self.left_to_library):
            return False
        return any(e.is_even and (e.sizes is None or size in e.sizes) for e in self.of(key))

    def choice(self, key: Key, size: int) -> Entry:
        """The entry whose range has this size, or else the one with the least simulated time."""
        entries = self.of(key)
        ranged = [entry for entry in entries if entry.sizes is not None and size in entry.sizes]
        entries = ranged or [entry for entry in entries if entry.sizes is None] or entries
        if len(entries) == 1:
            return entries[0]
        from tightcut.solvers.collective.latency.simulation import Simulator, fastest_among

        simulators = []
        for solution in (entry.result.solution for entry in entries):
            assert solution.schedule is not None
            model = TimeModel.of(solution.problem.topology, None, None)
            simulators.append(Simulator(solution.problem, solution.schedule, model))
        return entries[fastest_among(simulators, max(size, 1))[0]]


def _amounts(entry: Entry) -> object:
    return entry.is_even or (entry.operation.shards, entry.operation.demands)


def _json_files(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name.lower().endswith((".json", ".json.gz")) and not path.name.startswith("."):
            yield path


def _is_measurement(path: Path) -> bool:
    """What `bench` has saved beside the schedules is passed over."""
    with located(path):
        return kind_of(read_text(path)) == "bench"


def _read_index(text: str, files: set[str]) -> list[_Line]:
    if kind_of(text) != "index":
        raise InputError('this name is kept for an index, which has "kind": "index"; rename it')
    lines = decode(text, _Index).files
    for position, line in enumerate(lines):
        with located(f"files[{position}]"):
            if line.path is not None and line.path not in files:
                raise InputError(f"the folder has no solution file {quoted(line.path)}")
            if line.path is None and line.collective is None:
                raise InputError('a range that is left to the library needs its "collective"')
            if line.max_size is not None and line.max_size < (line.min_size or 0):
                raise InputError('"min_size" is above "max_size"')
            if line.collective is not None:
                line.collective = choose(Collective, line.collective, "collective")
    return lines
