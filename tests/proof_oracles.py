"""Readers of VIPR 1.0, DIMACS, DRAT and LRAT, written from the formats' descriptions.

Each raises AssertionError at the first thing that does not follow.
"""

import math
from collections import Counter
from fractions import Fraction

SENSES = {"L": -1, "E": 0, "G": 1}


def holds(left, sense, right):
    return (left - right) * sense >= 0 if sense else left == right


def dominates(one, other):
    (terms, sense, right), (other_terms, other_sense, other_right) = one, other
    if not terms and not holds(0, sense, right):
        return True
    return (
        terms == other_terms
        and sense in (0, other_sense)
        and holds(right, other_sense, other_right)
    )


def check_vipr(text):
    """The range that is proved for the optimum, or "infeas"."""
    words = iter(" ".join(line for line in text.splitlines() if line[:1] != "%").split())

    def after(keyword):
        assert next(words) == keyword
        return next(words)

    def sparse():
        if (count := next(words)) == "OBJ":
            return objective
        return {int(next(words)): Fraction(next(words)) for _ in range(int(count))}

    def constraint():
        names.append(next(words))
        sense, right = SENSES[next(words)], Fraction(next(words))
        return sparse(), sense, right

    def is_whole(terms):
        return all(j in integers and a.denominator == 1 for j, a in terms.items())

    def value(terms, point):
        return sum(a * point.get(j, 0) for j, a in terms.items())

    assert after("VER") == "1.0"
    variables = [next(words) for _ in range(int(after("VAR")))]
    integers = {int(next(words)) for _ in range(int(after("INT")))}
    direction = {"min": 1, "max": -1}[after("OBJ")]
    objective, names = sparse(), []
    count, _ = int(after("CON")), next(words)
    known = [constraint() for _ in range(count)]
    goal = relation = after("RTP")
    if relation == "range":
        goal = tuple(None if "inf" in w else Fraction(w) for w in (next(words), next(words)))
        bound, attained = goal[::direction]
    values = []
    for _ in range(int(after("SOL"))):
        _, point = next(words), sparse()
        assert all(point[j].denominator == 1 for j in integers & point.keys())
        assert all(holds(value(terms, point), sense, right) for terms, sense, right in known)
        values.append(value(objective, point))
    assumed = [set() for _ in known]
    for _ in range(int(after("DER"))):
        claim, rule = constraint(), after("{")
        if rule == "asm":
            assumed.append({len(known)})
        elif rule == "uns":
            first, low, second, high = (int(next(words)) for _ in range(4))
            assert dominates(known[first], claim)
            assert dominates(known[second], claim)
            terms, sense, right = known[low]
            assert (sense, right.denominator, known[high]) == (-1, 1, (terms, 1, right + 1))
            assert is_whole(terms)
            assumed.append(assumed[first] - {low} | assumed[second] - {high})
        else:
            factors, total = sparse(), Counter()
            senses = {known[i][1] * (1 if y > 0 else -1) for i, y in factors.items()} - {0}
            assert len(senses) <= 1
            for i, factor in factors.items():
                total.update({j: factor * a for j, a in known[i][0].items()})
            terms, sense = {j: a for j, a in total.items() if a}, sum(senses)
            right = sum(factor * known[i][2] for i, factor in factors.items())
            if rule != "lin":
                assert (rule, is_whole(terms), abs(sense)) == ("rnd", True, 1)
                right = sense * math.ceil(sense * right)
            assert dominates((terms, sense, right), claim)
            assumed.append(set().union(*(assumed[i] for i in factors)))
        assert after("}") == "-1"
        known.append(claim)
    assert (next(words, None), assumed[-1]) == (None, set())
    assert (len(set(variables)), len(set(names))) == (len(variables), len(names))
    if relation == "infeas":
        assert dominates(known[-1], ({}, 1, 1))
    else:
        assert bound is None or dominates(known[-1], (objective, direction, bound))
        assert attained is None or any(holds(attained, direction, found) for found in values)
    return goal


def numbers(text):
    return [[*map(int, line.split())] for line in text.splitlines() if line[0] not in "cp"]


def read_cnf(text):
    (header,) = (line.split()[2:] for line in text.splitlines() if line.startswith("p cnf "))
    clauses = numbers(text)
    assert len(clauses) == int(header[1])
    assert all(c[-1] == 0 and all(0 < abs(x) <= int(header[0]) for x in c[:-1]) for c in clauses)
    return [set(clause[:-1]) for clause in clauses]


def check_drat(cnf, drat):
    clauses = read_cnf(cnf)
    for *lemma, _ in numbers(drat):
        false = set(lemma)
        while True:
            left = [c - false for c in clauses if not any(-x in false for x in c)]
            if not all(left):
                break
            units = [clause for clause in left if len(clause) == 1]
            assert units
            for (literal,) in units:
                if literal not in false:
                    false.add(-literal)
        clauses.append(set(lemma))
    assert set() in clauses


def check_lrat(cnf, lrat):
    clauses = dict(enumerate(read_cnf(cnf), 1))
    for number, *rest, _ in numbers(lrat):
        lemma, (*units, last) = set(rest[: rest.index(0)]), rest[rest.index(0) + 1 :]
        false = set(lemma)
        assert clauses.keys() >= {*units, last}
        for hint in units:
            left = clauses[hint] - false
            assert len(left) == 1
            false.add(-left.pop())
        assert (clauses[last] <= false, number > max(clauses)) == (True, True)
        clauses[number] = lemma
    assert set() in clauses.values()
