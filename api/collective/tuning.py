"""`tune`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tightcut.collective.exporting import made_safe, runtime_settings
from tightcut.collective.running.repertoire import INDEX
from tightcut.collective.solving import checked, in_time
from tightcut.collective.stating import state_problem
from tightcut.collective.timing import size_ladder
from tightcut.instances.collective.loading import TopologySource, load_topology
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.collective.profile import ProfileSource
from tightcut.instances.collective.timing import parse_size
from tightcut.instances.errors import InputError, choose, located, option, quoted
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath, check_folder, make_folder, write_whole
from tightcut.reports.answer import as_json
from tightcut.reports.collective.deployment import SCRIPT_HEADER, Deployment, SizeGain, SizeRange
from tightcut.runtimes.collective.drafts import Settings
from tightcut.runtimes.collective.msccl.program import DIALECTS, MSCCL_MAX_FILES
from tightcut.runtimes.collective.mscclpp.plan import MAX_MIN_SIZE
from tightcut.runtimes.collective.network import uncollected
from tightcut.runtimes.collective.targets import Target, activation, check_supported
from tightcut.schedules.collective.file import encode_solution
from tightcut.schedules.collective.schedule import Schedule
from tightcut.schedules.document import encode_document, line_by_line
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.export_fitting import Fitted
from tightcut.solvers.collective.latency.contest import MOST_RANKS_WITH_BASELINES
from tightcut.solvers.collective.latency.portfolio import solution_of
from tightcut.solvers.collective.search import Options
from tightcut.solvers.collective.tuning.entrants import Entrants, Tuning
from tightcut.solvers.collective.tuning.ranges import FILE_COST, Stretch, divide, spans

_TORCH, _PROGRAMS, _SCRIPT, _TABLE = "torch", "programs", "env.sh", "gains.txt"
_TARGETS = (*DIALECTS, Target.MSCCLPP, _TORCH)
_USUAL_COLLECTIVES = Collective.ALLGATHER, Collective.REDUCE_SCATTER, Collective.ALLREDUCE
_TUNED_FILE = re.compile(rf"({'|'.join(Collective)})-\d+-\d+\.(xml|json)")
# For each collective, where the user sets no time limit: for trees of full throughput, and for
# those of lower heights.
_TREE_SECONDS, _FRONTIER_SECONDS = 20, 1.5


def tune(
    topology: TopologySource,
    to: str,
    folder: FilePath,
    *,
    collective: str | Sequence[str] | None = None,
    root: int | None = None,
    min_size: Number = "1KB",
    max_size: Number = "1GB",
    factor: int = 2,
    in_place: bool | None = None,
    max_blocks: int | None = None,
    instances: int | None = None,
    protocol: str | None = None,
    ranks_per_host: int | None = None,
    latency: Number | None = None,
    overhead: Number | None = None,
    profile: ProfileSource | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Deployment:
    """Write a program for each range of sizes in which one beats the best baseline, simulated.

    Args:
        to: "msccl", "msccl-azure", "rccl" or "mscclpp"; or "torch", for its schedules alone.
        folder: It gets `programs/`, `torch/`, `env.sh` and `gains.txt`, in place of earlier ones.
        collective: One or several. By default allgather, reduce-scatter and allreduce.
        min_size: With `max_size` and `factor`, the sizes that are compared, as for `sweep`.
        time_limit: Seconds for finding trees, for each collective.

    The other arguments are as for `export`.
    """
    if (name := str(to).strip().lower()) not in _TARGETS:
        raise InputError(f"unknown target {quoted(to)}; choose from {', '.join(_TARGETS)}")
    sizes = size_ladder(min_size, max_size, factor)
    output = _Folder(Path(folder), spans(sizes, parse_size(max_size)), sizes)
    timed = [
        in_time(problem, latency, overhead, profile)
        for problem in _problems(topology, collective, root)
    ]
    for_programs = {
        "in_place": in_place,
        "max_blocks": max_blocks,
        "instances": instances,
        "protocol": protocol,
        "ranks_per_host": ranks_per_host,
    }
    settings, notes = _settings(name, [problem for problem, _ in timed], for_programs)
    torch_ranges, fields, cut_short = [], [], list[str]()
    with uncollected():
        for (problem, model), own in zip(timed, settings, strict=True):
            clock = Clock.start(time_limit, progress)
            seconds = clock.seconds_left / 2 if clock.is_limited else _FRONTIER_SECONDS
            clock = clock if clock.is_limited else clock.within(_TREE_SECONDS)
            with located(f"cannot tune {problem.name}"):
                tuning = Tuning(methods.start(problem, clock, Options()), model, sizes, seconds)
            torch_ranges += output.add_schedules(tuning)
            if own:
                fields.append(_Field(problem, own, *tuning.programs(own, output.spans)))
            cut_short += tuning.contest.cut_short
        ranges = [*output.add_programs(fields, notes)] if fields else torch_ranges
    environment: dict[str, str] = {}
    if fields and (paths := [Path(own.path).resolve() for own in ranges if own.path]):
        environment, advice = activation(Target(name), paths, None)
        notes += advice
    deployment = Deployment(
        target=name,
        folder=str(folder),
        script=str(output.path / _SCRIPT),
        torch_folder=str(output.path / _TORCH),
        ranges=ranges,
        torch_ranges=torch_ranges,
        environment=environment,
        notes=notes,
        assumptions=(*timed[0][0].topology.assumptions, *timed[0][1].assumptions),
        cut_short=tuple(dict.fromkeys(cut_short)),
    )
    output.write(deployment)
    return deployment


def _problems(
    source: TopologySource, collective: str | Sequence[str] | None, root: int | None
) -> list[Problem]:
    listed = [collective] if isinstance(collective, str) else collective or _USUAL_COLLECTIVES
    words = [word for text in listed for word in str(text).split(",")]
    kinds = dict.fromkeys(choose(Collective, word, "collective") for word in words)
    if root is not None and not any(kind.is_rooted for kind in kinds):
        raise InputError(f"{option('root')} applies only to a broadcast or reduce")
    topology = load_topology(source)
    if len(topology.ranks) > MOST_RANKS_WITH_BASELINES:
        raise InputError(
            f"gains are simulated on up to {MOST_RANKS_WITH_BASELINES} ranks, and this fabric has "
            f"{len(topology.ranks):,}; solve and export each collective instead"
        )
    return [
        state_problem(topology, kind, root=root if kind.is_rooted else None, native_routes=True)
        for kind in kinds
    ]


def _settings(
    name: str, problems: Sequence[Problem], options: dict[str, Any]
) -> tuple[list[Settings | None], list[str]]:
    """For each collective, and what was avoided. All that a runtime refuses is refused here."""
    of_xml = [] if name in DIALECTS else ["protocol"]
    for key in options if name == _TORCH else of_xml:
        if options[key] is not None:
            raise InputError(f"{option(key)} does not apply to {name}")
    if name == _TORCH:
        return [None] * len(problems), []
    shared = runtime_settings(Target(name), problems[0].topology, **options)
    settings, notes = list[Settings | None](), []
    for problem in problems:
        kind = problem.operations[0].collective
        with located(f"cannot tune {kind} for {name}"):
            check_supported(problem, Schedule([], []), shared.target)
            own, reasons = made_safe(shared, kind, chooses_place=options["in_place"] is None)
        settings.append(own)
        notes += [f"{kind}: {reason}" for reason in reasons]
    return settings, notes


class _Field(NamedTuple):
    """The programs that compete for one collective."""

    problem: Problem
    settings: Settings
    programs: list[Fitted]
    entrants: Entrants


class _Folder:
    """Gathers the files, so that an earlier deployment stays until all the new ones are checked."""

    def __init__(self, path: Path, spans: Sequence[range], sizes: Sequence[int]) -> None:
        self.path, self.spans, self.sizes = path, spans, sizes
        self.files: dict[Path, bytes] = {}
        self.index: list[dict[str, Any]] = []
        check_folder(path)
        self._earlier_files()

    def add_schedules(self, tuning: Tuning) -> list[SizeRange]:
        problem, (choices, entrants) = tuning.search.problem, tuning.schedules()
        ranges = []

        def add(path: Path, position: int) -> None:
            result = checked(tuning.search, solution_of(tuning.search, choices[position]))
            self.files[path] = encode_solution(result.solution, as_json(result.verdict.figures))

        for stretch in divide(entrants.seconds, [rival.seconds for rival in entrants.rivals]):
            ranges.append(own := self._range(problem, stretch, entrants, _TORCH, "json"))
            if own.path and stretch.owner is not None:
                add(Path(own.path), stretch.owner)
        if not any(own.path for own in ranges):  # For `connect` and `bench`, which need one.
            whole = f"{problem.name}-{self.spans[0][0]}-{self.spans[-1][-1]}.json"
            add(self.path / _TORCH / whole, -1)
        lines: list[dict[str, Any]] = [{"path": None, "max_size": self.spans[0].start - 1}]
        for own in ranges:
            name = own.path and Path(own.path).name
            lines.append({"path": name, "min_size": own.min_size, "max_size": own.max_size})
        lines.append({"path": None, "min_size": self.spans[-1].stop})
        self.index += [{"collective": problem.name, **line} for line in lines]
        return ranges

    def add_programs(self, fields: Sequence[_Field], notes: list[str]) -> Iterator[SizeRange]:
        target = fields[0].settings.target
        suffix = "xml" if target in DIALECTS else "json"
        for field, stretches in zip(fields, self._divided(fields, notes), strict=True):
            for stretch in stretches:
                own = self._range(field.problem, stretch, field.entrants, _PROGRAMS, suffix)
                if own.path and stretch.owner is not None:
                    # The shim leaves a plan's upper end out, which matters if it is a round size.
                    beyond = target is Target.MSCCLPP and not own.max_size % field.settings.unit
                    draft = field.programs[stretch.owner].draft
                    draft = draft.serving(own.min_size, own.max_size + beyond)
                    text, inspection = draft.checked(field.problem, target)
                    self.files[Path(own.path)] = text.encode()
                    own = replace(
                        own,
                        protocol=draft.protocol,
                        blocks=draft.figures["blocks"],
                        used_for=draft.sizes,
                        conditions=inspection.conditions,
                    )
                yield own

    def _divided(self, fields: Sequence[_Field], notes: list[str]) -> list[list[Stretch]]:
        """Files are made dearer until there are no more than the runtime loads."""
        target, cost, starts = fields[0].settings.target, FILE_COST, None
        if target is Target.MSCCLPP:
            starts = sum(span.start <= MAX_MIN_SIZE for span in self.spans)
        while True:
            divided = [
                divide(seconds, [rival.seconds for rival in rivals], cost, starts)
                for *_, (seconds, rivals) in fields
            ]
            files = sum(stretch.owner is not None for own in divided for stretch in own)
            if target is not Target.MSCCL or files <= MSCCL_MAX_FILES:
                break
            cost *= 1.1
        if cost > FILE_COST:
            notes.append(f"MSCCL loads {MSCCL_MAX_FILES} files, so those that gain least are left")
        return divided

    def _range(
        self, problem: Problem, stretch: Stretch, entrants: Entrants, folder: str, suffix: str
    ) -> SizeRange:
        owner, positions = stretch
        least, most = self.spans[positions[0]][0], self.spans[positions[-1]][-1]
        path = self.path / folder / f"{problem.name}-{least}-{most}.{suffix}"
        timings = [
            SizeGain(
                self.sizes[at],
                None if owner is None else entrants.seconds[owner][at],
                *entrants.rivals[at],
            )
            for at in positions
        ]
        return SizeRange(problem.name, least, most, None if owner is None else str(path), timings)

    def write(self, deployment: Deployment) -> None:
        index = encode_document("index", {"files": line_by_line(self.index)})
        self.files[self.path / _TORCH / INDEX] = index
        self.files[self.path / _SCRIPT] = deployment.script_text().encode()
        self.files[self.path / _TABLE] = f"{deployment.summary()}\n".encode()
        outdated = set(self._earlier_files()) - self.files.keys()
        make_folder(self.path)
        for path, data in self.files.items():
            make_folder(path.parent)
            write_whole(path, data)
        for path in outdated:  # Their ranges would overlap the new ones.
            try:
                path.unlink()
            except OSError as error:
                raise InputError(f"{path}: cannot be removed: {error.strerror}") from None

    def _earlier_files(self) -> list[Path]:
        """Those of an earlier deployment. Any other is refused, since it would be loaded too."""
        found, script = [], self.path / _SCRIPT
        if script.is_file() and not script.read_bytes().startswith(SCRIPT_HEADER.encode()):
            raise InputError(f"{script}: is your own, and would be replaced; move it away")
        for folder in (self.path / _PROGRAMS, self.path / _TORCH) if self.path.is_dir() else ():
            check_folder(folder)
            found += sorted(folder.glob("*"))
        for path in found:
            if not (_TUNED_FILE.fullmatch(path.name) or path == self.path / _TORCH / INDEX):
                raise InputError(f"{path}: would be loaded with the tuned files; move it away")
        return found
