"""The states of a job, and why one fails."""

from enum import StrEnum


class State(StrEnum):
    HELD = "held"
    UNKNOWN = "unknown"
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


FINAL_STATES = frozenset({State.SUCCEEDED, State.FAILED, State.CANCELLED})


class Cause(StrEnum):
    EXIT = "exit"
    TIMEOUT = "timeout"
    MEMORY = "memory"
    MISSING_OUTPUT = "missing-output"
    INTERRUPTED = "interrupted"
    LOST = "lost"
    REFUSED = "refused"


DRY_RUN = "dry run"
"""Starts the detail of a job that was placed, and cancelled in place of being sent."""
