"""All that a worker is told of a run."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from tightcut.reports.studies.run import Run


class InputFile(msgspec.Struct, frozen=True):
    """A file that the value of `key` starts with, as the study file `written` it."""

    key: str
    written: str
    digest: str


class RunSpec(msgspec.Struct, frozen=True):
    """A `run` whose figures are still to be filled in. `place` names its grid, for messages.

    `fingerprint` is that of the instance when the study was checked, if a user's generator made it.
    """

    run: Run
    place: str
    kill_after: float
    memory_limit: int
    files: list[InputFile]
    fingerprint: str = ""

    def with_paths(self, paths: Mapping[str, str]) -> Run:
        """The run as it is called where each input file lies at `paths[written]`."""

        def moved(settings: dict[str, Any]) -> dict[str, Any]:
            return settings | {
                file.key: paths[file.written] + settings[file.key].removeprefix(file.written)
                for file in self.files
                if file.key in settings
            }

        run = self.run
        return replace(
            run,
            parameters=moved(run.parameters),
            options=moved(run.options),
            method=moved({"method": run.method})["method"],
        )
