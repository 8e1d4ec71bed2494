"""What one part does for one mini-batch. Vertices are positions in the graph's ids."""

from typing import Any, NamedTuple, TypeAlias

# A NumPy array of int64. It goes unnamed so that the checker need not import NumPy.
IndexArray: TypeAlias = Any

NOT_CACHED = -1


class ShuffleIndex(NamedTuple):
    """How the rows that a part holds become the rows of its mixed frontier.

    It sends its rows at the positions `send`: the first `send_counts[0]` to part 0, and so on,
    itself included. Of the rows that arrive, `receive_counts[q]` come from part q, and the i-th
    belongs at position `receive[i]` of the mixed frontier. Gradients take the same way back.
    """

    send: IndexArray
    send_counts: IndexArray
    receive: IndexArray
    receive_counts: IndexArray


class LocalIndex(ShuffleIndex):
    """A shuffle in which every part knows that no row changes parts, so that none need wait."""

    __slots__ = ()


class Block(NamedTuple):
    """One layer's edges. `mixed` is the mixed frontier, and starts with the local one.

    The vertex `mixed[i]` of the local frontier aggregates the rows at the positions
    `sources[offsets[i]:offsets[i + 1]]` of the mixed frontier.
    """

    mixed: IndexArray
    offsets: IndexArray
    sources: IndexArray

    @property
    def local(self) -> IndexArray:
        """The vertices that this layer computes."""
        return self.mixed[: len(self.offsets) - 1]


class Layer(NamedTuple):
    shuffle: ShuffleIndex
    block: Block


class Plan(NamedTuple):
    """Load the features of `inputs`, then shuffle and compute each layer, from the inputs up.

    The features of `inputs[i]` are in the part's cache at `cache_slots[i]`, unless `NOT_CACHED`.
    """

    inputs: IndexArray
    cache_slots: IndexArray
    layers: tuple[Layer, ...]

    @property
    def targets(self) -> IndexArray:
        """The vertices whose outputs this part ends with, in the order of their rows."""
        return self.layers[-1].block.local
