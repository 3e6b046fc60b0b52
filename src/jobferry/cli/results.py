"""fetch and clean."""

import sys
from collections import deque
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jobferry.cli.client import open_client
from jobferry.cli.following import ids_argument
from jobferry.cli.formats import format_options, writer
from jobferry.cli.output import say, tell
from jobferry.folders import RESULTS_FOLDER

if TYPE_CHECKING:
    from jobferry.api.jobs import Jobs
    from jobferry.dispatch.results.fetching import Arrival

to_option = click.option(
    "--to",
    type=click.Path(path_type=Path, file_okay=False),
    default=RESULTS_FOLDER,
    show_default=True,
    help="Results go to DIRECTORY/SUBMISSION/JOB.",
)


class Totals:
    """Of the arrivals that pass through it."""

    def __init__(self) -> None:
        self.jobs = self.files = self.bytes = 0
        self.last_folder = ""
        self.problems: dict[str, tuple[str, int]] = {}  # The first job with each, and how many.

    def add(self, arrival: "Arrival") -> "Arrival":
        self.files += arrival.files
        self.bytes += arrival.bytes
        self.last_folder = arrival.folder
        if arrival.problem:
            first, count = self.problems.get(arrival.problem, (arrival.id, 0))
            self.problems[arrival.problem] = first, count + 1
        else:
            self.jobs += 1
        return arrival

    def summary(self, jobs: "Jobs", to: Path) -> str:
        from jobferry.model.units import counted, format_bytes

        if not self.jobs and not self.files:
            return "No results were fetched."
        where = to / str(jobs.selections[0].submission.id) if len(jobs.selections) == 1 else to
        where = where / Path(self.last_folder).name if len(jobs) == 1 else where
        news = f"{counted(self.files, 'file')} fetched, {format_bytes(self.bytes)}" if self.files else "nothing new"
        if not self.jobs:
            return f"Part of the results is in {where} ({news})."
        return f"Results of {counted(self.jobs, 'job')} are in {where} ({news})."

    def tell_problems(self) -> bool:
        """True if there were none."""
        from jobferry.model.units import and_more

        for problem, (first, count) in list(self.problems.items())[:10]:
            tell(f"{and_more(first, count - 1)} not fetched in full: {problem}")
        return not self.problems


def fetch_and_report(jobs: "Jobs", to: Path, quiet: bool) -> bool:
    """For `run`, whose stdout is the job's. With `quiet`, only results beyond the two streams are mentioned."""
    totals = Totals()
    for arrival in jobs.arrivals(to):
        totals.add(arrival)
    if not quiet or totals.files > 2:
        tell(totals.summary(jobs, to))
    return totals.tell_problems()


@click.command()
@ids_argument
@to_option
@click.option("--only", multiple=True, metavar="PATTERN", help="Just the files that match. Repeatable.")
@click.option("--all", "everything", is_flag=True, help="All that the jobs made, declared or not.")
@format_options
def fetch(ids: tuple[str, ...], to: Path, only: tuple[str, ...], everything: bool, data_format: str | None) -> None:
    """Bring back the results of jobs that have ended, failed ones too.

    A file that you made or changed is never overwritten.
    """
    from jobferry.model.states import count_unfinished
    from jobferry.model.units import counted

    jobs, totals = open_client().select(*ids), Totals()
    arrivals = map(totals.add, jobs.arrivals(to, only, everything))
    if data_format:
        writer(data_format).print_list(arrivals)
    else:
        deque(arrivals, maxlen=0)
        say("No new file matches --only." if only and not totals.files else totals.summary(jobs, to))
    if unfinished := count_unfinished(jobs.counts()):
        tell(f"Left out {counted(unfinished, 'unfinished job')}; `jobferry logs` shows output so far.")
    sys.exit(not totals.tell_problems())


@click.command()
@ids_argument
@click.option("--force", is_flag=True, help="Even results that were never fetched.")
@format_options
def clean(ids: tuple[str, ...], force: bool, data_format: str | None) -> None:
    """Remove what ended jobs left on the clusters. Fetched files stay."""
    from jobferry.model.units import counted

    jobs = open_client().select(*ids)
    jobs.clean(force)
    if data_format:
        writer(data_format).print_list(
            {"id": str(selection.submission.id), "jobs": selection.size} for selection in jobs.selections
        )
    else:
        say(f"Cleaned {counted(len(jobs), 'job')}.")
