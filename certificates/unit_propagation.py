"""Checks that clauses are unsatisfiable, by reverse unit propagation (RUP).

A lemma follows from the clauses before it if assuming it false, and making true each last literal
that a clause has left, ends in a clause with none. The proof is complete when that happens with
nothing assumed. Literals are non-zero integers, and -v is the negation of v.
"""

from collections.abc import Iterable, Sequence

from tightcut.instances.errors import CheckError


def check_unsatisfiable(
    variables: int, clauses: Iterable[Sequence[int]], lemmas: Iterable[Sequence[int]]
) -> None:
    known = _Clauses(variables)
    if not all(known.add(clause) for clause in clauses):
        return
    for number, lemma in enumerate(lemmas):
        if not all(0 < abs(literal) <= variables for literal in lemma):
            raise CheckError(f"lemma {number} of the proof has a variable that the formula lacks")
        if not known.implies(lemma):
            raise CheckError(f"lemma {number} of the proof does not follow")
        if not known.add(lemma):
            return
    raise CheckError("the proof ends without a contradiction")


class _Clauses:
    """A clause is looked at only when one of its first two literals becomes false.

    The lists are indexed by literal, the negative ones from the end.
    """

    def __init__(self, variables: int) -> None:
        self._is_true = [False] * (2 * variables + 1)
        self._watching: list[list[list[int]]] = [[] for _ in self._is_true]

    def add(self, clause: Sequence[int]) -> bool:
        """Take a clause as true. False if that gives a contradiction."""
        if any(self._is_true[literal] for literal in clause):
            return True
        left = [literal for literal in dict.fromkeys(clause) if not self._is_true[-literal]]
        if len(left) < 2:
            return bool(left) and self._propagate(left)
        self._watching[left[0]].append(left)
        self._watching[left[1]].append(left)
        return True

    def implies(self, lemma: Sequence[int]) -> bool:
        if any(self._is_true[literal] or -literal in lemma for literal in lemma):
            return True
        assumed = [-literal for literal in lemma if not self._is_true[-literal]]
        is_consistent = self._propagate(assumed)
        for literal in assumed:
            self._is_true[literal] = False
        return not is_consistent

    def _propagate(self, trail: list[int]) -> bool:
        """Make `trail` true and append what follows from it. False at a contradiction."""
        is_true, watching = self._is_true, self._watching
        for literal in trail:
            is_true[literal] = True
        for literal in trail:
            false = -literal
            clauses, kept = watching[false], list[list[int]]()
            watching[false] = kept
            for position, clause in enumerate(clauses):
                other = clause[0] + clause[1] - false
                if is_true[other]:
                    kept.append(clause)
                    continue
                for index in range(2, len(clause)):
                    if not is_true[-(spare := clause[index])]:
                        clause[0], clause[1], clause[index] = other, spare, false
                        watching[spare].append(clause)
                        break
                else:
                    if is_true[-other]:
                        kept += clauses[position:]
                        return False
                    kept.append(clause)
                    is_true[other] = True
                    trail.append(other)
        return True
