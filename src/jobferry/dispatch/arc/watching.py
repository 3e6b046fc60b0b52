"""What an ARC service says of its jobs, put as the evidence that tickets give elsewhere."""

import contextlib
import io

from jobferry.batch.base import Ending, Observation, Phase
from jobferry.dispatch.arc.sending import launcher_for
from jobferry.dispatch.arc.service import Service
from jobferry.dispatch.following.evidence import Sighting, Watched
from jobferry.dispatch.following.judging import Inquest
from jobferry.dispatch.inputs.snapshots import Snapshots
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.answers import Answer
from jobferry.journal.jobs import load_ticket
from jobferry.journal.parcels import Stage
from jobferry.journal.submissions import load_snapshots
from jobferry.sites.arc.connection import StatusError
from jobferry.sites.arc.launcher import LAUNCHER
from jobferry.sites.arc.replies import Details, Status
from jobferry.sites.traces import ParcelTraces, Place, Ticket, Trace

_AWAITING_FILES = ("ACCEPTING", "ACCEPTED", "PREPARING")


class ArcInquiry:
    """`run` touches no journal, so each service's can run in a thread of its own."""

    problem: str | None = None
    new_answer: Answer | None = None

    def __init__(self, workspace: Workspace, service: Service, watched: list[Watched]) -> None:
        self._service = service
        self._watched: dict[str, tuple[Watched, int]] = {}
        self._doubtful_launchers: dict[str, bytes] = {}
        for entry in watched:
            parcel, job = entry.parcel, entry.batch_id or ""
            for record in load_ticket(workspace.journal, parcel.submission, parcel.id, 0):
                self._watched[job] = entry, record.number
                if parcel.stage == Stage.SUBMITTING and not record.cancelling:
                    snapshots = Snapshots.decode(load_snapshots(workspace.journal, parcel.submission))
                    form = workspace.form_of(record)
                    self._doubtful_launchers[job] = launcher_for(parcel.submission, record.number, form, snapshots)

    def run(self) -> None:
        """Gives each its sighting. Raises ClusterError if the service cannot be asked."""
        if not self._watched:
            return
        client = self._service.client
        statuses = client.status(list(self._watched))
        living = {job: status for job, status in statuses.items() if status.phase is not Phase.ENDED}
        client.kill(
            [job for job, status in living.items() if self._watched[job][0].stops and status.state != "KILLING"]
        )
        details = client.details([job for job in statuses if job not in living])
        for job, (entry, number) in self._watched.items():
            if job in details:
                entry.sighting = _ended(entry, number, details[job])
            elif status := living.get(job):
                if job in self._doubtful_launchers:
                    _finish_hand_over(self._service, job, status, self._doubtful_launchers[job])
                place = Place.WAITING if status.phase is Phase.QUEUED else Place.CLAIMED
                entry.sighting = _sighting(entry, Ticket(place), Observation(status.phase, reason=status.state))
            else:
                entry.sighting = Sighting(entry.parcel, ParcelTraces(), True, {})


def _finish_hand_over(service: Service, job: str, status: Status, launcher: bytes) -> None:
    if status.state in _AWAITING_FILES:
        with contextlib.suppress(StatusError):
            if b"".join(service.client.download(job, LAUNCHER)) == launcher:
                return
        service.client.upload(job, LAUNCHER, io.BytesIO(launcher), len(launcher))


def _sighting(entry: Watched, ticket: Ticket, observation: Observation) -> Sighting:
    return Sighting(entry.parcel, ParcelTraces({0: ticket}), True, {0: observation})


def _ended(entry: Watched, number: int, details: Details) -> Sighting:
    report, ending, marks = details.report, details.ending, set()
    if ending is None:
        place = Place.MISSING  # The site has wiped it.
    elif report.host:
        place = Place.CLAIMED
        if ending in (Ending.TIMEOUT, Ending.MEMORY) or (ending is Ending.CANCELLED and report.exit_code != 0):
            marks.add("signal")
        elif report.missing or details.errors:
            marks.add("missing")
    else:
        place = Place.REVOKED
        # A job that waited in vain for our own uploads is no fault of the cluster's.
        if ending is not Ending.CANCELLED and "User file" not in details.errors:
            marks.add("unable")
    trace = Trace(report.host, exit_code=report.exit_code, runtime_s=report.runtime_s, marks=frozenset(marks))
    sighting = _sighting(entry, Ticket(place, jobs={number: trace}), Observation(Phase.ENDED, ending=ending))
    sighting.inquests[0, number] = Inquest(notes=report.missing or details.errors)
    return sighting
