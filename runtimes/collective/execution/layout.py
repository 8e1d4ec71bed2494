"""Where each member's input and output lie within a message of a given length."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise

from tightcut.instances.collective.point_to_point import Pattern
from tightcut.instances.collective.problem import Collective, Operation, Problem
from tightcut.instances.errors import InputError
from tightcut.instances.exact import common_scale
from tightcut.runtimes.collective.execution.program import Span


def message_lengths(problem: Problem, length: int) -> list[int]:
    """The elements in each group's message, if the largest has `length`."""
    largest = max(operation.size for operation in problem.operations)
    return [-(-length * operation.size // largest) for operation in problem.operations]


def divide(span: Span, weights: Sequence[int], total: int | None = None) -> list[Span]:
    """Consecutive parts in proportion to `weights`. Each boundary is rounded down.

    >>> divide(Span(0, 10), [1, 2])
    [Span(offset=0, length=3), Span(offset=3, length=7)]
    """
    total = total or sum(weights)
    bounds = (span.offset + span.length * done // total for done in accumulate(weights, initial=0))
    return [Span(start, end - start) for start, end in pairwise(bounds)]


def divide_by_shares(span: Span, shares: Iterable[Fraction]) -> list[Span]:
    """Consecutive parts, each that share of the span."""
    return divide(span, *common_scale(shares))


def exchange_blocks(operation: Operation, length: int) -> list[list[Span]]:
    """For all-to-all, the part of each member's input that goes to each member."""
    members = range(len(operation.members))
    whole = Span(0, length)
    return [divide_by_shares(whole, (operation.demand(i, j) for j in members)) for i in members]


def input_spans(operation: Operation, length: int) -> list[Span]:
    """The part of the message that each member holds at the start."""
    if operation.collective is Collective.ALLTOALL:
        return [Span(0, sum(row[-1])) for row in exchange_blocks(operation, length)]
    if operation.collective in (Collective.ALLGATHER, Collective.BROADCAST):
        return divide_by_shares(Span(0, length), operation.shards_or_equal)
    return [Span(0, length)] * len(operation.members)


def length_of_inputs(operation: Operation, sizes: Sequence[int]) -> int:
    """The length of the message of which the members hold these numbers of elements."""
    is_joined = operation.collective is Collective.ALLGATHER or operation.pattern is Pattern.GATHER
    length = sum(sizes) if is_joined else max(sizes)
    for rank, (size, span) in enumerate(zip(sizes, input_spans(operation, length), strict=True)):
        # As in MPI, all ranks pass a buffer to a broadcast, and only the root's is read.
        is_read = span.length or operation.collective is not Collective.BROADCAST
        if is_read and size != span.length:
            raise InputError(
                f"input {rank} has {size} elements; a message of {length} needs {span.length}"
            )
    return length


def output_spans(operation: Operation, length: int) -> list[Span]:
    """The part of the message that each member of a tree collective holds at the end."""
    if operation.collective in (Collective.REDUCE_SCATTER, Collective.REDUCE):
        return divide_by_shares(Span(0, length), operation.shards_or_equal)
    return [Span(0, length)] * len(operation.members)
