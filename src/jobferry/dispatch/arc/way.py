"""Reaching a cluster through its ARC service. The jobs' ids there stand for their folders."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from jobferry.dispatch.arc.results import fetch_all, read_stream
from jobferry.dispatch.arc.sending import ArcCarrier
from jobferry.dispatch.arc.service import Service
from jobferry.dispatch.arc.watching import ArcInquiry
from jobferry.dispatch.following.evidence import Watched
from jobferry.dispatch.results.delivery import Choice, Delivery
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel
from jobferry.journal.submissions import Submission
from jobferry.model.errors import ClusterError, JobferryError
from jobferry.model.units import format_bytes
from jobferry.sites.site import Survey

if TYPE_CHECKING:
    from jobferry.dispatch.placing.planning import Planner

_MOST_READ_FOR_A_TAIL = 16 * 2**20


class ArcWay:
    keeps_inputs = False

    def __init__(self, workspace: Workspace, service: Service) -> None:
        self._workspace, self._service = workspace, service

    def carrier(self, survey: Survey, submission: Submission, planner: "Planner") -> ArcCarrier:
        return ArcCarrier(self._service, survey.cluster, submission, planner.snapshots, planner.catalogue)

    def inquiry(self, watched: list[Watched], ask_scheduler: bool) -> ArcInquiry:
        # A service has no files that are cheaper to look at than it is to ask.
        return ArcInquiry(self._workspace, self._service, [entry for entry in watched if ask_scheduler or entry.stops])

    def fetch(self, deliveries: list[Delivery], choice: Choice, on_bytes: Callable[[int], None]) -> None:
        fetch_all(self._service, deliveries, choice, on_bytes)

    def read_logs(self, record: JobRecord, parcel: Parcel, offsets: dict[str, int]) -> Iterator[tuple[str, bytes]]:
        job = self._workspace.form_of(record)
        for stream, offset in dict(offsets).items():
            for chunk in read_stream(self._service, parcel.batch_id or "", job, stream, offset):
                yield stream, chunk

    def read_tails(
        self, jobs: Sequence[tuple[JobRecord, Parcel]], streams: Sequence[str], most_bytes: int
    ) -> list[bytes]:
        return [end for record, parcel in jobs for end in self._tails(record, parcel, streams, most_bytes)]

    def _tails(self, record: JobRecord, parcel: Parcel, streams: Sequence[str], most_bytes: int) -> list[bytes]:
        """A service does not tell a file's size, so each is read from the top."""
        ends, offsets = dict.fromkeys(streams, b""), dict.fromkeys(streams, 0)
        for stream, chunk in self.read_logs(record, parcel, offsets):
            ends[stream] = (ends[stream] + chunk)[-most_bytes:]
            offsets[stream] += len(chunk)
            if offsets[stream] > _MOST_READ_FOR_A_TAIL:
                limit = format_bytes(_MOST_READ_FOR_A_TAIL)
                raise JobferryError(f"its {stream} is over {limit}; read it with: jobferry logs {record.id}")
        return list(ends.values())

    def remains(self, parcel: Parcel, job: int | None) -> list[str]:
        return [parcel.batch_id] if parcel.batch_id else []

    def remove(self, names: Sequence[str]) -> None:
        if complaints := self._service.client.clean(list(names)):
            raise ClusterError(next(iter(complaints.values())))
