"""Taking turns to ask a batch system, so that a site's poll_interval holds across processes."""

import time

from msgspec import Struct

from jobferry.journal.database import Journal

# How long a question that was turned away keeps its place, so that the other cannot starve it.
_PLACE_KEPT_S = 75


class Answer(Struct, frozen=True):
    answered_at: float  # When the question left, on this machine's clock.
    body: bytes


def take_turn(journal: Journal, cluster: str, question: str, interval_s: float) -> bool:
    now = time.time()
    with journal.transaction():
        journal.db.execute("INSERT OR IGNORE INTO answer (cluster, question) VALUES (?,?)", (cluster, question))
        query = "SELECT question, asked_at, wanted_at FROM answer WHERE cluster = ? ORDER BY asked_at"
        rows = journal.db.execute(query, (cluster,)).fetchall()
        (longest_ago, its_asked_at, wanted_at), last_asked_at = rows[0], rows[-1][1]
        # abs, since the clock may have been set back.
        elapsed_s = abs(now - last_asked_at)
        others_turn = longest_ago != question and wanted_at > max(its_asked_at, now - _PLACE_KEPT_S)
        granted = elapsed_s >= (2 * interval_s if others_turn else interval_s)
        column = "asked_at" if granted else "wanted_at"
        journal.db.execute(
            f"UPDATE answer SET {column} = ? WHERE cluster = ? AND question = ?", (now, cluster, question)
        )
    return bool(granted)


def last_answer(journal: Journal, cluster: str, question: str) -> Answer | None:
    query = "SELECT answered_at, body FROM answer WHERE cluster = ? AND question = ? AND body IS NOT NULL"
    row = journal.db.execute(query, (cluster, question)).fetchone()
    return Answer(*row) if row else None


def save_answer(journal: Journal, cluster: str, question: str, answer: Answer) -> None:
    journal.db.execute(
        "UPDATE answer SET answered_at = ?, body = ? WHERE cluster = ? AND question = ?",
        (answer.answered_at, answer.body, cluster, question),
    )
