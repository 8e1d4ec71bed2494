"""`repair`."""

from tightcut.collective.checking import collective_result
from tightcut.collective.plans.checking import plan_of
from tightcut.collective.solving import checked
from tightcut.instances.collective.faults import Texts, remains_of, with_faults
from tightcut.instances.collective.reachability import check_reachable
from tightcut.instances.collective.topology import MAX_NODES, Topology
from tightcut.instances.errors import InputError, option
from tightcut.instances.exact import whole
from tightcut.instances.files import FilePath
from tightcut.reports.collective.design.plan import Plan
from tightcut.reports.collective.design.repaired_plan import RepairedPlan
from tightcut.reports.collective.repair import Repair
from tightcut.reports.collective.result import Result
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective.repair.mending import Limits, mend
from tightcut.solvers.collective.search import MethodName, Options, Search

_MORE_HOPS = 2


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
    if (plan := plan_of(schedule)) is None:
        assert not isinstance(schedule, Plan)
        before = collective_result(schedule)
        faulty = with_faults(before.topology, remove, set_link, remove_link)
        return _repaired(before, faulty, max_height, max_peers, clock)
    faulty = with_faults(plan.topology, remove, set_link, remove_link)
    if len(faulty.ranks) < len(plan.topology.ranks):
        raise InputError(
            "a job needs all its ranks; plan it again on the GPUs that are left, with "
            f"{option('remove')} and degrees that divide them"
        )
    repairs = tuple(
        _repaired(old, faulty, max_height, max_peers, clock.share(1 / (len(plan.results) - done)))
        for done, old in enumerate(plan.results)
    )
    return RepairedPlan(plan.strategy, repairs, plan.assumptions, has_baselines=False, before=plan)


def _repaired(
    before: Result, faulty: Topology, max_height: int | None, max_peers: int | None, clock: Clock
) -> Repair:
    problem, old = before.solution.problem, before.solution.schedule
    assert old is not None
    height, peers = before.height or 1, before.peers or 1
    max_height = height + _MORE_HOPS if max_height is None else max_height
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
    remains = remains_of(problem, faulty)
    check_reachable(remains.problem, "remove")
    search = Search(remains.problem, clock, Options(MethodName.AUTO))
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
