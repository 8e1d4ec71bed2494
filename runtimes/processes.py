"""One real process for each rank, on this machine's loopback or under the user's own launcher.

`run_ranks` starts this module in each process. It joins MPI or torch.distributed and calls
`work(request, arrays)` of the module that it was told. Data goes in and out through files.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import InputError, TightcutError, require_extra
from tightcut.runtimes.forking import enter_network, fork_ranks

Arrays = Mapping[str, NDArray[Any]]

MAX_PROCESSES = 64  # Each is a Python of its own, on this one machine.
_FORKS = sys.platform == "linux"  # PyTorch takes seconds to import, so its ranks share one import.
_POLL_SECONDS = 0.05  # Between looks at whether a rank has ended.


class Backend(StrEnum):
    LOCAL = "local"
    MPI = "mpi"
    TORCH = "torch"


class RankFailedError(TightcutError):
    """A rank's process ended without its result."""


class Network(NamedTuple):
    """An emulated fabric: the words that run a program in it, and each rank's namespace."""

    enter: list[str]
    namespaces: list[str]
    interface: str
    variables: dict[str, str]


def require(backend: Backend) -> None:
    """Say what to install if the back end's library is missing."""
    if backend is not Backend.LOCAL:
        require_extra("mpi4py" if backend is Backend.MPI else "torch", extra=backend)


def launched_rank(backend: Backend) -> int | None:
    """This process's rank, if mpiexec, srun or torchrun has started it."""
    names: tuple[str, ...] = ()
    if backend is Backend.MPI:
        names = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
    elif backend is Backend.TORCH and "WORLD_SIZE" in os.environ:
        names = ("RANK",)
    elif backend is Backend.TORCH and "MASTER_ADDR" in os.environ and "SLURM_STEP_ID" in os.environ:
        names = ("SLURM_PROCID",)
    return next((int(os.environ[name]) for name in names if name in os.environ), None)


@contextmanager
def torch_group(store: Path | None = None) -> Iterator[None]:
    """Be in torch.distributed's default group, joining it for the while if need be.

    Without a `store` file, the launcher's variables say where to meet, and NCCL is used if every
    process on the host has a GPU.
    """
    import torch
    from torch import distributed

    if distributed.is_initialized():
        yield
        return
    ranks = int(os.getenv("WORLD_SIZE") or os.environ["SLURM_NTASKS"])
    on_host = os.getenv("LOCAL_WORLD_SIZE") or os.getenv("SLURM_STEP_TASKS_PER_NODE") or str(ranks)
    # Slurm writes "8(x2),4" for two hosts of eight tasks and one of four.
    most_on_host = max(int(count.partition("(")[0]) for count in on_host.split(","))
    on_gpus = not store and torch.cuda.device_count() >= most_on_host
    if on_gpus:
        torch.cuda.set_device(int(os.getenv("LOCAL_RANK") or os.getenv("SLURM_LOCALID") or 0))
    distributed.init_process_group(
        "nccl" if on_gpus else "gloo",
        f"file://{store}" if store else "env://",
        rank=launched_rank(Backend.TORCH),
        world_size=ranks,
    )
    yield
    distributed.barrier()  # Not after an error, when the others may never come.
    distributed.destroy_process_group()


def run_ranks(
    backend: Backend,
    module: str,
    request: Mapping[str, object],
    inputs: Sequence[Arrays],
    network: Network | None = None,
) -> list[dict[str, NDArray[Any]]]:
    """Call `module.work(request, inputs[rank])` in a process for each rank; return their arrays.

    `request` is JSON data. If one process fails, all are ended and `RankFailedError` is raised.
    They talk over loopback, or else over the `network`.
    """
    require(backend)
    if len(inputs) > MAX_PROCESSES:
        launcher = "mpiexec" if backend is Backend.MPI else "torchrun"
        raise InputError(
            f"{len(inputs):,} ranks are over the limit of {MAX_PROCESSES} processes on one "
            f"machine; start the command under your own {launcher}"
        )
    with TemporaryDirectory(prefix="tightcut-") as name:
        folder = Path(name)
        (folder / "request.json").write_text(json.dumps(request))
        for rank, arrays in enumerate(inputs):
            np.savez(folder / f"input{rank}.npz", allow_pickle=False, **arrays)
        worker = [sys.executable, "-m", __name__, backend, module, name, str(os.getpid())]
        _supervise(_commands(backend, worker, len(inputs), network), folder)
        outputs = [folder / f"output{rank}.npz" for rank in range(len(inputs))]
        for rank, path in enumerate(outputs):
            if not path.exists():
                raise RankFailedError(f"rank {rank} ended without a result")
        return [_load(path) for path in outputs]


def mpiexec(ranks: int) -> tuple[list[str], dict[str, str]]:
    """The words and variables that start `ranks` MPI processes which talk on loopback only."""
    folders = (Path(sys.executable).parent, *os.get_exec_path())
    program = shutil.which("mpiexec", path=os.pathsep.join(map(str, folders)))
    if program is None:
        raise InputError("there is no mpiexec on the path; `pip install mpich` supplies one")
    version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    if "HYDRA" not in version:  # Open MPI.
        options = "--oversubscribe --mca pml ob1 --mca btl ^tcp,openib,ofi,uct"
        return [program, *options.split(), "-n", str(ranks)], {}
    options = f"-launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1 -iface {_loopback()}"
    variables = {"UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": _loopback()}
    return [program, *options.split(), "-n", str(ranks)], variables


def _loopback() -> str:
    return "lo" if sys.platform == "linux" else "lo0"


def _commands(
    backend: Backend, worker: list[str], ranks: int, network: Network | None
) -> dict[str, tuple[list[str], dict[str, str]]]:
    if backend is Backend.MPI:
        launcher, variables = mpiexec(ranks)
        if network:
            return {"a rank under mpiexec": _within(network, launcher, variables, worker)}
        return {"a rank under mpiexec": ([*launcher, *worker], variables)}
    shared = {"WORLD_SIZE": str(ranks), "GLOO_SOCKET_IFNAME": _loopback()}
    if network:
        shared |= network.variables | {"GLOO_SOCKET_IFNAME": network.interface}
        return {"the ranks' parent": ([*network.enter, *worker, *network.namespaces], shared)}
    if _FORKS:
        return {"the ranks' parent": (worker, shared)}
    return {f"rank {rank}": (worker, shared | {"RANK": str(rank)}) for rank in range(ranks)}


def _within(
    network: Network, launcher: list[str], variables: dict[str, str], worker: list[str]
) -> tuple[list[str], dict[str, str]]:
    if "-launcher" not in launcher:
        raise InputError("of the MPIs, only MPICH can be held to emulated links; use it, or torch")
    words = [*network.enter, *launcher[:-2]]
    for namespace in network.namespaces:
        words += ["-n", "1", "ip", "netns", "exec", namespace, *worker, ":"]
    # No shared memory, and TCP on the emulated interface alone.
    held = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi"}
    return words[:-1], variables | held | network.variables | {"FI_TCP_IFACE": network.interface}


def _supervise(commands: Mapping[str, tuple[list[str], dict[str, str]]], folder: Path) -> None:
    running: dict[str, subprocess.Popen[bytes]] = {}
    try:
        for name, (words, variables) in commands.items():
            with (folder / f"{name}.log").open("wb") as log:
                environment = {"OMP_NUM_THREADS": "1", **os.environ, **variables}
                running[name] = subprocess.Popen(
                    words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment
                )
        while True:
            statuses = {name: process.poll() for name, process in running.items()}
            if failed := {name: status for name, status in statuses.items() if status}:
                raise RankFailedError(_first_cause(failed, folder))
            if None not in statuses.values():
                return
            time.sleep(_POLL_SECONDS)
    finally:
        for process in running.values():
            process.terminate()
        for process in running.values():
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()


def _first_cause(failed: Mapping[str, int], folder: Path) -> str:
    """Why the run failed. A killed process is named before the errors that it caused in peers."""
    name = min(failed, key=failed.__getitem__)
    if failed[name] < 0:
        return f"{name} was killed by signal {-failed[name]}"
    if (folder / "cause").exists():
        return (folder / "cause").read_text()
    if errors := sorted(folder.glob("error*"), key=lambda path: path.stat().st_mtime_ns):
        return errors[0].read_text()
    lines = (folder / f"{name}.log").read_text(errors="replace").splitlines()
    cause = next((line for line in lines if "EXIT CODE" in line), lines[-1] if lines else "")
    return f"{name} died with status {failed[name]} {cause.strip('= ')}".strip()


def _load(path: Path) -> dict[str, NDArray[Any]]:
    with np.load(path, allow_pickle=False) as stored:
        return dict(stored)


def _end_with(parent: int, folder: Path) -> None:
    """Leave no process and no file behind if the parent is killed."""
    try:
        while True:
            os.kill(parent, 0)
            time.sleep(0.5)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)


def _serve(backend: Backend, module: str, folder: Path, parent: int, namespace: str = "") -> None:
    if os.name == "posix":  # Elsewhere signal 0 is no harmless probe.
        threading.Thread(target=_end_with, args=(parent, folder), daemon=True).start()
    rank = launched_rank(backend)

    def work() -> None:
        request = json.loads((folder / "request.json").read_text())
        arrays = import_module(module).work(request, _load(folder / f"input{rank}.npz"))
        np.savez(folder / f"output{rank}.npz", allow_pickle=False, **arrays)

    try:
        if namespace:
            enter_network(namespace)
        if backend is Backend.MPI:
            import_module("mpi4py.MPI")
            work()
        else:
            with torch_group(folder / "store"):
                work()
    except Exception as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        (folder / f"error{rank}").write_text(f"rank {rank} failed: {cause}")
        os._exit(1)  # MPI's own exit would wait for the other ranks.


def _serve_all(module: str, folder: Path, parent: int, namespaces: list[str]) -> None:
    def serve(rank: int) -> None:
        os.environ["RANK"] = str(rank)
        _serve(Backend.TORCH, module, folder, parent, namespaces[rank] if namespaces else "")

    import_module("torch.distributed")
    import_module(module)
    if failure := fork_ranks(int(os.environ["WORLD_SIZE"]), serve):
        rank, status = failure
        how = f"was killed by signal {-status}" if status < 0 else f"died with status {status}"
        if status < 0 or not any(folder.glob("error*")):
            (folder / "cause").write_text(f"rank {rank} {how}")
        sys.exit(1)


def _main(backend: str, module: str, folder: str, parent: str, *namespaces: str) -> None:
    if backend == Backend.TORCH and _FORKS:
        _serve_all(module, Path(folder), int(parent), list(namespaces))
    else:
        _serve(Backend(backend), module, Path(folder), int(parent))


if __name__ == "__main__":
    _main(*sys.argv[1:])
