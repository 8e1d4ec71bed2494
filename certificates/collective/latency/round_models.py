"""The two models that proofs about steps and rounds are checked against. Both are trusted.

The order of their variables and rows is part of the file format.
"""

from collections import defaultdict
from itertools import pairwise, product
from typing import NamedTuple

from tightcut.certificates.cnf import Formula
from tightcut.certificates.collective.latency.synchronous import Shard, Synchronous, TooLargeError
from tightcut.schedules.collective.rounds import Budget
from tightcut.schedules.collective.schedule import Route
from tightcut.schedules.linear_program import Exact, LinearProgram

MAX_TERMS = 3_000_000  # About the most that a model may have. Each is a Python object.

_Use = tuple[int, tuple[int, int]]  # A step and a link.


def rounds_program(model: Synchronous, steps: int, budget: Budget | None = None) -> LinearProgram:
    """Minimise the rounds, under conditions that every schedule meets. Variable s is r[s].

    n[k, s, p] chunks of shard k take route p in step s, and a link's add up to at most its rate
    times r[s]. Each chunk follows a path to each sink, so these add up to a flow within n that
    waits at ranks from step to step. Counting by shard leaves no symmetry among the chunks.

    Without a budget it is the linear program for one chunk that may be divided at will.
    """
    _check_size(sum(len(shard.sinks) for shard in model.shards) * len(model.routes) * steps**2)
    program, chunks, whole = LinearProgram(), budget.chunks if budget else 1, budget is not None
    longest = budget.rounds if budget else len(model.shards) * len(model.routes)
    rounds = [program.add_variable(0, longest, cost=1, integer=whole) for _ in range(steps)]
    loads: dict[_Use, dict[int, Exact]] = defaultdict(dict)
    for shard in model.shards:
        sent = {
            m: program.add_variable(0, chunks, integer=whole) for m in model.moves(shard, steps)
        }
        for (step, route), variable in sent.items():
            for link in pairwise(route):
                loads[step, link][variable] = 1
        for sink in shard.sinks:
            flow = sent
            if len(shard.sinks) > 1:
                moves = model.moves(Shard(shard.source, (sink,)), steps)
                flow = {move: program.add_variable(0, chunks) for move in moves}
                for move, variable in flow.items():
                    program.add_row({variable: 1, sent[move]: -1}, upper=0)
            program.add_row({x: 1 for (_, p), x in flow.items() if p[-1] == sink}, lower=chunks)
            for rank, last in sorted({(p[0], s) for s, p in flow if p[0] != shard.source}):
                left = {x: 1 for (s, p), x in flow.items() if p[0] == rank and s <= last}
                came = {x: -1 for (s, p), x in flow.items() if p[-1] == rank and s < last}
                program.add_row(left | came, upper=0)
    for (step, link), terms in loads.items():
        program.add_row(terms | {rounds[step]: -model.rates[link]}, upper=0)
    return program


class ChunkClauses(NamedTuple):
    """The exact problem, with its counting left open.

    At most one literal of each list in `once` is true, and of those in `loads` as many as the link
    carries in the step. `sends` has the variable for a shard, a chunk, a step and a route.
    """

    formula: Formula
    sends: dict[tuple[int, int, int, Route], int]
    once: list[list[int]]
    loads: dict[_Use, list[int]]


def chunk_clauses(model: Synchronous, chunks: int, steps: int) -> ChunkClauses:
    """A rank sends only what it has received in an earlier step, and each sink receives all.

    No schedule needs to bring a chunk to a rank twice.
    """
    _check_size(len(model.shards) * chunks * len(model.routes) * steps**2)
    stated = ChunkClauses(formula := Formula(), {}, [], defaultdict(list))
    for number, shard in enumerate(model.shards):
        moves = sorted(model.moves(shard, steps))
        for chunk in range(chunks):
            arrivals: dict[int, list[tuple[int, int]]] = defaultdict(list)
            for step, route in moves:
                send = formula.variable("send", number, chunk, step, *route)
                stated.sends[number, chunk, step, route] = send
                arrivals[route[-1]].append((step, send))
                for link in pairwise(route):
                    stated.loads[step, link].append(send)
                if route[0] != shard.source:
                    formula.add(-send, formula.variable("has", number, chunk, step, route[0]))
            for step, rank in sorted({(s, p[0]) for s, p in moves if p[0] != shard.source}):
                has = formula.variable("has", number, chunk, step, rank)
                formula.add(-has, *(send for when, send in arrivals[rank] if when < step))
            for sink in shard.sinks:
                formula.add(*(send for _, send in arrivals[sink]))
            stated.once.extend([send for _, send in own] for own in arrivals.values())
    return stated


def rounds_formula(model: Synchronous, budget: Budget) -> Formula:
    """Clauses that have a solution exactly if there is a schedule within the budget."""
    chunks, steps, rounds = budget
    formula, _, once, loads = chunk_clauses(model, chunks, steps)
    _check_size(rounds * len(loads))
    for number, sends in enumerate(once):
        formula.at_most(("once", number), 1, [(send, 1) for send in sends])
    # Step s lasts for as many rounds as it has true variables, and the true ones come first.
    lasts = {own: formula.variable("lasts", *own) for own in product(range(steps), range(rounds))}
    for step, later in product(range(steps), range(1, rounds)):
        formula.add(-lasts[step, later], lasts[step, later - 1])
    formula.at_most("rounds", rounds, [(variable, 1) for variable in lasts.values()])
    for (step, link), sends in loads.items():
        # A round that the step does not last for takes up the room that it would have added.
        room = [min(len(sends), int(model.rates[link] * count)) for count in range(rounds + 1)]
        unused = [(-lasts[step, i], b - a) for i, (a, b) in enumerate(pairwise(room)) if b > a]
        formula.at_most((step, link), room[-1], [*((send, 1) for send in sends), *unused])
    return formula


def _check_size(terms: int) -> None:
    if terms > MAX_TERMS:
        raise TooLargeError(f"the model of steps and rounds has over {MAX_TERMS:,} terms")
