"""The ends of a job's output and errors, however long those are."""

import os

from msgspec import Struct

from jobferry.dispatch.logs import STREAMS, LogReader, require_logs
from jobferry.dispatch.workspace import Workspace
from jobferry.journal.jobs import JobRecord
from jobferry.journal.parcels import load_parcel
from jobferry.model.errors import JobferryError
from jobferry.model.units import format_bytes

TAIL_BYTES = 64 * 2**10
_MOST_THROUGH_ARC = 16 * 2**20
_TAIL = f'[ ! -f "$1" ] || tail -c {TAIL_BYTES + 1} "$1"'


class Tail(Struct, frozen=True):
    stream: str
    content: bytes
    whole: bool


def read_tails(workspace: Workspace, record: JobRecord) -> list[Tail]:
    """Raises JobferryError if they cannot be had."""
    require_logs(workspace, record)
    if workspace.service(record.cluster):
        ends = [_through_arc(workspace, record, stream) for stream in STREAMS]
    else:
        folder = f"{load_parcel(workspace.journal, record.parcel).folder}/jobs/{record.number}"
        commands = [["sh", "-c", _TAIL, "sh", f"{folder}/{stream}"] for stream in STREAMS]
        ends = [os.fsencode(result.output()) for result in workspace.site(record.cluster).shell.run_all(commands)]
    return [Tail(stream, end[-TAIL_BYTES:], len(end) <= TAIL_BYTES) for stream, end in zip(STREAMS, ends, strict=True)]


def _through_arc(workspace: Workspace, record: JobRecord, stream: str) -> bytes:
    """A service does not tell a file's size, so it is read from the top."""
    end, size = b"", 0
    for _, chunk in LogReader(workspace, (stream,)).news(record):
        end, size = (end + chunk)[-TAIL_BYTES - 1 :], size + len(chunk)
        if size > _MOST_THROUGH_ARC:
            limit = format_bytes(_MOST_THROUGH_ARC)
            raise JobferryError(f"its {stream} is over {limit}; read it with: jobferry logs {record.id}")
    return end
