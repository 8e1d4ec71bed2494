"""Average DistributedDataParallel's gradients along a certified schedule.

tightcut solve mesh:2x2 --collective allreduce -o allreduce.json
torchrun --nproc-per-node 4 examples/ddp_hook.py allreduce.json
"""

import copy
import sys

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

import tightcut


def average(communicator, bucket):
    done = torch.futures.Future()
    done.set_result(communicator.allreduce(bucket.buffer()) / communicator.ranks)
    return done


distributed.init_process_group("gloo")  # Or "nccl", with the model on this rank's GPU.
torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Linear(13, 7), torch.nn.Tanh(), torch.nn.Linear(7, 1))
ours, usual = (DistributedDataParallel(copy.deepcopy(network)) for _ in range(2))
ours.register_comm_hook(tightcut.connect(sys.argv[1], backend="torch"), average)

torch.manual_seed(distributed.get_rank())
batch = torch.randn(32, 13)
for model in (ours, usual):
    model(batch).square().mean().backward()
for own, other in zip(ours.parameters(), usual.parameters(), strict=True):
    torch.testing.assert_close(own.grad, other.grad)
if distributed.get_rank() == 0:
    print("the gradients equal those of DDP's own allreduce")
distributed.barrier()
distributed.destroy_process_group()
