"""Point-to-point exchanges over MPI or torch.distributed, for NumPy arrays and tensors alike."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tightcut.instances.errors import InputError
from tightcut.runtimes.processes import Backend, require

# A contiguous NumPy array or PyTorch tensor of one dimension.
Flat = Any


def is_tensor(array: object) -> bool:
    return hasattr(array, "new_zeros")


def zeros(like: Flat, length: int) -> Flat:
    return like.new_zeros(length) if is_tensor(like) else np.zeros(length, like.dtype)


def joined(parts: Sequence[Flat]) -> Flat:
    if len(parts) == 1:
        return parts[0]
    if not is_tensor(parts[0]):
        return np.concatenate(parts)
    import torch

    return torch.cat(list(parts))


class Transport(ABC):
    """Moves bytes only, so any element type works and all arithmetic is the caller's."""

    rank: int
    ranks: int

    @abstractmethod
    def exchange(self, sends: Mapping[int, Flat], receives: Mapping[int, Flat]) -> None:
        """Send one array to each of some peers while filling one from each of others."""

    def gather_all(self, data: bytes) -> list[bytes]:
        """Every rank's `data`, on every rank."""
        peers = [peer for peer in range(self.ranks) if peer != self.rank]
        sizes = {peer: np.zeros(1, np.int64) for peer in peers}
        self.exchange(dict.fromkeys(peers, np.array([len(data)], np.int64)), sizes)
        parts = {peer: np.zeros(size[0], np.uint8) for peer, size in sizes.items() if size[0]}
        own = np.frombuffer(bytearray(data), np.uint8)
        self.exchange(dict.fromkeys(peers if data else (), own), parts)
        return [
            data if rank == self.rank else bytes(parts.get(rank, b"")) for rank in range(self.ranks)
        ]


class MpiTransport(Transport):
    def __init__(self, communicator: Any = None) -> None:
        from mpi4py import MPI

        self._wait_for_all = MPI.Request.Waitall
        # A copy, so that no message of ours meets one of the user's.
        self._communicator = (MPI.COMM_WORLD if communicator is None else communicator).Dup()
        self.rank, self.ranks = self._communicator.rank, self._communicator.size

    def exchange(self, sends: Mapping[int, Flat], receives: Mapping[int, Flat]) -> None:
        channel = self._communicator
        requests = [channel.Irecv(_host_bytes(array), peer) for peer, array in receives.items()]
        requests += [channel.Isend(_host_bytes(array), peer) for peer, array in sends.items()]
        self._wait_for_all(requests)


def _host_bytes(array: Flat) -> Flat:
    if not is_tensor(array):
        return array.view(np.uint8)
    if array.device.type != "cpu":
        raise InputError("the mpi back end takes tensors in host memory; use the torch back end")
    return _tensor_bytes(array).numpy()


def _tensor_bytes(array: Flat) -> Flat:
    import torch

    return array.view(torch.uint8) if is_tensor(array) else torch.from_numpy(array.view(np.uint8))


class TorchTransport(Transport):
    """Each exchange is one batch, as NCCL needs. Data is staged if it is on another device."""

    def __init__(self, group: Any = None) -> None:
        import torch
        from torch import distributed

        if not distributed.is_initialized():
            raise InputError("call torch.distributed.init_process_group first")
        self._group = distributed.group.WORLD if group is None else group
        self._global_ranks = distributed.get_process_group_ranks(self._group)
        self.rank, self.ranks = distributed.get_rank(self._group), len(self._global_ranks)
        self._device = torch.device("cpu")
        if "nccl" in distributed.get_backend(self._group):
            self._device = torch.device("cuda", torch.cuda.current_device())
        # NCCL sets a group up in its first call, which all ranks must therefore make.
        distributed.all_reduce(torch.zeros(1, device=self._device), group=self._group)

    def exchange(self, sends: Mapping[int, Flat], receives: Mapping[int, Flat]) -> None:
        from torch import distributed

        targets = {peer: _tensor_bytes(array) for peer, array in receives.items()}
        staged = {peer: target.to(self._device) for peer, target in targets.items()}
        sources = {peer: _tensor_bytes(array).to(self._device) for peer, array in sends.items()}
        batch = [
            distributed.P2POp(operation, tensor, self._global_ranks[peer], self._group)
            for operation, tensors in ((distributed.irecv, staged), (distributed.isend, sources))
            for peer, tensor in tensors.items()
        ]
        for request in distributed.batch_isend_irecv(batch) if batch else ():
            request.wait()
        for peer, target in targets.items():
            if staged[peer] is not target:
                target.copy_(staged[peer])


def open_transport(backend: Backend, group: Any = None) -> Transport:
    """`group` is an MPI communicator or a torch process group; all processes by default."""
    if backend is Backend.LOCAL:
        raise InputError("the local back end has no processes to connect; use mpi or torch")
    require(backend)
    return MpiTransport(group) if backend is Backend.MPI else TorchTransport(group)
