"""What must hold for a right program to give right results, which its runtime does not check."""

from tightcut.instances.collective.problem import Collective
from tightcut.runtimes.collective.chunks import SCRATCH, Shape
from tightcut.runtimes.collective.msccl.program import Algorithm
from tightcut.runtimes.collective.mscclpp.plan import (
    MAX_MEMORY_IDS,
    MAX_SEMAPHORE_IDS,
    PORT,
    SWITCH,
    Json,
    memory_ids,
    operations_of,
    semaphore_ids,
    shape_of,
)

SIMPLE_ACROSS_HOSTS = (
    "with the Simple protocol, a broadcast or reduce across hosts should hang: the network proxy "
    "and the kernel count its slots differently"
)


def xml_conditions(algorithm: Algorithm, shape: Shape, root: int | None) -> list[str]:
    conditions, protocol = [], algorithm.attributes["proto"]
    if shape.collective.is_rooted:
        which = "its root" if root is None else f"root {root}"
        conditions.append(
            f"every call has {which}: the runtime picks this file for any root, and calls with "
            "another get wrong data"
        )
        if protocol == "Simple":
            conditions.append(f"all ranks are in one host: {SIMPLE_ACROSS_HOSTS}")
    if protocol == "LL128":
        conditions.append("the library allows LL128 on this hardware; elsewhere it corrupts data")
    return conditions


def plan_conditions(plan: Json) -> list[str]:
    conditions, collective = [], shape_of(plan).collective
    remote = [buffer for gpu in plan["gpus"] for buffer in gpu.get("remote_buffers", ())]
    kinds = {channel["channel_type"] for gpu in plan["gpus"] for channel in gpu["channels"]}
    if PORT in kinds:
        conditions.append(
            "each input and output starts at offset 0 of its allocation, or the data is silently "
            "wrong; a tensor from a caching allocator seldom does"
        )
    elif SWITCH in kinds or any(buffer["type"] != SCRATCH for buffer in remote):
        conditions.append(
            "each input and output has the same offset in its allocation on all ranks, or the "
            "data is silently wrong"
        )
    if SWITCH in kinds:
        conditions.append(
            "the GPUs are H100 or later, on NVSwitch, and MSCCL++ allocated the buffers, so that "
            "they can be bound for multicast"
        )
    blocks = (block for gpu in plan["gpus"] for block in gpu["threadblocks"])
    names = {op["name"] for block in blocks for op in operations_of(block)}
    if "glres" in names:
        conditions.append(
            "the elements are not uint8, nor FP8 before sm_100a: the kernel cannot add those in a "
            "switch, and aborts or leaves the sum out"
        )
    if names & {"gstore", "gstorepkt"}:
        conditions.append(
            "MSCCL++ is newer than the release 0.9.0, which has no `gstore` and refuses the plan; "
            "so run it through ExecutionPlan, since the shim that reads a folder of plans is 0.8's"
        )
    if memories := memory_ids(plan):
        ids, most, kind = max(
            (memories, MAX_MEMORY_IDS, "memory"),
            (semaphore_ids(plan), MAX_SEMAPHORE_IDS, "semaphore"),
            key=lambda pool: pool[0] / pool[1],
        )
        conditions.append(
            f"one executor sees at most {most // ids} pairs of buffers: each takes up to "
            f"{ids} of the proxy's {most:,} {kind} ids, which are never given back"
        )
    if plan["protocol"] == "LL" and not plan.get("use_double_scratch_buffer"):
        conditions.append("the ranks meet between launches, which share the packets' scratch")
    if collective is Collective.ALLTOALL:
        conditions.append("it is run through ExecutionPlan: the NCCL shim has no all-to-all")
        return conditions
    conditions.append(
        "under the NCCL shim, every call in its range of sizes is such a multiple, since another "
        "throws; the shim leaves out the range's upper end"
    )
    conditions.append(
        f"under the shim, only communicators of these {len(plan['gpus'])} ranks' layout make such "
        "calls: it picks a plan by size, whatever the ranks"
    )
    if collective is not Collective.ALLGATHER:
        conditions.append("every call is a sum: under the shim, MAX and AVG return sums too")
    return conditions
