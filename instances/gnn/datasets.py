"""Graphs that come with their features, labels and splits: OGB's folders, and PyG's `Data`.

Neither library is imported, and their pickled `processed` files are never read.
"""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tightcut.instances.errors import InputError, located
from tightcut.instances.files import read_text
from tightcut.instances.gnn.arrays import read_array

_ONE_KIND = "only one graph, with one kind of vertex and of edge, can be split"


@dataclass(frozen=True)
class PygData:
    data: Any

    def edges(self) -> tuple[NDArray[Any], int]:
        """The `edge_index`, and the number of vertices."""
        return self._array("edge_index"), int(self.data.num_nodes)

    def features(self) -> NDArray[Any]:
        return self._array("x")

    def labels(self) -> NDArray[Any]:
        return _classes(self._array("y"))

    def splits(self) -> dict[str, NDArray[Any]]:
        names = {"train": "train_mask", "validation": "val_mask", "test": "test_mask"}
        masks = {name: self._array(key) for name, key in names.items() if key in self.data}
        if any(mask.ndim != 1 for mask in masks.values()):
            raise InputError("its masks hold several splits; keep one column of each")
        return {name: np.flatnonzero(mask) for name, mask in masks.items()}

    def _array(self, key: str) -> NDArray[Any]:
        if (tensor := getattr(self.data, key, None)) is None:
            raise InputError(f"this Data has no `{key}`")
        return np.asarray(tensor.detach().cpu())


@dataclass(frozen=True)
class OgbFolder:
    """A dataset for node property prediction. Large ones have .npz files in place of CSV."""

    folder: Path

    def edges(self) -> tuple[NDArray[Any], int]:
        counts = self._raw("num-node-list", np.int64, "data", "num_nodes_list")
        if counts.size != 1:
            raise InputError(f"it holds {counts.size:,} graphs; {_ONE_KIND}")
        ends = self._raw("edge", np.int64, "data", "edge_index")
        return ends.T if self._csv("raw/edge") else ends, int(counts.item())

    def features(self) -> NDArray[Any]:
        return self._raw("node-feat", np.float32, "data", "node_feat")

    def labels(self) -> NDArray[Any]:
        return _classes(self._raw("node-label", np.float64, "node-label", "node_label"))

    def splits(self) -> dict[str, NDArray[Any]]:
        kinds = sorted({path.parent.name for path in self.folder.glob("split/*/train.csv*")})
        if len(kinds) > 1:
            raise InputError(f"it has the splits {' and '.join(kinds)}; keep one of them")
        names = {"train": "train", "validation": "valid", "test": "test"}
        paths = {name: self._csv(f"split/{k}/{own}") for name, own in names.items() for k in kinds}
        return {name: _table(path, np.int64).ravel() for name, path in paths.items() if path}

    def _csv(self, stem: str) -> Path | None:
        paths = (self.folder / f"{stem}{suffix}" for suffix in (".csv.gz", ".csv"))
        return next((path for path in paths if path.is_file()), None)

    def _raw(self, name: str, dtype: Any, archive: str, key: str) -> NDArray[Any]:
        if path := self._csv(f"raw/{name}"):
            return _table(path, dtype)
        if (held := read_array(self.folder / "raw" / f"{archive}.npz", key)) is None:
            raise InputError(f"this folder has no raw/{name}.csv.gz, as OGB's datasets do")
        return np.asarray(held)


def as_dataset(source: Any) -> PygData | OgbFolder | None:
    if hasattr(source, "edge_types") and hasattr(source, "to_homogeneous"):
        raise InputError(f"{_ONE_KIND}; call `to_homogeneous` first")
    if hasattr(source, "edge_index") and hasattr(source, "num_nodes"):
        return PygData(source)
    if not isinstance(source, str | os.PathLike) or not os.path.isdir(source):  # noqa: PTH112
        return None
    folder = Path(source).parent if Path(source).name == "raw" else Path(source)
    if any(folder.glob("raw/triplet-type-list*")) or any(folder.glob("raw/edge_index_dict*")):
        raise InputError(_ONE_KIND)
    return OgbFolder(folder)


def _table(path: Path, dtype: Any) -> NDArray[Any]:
    with located(path.name):
        if not (text := read_text(path).replace('""', "nan")).strip():
            return np.empty((0, 2), dtype)
        try:
            return np.loadtxt(io.StringIO(text, newline=None), dtype, delimiter=",", ndmin=2)
        except ValueError as error:
            raise InputError(f"expected numbers and commas, as OGB writes them: {error}") from None


def _classes(labels: NDArray[Any]) -> NDArray[Any]:
    """Both libraries may hold classes as floats, with NaN for none."""
    known = np.where(np.isnan(labels), -1, labels) if labels.dtype.kind == "f" else labels
    return known.astype(np.int64) if np.array_equal(known, np.floor(known)) else known
