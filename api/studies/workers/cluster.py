"""Runs as tasks on Dask. Inputs and results travel with the tasks, so no disk need be shared."""

import logging
import secrets
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

import distributed
import msgspec
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT
from msgspec.structs import replace

from tightcut.instances.errors import InputError, TightcutError, option, quoted
from tightcut.reports.studies.run import Run
from tightcut.studies.workers.specification import RunSpec
from tightcut.studies.workers.supervision import AbandonedError, supervise

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10  # A scheduler that is up answers at once.
_TICK_SECONDS = 1.0  # Between reports of progress while no run ends.
_TASKS_PER_THREAD = 2  # One running and one waiting, so that no thread idles.


class ClusterError(TightcutError):
    """The cluster cannot go on. No run is to blame, so none is stored as failed."""


def usual_workers(specs: Sequence[RunSpec]) -> int:
    """One for each core, as far as the memory allows each run its limit."""
    return max(1, min(CPU_COUNT, MEMORY_LIMIT // max(spec.memory_limit for spec in specs)))


@contextmanager
def connected(scheduler: str | None, workers: int) -> Iterator[Any]:
    """A client of the user's scheduler, or of a cluster that lives within this process."""
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        if scheduler is not None:
            yield stack.enter_context(_client_of(scheduler))
            return
        # Threads suffice, as each run has a process. So no worker can outlive the study.
        cluster = distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=workers,
            processes=False,
            protocol="tcp://",
            host=_LOOPBACK,
            scheduler_port=0,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
            worker_dashboard_address=None,
            memory_limit=0,
            local_directory=stack.enter_context(TemporaryDirectory(prefix="tightcut-dask-")),
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        yield stack.enter_context(distributed.Client(cluster, set_as_default=False))


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs, with tracebacks, what a study reports in a line."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


def _client_of(address: str) -> Any:
    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{option('scheduler')} {quoted(address)}: no Dask scheduler answers ({error}); "
            "give the address that `dask scheduler` prints, such as tcp://HOST:8786"
        ) from None


def finished_runs(
    client: Any,
    specs: Sequence[RunSpec],
    contents: Mapping[str, bytes],
    report: Callable[[bool], None],
) -> Generator[tuple[Run, bytes | None], None, None]:
    """Each run and its solution file as it ends. `report` is told whether there are workers."""
    token = secrets.token_hex(4)  # The tasks of an interrupted attempt may still be winding up.
    files = _input_files(client, specs, contents, token)
    queue, out, ended = deque(specs), dict[Any, RunSpec](), SimpleQueue[Any]()
    try:
        while queue or out:
            report((threads := _threads(client)) > 0)
            # Dask blames a worker's death on all the tasks that it held, so few are handed out.
            while queue and len(out) < _TASKS_PER_THREAD * threads:
                spec = queue.popleft()
                inputs = (files[file.digest] for file in spec.files)
                key = f"run-{token}{spec.run.id}"
                future = client.submit(
                    _task, msgspec.json.encode(spec), *inputs, key=key, priority=len(queue)
                )
                future.add_done_callback(ended.put)
                out[future] = spec
            try:
                future = ended.get(timeout=_TICK_SECONDS)
            except Empty:
                continue
            yield _collect(future, out.pop(future))
            future.release()
    finally:
        for future in (*out, *files.values()):
            future.release()


def _input_files(
    client: Any, specs: Sequence[RunSpec], contents: Mapping[str, bytes], token: str
) -> dict[str, Any]:
    """A future for each input file. They are tasks, as scattered data dies with its worker."""
    needed = {file.digest for spec in specs for file in spec.files}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return {d: client.submit(bytes, contents[d], key=f"input-{token}{d}") for d in needed}


def _task(spec: bytes, *contents: bytes) -> tuple[bytes, bytes | None]:
    """On a worker. The spec and the record travel as JSON, so that releases need not match."""
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def is_wanted() -> bool:
        return task.state != "cancelled" and worker.status.name not in ("closing", "closed")

    try:
        run, solution = supervise(msgspec.json.decode(spec, type=RunSpec), contents, is_wanted)
    except AbandonedError:
        raise distributed.Reschedule from None
    return msgspec.json.encode(run), solution


def _threads(client: Any) -> int:
    if client.status != "running":
        raise _lost()
    try:
        return sum(client.nthreads().values())
    except (OSError, RuntimeError, AttributeError):
        raise _lost() from None


def _collect(future: Any, spec: RunSpec) -> tuple[Run, bytes | None]:
    try:
        record, solution = future.result()
    except distributed.KilledWorker:
        return replace(spec.run, error="several workers died while they held this run"), None
    except Exception as error:
        if future.cancelled() or isinstance(error, distributed.comm.CommClosedError):
            raise _lost() from None
        raise ClusterError(
            f"the cluster cannot start a run ({type(error).__name__}: {error}); the scheduler and "
            "every worker need tightcut[study] installed, and a writable temporary folder"
        ) from None
    return msgspec.json.decode(record, type=Run), solution


def _lost() -> ClusterError:
    return ClusterError("the scheduler is gone; finished runs are stored, so start the study again")
