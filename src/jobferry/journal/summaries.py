"""Jobs counted by what has become of them."""

from collections import Counter

from msgspec import Struct

from jobferry.journal.database import Journal
from jobferry.journal.jobs import Span
from jobferry.model.states import DRY_RUN, FINAL_STATES, State


class Bunch(Struct):
    """Jobs that are in the same state, in the same place, for the same reason."""

    submission: int
    state: str
    cause: str | None
    detail: str
    place: str | None
    count: int
    first: int
    template: int  # Of the first.
    sample: str | None

    @property
    def final(self) -> bool:
        return self.state in FINAL_STATES

    @property
    def as_wanted(self) -> bool:
        return self.state == State.SUCCEEDED or self.detail.startswith(DRY_RUN)


def summarise(journal: Journal, span: Span) -> list[Bunch]:
    """In the order of their first jobs."""
    query = f"""
        WITH bunch AS (
            SELECT state, cause, detail, parcel,
                   state != 'held' AND (live OR host NOTNULL OR cause IS 'lost') AS placed,
                   count(*) AS jobs, min(number) AS first, max(sample) AS sample
            FROM job WHERE {span.sql} GROUP BY 1, 2, 3, 4, 5
        ), merged AS (
            SELECT state, cause, detail, CASE WHEN placed THEN cluster || '/' || queue END AS place,
                   sum(jobs) AS jobs, min(first) AS first, max(sample) AS sample
            FROM bunch LEFT JOIN parcel ON parcel.id = bunch.parcel GROUP BY 1, 2, 3, 4
        )
        SELECT state, cause, detail, place, jobs, first,
               (SELECT template FROM job WHERE submission = ? AND number = first), sample
        FROM merged ORDER BY first"""
    return [Bunch(span.submission, *row) for row in journal.db.execute(query, (span.submission,))]


def count_states(journal: Journal, span: Span) -> Counter[str]:
    """One pass and no sorting, as `wait` asks again and again."""
    counts = ", ".join(f"sum(state = '{state}')" for state in State)
    row = journal.db.execute(f"SELECT {counts} FROM job WHERE {span.sql}").fetchone()
    return Counter({state.value: count for state, count in zip(State, row, strict=True) if count})
