"""When a submission's attempts began and ceased to wait and to run, on each cluster."""

from collections import defaultdict

from msgspec import Struct, field

from jobferry.journal.database import Journal
from jobferry.journal.parcels import load_parcels
from jobferry.journal.submissions import Submission
from jobferry.model.units import DAY, HOUR

_STRETCH = 10_000
_STEPS = 400
_JOBS = f"submission = :submission AND {{0}} > :after AND {{0}} <= :after + {_STRETCH}"

# The journal has no time for the end of an attempt that never started. One that was taken back for another queue
# waited until its successor was sent; the others are left out. ARC tells of a start only after the end.
_ATTEMPTS = f"""
    SELECT parcel, started_at NOTNULL OR state = 'running' AS ran,
           coalesce(started_at, CASE WHEN state = 'running' THEN :now END) AS left_at,
           CASE WHEN NOT live THEN coalesce(started_at + runtime_s, gone_since, started_at) END AS ended_at
    FROM job WHERE {_JOBS.format("number")} AND (live OR started_at NOTNULL)
    UNION ALL
    SELECT parcel, started_at NOTNULL,
           coalesce(started_at, (SELECT coalesce(sent_at, changed_at) FROM parcel WHERE id = coalesce(
               (SELECT parcel FROM earlier_attempt
                WHERE submission = :submission AND job = earlier.job AND number = earlier.number + 1),
               (SELECT parcel FROM job WHERE submission = :submission AND number = earlier.job)))),
           started_at + coalesce(runtime_s, 0)
    FROM earlier_attempt AS earlier WHERE {_JOBS.format("job")}
    AND (started_at NOTNULL OR (SELECT recalled OR moving_from NOTNULL FROM parcel WHERE id = earlier.parcel))"""

_STEP = f"""CASE WHEN {{0}} > :now - {HOUR} THEN -CAST({{0}} / min(:step, {HOUR / _STEPS}) AS INTEGER)
                 WHEN {{0}} > :now - {DAY} THEN CAST({{0}} / min(:step, {DAY / _STEPS}) AS INTEGER) + 0.5
                 ELSE CAST({{0}} / :step AS INTEGER) END"""

_CHANGES = f"""
    WITH attempt AS ({_ATTEMPTS})
    SELECT parcel, 0, ran, {_STEP.format("left_at")} AS step, count(*), total(left_at)
    FROM attempt GROUP BY parcel, ran, step
    UNION ALL
    SELECT parcel, 1, 1, {_STEP.format("ended_at")} AS step, count(*), total(ended_at)
    FROM attempt WHERE ended_at NOTNULL GROUP BY parcel, step"""

_LATEST = f"SELECT max(started_at + coalesce(runtime_s, 0)) FROM job WHERE {_JOBS.format('number')}"

Change = tuple[float, int]
"""A time, and by how many jobs a count rose then."""


class Changes(Struct):
    waiting: list[Change] = field(default_factory=list)
    running: list[Change] = field(default_factory=list)


def load_changes(journal: Journal, submission: Submission, now: float) -> dict[str, Changes]:
    """By cluster, in no order. Changes that lie close together are given as one, at their mean time.

    Close is within a 400th of the submission's life or, for those of the last hour and day, of that period.
    """
    stretches = [{"submission": submission.id, "after": after} for after in range(0, submission.jobs, _STRETCH)]
    latest = max(journal.db.execute(_LATEST, stretch).fetchone()[0] or 0 for stretch in stretches)
    scale = {"now": now, "step": max(1.0, (latest or now) - submission.created_at) / _STEPS}
    parcels = load_parcels(journal, submission.id)
    sent: defaultdict[int, int] = defaultdict(int)
    sums: defaultdict[tuple[str, bool, bool, float], list[float]] = defaultdict(lambda: [0, 0])
    for stretch in stretches:
        for parcel_id, ended, ran, step, count, total in journal.db.execute(_CHANGES, stretch | scale).fetchall():
            if not (parcel := parcels.get(parcel_id)) or parcel.sent_at is None:
                continue
            sent[parcel_id] += 0 if ended else count
            if step is not None:
                gathered = sums[parcel.cluster, ended, ran, step]
                gathered[0] += count
                gathered[1] += total
    changes: defaultdict[str, Changes] = defaultdict(Changes)
    for parcel_id, count in sent.items():
        changes[parcels[parcel_id].cluster].waiting.append((parcels[parcel_id].sent_at or now, count))
    for (cluster, ended, ran, _), (jobs, total) in sums.items():
        if not ended:
            changes[cluster].waiting.append((total / jobs, -int(jobs)))
        if ran:
            changes[cluster].running.append((total / jobs, -int(jobs) if ended else int(jobs)))
    return dict(changes)
