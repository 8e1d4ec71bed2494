"""Models to train, and the machine that trains them. Weights and activations take two bytes."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction
from pathlib import Path

from tightcut.instances.errors import InputError, choose, quoted, suggestion
from tightcut.instances.exact import exact, whole
from tightcut.instances.wafer.documents import Source, keyed, load_document
from tightcut.instances.wafer.strategy import Strategy, make_strategy

BYTES_PER_NUMBER = 2
_MAX_COUNT = 10**6


class Mode(StrEnum):
    STATIONARY = "stationary"
    STREAMING = "streaming"


@dataclass(frozen=True)
class Workload:
    """`flops` is the forward pass of one sample, and `activations` the numbers between two layers.

    `batch` is the samples of one replica in an iteration, or if `is_batch_global` of all of them.
    `published` has the paper's speed-ups over the mesh, by fabric; no calculation reads it.
    """

    name: str
    parameters: Fraction
    layers: int
    flops: Fraction
    activations: Fraction
    tensor_parallel: bool = True
    mode: Mode = Mode.STATIONARY
    batch: int = 16
    microbatches: int | None = None
    strategy: Strategy | None = None
    is_batch_global: bool = False
    published: tuple[tuple[str, str], ...] = ()

    def replica_batch(self, strategy: Strategy) -> int:
        return self.batch // strategy.dp if self.is_batch_global else self.batch

    def pipeline_parts(self, strategy: Strategy) -> int:
        """The microbatches. Each has at least one sample, and by default just one."""
        return min(self.microbatches or self.batch, self.replica_batch(strategy))


@dataclass(frozen=True)
class Machine:
    """One NPU's TFLOP/s and GB, and the part of the DP or streaming time that may be hidden."""

    tflops: Fraction
    memory: Fraction
    overlap: Fraction


def transformer(name: str, layers: int, hidden: int, sequence: int) -> Workload:
    """12 h^2 weights a layer, two operations a weight and token, and attention's 4 s^2 h."""
    parameters = Fraction(12 * layers * hidden**2)
    flops = 2 * parameters * sequence + 4 * layers * sequence**2 * hidden
    return Workload(name, parameters, layers, flops, Fraction(sequence * hidden))


def _in_paper(
    model: Workload, strategy: str, mode: Mode, microbatches: int | None, c: str, d: str
) -> Workload:
    published = (("fred-c", c), ("fred-d", d))
    degrees = make_strategy(strategy)
    return replace(
        model, strategy=degrees, mode=mode, microbatches=microbatches, published=published
    )


# The shapes are the commonly quoted ones for these models, not figures of the FRED paper.
_RESNET = Workload(
    "resnet-152", Fraction(60 * 10**6), 50, Fraction(23 * 10**9), Fraction(14 * 14 * 1024), False
)
_17B = transformer("transformer-17b", 78, 4256, 1024)
_GPT3 = transformer("gpt-3", 96, 12288, 2048)
_1T = transformer("transformer-1t", 128, 25600, 2048)
WORKLOADS = {
    workload.name: workload
    for workload in (
        _in_paper(_RESNET, "1,20,1", Mode.STATIONARY, None, "1.41", "1.76"),
        _in_paper(_17B, "3,3,2", Mode.STATIONARY, 8, "1.75", "1.87"),
        _in_paper(_GPT3, "2,5,2", Mode.STREAMING, 2, "1.34", "1.34"),
        _in_paper(_1T, "1,20,1", Mode.STREAMING, None, "1.4", "1.4"),
    )
}


def load_workload(source: Source) -> Workload:
    """A model by name, from a JSON file, or from that file's contents."""
    if isinstance(source, str) and source.strip().lower() in WORKLOADS:
        return WORKLOADS[source.strip().lower()]
    if isinstance(source, str | os.PathLike) and source != "-" and not os.path.lexists(source):
        raise InputError(
            f"{quoted(str(source))} is neither a file nor a known model"
            f"{suggestion(Path(source).name, WORKLOADS)}; those are {', '.join(WORKLOADS)}"
        )
    return load_document(source, _from_json)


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
    given = keyed(document, ["layers", *sizes], ["name", "tensor_parallel", *options])
    name, layers = str(given.get("name", "model")), _count(given["layers"], '"layers"')
    if is_transformer:
        hidden, sequence = (whole(given[key], f'"{key}"', 1, 10**9) for key in sizes)
        model = transformer(name, layers, hidden, sequence)
    else:
        parameters, flops, activations = (within(given[k], f'"{k}"', "1", "1e30") for k in sizes)
        model = Workload(name, parameters, layers, flops, activations)
    if not isinstance(is_split := given.get("tensor_parallel", True), bool):
        raise InputError(f'"tensor_parallel" must be true or false, not {quoted(is_split)}')
    return with_options(replace(model, tensor_parallel=is_split), given)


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
