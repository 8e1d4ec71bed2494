"""The certificates behind failures, upgrades and rail designs refuse what is false."""

from fractions import Fraction

import pytest

import tightcut
from tightcut.certificates.collective.flows import FlowProof, RankFlow
from tightcut.certificates.collective.rails import SharedHops, rail_algbw
from tightcut.certificates.collective.upgrades import UpgradeBounds
from tightcut.collective.stating import state_problem
from tightcut.instances.collective.changes import Candidate
from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.rails import RailCluster
from tightcut.schedules.collective.solution import Certificate
from tightcut.solvers.backends.proof_search import prove
from tightcut.solvers.clock import Clock

from fabrics import fabric

# Links 0 and 1 join a and s, and links 2 and 3 join b and s; the even ones lead to s.
PAIR = state_problem(fabric("ab", "s", [("a", "s", 4), ("b", "s", 6)]), "allgather")
TO_A, TO_B = RankFlow(Fraction(8), {2: 4, 1: 4}, 1), RankFlow(Fraction(8), {0: 4, 3: 4}, 1)


def test_true_flows_are_accepted():
    proof = FlowProof(PAIR, [TO_A, TO_B])
    assert proof.attained == proof.attained_after({2: Fraction(4), 3: Fraction(4)}, {}) == 8


@pytest.mark.parametrize(
    ("flows", "cause"),
    [
        ([TO_A], "do not fit"),
        ([TO_A._replace(algbw=Fraction(9)), TO_B], "falls short"),
        ([TO_A._replace(amounts={}), TO_B], "falls short"),
        ([TO_A._replace(amounts={1: 4}), TO_B], "from nowhere"),
        ([TO_A._replace(amounts={3: -4, 0: -4}), TO_B], "negative"),
        ([RankFlow(Fraction(10), {2: 5, 1: 5}, 1), TO_B], "overloads"),
        ([TO_B, TO_A], "falls short"),
    ],
)
def test_false_flows_are_refused(flows, cause):
    with pytest.raises(tightcut.CheckError, match=cause):
        FlowProof(PAIR, flows)


@pytest.mark.parametrize(
    ("changes", "replacements", "cause"),
    [
        ({2: 3, 3: 3}, {}, "no longer fits"),
        ({2: 3, 3: 3}, {0: TO_A, 1: TO_B}, "overloads"),
        ({2: 5}, {}, "two directions"),
    ],
)
def test_flows_must_fit_the_changed_fabric(changes, replacements, cause):
    with pytest.raises(tightcut.CheckError, match=cause):
        FlowProof(PAIR, [TO_A, TO_B]).attained_after(changes, replacements)


def test_a_proof_holds_only_for_its_cutoff():
    limits = UpgradeBounds(PAIR, [Candidate(0, 2, Fraction(1), Fraction(2))], Fraction(3))
    limits.add(Certificate(frozenset([0])))
    proof = prove(limits.program(Fraction(10)), None, Clock()).proof
    assert limits.proved_cutoff(Fraction(10), proof) == 10
    with pytest.raises(tightcut.CheckError):
        limits.proved_cutoff(Fraction(9), proof)
    with pytest.raises(tightcut.CheckError, match="budget"):
        limits.cost([2])


@pytest.mark.parametrize(
    ("share", "hops", "cause"),
    [
        (1, [(0, 1, False), (0, 2, True), (0, 3, True)], "no such way from 0 to 3"),
        (1, [(0, 1, False), (0, 2, False), (2, 3, False)], "no such way from 0 to 2"),
        (1, [(0, 1, False), (2, 3, False), (0, 2, True)], "does not extend"),
        (1, [(0, 1, False), (0, 2, True)], "does not reach GPU 3"),
        (Fraction(1, 2), [(0, 1, False), (0, 2, True), (2, 3, False)], "add up to 1"),
    ],
)
def test_false_rail_trees_are_refused(share, hops, cause):
    cluster = RailCluster(2, 2, Fraction(9), Fraction(1), has_spines=False)
    with pytest.raises(tightcut.CheckError, match=cause):
        rail_algbw(cluster, Collective.ALLGATHER, [SharedHops(share, hops)])
