"""What one rank computes, holds and sends in a training step. Numbers take two bytes.

The figures are those of the pipeline stage with the most layers, which sets the pace.
"""

from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.errors import InputError
from tightcut.instances.training.layout import Among, Layout
from tightcut.instances.training.model import Shape

BYTES_PER_NUMBER = 2
_OPTIMISER_BYTES = 12  # Adam's two moments and its copy of a weight, in single precision.
_PASSES = 3  # The backward pass computes twice as much as the forward one.
_PER_LAYER = 4  # Megatron's all-reduces, or the experts' all-to-alls: two in each pass.


class Sharding(StrEnum):
    """What replicas divide among them: nothing, the optimiser, the gradients too, or everything."""

    DDP = "ddp"
    ZERO1 = "zero1"
    ZERO2 = "zero2"
    FSDP = "fsdp"


# For each weight: the bytes that every replica holds, and those that the replicas divide.
STATE_BYTES = {
    Sharding.DDP: (2 * BYTES_PER_NUMBER + _OPTIMISER_BYTES, 0),
    Sharding.ZERO1: (2 * BYTES_PER_NUMBER, _OPTIMISER_BYTES),
    Sharding.ZERO2: (BYTES_PER_NUMBER, BYTES_PER_NUMBER + _OPTIMISER_BYTES),
    Sharding.FSDP: (0, 2 * BYTES_PER_NUMBER + _OPTIMISER_BYTES),
}


class Exchange(StrEnum):
    """The collectives, and the handovers from one stage of a pipeline to the next."""

    ALLREDUCE = "allreduce"
    ALLGATHER = "allgather"
    REDUCE_SCATTER = "reduce-scatter"
    ALLTOALL = "alltoall"
    FORWARD = "forward"
    BACKWARD = "backward"


# Where every link has an equal opposite, these take as long as their mirror images.
MIRRORS = {Exchange.REDUCE_SCATTER: Exchange.ALLGATHER, Exchange.BACKWARD: Exchange.FORWARD}


class Transfer(NamedTuple):
    """Every group of a kind does this at once, `times` in a step.

    `size` is in bytes, as nccl-tests counts: the whole of an allgather, and what one rank sends in
    an all-to-all. For a handover it is the activations, which each rank of the stage has whole.
    """

    among: Among
    exchange: Exchange
    size: Fraction
    times: int


@dataclass(frozen=True)
class Step:
    """Each replica takes `batch` samples, in so many `microbatches`.

    A stage holds `chunks` separate runs of layers: with more than one, the pipeline is circular.
    """

    shape: Shape
    layout: Layout
    batch: int
    microbatches: int = 1
    sharding: Sharding = Sharding.DDP
    chunks: int = 1

    def check(self) -> None:
        """Refuse a layout into which the model cannot be divided."""
        shape, layout = self.shape, self.layout
        if layout.pp > shape.layers:
            raise InputError(f"{shape.layers} layers cannot fill {layout.pp} stages; lower PP")
        if layout.tp > 1 and not shape.tensor_parallel:
            raise InputError("the layers of this model cannot be split; use a tensor degree of 1")
        if shape.experts % layout.ep:
            has = f"{shape.experts} experts" if shape.experts > 1 else "no experts"
            raise InputError(f"the model has {has}, which EP = {layout.ep} cannot divide")

    @property
    def layers(self) -> int:
        return -(-self.shape.layers // self.layout.pp)

    @property
    def flops(self) -> Fraction:
        return _PASSES * self.batch * self.shape.flops * self._share

    @property
    def bubble(self) -> Fraction:
        """The time for which a stage is idle, as a part of that for which it works.

        A microbatch returns to a stage after PP turns at the soonest. So with u microbatches and v
        chunks a pass takes v max(u, PP) + min(u, PP) - 1 turns, of which a stage works for v u.
        """
        fewer, more = sorted([self.microbatches, self.layout.pp])
        return Fraction(self.chunks * more + fewer - 1, self.chunks * self.microbatches) - 1

    @property
    def memory(self) -> Fraction:
        """The bytes of weights, gradients and optimiser state. Activations are not counted."""
        whole, divided = STATE_BYTES[self.sharding]
        each = (
            weights * (whole + Fraction(divided, self.layout.size(among)))
            for among, weights in self._weights().items()
        )
        return sum(each, Fraction(0))

    def transfers(self) -> list[Transfer]:
        """Those that move data. Sharded gradients cannot wait for the last microbatch."""
        shape, layout, parts = self.shape, self.layout, self.microbatches
        activations = shape.activations * BYTES_PER_NUMBER * self.batch / parts
        routed = activations * shape.active_experts / layout.tp
        found = [
            Transfer(Among.TP, Exchange.ALLREDUCE, activations, _PER_LAYER * self.layers * parts),
            Transfer(Among.EP, Exchange.ALLTOALL, routed, _PER_LAYER * self.layers * parts),
            Transfer(Among.PP, Exchange.FORWARD, activations, self.chunks * parts),
            Transfer(Among.PP, Exchange.BACKWARD, activations, self.chunks * parts),
        ]
        gathers = 2 * parts if self.sharding is Sharding.FSDP else 1  # FSDP: before every pass.
        scatters = parts if self.sharding in (Sharding.ZERO2, Sharding.FSDP) else 1
        for among, weights in self._weights().items():
            size = weights * BYTES_PER_NUMBER
            if self.sharding is Sharding.DDP:
                found.append(Transfer(among, Exchange.ALLREDUCE, size, 1))
            else:
                found.append(Transfer(among, Exchange.REDUCE_SCATTER, size, scatters))
                found.append(Transfer(among, Exchange.ALLGATHER, size, gathers))
        return [one for one in found if one.size and layout.size(one.among) > 1]

    @property
    def _share(self) -> Fraction:
        return Fraction(self.layers, self.shape.layers * self.layout.tp)

    def _weights(self) -> dict[Among, Fraction]:
        """Those of a rank, by the group that holds the same ones."""
        divided = self.shape.expert_parameters if self.layout.ep > 1 else Fraction(0)
        return {
            Among.DP: (self.shape.parameters - divided) * self._share,
            Among.EXPERT_DP: divided * self._share / self.layout.ep,
        }
