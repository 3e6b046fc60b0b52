"""status, wait, logs, cancel and retry."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from jobferry.cli.completion import complete_ids
from jobferry.cli.output import SECONDS, Checked, json_option, open_workspace, print_json_list, print_table, say, tell

if TYPE_CHECKING:
    from jobferry.dispatch.workspace import Selection, Workspace

ids_argument = click.argument("ids", nargs=-1, required=True, metavar="ID...", shell_complete=complete_ids)
any_ids_argument = click.argument("ids", nargs=-1, metavar="[ID]...", shell_complete=complete_ids)


def refresh(workspace: "Workspace", selections: "Sequence[Selection]") -> dict[str, str]:
    """Returns the problems by cluster. With nothing to ask, the code that asks is not even imported."""
    from jobferry.journal.jobs import submissions_to_poll

    if not (open_ones := submissions_to_poll(workspace.journal) & {s.submission.id for s in selections}):
        return {}
    from jobferry.dispatch.polling import poll

    return poll(workspace, open_ones)


@click.command()
@any_ids_argument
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
    elif as_json:
        reports.print_jobs_json(workspace, selections, problems)
    else:
        bunches = workspace.bunches(selections)
        if every_row or sum(selection.size for selection in selections) <= reports.MOST_ROWS:
            reports.print_jobs(workspace, selections)
        else:
            reports.print_summary(workspace, bunches)
        reports.tell_what_needs_doing(workspace, bunches)


def _print_submissions(workspace: "Workspace", selections: "Sequence[Selection]", as_json: bool) -> None:
    import time

    from jobferry.cli.reports import tally

    rows = [(selection.submission, workspace.counts([selection])) for selection in selections]
    if as_json:
        print_json_list({"id": str(s.id), "name": s.name, "jobs": s.jobs, "states": dict(states)} for s, states in rows)
    elif rows:
        print_table(
            ["ID", "NAME", "SUBMITTED", "JOBS"],
            [(s.id, s.name, time.strftime("%Y-%m-%d %H:%M", time.localtime(s.created_at)), tally(c)) for s, c in rows],
        )
    else:
        tell("No submissions. Try: jobferry run -- echo hello")


@click.command()
@any_ids_argument
@click.option("--timeout", type=SECONDS, help="Give up after this long, such as 90 (seconds) or 2h.")
@click.option("--keep-going", is_flag=True, help="Send the rest of a sweep even though its first jobs all failed.")
@json_option
def wait(ids: tuple[str, ...], timeout: int | None, keep_going: bool, as_json: bool) -> None:
    """Wait for jobs to end, sending held ones and retries.

    With no id, waits for all unfinished submissions. Safe to interrupt. Exits with 1 unless all succeeded.
    """
    from jobferry.cli.watching import conclude, watch
    from jobferry.dispatch import steering
    from jobferry.model.states import FINAL_STATES

    workspace = open_workspace()
    selections = workspace.select(ids)
    if not ids:
        selections = [s for s in workspace.everything() if not workspace.counts([s]).keys() <= FINAL_STATES]
    if keep_going:
        steering.keep_going(workspace, selections)
    watch(workspace, selections, timeout)
    sys.exit(not conclude(workspace, selections, as_json))


@click.command()
@ids_argument
@click.option("--stdout", "stream", flag_value="stdout", help="Only the output.")
@click.option("--stderr", "stream", flag_value="stderr", help="Only the errors.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@json_option
def logs(ids: tuple[str, ...], stream: str | None, follow: bool, as_json: bool) -> None:
    """Show what jobs have written so far: output on stdout, errors on stderr."""
    from jobferry.cli.watching import pass_on, watch
    from jobferry.dispatch.logs import STREAMS, LogReader, require_logs
    from jobferry.model.errors import InputError

    workspace, streams = open_workspace(), (stream,) if stream else STREAMS
    refresh(workspace, selections := workspace.select(ids))
    several, reader = sum(selection.size for selection in selections) > 1, LogReader(workspace, streams)
    require_logs(workspace, next(workspace.records(selections)))
    if follow:
        if several or as_json:
            raise InputError("--follow takes one job, such as 7.42, and no --json")
        watch(workspace, selections, None, streams)
    elif as_json:
        print_json_list({"id": record.id, **reader.texts(record)} for record in workspace.records(selections))
    else:
        for record in workspace.records(selections):
            if not record.has_output:
                tell(f"{record.id} has not started: it is {record.state}. {record.detail}".strip())
            elif several:
                say(f"==> {record.id} {workspace.name_of(record)} <==")
            pass_on(reader, record, alone=bool(stream))


@click.command()
@ids_argument
@json_option
def cancel(ids: tuple[str, ...], as_json: bool) -> None:
    """Stop jobs. A job counts as cancelled once the cluster confirms it."""
    from jobferry.cli import reports
    from jobferry.dispatch import steering

    workspace = open_workspace()
    confirmed = steering.cancel(workspace, selections := workspace.select(ids))
    if as_json:
        reports.print_jobs_json(workspace, selections)
    else:
        say(f"{reports.tally(workspace.counts(selections))}.")
    if not confirmed:
        tell("Not every stop is confirmed yet; `jobferry status` and `jobferry wait` will see to the rest.")
        sys.exit(1)


@click.command()
@ids_argument
@click.option("--time", "walltime_s", type=Checked("duration", "duration"), help="A new time limit.")
@click.option("--memory", "memory_mb", type=Checked("megabytes", "size"), help="A new amount of memory.")
@click.option("--cancelled", is_flag=True, help="Cancelled jobs too. One that is named by itself always goes.")
@json_option
def retry(ids: tuple[str, ...], walltime_s: int | None, memory_mb: int | None, cancelled: bool, as_json: bool) -> None:
    """Send failed jobs again, with the inputs they were submitted with."""
    from jobferry.cli import reports
    from jobferry.dispatch import steering
    from jobferry.model.units import counted

    workspace = open_workspace()
    refresh(workspace, selections := workspace.select(ids))
    again = steering.retry(workspace, selections, cancelled, walltime_s, memory_mb)
    bunches = workspace.bunches(again)
    if as_json:
        reports.print_jobs_json(workspace, again)
    else:
        say(f"{counted(sum(s.size for s in again), 'job')} to run again. {reports.tally_places(bunches)}".strip())
    reports.tell_troubles(workspace, bunches)
    sys.exit(any(bunch.cause for bunch in bunches))
