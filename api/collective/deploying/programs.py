"""Finds, checks, times and writes the programs of one result, for a GPU runtime."""

from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

from tightcut.collective.deploying.options import made_safe
from tightcut.collective.program_timing import native_algbw, relay_notes, sizes_to_show, timed
from tightcut.collective.solving import bound_of
from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.collective.timing import TimeModel
from tightcut.instances.errors import InputError, located, option
from tightcut.instances.files import FilePath, check_writable, write_whole
from tightcut.reports.collective.programs import INTERPRETED, Export, SizeTiming
from tightcut.reports.collective.result import Result
from tightcut.runtimes.collective.chunks import LimitError
from tightcut.runtimes.collective.drafts import Settings
from tightcut.runtimes.collective.msccl.program import DIALECTS
from tightcut.runtimes.collective.network import Fabric
from tightcut.runtimes.collective.targets import Target, activation
from tightcut.runtimes.long_work import watched_by
from tightcut.schedules.collective.schedule import Schedule
from tightcut.solvers.clock import Clock
from tightcut.solvers.collective.export_fitting import (
    Fitted,
    fitted_program,
    solved_afresh,
)
from tightcut.solvers.collective.exporting.communicators import communicators
from tightcut.solvers.collective.exporting.scripts import MAX_MESSAGES, together
from tightcut.solvers.collective.exporting.styles import passes_of


class Programs:
    def __init__(
        self,
        result: Result,
        problem: Problem,
        model: TimeModel,
        clock: Clock,
        *,
        keep: bool,
        chooses_place: bool,
    ) -> None:
        self.result, self.problem, self.model = result, problem, model
        self.clock, self.keep, self.chooses_place = clock, keep, chooses_place

    def one(
        self, schedule: Schedule, settings: Settings, path: Path, *, is_for_one_size: bool
    ) -> Export:
        check_writable(path)
        fabric = Fabric(self.problem.topology, self.model)
        fitted, text, exported = self.fit(
            self.problem, schedule, settings, fabric, path, self.clock
        )
        passes, timings = fitted.passes, []
        # For a large program, the search has already run all that may be run.
        if passes.messages > MAX_MESSAGES or not self.clock.seconds_left:
            timings = [SizeTiming.of(*item) for item in fitted.seconds.items()]
        else:
            others = () if is_for_one_size else sizes_to_show(settings.min_size, settings.sizes[-1])
            timings = timed(passes, sorted({*settings.sizes, *others}), self.clock.report)
        bound = bound_for(self.result, fitted.is_solved_again, self.clock)
        write_whole(path, text.encode())
        return replace(exported, bound=bound, timings=timings)

    def for_groups(self, schedule: Schedule, settings: Settings, path: FilePath) -> Export:
        """Each is fitted to its share of the links, and all are then timed together."""
        groups, texts, running = [], {}, []
        operations, whole_fabric = self.problem.operations, self.problem.topology
        for number, own in enumerate(communicators(self.problem, schedule)):
            operation, part = operations[number], operations[number].size
            file = _file_of_group(path, number, operation.collective, settings.target)
            narrow = replace(
                settings,
                sizes=[max(1, round(size * part)) for size in settings.sizes],
                hosts=[settings.hosts[rank] for rank in own.ranks],
                min_size=round(settings.min_size * part),
                max_size=settings.max_size and max(1, round(settings.max_size * part)),
            )
            with located(f"groups[{number}]"):
                if own.schedule is None and self.keep:
                    raise LimitError("ranks: its routes pass through ranks outside the group")
                clock = self.clock.share(1 / (len(operations) - number))
                start = own.schedule or solved_afresh(own.problem, clock.share(1 / 2))
                fabric = Fabric(own.topology, self.model).narrowed(own.problem.topology)
                fitted, texts[file], exported = self.fit(
                    own.problem, start, narrow, fabric, file, clock
                )
            among_all = Fabric(whole_fabric, self.model, operation.members)
            running.append((passes_of(fitted.draft.program, among_all), float(part)))
            ranks = ", ".join(map(str, own.ranks))
            groups.append(replace(exported, sizes=[f"ranks {ranks}", *exported.sizes]))
        timings = timed(together(running), settings.sizes, self.clock.report)
        for file, text in texts.items():
            with located(file):
                try:
                    file.parent.mkdir(parents=True, exist_ok=True)
                except OSError as error:
                    raise InputError(f"cannot make its folder: {error.strerror}") from None
            write_whole(file, text.encode())
        rates = (own.algbw / op.size for own, op in zip(groups, operations, strict=True))
        names = dict.fromkeys(name for own in groups for name in own.figures)
        return Export(
            target=str(settings.target),
            paths=[str(file) for file in texts],
            algbw=min(rates),
            bound=self.result.bound,
            height=max(own.height for own in groups),
            solved_again=any(own.solved_again for own in groups),
            figures={name: max(own.figures.get(name, 0) for own in groups) for name in names},
            notes=[
                "a runtime picks a file by collective, ranks and size, not by communicator: give "
                "each process only the files of its own groups"
            ],
            checked=INTERPRETED,
            timings=timings,
            groups=groups,
        )

    def fit(
        self,
        problem: Problem,
        schedule: Schedule,
        settings: Settings,
        fabric: Fabric,
        path: Path,
        clock: Clock,
    ) -> tuple[Fitted, str, Export]:
        """The program of one communicator, its checked text, and what is to be said of it."""
        collective, target = problem.operations[0].collective, settings.target
        settings, reasons = made_safe(settings, collective, chooses_place=self.chooses_place)
        fitted = fitted_program(problem, schedule, settings, fabric, clock, keep=self.keep)
        if fitted.is_cut_short:
            reasons.append(f"the search for a faster one ran out of time ({option('time_limit')})")
        self.clock.report("checking the program")
        with watched_by(partial(self.clock.overtime().step, "checking the program")):
            text, inspection = fitted.draft.checked(problem, target)
        environment, notes = activation(target, [path.resolve()], collective)
        exported = Export(
            target=str(target),
            paths=[str(path)],
            algbw=native_algbw(inspection, fabric, problem.topology),
            bound=None,
            height=fitted.height,
            solved_again=fitted.is_solved_again,
            figures=fitted.draft.figures,
            sizes=fitted.draft.sizes,
            environment=environment,
            notes=notes,
            checked=INTERPRETED,
            protocol=fitted.draft.protocol,
            remarks=[*reasons, *fitted.notes, *relay_notes(fabric, inspection)],
            conditions=inspection.conditions,
        )
        return fitted, text, exported


def _file_of_group(path: FilePath, number: int, collective: Collective, target: Target) -> Path:
    given = Path(path)
    if given.suffix and not given.is_dir():
        return given.with_suffix(f".{number}{given.suffix}")
    return given / f"group{number}" / f"{collective}.{'xml' if target in DIALECTS else 'json'}"


def bound_for(result: Result, is_changed: bool, clock: Clock) -> Fraction | None:
    """The bound for K trees per root does not cover a schedule in other chunks."""
    problem = result.solution.problem
    if result.bound and not (is_changed and problem.trees_per_root):
        return result.bound
    return bound_of(problem.with_any_trees, clock).bound
