"""Jobs as the commands show them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from jobferry.cli.output import print_table, say, tell
from jobferry.journal.jobs import JobRecord
from jobferry.model.states import DRY_RUN, State
from jobferry.model.units import and_more, counted, format_duration

MOST_ROWS = 50
_MOST_GROUPS = 5


def _place(record: JobRecord) -> str | None:
    placed = record.live or record.host or record.cause == "lost"
    return f"{record.cluster}/{record.queue}" if placed and record.state != State.HELD else None


def job_json(record: JobRecord) -> dict[str, object]:
    placed = _place(record) is not None
    return {
        "id": record.id,
        "name": record.name,
        "state": record.state,
        "cause": record.cause,
        "cluster": record.cluster if placed else None,
        "queue": record.queue if placed else None,
        "exit_code": record.exit_code,
        "host": record.host if placed else None,
        "runtime_s": record.runtime_s if placed else None,
        "attempts": record.attempt,
        "detail": record.detail or None,
    }


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{counts[state]} {state}" for state in State if counts.get(state))


def tally_states(records: Iterable[JobRecord]) -> str:
    return tally(Counter(record.state for record in records))


def tally_places(records: Iterable[JobRecord]) -> str:
    places = Counter(filter(None, map(_place, records)))
    return ", ".join(f"{place} {count}" for place, count in places.most_common())


def _state(record: JobRecord) -> str:
    return f"{record.state} ({record.cause})" if record.cause else record.state


def print_jobs(records: Sequence[JobRecord], every_row: bool = False) -> None:
    if len(records) > MOST_ROWS and not every_row:
        groups = Counter((_state(record), _place(record)) for record in records)
        print_table(["JOBS", "STATE", "QUEUE"], [(count, *group) for group, count in groups.most_common()])
        for line in troubles(records):
            say(line)
        tell("--all lists each job.")
        return
    print_table(
        ["ID", "NAME", "STATE", "QUEUE", "TIME", "DETAIL"],
        [
            (
                record.id,
                record.name,
                _state(record),
                _place(record),
                format_duration(round(record.runtime_s)) if record.runtime_s is not None and record.final else None,
                " ".join(record.detail.split()),
            )
            for record in records
        ],
    )


def unsuccessful(records: Iterable[JobRecord]) -> list[JobRecord]:
    return [r for r in records if r.state != State.SUCCEEDED and not r.detail.startswith(DRY_RUN)]


def troubles(records: Iterable[JobRecord]) -> list[str]:
    """A line for each way in which jobs have failed or are held up."""
    groups: dict[tuple[str, str], list[JobRecord]] = {}
    for record in records:
        if record.state in (State.FAILED, State.HELD, State.CANCELLED):
            groups.setdefault((_state(record), record.detail), []).append(record)
    lines = [
        ": ".join(filter(None, [and_more(f"{first.id} {first.name}", len(others)), state, detail]))
        for (state, detail), (first, *others) in groups.items()
    ]
    if unshown := len(lines[_MOST_GROUPS:]):
        lines[_MOST_GROUPS:] = [f"And {counted(unshown, 'other kind')}; see `jobferry status --all`."]
    return lines


def tell_what_needs_waiting(records: Sequence[JobRecord]) -> None:
    for submission, count in Counter(r.submission for r in records if r.state == State.HELD).items():
        tell(f"{counted(count, 'job')} held; `jobferry wait {submission}` will send {'it' if count == 1 else 'them'}.")
    for submission, count in Counter(r.submission for r in records if r.state == State.UNKNOWN).items():
        tell(f"The hand-over of {counted(count, 'job')} is not confirmed; `jobferry wait {submission}` will settle it.")
