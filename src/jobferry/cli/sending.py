"""run, submit, plan and check."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jobferry.cli.job_options import job_command, read_description
from jobferry.cli.output import open_workspace, print_json, say, tell
from jobferry.cli.results import fetch_and_report, to_option

if TYPE_CHECKING:
    from jobferry.dispatch.submitting import Submitted
    from jobferry.journal.jobs import JobRecord


def _summary(submitted: "Submitted", records: "list[JobRecord]") -> str:
    from jobferry.cli.reports import tally_places
    from jobferry.model.units import counted, format_bytes

    sent = ", ".join(f"{format_bytes(size)} to {name}" for name, size in submitted.sent_bytes.items() if size)
    parts = [f"Submission {submitted.submission.id}: {counted(len(records), 'job')}", tally_places(records)]
    return " ".join(f"{part}." for part in (*parts, sent and f"Sent {sent}") if part)


@job_command
def submit(as_json: bool, **arguments: Any) -> None:
    """Place jobs and send them.

    FILES are xRSL or TOML; flags override them. If some job fits nowhere, nothing is sent.
    """
    from jobferry.cli.reports import tell_what_needs_waiting, troubles
    from jobferry.dispatch import submitting
    from jobferry.dispatch.workspace import Selection
    from jobferry.model.states import State

    workspace = open_workspace()
    submitted = submitting.submit(workspace, read_description(arguments))
    records = workspace.records([Selection(submitted.submission)])
    if as_json:
        held = sum(record.state == State.HELD for record in records)
        print_json({"id": str(submitted.submission.id), "jobs": len(records), "held": held})
    else:
        say(_summary(submitted, records))
    for line in troubles(records):
        tell(line)
    tell_what_needs_waiting(records)
    sys.exit(any(record.state == State.FAILED for record in records))


@job_command
@to_option
def run(as_json: bool, to: Path, **arguments: Any) -> None:
    """Submit, wait and fetch.

    For one job, its output and exit code are passed on. Interrupting leaves the jobs running.
    """
    from jobferry.cli.following import conclude, watch
    from jobferry.cli.reports import troubles, unsuccessful
    from jobferry.dispatch import submitting
    from jobferry.dispatch.workspace import Selection

    workspace = open_workspace()
    submitted = submitting.submit(workspace, read_description(arguments))
    selections = [Selection(submitted.submission)]
    records = workspace.records(selections)
    tell(_summary(submitted, records))
    alone = len(records) == 1 and not as_json
    records = watch(workspace, selections, None, streams=("stdout", "stderr") if alone else ())
    fetched = fetch_and_report(workspace, selections, to, quiet=alone)
    if alone:
        for line in troubles(records):
            tell(line)
        sys.exit(records[0].exit_code or bool(unsuccessful(records)) or not fetched)
    succeeded = conclude(records, as_json)
    sys.exit((records[0].exit_code if len(records) == 1 else 0) or not (succeeded and fetched))


@job_command
@click.option("--explain", is_flag=True, help="Give every queue's verdict.")
@click.option("--from", "picture", type=click.Path(path_type=Path), help="Use the saved output of `clusters --json`.")
def plan(as_json: bool, explain: bool, picture: Path | None, **arguments: Any) -> None:
    """Show where each job would go; send nothing."""
    from jobferry.cli.descriptions import plan_json, print_plan
    from jobferry.dispatch import submitting
    from jobferry.dispatch.pictures import read_picture

    description = read_description(arguments)
    planned = submitting.plan(open_workspace(), description, explain, read_picture(picture) if picture else None)
    if as_json:
        print_json([plan_json(entry) for entry in planned])
    else:
        print_plan(planned)
    submitting.require_places([entry.job for entry in planned], [entry.placement for entry in planned])


@job_command
def check(as_json: bool, **arguments: Any) -> None:
    """Read job descriptions and show how they were understood."""
    from jobferry.cli.descriptions import description_json, print_description
    from jobferry.describe.read import require_inputs

    description = read_description(arguments)
    if as_json:
        print_json([description_json(job) for job in description.jobs])
    else:
        for job in description.jobs:
            print_description(job)
    for note in description.notes:
        tell(note)
    require_inputs(description.jobs)
