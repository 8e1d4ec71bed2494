"""The shape of a model: as much of it as decides what training computes, holds and sends."""

from dataclasses import dataclass
from fractions import Fraction


@dataclass(frozen=True)
class Shape:
    """A stack of equal layers.

    Attributes:
        parameters: All the weights, those of the experts among them.
        flops: The forward pass of one sample.
        activations: The numbers of one sample that pass between two layers.
        tensor_parallel: Whether a layer can be split among ranks.
        expert_parameters: The weights of all the `experts` of all the layers.
        active_experts: To how many of a layer's experts each token goes.
    """

    name: str
    parameters: Fraction
    layers: int
    flops: Fraction
    activations: Fraction
    tensor_parallel: bool = True
    experts: int = 1
    active_experts: int = 1
    expert_parameters: Fraction = Fraction(0)


def transformer(
    name: str, layers: int, hidden: int, sequence: int, experts: int = 1, active_experts: int = 1
) -> Shape:
    """A layer has 4 h^2 weights for attention, and 8 h^2 for each expert or its one dense block.

    A token takes two operations for each weight that it meets, and attention 4 s^2 h a layer.

    >>> round(transformer("gpt-3", 96, 12288, 2048).parameters / 10**9)
    174
    """
    attention, block = 4 * layers * hidden**2, 8 * layers * hidden**2
    flops = 2 * (attention + active_experts * block) * sequence + 4 * layers * sequence**2 * hidden
    return Shape(
        name,
        Fraction(attention + experts * block),
        layers,
        Fraction(flops),
        Fraction(sequence * hidden),
        experts=experts,
        active_experts=active_experts,
        expert_parameters=Fraction(experts * block if experts > 1 else 0),
    )
