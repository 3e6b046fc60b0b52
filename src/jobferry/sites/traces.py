"""What a parcel's folder shows of its tickets and jobs. It comes from a cluster, so it is read strictly."""

import re
from enum import StrEnum

from msgspec import Struct, field

_CLOCK = r"(\d{1,15}(?:\.\d+)?)"
_TICKET = re.compile(r"(tickets|claims|revoked)/(\d{1,9})(?:\.[^:]*)?(?::(.*))?")
_RECORD = re.compile(
    rf"(?:start (\d+) (\S+) {_CLOCK} \d+|end (\d+) (\d{{1,3}}) {_CLOCK}|stop (\d+) (timeout|cancelled)"
    r"|(signal|missing|unable|skip) (\d+)|finished) \."
)


class Ticket(StrEnum):
    WAITING = "tickets"
    CLAIMED = "claims"
    REVOKED = "revoked"
    MISSING = "missing"


class Trace(Struct):
    """The runner's records of one job."""

    host: str | None = None  # Set once it started.
    started_at: float = 0
    exit_code: int | None = None
    runtime_s: float | None = None
    stopped: str | None = None  # By the runner, for "timeout" or as "cancelled".
    marks: set[str] = field(default_factory=set)  # signal, missing, unable, skip


class ParcelTraces(Struct):
    tickets: dict[int, Ticket] = field(default_factory=dict)
    finished: set[int] = field(default_factory=set)  # Tickets whose runner is done.
    jobs: dict[int, Trace] = field(default_factory=dict)
    receipt: str = ""


def parse_traces(output: str) -> ParcelTraces:
    traces = ParcelTraces()
    for line in output.split("\n"):
        if line.startswith("receipt:"):
            traces.receipt += line.removeprefix("receipt:") + "\n"
        elif ticket := _TICKET.fullmatch(line):
            traces.tickets[int(ticket[2])] = Ticket(ticket[1])
            if ticket[3] and (record := _RECORD.fullmatch(ticket[3])):
                _apply(traces, int(ticket[2]), record)
    return traces


def _apply(traces: ParcelTraces, ticket: int, record: re.Match[str]) -> None:
    started, host, start_clock, ended, code, end_clock, stopped, why, mark, marked = record.groups()
    if not (job := started or ended or stopped or marked):
        traces.finished.add(ticket)
        return
    trace = traces.jobs.setdefault(int(job), Trace())
    if started:
        trace.host, trace.started_at = host, float(start_clock)
    elif ended:
        trace.exit_code, trace.runtime_s = int(code), round(float(end_clock) - trace.started_at, 2)
    elif mark:
        trace.marks.add(mark)
    elif trace.exit_code is None:  # A stop that came after the end stopped nothing.
        trace.stopped = why
