"""Tree schedules, the evidence for their bounds, and their solution file."""
