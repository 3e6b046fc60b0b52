"""Showing jobs while they are waited for."""

import time
from collections import deque
from collections.abc import Mapping, Sequence

import click

from jobferry.cli import reports
from jobferry.cli.output import say, tell
from jobferry.dispatch.logs import LogReader
from jobferry.dispatch.waiting import follow
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.jobs import JobRecord
from jobferry.model.errors import ClusterError
from jobferry.model.states import FINAL_STATES, State
from jobferry.model.units import format_duration

_RATE_WINDOW = 50


class Forecast:
    """The time left, from the rate at which jobs have lately been ending."""

    def __init__(self) -> None:
        self._history: deque[tuple[float, int]] = deque(maxlen=_RATE_WINDOW)

    def line(self, counts: Mapping[str, int], now: float) -> str:
        ended = sum(count for state, count in counts.items() if state in FINAL_STATES)
        if ended and (not self._history or ended != self._history[-1][1]):
            self._history.append((now, ended))
        if len(self._history) < 2 or ended <= self._history[0][1]:
            return reports.tally(counts)
        then, ended_then = self._history[0]
        left_s = round((sum(counts.values()) - ended) * (now - then) / (ended - ended_then))
        return f"{reports.tally(counts)}; about {format_duration(left_s if left_s < 120 else left_s // 60 * 60)} left"


def pass_on(reader: LogReader, record: JobRecord, alone: bool = False) -> None:
    for stream, chunk in reader.news(record):
        click.echo(chunk, nl=False, err=stream == "stderr" and not alone)


def watch(
    workspace: Workspace, selections: Sequence[Selection], timeout_s: int | None, streams: tuple[str, ...] = ()
) -> None:
    """Wait, showing either the one job's `streams` or the progress of all."""
    reader, forecast, began = LogReader(workspace, streams), Forecast(), time.monotonic()
    counts: Mapping[str, int] = {}
    try:
        for counts in follow(workspace, selections, timeout_s):
            if streams and (record := next(workspace.records(selections))).has_output:
                workspace.progress("")
                try:
                    pass_on(reader, record, alone=len(streams) == 1)
                except ClusterError as error:
                    workspace.tell(f"The output of {record.id} cannot be read now: {error}")
            elif not counts.keys() <= FINAL_STATES:
                workspace.progress(forecast.line(counts, time.monotonic()))
    except KeyboardInterrupt:
        ids = " ".join(str(selection.submission.id) for selection in selections)
        tell(f"\nThe jobs go on. `jobferry wait {ids}` follows them again; `jobferry cancel {ids}` stops them.")
        raise
    if timeout_s is not None and time.monotonic() - began >= timeout_s and counts.keys() - FINAL_STATES - {State.HELD}:
        tell("The time is up; the jobs go on.")


def conclude(workspace: Workspace, selections: Sequence[Selection], as_json: bool) -> bool:
    """Report the outcome; True if all succeeded."""
    bunches = workspace.bunches(selections)
    if as_json:
        reports.print_jobs_json(workspace, selections)
    else:
        say(f"{reports.tally(workspace.counts(selections)) or 'No jobs'}.")
    reports.tell_troubles(workspace, bunches)
    return all(bunch.as_wanted for bunch in bunches)
