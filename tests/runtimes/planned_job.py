"""Work for `run_ranks`: a job with the groups of a plan, on Gloo and then on the plan."""

import os

import numpy as np
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from training import losses

import tightcut


def step():
    """TP 2 and DP 4 in Megatron's order, with EP 2 within DP."""
    rank = distributed.get_rank()
    mesh = init_device_mesh("cpu", (4, 2), mesh_dim_names=("dp", "tp"))
    groups = {name: mesh.get_group(name) for name in ("tp", "dp")}
    for name, listed in (
        ("ep", [[0, 2], [1, 3], [4, 6], [5, 7]]),
        ("other", [[0, 7], [1, 2, 3, 4, 5, 6]]),
    ):
        groups[name], _ = distributed.new_subgroups_by_enumeration(listed)
    x = (torch.arange(48.0) * (rank + 1)) % 11
    distributed.all_reduce(summed := x.clone(), group=groups["tp"])
    distributed.all_to_all_single(routed := torch.empty_like(x), x, group=groups["ep"])
    distributed.reduce_scatter_tensor(shard := x.new_empty(12), x, group=groups["dp"])
    distributed.all_gather_into_tensor(whole := torch.empty_like(x), shard, group=groups["dp"])
    distributed.all_reduce(unplanned := x.clone(), group=groups["other"])
    trained = losses(lambda model: fully_shard(nn.Sequential(model), mesh=mesh["dp"]))
    ran = {
        name: np.array(sorted(map(str, getattr(g, "scheduled", [])))) for name, g in groups.items()
    }
    data = torch.cat([summed, routed, shard, whole, unplanned]).numpy()
    return {"data": data, "losses": np.array(trained)} | ran


def work(request, _):
    found = {f"gloo {name}": value for name, value in step().items()}
    distributed.barrier()
    distributed.destroy_process_group()
    backend = tightcut.torch_backend(request["plan"], use="always")
    place = {"rank": int(os.environ["RANK"]), "world_size": 8}
    distributed.init_process_group(backend, f"file://{request['store']}", **place)
    return found | step()
