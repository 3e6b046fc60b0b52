"""fetch and clean."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jobferry.cli.following import ids_argument, refresh
from jobferry.cli.output import json_option, open_workspace, print_json, say, tell

if TYPE_CHECKING:
    from jobferry.dispatch.fetching import FetchReport
    from jobferry.dispatch.workspace import Selection, Workspace

to_option = click.option(
    "--to",
    type=click.Path(path_type=Path, file_okay=False),
    default="jobferry-out",
    show_default=True,
    help="Results go to DIRECTORY/SUBMISSION/JOB.",
)


def _summary(report: "FetchReport", selections: "Sequence[Selection]", to: Path) -> str:
    from jobferry.model.units import counted, format_bytes

    arrived = [delivery.destination for delivery in report.deliveries if not delivery.problem]
    if not arrived:
        return "No results were fetched."
    where = to / str(selections[0].submission.id) if len(selections) == 1 else to
    where = where / arrived[0].folder.name if len(selections) == len(arrived) == 1 else where
    files, size = sum(d.files for d in arrived), sum(d.bytes for d in arrived)
    news = f"{counted(files, 'file')} fetched, {format_bytes(size)}" if files else "nothing new"
    return f"Results of {counted(len(arrived), 'job')} are in {where} ({news})."


def _tell_problems(report: "FetchReport") -> bool:
    """True if there were none."""
    from jobferry.model.units import and_more, counted

    ids_by_problem: dict[str, list[str]] = {}
    for delivery in report.deliveries:
        if delivery.problem:
            ids_by_problem.setdefault(delivery.problem, []).append(delivery.record.id)
    for problem, (first, *others) in ids_by_problem.items():
        tell(f"{and_more(first, len(others))} not fetched in full: {problem}")
    if report.unfinished:
        tell(f"Left out {counted(len(report.unfinished), 'unfinished job')}; `jobferry logs` shows output so far.")
    return not ids_by_problem


def fetch_and_report(workspace: "Workspace", selections: "Sequence[Selection]", to: Path, quiet: bool) -> bool:
    """For `run`, whose stdout is the job's. With `quiet`, only results beyond the two streams are mentioned."""
    from jobferry.dispatch import fetching

    report = fetching.fetch(workspace, selections, to)
    if not quiet or any(delivery.destination.files > 2 for delivery in report.deliveries):
        tell(_summary(report, selections, to))
    return _tell_problems(report)


@click.command()
@ids_argument
@to_option
@click.option("--only", multiple=True, metavar="PATTERN", help="Just the files that match. Repeatable.")
@click.option("--all", "everything", is_flag=True, help="All that the jobs made, declared or not.")
@json_option
def fetch(ids: tuple[str, ...], to: Path, only: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """Bring back the results of jobs that have ended, failed ones too.

    A file that you made or changed is never overwritten.
    """
    from jobferry.dispatch import fetching

    workspace = open_workspace()
    refresh(workspace, selections := workspace.select(ids))
    report = fetching.fetch(workspace, selections, to, only, everything)
    if as_json:
        print_json(
            [
                {"id": d.record.id, "folder": d.destination.folder, "files": d.destination.files, "problem": d.problem}
                for d in report.deliveries
            ]
        )
    else:
        say(_summary(report, selections, to))
    sys.exit(not _tell_problems(report))


@click.command()
@ids_argument
@click.option("--force", is_flag=True, help="Even results that were never fetched.")
@json_option
def clean(ids: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Remove what ended jobs left on the clusters. Fetched files stay."""
    from jobferry.dispatch import cleaning
    from jobferry.model.units import counted

    workspace = open_workspace()
    refresh(workspace, selections := workspace.select(ids))
    records = [record for selection in selections for record in cleaning.clean(workspace, selection, force)]
    if as_json:
        print_json([{"id": record.id} for record in records])
    else:
        say(f"Cleaned {counted(len(records), 'job')}.")
