"""Jobs, each with its latest attempt."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter

from msgspec import Struct

from jobferry.journal.database import Journal
from jobferry.model.states import FINAL_STATES, State


class JobRecord(Struct, gc=False):
    submission: int
    number: int
    template: int
    name: str
    state: str
    cause: str | None
    exit_code: int | None
    detail: str
    attempt: int
    cancelling: bool
    failures: int
    interruptions: int
    false_starts: int
    refusals: str
    # The rest is of the attempt, and None before the first.
    parcel: int
    ticket: int
    form: int
    live: bool
    outcome: str | None
    host: str | None
    runtime_s: float | None
    gone_since: float | None
    pulse: str
    told_to_stop: bool
    fetched: bool
    cleaned: bool
    cluster: str
    queue: str

    @property
    def id(self) -> str:
        return f"{self.submission}.{self.number}"

    @property
    def final(self) -> bool:
        return self.state in FINAL_STATES


_FIELDS = JobRecord.__struct_fields__
_OF_JOB = _FIELDS[_FIELDS.index("state") : _FIELDS.index("parcel")]
_OF_ATTEMPT = _FIELDS[_FIELDS.index("live") : _FIELDS.index("cluster")]
_COLUMNS = f"job.*, parcel, ticket, form, {', '.join(_OF_ATTEMPT)}, cluster, queue"
_ITS_ATTEMPT = "(attempt.submission, attempt.job, attempt.number) = (job.submission, job.number, job.attempt)"
_ITS_PARCEL = "LEFT JOIN parcel ON parcel.id = attempt.parcel"


def load_jobs(
    journal: Journal, submission: int, number: int | None = None, state: State | None = None
) -> list[JobRecord]:
    wanted = {"job.submission": submission, "job.number": number, "state": state}
    given = {column: value for column, value in wanted.items() if value is not None}
    query = f"""SELECT {_COLUMNS} FROM job LEFT JOIN attempt ON {_ITS_ATTEMPT} {_ITS_PARCEL}
                WHERE {" AND ".join(f"{column} = ?" for column in given)} ORDER BY job.number"""
    return [JobRecord(*row) for row in journal.db.execute(query, tuple(given.values()))]


def load_live_jobs(journal: Journal, submission: int) -> list[JobRecord]:
    query = f"""SELECT {_COLUMNS} FROM attempt INDEXED BY one_live_attempt CROSS JOIN job ON {_ITS_ATTEMPT}
                {_ITS_PARCEL} WHERE attempt.submission = ? AND live"""
    return [JobRecord(*row) for row in journal.db.execute(query, (submission,))]


def submissions_to_poll(journal: Journal) -> set[int]:
    query = """SELECT submission FROM attempt INDEXED BY one_live_attempt WHERE live
               UNION SELECT submission FROM withdrawal JOIN parcel ON parcel.id = withdrawal.parcel"""
    return {submission for (submission,) in journal.db.execute(query)}


def count_states(journal: Journal, submission: int) -> Counter[str]:
    query = "SELECT state, count(*) FROM job WHERE submission = ? GROUP BY state"
    return Counter(dict(journal.db.execute(query, (submission,))))


def count_live_on(journal: Journal, cluster: str) -> int:
    query = f"SELECT count(*) FROM attempt INDEXED BY one_live_attempt {_ITS_PARCEL} WHERE live AND cluster = ?"
    return int(journal.db.execute(query, (cluster,)).fetchone()[0])


def save_jobs(journal: Journal, records: Sequence[JobRecord]) -> None:
    """Call it in the transaction that loaded the records."""
    _update(journal, "job", _OF_JOB, "submission = ? AND number = ?", ("submission", "number"), records)
    keys = ("submission", "number", "attempt")
    _update(journal, "attempt", _OF_ATTEMPT, "submission = ? AND job = ? AND number = ?", keys, records)


def _update(
    journal: Journal, table: str, columns: Sequence[str], where: str, keys: Sequence[str], records: Iterable[JobRecord]
) -> None:
    assignments = ", ".join(f"{column} = ?" for column in columns)
    journal.db.executemany(f"UPDATE {table} SET {assignments} WHERE {where}", map(attrgetter(*columns, *keys), records))


def add_attempts(journal: Journal, parcel: int, members: Sequence[tuple[JobRecord, int]]) -> None:
    """One ticket for each held job and its form, in order. The index refuses a second live attempt."""
    journal.db.executemany(
        "INSERT INTO attempt (submission, job, number, parcel, ticket, form) VALUES (?,?,?,?,?,?)",
        (
            (record.submission, record.number, record.attempt + 1, parcel, ticket, form)
            for ticket, (record, form) in enumerate(members)
        ),
    )
    journal.db.executemany(
        "UPDATE job SET attempt = attempt + 1, state = 'unknown', detail = '' WHERE submission = ? AND number = ?",
        ((record.submission, record.number) for record, _ in members),
    )


def mark_attempts(journal: Journal, flag: str, records: Iterable[JobRecord]) -> None:
    """Set `fetched` or `cleaned` on the attempts as loaded, whatever has become of their jobs since."""
    journal.db.executemany(
        f"UPDATE attempt SET {flag} = 1 WHERE submission = ? AND job = ? AND number = ?",
        ((record.submission, record.number, record.attempt) for record in records),
    )


def parcels_of_job(journal: Journal, record: JobRecord) -> list[int]:
    query = "SELECT parcel FROM attempt WHERE submission = ? AND job = ?"
    return [parcel for (parcel,) in journal.db.execute(query, (record.submission, record.number))]
