"""Writes clauses as DIMACS, and lemmas that refute them as DRAT and as LRAT.

Every lemma follows by reverse unit propagation, so the lemmas are a DRAT proof as they stand. LRAT
also lists, for each, the clauses that become unit, in order, and the one that then fails. Those
hints are found here by propagating again. Lemmas that the contradiction does not need are dropped.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tightcut.instances.errors import CheckError


class Refuted(NamedTuple):
    cnf: str
    drat: str
    lrat: str


class _Lemma(NamedTuple):
    literals: Sequence[int]
    hints: Sequence[int]


def as_clausal(
    comments: Iterable[str],
    variables: int,
    clauses: Iterable[Sequence[int]],
    lemmas: Iterable[Sequence[int]],
) -> Refuted:
    """Raise `CheckError` unless the lemmas refute the clauses.

    >>> as_clausal([], 2, [[1, 2], [1, -2], [-1, 2], [-1, -2]], [[1]]).lrat.splitlines()
    ['5 1 0 1 2 0', '6 0 5 3 4 0']
    """
    stated = [list(dict.fromkeys(clause)) for clause in clauses]
    derived = _with_hints(stated, lemmas)
    needed = {max(derived)}
    for number in reversed(derived):
        if number in needed:
            needed.update(derived[number].hints)
    kept = [number for number in derived if number in needed]
    renumbered = {old: new for new, old in enumerate(kept, len(stated) + 1)}
    cnf = [f"c {comment}\n" for comment in comments] + [f"p cnf {variables} {len(stated)}\n"]
    drat, lrat = [], []
    for number in kept:
        literals, hints = derived[number]
        drat.append(_line(literals))
        lrat.append(_line([renumbered[number], *literals, 0, *map(renumbered.get, hints, hints)]))
    return Refuted("".join([*cnf, *map(_line, stated)]), "".join(drat), "".join(lrat))


def _line(numbers: Iterable[object]) -> str:
    return " ".join(map(str, [*numbers, 0])) + "\n"


def _with_hints(clauses: list[list[int]], lemmas: Iterable[Sequence[int]]) -> dict[int, _Lemma]:
    """The lemmas by their numbers, which follow those of the clauses. The last one is empty."""
    known, derived = _Propagator(), dict[int, _Lemma]()
    failed = next(filter(None, map(known.add, clauses)), None)
    for number, lemma in enumerate(lemmas):
        if failed:
            break
        literals = list(dict.fromkeys(lemma))
        if not known.is_satisfied(literals):
            if (hints := known.hints_for(literals)) is None:
                raise CheckError(f"lemma {number} of the proof does not follow")
            derived[len(known.clauses)] = _Lemma(literals, hints)
            failed = known.add(literals)
    if not failed:
        raise CheckError("the proof ends without a contradiction")
    derived[max(len(known.clauses), len(clauses) + 1)] = _Lemma((), known.explain(failed, ()))
    return derived


class _Propagator:
    """Unit propagation with two watched literals, which remembers why each literal is true."""

    def __init__(self) -> None:
        self.clauses: list[list[int]] = [[]]  # Numbered from 1, as in LRAT.
        self._reason: dict[int, int] = {}  # The clause that made a literal true; 0 if assumed.
        self._watching = defaultdict[int, list[int]](list)

    def is_satisfied(self, clause: Sequence[int]) -> bool:
        return any(literal in self._reason or -literal in clause for literal in clause)

    def add(self, clause: Sequence[int]) -> int | None:
        """Take a clause as true. If some clause is then false, return its number."""
        number, reason = len(self.clauses), self._reason
        ordered = sorted(clause, key=lambda literal: -literal in reason)
        self.clauses.append(ordered)
        if self.is_satisfied(clause):
            return None
        if not ordered or -ordered[0] in reason:
            return number
        if len(ordered) == 1 or -ordered[1] in reason:
            reason[ordered[0]] = number
            return self._propagate([ordered[0]])
        self._watching[ordered[0]].append(number)
        self._watching[ordered[1]].append(number)
        return None

    def hints_for(self, lemma: Sequence[int]) -> list[int] | None:
        trail = [-literal for literal in lemma if -literal not in self._reason]
        self._reason.update(dict.fromkeys(trail, 0))
        failed = self._propagate(trail)
        hints = self.explain(failed, lemma) if failed else None
        for literal in trail:
            del self._reason[literal]
        return hints

    def explain(self, failed: int, lemma: Sequence[int]) -> list[int]:
        """The clauses that lead from the lemma's being false to `failed`, each after its causes."""
        hints, seen = [], set(lemma)
        stack = [(failed, iter(self.clauses[failed]))]
        while stack:
            for literal in stack[-1][1]:
                if literal not in seen and -literal in self._reason:
                    seen.add(literal)
                    cause = self._reason[-literal]
                    stack.append((cause, iter(self.clauses[cause])))
                    break
            else:
                hints.append(stack.pop()[0])
        return hints

    def _propagate(self, trail: list[int]) -> int | None:
        """Append to `trail` what follows from it, until a clause fails."""
        reason, watching, clauses = self._reason, self._watching, self.clauses
        for literal in trail:
            false = -literal
            numbers, kept = watching[false], list[int]()
            watching[false] = kept
            for position, number in enumerate(numbers):
                clause = clauses[number]
                other = clause[0] + clause[1] - false
                if other in reason:
                    kept.append(number)
                    continue
                for index in range(2, len(clause)):
                    if -(spare := clause[index]) not in reason:
                        clause[0], clause[1], clause[index] = other, spare, false
                        watching[spare].append(number)
                        break
                else:
                    if -other in reason:
                        kept += numbers[position:]
                        return number
                    kept.append(number)
                    reason[other] = number
                    trail.append(other)
        return None
