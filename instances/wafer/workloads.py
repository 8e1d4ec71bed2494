"""Models to train, and the machine that trains them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction
from pathlib import Path

from tightcut.instances.errors import InputError, choose, located, quoted, suggestion
from tightcut.instances.exact import exact, whole
from tightcut.instances.files import parse_json, read_text
from tightcut.instances.training.model import Shape, transformer
from tightcut.instances.wafer import astra
from tightcut.instances.wafer.documents import MAX_DOCUMENT_BYTES, Source, keyed
from tightcut.instances.wafer.strategy import Strategy, make_strategy

_MAX_COUNT = 10**6


class Mode(StrEnum):
    STATIONARY = "stationary"
    STREAMING = "streaming"


@dataclass(frozen=True)
class Workload:
    """A model, and how it is trained.

    `batch` is the samples of one replica in an iteration, or if `is_batch_global` of all of them.
    With `streams_at`, compute is taken to keep up with weights that arrive at so many GB/s.
    """

    model: Shape | astra.Profile
    mode: Mode = Mode.STATIONARY
    batch: int = 16
    microbatches: int | None = None
    strategy: Strategy | None = None
    is_batch_global: bool = False
    streams_at: Fraction | None = None

    def replica_batch(self, strategy: Strategy) -> int:
        return self.batch // strategy.dp if self.is_batch_global else self.batch

    def pipeline_parts(self, strategy: Strategy) -> int:
        """The microbatches. Each has at least one sample, and by default just one."""
        return min(self.microbatches or self.batch, self.replica_batch(strategy))


@dataclass(frozen=True)
class Machine:
    """One NPU's TFLOP/s and GB, and the part of the DP time that may be hidden.

    `compute_time` replaces the seconds for which an NPU computes in an iteration.
    """

    tflops: Fraction = Fraction(1000)
    memory: Fraction = Fraction(80)
    overlap: Fraction = Fraction(0)
    compute_time: Fraction | None = None


# The shapes are the commonly quoted ones for these models, not figures of the FRED paper.
_RESNET = Shape(
    "resnet-152", Fraction(60 * 10**6), 50, Fraction(23 * 10**9), Fraction(14 * 14 * 1024), False
)
_17B = transformer("transformer-17b", 78, 4256, 1024)
_GPT3 = transformer("gpt-3", 96, 12288, 2048)
_1T = transformer("transformer-1t", 128, 25600, 2048)
_PAPERS_IO = Fraction(18 * 128)  # The paper says that Transformer-1T is bound by this.
WORKLOADS = {
    workload.model.name: workload
    for workload in (
        Workload(_RESNET, strategy=Strategy(1, 20, 1)),
        Workload(_17B, strategy=Strategy(3, 3, 2), microbatches=8),
        Workload(_GPT3, Mode.STREAMING, strategy=Strategy(2, 5, 2), microbatches=2),
        Workload(_1T, Mode.STREAMING, strategy=Strategy(1, 20, 1), streams_at=_PAPERS_IO),
    )
}


def load_workload(source: Source) -> Workload:
    """A model by name, from a JSON file or its contents, or from a workload of ASTRA-sim."""
    if isinstance(source, str) and source.strip().lower() in WORKLOADS:
        return WORKLOADS[source.strip().lower()]
    if isinstance(source, str | os.PathLike) and source != "-" and not os.path.lexists(source):
        raise InputError(
            f"{quoted(str(source))} is neither a file nor a known model"
            f"{suggestion(Path(source).name, WORKLOADS)}; those are {', '.join(WORKLOADS)}"
        )
    if not isinstance(source, str | os.PathLike):
        return _from_json(source)
    with located(source):
        path = Path(source)
        if path.suffix.lower() == ".et":
            return Workload(astra.read_chakra_trace(path.stem, _read_bytes(path)), batch=1)
        if astra.is_text_workload(text := read_text(source, MAX_DOCUMENT_BYTES, varied=True)):
            return Workload(astra.read_text_workload(path.stem, text), batch=1)
        return _from_json(parse_json(text))


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror or error}") from None
    if len(data) > MAX_DOCUMENT_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
    return data


def _count(value: object, what: str) -> int:
    return whole(value, what, 1, _MAX_COUNT)


def within(value: object, what: str, least: str, most: str) -> Fraction:
    if not Fraction(least) <= (number := exact(value, what)) <= Fraction(most):
        raise InputError(f"{what} must be from {least} to {most}, not {quoted(value)}")
    return number


def _from_json(document: object) -> Workload:
    is_transformer = isinstance(document, Mapping) and bool({"hidden", "sequence"} & {*document})
    sizes = ["hidden", "sequence"] if is_transformer else ["parameters", "flops", "activations"]
    options = ["mode", "batch", "global_batch", "microbatches", "strategy"]
    options += ["experts", "active_experts"] if is_transformer else []
    given = keyed(document, ["layers", *sizes], ["name", "tensor_parallel", *options])
    name, layers = str(given.get("name", "model")), _count(given["layers"], '"layers"')
    if is_transformer:
        hidden, sequence = (whole(given[key], f'"{key}"', 1, 10**9) for key in sizes)
        experts = _count(given.get("experts", 1), '"experts"')
        active = whole(given.get("active_experts", 1), '"active_experts"', 1, experts)
        model = transformer(name, layers, hidden, sequence, experts, active)
    else:
        parameters, flops, activations = (within(given[k], f'"{k}"', "1", "1e30") for k in sizes)
        model = Shape(name, parameters, layers, flops, activations)
    if not isinstance(is_split := given.get("tensor_parallel", True), bool):
        raise InputError(f'"tensor_parallel" must be true or false, not {quoted(is_split)}')
    return with_options(Workload(replace(model, tensor_parallel=is_split)), given)


def with_options(workload: Workload, options: Mapping[str, object]) -> Workload:
    """The workload with each of these options that is not None."""
    if (mode := options.get("mode")) is not None:
        workload = replace(workload, mode=choose(Mode, mode, "mode"))
    batches = [key for key in ("batch", "global_batch") if options.get(key) is not None]
    if len(batches) > 1:
        raise InputError("give either the batch of one replica or the global batch")
    for key in batches:
        batch = _count(options[key], key)
        workload = replace(workload, batch=batch, is_batch_global=key == "global_batch")
    if (microbatches := options.get("microbatches")) is not None:
        workload = replace(
            workload, microbatches=whole(microbatches, "microbatches", 1, workload.batch)
        )
    if (strategy := options.get("strategy")) is not None:
        workload = replace(workload, strategy=make_strategy(strategy))
    return workload
