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
from tightcut.studies.workers.order import Order
from tightcut.studies.workers.supervision import AbandonedError, supervise

_LOOPBACK = "127.0.0.1"
_CONNECT_SECONDS = 10
_TICK_SECONDS = 1.0
_TASKS_PER_THREAD = 2


class ClusterError(TightcutError):
    """The cluster cannot go on. No run is to blame, so none is stored as failed."""


def usual_workers(orders: Sequence[Order]) -> int:
    """One for each core, as far as the memory allows each run its limit."""
    return max(1, min(CPU_COUNT, MEMORY_LIMIT // max(order.memory_limit for order in orders)))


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
    orders: Sequence[Order],
    contents: Mapping[str, bytes],
    report: Callable[[bool], None],
) -> Generator[tuple[Run, bytes | None], None, None]:
    """Each run and its solution file as it ends. `report` is told whether there are workers."""
    token = secrets.token_hex(4)  # The tasks of an interrupted attempt may still be winding up.
    files = _input_files(client, orders, contents, token)
    queue, out, ended = deque(orders), dict[Any, Order](), SimpleQueue[Any]()
    try:
        while queue or out:
            report((threads := _threads(client)) > 0)
            # Dask blames a worker's death on all the tasks that it held, so few are handed out.
            while queue and len(out) < _TASKS_PER_THREAD * threads:
                order = queue.popleft()
                inputs = (files[file.digest] for file in order.files)
                key = f"run-{token}{order.run.id}"
                future = client.submit(
                    _task, msgspec.json.encode(order), *inputs, key=key, priority=len(queue)
                )
                future.add_done_callback(ended.put)
                out[future] = order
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
    client: Any, orders: Sequence[Order], contents: Mapping[str, bytes], token: str
) -> dict[str, Any]:
    """As tasks, since scattered data would be lost with the worker that holds it."""
    needed = {file.digest for order in orders for file in order.files}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return {d: client.submit(bytes, contents[d], key=f"input-{token}{d}") for d in needed}


def _task(order: bytes, *contents: bytes) -> tuple[bytes, bytes | None]:
    """On a worker. Orders and records travel as JSON, so that releases need not match exactly."""
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def is_wanted() -> bool:
        return task.state != "cancelled" and worker.status.name not in ("closing", "closed")

    try:
        run, solution = supervise(msgspec.json.decode(order, type=Order), contents, is_wanted)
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


def _collect(future: Any, order: Order) -> tuple[Run, bytes | None]:
    try:
        record, solution = future.result()
    except distributed.KilledWorker:
        return replace(order.run, error="several workers died while they held this run"), None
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
