"""The replica catalogue, and the files that `fetch` wrote."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from jobferry.journal.database import Journal
from jobferry.model.replicas import Entry


def load_catalogue(journal: Journal) -> dict[str, Entry]:
    rows = journal.db.execute("SELECT name, body FROM replica ORDER BY name")
    return {name: journal.decoded(msgspec.json.decode, body, Entry) for name, body in rows}


def save_entry(journal: Journal, entry: Entry) -> None:
    """An entry with no replicas is removed."""
    if entry.replicas:
        journal.db.execute("INSERT OR REPLACE INTO replica VALUES (?,?)", (entry.name, msgspec.json.encode(entry)))
    else:
        journal.db.execute("DELETE FROM replica WHERE name = ?", (entry.name,))


class FetchedFile(Struct, frozen=True, array_like=True, gc=False):
    attempt: int
    digest: bytes
    size: int
    mtime_ns: int


Fetched = dict[bytes, FetchedFile]
"""By path."""


def load_fetched(journal: Journal, submission: int, first: int, last: int) -> dict[int, Fetched]:
    """By job."""
    query = "SELECT job, body FROM fetched WHERE submission = ? AND job BETWEEN ? AND ?"
    rows = journal.db.execute(query, (submission, first, last))
    return {job: journal.decoded(msgspec.msgpack.decode, body, Fetched) for job, body in rows}


def save_fetched(journal: Journal, submission: int, jobs: Iterable[tuple[int, Fetched]]) -> None:
    rows = ((submission, job, msgspec.msgpack.encode(files)) for job, files in jobs)
    journal.db.executemany("INSERT OR REPLACE INTO fetched VALUES (?,?,?)", rows)
