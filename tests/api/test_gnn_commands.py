"""The `gnn` commands as scripts use them, and the exports."""

import csv
import json
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest

from tightcut import InputError, gnn

from harness import REPOSITORY, command, shared_file, written

BARBELL = "from,to\n50,7\n7,300\n300,50\n300,8\n8,9\n9,1000\n1000,8\n"


def test_partition_to_a_file_that_verifies_without_numpy(tmp_path):
    path = tmp_path / "parts.json"
    options = ("--parts", 2, "--weights", "unit", "--imbalance", 0, "-o", path, "--json")
    answer = json.loads(command("gnn", "partition", written(tmp_path, BARBELL), *options).stdout)
    assert (answer["status"], answer["cut"], answer["bound"]) == ("optimal", "1", "1")
    assert json.loads(path.read_text())["parts"] in ([0, 1, 1, 0, 0, 1], [1, 0, 0, 1, 1, 0])
    code = "import sys, tightcut; str(tightcut.verify(sys.argv[1]));"
    code += " assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, path], check=True, capture_output=True)


def test_bad_input_gives_status_2_and_keeps_the_files(tmp_path):
    graph, kept = written(tmp_path, BARBELL + "9,x\n"), written(tmp_path, "old", "out.json")
    done = command("gnn", "partition", graph, "--parts", 2, "-o", kept, "--json")
    assert (done.returncode, kept.read_text()) == (2, "old")
    assert "line 9" in json.loads(done.stdout)["error"]
    assert command("gnn", "partition", graph, "--parts", 2, "-o", graph).returncode == 2


def test_exports(tmp_path):
    graph = nx.relabel_nodes(
        nx.barbell_graph(3, 0), dict(enumerate(["z", "=a", "y", "b", "c", "d"]))
    )
    result = gnn.partition(graph, 2, weights="unit", bound="none")
    left = result.assignment["z"]
    expected = [left, *[1 - left] * 3, left, left]
    for to in ("npy", "metis", "distdgl", "csv"):
        gnn.export(result, to, tmp_path / to)
    assert np.load(tmp_path / "npy").tolist() == expected
    for path in (tmp_path / "metis", tmp_path / "distdgl" / "_N.txt"):
        assert list(map(int, path.read_text().splitlines())) == expected
    meta = json.loads((tmp_path / "distdgl" / "partition_meta.json").read_text())
    assert meta == {"version": "1.0.0", "num_parts": 2, "algo_name": "metis"}
    assert list(csv.reader((tmp_path / "csv").read_text().splitlines()))[1] == ["'=a", str(left)]
    with pytest.raises(InputError, match="folder"):
        gnn.export(result, "distdgl", tmp_path / "npy")


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("tests/schedules/stored/v1-shards.json", "no partition"),
        ("tests/schedules/stored/gnn/v1-packing.json", "is infeasible"),
        ("examples/papers.csv", "`Result.save` writes one"),
    ],
)
def test_other_files_in_place_of_a_partition(name, cause):
    with pytest.raises(InputError, match=cause):
        gnn.compare(REPOSITORY / name)


def test_a_partition_of_ones_own_is_judged_and_left_as_it_is(tmp_path):
    graph, options = written(tmp_path, BARBELL), {"weights": "unit", "imbalance": 0}
    own = {7: 0, 8: 0, 9: 0, 50: 1, 300: 1, 1000: 1}
    result = gnn.partition(graph, 2, assignment=own, **options)
    assert (result.assignment, result.cut, result.bound, result.method) == (own, 5, 1, "given")
    for to in ("npy", "metis", "csv"):
        gnn.export(result, to, tmp_path / to)
        assert gnn.partition(graph, 2, assignment=tmp_path / to, **options).assignment == own
    faults = {"0 0 0 0 1 1": "imbalance=0.334", "0 0 2 1 1 1": "line 3", "0 1": "2 rows for 6"}
    for parts, cause in faults.items():
        path = written(tmp_path, parts.replace(" ", "\n"), "parts")
        with pytest.raises(InputError, match=cause):
            gnn.partition(graph, 2, assignment=path, **options)


def exported_rows(result, folder, **options):
    """What the three formats without ids hold, which must be the same."""
    for to in ("npy", "metis", "distdgl"):
        export = gnn.export(result, to, folder / to, **options)
    rows = np.load(folder / "npy").tolist()
    for path in (folder / "metis", folder / "distdgl" / "_N.txt"):
        assert list(map(int, path.read_text().split())) == rows
    return rows, export


@pytest.mark.parametrize(
    ("header", "options", "ids", "row_count"),
    [
        ("", {}, range(7), 7),
        ("", {"vertices": 9}, range(9), 9),
        ("", {"vertices": 6}, [0, 1, 3, 4, 5, 6], 7),
        ("# Nodes: 6\n", {}, [0, 1, 3, 4, 5, 6], 7),
    ],
)
def test_exports_line_up_with_ids_that_skip_a_vertex(header, options, ids, row_count, tmp_path):
    graph = written(tmp_path, header + "0 3\n3 5\n5 0\n1 4\n4 6\n6 1\n")
    options = options | {"weights": "unit", "bound": "none"}
    result = gnn.partition(graph, 2, **options)
    rows, export = exported_rows(result, tmp_path)
    assert (list(result.ids), len(rows), export.rows) == (list(ids), row_count, "id")
    assert rows[0] == rows[3] == rows[5] != rows[1] == rows[4] == rows[6]
    assert any("1 has no edge" in line for line in result.assumptions) == (len(ids) == 7)
    for to in ("npy", "metis"):
        assert gnn.partition(graph, 2, assignment=tmp_path / to, **options).parts == result.parts


def test_rows_that_are_not_ids_are_said_to_be_so(tmp_path):
    result = gnn.partition(written(tmp_path, BARBELL), 2, weights="unit", bound="none")
    rows, export = exported_rows(result, tmp_path)
    assert (rows, export.rows) == (result.parts, "order")
    assert "Rows are NOT ids" in export.summary()
    rows, export = exported_rows(result, tmp_path, rows="id")
    assert {vertex: rows[vertex] for vertex in result.ids} == result.assignment
    assert "995 unused ids" in export.summary()
    with pytest.raises(InputError, match="keeps any ids"):
        gnn.export(gnn.partition(nx.path_graph("ab"), 1), "npy", tmp_path / "no", rows="id")
    with pytest.raises(InputError, match="does not fit vertices=8"):
        gnn.load_graph(written(tmp_path, BARBELL), vertices=8)


def test_citeseer_without_its_header(tmp_path):
    whole = shared_file("graphs/citeseer.edges")
    bare = written(tmp_path, "".join(whole.read_text().splitlines(keepends=True)[2:]))
    options = {"weights": "unit", "method": "metis", "bound": "none"}
    rows, _ = exported_rows(gnn.partition(bare, 4, **options), tmp_path)
    assert (len(rows), rows) == (3327, gnn.partition(whole, 4, **options).parts)
