"""status, wait, logs, cancel and retry."""

import sys
from typing import TYPE_CHECKING

import click

from jobferry.cli.client import open_client
from jobferry.cli.completion import complete_ids
from jobferry.cli.formats import format_options, writer
from jobferry.cli.output import SECONDS, is_screen, say, tell

if TYPE_CHECKING:
    from jobferry.api.jobs import Jobs

_STATUS_PATIENCE_S = 5

ids_argument = click.argument("ids", nargs=-1, required=True, metavar="ID...", shell_complete=complete_ids)
any_ids_argument = click.argument("ids", nargs=-1, metavar="[ID]...", shell_complete=complete_ids)


@click.command()
@any_ids_argument
@click.option("--all", "every_row", is_flag=True, help="List each job, however many.")
@click.option("-w", "--watch", is_flag=True, help="Keep it up to date until all have ended. It sends nothing.")
@format_options
def status(ids: tuple[str, ...], every_row: bool, watch: bool, data_format: str | None) -> None:
    """Show jobs, such as 7 or 7.42; with no id, sum up each submission."""
    from jobferry.cli import reports

    client = open_client()
    jobs = client.select(*ids) if ids else client.everything()

    def show() -> None:
        if not ids and not every_row:
            reports.print_submissions(jobs, data_format)
        elif data_format:
            writer(data_format).print_list(jobs)
        else:
            reports.print_status(jobs, every_row)

    if watch:
        from jobferry.cli.watching import keep_showing

        keep_showing(jobs, show, redraw=not data_format and is_screen(sys.stdout))
    else:
        jobs.refresh(_STATUS_PATIENCE_S)
        show()


@click.command()
@any_ids_argument
@click.option("--timeout", type=SECONDS, help="Give up after this long, such as 90 (seconds) or 2h.")
@click.option("--keep-going", is_flag=True, help="Send the rest of a sweep even though its first jobs all failed.")
@format_options
def wait(ids: tuple[str, ...], timeout: int | None, keep_going: bool, data_format: str | None) -> None:
    """Wait for jobs to end, sending held ones and moving waiting ones.

    With no id, waits for all unfinished submissions, or reports the latest. Safe to interrupt.
    Exits with 1 unless all succeeded.
    """
    from jobferry.cli.watching import conclude, watch
    from jobferry.model.states import count_unfinished

    client = open_client()
    if not ids and (known := client.submissions()):
        ids = tuple(each.id for each in known if count_unfinished(each.counts()))
        if not ids:
            ids = (known[-1].id,)
            tell(f"All jobs have ended. The latest submission is {known[-1].id}.")
    jobs = client.select(*ids)
    watch(jobs, timeout, keep_going=keep_going)
    sys.exit(not conclude(jobs, data_format))


@click.command()
@ids_argument
@click.option("--stdout", "stream", flag_value="stdout", help="Only the output.")
@click.option("--stderr", "stream", flag_value="stderr", help="Only the errors.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the job ends.")
@format_options
def logs(ids: tuple[str, ...], stream: str | None, follow: bool, data_format: str | None) -> None:
    """Show what jobs have written so far: output on stdout, errors on stderr."""
    from jobferry.cli.watching import show_logs, watch
    from jobferry.dispatch.results.logs import STREAMS, require_logs
    from jobferry.model.errors import InputError

    jobs, streams = open_client().select(*ids).refresh(), (stream,) if stream else STREAMS
    if all(record.cleaned for record in jobs.records()):
        require_logs(jobs.workspace, next(jobs.records()))
    if not follow:
        show_logs(jobs, streams, data_format)
    elif len(jobs) > 1 or data_format:
        raise InputError("--follow takes one job, such as 7.42, and prints only text")
    else:
        watch(jobs, None, streams)


def _report(jobs: "Jobs", summary: str, data_format: str | None) -> None:
    if data_format:
        writer(data_format).print_list(jobs)
    else:
        say(summary)


@click.command()
@ids_argument
@format_options
def cancel(ids: tuple[str, ...], data_format: str | None) -> None:
    """Stop jobs. A job counts as cancelled once the cluster confirms it."""
    from jobferry.model.states import tally

    jobs = open_client().select(*ids)
    confirmed = jobs.cancel()
    _report(jobs, f"{tally(jobs.counts())}.", data_format)
    if not confirmed:
        tell("Not every stop is confirmed yet; `jobferry status` and `jobferry wait` will see to the rest.")
        sys.exit(1)


@click.command()
@ids_argument
@click.option("--time", metavar="DURATION", help="A new time limit.")
@click.option("--memory", metavar="SIZE", help="A new amount of memory.")
@click.option("--cancelled", is_flag=True, help="Cancelled jobs too. One that is named by itself always goes.")
@format_options
def retry(ids: tuple[str, ...], time: str | None, memory: str | None, cancelled: bool, data_format: str | None) -> None:
    """Send failed jobs again, with the inputs they were submitted with."""
    from jobferry.cli import reports
    from jobferry.model.units import counted

    again = open_client().select(*ids).retry(time, memory, cancelled)
    bunches = again.bunches()
    _report(again, f"{counted(len(again), 'job')} to run again. {reports.tally_places(bunches)}".strip(), data_format)
    reports.tell_troubles(again.workspace, bunches)
    sys.exit(any(bunch.cause for bunch in bunches))
