"""The proofs about steps and rounds: proof trees as VIPR, and lemmas as DRAT and LRAT."""

from tightcut.certificates.collective.latency.round_models import rounds_formula, rounds_program
from tightcut.certificates.collective.latency.synchronous import Synchronous
from tightcut.instances.collective.problem import Problem
from tightcut.reports.proofs.clausal import as_clausal
from tightcut.reports.proofs.files import Bundle, Proof
from tightcut.reports.proofs.statement import Statement
from tightcut.schedules.collective.rounds import RoundsClaim


def add_rounds(bundle: Bundle, problem: Problem, claim: RoundsClaim) -> None:
    model, steps = Synchronous(problem), claim.budget.steps
    for budget, tree, lemmas in claim.refutations:
        name = "none-" + "-".join(map(str, budget))
        if budget.steps < model.least_steps:
            bundle.left_out.append(f"that there is none with {budget}: it is a count of hops")
        elif tree:
            program = rounds_program(model, budget.steps, budget)
            words = f"the MILP that schedules with {budget} meet, but for the sum of their rounds"
            bundle.add_statement(name, Statement(words, "the sum of the rounds", program, tree))
        else:
            formula, words = rounds_formula(model, budget), f"the schedules with {budget}"
            comment = f"Written by tightcut. The solutions are {words}."
            texts = as_clausal([comment], len(formula.variables), formula.clauses, lemmas)
            bundle.add(Proof(name, words, "it has no solution"), texts._asdict())
    if claim.relaxation:
        words, program = f"the LP of schedules in {steps} steps", rounds_program(model, steps)
        statement = Statement(words, "the rounds per chunk", program, claim.relaxation)
        bundle.add_statement("rounds", statement)
