"""`check`: a partition that its user has built, judged like any other."""

import os
from collections.abc import Hashable, Iterator, Mapping, Set
from dataclasses import replace
from typing import Any, Unpack

from tightcut.certificates.gnn import verdict
from tightcut.gnn.partitioning import checked, leaving_time_to_check
from tightcut.gnn.stating import ProblemOptions, state_problem
from tightcut.instances.errors import CheckError, InputError, choose, option, quoted, some
from tightcut.instances.exact import whole
from tightcut.instances.gnn.graph import Graph, Integers, packed
from tightcut.instances.gnn.loading import GraphSource
from tightcut.instances.gnn.problem import MAX_SEED, MAX_VERTICES
from tightcut.instances.gnn.vertex_data import load_assignment
from tightcut.reports.gnn.result import Findings, Result
from tightcut.schedules.given import GIVEN, faults_of
from tightcut.schedules.gnn.named import Certificate, number_certificate
from tightcut.schedules.status import Status
from tightcut.solvers.clock import Clock, Progress
from tightcut.solvers.effort import Effort
from tightcut.solvers.gnn.bounds.proving import check_bound_size, prove_bounds
from tightcut.solvers.gnn.search import Bound, PartitionOptions, PartitionSearch


def check(
    graph: GraphSource,
    assignment: Any,
    parts: int,
    *,
    certificate: Certificate | None = None,
    prove: bool = True,
    bound: str = "auto",
    roots: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Unpack[ProblemOptions],
) -> Result:
    """Your own partition, checked and set against a proved bound on the least possible cut.

    The partition is kept as it is. If it or the certificate is wrong, `CheckError` says where.

    Args:
        assignment: The part of each vertex, by id, in order or as a file; or the set of ids in
            each part. With None, a certificate is checked alone.
        certificate: Your own evidence for a bound, such as flows.
        prove: Whether to search for a bound where the certificate leaves a gap.
        time_limit: Seconds for that search. The other arguments are as for `partition`.
    """
    clock, effort = Clock.start(time_limit, progress), Effort()
    seed = whole(seed, "the seed", 0, MAX_SEED)
    roots = None if roots is None else whole(roots, option("roots"), 1, MAX_VERTICES)
    how = PartitionOptions(GIVEN, seed=seed, bound=choose(Bound, bound, "bound"), roots=roots)
    if assignment is None and certificate is None:
        raise CheckError("there is neither an assignment nor a certificate to check")
    with effort.timing("build"):
        weighted = state_problem(graph, parts, seed, clock, **options).weighted
    check_bound_size(weighted.problem, how)
    search = PartitionSearch(weighted, leaving_time_to_check(clock, weighted.problem), how, effort)
    return judge(search, assignment, certificate, prove=prove)


def judge(
    search: PartitionSearch,
    assignment: Any,
    certificate: Certificate | None = None,
    *,
    prove: bool = True,
) -> Result:
    """`check`, on a search that has nothing yet."""
    problem, weighted, effort = search.problem, search.weighted, search.effort
    search.clock.report("checking")
    with effort.timing("check"):
        solution = search.solution
        if assignment is not None:
            part_of = _parts(weighted.graph, assignment, problem.part_count)
            search.offer(part_of)
            solution = replace(solution, parts=packed(part_of))
        if certificate is not None:
            with faults_of("the certificate"):
                evidence = number_certificate(certificate, problem, weighted.graph.position)
            search.offer_proof(evidence)
            solution = replace(solution, certificate=evidence)
        given = Result(solution, verdict.check(solution), effort)
    if not prove or given.status is not Status.FEASIBLE:
        return given
    with effort.timing("solve"):
        prove_bounds(search, improve=False)
    return checked(search, Findings())


def _parts(graph: Graph, given: Any, part_count: int) -> Integers:
    if isinstance(given, str | os.PathLike):  # A file that cannot be read is bad input.
        return load_assignment(graph, given, part_count)
    with faults_of("the assignment"):
        given = list(given) if isinstance(given, Iterator) else given
        if isinstance(given, list | tuple) and given and all(map(_is_part, given)):
            given = _by_id(graph, [(v, part) for part, own in enumerate(given) for v in own])
        elif isinstance(given, Mapping):
            given = _by_id(graph, list(given.items()))
    try:
        return load_assignment(graph, given, part_count)
    except InputError as error:
        raise CheckError(str(error)) from None


def _is_part(item: object) -> bool:
    return isinstance(item, Set | list | tuple | range)


def _by_id(graph: Graph, pairs: list[tuple[object, object]]) -> dict[Hashable, object]:
    """The part of each vertex, if each is listed just once."""
    parts: dict[Hashable, object] = {}
    for stated, part in pairs:
        if (vertex := graph.ids[graph.position(stated)]) in parts:
            raise CheckError(f"{quoted(vertex)} is in part {parts[vertex]}, and again in {part}")
        parts[vertex] = part
    if missing := [vertex for vertex in graph.ids if vertex not in parts]:
        raise CheckError(f"no part has {some(missing)}")
    return parts
