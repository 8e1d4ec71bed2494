"""The time of one training iteration, in the steady-state bandwidth model."""

from collections.abc import Callable
from enum import StrEnum
from fractions import Fraction
from typing import NamedTuple

from tightcut.instances.collective.hardware.fred_presets import NPUS
from tightcut.instances.errors import InputError, option
from tightcut.instances.wafer.flows import Flow
from tightcut.instances.wafer.strategy import Strategy
from tightcut.instances.wafer.workloads import BYTES_PER_NUMBER, Machine, Mode, Workload
from tightcut.schedules.wafer.link_loads import Loads, empty_loads

_PASSES = 3  # The backward pass computes twice as much as the forward one.
_ALLREDUCES_PER_LAYER = 4  # Two in each pass.
_STREAMS = 3  # The weights come in for each pass, and the gradients go out.
_SHARDED_BYTES = 14  # A weight's gradient and Adam state, which ZeRO-2 divides among replicas.


class Traffic(StrEnum):
    """The kinds of communication in an iteration. All but streaming are phases of a strategy."""

    MP = "mp"
    DP = "dp"
    FORWARD = "pp-forward-multicast"
    BACKWARD = "pp-backward-multicast"
    STREAM = "stream"

    def flows(self, strategy: Strategy) -> tuple[Flow, ...]:
        return dict(strategy.phases()).get(self, ())

    def loads(self, strategy: Strategy, fabric: str) -> Loads:
        """Under the paper's algorithms."""
        loads = empty_loads(fabric)
        if self is Traffic.STREAM:
            loads.add_stream(strategy.holders())
        for flow in self.flows(strategy):
            loads.add_flow(flow)
        return loads


# Seconds for each GB of one group's message, all groups running at once; or of a streamed model.
Cost = Callable[[Traffic, Strategy], Fraction]


class Iteration(NamedTuple):
    """Seconds that an iteration spends on each thing, after any overlap."""

    compute: Fraction
    mp: Fraction
    dp: Fraction
    pp: Fraction
    bubble: Fraction
    streaming: Fraction

    @property
    def seconds(self) -> Fraction:
        return sum(self, Fraction(0))


class Estimate(NamedTuple):
    workload: Workload
    fabric: str
    strategy: Strategy
    times: Iteration

    @property
    def samples(self) -> int:
        return self.workload.replica_batch(self.strategy) * self.strategy.dp

    @property
    def throughput(self) -> Fraction:
        """Samples a second."""
        return self.samples / self.times.seconds

    @property
    def communication(self) -> Fraction:
        """Seconds a sample on the network, with the network's part of the bubble."""
        idle = Fraction(self.strategy.pp - 1, self.workload.pipeline_parts(self.strategy))
        seconds = self.times.seconds - self.times.compute * (1 + idle)
        return seconds / self.samples


def iteration(workload: Workload, strategy: Strategy, cost: Cost, machine: Machine) -> Iteration:
    """The stage with the most layers sets the pace."""
    layers, share = _largest_stage(workload, strategy)
    batch = workload.replica_batch(strategy)
    compute = _PASSES * batch * workload.flops * share / (machine.tflops * 10**12)
    activations = batch * workload.activations * BYTES_PER_NUMBER / 10**9
    weights = workload.parameters * BYTES_PER_NUMBER / 10**9
    mp = _ALLREDUCES_PER_LAYER * layers * activations * cost(Traffic.MP, strategy)
    pp = activations * (cost(Traffic.FORWARD, strategy) + cost(Traffic.BACKWARD, strategy))
    bubble = (compute + mp + pp) * (strategy.pp - 1) / workload.pipeline_parts(strategy)

    def exposed(seconds: Fraction) -> Fraction:
        return seconds - min(machine.overlap * seconds, compute)

    if workload.mode is Mode.STREAMING:  # Gradients are summed on their way out, so DP is in this.
        streaming = exposed(_STREAMS * weights * cost(Traffic.STREAM, strategy))
        return Iteration(compute, mp, Fraction(0), pp, bubble, streaming)
    dp = exposed(weights * share * cost(Traffic.DP, strategy))
    return Iteration(compute, mp, dp, pp, bubble, Fraction(0))


def check_strategy(workload: Workload, strategy: Strategy, machine: Machine) -> None:
    strategy.check_fits(NPUS, "NPUs on the wafer")
    if strategy.pp > workload.layers:
        raise InputError(f"{workload.layers} layers cannot fill {strategy.pp} stages; lower PP")
    if strategy.mp > 1 and not workload.tensor_parallel:
        raise InputError("the layers of this model cannot be split; use MP = 1")
    if workload.is_batch_global and workload.batch % strategy.dp:
        raise InputError(f"DP = {strategy.dp} does not divide the global batch of {workload.batch}")
    held = workload.parameters * _largest_stage(workload, strategy)[1]
    needed = held * (BYTES_PER_NUMBER + Fraction(_SHARDED_BYTES, strategy.dp)) / 10**9
    if workload.mode is Mode.STATIONARY and needed > machine.memory:
        raise InputError(
            f"with the strategy {strategy} an NPU needs {float(needed):,.1f} GB and has "
            f"{float(machine.memory):g}; raise MP, PP or {option('memory')}, or use "
            f"{option('mode', Mode.STREAMING)}"
        )


def _largest_stage(workload: Workload, strategy: Strategy) -> tuple[int, Fraction]:
    """Its layers, and the part of the model that each of its NPUs holds."""
    layers = -(-workload.layers // strategy.pp)
    return layers, Fraction(layers, workload.layers * strategy.mp)
