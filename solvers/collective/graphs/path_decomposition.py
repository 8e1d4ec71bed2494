"""One sender's all-to-all flow, split into weighted routes to its receivers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import pairwise

from tightcut.instances.collective.problem import Operation
from tightcut.instances.collective.topology import Topology
from tightcut.instances.exact import common_scale
from tightcut.schedules.collective.schedule import Route


def split_into_paths(
    topology: Topology,
    operation: Operation,
    sender: int,
    flow: Mapping[int, Fraction],
    rate: Fraction,
) -> Iterator[tuple[Route, Fraction]]:
    """Routes with their shares of the message, for a flow that carries it at `rate`.

    Each receiver's routes are scaled to its exact demand, so a flow that is a little off still
    gives a valid schedule.
    """
    source = operation.members[sender]
    demands = {
        receiver: demand
        for j, receiver in enumerate(operation.members)
        if j != sender and (demand := operation.demand(sender, j))
    }
    amounts, _ = common_scale([*flow.values(), *(demand * rate for demand in demands.values())])
    inflow: dict[int, dict[int, int]] = defaultdict(dict)
    for link, amount in zip(flow, amounts, strict=False):
        inflow[topology.links[link].target][topology.links[link].source] = amount

    for (receiver, demand), wanted in zip(demands.items(), amounts[len(flow) :], strict=True):
        found: list[tuple[Route, int]] = []
        missing = wanted
        while missing and (route := _trace_back(inflow, source, receiver)):
            amount = min(missing, *(inflow[head][tail] for tail, head in pairwise(route)))
            for tail, head in pairwise(route):
                inflow[head][tail] -= amount
            found.append((route, amount))
            missing -= amount
        if not found:
            yield _any_route(topology, source, receiver), demand
        yield from ((route, demand * amount / (wanted - missing)) for route, amount in found)


def _trace_back(inflow: Mapping[int, Mapping[int, int]], source: int, receiver: int) -> Route:
    """A shortest route that still carries flow, or none."""
    onward, queue = {receiver: receiver}, [receiver]
    for node in queue:
        for tail, amount in inflow.get(node, {}).items():
            if amount and tail not in onward:
                onward[tail] = node
                queue.append(tail)
        if source in onward:
            route = [source]
            while route[-1] != receiver:
                route.append(onward[route[-1]])
            return tuple(route)
    return ()


def _any_route(topology: Topology, source: int, receiver: int) -> Route:
    links: dict[int, dict[int, int]] = defaultdict(dict)
    for link in topology.links:
        links[link.target][link.source] = 1
    return _trace_back(links, source, receiver)
