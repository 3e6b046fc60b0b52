"""Reading what commands answer. One that failed, hung or printed nonsense becomes an error that names it."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from jobferry.batch.base import Command, Result, Shell
from jobferry.model.errors import ClusterError

T = TypeVar("T")
R = TypeVar("R")


def output(command: Command, result: Result) -> str:
    if result.status == 0:
        return result.stdout
    cause = result.complaint
    if result.status is None:
        cause = f"no answer in time ({cause})" if result.stderr.strip() else "no answer in time"
    called = re.sub(r"^env( -u \w+)* | -attributes .*", "", " ".join(command))
    raise ClusterError(f"{called}: {cause}")


def outputs(shell: Shell, commands: Sequence[Command]) -> list[str]:
    """In one round trip. Raises ClusterError for the first that failed."""
    return list(map(output, commands, shell.run_all(commands)))


def unreadable(command: str, text: str) -> ClusterError:
    return ClusterError(f"{command} printed something unreadable: {text.strip()[:200]!r}")


def read_each(read: Callable[[T], R], records: Iterable[T], lenient: bool) -> list[R]:
    """With `lenient`, records that raise ClusterError are left out, unless all do: one must not hide a cluster."""
    sound, fault = [], None
    for record in records:
        try:
            sound.append(read(record))
        except ClusterError as error:
            if not lenient:
                raise
            fault = fault or error
    if fault and not sound:
        raise fault
    return sound


def whole_number(command: str, text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,20}", text):
        raise unreadable(command, text)
    return int(text)


def count_or_none(text: str | None) -> int | None:
    """For a figure that may be a word such as UNLIMITED. A longer number than any count is nonsense."""
    return int(text) if text and len(text) <= 18 and text.isdecimal() else None


def last_id(line: str, receipt: str) -> str | None:
    """Site wrappers print lines of their own around a submit command's."""
    ids = re.findall(line, receipt, re.MULTILINE)
    return ids[-1] if ids else None
