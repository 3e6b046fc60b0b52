"""Jobs, from `condor_q -json`, in which no text of a user's can pass for another job."""

import re
from typing import TypeVar

import msgspec

from jobferry.batch.answers import unreadable
from jobferry.model.cluster import BatchJob

AnyAd = TypeVar("AnyAd")

_IDLE = 1
_RUNNING = (2, 6)  # The second is sending its output back.
_LEAVING = (3, 4)
_NULL = msgspec.Raw(b"null")


class _Ad(msgspec.Struct, rename="pascal", gc=False):
    """A user may set any but the status to anything at all, such as a number too large to decode."""

    job_status: int
    cluster_id: msgspec.Raw = _NULL
    owner: msgspec.Raw = _NULL
    request_cpus: msgspec.Raw = _NULL
    request_gpus: msgspec.Raw = msgspec.field(default=_NULL, name="RequestGPUs")
    request_memory: msgspec.Raw = _NULL
    job_current_start_date: msgspec.Raw = _NULL
    server_time: msgspec.Raw = _NULL
    allowed_job_duration: msgspec.Raw = _NULL


ATTRIBUTES = ",".join(field.encode_name for field in msgspec.structs.fields(_Ad))


def decode_ads(output: str, kind: type[AnyAd]) -> list[AnyAd]:
    if output.strip() in ("", "All queues are empty"):
        return []
    try:
        # Some releases print one list for each schedd.
        text = re.sub(r"\n\]\s*\[\n", ",", output).encode(errors="replace")
        return msgspec.json.decode(text, type=list[kind])  # type: ignore[valid-type]
    except (msgspec.DecodeError, RecursionError) as error:
        raise unreadable("condor_q", f"{error}: {output[:100]}") from None


def parse_jobs(output: str, queue: str, user: str) -> list[BatchJob]:
    owner = msgspec.json.encode(user.encode(errors="replace").decode())
    return [_job(ad, queue, owner) for ad in decode_ads(output, _Ad) if ad.job_status not in _LEAVING]


def _count(value: msgspec.Raw) -> int | None:
    digits = bytes(value)
    return int(digits) or None if digits.isdigit() and len(digits) < 12 else None


def _job(ad: _Ad, queue: str, owner: bytes) -> BatchJob:
    running = ad.job_status in _RUNNING
    began, now = _count(ad.job_current_start_date), _count(ad.server_time)
    mine, number = bytes(ad.owner) == owner, _count(ad.cluster_id)
    return BatchJob(
        queue=queue,
        running=running,
        cpus=_count(ad.request_cpus) or 1,
        limit_s=_count(ad.allowed_job_duration),
        elapsed_s=max(0, now - began) if running and began and now else None,
        mine=mine,
        held=not running and ad.job_status != _IDLE,
        batch_id=str(number) if mine and number and not running else None,
        gpus=_count(ad.request_gpus) or 0,
        memory_mb=_count(ad.request_memory) or 0,  # By default it is an expression, which comes to little.
    )
