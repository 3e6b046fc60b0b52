"""run, submit, plan and check."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jobferry.cli.job_options import job_command, read_description
from jobferry.cli.output import open_workspace, print_json, print_json_list, say, tell
from jobferry.cli.results import fetch_and_report, to_option

if TYPE_CHECKING:
    from jobferry.dispatch.submitting import Submitted
    from jobferry.journal.summaries import Bunch


def _summary(submitted: "Submitted", bunches: "list[Bunch]") -> str:
    from jobferry.cli.reports import tally_places
    from jobferry.model.units import counted, format_bytes

    sizes = submitted.sent_bytes
    sent = ", ".join(f"{format_bytes(size)} to {name}" for name, size in sizes.items() if size)
    had = " and ".join(name for name, size in sizes.items() if not size)
    inputs = "; ".join(filter(None, [sent and f"Sent {sent}", had and f"{had} had {'it' if sent else 'the inputs'}"]))
    parts = [
        f"Submission {submitted.submission.id}: {counted(submitted.submission.jobs, 'job')}",
        tally_places(bunches),
    ]
    return " ".join(f"{part}." for part in (*parts, inputs) if part)


@job_command
def submit(as_json: bool, **arguments: Any) -> None:
    """Place jobs and send them.

    FILES are xRSL, TOML, or Slurm, PBS, LSF or HTCondor scripts; flags override them.
    If some job fits nowhere, nothing is sent.
    """
    from jobferry.cli.reports import tell_troubles
    from jobferry.dispatch import submitting
    from jobferry.dispatch.workspace import Selection
    from jobferry.model.states import State

    workspace = open_workspace()
    submitted = submitting.submit(workspace, read_description(arguments))
    bunches = workspace.bunches([Selection(submitted.submission)])
    if as_json:
        held = sum(bunch.count for bunch in bunches if bunch.state == State.HELD)
        submission = submitted.submission
        print_json(
            {"id": str(submission.id), "jobs": submission.jobs, "held": held, "sent_bytes": submitted.sent_bytes}
        )
    else:
        say(_summary(submitted, bunches))
    tell_troubles(workspace, bunches)
    sys.exit(any(bunch.state == State.FAILED for bunch in bunches))


@job_command
@to_option
def run(as_json: bool, to: Path, **arguments: Any) -> None:
    """Submit, wait and fetch.

    For one job, its output and exit code are passed on. Interrupting leaves the jobs running.
    """
    from jobferry.cli.reports import tell_troubles
    from jobferry.cli.watching import conclude, watch
    from jobferry.dispatch import submitting
    from jobferry.dispatch.workspace import Selection

    workspace = open_workspace()
    submitted = submitting.submit(workspace, read_description(arguments))
    selections, single = [Selection(submitted.submission)], submitted.submission.jobs == 1
    tell(_summary(submitted, workspace.bunches(selections)))
    streaming = single and not as_json
    watch(workspace, selections, None, streams=("stdout", "stderr") if streaming else ())
    fetched = fetch_and_report(workspace, selections, to, quiet=streaming)
    if streaming:
        tell_troubles(workspace, bunches := workspace.bunches(selections), samples=False)
        succeeded = bunches[0].as_wanted
    else:
        succeeded = conclude(workspace, selections, as_json)
    sys.exit((single and next(workspace.records(selections)).exit_code) or not (succeeded and fetched))


@job_command
@click.option("--explain", is_flag=True, help="Give every queue's verdict.")
@click.option("--from", "picture", type=click.Path(path_type=Path), help="Use saved LDIF or `clusters --json`.")
def plan(as_json: bool, explain: bool, picture: Path | None, **arguments: Any) -> None:
    """Show where each job would go; send nothing."""
    from jobferry.cli.descriptions import plan_json, print_plan
    from jobferry.dispatch import submitting
    from jobferry.dispatch.pictures import read_picture

    description = read_description(arguments)
    workspace = open_workspace()
    clusters = read_picture(workspace, picture, description.search) if picture else None
    planned = submitting.plan(workspace, description, explain, clusters)
    if as_json:
        print_json_list(plan_json(planned))
    else:
        print_plan(planned)
    submitting.require_places(planned)


@job_command
def check(as_json: bool, **arguments: Any) -> None:
    """Read job descriptions and show how they were understood."""
    from jobferry.cli.descriptions import description_json, print_sweep
    from jobferry.describe.read import require_inputs

    description = read_description(arguments)
    if as_json:
        print_json_list(map(description_json, description.each_job()))
    else:
        for sweep in description.sweeps:
            print_sweep(sweep)
    for note in description.notes:
        tell(note)
    require_inputs(description.distinct_jobs())
