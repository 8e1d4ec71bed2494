"""The time of one training iteration: compute, and each transfer at its bandwidth and latency."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.errors import InputError, option
from tightcut.instances.training.layout import Among
from tightcut.instances.training.model import Shape
from tightcut.instances.training.step import BYTES_PER_NUMBER, Exchange, Sharding, Step, Transfer
from tightcut.instances.wafer.astra import Call, Profile
from tightcut.instances.wafer.strategy import Strategy
from tightcut.instances.wafer.workloads import Machine, Mode, Workload
from tightcut.schedules.wafer.traffic import STREAM, Costs, Traffic

_STREAMS = 3  # The weights come in for each pass, and the gradients go out.
_GIGA = 10**9
_TERMS = {Among.TP: "mp", Among.DP: "dp", Among.EXPERT_DP: "dp", Among.PP: "pp", Among.EP: "ep"}


class Work(NamedTuple):
    """An iteration on any fabric: seconds of compute, the bubble's part, and GB to stream."""

    compute: Fraction
    transfers: Sequence[Transfer]
    bubble: Fraction
    streamed: Fraction


class Iteration(NamedTuple):
    """Seconds that an iteration spends on each thing, after any overlap."""

    compute: Fraction
    mp: Fraction
    ep: Fraction
    dp: Fraction
    pp: Fraction
    bubble: Fraction
    streaming: Fraction

    @property
    def seconds(self) -> Fraction:
        return sum(self, Fraction(0))


class Estimate(NamedTuple):
    """`network` has the seconds of each kind of traffic, before any of it is hidden."""

    workload: Workload
    fabric: str
    strategy: Strategy
    work: Work
    network: Mapping[str, Fraction]
    overlap: Fraction

    @property
    def samples(self) -> int:
        return self.workload.replica_batch(self.strategy) * self.strategy.dp

    def times(self, scale: Fraction = Fraction(1)) -> Iteration:
        """With `scale` times the compute. Weights stream in while the layers before them run."""
        compute = scale * self.work.compute
        mp, ep, dp, pp, streaming = (
            self.network[term] for term in ("mp", "ep", "dp", "pp", "streaming")
        )
        bubble = (compute + mp + ep + pp) * self.work.bubble
        dp -= min(self.overlap * dp, compute)
        return Iteration(compute, mp, ep, dp, pp, bubble, streaming - min(streaming, compute))

    def per_sample(self, scale: Fraction = Fraction(1)) -> Fraction:
        return self.times(scale).seconds / self.samples

    def exposed(self, scale: Fraction = Fraction(1)) -> Fraction:
        """Seconds a sample of communication that compute does not hide, in the bubble too."""
        times = self.times(scale)
        return (times.seconds - times.compute * (1 + self.work.bubble)) / self.samples


def estimate(
    workload: Workload, strategy: Strategy, fabric: str, costs: Costs, machine: Machine
) -> Estimate:
    work, network = work_of(workload, strategy, machine), defaultdict[str, Fraction](Fraction)
    is_streaming = workload.mode is Mode.STREAMING
    for among, exchange, size, times in work.transfers:
        cost = costs(Traffic(among, exchange, is_streaming and among is Among.PP), strategy)
        network[_TERMS[among]] += times * (size / _GIGA * cost.per_gigabyte + cost.latency)
    if work.streamed:
        network["streaming"] = work.streamed * costs(STREAM, strategy).per_gigabyte
    return Estimate(workload, fabric, strategy, work, network, machine.overlap)


def work_of(workload: Workload, strategy: Strategy, machine: Machine) -> Work:
    """Streamed gradients are summed on their way out, so they need no transfer of their own."""
    model, is_streaming = workload.model, workload.mode is Mode.STREAMING
    if isinstance(model, Shape):
        step = _step(workload, model, strategy)
        compute, bubble = step.flops / (machine.tflops * 10**12), step.bubble
        transfers = [t for t in step.transfers() if not is_streaming or _TERMS[t.among] != "dp"]
        weights = model.parameters * BYTES_PER_NUMBER
    else:
        compute, bubble = model.compute, Fraction(0)
        calls = [call for call in model.calls if not (is_streaming and call.is_of_weights)]
        transfers = _transfers(calls, strategy)
        weights = strategy.mp * Fraction(sum(c.size for c in model.calls if c.is_of_weights))
    streamed = _STREAMS * weights / _GIGA if is_streaming else Fraction(0)
    if workload.streams_at is not None:
        compute = min(compute, streamed / workload.streams_at)
    return Work(machine.compute_time or compute, transfers, bubble, streamed)


def _step(workload: Workload, shape: Shape, strategy: Strategy) -> Step:
    """Streamed layers are dealt out to the stages in turn, so that PP consecutive ones are held."""
    batch, parts = workload.replica_batch(strategy), workload.pipeline_parts(strategy)
    step = Step(shape, strategy.layout, batch, parts)
    return replace(step, chunks=step.layers) if workload.mode is Mode.STREAMING else step


def _transfers(calls: Sequence[Call], strategy: Strategy) -> list[Transfer]:
    """Where there are no model-parallel groups, activations are exchanged among the replicas."""
    transfers = []
    for (exchange, size, is_of_weights), times in Counter(calls).items():
        among = Among.DP if is_of_weights or strategy.mp == 1 else Among.TP
        if (members := strategy.layout.size(among)) > 1:
            whole = size * members if exchange is Exchange.ALLGATHER else size
            transfers.append(Transfer(among, exchange, Fraction(whole), times))
    return transfers


def check_strategy(workload: Workload, strategy: Strategy, machine: Machine, npus: int) -> None:
    strategy.check_fits(npus, "NPUs on the wafer")
    if workload.is_batch_global and workload.batch % strategy.dp:
        raise InputError(f"DP = {strategy.dp} does not divide the global batch of {workload.batch}")
    if isinstance(model := workload.model, Profile):
        if strategy.pp > 1 or strategy.ep > 1 or strategy.mp != (model.mp or strategy.mp):
            mp = f"MP = {model.mp}, " if model.mp else ""
            raise InputError(f"the file's times are for {mp}PP = 1 and no EP, not for {strategy}")
        return
    step = replace(_step(workload, model, strategy), sharding=Sharding.ZERO2)
    step.check()
    if workload.mode is Mode.STATIONARY and (needed := step.memory / _GIGA) > machine.memory:
        raise InputError(
            f"with the strategy {strategy} an NPU needs {float(needed):,.1f} GB and has "
            f"{float(machine.memory):g}; raise MP, PP or {option('memory')}, or use "
            f"{option('mode', Mode.STREAMING)}"
        )
