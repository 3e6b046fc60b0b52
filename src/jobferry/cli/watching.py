"""Showing jobs while they are waited for."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import click

from jobferry.api.jobs import Jobs
from jobferry.cli import reports
from jobferry.cli.formats import writer
from jobferry.cli.output import say, tell
from jobferry.dispatch.results.logs import Chunks, LogReader, read_many
from jobferry.journal.jobs import JobRecord
from jobferry.model.errors import ClusterError
from jobferry.model.states import FINAL_STATES, State, tally
from jobferry.model.units import format_duration

_RATE_WINDOW = 50


class TimeLeft:
    """The time left, from the rate at which jobs have lately been ending."""

    def __init__(self) -> None:
        self._history: deque[tuple[float, int]] = deque(maxlen=_RATE_WINDOW)

    def line(self, counts: Mapping[str, int], now: float) -> str:
        ended = sum(count for state, count in counts.items() if state in FINAL_STATES)
        if ended and (not self._history or ended != self._history[-1][1]):
            self._history.append((now, ended))
        if len(self._history) < 2 or ended <= self._history[0][1]:
            return tally(counts)
        then, ended_then = self._history[0]
        left_s = round((sum(counts.values()) - ended) * (now - then) / (ended - ended_then))
        return f"{tally(counts)}; about {format_duration(left_s if left_s < 120 else left_s // 60 * 60)} left"


def pass_on(chunks: Chunks, alone: bool) -> None:
    for stream, chunk in chunks:
        click.echo(chunk, nl=False, err=stream == "stderr" and not alone)


@contextmanager
def _telling_how_to_resume(jobs: Jobs) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        unfinished = {state: count for state, count in jobs.counts().items() if state not in FINAL_STATES}
        if unfinished:
            ids = " ".join(jobs.ids)
            tell(f"\nThe jobs go on: {tally(unfinished)}.")
            tell(f"`jobferry wait {ids}` follows them again; `jobferry cancel {ids}` stops them.")
        raise


def watch(jobs: Jobs, timeout_s: int | None, streams: tuple[str, ...] = (), keep_going: bool = False) -> None:
    """Wait, showing either the one job's `streams` or the progress of all."""
    workspace = jobs.workspace
    reader, time_left, began = LogReader(workspace, streams), TimeLeft(), time.monotonic()
    counts: Mapping[str, int] = {}
    with _telling_how_to_resume(jobs):
        for counts in jobs.follow(timeout_s, keep_going):
            if streams and (record := next(jobs.records())).has_output:
                workspace.progress("")
                try:
                    pass_on(reader.news(record), alone=len(streams) == 1)
                except ClusterError as error:
                    workspace.tell(f"The output of {record.id} cannot be read now: {error}")
            elif not counts.keys() <= FINAL_STATES:
                workspace.progress(time_left.line(counts, time.monotonic()))
    if timeout_s is not None and time.monotonic() - began >= timeout_s and counts.keys() - FINAL_STATES - {State.HELD}:
        tell("The time is up; the jobs go on.")


def show_logs(jobs: Jobs, streams: tuple[str, ...], data_format: str | None) -> None:
    logs = read_many(jobs.workspace, jobs.records(), streams)
    if data_format:
        writer(data_format).print_list(_as_texts(record, list(chunks), streams) for record, chunks in logs)
        return
    for record, chunks in logs:
        if record.cleaned:
            tell(f"The output of {record.id} was cleaned from the cluster.")
        elif not record.has_output:
            tell(f"{record.id} has not started: it is {record.state}. {record.detail}".strip())
        elif len(jobs) > 1:
            say(f"==> {record.id} {jobs.workspace.name_of(record)} <==")
        pass_on(chunks, alone=len(streams) == 1)


def _as_texts(record: JobRecord, chunks: list[tuple[str, bytes]], streams: tuple[str, ...]) -> dict[str, str | None]:
    texts: dict[str, str | None] = {"id": record.id}
    for wanted in streams:
        content = b"".join(chunk for stream, chunk in chunks if stream == wanted)
        texts[wanted] = None if record.cleaned else content.decode(errors="replace")
    return texts


def keep_showing(jobs: Jobs, show: Callable[[], None], redraw: bool) -> None:
    """Calls `show` whenever the counts have changed."""
    shown = None
    with _telling_how_to_resume(jobs):
        for counts in jobs.follow(send=False):
            if counts != shown:
                shown = counts
                if redraw:
                    click.clear()
                show()


def conclude(jobs: Jobs, data_format: str | None) -> bool:
    """Report the outcome; True if all succeeded."""
    bunches = jobs.bunches()
    if data_format:
        writer(data_format).print_list(jobs)
    else:
        say(f"{tally(jobs.counts()) or 'No jobs'}.")
    reports.tell_troubles(jobs.workspace, bunches)
    return all(bunch.as_wanted for bunch in bunches)
