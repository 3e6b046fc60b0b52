"""Bringing results back: for each cluster, one listing and one tar stream."""

import io
import os
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, BinaryIO

from msgspec import Struct, field

from jobferry.batch.base import Command
from jobferry.dispatch.destination import Destination
from jobferry.dispatch.freezing import Snapshots
from jobferry.dispatch.outputs import Listing, parse_listings, results_in, roots_in_place
from jobferry.dispatch.workspace import Selection, Workspace
from jobferry.journal.files import load_fetched, save_fetched
from jobferry.journal.jobs import JobRecord, mark_attempts
from jobferry.journal.parcels import Parcel, load_parcels
from jobferry.journal.submissions import load_snapshots
from jobferry.model.errors import ClusterError
from jobferry.model.job import Job, Output
from jobferry.model.patterns import covers
from jobferry.model.states import State
from jobferry.sites.site import Site, side_by_side


class Delivery(Struct, eq=False):
    """One job's results on their way. `problem` is set if they did not all arrive."""

    record: JobRecord
    job: Job
    parcel: Parcel
    snapshots: Snapshots
    destination: Destination
    problem: str | None = None


class FetchReport(Struct):
    deliveries: list[Delivery] = field(default_factory=list)
    unfinished: list[JobRecord] = field(default_factory=list)


def fetch(
    workspace: Workspace, selections: Sequence[Selection], to: Path, only: Sequence[str] = (), everything: bool = False
) -> FetchReport:
    """Jobs that ended go to TO/SUBMISSION/JOB. Those that are there already are not fetched again."""
    report, by_cluster = FetchReport(), dict[str, list[Delivery]]()
    for selection in selections:
        for delivery in _deliveries(workspace, selection, to.absolute(), report):
            report.deliveries.append(delivery)
            record = delivery.record
            if record.fetched and not everything and delivery.destination.has_all_it_had():
                continue
            if record.cleaned or selection.submission.cleaned:
                delivery.problem = "its files on the cluster were cleaned"
            else:
                by_cluster.setdefault(record.cluster, []).append(delivery)
    transfers = {name: _Transfer(deliveries, only, everything) for name, deliveries in by_cluster.items()}
    try:
        failures = side_by_side(transfers, lambda name: transfers[name].run(workspace.site(name)))
        for name, failure in zip(transfers, failures, strict=True):
            for delivery in by_cluster[name] if failure else ():
                delivery.problem = delivery.problem or f"{name}: {failure}"
    finally:
        _remember(workspace, transfers, whole=not only)
    return report


def _deliveries(workspace: Workspace, selection: Selection, to: Path, report: FetchReport) -> Iterator[Delivery]:
    journal, submission = workspace.journal, selection.submission
    parcels = load_parcels(journal, submission.id)
    snapshots = Snapshots(submission.token, load_snapshots(journal, submission.id))
    for record in workspace.records([selection]):
        if not record.final:
            report.unfinished.append(record)
        elif record.host:
            folder = to / str(submission.id) / str(record.number)
            destination = Destination(
                folder, record.attempt, load_fetched(journal, submission.id, record.number), workspace.tell
            )
            yield Delivery(record, workspace.form_of(record), parcels[record.parcel], snapshots, destination)


def _remember(workspace: Workspace, transfers: "dict[str, _Transfer]", whole: bool) -> None:
    journal = workspace.journal
    with journal.transaction():
        for transfer in transfers.values():
            for delivery in transfer.deliveries:
                record = delivery.record
                save_fetched(journal, record.submission, record.number, list(delivery.destination.known.items()))
            if whole and transfer.complete:
                mark_attempts(journal, "fetched", (d.record for d in transfer.deliveries if not d.problem))


class _Transfer:
    """It touches no journal. Only files that were asked for are written, under names chosen here."""

    def __init__(self, deliveries: list[Delivery], only: Sequence[str], everything: bool) -> None:
        self.deliveries = deliveries
        self.complete = False
        self._only, self._everything = only, everything
        self._wanted: dict[str, list[tuple[Delivery, str]]] = {}  # By path on the cluster, with no leading "/".
        self._arrived: dict[str, Path] = {}

    def run(self, site: Site) -> None:
        self._choose(site)
        for delivery in self.deliveries:
            if not delivery.problem:
                delivery.destination.drop_earlier_attempts()
                self._write_diagnosis(delivery)
        if self._wanted:
            site.shell.download(["jf_pack", *self._wanted], self._unpack).output()
        self.complete = True

    def _choose(self, site: Site) -> None:
        by_parcel: dict[str, list[Delivery]] = {}
        for delivery in self.deliveries:
            by_parcel.setdefault(delivery.parcel.folder, []).append(delivery)
        in_place = [delivery for delivery in self.deliveries if delivery.job.chdir]
        commands: list[Command] = [
            *(
                ["jf_list", folder, "complete", *(f"jobs/{d.record.number}" for d in ds)]
                for folder, ds in by_parcel.items()
            ),
            *(["jf_list", d.job.chdir or "", "", *roots_in_place(d.job)] for d in in_place),
        ]
        outputs = iter([result.output() for result in site.shell.run_all(commands, patient=True)])
        homes = {folder: parse_listings(next(outputs), depth=2) for folder in by_parcel}
        places = {delivery: parse_listings(next(outputs), depth=0).get("", Listing()) for delivery in in_place}
        for delivery in self.deliveries:
            if home := homes[delivery.parcel.folder].get(f"jobs/{delivery.record.number}"):
                self._choose_for(delivery, home, places[delivery] if delivery.job.chdir else home.below("work"))
            else:
                delivery.problem = f"its folder on {site.name} is gone"

    def _choose_for(self, delivery: Delivery, home: Listing, work: Listing) -> None:
        job, record, parcel = delivery.job, delivery.record, delivery.parcel
        folder = f"{parcel.folder}/jobs/{record.number}"
        succeeded = record.state == State.SUCCEEDED
        names = results_in(work, job, delivery.snapshots, succeeded, self._everything)
        sources = {name: f"{job.chdir or folder + '/work'}/{name}" for name in names}
        listed = home.below("listed")
        sources |= {name: f"{folder}/listed/{name}" for name in (*listed.files, *listed.linked_folders)}
        if succeeded and (lost := [o.name for o in job.outputs or () if _is_plain(o) and not _has(names, o.name)]):
            delivery.problem = f"its output {lost[0]} is no longer on {record.cluster}"
        for stream in ("stdout", "stderr"):
            if stream in home.files and getattr(job.streams, stream) != stream:
                # A file that the job itself called stdout keeps its name.
                sources[f"jobferry.{stream}" if _has(names, stream) else stream] = f"{folder}/{stream}"
        if job.log_folder:
            sources[f"{job.log_folder}/errors"] = f"{parcel.folder}/logs/{record.ticket}"
        for name, source in sources.items():
            if self._selected(name) or name in work.linked_folders:
                self._wanted.setdefault(os.path.normpath(source).lstrip("/"), []).append((delivery, name))

    def _selected(self, name: str) -> bool:
        return not self._only or any(covers(only if "/" in only else f"**/{only}", name) for only in self._only)

    def _write_diagnosis(self, delivery: Delivery) -> None:
        record = delivery.record
        if delivery.job.log_folder and self._selected(name := f"{delivery.job.log_folder}/diag"):
            facts = ("id", "state", "cause", "exit_code", "cluster", "queue", "host", "runtime_s", "attempt")
            text = "".join(f"{fact}={getattr(record, fact)}\n" for fact in facts if getattr(record, fact) is not None)
            self._guarded(delivery, name, io.BytesIO(text.encode()), False)

    def _unpack(self, stream: BinaryIO) -> None:
        try:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                for member in archive:
                    self._take(archive, member)
        except tarfile.TarError as error:
            raise ClusterError(f"the download broke off: {error}") from None

    def _take(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        executable = bool(member.mode & 0o100)
        # tar sends a file that has several names once.
        copy = self._arrived.get(member.linkname) if member.islnk() else None
        content = archive.extractfile(member) if member.isreg() else None
        for delivery, name in self._names_for(member.name):
            if member.isdir():
                self._guarded(delivery, name, None, False)
            elif copy:
                with copy.open("rb") as file:
                    self._guarded(delivery, name, file, executable)
            elif content:
                copy, content = self._guarded(delivery, name, content, executable), None
                if copy:
                    self._arrived[member.name] = copy
            elif member.islnk() or member.isreg():
                delivery.problem = delivery.problem or f"{name} did not arrive"

    def _names_for(self, path: str) -> list[tuple[Delivery, str]]:
        """A path that was asked for, or one inside such a folder."""
        inner: list[str] = []
        while path and path not in self._wanted:
            path, _, last = path.rpartition("/")
            inner.insert(0, last)
        if not path or {"..", "", "."}.intersection(inner):
            return []
        names = [(delivery, "/".join([name, *inner])) for delivery, name in self._wanted[path]]
        return [(delivery, name) for delivery, name in names if self._selected(name)]

    def _guarded(self, delivery: Delivery, name: str, content: IO[bytes] | None, executable: bool) -> Path | None:
        """One file that cannot be written does not stop the others. With no content, it is a folder."""
        try:
            if content:
                return delivery.destination.write(name, content, executable)
            (delivery.destination.folder / name).mkdir(parents=True, exist_ok=True)
        except TimeoutError:
            raise
        except OSError as error:
            delivery.problem = f"cannot write {delivery.destination.folder / name}: {error.strerror}"
        return None


def _is_plain(output: Output) -> bool:
    return not (output.url or output.listing or output.pattern or output.name == ".")


def _has(names: list[str], name: str) -> bool:
    return any(found == name or found.startswith(f"{name}/") for found in names)
