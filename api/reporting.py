"""`report`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from tightcut.files import verify
from tightcut.instances.errors import InputError, option, spelt
from tightcut.instances.exact import Number
from tightcut.instances.files import FilePath
from tightcut.reports.answer import Answer
from tightcut.reports.collective.benchmark import Benchmark, load_benchmark
from tightcut.reports.pages.kit.formats import has_extra
from tightcut.reports.studies.results import StudyResults, is_study, load_study
from tightcut.solvers.clock import Progress

if TYPE_CHECKING:
    from tightcut.reports.pages.report import Report


def report(
    source: Answer | StudyResults | Benchmark | FilePath,
    *,
    latency: Number | None = None,
    overhead: Number | None = None,
    progress: Progress | None = None,
) -> Report:
    """The page, figures and tables of a solution or a study. Each is made when it is asked for.

    Args:
        source: A result of any family or its file, which is verified first; or a study's results
            or their folder; or what `bench` has measured, or its file.
        latency: For a collective's simulated bandwidth, as for `simulate`.
        overhead: Likewise.
    """
    if not has_extra():
        raise InputError(
            'this needs matplotlib and Jinja; in the clone, run: pip install ".[report]"'
        )
    from tightcut.reports.pages.answers import page_of
    from tightcut.reports.pages.collective import measured
    from tightcut.reports.pages.report import Report
    from tightcut.reports.pages.studies import page as study

    if isinstance(source, str | os.PathLike):
        source = _opened(source)
    if not isinstance(source, Answer | StudyResults | Benchmark):
        raise InputError(f"expected a solution, a study or a path, not {type(source).__name__}")
    if isinstance(source, Answer) and source.kind == "collective":
        return Report(page_of(source, latency=latency, overhead=overhead, progress=progress))
    if latency is not None or overhead is not None:
        raise InputError(
            f"{option('latency')} and {option('overhead')} apply only to the solution of a "
            "collective"
        )
    if isinstance(source, Benchmark):
        return Report(measured.page(source))
    return Report(page_of(source) if isinstance(source, Answer) else study.page(source))


def illustrate(answer: Answer) -> str:
    """What a notebook shows above an answer's summary: nothing without the `report` extra."""
    if not has_extra():
        return ""
    from tightcut.reports.pages.answers import lead_image

    return lead_image(answer)


def _opened(path: FilePath) -> Answer | StudyResults | Benchmark:
    if is_study(path) or Path(path).is_dir():
        return load_study(path)
    if Path(path).suffix.lower() == ".toml":
        study = spelt("tightcut study", "tightcut.study()")
        raise InputError(f"{path}: give the folder that `{study}` has written for this file")
    if benchmark := load_benchmark(path):
        return benchmark
    answer: Answer = verify(path)
    return answer
