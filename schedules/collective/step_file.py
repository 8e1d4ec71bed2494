"""The keys of a solution file that hold a step schedule. docs/formats.md describes them."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from tightcut.instances.errors import CheckError
from tightcut.schedules.collective.schedule import MAIN, MAX_BUFFERS, Schedule, Send
from tightcut.schedules.collective.steps import bits, buffers_in, by_step, members_of

_Index = Annotated[int, msgspec.Meta(ge=0)]
_Buffer = Annotated[int, msgspec.Meta(ge=0, lt=MAX_BUFFERS)]
# The members of a set, as ranges: start, stop and stride.
StoredSet = list[tuple[_Index, _Index, Annotated[int, msgspec.Meta(ge=1)]]]


class StoredSend(msgspec.Struct):
    route: int
    pieces: _Index
    adds: bool = False
    origins: _Index | None = None
    reads: tuple[_Buffer, ...] = (0,)
    writes: tuple[_Buffer, ...] = (0,)


def store_steps(schedule: Schedule) -> dict[str, Any]:
    sets: dict[int, int] = {}

    def stored(send: Send) -> dict[str, Any]:
        keys: dict[str, Any] = {
            "route": send.route,
            "pieces": sets.setdefault(send.pieces, len(sets)),
        }
        if send.adds:
            keys["adds"] = True
        if send.origins:
            keys["origins"] = sets.setdefault(send.origins, len(sets))
        for key, buffers in (("reads", send.reads), ("writes", send.writes)):
            if buffers != MAIN:
                keys[key] = buffers_in(buffers)
        return keys

    steps = [[stored(send) for send in step] for step in by_step(schedule.sends)]
    pieces = [str(share) for share in schedule.pieces]
    return {"pieces": pieces, "sets": [_ranges(mask) for mask in sets], "steps": steps}


def restore_sends(
    steps: Sequence[Sequence[StoredSend]], sets: Sequence[StoredSet], most: int
) -> list[Send]:
    """The sends, if no set has a member of `most` or more."""
    masks = [_mask(ranges, most) for ranges in sets]

    def mask(index: int | None) -> int:
        if index is not None and index >= len(masks):
            raise CheckError(f"there is no set {index}")
        return 0 if index is None else masks[index]

    return [
        Send(
            number,
            send.route,
            mask(send.pieces),
            send.adds,
            mask(send.origins),
            bits(send.reads),
            bits(send.writes),
        )
        for number, step in enumerate(steps)
        for send in step
    ]


def _ranges(mask: int) -> StoredSet:
    """A set as ranges, each as long as it can be.

    >>> _ranges(0b1010100111)
    [(0, 3, 1), (5, 10, 2)]
    """
    ranges: StoredSet = []
    for member in members_of(mask):
        if ranges:
            start, stop, stride = ranges[-1]
            if stop == start + 1 or member - stop + 1 == stride:
                ranges[-1] = start, member + 1, member - stop + 1
                continue
        ranges.append((member, member + 1, 1))
    return ranges


def _mask(ranges: StoredSet, most: int) -> int:
    mask = 0
    for start, stop, stride in ranges:
        if not start < stop <= most or stride > most:
            raise CheckError(f"the range {[start, stop, stride]} is empty, or runs past {most}")
        count = len(range(start, stop, stride))
        mask |= ((1 << stride * count) - 1) // ((1 << stride) - 1) << start  # A geometric series.
    return mask
