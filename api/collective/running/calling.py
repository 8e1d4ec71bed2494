"""One collective on given buffers, by our schedule or by a library's own algorithm.

A collective that is not divided among the ranks is in place: its source is its target.
"""

from typing import Any

from tightcut.collective.running.communicating import Communicator
from tightcut.collective.running.repertoire import Key
from tightcut.instances.collective.problem import Collective, Phase
from tightcut.runtimes.buffers import Flat


def buffer_lengths(collective: Collective, length: int, ranks: int) -> tuple[int, int] | None:
    """The elements in each rank's source and target, or None if the ranks' parts would differ.

    >>> buffer_lengths(Collective.ALLGATHER, 12, ranks=4)
    (3, 12)
    """
    if collective.is_divided and length % ranks:
        return None
    return (
        length // ranks if collective is Collective.ALLGATHER else length,
        length // ranks if collective is Collective.REDUCE_SCATTER else length,
    )


def call_ours(
    ours: Communicator, key: Key, source: Flat, target: Flat, op: str = "sum", *, wait: bool = True
) -> Any:
    collective, root = key
    named: dict[str, object] = {"op": op} if Phase.REDUCE in collective.phases else {}
    named |= {"root": root} if collective.is_rooted else {}
    return getattr(ours, collective.replace("-", "_"))(source, out=target, wait=wait, **named)


def call_mpi(communicator: Any, key: Key, source: Flat, target: Flat) -> None:
    from mpi4py.MPI import IN_PLACE

    match key:
        case Collective.ALLGATHER, _:
            communicator.Allgather(source, target)
        case Collective.REDUCE_SCATTER, _:
            communicator.Reduce_scatter_block(source, target)
        case Collective.ALLREDUCE, _:
            communicator.Allreduce(IN_PLACE, target)
        case Collective.BROADCAST, root:
            communicator.Bcast(target, root)
        case Collective.REDUCE, root:
            buffers = (IN_PLACE, target) if communicator.rank == root else (source, None)
            communicator.Reduce(*buffers, root=root)
        case _:
            communicator.Alltoall(source, target)


def call_torch(group: Any, key: Key, source: Flat, target: Flat) -> None:
    match key:
        case Collective.ALLGATHER, _:
            work = group._allgather_base(target, source)  # noqa: SLF001 (its name in all releases)
        case Collective.REDUCE_SCATTER, _:
            from torch.distributed.distributed_c10d import ReduceScatterOptions

            work = group._reduce_scatter_base(target, source, ReduceScatterOptions())  # noqa: SLF001
        case Collective.ALLREDUCE, _:
            work = group.allreduce([target])
        case Collective.BROADCAST, root:
            work = group.broadcast(target, root)
        case Collective.REDUCE, root:
            work = group.reduce(target, root)
        case _:
            work = group.alltoall_base(target, source, [], [])
    work.wait()


def synchronize(array: Flat) -> None:
    """Wait for the GPU that holds an array, if one does."""
    if getattr(array, "is_cuda", False):
        import torch

        torch.cuda.synchronize(array.device)
