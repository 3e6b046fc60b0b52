"""Parcels, and how far each got in being handed over."""

import re
import time
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from jobferry.journal.database import Journal

_ON_PURPOSE = re.compile(r"held|hold|depend|begin ?time|start time|suspend", re.IGNORECASE)


class Stage(StrEnum):
    RECORDED = "recorded"  # No submit command has left this machine.
    SUBMITTING = "submitting"  # One may have.
    SUBMITTED = "submitted"
    ABANDONED = "abandoned"  # None ever will.


class Parcel(Struct):
    id: int
    submission: int
    token: str
    label: str
    cluster: str
    queue: str
    folder: str
    batch_jobs: int
    packed: bool = False
    checkpoints: bool = False
    stage: str = Stage.RECORDED
    batch_id: str | None = None
    changed_at: float = 0
    refusal: str | None = None
    complaint: str = ""
    reason: str = ""
    progressed: bool = False
    recalled: bool = False
    moving_from: int | None = None
    sent_at: float | None = None
    why: str = ""
    forecast_s: float | None = None
    waited_s: float | None = None

    @property
    def waits_on_purpose(self) -> bool:
        return bool(_ON_PURPOSE.search(self.reason))

    def moves(self, ticket: int) -> bool:
        return self.moving_from is not None and ticket >= self.moving_from

    @property
    def submission_folder(self) -> str:
        return self.folder.rpartition("/")[0]

    @property
    def workdir(self) -> str:
        return self.submission_folder.rpartition("/")[0]


_PARCELS = f"SELECT {', '.join(Parcel.__struct_fields__)} FROM parcel"


def add_parcel(journal: Journal, parcel: Parcel) -> None:
    """Gives it its id."""
    columns = Parcel.__struct_fields__[1:]
    query = f"INSERT INTO parcel ({', '.join(columns)}) VALUES ({','.join('?' * len(columns))})"
    parcel.id = journal.db.execute(query, [getattr(parcel, column) for column in columns]).lastrowid or 0


def load_parcels(journal: Journal, submission: int) -> dict[int, Parcel]:
    rows = journal.db.execute(f"{_PARCELS} WHERE submission = ?", (submission,))
    return {row[0]: Parcel(*row) for row in rows}


def load_parcel(journal: Journal, parcel: int) -> Parcel:
    return Parcel(*journal.db.execute(f"{_PARCELS} WHERE id = ?", (parcel,)).fetchone())


def service_url(journal: Journal, cluster: str) -> str | None:
    query = "SELECT folder FROM parcel WHERE cluster = ? AND folder LIKE 'https://%' ORDER BY id DESC LIMIT 1"
    row = journal.db.execute(query, (cluster,)).fetchone()
    return row[0] if row else None


def advance_parcel(journal: Journal, parcel: Parcel, stage: Stage) -> bool:
    """Saves its answer too. False if another process moved it on first."""
    parcel.changed_at = time.time()
    parcel.sent_at = parcel.sent_at or (parcel.changed_at if stage == Stage.SUBMITTING else None)
    answer = (parcel.batch_id, parcel.refusal, parcel.complaint)
    moved = journal.db.execute(
        """UPDATE parcel SET stage = ?, changed_at = ?, sent_at = ?, batch_id = ?, refusal = ?, complaint = ?
           WHERE id = ? AND stage = ?""",
        (stage, parcel.changed_at, parcel.sent_at, *answer, parcel.id, parcel.stage),
    ).rowcount
    if moved:
        parcel.stage = stage
    return bool(moved)


def note_reason(journal: Journal, parcel: Parcel, reason: str) -> None:
    """A wait that is not for its turn says nothing of the queue, so its forecast is not kept."""
    if reason != parcel.reason:
        parcel.reason = reason
        query = "UPDATE parcel SET reason = ?, forecast_s = CASE WHEN NOT ? THEN forecast_s END WHERE id = ?"
        journal.db.execute(query, (reason, parcel.waits_on_purpose, parcel.id))


def note_progress(journal: Journal, parcel: Parcel, waited_s: float | None) -> None:
    parcel.progressed = True
    query = "UPDATE parcel SET progressed = 1, waited_s = ? WHERE id = ? AND NOT progressed"
    journal.db.execute(query, (waited_s, parcel.id))


def recall_parcels(journal: Journal, recalled: Iterable[Parcel]) -> None:
    journal.db.executemany("UPDATE parcel SET recalled = 1 WHERE id = ?", ((parcel.id,) for parcel in recalled))


def mark_moving(journal: Journal, parcel: Parcel, first_ticket: int) -> None:
    """From now on any client revokes these tickets, if they have not been claimed."""
    query = "UPDATE parcel SET moving_from = min(coalesce(moving_from, :first), :first) WHERE id = :id"
    journal.db.execute(query, {"first": first_ticket, "id": parcel.id})


def add_withdrawals(journal: Journal, members: Iterable[tuple[int, int]]) -> None:
    journal.db.executemany("INSERT OR IGNORE INTO withdrawal VALUES (?,?)", members)


def load_withdrawals(journal: Journal) -> dict[int, list[int]]:
    """Batch jobs by parcel."""
    members: dict[int, list[int]] = {}
    for parcel, member in journal.db.execute("SELECT parcel, member FROM withdrawal"):
        members.setdefault(parcel, []).append(member)
    return members


def remove_withdrawals(journal: Journal, members: Iterable[tuple[int, int]]) -> None:
    journal.db.executemany("DELETE FROM withdrawal WHERE parcel = ? AND member = ?", members)
