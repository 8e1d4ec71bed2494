"""A user's program, run in every rank: our collectives must equal the library's own."""

import sys

import numpy as np

import tightcut

backend, *files = sys.argv[1:]
if backend == "torch":
    import torch
    from torch import distributed

    distributed.init_process_group("gloo")
else:
    from mpi4py.MPI import COMM_WORLD

ours = tightcut.connect(files, backend=backend, chunks=3)
rank, ranks = ours.rank, ours.ranks


def by_mpi(x, parts):
    total, root_total, spread = np.empty_like(x), np.empty_like(x), x.copy()
    gathered, exchanged = np.empty(ranks * len(x), x.dtype), np.empty(ranks * parts[rank], x.dtype)
    scattered = np.empty(parts[rank], x.dtype)
    COMM_WORLD.Allgather(x, gathered)
    COMM_WORLD.Allreduce(x, total)
    COMM_WORLD.Reduce_scatter(x, scattered, parts)
    COMM_WORLD.Bcast(spread, root=2)
    COMM_WORLD.Reduce(x, root_total, root=1)
    COMM_WORLD.Alltoallv([x, parts], [exchanged, [parts[rank]] * ranks])
    return gathered, total, scattered, spread, root_total, exchanged


def by_torch(x, parts):
    total, root_total, spread = x.clone(), x.clone(), x.clone()
    gathered, exchanged = [x.clone() for _ in parts], x.new_empty(ranks * parts[rank])
    distributed.all_gather(gathered, x)
    distributed.all_reduce(total)
    distributed.broadcast(spread, 2)
    distributed.reduce(root_total, 1)
    distributed.all_to_all_single(exchanged, x, [parts[rank]] * ranks, parts)
    return torch.cat(gathered), total, total.split(parts)[rank], spread, root_total, exchanged


for dtype in ("int32", "int64", "uint8", "float32", "float64"):
    for length in (1, 3, 64, 1009):
        # Eighths add without rounding, in any order.
        x = np.random.default_rng([rank, length]).integers(0, 400, length)
        x = (x / 8 if "float" in dtype else x % 50).astype(dtype)
        x = torch.from_numpy(x) if backend == "torch" else x
        before, parts = (
            x * 1,
            [(r + 1) * length // ranks - r * length // ranks for r in range(ranks)],
        )
        found = [ours.allgather(x), ours.allreduce(x), ours.reduce_scatter(x)]
        found += [ours.broadcast(x, root=2), ours.reduce(x, root=1), ours.alltoall(x)]
        expected = list((by_torch if backend == "torch" else by_mpi)(x, parts))
        if rank != 1:
            assert found.pop(4) is None
            expected.pop(4)
        for own, other in zip([*found, x], [*expected, before], strict=True):
            assert (type(own), own.dtype) == (type(other), other.dtype)
            assert np.array_equal(own, other)

assert ours.allgather(np.ones((2, 3), np.float16)).shape == (2 * ranks, 3)
assert ours.allreduce(np.ones((4, 6))[::2, ::3]).tolist() == [[ranks] * 2] * 2
assert len(ours.allreduce(np.ones(0))) == 0
if backend == "torch":
    assert ours.allreduce(torch.ones(5, dtype=torch.bfloat16)).tolist() == [ranks] * 5
    distributed.barrier()
    distributed.destroy_process_group()
print("equal")
