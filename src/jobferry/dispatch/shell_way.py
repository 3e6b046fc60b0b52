"""Reaching a cluster through a shell, on this machine or behind ssh."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

from jobferry.dispatch.following.evidence import Watched
from jobferry.dispatch.following.inquiry import STATUS, Inquiry
from jobferry.dispatch.workspace import Workspace
from jobferry.journal import answers
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import Parcel
from jobferry.journal.submissions import Submission
from jobferry.sites.site import Site, Survey

if TYPE_CHECKING:
    from jobferry.dispatch.placing.planning import Planner
    from jobferry.dispatch.results.delivery import Choice, Delivery
    from jobferry.dispatch.sending.shipment import Carrier

_CHUNK_BYTES = 4 * 2**20


class ShellWay:
    keeps_inputs = True
    _INQUIRY: ClassVar[type[Inquiry]] = Inquiry

    def __init__(self, workspace: Workspace, name: str) -> None:
        self._workspace, self._name = workspace, name

    @property
    def _site(self) -> Site:
        return self._workspace.site(self._name)

    def _carrier_for(self, survey: Survey) -> "type[Carrier]":
        from jobferry.dispatch.sending.shipment import Carrier

        return Carrier

    def carrier(self, survey: Survey, submission: Submission, planner: "Planner") -> "Carrier":
        cache = planner.caches[self._name]
        return self._carrier_for(survey)(self._site, survey, submission, cache, planner.snapshots, planner.catalogue)

    def inquiry(self, watched: list[Watched], ask_scheduler: bool) -> Inquiry:
        reuse = self._site.settings.poll_interval and not ask_scheduler
        earlier = answers.last_answer(self._workspace.journal, self._name, STATUS) if reuse else None
        return self._INQUIRY(self._site, watched, ask_scheduler, earlier)

    def fetch(self, deliveries: "list[Delivery]", choice: "Choice", on_bytes: Callable[[int], None]) -> None:
        from jobferry.dispatch.results.transfer import Transfer

        Transfer(self._site, choice, self._workspace.tell, on_bytes).run(deliveries)

    def read_logs(self, record: JobRecord, parcel: Parcel, offsets: dict[str, int]) -> Iterator[tuple[str, bytes]]:
        unread, folder = dict(offsets), f"{parcel.folder}/jobs/{record.number}"
        while unread:
            commands = [["jf_read", f"{folder}/{name}", str(at + 1), str(_CHUNK_BYTES)] for name, at in unread.items()]
            for stream, result in zip(list(unread), self._site.shell.run_all(commands, patient=True), strict=True):
                chunk = os.fsencode(result.output())
                unread[stream] += len(chunk)
                if len(chunk) < _CHUNK_BYTES:
                    del unread[stream]
                if chunk:
                    yield stream, chunk

    def read_tails(
        self, jobs: Sequence[tuple[JobRecord, Parcel]], streams: Sequence[str], most_bytes: int
    ) -> list[bytes]:
        files = (f"{parcel.folder}/jobs/{record.number}/{stream}" for record, parcel in jobs for stream in streams)
        results = self._site.shell.run_all([["jf_read_end", file, str(most_bytes)] for file in files], patient=True)
        return [os.fsencode(result.output()) for result in results]

    def remains(self, parcel: Parcel, job: int | None) -> list[str]:
        above = parcel.submission_folder
        return [above] if job is None else [f"{parcel.folder}/jobs/{job}", f"{above}/checkpoints/{job}"]

    def remove(self, names: Sequence[str]) -> None:
        self._site.shell.run_all([["jf_remove", *names]], timeout_s=3600)[0].output()
