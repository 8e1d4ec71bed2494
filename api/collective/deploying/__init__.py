"""`export` and `tune`: from schedules to the files that a runtime loads."""
