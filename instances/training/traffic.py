"""A training step as phases of collectives, each on all the groups of its kind at once."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from tightcut.instances.collective.point_to_point import Pattern
from tightcut.instances.collective.problem import Group
from tightcut.instances.errors import InputError, option, quoted
from tightcut.instances.training.layout import Among, Layout, Ranks
from tightcut.instances.training.step import Exchange, Transfer

Together = tuple[Transfer, ...]  # What runs in one phase.


def transfer_name(transfer: Transfer) -> str:
    return f"{transfer.among}-{transfer.exchange}"


def phase_name(phase: Together) -> str:
    return "+".join(map(transfer_name, phase))


def ranks_of(layout: Layout, transfer: Transfer) -> list[Ranks]:
    """The groups. In a pipeline they are pairs: each rank sends to its like in the next stage."""
    if transfer.among is not Among.PP:
        return layout.groups(transfer.among)
    handovers = layout.handovers(backward=transfer.exchange is Exchange.BACKWARD)
    return [pair for stage, onward in handovers for pair in zip(stage, onward, strict=True)]


def call_bytes(layout: Layout, transfer: Transfer) -> Fraction:
    """Of one group in one call. The ranks of a stage divide a handover among them."""
    return transfer.size / (layout.tp if transfer.among is Among.PP else 1)


def step_bytes(layout: Layout, transfer: Transfer) -> Fraction:
    """Of one group in a whole step."""
    return call_bytes(layout, transfer) * transfer.times


def groups_of(layout: Layout, phase: Together) -> list[Group]:
    """Transfer after transfer, each group weighed by its bytes in a step."""
    groups = []
    for transfer in phase:
        name = Pattern.SEND_RECEIVE if transfer.among is Among.PP else transfer.exchange
        size = step_bytes(layout, transfer)
        groups += [Group(str(name), ranks, size) for ranks in ranks_of(layout, transfer)]
    return groups


def gigabytes(layout: Layout, phase: Together) -> Fraction:
    """Of all groups in a step. Over the algbw of the phase, that is its time."""
    each = (step_bytes(layout, one) * len(ranks_of(layout, one)) for one in phase)
    return sum(each, Fraction(0)) / 10**9


def in_phases(
    transfers: Sequence[Transfer], overlaps: Iterable[str], *, must_match: bool = True
) -> list[Together]:
    """One phase for each transfer, except that those of an overlap such as "dp+pp" share one.

    A word of an overlap is a kind of group, or a transfer's whole name.
    """
    phase_of: dict[Transfer, Together] = {}
    for overlap in overlaps:
        words = [word.strip() for word in str(overlap).lower().split("+")]
        present = {name for one in transfers for name in (one.among, transfer_name(one))}
        possible = {*Among, *(f"{among}-{what}" for among in Among for what in Exchange)}
        chosen = tuple(one for one in transfers if {one.among, transfer_name(one)} & {*words})
        place = option("together", quoted(overlap).strip("'"))
        for word in words:
            if word not in (present if must_match else possible):
                known = ", ".join(map(transfer_name, transfers))
                raise InputError(f"{place}: there is no phase {quoted(word)}; there are {known}")
        if must_match and len(chosen) < 2:
            raise InputError(f"{place} names one phase; join two or more with +, as in dp+pp")
        for one in chosen:
            if phase_of.setdefault(one, chosen) != chosen:
                raise InputError(f"{transfer_name(one)} is in two overlaps; join them with +")
    return list(dict.fromkeys(phase_of.get(one, (one,)) for one in transfers))
