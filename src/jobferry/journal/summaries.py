"""Jobs counted by what has become of them."""

from collections import Counter

from msgspec import Struct

from jobferry.journal.database import Journal
from jobferry.journal.jobs import Span
from jobferry.model.states import DRY_RUN, FINAL_STATES, State

_STRETCH = 20_000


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
    """In the order of their first jobs. Grouping sorts, so it is done a stretch at a time to stay linear."""
    query = f"""
        SELECT state, cause, detail, CASE WHEN placed THEN cluster || '/' || queue END, jobs, first,
               (SELECT template FROM job WHERE submission = :submission AND number = first), sample
        FROM (
            SELECT state, cause, detail, parcel, count(*) AS jobs, min(number) AS first, max(sample) AS sample,
                   state != 'held' AND (live OR host NOTNULL OR cause IS 'lost') AS placed
            FROM job WHERE {span.sql} AND number > :after AND number <= :after + {_STRETCH}
            GROUP BY parcel, state, cause, detail, placed
        ) AS bunch LEFT JOIN parcel ON parcel.id = bunch.parcel ORDER BY first"""
    (jobs,) = journal.db.execute("SELECT jobs FROM submission WHERE id = ?", (span.submission,)).fetchone()
    bunches: dict[tuple[object, ...], Bunch] = {}
    for after in range(0, jobs, _STRETCH):
        for row in journal.db.execute(query, {"submission": span.submission, "after": after}):
            found = Bunch(span.submission, *row)
            if (bunch := bunches.setdefault(row[:4], found)) is not found:
                bunch.count, bunch.sample = bunch.count + found.count, bunch.sample or found.sample
    return list(bunches.values())


def count_states(journal: Journal, span: Span) -> Counter[str]:
    """One pass and no sorting, as `wait` asks again and again."""
    counts = ", ".join(f"sum(state = '{state}')" for state in State)
    row = journal.db.execute(f"SELECT {counts} FROM job WHERE {span.sql}").fetchone()
    return Counter({state.value: count for state, count in zip(State, row, strict=True) if count})
