"""Bringing results back, a page of jobs at a time, from all their clusters side by side."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from jobferry.dispatch.inputs.snapshots import Snapshots
from jobferry.dispatch.results.delivery import Choice, Delivery
from jobferry.dispatch.results.destination import Destination, drop_abandoned_parts
from jobferry.dispatch.results.sweep_index import write_index
from jobferry.dispatch.ways import way_to
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.files import load_fetched, save_fetched
from jobferry.journal.jobs import JobRecord, job_pages, mark_fetched
from jobferry.journal.parcels import load_parcels
from jobferry.journal.submissions import load_snapshots
from jobferry.model.units import format_bytes
from jobferry.sites.site import side_by_side


class Arrival(Struct, gc=False):
    """Of one job that has ended, after it had started. `files` and `bytes` count what came just now."""

    id: str
    folder: str
    files: int
    bytes: int
    problem: str | None


def fetch(
    workspace: Workspace,
    selections: Sequence[Selection],
    to: Path,
    only: Sequence[str] = (),
    everything: bool = False,
    index: bool = True,
) -> Iterator[Arrival]:
    """Jobs go to TO/SUBMISSION/JOB, as the iterator is read. Those that are there already are not fetched again."""
    for selection in selections:
        folder = to.absolute() / str(selection.submission.id)
        with contextlib.suppress(OSError):
            drop_abandoned_parts(bytes(folder))
        fetcher = _Fetcher(workspace, selection, folder, Choice(only, everything))
        for page in job_pages(workspace.journal, selection.span):
            yield from fetcher.fetch([record for record in page if record.final and record.host])
        if index:
            write_indexes(workspace, [selection], to)


def write_indexes(workspace: Workspace, selections: Sequence[Selection], to: Path) -> None:
    for submission in (selection.submission for selection in selections):
        if submission.swept:
            write_index(workspace, submission, to.absolute() / str(submission.id))


class _Fetcher:
    def __init__(self, workspace: Workspace, selection: Selection, folder: Path, choice: Choice) -> None:
        self._workspace, self._journal = workspace, workspace.journal
        self._submission, self._folder, self._choice = selection.submission, folder, choice
        self._snapshots = Snapshots.decode(load_snapshots(self._journal, self._submission.id))
        self._same_files = cache(lambda template: workspace.sweep(self._submission.id, template).same_files)
        self._files = self._bytes = 0

    def _count(self, size: int) -> None:
        self._files, self._bytes = self._files + 1, self._bytes + size
        if size > 2**20 or not self._files % 100:
            self._workspace.progress(f"Fetching: {self._files} files, {format_bytes(self._bytes)}")

    def fetch(self, records: list[JobRecord]) -> list[Arrival]:
        deliveries = self._deliveries(records) if records else []
        by_cluster: dict[str, list[Delivery]] = {}
        for delivery in deliveries:
            record = delivery.record
            if record.fetched and not self._choice.everything and delivery.destination.has_all_it_had():
                continue
            if record.cleaned or self._submission.cleaned:
                delivery.problem = "its files on the cluster were cleaned"
            else:
                by_cluster.setdefault(record.cluster, []).append(delivery)
        self._transfer(by_cluster)
        return [
            Arrival(d.record.id, d.destination.folder, d.destination.files, d.destination.bytes, d.problem)
            for d in deliveries
        ]

    def _deliveries(self, records: list[JobRecord]) -> list[Delivery]:
        workspace, parcels = self._workspace, load_parcels(self._journal, self._submission.id)
        known = load_fetched(self._journal, self._submission.id, records[0].number, records[-1].number)
        return [
            Delivery(
                record,
                workspace.template_of(record) if self._same_files(record.template) else workspace.form_of(record),
                parcels[record.parcel],
                self._snapshots,
                Destination(
                    f"{self._folder}/{record.number}", record.attempt, known.get(record.number, {}), workspace.tell
                ),
            )
            for record in records
        ]

    def _transfer(self, by_cluster: dict[str, list[Delivery]]) -> None:
        ways = {name: way_to(self._workspace, name) for name in by_cluster}

        def run(name: str) -> None:
            ways[name].fetch(by_cluster[name], self._choice, self._count)

        deliveries = [delivery for own in by_cluster.values() for delivery in own]
        whole: list[JobRecord] = []
        try:
            for name, failure in zip(by_cluster, side_by_side(by_cluster, run), strict=True):
                for delivery in by_cluster[name] if failure else ():
                    delivery.problem = delivery.problem or f"{name}: {failure}"
            whole = [] if self._choice.only else [delivery.record for delivery in deliveries if not delivery.problem]
        finally:
            # Also after Ctrl-C, or the files that did arrive would be taken for the user's own.
            with self._journal.transaction():
                save_fetched(
                    self._journal,
                    self._submission.id,
                    ((d.record.number, dict(d.destination.known)) for d in deliveries),
                )
                mark_fetched(self._journal, whole)
