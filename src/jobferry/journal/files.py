"""The replica catalogue, and the files that `fetch` wrote."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import Struct

from jobferry.journal.database import Journal
from jobferry.model.replicas import Entry


def load_catalogue(journal: Journal) -> dict[str, Entry]:
    rows = journal.db.execute("SELECT name, body FROM replica ORDER BY name")
    return {name: msgspec.json.decode(body, type=Entry) for name, body in rows}


def save_entry(journal: Journal, entry: Entry) -> None:
    """An entry with no replicas is removed."""
    if entry.replicas:
        journal.db.execute("INSERT OR REPLACE INTO replica VALUES (?,?)", (entry.name, msgspec.json.encode(entry)))
    else:
        journal.db.execute("DELETE FROM replica WHERE name = ?", (entry.name,))


class Fetched(Struct, frozen=True):
    attempt: int
    digest: str


def load_fetched(journal: Journal, submission: int, job: int) -> dict[Path, Fetched]:
    query = "SELECT path, attempt, digest FROM fetched WHERE submission = ? AND job = ?"
    rows = journal.db.execute(query, (submission, job))
    return {Path(os.fsdecode(path)): Fetched(attempt, digest) for path, attempt, digest in rows}


def save_fetched(journal: Journal, submission: int, job: int, files: Iterable[tuple[Path, Fetched]]) -> None:
    """Replaces what was known of the job."""
    journal.db.execute("DELETE FROM fetched WHERE submission = ? AND job = ?", (submission, job))
    journal.db.executemany(
        "INSERT INTO fetched VALUES (?,?,?,?,?)",
        ((submission, job, os.fsencode(path), file.attempt, file.digest) for path, file in files),
    )
