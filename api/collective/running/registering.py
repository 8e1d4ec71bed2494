"""`torch_backend`: our schedules under a script that uses torch.distributed."""

from tightcut.collective.running.dispatching import Use
from tightcut.collective.running.repertoire import Repertoire, Schedules
from tightcut.instances.errors import InputError, choose, quoted
from tightcut.reports.collective.design.plan import Plan
from tightcut.runtimes.processes import Backend, require


def torch_backend(
    schedules: Schedules | Plan, *, library: str | None = None, use: str = "faster"
) -> str:
    """Register a torch.distributed back end that runs these schedules, and return its name.

    A script changes one line: `init_process_group(tightcut.torch_backend("schedules"))`.

    Args:
        schedules: A result, a solution file or a folder of them, or a list of those. Or a plan,
            or its file, which has a schedule for each group of the job.
        library: What carries our messages, and runs every call that we do not: "gloo" or "nccl".
            By default NCCL for tensors on a GPU, and Gloo for the others.
        use: With "faster", the first call of each power of two in size is timed both ways, and
            the faster is kept. With "always", every call that has a schedule runs on it.
    """
    if library not in (None, "gloo", "nccl"):
        raise InputError(f"unknown library {quoted(library)}; choose from gloo, nccl")
    chosen, repertoire = choose(Use, use, "use"), Repertoire.load_for_job(schedules)
    require(Backend.TORCH)
    from tightcut.collective.running.process_group import register

    return register(repertoire, library, chosen)
