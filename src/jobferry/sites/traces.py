"""What a parcel's folder shows of its tickets and jobs. It comes from a cluster, so it is read strictly."""

import re
from enum import StrEnum

from msgspec import Struct, field

_NUMBER = r"(\d{1,9})"
_CLOCK = r"(\d{1,15}(?:\.\d+)?)"
_FILE = re.compile(r"(tickets|claims|revoked)/(\d{1,9})(?:\.(\d{1,9})\..*)?")
_SUBMITTED = re.compile(r"submitted (-?\d{1,15}) \.")
_RECORD = re.compile(
    rf"(?:start {_NUMBER} (\S+) {_CLOCK} \d+|end {_NUMBER} (\d{{1,3}}) {_CLOCK}"
    rf"|stop {_NUMBER} (timeout|cancelled)"
    rf"|(first|signal|missing|unable|stale|skip) {_NUMBER}|kept {_NUMBER} {_NUMBER} (file|folder) (\d{{1,15}})) \."
)


class Place(StrEnum):
    WAITING = "tickets"
    CLAIMED = "claims"
    REVOKED = "revoked"
    MISSING = "missing"


class Kept(Struct, frozen=True):
    position: int  # Among the job's outputs.
    folder: bool
    size_bytes: int


class Trace(Struct, gc=False):
    """The runner's records of one job."""

    host: str | None = None  # Set once it started.
    started_at: float = 0  # On its machine's own clock.
    waited_s: float | None = None  # From the parcel's submission.
    exit_code: int | None = None
    runtime_s: float | None = None
    stopped: str | None = None  # By the runner, for "timeout" or as "cancelled".
    marks: frozenset[str] = frozenset()
    kept: tuple[Kept, ...] = ()


class Ticket(Struct):
    place: Place = Place.MISSING
    member: int | None = None  # The batch job that holds it.
    finished: bool = False
    unreadable: bool = False  # It moved while it was being read, so its records may be incomplete.
    submitted_at: int | None = None  # On the clock of the machine that holds it.
    jobs: dict[int, Trace] = field(default_factory=dict)


class ParcelTraces(Struct):
    tickets: dict[int, Ticket] = field(default_factory=dict)
    receipt: str = ""

    @property
    def progressed(self) -> bool:
        return any(job.host for ticket in self.tickets.values() for job in ticket.jobs.values())

    @property
    def first_wait_s(self) -> float | None:
        waits = (job.waited_s for ticket in self.tickets.values() for job in ticket.jobs.values())
        return min((wait for wait in waits if wait is not None), default=None)


def parse_traces(output: str) -> ParcelTraces:
    """A file's name comes first, and then its records. A ticket that moved is believed where it was seen last."""
    traces, ticket = ParcelTraces(), Ticket()
    for line in output.split("\n"):
        name, colon, record = line.partition(":")
        if name == "receipt":
            traces.receipt += f"{record}\n"
        elif colon:
            _apply(ticket, record)
        elif file := _FILE.fullmatch(name):
            traces.tickets[int(file[2])] = ticket = Ticket(Place(file[1]), int(file[3]) if file[3] else None)
        else:
            ticket = Ticket()
    return traces


def _apply(ticket: Ticket, text: str) -> None:
    if not (record := _RECORD.fullmatch(text)):
        if submitted := _SUBMITTED.fullmatch(text):
            ticket.submitted_at = int(submitted[1])
        ticket.finished |= text == "finished ."
        ticket.unreadable |= text == "unreadable ."
        return
    started, host, start_clock, ended, code, end_clock, stopped, why, mark, marked, keeper, *kept = record.groups()
    job = int(started or ended or stopped or marked or keeper)
    trace = ticket.jobs.get(job) or ticket.jobs.setdefault(job, Trace())
    if started:
        trace.host, trace.started_at = host, float(start_clock)
        trace.waited_s = None if ticket.submitted_at is None else max(0, trace.started_at - ticket.submitted_at)
    elif ended:
        trace.exit_code, trace.runtime_s = int(code), round(float(end_clock) - trace.started_at, 2)
    elif mark:
        trace.marks |= {mark}
    elif keeper:
        trace.kept += (Kept(int(kept[0]), kept[1] == "folder", int(kept[2]) * 1024),)
    elif trace.exit_code is None:  # A stop that came after the end stopped nothing.
        trace.stopped = why
