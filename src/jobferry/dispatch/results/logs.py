"""Reading a job's output and errors from its cluster, as they grow, or just their ends."""

import os
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import islice

from msgspec import Struct

from jobferry.dispatch.ways import way_to
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.files import load_fetched
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import load_parcel
from jobferry.model.errors import ClusterError, JobferryError

STREAMS = ("stdout", "stderr")
TAIL_BYTES = 64 * 2**10
_JOBS_AT_ONCE = 250

Chunks = Iterable[tuple[str, bytes]]  # Each with its stream's name.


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
        self._read: dict[tuple[int, int], dict[str, int]] = {}  # By parcel and job, then by stream.

    def news(self, record: JobRecord) -> Iterator[tuple[str, bytes]]:
        """Pairs of a stream's name and its next bytes. Raises ClusterError."""
        if not record.has_output:
            return
        parcel = load_parcel(self._workspace.journal, record.parcel)
        offsets = self._read.setdefault((parcel.id, record.number), dict.fromkeys(self._streams, 0))
        for stream, chunk in way_to(self._workspace, record.cluster).read_logs(record, parcel, offsets):
            offsets[stream] += len(chunk)
            yield stream, chunk


def read_many(
    workspace: Workspace, records: Iterable[JobRecord], streams: tuple[str, ...]
) -> Iterator[tuple[JobRecord, Chunks]]:
    """Short logs come many to a round trip, and long ones by themselves. A cleaned job has none."""
    reader, rest = LogReader(workspace, streams), iter(records)
    while page := list(islice(rest, _JOBS_AT_ONCE)):
        readable = [record for record in page if record.has_output and not record.cleaned]
        short = dict(_short_logs(workspace, readable, streams)) if len(readable) > 1 else {}
        for record in page:
            yield record, () if record.cleaned else short.get(record.id) or reader.news(record)


def _short_logs(
    workspace: Workspace, records: list[JobRecord], streams: tuple[str, ...]
) -> Iterator[tuple[str, Chunks]]:
    parcel_of = cache(partial(load_parcel, workspace.journal))
    for cluster in {record.cluster for record in records}:
        jobs = [(record, parcel_of(record.parcel)) for record in records if record.cluster == cluster]
        try:
            ends = iter(way_to(workspace, cluster).read_tails(jobs, streams, TAIL_BYTES + 1))
        except ClusterError:
            raise
        except JobferryError:  # One is too long to find its end.
            continue
        for record, _ in jobs:
            chunks = [(stream, next(ends)) for stream in streams]
            if all(len(end) <= TAIL_BYTES for _, end in chunks):
                yield record.id, chunks


class Tail(Struct, frozen=True):
    stream: str
    content: bytes
    whole: bool


def read_tails(workspace: Workspace, record: JobRecord) -> list[Tail]:
    """Raises JobferryError if they cannot be had."""
    require_logs(workspace, record)
    parcel = load_parcel(workspace.journal, record.parcel)
    ends = way_to(workspace, record.cluster).read_tails([(record, parcel)], STREAMS, TAIL_BYTES + 1)
    return [Tail(stream, end[-TAIL_BYTES:], len(end) <= TAIL_BYTES) for stream, end in zip(STREAMS, ends, strict=True)]
