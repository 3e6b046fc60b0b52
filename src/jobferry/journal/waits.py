"""Jobs that wait in a queue, and the waits that earlier ones had."""

import json
import time

from msgspec import Struct

from jobferry.journal.database import Journal
from jobferry.journal.jobs import Held
from jobferry.model.units import WEEK

_REMEMBERED_S = 2 * WEEK


class OpenTicket(Struct, gc=False):
    """Its live jobs, which are alike. `held` has the first of them alone."""

    number: int
    held: Held
    jobs: int
    running: int
    waiting: int
    moves: int


def tickets_of(journal: Journal, submission: int, parcel: int) -> list[OpenTicket]:
    query = """SELECT ticket, template, refusals, pinned, alone, min(number), count(*), sum(state = 'running'),
                      sum(state = 'queued' AND NOT cancelling), max(moves)
               FROM job INDEXED BY live_job WHERE submission = ? AND parcel = ? AND live GROUP BY ticket"""
    return [
        OpenTicket(ticket, Held(template, refusals, pinned, alone, [first]), *counts)
        for ticket, template, refusals, pinned, alone, first, *counts in journal.db.execute(query, (submission, parcel))
    ]


def queues_in_use(journal: Journal, submission: int) -> set[str]:
    query = """SELECT cluster || '/' || queue FROM parcel WHERE submission = :id
               AND EXISTS (SELECT 1 FROM job INDEXED BY live_job WHERE submission = :id AND parcel = id AND live)"""
    return {label for (label,) in journal.db.execute(query, {"id": submission})}


def taken_back(journal: Journal, submission: int) -> dict[tuple[int, int], list[int]]:
    """Held jobs, by the parcel and ticket on which they never started."""
    query = """SELECT parcel, ticket, json_group_array(number) FROM job
               WHERE submission = ? AND state = 'held' AND outcome = 'not started' GROUP BY 1, 2"""
    return {(parcel, ticket): json.loads(jobs) for parcel, ticket, jobs in journal.db.execute(query, (submission,))}


def measured_waits(journal: Journal, cluster: str, queue: str, most: int) -> list[tuple[float, float]]:
    """Pairs of the forecast and the true wait, newest last. Old ones lapse, so a queue can mend its record."""
    query = """SELECT forecast_s, waited_s FROM parcel
               WHERE cluster = ? AND queue = ? AND waited_s NOTNULL AND forecast_s NOTNULL AND sent_at > ?
               ORDER BY id DESC LIMIT ?"""
    return journal.db.execute(query, (cluster, queue, time.time() - _REMEMBERED_S, most)).fetchall()[::-1]
