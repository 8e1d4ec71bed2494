"""Use a certified schedule on your own arrays.

tightcut solve mesh:2x2 --collective allreduce -o allreduce.json
mpiexec -n 4 python examples/mpi_collectives.py allreduce.json
"""

import sys

import numpy as np

import tightcut

communicator = tightcut.connect(sys.argv[1], backend="mpi")
total = communicator.allreduce(np.full((3, 5), communicator.rank))
if communicator.rank == 0:
    print(f"the ranks add up to {total[0, 0]}")
