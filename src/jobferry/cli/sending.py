"""run, submit, plan and check."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jobferry.cli.client import open_client
from jobferry.cli.formats import writer
from jobferry.cli.job_options import job_command, read_work
from jobferry.cli.output import say, tell
from jobferry.cli.results import fetch_and_report, to_option

if TYPE_CHECKING:
    from jobferry.api.jobs import Submission
    from jobferry.journal.summaries import Bunch


def _summary(submission: "Submission", bunches: "list[Bunch]") -> str:
    from jobferry.cli.reports import tally_places
    from jobferry.model.units import counted, format_bytes

    sizes = submission.sent_bytes
    sent = ", ".join(f"{format_bytes(size)} to {name}" for name, size in sizes.items() if size)
    had = " and ".join(name for name, size in sizes.items() if not size)
    inputs = "; ".join(filter(None, [sent and f"Sent {sent}", had and f"{had} had {'it' if sent else 'the inputs'}"]))
    parts = [
        f"Submission {submission.id}: {counted(len(submission), 'job')}",
        tally_places(bunches),
    ]
    return " ".join(f"{part}." for part in (*parts, inputs) if part)


@job_command
def submit(data_format: str | None, **arguments: Any) -> None:
    """Place jobs and send them.

    FILES are xRSL, TOML, or batch scripts (see --system); flags override them.
    If some job fits nowhere, nothing is sent.
    """
    from jobferry.cli.reports import tell_troubles
    from jobferry.model.states import State

    submission = open_client().submit(read_work(arguments))
    bunches = submission.bunches()
    if data_format:
        held = sum(bunch.count for bunch in bunches if bunch.state == State.HELD)
        writer(data_format).print_value(
            {"id": submission.id, "jobs": len(submission), "held": held, "sent_bytes": submission.sent_bytes}
        )
    else:
        say(_summary(submission, bunches))
    tell_troubles(submission.workspace, bunches)
    sys.exit(any(bunch.state == State.FAILED for bunch in bunches))


@job_command
@to_option
def run(data_format: str | None, to: Path, **arguments: Any) -> None:
    """Submit, wait and fetch.

    For one job, its output and exit code are passed on. Interrupting leaves the jobs running.
    """
    from jobferry.cli.reports import tell_troubles
    from jobferry.cli.watching import conclude, watch

    submission = open_client().submit(read_work(arguments))
    tell(_summary(submission, submission.bunches()))
    single = len(submission) == 1
    streaming = single and not data_format
    watch(submission, None, streams=("stdout", "stderr") if streaming else ())
    fetched = fetch_and_report(submission, to, quiet=streaming)
    if streaming:
        tell_troubles(submission.workspace, bunches := submission.bunches(), samples=False)
        succeeded = bunches[0].as_wanted
    else:
        succeeded = conclude(submission, data_format)
    sys.exit((single and next(iter(submission)).exit_code) or not (succeeded and fetched))


@job_command
@click.option("--explain", is_flag=True, help="Give every queue's verdict.")
@click.option("--from", "picture", type=click.Path(path_type=Path), help="Use saved LDIF or `clusters --json`.")
def plan(data_format: str | None, explain: bool, picture: Path | None, **arguments: Any) -> None:
    """Show where each job would go; send nothing."""
    from jobferry.cli.descriptions import print_plan

    made = open_client().plan(read_work(arguments), explain=explain, picture=picture)
    if data_format:
        writer(data_format).print_list(made)
    else:
        print_plan(made.planned)
    made.require_places()


@job_command
def check(data_format: str | None, **arguments: Any) -> None:
    """Read job descriptions and show how they were understood."""
    from jobferry.cli.descriptions import description_json, print_sweep
    from jobferry.describe.read import require_inputs

    description = read_work(arguments).description
    if data_format:
        writer(data_format).print_list(map(description_json, description.each_job()))
    else:
        for sweep in description.sweeps:
            print_sweep(sweep)
    for note in description.notes:
        tell(note)
    require_inputs(description.distinct_jobs())
