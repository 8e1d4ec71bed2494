"""File patterns in a study file, such as "graphs/**/*.edges"."""

import glob
from pathlib import Path

from tightcut.instances.errors import InputError, quoted
from tightcut.reports.studies.results import is_study
from tightcut.studies.values import check_count

_WILDCARDS = frozenset("*?[")


def matching_files(written: str, base: Path) -> list[str] | None:
    """The files in order, as they would be written. None if this is no pattern, or a file's name.

    Left out are what no user means: hidden files, the "~$" locks of Office, and studies' results.
    """
    if _WILDCARDS.isdisjoint(written):
        return None
    try:
        pattern = Path(written).expanduser()
        if (base / pattern).is_file():
            return None
    except (OSError, RuntimeError):
        return None  # Reading it gives the cause.
    found = []
    # Path.glob would take in hidden files, and refuse an absolute pattern.
    for name in glob.iglob(str(pattern), root_dir=base, recursive=True):  # noqa: PTH207
        path = base / name
        is_result = is_study(path.parent) or is_study(path.parent.parent)
        if path.is_file() and not path.name.startswith("~$") and not is_result:
            found.append(name)
            check_count(len(found))
    if not found:
        raise InputError(f"no file matches {quoted(written)} in {base.absolute()}")
    return sorted(found)
