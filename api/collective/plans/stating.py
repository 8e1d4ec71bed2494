"""From the arguments of `plan` and `search_plans` to a job, a strategy and its problems."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tightcut.instances.errors import InputError, located, option
from tightcut.instances.exact import Number, positive, whole
from tightcut.instances.files import FilePath, parse_json, read_text
from tightcut.instances.training.huggingface import is_config, read_config
from tightcut.instances.training.job import Job, nominal_transfers
from tightcut.instances.training.layout import MAX_DEGREE, Layout, make_layout
from tightcut.instances.training.model import Shape
from tightcut.instances.training.step import Sharding
from tightcut.instances.training.traffic import in_phases
from tightcut.instances.wafer.documents import MAX_DOCUMENT_BYTES
from tightcut.instances.wafer.workloads import WORKLOADS, load_workload
from tightcut.schedules.collective.plan_file import Strategy

ModelSource = Mapping[str, Any] | FilePath
Overlaps = str | Sequence[str] | None

_USUAL_MEMORY = 80  # GB, as an A100 or an H100 has.
_MOST, _MOST_MEMORY = 10**9, 10**6


def state_job(
    model: ModelSource,
    ranks: int,
    batch: int | None,
    microbatch: int | None,
    sequence: int | None,
    memory: Number | None,
) -> tuple[Job, list[str]]:
    """The job, and what was assumed of it."""
    tokens = None if sequence is None else whole(sequence, option("sequence"), 1, _MOST)
    shape, heads, assumed = _read_model(model, tokens)
    each = whole(1 if microbatch is None else microbatch, option("microbatch_size"), 1, _MOST)
    if batch is None:
        batch = ranks * each
        assumed.append(f"a batch of {batch:,} samples over all replicas ({option('global_batch')})")
    if memory is None:
        memory = _USUAL_MEMORY
        assumed.append(f"a GPU has {memory} GB ({option('memory')})")
    samples, gigabytes = (
        whole(batch, option("global_batch"), 1, _MOST),
        positive(memory, option("memory")),
    )
    if gigabytes > _MOST_MEMORY:
        raise InputError(f"{option('memory')} is in GB, and at most {_MOST_MEMORY:,}")
    return Job(shape, samples, each, gigabytes, heads), assumed


def _read_model(model: ModelSource, sequence: int | None) -> tuple[Shape, int | None, list[str]]:
    document: Any = model
    place: object = "the model"
    if isinstance(model, str | os.PathLike) and str(model).strip().lower() not in WORKLOADS:
        if not os.path.lexists(model) and model != "-":
            load_workload(model)  # It refuses, and names the known models.
        if Path(model).is_dir():
            model = Path(model, "config.json")
        with located(place := model):
            document = parse_json(read_text(model, MAX_DOCUMENT_BYTES))
    with located(place):
        if is_config(document):
            shape, heads, tokens = read_config(document, sequence)
            assumed = f"a sample has {tokens:,} tokens ({option('sequence')})"
            return shape, heads, [] if sequence else [assumed]
        if sequence is not None:
            raise InputError(f"{option('sequence')} applies to a Hugging Face config.json")
        found = load_workload(document).model
        if not isinstance(found, Shape):
            raise InputError("a plan needs a model's shape, not a trace")
        return found, None, []


def state_layout(
    ranks: int, tp: int, dp: int | None, pp: int, ep: int, order: str | Sequence[str]
) -> Layout:
    """DP takes the ranks that the others leave, unless it is given."""
    if ranks < 2:
        raise InputError(f"a plan needs at least 2 GPUs, not {ranks}")
    replica = whole(tp, "TP", 1, MAX_DEGREE) * whole(pp, "PP", 1, MAX_DEGREE)
    fewer = f"change a degree, or keep fewer GPUs with {option('ranks')}"
    if dp is None and ranks % replica:
        raise InputError(f"TP x PP = {replica:,} does not divide the {ranks:,} GPUs; {fewer}")
    layout = make_layout(tp, ranks // replica if dp is None else dp, pp, ep, order)
    if layout.ranks != ranks:
        advice = fewer if layout.ranks < ranks else "lower a degree"
        raise InputError(
            f"TP x DP x PP = {layout.ranks:,}, but the fabric has {ranks:,} GPUs; {advice}"
        )
    return layout


def state_strategy(
    job: Job | None, layout: Layout, sharding: Sharding, overlap: Overlaps, *, strict: bool = True
) -> Strategy:
    """Unless `strict`, an overlap may name phases that this layout does not have."""
    step = job and job.step(layout, sharding)
    transfers = step.transfers() if step else nominal_transfers(layout, sharding)
    phases = in_phases(transfers, overlaps_of(overlap), must_match=strict)
    return Strategy(layout, sharding, tuple(phases), job.workload(step) if job and step else None)


def overlaps_of(overlap: Overlaps) -> Sequence[str]:
    return [overlap] if isinstance(overlap, str) else overlap or ()
