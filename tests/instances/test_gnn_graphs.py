"""Graphs, training sets, labels and features, from every source and however they were saved."""

import gzip

import networkx as nx
import numpy as np
import pytest
from scipy import sparse

from tightcut import InputError, gnn
from tightcut.instances.gnn.features import load_features
from tightcut.instances.gnn.vertex_data import load_labels, load_training_set

from harness import shared_file, written

EDGES = [(3, 10), (3, 7), (7, 10), (10, 250)]
CLEAN = "3 10\n3 7\n7 10\n10 250\n"


def edges_of(graph):
    return {(graph.ids[u], graph.ids[v]) for u, v in zip(graph.tails, graph.heads, strict=True)}


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(" ", "\t").replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", ", ").rstrip(),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode("utf-8-sig"), mtime=0),
        "# SNAP\n# Nodes: 4 Edges: 4\n" + CLEAN + "\n\n",
        "Export of 2024\n\nid_1;id_2\n" + CLEAN.replace(" ", ";") + ";\n",
        "cited citing\n" + CLEAN + "10 3\n7 7  # a loop\n",
        ',source,target\n0,3,10\n1,"3","7"\n2,7.0,10.0\n3,10,250\n',
        ",0,1\n0,3,10\n1,3,7\n2,7,1E+01\n3,10,2.5E+02\n",
        CLEAN.replace("\n", " checked\n"),
        "weight|to|from\n0.5|10|3\n1|7|3\n1|10|7\n1|250|10\n",
        CLEAN.replace("\n", " {}\n", 2)
        .replace("10\n", "10 {'weight': 2}\n")
        .replace("250", "250 {}"),
        "".join(f"{u:.18e} {v:.18e}\n" for u, v in EDGES),
    ],
)
def test_an_edge_list_however_it_was_saved(content, tmp_path):
    graph = gnn.load_graph(written(tmp_path, content))
    assert (list(graph.ids), edges_of(graph)) == ([3, 7, 10, 250], set(EDGES))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("g", CLEAN + "4 x\n", "line 5: 'x'"),
        ("g", "x 4\n" + CLEAN, "line 1: 'x'"),
        ("g", "# c\n1 2\n3\n4 5\n6 7\n", "line 3: expected 2 fields"),
        ("g", CLEAN + "1 2 3\n", "line 5"),
        ("g", CLEAN + "1.5 2\n", "line 5"),
        ("g", "1;1.412\n2;3.352\n", "line 1: '1.412'"),
        ("g", CLEAN + "1.23457E+11 2\n", "line 5"),
        ("g", CLEAN + "#REF! 2\n", "line 5"),
        ("g", "a,b,weight\n1,2,3\n2,3,heavy\n", "line 3: 'heavy'"),
        ("g", "# Nodes: 4 Edges: 9\n" + CLEAN, "promises 9 edges"),
        ("g", "# Nodes: 999999999999\n" + CLEAN, "limits"),
        ("g", "# nothing\n", "no edges"),
        ("g", '{"nodes": []}', "not JSON"),
        ("g.graph", "3 2\n2\n1 3\n9\n", "line 4: vertex 9"),
        ("g.graph", "3 2\n2 3\n1\n2\n", "line 2: vertex 1 lists 3"),
        ("g.graph", "3 5\n2\n1 3\n2\n", "line 1: the header promises 5"),
        ("g.graph", "3 2\n2\n1 3\n", "cut off"),
        ("g.graph", "2 1 1\n2\n1 5\n", "line 2: a weight"),
        ("g.graph", "99999999999 1\n", "limits"),
        ("g", "%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n", "cut off"),
        ("g", "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n0 2\n", "line 3"),
        ("g", "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 2\n", "square"),
        ("g", b"\x93NUMPY\x01", "cut off"),
    ],
)
def test_a_fault_is_named_with_its_place(name, content, cause, tmp_path):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        gnn.load_graph(written(tmp_path, content, name))


def test_names_as_ids(tmp_path):
    graph = gnn.load_graph(written(tmp_path, 'Source,Target\n"Lee, A",Zoë\nZoë,=Bo\n'))
    assert edges_of(graph) == {("Lee, A", "Zoë"), ("=Bo", "Zoë")}


@pytest.mark.parametrize("name", ["g.graph", "g.txt"])
def test_metis_keeps_isolated_vertices_and_weights(name, tmp_path):
    graph = gnn.load_graph(written(tmp_path, "% c\n4 2 1\n3 5\n\n1 5 4 7\n3 7\n", name))
    assert (list(graph.ids), edges_of(graph)) == ([1, 2, 3, 4], {(1, 3), (3, 4)})
    assert graph.edge_weights.tolist() == [5, 7]


def test_arrays_matrices_and_networkx_agree(tmp_path):
    source = nx.gnm_random_graph(20, 50, seed=1)
    index, matrix = np.array(source.edges).T, nx.to_scipy_sparse_array(source)
    np.save(tmp_path / "index.npy", index.T)
    sparse.save_npz(tmp_path / "matrix.npz", matrix)
    for held in (source, index, matrix, tmp_path / "index.npy", tmp_path / "matrix.npz"):
        assert edges_of(gnn.load_graph(held)) == {tuple(sorted(edge)) for edge in source.edges}
    assert len(gnn.load_graph(index, vertices=25).ids) == 25


def test_no_pickle_is_loaded(tmp_path):
    np.save(tmp_path / "g.npy", np.array([{}, {}], dtype=object))
    with pytest.raises(InputError, match="not an array of numbers"):
        gnn.load_graph(tmp_path / "g.npy")


def test_messages_follow_the_arcs_of_a_directed_graph():
    rows = gnn.load_graph(np.array([[0, 2, 1, 2], [1, 1, 2, 0]]), directed=True).incoming
    assert [s.tolist() for s in np.split(rows.neighbours, rows.offsets[1:-1])] == [[2], [0, 2], [1]]


@pytest.mark.parametrize(
    ("name", "vertices", "edges"),
    [
        ("cora.cites", 2708, 5278),
        ("citeseer.edges", 3327, 4552),
        ("wiki-Vote.txt.gz", 7115, 100762),
        ("musae_facebook_edges.csv.gz", 22470, 170823),
        ("astro-ph.graph.gz", 16706, 121251),
        ("4elt.graph", 15606, 45878),
        ("test.mgraph", 766, 1314),
        ("chesapeake.mtx", 39, 170),
    ],
)
def test_published_files(name, vertices, edges):
    graph = gnn.load_graph(shared_file(f"graphs/{name}"))
    assert (len(graph.ids), len(graph.tails)) == (vertices, edges)


def test_citeseer_with_its_labels_and_features():
    graph = gnn.load_graph(shared_file("graphs/citeseer.edges"))
    classes, splits = load_labels(graph, shared_file("graphs/citeseer.labels.csv"))
    features = load_features(graph, shared_file("graphs/citeseer.features.txt"))
    assert (features.shape, features.sum()) == ((3327, 3703), 105165)
    assert (classes.max(), (classes < 0).sum(), len(splits["train"])) == (5, 15, 120)


@pytest.fixture
def graph():
    return gnn.load_graph(nx.Graph(EDGES))


def test_training_sets(graph, tmp_path):
    files = ("250\n7\n", "id\r\n7\r\n250", "7,250", "Split;Node\ntrain;7\ntest;3\nTrain;250\n")
    sources = [written(tmp_path, text, f"t{i}") for i, text in enumerate(files)]
    for source in (*sources, [250, 7], np.array([False, True, False, True])):
        assert load_training_set(graph, source, 0).tolist() == [1, 3]
    assert len(load_training_set(graph, "50%", 0)) == 2


@pytest.mark.parametrize(
    ("load", "content", "cause"),
    [
        (lambda *given: load_training_set(*given, 0), "7\n8\n", "line 2: .* no vertex '8'"),
        (lambda *given: load_training_set(*given, 0), "node,split\n7,test\n", "no vertex is for"),
        (load_labels, "node,label,split\n7,a,trian\n", "line 2: the split"),
        (load_labels, "node,label\n7,a\n7,b\n", "line 3: .* line 2"),
        (load_features, "3 .5 1\n7 .5\n", "line 2: 1 values"),
        (load_features, "3 .5\n7 .5\n", "2 rows for 4"),
        (load_features, "3 1\n7 nan\n10 1\n250 1\n", "vertex 7"),
    ],
)
def test_faulty_vertex_data(load, content, cause, graph, tmp_path):
    with pytest.raises(InputError, match=cause):
        load(graph, written(tmp_path, content))


def test_features_are_matched_by_id(graph, tmp_path):
    path = written(tmp_path, ";x;node\n0;4;250\n1;1,5;3\n2;3;10\n3;2;7\n")
    assert load_features(graph, path).ravel().tolist() == [1.5, 2, 3, 4]


def test_a_spreadsheet_error_in_metis_is_no_comment(tmp_path):
    with pytest.raises(InputError, match="line 3: '#REF!' is not a whole number"):
        gnn.load_graph(written(tmp_path, "3 1\n2\n#REF!\n1\n", "three.graph"))
