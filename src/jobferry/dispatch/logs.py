"""Reading a job's output and errors from its cluster, as they grow."""

import os
from collections.abc import Iterator

from jobferry.dispatch.workspace import Workspace
from jobferry.journal.files import load_fetched
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import load_parcel
from jobferry.model.errors import JobferryError

STREAMS = ("stdout", "stderr")
_CHUNK_BYTES = 4 * 2**20


def require_logs(workspace: Workspace, record: JobRecord) -> None:
    """Raises JobferryError if they were cleaned away."""
    if record.cleaned:
        copies = load_fetched(workspace.journal, record.submission, record.number, record.number).get(record.number, {})
        where = next((f"; it was fetched to {os.fsdecode(path)}" for path in copies if path.endswith(b"/stdout")), "")
        raise JobferryError(f"the output of {record.id} was cleaned from the cluster{where}")


class LogReader:
    """Each call goes on where the last one stopped; a new attempt starts from the top."""

    def __init__(self, workspace: Workspace, streams: tuple[str, ...] = STREAMS) -> None:
        self._workspace, self._streams = workspace, streams
        self._read: dict[str, int] = {}

    def texts(self, record: JobRecord) -> dict[str, str]:
        chunks = list(self.news(record))
        return {
            wanted: b"".join(chunk for stream, chunk in chunks if stream == wanted).decode(errors="replace")
            for wanted in self._streams
        }

    def news(self, record: JobRecord) -> Iterator[tuple[str, bytes]]:
        """Pairs of a stream's name and its next bytes. Raises ClusterError."""
        if not record.has_output:
            return
        parcel = load_parcel(self._workspace.journal, record.parcel)
        if service := self._workspace.service(record.cluster):
            from jobferry.dispatch.arc.results import read_stream

            for stream in self._streams:
                key, job = f"{parcel.batch_id}/{stream}", self._workspace.form_of(record)
                for chunk in read_stream(service, parcel.batch_id or "", job, stream, self._read.get(key, 0)):
                    self._read[key] = self._read.get(key, 0) + len(chunk)
                    yield stream, chunk
        else:
            yield from self._from_folder(record, parcel.folder)

    def _from_folder(self, record: JobRecord, folder: str) -> Iterator[tuple[str, bytes]]:
        shell = self._workspace.site(record.cluster).shell
        unread = {stream: f"{folder}/jobs/{record.number}/{stream}" for stream in self._streams}
        while unread:
            commands = [
                ["jf_read", path, str(self._read.get(path, 0) + 1), str(_CHUNK_BYTES)] for path in unread.values()
            ]
            for (stream, path), result in zip(list(unread.items()), shell.run_all(commands, patient=True), strict=True):
                chunk = os.fsencode(result.output())
                self._read[path] = self._read.get(path, 0) + len(chunk)
                if len(chunk) < _CHUNK_BYTES:
                    del unread[stream]
                if chunk:
                    yield stream, chunk
