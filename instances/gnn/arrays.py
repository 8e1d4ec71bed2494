"""NumPy's and SciPy's own files, read without pickle."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from tightcut.instances.errors import InputError
from tightcut.instances.files import FilePath

MAX_ARCHIVE_BYTES = 8 << 30


def read_array(path: FilePath, key: str | None = None) -> Any:
    """What a .npy file or an .npz file holds, or None for any other file.

    An archive holds a SciPy sparse matrix, one array, or an array called edge_index.
    With `key`, that array is wanted, and an archive without it gives None.
    """
    try:
        if not Path(path).is_file():
            return None
        with Path(path).open("rb") as stream:
            magic = stream.read(6)
        if magic == b"\x93NUMPY":
            return np.load(path, mmap_mode="r", allow_pickle=False)
        return _read_archive(path, key) if magic.startswith(b"PK\x03\x04") else None
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"not an array of numbers, or cut off: {error}") from None


def _read_archive(path: FilePath, key: str | None) -> Any:
    from scipy.sparse import load_npz

    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_ARCHIVE_BYTES:
            raise InputError(f"the archive unpacks to more than {MAX_ARCHIVE_BYTES >> 30} GiB")
        if not all(name.endswith(".npy") for name in archive.namelist()):
            raise InputError("this is a zip archive but no .npz file; save it as .npy or as text")
    with np.load(path, allow_pickle=False) as arrays:
        if key is not None:
            return arrays.get(key)
        if "format" in arrays and "shape" in arrays:
            matrix: Any = load_npz(path)
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            return matrix
        if "edge_index" not in arrays and len(arrays.files) != 1:
            raise InputError("the archive holds several arrays; save the one that is meant as .npy")
        return arrays["edge_index" if "edge_index" in arrays else arrays.files[0]]
