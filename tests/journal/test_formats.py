"""A journal of every format opens whole. One that is newer or damaged is refused, and left as it is."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from jobferry.journal.database import Journal
from jobferry.journal.formats import FORMAT_VERSION
from jobferry.model.errors import JournalError

STORED = Path(__file__).with_name("stored")
every_format = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


def restore(version, home, *more):
    for name in ("journal", "inputs"):
        with closing(sqlite3.connect(home / f"{name}.sqlite")) as db:
            db.executescript((STORED / str(version) / f"{name}.sql").read_text())
            if name == "journal":
                db.executescript(";".join(more))
    return home / "journal.sqlite"


def layout(journal):
    def rows(pragma, name):
        return {row[1:] for row in journal.db.execute(f"PRAGMA {pragma}({name})")}

    tables = [name for (name,) in journal.db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    return {table: (rows("table_info", table), rows("index_list", table)) for table in tables}


@every_format
def test_a_stored_journal_opens_whole_and_its_jobs_go_on(user, version):
    restore(version, user.home)
    before = [json.loads(line) for line in (STORED / str(version) / "status.jsonl").read_text().splitlines()]
    after = user.json("status", "--all")
    assert [{key: job[key] for key in before[0]} for job in after] == before
    assert [entry["name"] for entry in user.json("replicas")] == ["kept"]
    user("wait", "4.1")
    user("fetch", "4.1")
    assert user.results(4, 1)["copy"] == "1\nfrozen\n"
    user("retry", 1)
    user("wait", "1.7", status=1)
    assert user("logs", "1.7").stdout == "frozen\n"
    assert user.json("submit", "--", "true")["id"] == "5"


@every_format
def test_migrations_lead_to_the_schema(tmp_path, version):
    restore(version, tmp_path)
    assert layout(Journal(tmp_path)) == layout(Journal(tmp_path / "new"))


def test_a_migration_that_fails_halfway_changes_nothing(tmp_path):
    path = restore(1, tmp_path, "ALTER TABLE parcel ADD COLUMN waited_s")
    before = path.read_bytes()
    with pytest.raises(sqlite3.OperationalError, match="duplicate column"):
        Journal(tmp_path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("old", [False, True])
def test_several_commands_may_make_or_migrate_it_at_once(user, old):
    if old:
        restore(1, user.home)
    commands = [user.start("status") for _ in range(4)]
    assert [command.communicate() and command.returncode for command in commands] == [0] * 4


PAGE = 4096
DAMAGE = {
    "emptied": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "text": lambda content: b"hello\n" * 1000,
    "header overwritten": lambda content: bytes(100) + content[100:],
    "a page of zeros": lambda content: content[: 7 * PAGE] + bytes(PAGE) + content[8 * PAGE :],
    "a page of noise": lambda content: content[:-PAGE] + random.Random(1).randbytes(PAGE),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_journal_is_refused_with_advice(user, damage):
    path = restore(FORMAT_VERSION, user.home)
    path.write_bytes(content := DAMAGE[damage](path.read_bytes()))
    said = user("submit", "--", *user.counted(), status=1).stderr
    assert f"{path} is damaged" in said
    assert "Restore it" in said
    assert (path.read_bytes(), user.starts()) == (content, [])


def test_so_is_a_damaged_record(user):
    restore(FORMAT_VERSION, user.home, "UPDATE template SET body = substr(body, 1, 30)")
    assert "is damaged" in user("status", 1, status=1).stderr


def test_so_are_damaged_copies_of_inputs(user):
    (user.home / "inputs.sqlite").write_text("hello\n" * 1000)
    user.write("input", "x")
    assert "inputs.sqlite is damaged" in user("submit", "--input", "input", "--", "true", status=1).stderr


def test_a_newer_journal_is_refused(tmp_path):
    path = restore(FORMAT_VERSION, tmp_path, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = path.read_bytes()
    with pytest.raises(JournalError, match=r"newer jobferry.*upgrade"):
        Journal(tmp_path)
    assert path.read_bytes() == before


def test_it_keeps_to_what_is_safe_on_nfs(tmp_path):
    db = (journal := Journal(tmp_path)).db
    settings = [db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("journal_mode", "mmap_size", "synchronous")]
    journal.close()
    assert settings == ["delete", 0, 2]
