from fractions import Fraction

import pytest

import tightcut
from tightcut.instances.collective.readers.demands import read_demands

from fabrics import star
from harness import written


@pytest.mark.parametrize(
    "text",
    [
        "0,1.5,2\n3,0,4\n5,6,0\n",
        "0;1,5;2\r\n3;0;4\r\n5;6;0\r\n",
        "0\t1.5\t2\n\n3\t0\t4\n5\t6\t0",
        "# tokens\n0.0e+00 1.5e+00 2.0e+00\n3 0 4\n5 6 0\n",
        "Tokens by expert\n,a,b,c\na,0,1.5,2\nb,3,0,4\nc,5,6,0\n",
        ",0,1,2\n0,0,1.5,2\n1,3,0,4\n2,5,6,0\n",
        '\ufeff"0","1.5","2",\n"3","0","4",\n"5","6","0",\n',
        "0,1,2\n0,1.5,2\n3,0,4\n5,6,0\n",
        "a,0,1.5,2\nb,3,0,4\nc,5,6,0\nTotal,8,7.5,6\n",
        ",a,b,c,Sum\na,0,1.5,2,3.5\nb,3,0,4,7\nc,5,6,0,11\n",
        "```csv\n0,1.5,2\n3,0,4\n5,6,0\n```\n",
        "[[0, 1.5, 2], [3, 0, 4], [5, 6, 0]]",
    ],
)
def test_a_matrix_however_it_was_saved(text, tmp_path):
    matrix = [[Fraction(cell) for cell in row] for row in read_demands(written(tmp_path, text))]
    assert matrix == [[0, Fraction(3, 2), 2], [3, 0, 4], [5, 6, 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1,2\n3,0\n5,6,0", "line 2: 2 entries in a matrix of 3 rows"),
        ("a,0,1\nb,3,0\nboth,3,1", "line 1: a demand must be a finite number"),
        ("0,1\n3,many", "line 2: a demand must be a finite number"),
        ("0;1,500\n3;0", "decimal or thousands"),
        ("a,b\n", "no rows of numbers"),
    ],
)
def test_bad_matrices(text, cause, tmp_path):
    with pytest.raises(tightcut.InputError, match=cause):
        read_demands(written(tmp_path, text))


def test_one_popular_expert_sets_the_pace(tmp_path):
    path = written(tmp_path, "0,0,0,0\n1,0,0,0\n1,0,0,0\n1,0,0,0\n")
    assert tightcut.solve(star(30, 30), demands=path).algbw == 10


def test_groups_from_a_file(tmp_path):
    halves = [
        {"collective": "broadcast", "ranks": [0.0, str(rank)], "size": rank} for rank in (1, 3)
    ]
    result = tightcut.solve(star(8, 8), groups=written(tmp_path, {"groups": halves}))
    assert (result.status, result.algbw) == ("optimal", 8)  # Both leave by rank 0's one link.
    assert result.to_dict()["group_algbw"] == ["2", "6"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([], "no groups"),
        ({"collective": "allreduce"}, "expected a list"),
        ([{"ranks": [0, 1]}], '"collective" is missing'),
        ([{"collective": "allreduce", "rank": [0, 1]}], "did you mean 'ranks'"),
        ([{"collective": "allreduce", "ranks": "0-1"}], "list of rank numbers"),
        ([{"collective": "allreduce", "size": 0}], "above zero"),
    ],
)
def test_bad_groups(content, cause, tmp_path):
    with pytest.raises(tightcut.InputError, match=cause):
        tightcut.solve(star(1, 1), groups=written(tmp_path, content))
