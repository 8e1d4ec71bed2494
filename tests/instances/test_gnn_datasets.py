"""OGB's folders, written here as OGB lays them out."""

import gzip

import numpy as np
import pytest

from tightcut import InputError, gnn
from tightcut.instances.gnn.features import load_features
from tightcut.instances.gnn.vertex_data import load_labels

SPLITS = {"split/time/train": "0\n3\n", "split/time/valid": "1\n", "split/time/test": "2\n"}
RAW = {
    "raw/edge": "0,1\n3,1\n2,3\n",
    "raw/num-node-list": "5\n",
    "raw/node-feat": "".join(f"{v},0.5\n" for v in range(5)),
    "raw/node-label": '4.0\n7.0\n4.0\n7.0\n""\n',
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.csv.gz").write_bytes(gzip.compress(text.encode()))
    return folder


@pytest.mark.parametrize("form", ["csv", "saved on Windows", "npz"])
def test_a_folder_gives_graph_features_labels_and_splits(form, tmp_path):
    write(tmp_path, SPLITS)
    if form == "npz":
        (tmp_path / "raw").mkdir()
        arrays = {"edge_index": [[0, 3, 2], [1, 1, 3]], "node_feat": [[v, 0.5] for v in range(5)]}
        np.savez(tmp_path / "raw/data.npz", num_nodes_list=[5], **arrays)
        np.savez(tmp_path / "raw/node-label.npz", node_label=[[4], [7], [4], [7], [np.nan]])
    elif form == "csv":
        write(tmp_path, RAW)
    else:
        write(tmp_path, {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in RAW.items()})
    result = gnn.partition(tmp_path, 1, weights="unit", bound="none")
    assert list(result.to_networkx().edges) == [(0, 1), (1, 3), (2, 3)]
    assert (len(result.ids), list(result.solution.problem.sampling.train)) == (5, [0, 3])
    graph = gnn.load_graph(tmp_path)
    classes, splits = load_labels(graph, tmp_path)
    assert (classes.tolist(), splits["validation"].tolist()) == ([0, 1, 0, 1, -1], [1])
    assert load_features(graph, tmp_path)[3].tolist() == [3, 0.5]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "no raw/num-node-list"),
        (RAW | {"raw/num-node-list": "2\n3\n"}, "2 graphs"),
        (RAW | {"raw/num-node-list": "3\n"}, "only 3"),
        (RAW | {"raw/edge": "0,1\n2,x\n"}, r"edge\.csv\.gz: expected numbers"),
        (RAW | {"raw/triplet-type-list": "a,b,c\n"}, "one kind"),
        (RAW | SPLITS | {"split/other/train": "1\n"}, "other and time"),
    ],
)
def test_a_folder_that_cannot_be_split(files, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        gnn.partition(write(tmp_path, files), 1)


def test_ids_from_1_never_shift_their_rows_in_silence(tmp_path):
    (path := tmp_path / "edges.txt").write_text("1 2\n2 3\n3 4\n")
    with pytest.raises(InputError, match="5 rows for 4 vertices"):
        load_features(gnn.load_graph(path), np.arange(5.0).reshape(5, 1))
    assert "no edge has vertex 0" in "".join(gnn.load_graph(path, vertices=5).assumptions)
