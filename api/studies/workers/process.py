"""The process of one run. Its folder holds the spec and the inputs, and gets the outputs."""

import faulthandler
import math
import os
import re
import shutil
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tightcut.instances.errors import (
    CheckError,
    InputError,
    TightcutError,
    naming_flags,
    naming_keys,
)
from tightcut.instances.files import write_whole
from tightcut.reports.studies.run import Outcome, Run
from tightcut.solvers.kernel import Kernel
from tightcut.studies.approaches import load_instance, prepare
from tightcut.studies.families.family import FORMULATED, Family, family_named
from tightcut.studies.own_code import reference
from tightcut.studies.workers.recording import recorded
from tightcut.studies.workers.specification import InputFile, RunSpec

# The files in the folder. STARTS grows by a byte each time that the timing starts.
SPEC, STARTS, RECORD, SOLUTION = "spec.json", "starts", "run.json", "solution.json.gz"

_WARM_UP_SECONDS = 120.0  # Ample for a tiny instance, so that every stage is reached.


def input_path(file: InputFile) -> str:
    """Within the run's folder. The name is kept, since a suffix can tell the format."""
    return f"{file.digest[:16]}/{Path(file.written).name}"


def main() -> None:
    faulthandler.enable()
    threading.Thread(target=_end_with_the_worker, args=[Path.cwd()], daemon=True).start()
    spec = msgspec.json.decode(Path(SPEC).read_bytes(), type=RunSpec)
    family = family_named(spec.run.family)
    called = spec.with_paths({file.written: input_path(file) for file in spec.files})
    Kernel.is_eager = True  # Methods are timed as they run on large instances.
    _warm_up(family, called)
    write_whole(RECORD, msgspec.json.encode(attempt(family, spec, called)))
    os._exit(0)  # Freeing millions of objects one by one would count against the limit.


def attempt(family: Family, spec: RunSpec, called: Run) -> Run:
    """The record of the run, however it ends. `called` has the paths of this folder."""
    try:
        compiled, run = Kernel.compilations, _perform(family, spec, called)
        if Kernel.compilations > compiled:  # The tiny instance missed one, so the timing is spoilt.
            run = _perform(family, spec, called)
    except MemoryError:
        run = replace(spec.run, outcome=Outcome.OUT_OF_MEMORY, error="memory was refused")
    except InputError as error:
        run = replace(spec.run, outcome=Outcome.REFUSED, error=str(error))
    except CheckError as error:
        run = replace(spec.run, outcome=Outcome.CHECK_FAILED, error=str(error))
    except TightcutError as error:
        run = replace(spec.run, outcome=Outcome.CRASHED, error=str(error))
    return run


def _end_with_the_worker(folder: Path) -> None:
    """The worker holds standard input open for as long as it lives, however it dies."""
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _warm_up(family: Family, run: Run) -> None:
    """Import libraries and load compiled kernels before the timing starts.

    A user's code sees only the user's instances, so the nearest of our methods stands in for it.
    """
    options = {key: value for key, value in run.options.items() if key != "time_limit"}
    tiny = replace(
        run, parameters=family.warm_up(run), options=options, seed=0, time_limit=_WARM_UP_SECONDS
    )
    if "formulation" in options:
        method = next(iter(family.solver_methods)) if run.method == FORMULATED else run.method
        tiny = replace(tiny, method=method, options={})
    elif family.own_method(run):
        tiny = replace(tiny, method="auto", options={})
    elif reference(run.method):
        return
    with suppress(TightcutError):
        family.solve(family.load(tiny.parameters, tiny.seed).subject, tiny)


def _mark_start(spec: RunSpec) -> None:
    """Have the worker count the time limit from now."""
    with Path(STARTS).open("a") as marks_file:
        marks_file.write(".")
    # Ends the run even if the worker is gone and a solver keeps every other thread waiting.
    signal.alarm(math.ceil(spec.kill_after) + 10)


def _perform(family: Family, spec: RunSpec, called: Run) -> Run:
    _mark_start(spec)
    with naming_flags(), naming_keys(family.keys):
        loaded, solve = load_instance(family, called), prepare(family, called)
        if loaded.fingerprint != spec.fingerprint:
            raise InputError(
                "the generator has made another instance than when the study was checked; "
                "draw all its random numbers from `seed`, and do not rely on the order of a set"
            )
        start = time.perf_counter()
        result = solve(loaded.subject)
    seconds = time.perf_counter() - start
    run, own = recorded(family, spec.run, result)
    is_formulated = "formulation" in run.options and own is not None
    if is_formulated and family.has_other_data(loaded.subject, called, own):
        run = replace(run, problem=run.id)  # Its value cannot be compared with any other's.
    if run.solution:
        own.save(SOLUTION)
    return replace(run, seconds=seconds, peak_megabytes=_peak_megabytes())


def _peak_megabytes() -> float | None:
    """Linux keeps the exact peak. That of `getrusage` would include the worker's own."""
    with suppress(OSError):
        if match := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(match[1]) * 1024 / 1e6
    return None


if __name__ == "__main__":
    main()
