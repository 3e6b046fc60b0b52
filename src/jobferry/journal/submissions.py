"""Submissions, with their templates, snapshots and scores."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from jobferry.journal.database import Journal

if TYPE_CHECKING:
    from jobferry.model.sweep import Sweep

_ADD_JOBS = """
    WITH RECURSIVE numbers (number) AS (SELECT :first UNION ALL SELECT number + 1 FROM numbers WHERE number < :last)
    INSERT INTO job (submission, number, template) SELECT :submission, number, :template FROM numbers"""


class Submission(Struct, frozen=True):
    id: int
    token: str
    name: str
    created_at: float
    policy: str | None
    seed: int | None
    keep_going: bool
    search: str
    jobs: int
    swept: bool
    cleaned: bool


def add_submission(
    journal: Journal,
    token: str,
    sweeps: Sequence["Sweep"],
    snapshots: Sequence[bytes],
    choices: tuple[str | None, int | None, bool, str],
) -> Submission:
    """`choices` are its policy, seed, keep_going and search. All its jobs start as held; template N is sweep N."""
    db, row = (
        journal.db,
        (token, sweeps[0].title, time.time(), *choices, sweeps[-1].numbers[-1], any(s.axes for s in sweeps), False),
    )
    with journal.transaction():
        new = db.execute("INSERT INTO submission VALUES (NULL,?,?,?,?,?,?,?,?,?,?)", row).lastrowid or 0
        db.executemany(
            "INSERT INTO template VALUES (?,?,?)", ((new, n, msgspec.msgpack.encode(s)) for n, s in enumerate(sweeps))
        )
        db.executemany("INSERT INTO snapshot VALUES (?,?,?)", ((new, n, body) for n, body in enumerate(snapshots)))
        db.executemany(
            _ADD_JOBS,
            ({"submission": new, "template": n, "first": s.first, "last": s.numbers[-1]} for n, s in enumerate(sweeps)),
        )
    return Submission(new, *row)


def find_submission(journal: Journal, submission: int) -> Submission | None:
    row = journal.db.execute("SELECT * FROM submission WHERE id = ?", (submission,)).fetchone()
    return Submission(*row) if row else None


def list_submissions(journal: Journal) -> list[Submission]:
    """Those that are not cleaned, oldest first."""
    return [Submission(*row) for row in journal.db.execute("SELECT * FROM submission WHERE NOT cleaned ORDER BY id")]


def mark_cleaned(journal: Journal, submission: int, cleaned: bool) -> None:
    journal.db.execute("UPDATE submission SET cleaned = ? WHERE id = ?", (cleaned, submission))


def mark_keep_going(journal: Journal, submission: int) -> None:
    journal.db.execute("UPDATE submission SET keep_going = 1 WHERE id = ?", (submission,))


def load_template(journal: Journal, submission: int, number: int) -> "Sweep":
    from jobferry.model.sweep import Sweep

    query = "SELECT body FROM template WHERE submission = ? AND number = ?"
    return journal.decoded(msgspec.msgpack.decode, journal.db.execute(query, (submission, number)).fetchone()[0], Sweep)


def count_templates(journal: Journal, submission: int) -> int:
    return int(journal.db.execute("SELECT count(*) FROM template WHERE submission = ?", (submission,)).fetchone()[0])


def add_template(journal: Journal, submission: int, sweep: "Sweep") -> int:
    number = count_templates(journal, submission)
    journal.db.execute("INSERT INTO template VALUES (?,?,?)", (submission, number, msgspec.msgpack.encode(sweep)))
    return number


def load_snapshots(journal: Journal, submission: int) -> list[bytes]:
    query = "SELECT body FROM snapshot WHERE submission = ? ORDER BY number"
    return [body for (body,) in journal.db.execute(query, (submission,))]


class Score(Struct):
    succeeded: int = 0
    failed: int = 0


def load_scores(journal: Journal, submission: int) -> dict[str, Score]:
    """By cluster."""
    rows = journal.db.execute("SELECT cluster, succeeded, failed FROM score WHERE submission = ?", (submission,))
    return {cluster: Score(succeeded, failed) for cluster, succeeded, failed in rows}


def add_to_score(journal: Journal, submission: int, cluster: str, score: Score) -> None:
    journal.db.execute(
        """INSERT INTO score VALUES (?,?,?,?) ON CONFLICT (submission, cluster)
           DO UPDATE SET succeeded = succeeded + excluded.succeeded, failed = failed + excluded.failed""",
        (submission, cluster, score.succeeded, score.failed),
    )


def forgive_failures(journal: Journal, submission: int) -> None:
    journal.db.execute("UPDATE score SET failed = 0 WHERE submission = ?", (submission,))
