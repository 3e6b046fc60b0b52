"""status, wait, logs, cancel and retry."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from jobferry.cli.output import SECONDS, json_option, open_workspace, print_json, print_table, say, tell

if TYPE_CHECKING:
    from jobferry.dispatch.logs import LogReader
    from jobferry.dispatch.workspace import Selection, Workspace
    from jobferry.journal.jobs import JobRecord

ids_argument = click.argument("ids", nargs=-1, required=True, metavar="ID...")


def refresh(workspace: "Workspace", selections: "Sequence[Selection]") -> dict[str, str]:
    """Returns the problems by cluster. With nothing to ask, the code that asks is not even imported."""
    from jobferry.journal.jobs import submissions_to_poll

    if not (open_ones := submissions_to_poll(workspace.journal) & {s.submission.id for s in selections}):
        return {}
    from jobferry.dispatch.polling import poll

    return poll(workspace, open_ones)


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--all", "every_row", is_flag=True, help="List each job, however many.")
@json_option
def status(ids: tuple[str, ...], every_row: bool, as_json: bool) -> None:
    """Show jobs, such as 7 or 7.42; with no id, sum up each submission."""
    from jobferry.cli import reports

    workspace = open_workspace()
    selections = workspace.select(ids) if ids else workspace.everything()
    problems = refresh(workspace, selections)
    if not ids and not every_row:
        _print_submissions(workspace, selections, as_json)
        return
    records = workspace.records(selections)
    if as_json:
        print_json([reports.job_json(r) | {"stale": bool(r.live) and r.cluster in problems} for r in records])
    else:
        reports.print_jobs(records, every_row)
    reports.tell_what_needs_waiting(records)


def _print_submissions(workspace: "Workspace", selections: "Sequence[Selection]", as_json: bool) -> None:
    import time

    from jobferry.cli.reports import tally
    from jobferry.journal.jobs import count_states

    rows = [(s.submission, count_states(workspace.journal, s.submission.id)) for s in selections]
    if as_json:
        print_json(
            [{"id": str(s.id), "name": s.name, "jobs": states.total(), "states": dict(states)} for s, states in rows]
        )
    elif rows:
        print_table(
            ["ID", "NAME", "SUBMITTED", "JOBS"],
            [(s.id, s.name, time.strftime("%Y-%m-%d %H:%M", time.localtime(s.created_at)), tally(c)) for s, c in rows],
        )
    else:
        tell("No submissions. Try: jobferry run -- echo hello")


def _pass_on(reader: "LogReader", record: "JobRecord", alone: bool = False) -> None:
    for stream, chunk in reader.news(record):
        click.echo(chunk, nl=False, err=stream == "stderr" and not alone)


def watch(
    workspace: "Workspace", selections: "Sequence[Selection]", timeout_s: int | None, streams: tuple[str, ...] = ()
) -> "list[JobRecord]":
    """Wait, showing either the one job's `streams` or the progress of all."""
    import time

    from jobferry.cli.reports import tally_states
    from jobferry.dispatch.logs import LogReader
    from jobferry.dispatch.waiting import follow
    from jobferry.model.errors import ClusterError

    reader, shown, shown_at = LogReader(workspace, streams), "", time.monotonic()
    records: list[JobRecord] = []
    try:
        for records in follow(workspace, selections, timeout_s):
            if streams:
                try:
                    _pass_on(reader, records[0], alone=len(streams) == 1)
                except ClusterError as error:
                    workspace.tell(f"The output of {records[0].id} cannot be read now: {error}")
            progress = tally_states(records)
            waiting = not all(record.final for record in records) and not (streams and records[0].host)
            if waiting and progress != shown and time.monotonic() - shown_at > 2:
                tell(progress)
                shown, shown_at = progress, time.monotonic()
    except KeyboardInterrupt:
        ids = " ".join(str(selection.submission.id) for selection in selections)
        tell(f"\nThe jobs go on. `jobferry wait {ids}` follows them again; `jobferry cancel {ids}` stops them.")
        raise
    return records


def conclude(records: "list[JobRecord]", as_json: bool) -> bool:
    """Report the outcome; True if all succeeded."""
    from jobferry.cli import reports

    if as_json:
        print_json([reports.job_json(record) for record in records])
    else:
        say(f"{reports.tally_states(records) or 'No jobs'}.")
    for line in reports.troubles(records):
        tell(line)
    return not reports.unsuccessful(records)


@click.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--timeout", type=SECONDS, help="Give up after this long, such as 90 (seconds) or 2h.")
@json_option
def wait(ids: tuple[str, ...], timeout: int | None, as_json: bool) -> None:
    """Wait for jobs to end, sending held ones and retries.

    With no id, waits for all unfinished submissions. Safe to interrupt. Exits with 1 unless all succeeded.
    """
    workspace = open_workspace()
    selections = workspace.select(ids)
    if not ids:
        selections = [s for s in workspace.everything() if not all(r.final for r in workspace.records([s]))]
    records = watch(workspace, selections, timeout)
    if not all(record.final for record in records):
        tell("The time is up; the jobs go on.")
    sys.exit(not conclude(records, as_json))


@click.command()
@ids_argument
@click.option("--stdout", "stream", flag_value="stdout", help="Only the output.")
@click.option("--stderr", "stream", flag_value="stderr", help="Only the errors.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@json_option
def logs(ids: tuple[str, ...], stream: str | None, follow: bool, as_json: bool) -> None:
    """Show what jobs have written so far: output on stdout, errors on stderr."""
    from jobferry.dispatch.logs import STREAMS, LogReader, require_logs
    from jobferry.model.errors import InputError

    workspace, streams = open_workspace(), (stream,) if stream else STREAMS
    selections = workspace.select(ids)
    refresh(workspace, selections)
    records, reader = workspace.records(selections), LogReader(workspace, streams)
    require_logs(workspace, records)
    if follow:
        if len(records) > 1 or as_json:
            raise InputError("--follow takes one job, such as 7.42, and no --json")
        watch(workspace, selections, None, streams)
    elif as_json:
        print_json([{"id": record.id, **reader.texts(record)} for record in records])
    else:
        for record in records:
            if not record.host:
                tell(f"{record.id} has not started: it is {record.state}. {record.detail}".strip())
            elif len(records) > 1:
                say(f"==> {record.id} {record.name} <==")
            _pass_on(reader, record, alone=bool(stream))


@click.command()
@ids_argument
@json_option
def cancel(ids: tuple[str, ...], as_json: bool) -> None:
    """Stop jobs. A job counts as cancelled once the cluster confirms it."""
    from jobferry.cli import reports
    from jobferry.dispatch import steering

    workspace = open_workspace()
    records = steering.cancel(workspace, workspace.select(ids))
    if as_json:
        print_json([reports.job_json(record) for record in records])
    else:
        say(f"{reports.tally_states(records) or 'All had ended already'}.")
    if not all(record.final for record in records):
        tell("Not every stop is confirmed yet; `jobferry status` and `jobferry wait` will see to the rest.")
        sys.exit(1)


@click.command()
@ids_argument
@click.option("--cancelled", is_flag=True, help="Cancelled jobs too. One that is named by itself always goes.")
@json_option
def retry(ids: tuple[str, ...], cancelled: bool, as_json: bool) -> None:
    """Send failed jobs again, with the inputs they were submitted with."""
    from jobferry.cli import reports
    from jobferry.dispatch import steering
    from jobferry.model.units import counted

    workspace = open_workspace()
    refresh(workspace, selections := workspace.select(ids))
    records = steering.retry(workspace, selections, cancelled)
    if as_json:
        print_json([reports.job_json(record) for record in records])
    else:
        say(f"{counted(len(records), 'job')} to run again. {reports.tally_places(records)}".strip())
    for line in reports.troubles(records):
        tell(line)
    reports.tell_what_needs_waiting(records)
    sys.exit(any(record.cause for record in records))
