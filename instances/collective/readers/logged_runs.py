"""Which collective a logged run was, and whether it was run on a given fabric."""

from tightcut.instances.collective.problem import Collective
from tightcut.instances.collective.readers.nccl_tests import LoggedRun
from tightcut.instances.errors import InputError, option


def identify(run: LoggedRun, stated: Collective | None, ranks: int) -> tuple[LoggedRun, Collective]:
    """The run, with what had to be assumed among its notes, and its collective."""
    named, (likeliest, *others) = run.named_collective(), run.possible_collectives()
    kind, notes = named or stated or likeliest, []
    if run.ranks is not None and run.ranks != ranks:
        is_shortened = run.abridged or not run.fits(kind, run.ranks)
        if run.ranks > ranks or not (is_shortened and run.fits(kind, ranks)):
            raise InputError(
                f"the run had {run.ranks} ranks, but the fabric has {ranks}; describe the machines "
                f"that it used, or pick them with {option('keep_hosts')} or {option('ranks')}"
            )
        notes.append(f"the log lists only {run.ranks} of its ranks; its busbw fits {ranks}")
    if stated not in (None, kind):
        raise InputError(f"the log says {kind}, not {stated}; leave out {option('collective')}")
    if others and not (named or stated):
        notes.append(f"the log is of an {kind}, not an {others[0]} ({option('collective')})")
    if not run.fits(kind, ranks):
        raise InputError(
            f"busbw is {float(run.largest.busbw / run.largest.algbw):.3f} times algbw, but {kind} "
            f"on {ranks} ranks gives {float(kind.bus_factor(ranks)):.3f}; check the fabric's size "
            f"and {option('collective')}"
        )
    run.notes[:0] = notes
    return run.with_true_algbw(kind, ranks), kind


def seconds_by_size(run: LoggedRun) -> dict[int, float]:
    """In place or out of place, whichever is faster. The sizes ascend."""
    samples = sorted(run.samples, key=lambda sample: (sample.size, -sample.microseconds))
    return {s.size: float(s.microseconds) / 1e6 for s in samples if s.microseconds}
