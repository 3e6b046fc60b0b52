"""Looking through the journal beside commands that write to it. Writers wait for readers, so each query is short."""

import threading

from msgspec import Struct

from jobferry.journal.database import Journal
from jobferry.journal.jobs import JobRecord, Span, load_jobs
from jobferry.journal.parcels import Parcel, load_parcel
from jobferry.journal.submissions import Submission

_STRETCH = 50_000
# A process's connections share one read lock, so queries that keep overlapping would shut other processes' writes out.
_SEARCHING = threading.Lock()


class Attempt(Struct, frozen=True):
    number: int
    outcome: str | None
    host: str | None
    started_at: float | None
    runtime_s: float | None
    parcel: Parcel


def forbid_writes(journal: Journal) -> None:
    journal.db.execute("PRAGMA query_only = ON")


def give_way_to_searches(journal: Journal) -> None:
    """For a connection that reads on and on: none of its queries begins during `find_jobs`."""

    def before_query(_: str) -> None:
        with _SEARCHING:
            pass

    journal.db.set_trace_callback(before_query)


def data_version(journal: Journal) -> int:
    """It differs from this connection's last one if another has written since."""
    return int(journal.db.execute("PRAGMA data_version").fetchone()[0])


def latest_parcels(journal: Journal) -> dict[int, int]:
    """By submission."""
    return dict(journal.db.execute("SELECT submission, max(id) FROM parcel GROUP BY submission").fetchall())


def find_jobs(
    journal: Journal, submission: Submission, state: str | None, cause: str | None, after: int, most: int
) -> list[JobRecord]:
    """The first that are numbered above `after`. None stands for any state or cause."""
    query = f"""SELECT number FROM job WHERE submission = :submission AND number > :after
                AND number <= :after + {_STRETCH} AND (:state ISNULL OR state = :state)
                AND (:cause ISNULL OR cause = :cause) ORDER BY number LIMIT :most"""
    wanted = {"submission": submission.id, "state": state, "cause": cause}
    numbers: list[int] = []
    with _SEARCHING:
        for start in range(after, submission.jobs, _STRETCH):
            rows = journal.db.execute(query, wanted | {"after": start, "most": most - len(numbers)}).fetchall()
            numbers += [number for (number,) in rows]
            if len(numbers) == most:
                break
    return list(load_jobs(journal, Span(submission.id, numbers)))


def load_attempts(journal: Journal, record: JobRecord) -> list[Attempt]:
    """The latest first."""
    query = """SELECT number, outcome, host, started_at, runtime_s, parcel FROM earlier_attempt
               WHERE submission = ? AND job = ? AND number < ? ORDER BY number DESC"""
    rows = journal.db.execute(query, (record.submission, record.number, record.attempt)).fetchall()
    if record.attempt:
        rows.insert(
            0, (record.attempt, record.outcome, record.host, record.started_at, record.runtime_s, record.parcel)
        )
    return [Attempt(row[0], row[1], row[2], row[3], row[4], load_parcel(journal, row[5])) for row in rows]
