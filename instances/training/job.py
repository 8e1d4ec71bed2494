"""A model and its batch, and whether a layout can train them."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.errors import InputError, option
from tightcut.instances.training.layout import Layout
from tightcut.instances.training.model import Shape
from tightcut.instances.training.step import BYTES_PER_NUMBER, Sharding, Step, Transfer
from tightcut.instances.training.traffic import call_bytes

_GIGABYTE = 10**9


class Workload(NamedTuple):
    """What a plan records of the job that its bytes came from. `memory` is one GPU's GB."""

    name: str
    parameters: int
    batch: int
    microbatch: int
    memory: float
    bubble: float


@dataclass(frozen=True)
class Job:
    """`batch` samples a step over all replicas, `microbatch` at a time, on GPUs of `memory` GB."""

    shape: Shape
    batch: int
    microbatch: int
    memory: Fraction
    heads: int | None = None

    def step(self, layout: Layout, sharding: Sharding) -> Step:
        """Refuse a layout that does not divide the model or the batch, or does not fit."""
        if self.heads and self.heads % layout.tp:
            raise InputError(f"TP = {layout.tp} does not divide the {self.heads} attention heads")
        if self.batch % (layout.dp * self.microbatch):
            raise InputError(
                f"a batch of {self.batch:,} does not divide into {layout.dp:,} replicas with "
                f"microbatches of {self.microbatch}; make {option('global_batch')} a multiple of "
                f"{layout.dp * self.microbatch:,}"
            )
        own = self.batch // layout.dp
        step = Step(self.shape, layout, own, own // self.microbatch, sharding)
        step.check()
        if (needed := self.needed_memory(step)) > self.memory:
            more = "" if sharding is Sharding.FSDP else f"shard more ({option('sharding')}), "
            raise InputError(
                f"the model does not fit: with {sharding} a GPU needs at least "
                f"{float(needed):,.1f} GB, and has {float(self.memory):g} ({option('memory')}); "
                f"{more}raise TP or PP, or use more GPUs"
            )
        return step

    def needed_memory(self, step: Step) -> Fraction:
        """The GB of the model's state, and of the least activations that can be kept.

        Those are the input of each layer, divided among the TP group, for each of the up to PP
        microbatches that the first stage has in flight.
        """
        samples = self.microbatch * min(step.microbatches, step.layout.pp)
        kept = BYTES_PER_NUMBER * self.shape.activations * samples * step.layers / step.layout.tp
        return (step.memory + kept) / _GIGABYTE

    def workload(self, step: Step) -> Workload:
        figures = float(self.needed_memory(step)), float(step.bubble)
        size = round(self.shape.parameters)
        return Workload(self.shape.name, size, self.batch, self.microbatch, *figures)


def nominal_transfers(layout: Layout, sharding: Sharding) -> list[Transfer]:
    """Without a model: the same collectives, with one call of 1 GB in each group."""
    one = Fraction(1)
    shape = Shape("", 2 * one, layout.pp, one, one, experts=layout.ep, expert_parameters=one)
    return [
        each._replace(size=each.size * _GIGABYTE / call_bytes(layout, each), times=1)
        for each in Step(shape, layout, 1, 1, sharding).transfers()
    ]
