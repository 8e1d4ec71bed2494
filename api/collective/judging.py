"""`check`: a schedule that its user has built, judged like any other."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Unpack

from tightcut.certificates.collective.verdict import best_bound, check_limits
from tightcut.collective.solving import checked
from tightcut.collective.stating import ProblemOptions, state_problem
from tightcut.instances.collective.loading import TopologySource
from tightcut.instances.errors import CheckError
from tightcut.reports.collective.result import Result
from tightcut.schedules.collective import named
from tightcut.schedules.collective.numbering import number_schedule
from tightcut.schedules.collective.solution import Certificate
from tightcut.schedules.given import GIVEN, faults_of
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.collective import methods
from tightcut.solvers.collective.graphs.moats import moats_for
from tightcut.solvers.collective.limits.least_height import bound_height
from tightcut.solvers.collective.search import Options, Search


def check(
    topology: TopologySource,
    schedule: Iterable[Any] | None,
    collective: str | None = None,
    *,
    certificate: named.Certificate | None = None,
    prove: bool = True,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """Your own schedule, checked in exact arithmetic and set against a proved bound.

    The schedule is kept as it is. If it or the certificate is wrong, `CheckError` says where.

    Args:
        schedule: Trees or networkx digraphs, and for an all-to-all routes; or the sends
            of a step schedule. With None, a certificate is checked alone.
        certificate: Your own evidence for a bound, such as a cut or link prices.
        prove: Whether to search for a bound where the certificate leaves a gap.
        time_limit: Seconds for that search. The other arguments are as for `solve`.

    >>> import networkx as nx
    >>> from tightcut import Tree
    >>> ring = [Tree(r, [[(r + step) % 4 for step in range(4)]]) for r in range(4)]
    >>> fabric = nx.cycle_graph(4)
    >>> nx.set_edge_attributes(fabric, 30, "bandwidth")
    >>> check(fabric, ring, "allgather")
    <Result: allgather, feasible, algbw 40, bound 80>
    """
    clock = Clock.start(time_limit, progress)
    problem = state_problem(topology, collective, **options)
    return judge(Search(problem, clock, Options(GIVEN)), schedule, certificate, prove=prove)


def judge(
    search: Search,
    schedule: Iterable[Any] | None,
    certificate: named.Certificate | None = None,
    *,
    prove: bool = True,
) -> Result:
    """`check`, on a search that has nothing yet."""
    problem, evidence, proved = search.problem, Certificate(), None
    if schedule is None and certificate is None:
        raise CheckError("there is neither a schedule nor a certificate to check")
    with search.effort.timing("check"):
        given = None if schedule is None else number_schedule(schedule, problem)
        if given is not None:
            check_limits(problem, given, search.usage_of(given))
            search.offer(given)
        if certificate is not None:
            with faults_of("the certificate"):
                evidence = named.number_certificate(certificate, problem.topology)
                if evidence.prices and not evidence.moats:
                    evidence = replace(evidence, moats=moats_for(problem, evidence.prices))
                proved = best_bound(problem, evidence)
    if prove and (proved is None or proved.value > search.algbw):
        evidence = _strengthened(search, evidence)
    solution = replace(search.solution, schedule=given, certificate=evidence)
    return checked(search, solution)


def _strengthened(search: Search, given: Certificate) -> Certificate:
    """The stronger of each part: the user's, or what a search finds."""
    search.add_cut(given.cut)
    search.add_prices(given.prices, given.moats)
    if given.counting is not None:
        search.add_counting_proof(given.counting)
    with methods.from_limiting_cut(search):
        if search.best is None or search.best.sends:
            methods.tighten_bound(search)
        else:
            methods.certify(search, improve=False)
            bound_height(search)
    found = search.certificate
    return replace(found, heights=[*given.heights, *found.heights])
