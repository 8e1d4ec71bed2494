"""What one rank does in a collective: a list of sends and receives on its own memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Action(IntEnum):
    SEND = 0
    RECEIVE = 1
    RECEIVE_AND_ADD = 2


class Span(NamedTuple):
    """Elements of a rank's memory."""

    offset: int
    length: int


@dataclass(frozen=True)
class Program:
    """The program of a compute node, or of a switch in which trees branch.

    Memory starts as zeros, with the input of group g at `inputs[g]`. Each row of `instructions`
    is (step, action, peer, offset, length). The instructions of one step are independent, and its
    sends are listed first. Between two nodes, the n-th send meets the n-th receive. At the end
    the output of group g is the spans `outputs[g]`, joined in order.

    A send and its receive have the same step. If the program `is_causal`, what a plain receive
    brings cannot be sent until this node is done with that span, as when a sum comes back down a
    tree. Such a receive may be posted at any time.
    """

    memory: int
    instructions: NDArray[np.int64]
    inputs: Mapping[int, Span]
    outputs: Mapping[int, Sequence[Span]]
    is_causal: bool = False
