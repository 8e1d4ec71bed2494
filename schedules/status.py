"""What is known of a result, and separately why its solver stopped."""

from enum import StrEnum


class Status(StrEnum):
    """What the checker has verified. Only the checker assigns a status."""

    OPTIMAL = "optimal"
    FEASIBLE = "feasible"
    INFEASIBLE = "infeasible"
    UNKNOWN = "unknown"


class Stop(StrEnum):
    """Why a solver stopped. This is the solver's word, and proves nothing."""

    FINISHED = "finished"
    TIME_LIMIT = "time-limit"
    INFEASIBLE = "infeasible"
    GAVE_UP = "gave-up"
