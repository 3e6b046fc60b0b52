"""Submissions, with their templates and snapshots."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from jobferry.journal.database import Journal

if TYPE_CHECKING:
    from jobferry.model.job import Job


class Submission(Struct, frozen=True):
    id: int
    token: str
    name: str
    created_at: float
    policy: str | None
    seed: int | None
    cleaned: bool


def add_submission(
    journal: Journal,
    token: str,
    jobs: Sequence["Job"],
    snapshots: Sequence[bytes],
    policy: str | None,
    seed: int | None,
) -> Submission:
    """All its jobs start as held."""
    name, db = jobs[0].name, journal.db
    with journal.transaction():
        row = (token, name, time.time(), policy, seed)
        new = db.execute(
            "INSERT INTO submission (token, name, created_at, policy, seed) VALUES (?,?,?,?,?)", row
        ).lastrowid
        numbered = list(enumerate(jobs, 1))
        db.executemany(
            "INSERT INTO template VALUES (?,?,?)", ((new, n, msgspec.json.encode(job)) for n, job in numbered)
        )
        db.executemany("INSERT INTO snapshot VALUES (?,?,?)", ((new, n, body) for n, body in enumerate(snapshots)))
        db.executemany(
            "INSERT INTO job (submission, number, template, name) VALUES (?,?,?,?)",
            ((new, number, number, job.name) for number, job in numbered),
        )
    return Submission(new or 0, *row, False)


def find_submission(journal: Journal, submission: int) -> Submission | None:
    row = journal.db.execute("SELECT * FROM submission WHERE id = ?", (submission,)).fetchone()
    return Submission(*row) if row else None


def list_submissions(journal: Journal) -> list[Submission]:
    """Those that are not cleaned, oldest first."""
    return [Submission(*row) for row in journal.db.execute("SELECT * FROM submission WHERE NOT cleaned ORDER BY id")]


def mark_cleaned(journal: Journal, submission: int, cleaned: bool) -> None:
    journal.db.execute("UPDATE submission SET cleaned = ? WHERE id = ?", (cleaned, submission))


def load_template(journal: Journal, submission: int, number: int) -> "Job":
    from jobferry.model.job import Job

    query = "SELECT body FROM template WHERE submission = ? AND number = ?"
    return msgspec.json.decode(journal.db.execute(query, (submission, number)).fetchone()[0], type=Job)


def load_snapshots(journal: Journal, submission: int) -> list[bytes]:
    query = "SELECT body FROM snapshot WHERE submission = ? ORDER BY number"
    return [body for (body,) in journal.db.execute(query, (submission,))]
