"""The runtimes that a schedule can be exported to: their files, and how to put them to use."""

import json
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from tightcut.instances.collective.problem import Collective, Problem
from tightcut.instances.errors import option, quoted
from tightcut.runtimes.collective.chunks import LimitError
from tightcut.schedules.collective.schedule import Schedule

_ASTRA_NAMES = {
    Collective.ALLGATHER: "all-gather",
    Collective.REDUCE_SCATTER: "reduce-scatter",
    Collective.ALLREDUCE: "all-reduce",
    Collective.ALLTOALL: "all-to-all",
}


class Target(StrEnum):
    MSCCL = "msccl"
    AZURE = "msccl-azure"
    RCCL = "rccl"
    MSCCLPP = "mscclpp"
    CHAKRA = "chakra"
    FORESTCOLL = "forestcoll"


def branching_switch(problem: Problem, schedule: Schedule) -> str | None:
    """The name, in quotes, of a switch in which the schedule copies or adds."""
    starts = {schedule.routes[index][0] for tree in schedule.trees for index in tree.routes}
    starts |= {schedule.routes[send.route][-1] for send in schedule.sends}
    nodes = (problem.topology.nodes[start] for start in sorted(starts))
    return next((quoted(node.name) for node in nodes if not node.is_compute), None)


def check_supported(problem: Problem, schedule: Schedule, target: Target) -> None:
    """Refuse what the target's format cannot say at any size."""
    if target is not Target.MSCCLPP and (switch := branching_switch(problem, schedule)):
        raise LimitError(
            f"in-switch operations: the schedule copies or adds in {switch}, which only mscclpp "
            "can; solve with switches that only forward"
        )
    if target is Target.CHAKRA:
        return
    if target is Target.FORESTCOLL and problem.whole_fabric is None:
        raise LimitError(
            f"collectives: a file holds one collective on all ranks, not {option('groups')}"
        )
    for operation in problem.operations:
        collective = operation.collective
        if operation.demands or (collective.is_divided and len(set(operation.shards_or_equal)) > 1):
            raise LimitError("equal parts: its collectives have no unequal shards or demands")
        if target is Target.FORESTCOLL and (collective.is_rooted or schedule.transfers):
            raise LimitError(f"collectives: its trees cannot describe {collective}")
        if target is Target.FORESTCOLL and schedule.sends:
            raise LimitError("trees: it cannot describe a step schedule")
        if target is Target.MSCCLPP and collective.is_rooted:
            raise LimitError(f"collectives: MSCCL++ plans have no {collective}")


def activation(
    target: Target, paths: Sequence[Path], collective: Collective | None
) -> tuple[dict[str, str], list[str]]:
    """The environment variables that make the runtime use the files, and what else to know.

    The files lie in one folder.
    """
    variables: dict[str, str] = {}
    notes, path = [], paths[0]
    if target is Target.MSCCL:
        variables = {"MSCCL_XML_FILES": ":".join(map(str, paths)), "NCCL_ALGO": "MSCCL,RING,TREE"}
        notes.append("put MSCCL's libnccl first on LD_LIBRARY_PATH")
        if ":" in str(path):
            notes.append("MSCCL splits that variable at colons, so move this to a path without one")
    elif target in (Target.AZURE, Target.RCCL):
        switch = "RCCL_MSCCL_FORCE_ENABLE" if target is Target.RCCL else "NCCL_MSCCL_ENABLE"
        variables = {"MSCCL_ALGO_DIR": str(path.parent), switch: "1"}
        notes.append("keep nothing but such files in that folder: the runtime parses every one")
        if target is Target.RCCL:
            notes.append(
                "from ROCm 7.11, RCCL must be built with MSCCL turned on, and 7.13 has none; "
                "the file is then ignored in silence"
            )
    elif target is Target.MSCCLPP:
        variables = {"MSCCLPP_EXECUTION_PLAN_DIR": str(path.parent)}
        notes.append("that is for the NCCL shim of 0.8; otherwise use ExecutionPlan(path, rank)")
    elif target is Target.CHAKRA:
        name = _ASTRA_NAMES.get(collective or Collective.ALLREDUCE, "all-reduce")
        key = f"{name}-implementation-custom"
        notes.append(f'in the system JSON: "{key}": [{json.dumps(str(path))}]')
        notes.append('and "preferred-dataset-splits": 1, or no rank finishes, with exit status 0')
        if collective not in _ASTRA_NAMES:
            notes.append(
                "ASTRA-sim has no key for this collective, so let the workload issue one "
                "all-reduce; as a workload itself, a trace has one send in flight on each rank"
            )
        notes.append("its bandwidths are GiB/s: divide those in GB/s by 1.073741824")
    return variables, notes
