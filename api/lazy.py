"""Public names that are imported on first use, so that the command line starts at once."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module


def lazy_names(package: str, by_module: Mapping[str, Sequence[str]]) -> Callable[[str], object]:
    """A `__getattr__` for `package`. The modules are named from below `tightcut`."""

    def find(name: str) -> object:
        for module, names in by_module.items():
            if name in names:
                return getattr(import_module(f"tightcut.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
