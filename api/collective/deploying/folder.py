"""The folder that `tune` writes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tightcut.collective.deploying.tasks import Task
from tightcut.collective.running.repertoire import INDEX
from tightcut.collective.solving import checked
from tightcut.instances.collective.problem import Collective
from tightcut.instances.errors import InputError, option
from tightcut.instances.files import check_folder, make_folder, write_whole
from tightcut.instances.training.layout import Among
from tightcut.reports.answer import as_json
from tightcut.reports.collective.deployment import (
    SCRIPT_HEADER,
    Deployment,
    RankSet,
    SizeGain,
    SizeRange,
)
from tightcut.runtimes.collective.drafts import Settings
from tightcut.runtimes.collective.msccl.program import DIALECTS, MSCCL_MAX_FILES
from tightcut.runtimes.collective.mscclpp.plan import MAX_MIN_SIZE
from tightcut.runtimes.collective.targets import Target, activation
from tightcut.runtimes.long_work import watched_by
from tightcut.schedules.collective.file import encode_solution
from tightcut.schedules.document import encode_document, line_by_line
from tightcut.solvers.clock import Clock, OutOfTimeError
from tightcut.solvers.collective.export_fitting import Fitted
from tightcut.solvers.collective.latency.portfolio import solution_of
from tightcut.solvers.collective.tuning.entrants import Entrants, Tuning
from tightcut.solvers.collective.tuning.ranges import FILE_COST, Stretch, divide

TORCH, PROGRAMS, SCRIPT, TABLE = "torch", "programs", "env.sh", "gains.txt"

_TUNED_FILE = re.compile(
    rf"(({'|'.join(Among)})-)?({'|'.join(Collective)})(\.\d+)?-\d+-\d+\.(xml|json)"
)
_SET_FOLDER = re.compile(r"set\d+")


class Field(NamedTuple):
    """The programs that compete for one task."""

    task: Task
    settings: Settings
    programs: list[Fitted]
    entrants: Entrants


class Folder:
    """Gathers the files, so that an earlier deployment stays until all the new ones are checked.

    `notes` are for the user, and `cut_short` names what there was no time for.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.notes, self.cut_short = path, list[str](), list[str]()
        self._files: dict[Path, bytes] = {}
        self._index: list[dict[str, Any]] = []
        check_folder(path)
        self._earlier_files()

    def add_schedules(self, task: Task, tuning: Tuning) -> list[SizeRange]:
        (choices, entrants), ranges = tuning.schedules(), []

        def add(path: Path, position: int) -> None:
            result = checked(tuning.search, solution_of(tuning.search, choices[position]))
            self._files[path] = encode_solution(result.solution, as_json(result.verdict.figures))

        for stretch in divide(entrants.seconds, [rival.seconds for rival in entrants.rivals]):
            ranges.append(own := self._range(task, stretch, entrants, TORCH, "json"))
            if own.path and stretch.owner is not None:
                add(Path(own.path), stretch.owner)
        ranges += _untimed(task, len(entrants.rivals))
        least, most = task.spans[0][0], task.spans[-1][-1]
        lines: list[dict[str, Any]] = [
            {
                "path": own.path and Path(own.path).name,
                "min_size": own.min_size,
                "max_size": own.max_size,
            }
            for own in ranges
        ]
        if choices and not any(own.path for own in ranges):  # `connect` and `bench` need one.
            add(spare := self.path / TORCH / f"{task.name}-{least}-{most}.json", -1)
            if task.groups:
                lines.append({"path": spare.name, "min_size": least, "max_size": most})
        if task.groups:  # Without a file, a group's calls go to the library as it is.
            groups = task.groups if any(own.path for own in ranges) else task.groups[:1]
            lines = [line | {"ranks": ranks} for ranks in groups for line in lines]
        else:
            lines = [
                {"path": None, "max_size": least - 1},
                *lines,
                {"path": None, "min_size": most + 1},
            ]
        self._index += [{"collective": str(task.collective), **line} for line in lines]
        return ranges

    @property
    def has_schedules(self) -> bool:
        return any(path.parent == self.path / TORCH for path in self._files)

    def add_programs(self, fields: Sequence[Field], clock: Clock) -> Iterator[SizeRange]:
        """A program that there is no time to check is not written."""
        suffix = "xml" if fields[0].settings.target in DIALECTS else "json"
        for field, stretches in zip(fields, self._divided(fields), strict=True):
            task, entrants = field.task, field.entrants
            for stretch in stretches:
                own = self._range(task, stretch, entrants, PROGRAMS, suffix)
                try:
                    if stretch.owner is not None:
                        own = self._checked(own, field, field.programs[stretch.owner], clock)
                except OutOfTimeError:
                    own = self._range(
                        task, stretch._replace(owner=None), entrants, PROGRAMS, suffix
                    )
                    late = f"there was no time to check a program ({option('time_limit')})"
                    self.cut_short.append(f"{task.name}: {late}")
                yield own
            yield from _untimed(task, len(entrants.rivals))

    def _checked(self, own: SizeRange, field: Field, fitted: Fitted, clock: Clock) -> SizeRange:
        target, problem = field.settings.target, field.task.problem
        # The shim leaves a plan's upper end out, which matters if it is a round size.
        beyond = target is Target.MSCCLPP and not own.max_size % field.settings.unit
        clock.step("checking the programs")
        with watched_by(lambda: clock.step("checking the programs")):
            draft = fitted.draft.serving(own.min_size, own.max_size + beyond)
            text, inspection = draft.checked(problem, target)
        self._files[Path(str(own.path))] = text.encode()
        return replace(
            own,
            protocol=draft.protocol,
            blocks=draft.figures["blocks"],
            used_for=draft.sizes,
            conditions=inspection.conditions,
        )

    def _divided(self, fields: Sequence[Field]) -> list[list[Stretch]]:
        """Files are made dearer until no rank has more than the runtime loads."""
        cost, tried = FILE_COST, [[_stretches(field, FILE_COST) for field in fields]]
        if fields[0].settings.target is not Target.MSCCL:
            return tried[0]
        while _most_files(fields, tried[-1]) > MSCCL_MAX_FILES:
            cost *= 1.1
            tried.append([_stretches(field, cost) for field in fields])
        divided = tried.pop()
        if tried:
            self.notes.append(
                f"MSCCL loads {MSCCL_MAX_FILES} files, so those that gain least are left"
            )
        for cheaper in reversed(tried):  # Files that gain alike went together, and some still fit.
            for at, own in enumerate(cheaper):
                more = [*divided[:at], own, *divided[at + 1 :]]
                divided = more if _most_files(fields, more) <= MSCCL_MAX_FILES else divided
        return divided

    def _range(
        self, task: Task, stretch: Stretch, entrants: Entrants, folder: str, suffix: str
    ) -> SizeRange:
        owner, positions = stretch
        least, most = task.spans[positions[0]][0], task.spans[positions[-1]][-1]
        path = self.path / folder / f"{task.name}-{least}-{most}.{suffix}"
        timings = [
            SizeGain(
                task.sizes[at],
                None if owner is None else entrants.seconds[owner][at],
                *entrants.rivals[at],
            )
            for at in positions
        ]
        served = None if owner is None else str(path)
        return SizeRange(
            str(task.collective), least, most, served, timings, phase=task.phase, groups=task.groups
        )

    def activated(self, deployment: Deployment, ranks: int) -> Deployment:
        """With its variables. Ranks that need different files get a folder for each set of them."""
        needs: list[list[Path]] = [[] for _ in range(ranks)]
        for own in deployment.ranges:
            for group in (own.groups or [range(ranks)]) if own.path else ():
                for rank in group:
                    needs[rank].append(Path(str(own.path)))
        sets: dict[tuple[Path, ...], list[int]] = defaultdict(list)
        for rank, paths in enumerate(needs):
            sets[tuple(paths)].append(rank)
        target, rank_sets, advice = Target(deployment.target), [], list[str]()
        if len(sets) == 1 and needs[0]:
            environment, advice = activation(target, [path.resolve() for path in needs[0]], None)
            return replace(deployment, environment=environment, notes=[*deployment.notes, *advice])
        sets.pop((), None)
        moved: dict[str | None, str] = {}
        for number, (files, members) in enumerate(sets.items()):
            copies = [path.parent / f"set{number}" / path.name for path in files]
            for path, copy in zip(files, copies, strict=True):
                self._files[copy] = self._files[path]
                moved.setdefault(str(path), str(copy))
            environment, advice = activation(target, [copy.resolve() for copy in copies], None)
            rank_sets.append(RankSet(members, environment))
        for name in moved:
            del self._files[Path(str(name))]
        ranges = [replace(own, path=moved.get(own.path)) for own in deployment.ranges]
        notes = [*deployment.notes, *advice]
        return replace(deployment, ranges=ranges, rank_sets=rank_sets, notes=notes)

    def write(self, deployment: Deployment) -> None:
        index = encode_document("index", {"files": line_by_line(self._index)})
        self._files[self.path / TORCH / INDEX] = index
        self._files[self.path / SCRIPT] = deployment.script_text().encode()
        self._files[self.path / TABLE] = f"{deployment.summary()}\n".encode()
        outdated = set(self._earlier_files()) - {*self._files, *(p.parent for p in self._files)}
        for path, data in self._files.items():
            for folder in reversed(path.relative_to(self.path).parents):
                make_folder(self.path / folder)
            write_whole(path, data)
        for path in sorted(outdated, reverse=True):  # Their ranges would overlap the new ones.
            try:
                path.rmdir() if path.is_dir() else path.unlink()
            except OSError as error:
                raise InputError(f"{path}: cannot be removed: {error.strerror}") from None

    def _earlier_files(self) -> list[Path]:
        """Those of an earlier deployment. Any other is refused, since it would be loaded too."""
        found, script = [], self.path / SCRIPT
        if script.is_file() and not script.read_bytes().startswith(SCRIPT_HEADER.encode()):
            raise InputError(f"{script}: is your own, and would be replaced; move it away")
        for folder in (self.path / PROGRAMS, self.path / TORCH) if self.path.is_dir() else ():
            check_folder(folder)
            found += sorted(folder.glob("*"))
        sets = [
            path
            for path in found
            if _SET_FOLDER.fullmatch(path.name) and path.is_dir() and not path.is_symlink()
        ]
        found += [path for folder in sets for path in sorted(folder.glob("*"))]
        for path in found:
            if not (_TUNED_FILE.fullmatch(path.name) or path in (*sets, self.path / TORCH / INDEX)):
                raise InputError(f"{path}: would be loaded with the tuned files; move it away")
        return found


def _stretches(field: Field, file_cost: float) -> list[Stretch]:
    (seconds, rivals), starts = field.entrants, None
    if field.settings.target is Target.MSCCLPP:
        starts = sum(span.start <= MAX_MIN_SIZE for span in field.task.spans)
    return divide(seconds, [rival.seconds for rival in rivals], file_cost, starts)


def _most_files(fields: Sequence[Field], divided: Sequence[Sequence[Stretch]]) -> int:
    """That one rank needs. It is in one group of a phase."""
    files: dict[str, int] = defaultdict(int)
    for field, stretches in zip(fields, divided, strict=True):
        phase = field.task.phase or field.task.name
        files[phase] = max(files[phase], sum(own.owner is not None for own in stretches))
    return sum(files.values())


def _untimed(task: Task, timed: int) -> list[SizeRange]:
    """The sizes after the first so many, if there are any, as a range for the library."""
    if timed == len(task.spans):
        return []
    ends = task.spans[timed][0], task.spans[-1][-1]
    return [SizeRange(str(task.collective), *ends, None, [], phase=task.phase, groups=task.groups)]
