"""The lower bound that a `TimeProof` puts on a collective's time. See docs/time-bounds.md."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from tightcut.certificates.collective.latency.delays import Delays
from tightcut.certificates.collective.latency.spreading import spreading_time
from tightcut.certificates.collective.latency.windows import cut_time, price_time
from tightcut.instances.collective.problem import Problem
from tightcut.instances.errors import CheckError, quoted
from tightcut.schedules.collective.solution import Moat
from tightcut.schedules.collective.time_proof import Argument, Spreading, TimedCut, TimeProof


def least_time(
    problem: Problem, delays: Delays, argument: Argument, moats: Sequence[Moat] = ()
) -> Callable[[int], Fraction]:
    """For each size in bytes, seconds that no algorithm which sends, copies and adds can beat."""
    if isinstance(argument, Spreading):
        return spreading_time(problem, delays, argument.source)
    if isinstance(argument, TimedCut):
        return cut_time(problem, delays, argument)
    return price_time(problem, delays, argument, moats)


def check_time_proof(problem: Problem, proof: TimeProof, moats: Sequence[Moat] = ()) -> None:
    if min(proof.latency, proof.overhead) < 0 or proof.size < 1:
        raise CheckError("the time bound is for a negative delay, or for no bytes")
    delays = Delays(problem.topology, proof.latency, proof.overhead)
    proved = least_time(problem, delays, proof.argument, moats)(proof.size)
    if proved < proof.seconds:
        claimed = quoted(proof.seconds)
        raise CheckError(f"the time bound is given as {claimed} s, but {quoted(proved)} is proved")
