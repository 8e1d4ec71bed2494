"""Three ways to write a queue policy. Try: --policy examples/own_policy.py:by_slowdown"""


def widest_first(job):
    return -job.gpus


def by_slowdown(job, now):
    return -(now - job.submit) / job.estimate


class ShortestThatFits:
    def pick(self, waiting, now, widest):
        fitting = [job for job in waiting if job.gpus <= widest]
        return min(fitting, key=lambda job: job.estimate, default=None)
