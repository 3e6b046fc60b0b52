"""Running jobs through the spooler."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from jobferry.batch.base import (
    Access,
    Command,
    Ending,
    Handle,
    Observation,
    Observations,
    Phase,
    Refusal,
    Request,
)
from jobferry.model.job import NEUTRAL_PRIORITY, Wishes

INDEX_VARIABLE = "JOBFERRY_LOCAL_INDEX"
RUNNER_PRELUDE = ""
ALLOCATION = ""
_NICEST = 19


class Unfinished(Struct):
    token: str
    cpus: int
    gpus: int
    memory_mb: int
    limit_s: int | None
    running: list[int]
    waiting: list[int]


class Status(Struct):
    cpus: int
    gpus: int
    memory_mb: int
    architecture: str
    opsys: str
    requests: list[Unfinished]


def _spooler(action: str, access: Access, *arguments: str) -> Command:
    program = str(Path(__file__).with_name("spooler.py"))
    return [sys.executable, "-I", "-S", program, action, access.spool, str(access.cpus or 0), *arguments]


def submit_command(request: Request, folder: str, access: Access) -> Command:
    resources = request.resources
    below_neutral = max(0, NEUTRAL_PRIORITY - (request.wishes.priority or NEUTRAL_PRIORITY))
    fields = {
        "token": request.handle.token,
        "folder": folder,
        "count": request.count,
        "cpus": resources.cpus,
        "gpus": resources.gpus,
        "memory_mb": resources.memory_mb or 0,
        "exclusive": resources.exclusive,
        "limit_s": resources.walltime_s,
        "delay_s": request.delay_s,
        "nice": -(-below_neutral * _NICEST // NEUTRAL_PRIORITY),
    }
    return _spooler("submit", access, msgspec.json.encode(fields).decode())


def parse_receipt(output: str) -> str | None:
    return output.strip() or None


def classify_refusal(complaint: str) -> Refusal:
    return Refusal.NEVER


def unhonoured(wishes: Wishes) -> list[str]:
    notes = []
    if (wishes.priority or 0) > NEUTRAL_PRIORITY:
        notes.append(f"priority: it can be lowered here, but not raised above {NEUTRAL_PRIORITY}")
    if wishes.notices:
        notes.append("notify: this machine sends no mail")
    if wishes.directives:
        notes.append("directives: there is no batch system here to read them")
    return notes


def status_command(access: Access) -> Command:
    return _spooler("status", access)


def history_command(batch_ids: Sequence[str]) -> Command | None:
    return None


def read_status(output: str) -> Status:
    return msgspec.json.decode(output, type=Status)


def parse_status(output: str) -> Observations:
    return {
        request.token: dict.fromkeys(request.waiting, Observation(Phase.QUEUED))
        | dict.fromkeys(request.running, Observation(Phase.RUNNING))
        for request in read_status(output).requests
    }


def cancel_command(handle: Handle, indices: Sequence[int] | None, access: Access) -> Command:
    return _spooler("cancel", access, handle.token, *map(str, indices or ()))


def ending_in_log(log: str) -> Ending | None:
    stop = re.search(r"^jobferry-local: (cancelled|timeout)$", log, re.MULTILINE)
    return Ending(stop[1]) if stop else None
