"""The states of a job, and why one fails."""

from collections.abc import Mapping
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


def count_unfinished(counts: Mapping[str, int]) -> int:
    return sum(count for state, count in counts.items() if state not in FINAL_STATES)


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[state]} {state}" for state in State if counts.get(state))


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
