"""What `tightcut.verify` and `tightcut.run` do with a schedule of jobs."""

from tightcut.certificates.jobs.verdict import check
from tightcut.reports.jobs.execution import Execution
from tightcut.reports.jobs.result import Result
from tightcut.runtimes.jobs.replay import play
from tightcut.schedules.jobs.file import decode_solution
from tightcut.solvers.clock import Progress


def verify_text(text: str) -> Result:
    solution, claims = decode_solution(text)
    return Result(solution, check(solution, claims))


def run(result: Result, *, progress: Progress | None = None) -> Execution:
    if progress:
        progress("replaying", None)
    return Execution(result.jobs, *play(result.solution.problem, result.solution.schedule))
