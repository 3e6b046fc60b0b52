"""Handing jobs to an ARC service. Each job is a parcel of its own, and its launcher stands in for the ticket.

Jobs are first made and given their inputs. One cannot start without its launcher, which is sent only once the
journal has the job's id; so a lost reply leaves nothing that could run.
"""

import contextlib
import io
import os
import time
from collections.abc import Iterable, Iterator

from msgspec import Struct

from jobferry.batch.base import Refusal
from jobferry.describe.sweeps import job_at
from jobferry.dispatch.arc.service import Service
from jobferry.dispatch.following.polling import handle_of
from jobferry.dispatch.inputs.freezing import ChangedInputError, open_frozen
from jobferry.dispatch.inputs.snapshots import File, Snapshot, Snapshots
from jobferry.dispatch.placing.groups import Member
from jobferry.dispatch.sending.shipment import Load, label_for, one_by_one
from jobferry.folders import state_folder
from jobferry.journal.contents import Contents
from jobferry.journal.parcels import Parcel
from jobferry.journal.submissions import Submission
from jobferry.model.cluster import Cluster
from jobferry.model.errors import ClusterError
from jobferry.model.job import Job, Source
from jobferry.model.replicas import Catalogue, nearest_replica
from jobferry.model.tokens import new_token
from jobferry.sites.arc.client import for_each
from jobferry.sites.arc.launcher import LAUNCHER, launcher_script
from jobferry.sites.arc.xrsl import Upload, needs_delegation, server_xrsl

# A-REX drops a job that lacks a file ten minutes after it was made, and the launchers follow all other files.
_SENDING_TIME_S = 180
_TROUBLE = (Refusal.NOT_NOW, Refusal.UNCERTAIN)
_BATCH_JOBS, _BATCH_BYTES = 100, 2**27

Files = dict[str, tuple[Snapshot, File]]


def _inner(name: str, path: bytes) -> str:
    return os.path.normpath(f"{name}/{os.fsdecode(path)}")


def _local_inputs(job: Job, snapshots: Snapshots) -> list[tuple[str, Snapshot]]:
    """A folder comes before the inputs that lie inside it."""
    entries = sorted((entry for entry in job.inputs if entry.source is Source.LOCAL), key=lambda entry: len(entry.name))
    return [(entry.name, snapshots.all[snapshots.number_of(job, entry)]) for entry in entries]


def launcher_for(submission: int, number: int, job: Job, snapshots: Snapshots) -> bytes:
    """It depends only on what the journal holds, so a later command can finish a hand-over."""
    folders = [_inner(name, path) for name, snapshot in _local_inputs(job, snapshots) for path in snapshot.folders]
    return launcher_script(submission, number, job, job.resources, folders)


class _Order(Struct):
    parcel: Parcel
    description: str
    files: Files
    launcher: bytes


def _batches(orders: Iterable[_Order]) -> Iterator[list[_Order]]:
    batch, size = [], 0
    for order in orders:
        batch.append(order)
        size += sum(file.size for _, file in order.files.values())
        if len(batch) >= _BATCH_JOBS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class ArcCarrier:
    """It touches no journal."""

    def __init__(
        self, service: Service, cluster: Cluster, submission: Submission, snapshots: Snapshots, catalogue: Catalogue
    ) -> None:
        self.name = service.name
        self.sent_bytes: int | None = None
        self._service, self._cluster, self._submission = service, cluster, submission
        self._snapshots, self._catalogue = snapshots, catalogue
        self._delegation: str | None = None
        self._launchers: dict[str, bytes] = {}

    def arrays(self, members: list[Member]) -> Iterator[Load]:
        for ticket in (ticket for member in members for ticket in one_by_one(member)):
            place = (self.name, ticket.candidate.target.queue.name, self._service.url)
            yield Load(Parcel(0, self._submission.id, new_token(), label_for([ticket]), *place, 1), [ticket])

    def upload(self, shipment: list[Load]) -> None:
        """Sets each parcel's batch id, or its refusal. Raises ClusterError or ChangedInputError for them all."""
        deadline = time.monotonic() + _SENDING_TIME_S
        for load in shipment:
            load.parcel.refusal, load.parcel.complaint = Refusal.UNTRIED, "it waited for earlier uploads"
        try:
            for orders in _batches(order for load in shipment if (order := self._order(load))):
                self._make(orders)
                if time.monotonic() > deadline or any(order.parcel.refusal in _TROUBLE for order in orders):
                    break
        except ChangedInputError:
            self._discard([load.parcel for load in shipment])
            raise

    def _make(self, orders: list[_Order]) -> None:
        """Make the jobs, and give them their inputs."""
        client = self._service.client
        for order, receipt in zip(orders, client.submit([order.description for order in orders]), strict=True):
            order.parcel.batch_id, order.parcel.refusal, order.parcel.complaint = (
                receipt.id,
                receipt.refusal,
                receipt.complaint,
            )
            self._launchers[order.parcel.token] = order.launcher
        self._look_up([order.parcel for order in orders])
        made = [order for order in orders if order.parcel.batch_id]
        errors = for_each(made, self._send_files)
        for order, error in zip(made, errors, strict=True):
            if error:
                order.parcel.refusal, order.parcel.complaint = Refusal.UNCERTAIN, str(error)
        if changed := next((error for error in errors if isinstance(error, ChangedInputError)), None):
            raise changed
        self._discard([order.parcel for order in made if order.parcel.refusal])

    def _discard(self, parcels: list[Parcel]) -> None:
        made = [parcel.batch_id for parcel in parcels if parcel.batch_id]
        with contextlib.suppress(ClusterError):  # The service drops them itself when their uploads time out.
            self._service.client.kill(made)
            self._service.client.clean(made)

    def _look_up(self, parcels: list[Parcel]) -> None:
        """Take over the jobs that were made although no answer came. One that is missed never gets its launcher."""
        unanswered = {handle_of(parcel).job_name: parcel for parcel in parcels if parcel.refusal == Refusal.UNCERTAIN}
        known = {parcel.batch_id for parcel in parcels if parcel.batch_id}
        with contextlib.suppress(ClusterError):
            for job, name in self._service.client.find(".jf-", known).items() if unanswered else ():
                if parcel := unanswered.pop(name, None):
                    parcel.batch_id, parcel.refusal, parcel.complaint = job, None, ""

    def _order(self, load: Load) -> _Order | None:
        [ticket], parcel = load.tickets, load.parcel
        candidate, number = ticket.candidate, ticket.numbers[0]
        job = job_at(ticket.group.sweep, number).forms[candidate.form]
        files = {
            _inner(name, file.path): (snapshot, file)
            for name, snapshot in _local_inputs(job, self._snapshots)
            for file in snapshot.files
        }
        launcher = launcher_for(self._submission.id, number, job, self._snapshots)
        uploads = [Upload(LAUNCHER, len(launcher)), *(Upload(n, f.size, f.executable) for n, (_, f) in files.items())]
        downloads = list(self._downloads(job))
        try:
            delegation = self._delegated() if needs_delegation(job, candidate.environments, downloads) else None
        except ClusterError as error:
            parcel.refusal, parcel.complaint = Refusal.NEVER, str(error)
            return None
        name = handle_of(parcel).job_name
        text = server_xrsl(
            job, candidate.resources, parcel.queue, candidate.environments, name, uploads, downloads, delegation
        )
        return _Order(parcel, text, files, launcher)

    def _downloads(self, job: Job) -> Iterator[tuple[str, str]]:
        for entry in job.inputs:
            if entry.source is Source.URL:
                yield entry.name, entry.location
            elif entry.source is Source.CATALOGUE and (
                replica := nearest_replica(self._catalogue, entry.location, self._cluster)
            ):
                yield entry.name, replica.location

    def _delegated(self) -> str:
        self._delegation = self._delegation or self._service.client.delegate()
        return self._delegation

    def _send_files(self, order: _Order) -> ChangedInputError | None:
        if not order.files:
            return None
        with Contents(state_folder()) as contents:
            for name, (snapshot, file) in order.files.items():
                try:
                    with open_frozen(snapshot, file, contents) as source:
                        self._service.client.upload(order.parcel.batch_id or "", name, source, file.size)
                except ChangedInputError as error:
                    return error
                self.sent_bytes = (self.sent_bytes or 0) + file.size
        return None

    def submit(self, shipment: list[Load]) -> None:
        def launch(load: Load) -> None:
            launcher = self._launchers.pop(load.parcel.token)
            self._service.client.upload(load.parcel.batch_id or "", LAUNCHER, io.BytesIO(launcher), len(launcher))

        for load, error in zip(shipment, for_each(shipment, launch), strict=True):
            if error:
                load.parcel.refusal, load.parcel.complaint = Refusal.UNCERTAIN, str(error)
