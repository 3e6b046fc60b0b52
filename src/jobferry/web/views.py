"""What each page shows. A view gives a template's name and its values; it changes nothing."""

import shlex
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from jobferry.describe.sweeps import job_at
from jobferry.dispatch.results.logs import read_tails
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.browsing import find_jobs, load_attempts
from jobferry.journal.jobs import JobRecord
from jobferry.model.errors import InputError, JobferryError
from jobferry.model.states import Cause, State
from jobferry.model.sweep import Sweep
from jobferry.web.census import Census
from jobferry.web.lookout import ClusterNews, JobNews
from jobferry.web.rounds import Rounds, opened
from jobferry.web.timeline import PERIODS, Timeline

SUBMISSIONS_A_PAGE = 10
JOBS_A_PAGE = 50
_LARGE_SWEEP = 10_000
_LOG_REST_S, _QUIET_LOG_REST_S = 5, 30

View = tuple[str, dict[str, Any]]
Query = Mapping[str, str]


def _whole_number(query: Query, name: str) -> int:
    written = query.get(name, "0")
    if not (written.isascii() and written.isdecimal() and len(written) <= 15):
        raise InputError(f"'{name}' must be a whole number")
    return int(written)


def _one_of(query: Query, name: str, choices: list[str]) -> str | None:
    if (written := query.get(name)) not in (None, *choices):
        raise InputError(f"'{name}' must be one of {', '.join(choices)}")
    return written


class Views:
    def __init__(self) -> None:
        self._census, self._jobs, self._clusters = Census(), JobNews(), ClusterNews()
        self._large_sweeps: deque[tuple[tuple[int, int], Sweep]] = deque(maxlen=3)
        self._rounds = {
            "The journal cannot be read": Rounds(self._census.update, rest_s=0.5),
            "The jobs' states cannot be refreshed": Rounds(self._jobs.update, rest_s=5),
            "The clusters cannot be listed": Rounds(self._clusters.update, rest_s=2),
        }

    def wake(self) -> None:
        for rounds in self._rounds.values():
            rounds.ask()

    def news(self) -> dict[str, Any]:
        """For the top of each page."""
        ages = (self._census.counted_at, self._jobs.polled_at)
        surveyed = {name: problem for name in self._clusters.names if (problem := self._clusters.problem(name))}
        return {
            "now": time.time(),
            "news_at": None if None in ages else min(filter(None, ages)),
            "silent": surveyed | self._jobs.silent,
            "faults": {what: rounds.fault for what, rounds in self._rounds.items() if rounds.fault},
        }

    def overview(self, query: Query) -> View:
        census, skipped = self._census, _whole_number(query, "skip")
        listed, period = census.submissions, _one_of(query, "period", list(PERIODS)) or "day"
        shown = listed[skipped : skipped + SUBMISSIONS_A_PAGE]
        return "overview.html", {
            "counted": census.counted_at is not None,
            "overall": census.overall,
            "rows": [(submission, census.tallies.get(submission.id)) for submission in shown],
            "skipped": skipped,
            "page_size": SUBMISSIONS_A_PAGE,
            "submissions": len(listed),
            "period": period,
            "chart": census.overall.timeline.chart(time.time(), PERIODS[period]),
            "clusters": {name: self._clusters.loads.get(name) for name in self._clusters.names},
        }

    def details(self, written_id: str, query: Query) -> View:
        """Of a submission or of a job."""
        with opened() as workspace:
            [selection] = workspace.select([written_id])
            if selection.numbers:
                return self._job(workspace, selection)
            return self._submission(workspace, selection, query)

    def _submission(self, workspace: Workspace, selection: Selection, query: Query) -> View:
        submission = selection.submission
        tally = None if submission.cleaned else self._census.tallies.get(submission.id)
        state, cause = _one_of(query, "state", list(State)), _one_of(query, "cause", list(Cause))
        after, period = _whole_number(query, "after"), _one_of(query, "period", list(PERIODS)) or "all"
        records = find_jobs(workspace.journal, submission, state, cause, after, JOBS_A_PAGE + 1)
        return "submission.html", {
            "submission": submission,
            "tally": tally,
            "period": period,
            "chart": tally and Timeline([tally.changes]).chart(time.time(), PERIODS[period]),
            "state": state,
            "cause": cause,
            "after": after,
            "jobs": [self._row(workspace, record) for record in records[:JOBS_A_PAGE]],
            "more": len(records) > JOBS_A_PAGE,
        }

    def _job(self, workspace: Workspace, selection: Selection) -> View:
        [record] = workspace.records([selection])
        sweep = self._sweep(workspace, record)
        job = job_at(sweep, record.number).forms[record.form if record.placed else 0]
        return "job.html", {
            "submission": selection.submission,
            "record": record,
            "job": job,
            "command": shlex.join(job.command),
            "parameters": _parameters(sweep, record),
            "attempts": load_attempts(workspace.journal, record),
        }

    def _row(self, workspace: Workspace, record: JobRecord) -> tuple[JobRecord, str, str]:
        sweep = self._sweep(workspace, record)
        return record, sweep.name_of(record.number), _parameters(sweep, record)

    def _sweep(self, workspace: Workspace, record: JobRecord) -> Sweep:
        """The last few large ones are kept, as reading a million values would be most of a page's work."""
        key = (record.submission, record.template)
        if kept := dict(self._large_sweeps.copy()).get(key):
            return kept
        if (sweep := workspace.sweep(*key)).count >= _LARGE_SWEEP:
            self._large_sweeps.append((key, sweep))
        return sweep


def _parameters(sweep: Sweep, record: JobRecord) -> str:
    return " ".join(map("=".join, zip(sweep.parameters, sweep.values(record.number), strict=True)))


def log(written_id: str) -> View:
    """Of the last attempt that started. `rest_s` is how long the page should wait before it asks again."""
    with opened() as workspace:
        latest = next(workspace.records(workspace.select([written_id])))
        record = latest if latest.has_output else _as_last_run(workspace, latest)
        shown: dict[str, Any] = {"record": record, "earlier": record is not latest, "tails": [], "problem": None}
        rest_s = _QUIET_LOG_REST_S if latest.final else _LOG_REST_S
        if record.has_output:
            try:
                shown["tails"] = read_tails(workspace, record)
                if service := workspace.service(record.cluster):
                    rest_s = max(_QUIET_LOG_REST_S, service.settings.poll_interval or 0)
            except JobferryError as error:
                shown["problem"], rest_s = str(error), _QUIET_LOG_REST_S
    return "log.html", shown | {"rest_s": rest_s}


def _as_last_run(workspace: Workspace, record: JobRecord) -> JobRecord:
    for attempt in load_attempts(workspace.journal, record):
        if attempt.host:
            parcel = attempt.parcel
            return replace(record, attempt=attempt.number, host=attempt.host, parcel=parcel.id, cluster=parcel.cluster)
    return record
