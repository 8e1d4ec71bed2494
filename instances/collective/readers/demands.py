"""An all-to-all demand matrix, from JSON or from a table."""

from tightcut.instances.collective.readers.squares import parse_square
from tightcut.instances.errors import located
from tightcut.instances.files import FilePath, parse_json, read_text

_MAX_BYTES = 256 << 20  # Sixteen bytes for each pair of 4,096 ranks.


def read_demands(path: FilePath) -> list[list[str]]:
    with located(path):
        text = read_text(path, _MAX_BYTES)
        if text.lstrip().startswith("["):
            matrix: list[list[str]] = parse_json(text)
            return matrix
        return parse_square(text, "a demand").rows
