"""Train with DistributedDataParallel on certified schedules, by changing one line.

tightcut solve mesh:2x2 --collective allreduce -o allreduce.json
torchrun --nproc-per-node 4 examples/ddp_backend.py allreduce.json
"""

import sys

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

import tightcut

# It was init_process_group("gloo"). Without `use`, a model this small is left to the library.
distributed.init_process_group(tightcut.torch_backend(sys.argv[1], use="always"))

model = DistributedDataParallel(torch.nn.Linear(13, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(20):
    batch = torch.randn(32, 13)
    loss = (model(batch) - batch[:, :1]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
if distributed.get_rank() == 0:
    calls = distributed.group.WORLD.scheduled["allreduce"]
    print(f"the loss is {loss.item():.4f}, after {calls} scheduled allreduces")
distributed.barrier()
distributed.destroy_process_group()
