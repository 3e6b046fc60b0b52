"""The journal's format, and the steps that bring an older one up to date."""

import sqlite3
from pathlib import Path

_FOLDER = Path(__file__).parent
FORMAT_VERSION = 2
"""`schema.sql` is this format. `migrations/N.sql` leads to format N from the one before."""


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def bring_up_to_date(db: sqlite3.Connection) -> None:
    """Call it in a transaction, so that a failure leaves the old format whole. An empty database gets the schema."""
    version = version_of(db)
    steps = [f"migrations/{step}.sql" for step in range(version + 1, FORMAT_VERSION + 1)] if version else ["schema.sql"]
    for step in steps:
        # Not executescript, which would end the transaction.
        for statement in (_FOLDER / step).read_text(encoding="utf-8").split(";\n"):
            db.execute(statement)
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
