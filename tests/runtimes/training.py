"""Work for `run_ranks`: a user's PyTorch program, run on Gloo and then on our back end."""

import contextlib
import os

import numpy as np
import torch
from torch import distributed, nn
from torch.distributed import ReduceOp
from torch.distributed import _functional_collectives as functional
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.nn.parallel import DistributedDataParallel

import tightcut
from tightcut.collective.running.communicating import Communicator
from tightcut.collective.running.repertoire import Repertoire
from tightcut.runtimes.transports import NcclTransport


def losses(wrap):
    torch.manual_seed(0)
    model = wrap(nn.Sequential(nn.Linear(13, 32), nn.Tanh(), nn.Linear(32, 4)))
    optimizer, found = torch.optim.SGD(model.parameters(), lr=0.1), []
    torch.manual_seed(1 + distributed.get_rank())
    for _ in range(4):
        optimizer.zero_grad()
        (loss := (model(batch := torch.randn(16, 13)) - batch[:, :4]).square().mean()).backward()
        optimizer.step()
        found.append(loss.item())
    return found


def sharded(mesh):
    return lambda model: fully_shard(
        nn.Sequential(fully_shard(model[0], mesh=mesh), model[1:]), mesh=mesh
    )


def collectives():
    rank, found = distributed.get_rank(), []
    for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.int64):
        x = ((torch.arange(24) * (rank + 1)) % 7).to(dtype)
        for op in (ReduceOp.SUM, ReduceOp.MIN, ReduceOp.MAX, ReduceOp.PRODUCT):
            distributed.all_reduce(total := x % 3, op, async_op=True).wait()
            found.append(total)
        distributed.all_gather(parts := [torch.empty_like(x) for _ in range(4)], x)
        distributed.reduce_scatter(part := x.new_empty(6), list(x.chunk(4)))
        distributed.all_to_all_single(exchanged := torch.empty_like(x), x)
        distributed.broadcast(spread := x.view(4, 6).t().clone(), 0)
        distributed.broadcast(other := x.clone(), 2)
        distributed.reduce(reduced := x.clone(), 0)
        found += [*parts, part, exchanged, spread.reshape(-1), other, reduced * (rank == 0)]
    with torch.inference_mode():
        distributed.all_reduce(served := x.bfloat16())
        distributed.all_gather(parts := [torch.empty_like(served) for _ in range(4)], served)
    found += parts
    world = distributed.group.WORLD
    found.append(functional.all_reduce(x, "sum", world) + 0)
    found.append(functional.all_gather_tensor(x, 0, world) + 0)
    found.append(functional.reduce_scatter_tensor(x, "sum", 0, world) + 0)
    distributed.all_gather_object(names := [None] * 4, f"rank {rank}" * rank)
    distributed.all_reduce(large := torch.ones(1 << 16))
    ring = [(distributed.isend, x, 1), (distributed.irecv, got := torch.empty_like(x), -1)]
    batch = [distributed.P2POp(op, tensor, (rank + step) % 4) for op, tensor, step in ring]
    for work in distributed.batch_isend_irecv(batch):
        work.wait()
    return torch.cat([*found, got, large[:3], torch.tensor([len(n) for n in names])]).double()


def program():
    rank = distributed.get_rank()
    pair = [distributed.new_group(ranks) for ranks in ([0, 1], [2, 3])][rank // 2]
    mesh = DeviceMesh("cpu", [[0, 1], [2, 3]], mesh_dim_names=("replicate", "shard"))
    wraps = [
        DistributedDataParallel,
        lambda model: DistributedDataParallel(model, process_group=pair),
        sharded(DeviceMesh("cpu", [0, 1, 2, 3])),
        sharded(mesh),
        lambda model: FullyShardedDataParallel(model, device_id=torch.device("cpu")),
    ]
    found = {"losses": np.array([losses(wrap) for wrap in wraps]), "data": collectives().numpy()}
    groups = {"world": distributed.group.WORLD, "pair": pair, "shard": mesh.get_group("shard")}
    return found | {
        name: np.array(sorted(map(str, getattr(group, "scheduled", []))))
        for name, group in groups.items()
    }


@contextlib.contextmanager
def instead(backend, store):
    """Another default group for the while."""
    place = {"rank": int(os.environ["RANK"]), "world_size": 4}
    distributed.barrier()
    distributed.destroy_process_group()
    distributed.init_process_group(backend, f"file://{store}", **place)
    yield


def work(request, _):
    found = {f"gloo {name}": value for name, value in program().items()}
    # NCCL's transport, with Gloo standing in for NCCL.
    batches = NcclTransport(distributed.group.WORLD, torch.device("cpu"))
    ours = Communicator(Repertoire.load(request["folder"]).for_group(range(4), 4), batches, 3)
    found["batches"] = ours.allreduce(torch.arange(50.0).bfloat16() % 8, op="avg").float().numpy()
    ours = tightcut.connect(f"{request['folder']}/allreduce.json", backend="torch")
    handle = ours.allreduce(torch.full((9,), 60_000.0).half(), op="avg", wait=False)
    found["halves"] = handle.wait().numpy()
    for use in ("always", "faster"):
        with instead(
            tightcut.torch_backend(request["folder"], use=use), f"{request['store']}{use}"
        ):
            found |= {f"{use} {name}": value for name, value in program().items()}
    found["races"] = np.array(len(distributed.group.WORLD._dispatcher.wins))
    return found
