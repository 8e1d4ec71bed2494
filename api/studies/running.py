"""`study`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from tightcut.instances.errors import InputError, located, option, require_extra
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath
from tightcut.reports.studies.results import Outcome, StudyResults
from tightcut.solvers.clock import Clock, Progress
from tightcut.studies.plan import Plan, read_plan
from tightcut.studies.store import Store, check_study_folder, locked
from tightcut.studies.validation import validate
from tightcut.studies.workers.specification import RunSpec

_MAX_WORKERS = 1024  # More than one machine has cores.

log = logging.getLogger("tightcut")


def study(
    file: FilePath,
    output: FilePath | None = None,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    retry: bool = False,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> StudyResults:
    """Run what a study file asks for and `output` does not hold yet, and return all the results.

    Args:
        file: The study, as TOML. The paths in it are relative to its folder.
        output: The folder for the results; "NAME-results" here by default, for NAME.toml.
        scheduler: The address of a Dask scheduler. By default the runs stay on this machine.
        workers: How many runs go at once on this machine; by default one for each core.
        retry: Also repeat the stored runs that did not end with an answer.
        dry_run: Only check the file and count the runs. Nothing is written.
        progress: Called now and then with the stage and the part of it done, or None.
    """
    require_extra("distributed", "study")
    if scheduler is not None and not scheduler.strip():
        raise InputError(f"{option('scheduler')} is empty; give an address, or leave it out")
    if workers is not None:
        workers = whole(workers, option("workers"), 1, _MAX_WORKERS)
        if scheduler is not None:
            raise InputError(
                f"{option('workers')} applies to this machine; leave it out with "
                f"{option('scheduler')}"
            )
    clock, plan = Clock(progress=progress), read_plan(file)
    check_study_folder(folder := Path(f"{Path(file).stem}-results" if output is None else output))
    store = Store(folder, plan)
    with located(file), _said_once():
        specs = validate(plan, _pending(plan, store, retry), clock, is_local=scheduler is None)
    if dry_run:
        return store.results()
    with locked(folder):
        store = Store(folder, plan)  # Another process may have added to it meanwhile.
        pending = {spec.run.id for spec in _pending(plan, store, retry)}
        specs = [spec for spec in specs if spec.run.id in pending]
        if store.runs:
            log.info("%d of %d runs are stored already", len(store.runs), len(plan.specs))
        store.begin()
        try:
            if specs:
                _execute(plan, specs, store, scheduler, workers, clock)
        finally:
            store.write_table()
    return store.results()


def _pending(plan: Plan, store: Store, retry: bool) -> list[RunSpec]:
    done = {run.id for run in store.runs.values() if run.outcome is Outcome.ANSWERED or not retry}
    return [spec for run_id, spec in plan.specs.items() if run_id not in done]


@contextmanager
def _said_once() -> Iterator[None]:
    """Log each message only once, since many instances make the same assumption."""
    said = set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        was_said = record.getMessage() in said
        said.add(record.getMessage())
        return not was_said

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


def _execute(
    plan: Plan,
    specs: Sequence[RunSpec],
    store: Store,
    scheduler: str | None,
    workers: int | None,
    clock: Clock,
) -> None:
    from tightcut.studies.workers import cluster

    total = len(plan.specs)
    done = total - len(specs)

    def report(has_workers: bool) -> None:
        stage = f"{done:,} of {total:,} runs done" if has_workers else "waiting for workers"
        clock.step(stage, done / total)

    clock.step("starting Dask" if scheduler is None else "reaching the scheduler")
    with (
        cluster.connected(scheduler, workers or cluster.usual_workers(specs)) as client,
        closing(cluster.finished_runs(client, specs, plan.contents, report)) as finished,
    ):
        for run, solution in finished:
            store.add(run, solution)
            done += 1
