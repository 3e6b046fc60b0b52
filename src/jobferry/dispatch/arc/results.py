"""Reading jobs' files from an ARC service."""

import io
from collections.abc import Callable, Iterator
from typing import Any

from jobferry.dispatch.arc.service import Service
from jobferry.dispatch.results.delivery import Choice, Delivery
from jobferry.dispatch.results.outputs import Listing
from jobferry.model.job import Job
from jobferry.model.patterns import within
from jobferry.sites.arc.client import Client, for_each
from jobferry.sites.arc.connection import StatusError
from jobferry.sites.arc.launcher import OWN_PREFIX, REPORT, parse_report, stream_names


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = blocks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._rest or next(self._blocks, b"")
        count = min(len(block), len(buffer))
        buffer[:count], self._rest = block[:count], block[count:]
        return count


def _remote_streams(job: Job) -> dict[str, str]:
    stdout, stderr = stream_names(job)
    return {"stdout": stdout} if stderr == stdout else {"stdout": stdout, "stderr": stderr}


def read_stream(service: Service, remote_id: str, job: Job, stream: str, offset: int) -> Iterator[bytes]:
    try:
        if name := _remote_streams(job).get(stream):
            yield from service.client.download(remote_id, name, offset)
    except StatusError as error:
        if error.status != 404:
            raise


def fetch_all(service: Service, deliveries: list[Delivery], choice: Choice, on_bytes: Callable[[int], None]) -> None:
    """It touches no journal."""
    client = service.client
    for delivery, error in zip(
        deliveries, for_each(deliveries, lambda each: _fetch(client, each, choice, on_bytes)), strict=True
    ):
        if error:
            delivery.problem = f"{service.name}: {error}"


def _fetch(client: Client, delivery: Delivery, choice: Choice, on_bytes: Callable[[int], None]) -> None:
    job, remote_id = delivery.job, delivery.parcel.batch_id or ""
    if not (present := client.files(remote_id)):
        delivery.problem = f"its folder on {delivery.record.cluster} is gone"
        return
    report = parse_report(b"".join(client.download(remote_id, REPORT)) if REPORT in present else b"")
    files = [name for name in present if not name.startswith(OWN_PREFIX)]
    names = delivery.results_in(Listing(files, [], set(report.changed)), choice)
    names += [name for name in files for listed in report.listed if within(name, listed)]
    sources = {name: name for name in names}
    for stream, remote in _remote_streams(job).items():
        if remote in present and (local := delivery.name_for(stream, names)):
            sources[local] = remote
    delivery.begin(choice)
    if job.log_folder and choice.selects(name := f"{job.log_folder}/errors"):
        delivery.write(name, io.BytesIO(client.diagnosis(remote_id, "errors")))
    for name, remote in sources.items():
        if choice.selects(name):
            before = delivery.destination.bytes
            content = io.BufferedReader(_Blocks(client.download(remote_id, remote)))
            delivery.write(name, content, remote in report.executables)
            on_bytes(delivery.destination.bytes - before)
