"""A flow carried by unicasts alone, with the workers doing the adding and copying.

A running sum passes through the inputs, and the total then passes through the outputs that lack
it. The order is such that each worker sends to one other only, so one setting of the switch serves
both passes. For an all-reduce this is a ring, and for a multicast or a reduce a chain.
"""

from itertools import pairwise

from tightcut.instances.wafer.flows import Flow


def passes(flow: Flow) -> tuple[list[int], list[int]]:
    """The workers that the running sum visits, and from the last of them the total's way on."""
    inputs, outputs = set(flow.inputs), set(flow.outputs)
    both = sorted(inputs & outputs)
    summing = both[:-1] + sorted(inputs - outputs) + both[-1:]
    return summing, summing[-1:] + sorted(outputs - inputs) + both[:-1]


def can_fall_back(flow: Flow) -> bool:
    return len(flow.inputs) + len(flow.outputs) > 2


def unicasts(flow: Flow) -> list[Flow]:
    hops = dict.fromkeys(hop for visits in passes(flow) for hop in pairwise(visits))
    return [Flow((sender,), (receiver,), flow.size) for sender, receiver in hops]


def extra_traffic(flow: Flow) -> int:
    """What the workers send beyond one message for each input: n - 2 for an all-reduce of n."""
    messages = sum(len(visits) - 1 for visits in passes(flow))
    return max(0, messages - len(flow.inputs)) * flow.size
