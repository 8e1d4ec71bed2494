"""Which of a collective's certificates are written, and as which program."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial

from tightcut.certificates.collective.counting import (
    MAX_COUNTING_VARIABLES,
    counting_program,
    counting_size,
)
from tightcut.certificates.collective.cut import cut_bound
from tightcut.certificates.collective.heights import height_bound
from tightcut.certificates.collective.peers import peer_cut_bound
from tightcut.certificates.collective.prices import price_bound
from tightcut.certificates.collective.verdict import Verdict, check
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError
from tightcut.reports.collective.design.upgrade import Upgrade
from tightcut.reports.proofs.fabric_programs import by_cut, by_prices, within_height
from tightcut.reports.proofs.files import Bundle
from tightcut.reports.proofs.rounds import add_rounds
from tightcut.reports.proofs.statement import Statement, UnwritableError
from tightcut.reports.text import counted
from tightcut.schedules.collective.solution import Certificate, Solution
from tightcut.schedules.proof_tree import ProofTree


def add_proofs(bundle: Bundle, solution: Solution, verdict: Verdict) -> None:
    """The bound on algbw, and the proof that lower trees are slower if there is one."""
    if solution.rounds:
        add_rounds(bundle, solution.problem, solution.rounds)
        if solution.schedule is None:
            return
    if solution.problem.native_routes:
        solution = _on_any_routes(solution)
    add_bound(bundle, solution, "algbw", verdict)
    if solution.time_proof:
        bundle.left_out.append("the bound on time: no program is stated for it")
    for proof in solution.certificate.heights:
        is_next = proof.height + 1 == verdict.height_bound
        if is_next and height_bound(solution.problem, proof) < (verdict.algbw or 0):
            lower = partial(within_height, solution.problem, proof, None)
            bundle.add_first("height", [("the bound on height", lower)])
            break


def _on_any_routes(solution: Solution) -> Solution:
    """The programs know nothing of native routes, so only what holds without the rule is kept."""
    problem, kept = solution.problem.with_any_routes, solution.certificate

    def bounds_something(certificate: Certificate) -> bool:
        with suppress(CheckError):
            return check(Solution(problem, None, certificate)) is not None
        return False

    if not bounds_something(replace(kept, heights=())):
        kept = replace(kept, prices=None)
    heights = [proof for proof in kept.heights if bounds_something(Certificate(heights=[proof]))]
    return replace(solution, problem=problem, certificate=replace(kept, heights=heights))


def add_bound(
    bundle: Bundle, solution: Solution, name: str, verdict: Verdict | None = None
) -> None:
    """The least bound that can be written. Of equal ones, the cut has the plainest program."""
    problem, certificate, verdict = (
        solution.problem,
        solution.certificate,
        verdict or check(solution),
    )
    if problem.bars_relays:
        bundle.why_none = "no program is stated for schedules without relays"
        return
    running = (solution.schedule, verdict.algbw) if solution.schedule and verdict.algbw else None
    if running and running[0].sends:  # The programs' points are read from trees and routes.
        running = None
    found: list[tuple[Fraction, Callable[[], Statement]]] = []
    if (cut := certificate.cut) is not None:
        fractional, whole = cut_bound(problem.with_any_trees, cut), cut_bound(problem, cut)
        limited = peer_cut_bound(problem, cut) if problem.max_peers else fractional
        found.append((limited, partial(by_cut, problem, cut, running)))
        if whole < fractional:
            found.append((whole, partial(_whole_trees, bundle, problem, whole, None)))
    if (prices := certificate.prices) is not None:
        bound = price_bound(problem, prices, certificate.moats)
        found.append((bound, partial(by_prices, problem, prices, certificate.moats, running)))
    if certificate.counting is not None:
        cutoff, tree = certificate.counting
        found.append((cutoff, partial(_whole_trees, bundle, problem, cutoff, tree)))
    for proof in certificate.heights:
        if problem.max_height is not None and problem.max_height <= proof.height:
            make = partial(within_height, problem, proof, running)
            found.append((height_bound(problem, proof), make))
    if solution.schedule and solution.schedule.sends and verdict.bound:
        # A lower bound than the result's own is for trees, and a step schedule may beat it.
        found = [pair for pair in found if pair[0] >= verdict.bound.value]
    found.sort(key=lambda pair: pair[0])
    bundle.why_none = "the result has no bound on algbw"
    if verdict.bound and all(verdict.bound.value < bound for bound, _ in found):
        bundle.left_out.append(
            f"the bound of {verdict.bound.value} GB/s: it rests on a {verdict.bound.evidence}, "
            "for which no program is stated"
        )
    bundle.add_first(name, [(f"the bound of {bound} GB/s", make) for bound, make in found])


def add_upgrade(bundle: Bundle, upgrade: Upgrade) -> None:
    program, tree = upgrade.refutation
    model = f"the MILP of purchases within the budget that could beat {upgrade.bound} GB/s"
    names = [f"cables[{j}]" for j in range(len(program.variables))]

    def state() -> Statement:
        return Statement(model, "", program, tree or bundle.refute(program), variable_names=names)

    bundle.add_first("upgrade", [("the bound on all plans", state)])


def _whole_trees(
    bundle: Bundle, problem: Problem, cutoff: Fraction, tree: ProofTree | None
) -> Statement:
    if counting_size(problem) > MAX_COUNTING_VARIABLES:
        raise UnwritableError(f"its program has more than {MAX_COUNTING_VARIABLES:,} variables")
    program = counting_program(problem, cutoff)
    trees = counted(problem.trees_per_root or 1, "tree")
    model = f"the MILP of schedules above {cutoff} GB/s with {trees} per root"
    return Statement(model, "", program, bundle.refute(program) if tree is None else tree)
