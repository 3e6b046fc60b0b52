"""What A-REX's replies mean. No I/O."""

import json
import re
from typing import Any

from msgspec import Struct

from jobferry.batch.base import Ending, Phase, Refusal
from jobferry.sites.arc.launcher import Report

_BEFORE_BATCH = ("ACCEPTING", "ACCEPTED", "PREPARING", "PREPARED", "SUBMITTING")
_WAITING = (*_BEFORE_BATCH, "QUEUING", "HELD")
_ENDED = ("FINISHED", "FAILED", "KILLED", "WIPED")
STATES = (*_WAITING, "RUNNING", "EXITINGLRMS", "OTHER", "EXECUTED", "FINISHING", "KILLING", *_ENDED)

# A-REX 6.17 escapes each byte of UTF-8 as if it were a character.
_ESCAPE = re.compile(rb"\\(?:u00([89a-fA-F][0-9a-fA-F])|.)")
_PASSING_TROUBLE = re.compile(
    r"no more jobs|submission is not allowed|failed (to (store|create|write|find|allocate)|registering)|too many", re.I
)
_ENDINGS = (
    (Ending.CANCELLED, r"canceled by external request|LRMS error.{0,1000}cancell?ed"),
    (Ending.MEMORY, r"LRMS error.{0,1000}(memory|vmem)"),
    (Ending.TIMEOUT, r"LRMS error.{0,1000}(timeout|time limit|wall|cput)"),
)


class Receipt(Struct, frozen=True):
    """An id, or a refusal with the complaint that explains it."""

    id: str | None = None
    refusal: Refusal | None = None
    complaint: str = ""


class Status(Struct, frozen=True):
    phase: Phase
    state: str  # In ARC's words.


class Details(Struct, frozen=True):
    """Success is an exit code of 0 with no `errors` and nothing missing: a transfer can fail after the command."""

    status: Status
    name: str
    ending: Ending | None  # None while the job lives, and when the site has wiped the evidence.
    errors: str
    report: Report


def decode(content: bytes) -> dict[str, Any]:
    """Raises ValueError. A-REX writes an empty list as no text at all."""
    raw = _ESCAPE.sub(lambda escape: bytes.fromhex(escape[1].decode()) if escape[1] else escape[0], content)
    tree = json.loads(raw.decode(errors="surrogateescape").strip() or "{}", strict=False)
    if not isinstance(tree, dict):
        raise ValueError("not an object")
    return tree


def members(tree: dict[str, Any], key: str, kind: type) -> list[Any]:
    """A list of one is written as its member."""
    value = tree.get(key, [])
    return [member for member in (value if isinstance(value, list) else [value]) if isinstance(member, kind)]


def is_id(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,255}", value) is not None


def receipt_from(row: dict[str, Any]) -> Receipt:
    """The status of the reply as a whole is 201 even when every job in it failed."""
    code = str(row.get("status-code", ""))
    if code == "201" and is_id(row.get("id")):
        return Receipt(row["id"])
    if not code.startswith(("4", "5")):
        return Receipt(None, Refusal.UNCERTAIN, "the server gave the job no usable id")
    return refused(str(row.get("reason") or f"status {code}"))


def refused(reason: str) -> Receipt:
    refusal = Refusal.NOT_NOW if _PASSING_TROUBLE.search(reason) else Refusal.NEVER
    return Receipt(None, refusal, one_line(reason))


def one_line(text: str) -> str:
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())[:1000]


def status_from(live: str | None, published: str | None) -> Status:
    """The live state calls every job in the batch system RUNNING. The published one lags, but knows which wait."""
    state = live or published or ""
    if live == "RUNNING" and published in _WAITING:
        state = "QUEUING" if published in _BEFORE_BATCH else published
    phase = Phase.ENDED if state in _ENDED else Phase.QUEUED if state in _WAITING else Phase.RUNNING
    return Status(phase, one_line(state))


def ending_from(status: Status, errors: str, report: Report) -> Ending | None:
    if status.phase is not Phase.ENDED:
        return None
    if status.state == "KILLED":
        return Ending.CANCELLED
    if ending := next((ending for ending, words in _ENDINGS if re.search(words, errors, re.I)), None):
        return ending
    if report.exit_code is not None or status.state == "FINISHED":
        return Ending.COMPLETED
    return None if status.state == "WIPED" else Ending.INTERRUPTED


def setting_in(content: bytes, name: str) -> str | None:
    """From one of A-REX's files of NAME=VALUE lines, in which \\ escapes a character."""
    found = re.search(rf"^{name}=(.*)$", content.decode(errors="replace"), re.M)
    return re.sub(r"\\(.)", r"\1", found[1]) if found else None
