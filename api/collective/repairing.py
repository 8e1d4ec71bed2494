"""`repair`."""

from dataclasses import replace

from tightcut.collective.plans.checking import plan_or_result
from tightcut.collective.solving import checked
from tightcut.instances.collective.faults import Remains, Texts, remains_of, with_faults
from tightcut.instances.collective.problem import make_problem
from tightcut.instances.collective.reachability import check_reachable
from tightcut.instances.collective.topology import MAX_NODES, Topology
from tightcut.instances.errors import InputError, located, option
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath
from tightcut.instances.training.layout import Layout
from tightcut.instances.training.recovery import Recovery, recovered
from tightcut.instances.training.step import Transfer
from tightcut.instances.training.traffic import Together, groups_of, phase_name, ranks_of
from tightcut.reports.collective.design.plan import Plan, PlannedPhase
from tightcut.reports.collective.design.repaired_plan import RepairedPlan
from tightcut.reports.collective.repair import Repair
from tightcut.reports.collective.result import Result
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective.repair.mending import MORE_HOPS, Limits, mend
from tightcut.solvers.collective.search import MethodName, Options, Search


def repair(
    schedule: Result | Plan | FilePath,
    *,
    remove: Texts = None,
    set_link: Texts = None,
    remove_link: Texts = None,
    max_height: int | None = None,
    max_peers: int | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Repair | RepairedPlan:
    """A proved schedule for the fabric after a fault, which keeps as much of the old as it can.

    A plan that loses a GPU moves its ranks to spares, or else drops their replica.

    Args:
        schedule: A collective's result or a plan, or its file, which is verified first.
        remove: GPUs, hosts and switches, such as "gpu3", "dgx-[01-04]" or "spine*".
        set_link: Links and their rates, such as "gpu9,network=50%" or "leaf0,spine*=25".
        remove_link: Links, such as "leaf0,spine1". In both, "A>B" is one direction.
        max_height: The most hops in a row; by default two more than before, and never fewer.
        max_peers: The most peers of a rank; by default a quarter more, and never fewer.
        time_limit: Seconds, after which the best that has been found is returned.
    """
    clock = Clock.start(time_limit, progress)
    if not (remove or set_link or remove_link):
        raise InputError(
            f"say what has broken, with {option('remove')}, {option('set_link')} or "
            f"{option('remove_link')}"
        )
    before = plan_or_result(schedule)
    faulty = with_faults(before.topology, remove, set_link, remove_link)
    if isinstance(before, Plan):
        return _repaired_plan(before, faulty, max_height, max_peers, clock)
    remains = remains_of(before.solution.problem, faulty)
    check_reachable(remains.problem, "remove")
    return _repaired(before, remains, max_height, max_peers, clock)


def _repaired_plan(
    plan: Plan, faulty: Topology, max_height: int | None, max_peers: int | None, clock: Clock
) -> RepairedPlan:
    recovery = recovered(plan.layout, plan.topology, faulty)
    strategy = plan.strategy.with_replicas(recovery.layout)
    if not strategy.phases:
        raise InputError("one GPU of the job is left, so there is nothing to schedule")
    nodes, work = _positions(plan, recovery), []
    for phase in strategy.phases:
        old = next(old for old in plan.phases if phase[0] in old.transfers)
        with located(phase_name(phase)):
            remains = _remains_of_phase(old, phase, recovery, nodes)
            check_reachable(remains.problem, "remove")
        work.append((old.result, remains))
    repairs = tuple(
        _repaired(*one, max_height, max_peers, clock.share(1 / (len(work) - done)))
        for done, one in enumerate(work)
    )
    return RepairedPlan(
        strategy, repairs, plan.assumptions, has_baselines=False, before=plan, seats=recovery.seats
    )


def _positions(plan: Plan, recovery: Recovery) -> dict[int, int]:
    """The node that takes over each old one's part. A rank's part goes with it to a spare."""
    old, index = plan.topology, recovery.fabric.node_index
    nodes = {old.ranks[rank]: index[str(gpu)] for rank, gpu in recovery.seats.items()}
    taken, job = set(nodes.values()), set(old.ranks[: plan.layout.ranks])
    others = ((node, index.get(name)) for name, node in old.node_index.items() if node not in job)
    return nodes | {node: new for node, new in others if new is not None and new not in taken}


def _remains_of_phase(
    old: PlannedPhase, phase: Together, recovery: Recovery, nodes: dict[int, int]
) -> Remains:
    def kinds(layout: Layout, transfers: Together) -> list[Transfer]:
        return [one for one in transfers for _ in ranks_of(layout, one)]

    problem = old.result.solution.problem
    operations = make_problem(recovery.fabric, groups_of(recovery.layout, phase)).operations
    pairs = enumerate(zip(kinds(recovery.layout, phase), operations, strict=True))
    position = {(kind, operation.members[0]): group for group, (kind, operation) in pairs}
    groups = {}
    for group, kind in enumerate(kinds(old.layout, old.transfers)):
        first = next((nodes[v] for v in problem.operations[group].members if v in nodes), None)
        if first is not None and (kind, first) in position:
            groups[group] = position[kind, first]
    return Remains(replace(problem, topology=recovery.fabric, operations=operations), nodes, groups)


def _repaired(
    before: Result, remains: Remains, max_height: int | None, max_peers: int | None, clock: Clock
) -> Repair:
    problem, old = before.solution.problem, before.solution.schedule
    assert old is not None
    search = Search(remains.problem, clock, Options(MethodName.AUTO))
    height, peers = before.height or 1, before.peers or 1
    max_height = height + MORE_HOPS if max_height is None else max_height
    max_peers = peers + peers // 4 if max_peers is None else max_peers
    limits = Limits(
        min(
            whole(max_height, option("max_height"), height, MAX_NODES),
            problem.max_height or MAX_NODES,
        ),
        min(
            whole(max_peers, option("max_peers"), peers, MAX_NODES), problem.max_peers or MAX_NODES
        ),
    )
    solution, kept, why_new = mend(search, remains, old, limits)
    after = checked(search, solution)
    return Repair(
        after.solution,
        after.verdict,
        after.effort,
        before=before,
        kept=kept,
        lost_groups=tuple(g for g in range(len(problem.operations)) if g not in remains.groups),
        _why_new=why_new,
    )
