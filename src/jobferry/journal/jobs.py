"""Jobs, each with its latest attempt. A submission may hold millions, so work on many is done in SQL."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import attrgetter

from msgspec import Struct

from jobferry.journal.database import Journal
from jobferry.model.states import FINAL_STATES, State

_PAGE = 5000


class JobRecord(Struct, gc=False):
    """The columns of the table `job`, and then three of its parcel's."""

    submission: int
    number: int
    template: int
    state: str
    cause: str | None
    exit_code: int | None
    detail: str
    sample: str | None
    cancelling: bool
    failures: int
    interruptions: int
    false_starts: int
    refusals: str
    pinned: str | None
    alone: bool
    moves: int
    attempt: int
    parcel: int
    ticket: int
    form: int
    live: bool
    outcome: str | None
    host: str | None
    started_at: float | None
    runtime_s: float | None
    gone_since: float | None
    pulse: str
    told_to_stop: bool
    fetched: bool
    cleaned: bool
    cluster: str
    queue: str
    reason: str | None

    @property
    def id(self) -> str:
        return f"{self.submission}.{self.number}"

    @property
    def final(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def has_output(self) -> bool:
        return bool(self.host) or self.state == State.RUNNING

    @property
    def placed(self) -> bool:
        """Whether its latest attempt is worth naming."""
        return self.state != State.HELD and bool(self.live or self.host or self.cause == "lost")


class Span(Struct, frozen=True):
    """A whole submission, or some of its jobs."""

    submission: int
    numbers: Collection[int] | None = None

    @property
    def sql(self) -> str:
        """Only whole numbers go into it."""
        listed = "" if self.numbers is None else f" AND number IN ({','.join(f'{n:d}' for n in self.numbers)})"
        return f"job.submission = {self.submission:d}{listed}"


_FIELDS = JobRecord.__struct_fields__
_CHANGING = [
    name for name in _FIELDS[3:-3] if name not in ("attempt", "parcel", "ticket", "form", "fetched", "cleaned")
]
_COLUMNS = ", ".join([*(f"job.{name}" for name in _FIELDS[:-3]), *_FIELDS[-3:]])
_RECORDS = f"SELECT {_COLUMNS} FROM job {{}} LEFT JOIN parcel ON parcel.id = job.parcel WHERE "


def job_pages(journal: Journal, span: Span) -> Iterator[list[JobRecord]]:
    """No query stays open between pages, so other clients are not locked out."""
    if span.numbers is not None:
        numbers = sorted(span.numbers)
        for start in range(0, len(numbers), _PAGE):
            part = Span(span.submission, numbers[start : start + _PAGE])
            rows = journal.db.execute(f"{_RECORDS.format('')}{part.sql} ORDER BY number").fetchall()
            yield [JobRecord(*row) for row in rows]
        return
    query, last = _RECORDS.format("") + f"{span.sql} AND number > ? ORDER BY number LIMIT {_PAGE}", 0
    while page := [JobRecord(*row) for row in journal.db.execute(query, (last,))]:
        last = page[-1].number
        yield page


def load_jobs(journal: Journal, span: Span) -> Iterator[JobRecord]:
    return (record for page in job_pages(journal, span) for record in page)


def load_ticket(journal: Journal, submission: int, parcel: int, ticket: int) -> list[JobRecord]:
    """Its live jobs."""
    query = _RECORDS.format("INDEXED BY live_job") + "job.submission = ? AND parcel = ? AND ticket = ? AND live"
    return [JobRecord(*row) for row in journal.db.execute(query, (submission, parcel, ticket))]


def save_jobs(journal: Journal, changes: Sequence[tuple[JobRecord, list[int]]]) -> None:
    """Each record is saved for the listed jobs. Call it in the transaction that loaded them."""
    update = f"UPDATE job SET {', '.join(f'{name} = ?' for name in _CHANGING)} WHERE submission = ? AND number"
    values = attrgetter(*_CHANGING, "submission")
    journal.db.executemany(f"{update} = ?", ((*values(record), *jobs) for record, jobs in changes if len(jobs) == 1))
    journal.db.executemany(
        f"{update} IN (SELECT value FROM json_each(?))",
        ((*values(record), json.dumps(jobs)) for record, jobs in changes if len(jobs) > 1),
    )


def open_tickets(journal: Journal, submission: int) -> dict[int, list[int]]:
    """Those with a live job, by parcel."""
    # It leaps from one ticket to the next in the index, where DISTINCT would read every job.
    query = """
        WITH RECURSIVE tickets (parcel, ticket) AS (
            SELECT id, -1 FROM parcel WHERE submission = :submission UNION ALL
            SELECT parcel, (SELECT min(ticket) FROM job INDEXED BY live_job WHERE submission = :submission
                            AND job.parcel = tickets.parcel AND job.ticket > tickets.ticket AND live)
            FROM tickets WHERE ticket NOTNULL
        ) SELECT parcel, ticket FROM tickets WHERE ticket >= 0 ORDER BY 1, 2"""
    tickets: dict[int, list[int]] = {}
    for parcel, ticket in journal.db.execute(query, {"submission": submission}):
        tickets.setdefault(parcel, []).append(ticket)
    return tickets


class Stop(Struct, gc=False):
    number: int
    ticket: int
    told: bool


def wanted_stops(journal: Journal, submission: int) -> dict[int, list[Stop]]:
    """Live jobs that are to be cancelled, by parcel."""
    query = """SELECT parcel, number, ticket, told_to_stop FROM job INDEXED BY stopping_job
               WHERE submission = ? AND live AND cancelling"""
    stops: dict[int, list[Stop]] = {}
    for parcel, *stop in journal.db.execute(query, (submission,)):
        stops.setdefault(parcel, []).append(Stop(*stop))
    return stops


def any_live(journal: Journal, submission: int, parcel: int) -> bool:
    query = "SELECT 1 FROM job INDEXED BY live_job WHERE submission = ? AND parcel = ? AND live LIMIT 1"
    return journal.db.execute(query, (submission, parcel)).fetchone() is not None


def any_wanted(journal: Journal, submission: int, parcel: int) -> bool:
    """Whether it has a live job that is not to be cancelled. Once false, that stays so, whatever other clients do."""
    query = "SELECT 1 FROM job INDEXED BY live_job WHERE submission = ? AND parcel = ? AND live AND NOT cancelling"
    return journal.db.execute(f"{query} LIMIT 1", (submission, parcel)).fetchone() is not None


def count_live_on(journal: Journal, cluster: str) -> int:
    query = "SELECT count(*) FROM job INDEXED BY live_job JOIN parcel ON parcel.id = parcel WHERE live AND cluster = ?"
    return int(journal.db.execute(query, (cluster,)).fetchone()[0])


def count_unfetched_on(journal: Journal, cluster: str) -> int:
    query = """SELECT count(*) FROM job JOIN parcel ON parcel.id = parcel
               WHERE cluster = ? AND host NOTNULL AND NOT (live OR fetched OR cleaned)"""
    return int(journal.db.execute(query, (cluster,)).fetchone()[0])


def submissions_to_poll(journal: Journal) -> set[int]:
    query = """SELECT id FROM submission
               WHERE EXISTS (SELECT 1 FROM job INDEXED BY live_job WHERE submission = id AND live)
               UNION SELECT submission FROM withdrawal JOIN parcel ON parcel.id = withdrawal.parcel"""
    return {submission for (submission,) in journal.db.execute(query)}


class Held(Struct):
    """Held jobs that the broker may treat alike."""

    template: int
    refusals: str
    pinned: str | None
    alone: bool
    numbers: Sequence[int]


def load_held(journal: Journal, submission: int) -> list[Held]:
    query = """SELECT template, refusals, pinned, alone, json_group_array(number) FROM job
               WHERE submission = ? AND state = 'held' GROUP BY 1, 2, 3, 4 ORDER BY min(number)"""
    return [
        Held(template, refusals, pinned, alone, sorted(json.loads(numbers)))
        for template, refusals, pinned, alone, numbers in journal.db.execute(query, (submission,))
    ]


def not_held(journal: Journal, submission: int, first: int, last: int) -> set[int]:
    query = "SELECT number FROM job WHERE submission = ? AND number BETWEEN ? AND ? AND state != 'held'"
    return {number for (number,) in journal.db.execute(query, (submission, first, last))}


def begin_attempts(
    journal: Journal, submission: int, parcel: int, tickets: Iterable[tuple[Sequence[int], int]]
) -> None:
    """Each ticket is its jobs, all held, and their form."""
    rows = [
        (parcel, ticket, form, submission, json.dumps(list(numbers))) for ticket, (numbers, form) in enumerate(tickets)
    ]
    those = "submission = ? AND number IN (SELECT value FROM json_each(?)) AND NOT live"
    kept = "parcel, outcome, host, started_at, runtime_s"
    journal.db.executemany(
        f"""INSERT INTO earlier_attempt (submission, job, number, {kept})
            SELECT submission, number, attempt, {kept} FROM job WHERE {those} AND attempt""",
        (row[3:] for row in rows),
    )
    journal.db.executemany(
        f"""UPDATE job SET state = 'unknown', detail = '', sample = NULL, attempt = attempt + 1, parcel = ?, ticket = ?,
            form = ?, live = 1, outcome = NULL, host = NULL, started_at = NULL, runtime_s = NULL, gone_since = NULL,
            pulse = '', told_to_stop = 0, fetched = 0, cleaned = 0 WHERE {those}""",
        rows,
    )


def mark_queued(journal: Journal, submission: int, parcel: int) -> None:
    journal.db.execute(
        """UPDATE job INDEXED BY live_job SET state = 'queued'
           WHERE submission = ? AND parcel = ? AND live AND state = 'unknown'""",
        (submission, parcel),
    )


def update_held(journal: Journal, span: Span, state: State, detail: str, cause: str | None = None) -> None:
    query = f"UPDATE job SET state = ?, detail = ?, cause = ? WHERE {span.sql} AND state = 'held'"
    journal.db.execute(query, (state, detail, cause))


def ask_to_cancel(journal: Journal, span: Span) -> None:
    update_held(journal, span, State.CANCELLED, "")
    journal.db.execute(f"UPDATE job SET cancelling = 1 WHERE {span.sql} AND +live")


def hold_again(journal: Journal, span: Span, template: int) -> None:
    journal.db.execute(
        f"""UPDATE job SET state = 'held', cause = NULL, exit_code = NULL, detail = '', sample = NULL, cancelling = 0,
            failures = 0, interruptions = 0, false_starts = 0, refusals = '', template = ?
            WHERE {span.sql} AND NOT live""",
        (template,),
    )


def numbers_by_template(journal: Journal, span: Span, states: Collection[State]) -> dict[int, list[int]]:
    query = f"""SELECT template, json_group_array(number) FROM job
                WHERE {span.sql} AND state IN ({",".join("?" * len(states))}) GROUP BY template"""
    return {template: json.loads(numbers) for template, numbers in journal.db.execute(query, tuple(states))}


def ended_attempts(journal: Journal, span: Span) -> set[tuple[int, int]]:
    """Each job that has ended, with the number of its attempt."""
    query = f"SELECT number, attempt FROM job WHERE {span.sql} AND NOT live AND state != 'held'"
    return set(journal.db.execute(query))


def mark_fetched(journal: Journal, records: Iterable[JobRecord]) -> None:
    """Unless the job has had another attempt since it was loaded."""
    journal.db.executemany(
        "UPDATE job SET fetched = 1 WHERE submission = ? AND number = ? AND attempt = ?",
        ((record.submission, record.number, record.attempt) for record in records),
    )


def mark_span_cleaned(journal: Journal, span: Span) -> None:
    journal.db.execute(f"UPDATE job SET cleaned = 1 WHERE {span.sql} AND NOT live")


def attempts_of(journal: Journal, span: Span) -> list[tuple[int, int]]:
    """The job and parcel of every attempt."""
    query = f"""SELECT number, parcel FROM job WHERE {span.sql} AND attempt UNION ALL
                SELECT * FROM (SELECT job AS number, parcel FROM earlier_attempt WHERE submission = ?)
                WHERE number IN (SELECT number FROM job WHERE {span.sql})"""
    return journal.db.execute(query, (span.submission,)).fetchall()


def observed_runtime_s(journal: Journal, submission: int, template: int, fewest: int) -> float | None:
    """What nine in ten of some successful jobs stayed under."""
    query = """SELECT runtime_s FROM job WHERE submission = ? AND template = ? AND state = 'succeeded'
               AND runtime_s IS NOT NULL LIMIT 1000"""
    times = sorted(runtime_s for (runtime_s,) in journal.db.execute(query, (submission, template)))
    return times[len(times) * 9 // 10] if len(times) >= fewest else None
